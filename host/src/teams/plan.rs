//! A plan as a model gives it: the orchestrator's for the domains, or a lead's for its members.

use anyhow::{Context, Result, bail, ensure};
use context_language::tr;
use serde::Deserialize;
use serde_json::{Value, json};

use super::results::{self, list, object, one_of, text};
use crate::agent::ResultTool;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub contracts: String,
    pub check: Option<String>,
    pub tasks: Vec<Part>,
}

#[derive(Deserialize)]
pub struct Part {
    #[serde(alias = "domain", alias = "member")]
    pub name: String,
    pub brief: String,
    depends_on: Option<Vec<String>>,
}

pub enum PlanKind {
    Domains,
    Members,
    /// Every agent does the whole goal, so there is nothing to split.
    Contest,
}

impl Part {
    pub fn needs(&self) -> &[String] {
        self.depends_on.as_deref().unwrap_or_default()
    }
}

fn tasks_schema(key: &str, names: &[String]) -> Value {
    let properties = json!({
        key: one_of(names),
        "brief": text("what to do, in which files, and how to check it"),
        "depends_on": list(one_of(names)),
    });
    list(object(properties, &[key, "brief"]))
}

impl Plan {
    /// `names` are those that may be given a task.
    pub fn tool(kind: PlanKind, names: Vec<String>) -> ResultTool {
        let contracts = text("what all must keep to: the user's decisions, and shared names, paths, types and formats");
        let check = text("the project's own command that builds and tests it. Empty only if it has none");
        let schema = match kind {
            PlanKind::Domains => {
                let properties =
                    json!({ "contracts": contracts, "check": check, "tasks": tasks_schema("domain", &names) });
                object(properties, &["contracts", "check", "tasks"])
            }
            PlanKind::Members => object(json!({ "tasks": tasks_schema("member", &names) }), &["tasks"]),
            PlanKind::Contest => object(json!({ "contracts": contracts, "check": check }), &["contracts", "check"]),
        };
        results::tool("SubmitPlan", "End your planning with the plan.", &schema, move |plan: Plan| {
            ensure!(!matches!(kind, PlanKind::Domains) || !plan.tasks.is_empty(), "The plan has no tasks.");
            ensure!(matches!(kind, PlanKind::Members) || plan.check.is_some(), "The plan names no check.");
            if matches!(kind, PlanKind::Contest) { Ok(()) } else { plan.check_tasks(&names) }
        })
    }

    fn check_tasks(&self, names: &[String]) -> Result<()> {
        for (index, part) in self.tasks.iter().enumerate() {
            ensure!(names.contains(&part.name), "'{}' is not one of: {}.", part.name, names.join(", "));
            ensure!(
                self.tasks[..index].iter().all(|earlier| earlier.name != part.name),
                "{} has two tasks.",
                part.name
            );
            ensure!(!part.brief.trim().is_empty(), "The brief for {} is empty.", part.name);
            if let Some(missing) = part.needs().iter().find(|name| self.task_for(name).is_none()) {
                bail!("{} depends on '{missing}', which has no task.", part.name);
            }
        }
        let mut done = Vec::new();
        while done.len() < self.tasks.len() {
            let is_ready =
                |part: &&Part| !done.contains(&&part.name) && part.needs().iter().all(|name| done.contains(&name));
            done.push(&self.tasks.iter().find(is_ready).context("The dependencies make a cycle.")?.name);
        }
        Ok(())
    }

    pub fn task_for(&self, name: &str) -> Option<&Part> {
        self.tasks.iter().find(|part| part.name == name)
    }

    pub fn describe(&self) -> String {
        let mut lines = Vec::from_iter(Some(self.contracts.clone()).filter(|contracts| !contracts.is_empty()));
        for part in &self.tasks {
            let after: String = part.needs().iter().map(|name| tr!(", after {name}")).collect();
            lines.push(format!("{}{after}: {}", part.name, part.brief));
        }
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_plan_is_refused_or_names_only_its_team() {
        let sample = r#"{"contracts": "", "tasks": [{"domain": "api", "brief": "A"}, {"domain": "ui", "brief": "B", "depends_on": ["api"]}]}"#;
        let names = ["api".to_owned(), "ui".to_owned()];
        crate::mutation::check_spoiled(&[sample], 3000, |text| {
            let Ok(plan) = serde_json::from_str::<Plan>(&text) else { return };
            let mut named = plan.tasks.iter().flat_map(|part| part.needs().iter().chain([&part.name]));
            assert!(plan.check_tasks(&names).is_err() || named.all(|name| names.contains(name)), "{text}");
        });
    }
}
