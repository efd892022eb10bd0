//! Plans: the global orchestrator's for the domains, and a lead's for its members.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::team_run::{Member, MemberAssignment, TeamRun};
use super::{control, prompts, roster, selection};
use crate::agent::{Engine, Work};
use crate::conversation::Events;
use crate::conversation::{Input, Source};
use crate::plugins::selection::Occasion;
use crate::store::runs::{Run, Task, TaskState};

const MAX_PLAN_BYTES: usize = 200_000;

#[derive(Deserialize)]
struct Plan {
    #[serde(default)]
    contracts: Value,
    tasks: Vec<Part>,
}

#[derive(Deserialize)]
struct Part {
    #[serde(alias = "domain", alias = "member")]
    name: String,
    brief: String,
    depends_on: Option<Vec<String>>,
}

impl Part {
    fn needs(&self) -> &[String] {
        self.depends_on.as_deref().unwrap_or_default()
    }
}

impl Plan {
    /// Models put words and fences around their JSON.
    fn parse(answer: &str, names: &[&str], may_be_empty: bool) -> Result<Plan> {
        ensure!(answer.len() <= MAX_PLAN_BYTES, "it is over {MAX_PLAN_BYTES} bytes");
        let object = |(start, _)| {
            serde_json::Deserializer::from_str(&answer[start..])
                .into_iter::<Value>()
                .next()?
                .ok()
                .filter(|value| value.get("tasks").is_some())
        };
        let found = answer
            .match_indices('{')
            .take(100)
            .find_map(object)
            .context("it holds no valid JSON object with \"tasks\"")?;
        let plan = Plan::deserialize(found)?;
        let mut done = Vec::new();
        ensure!(may_be_empty || !plan.tasks.is_empty(), "it has no tasks");
        for (index, part) in plan.tasks.iter().enumerate() {
            ensure!(names.contains(&part.name.as_str()), "'{}' is not one of: {}", part.name, names.join(", "));
            ensure!(plan.tasks[..index].iter().all(|earlier| earlier.name != part.name), "{} has two tasks", part.name);
            ensure!(!part.brief.trim().is_empty(), "the brief for {} is empty", part.name);
            if let Some(missing) = part.needs().iter().find(|name| plan.tasks.iter().all(|other| other.name != **name))
            {
                bail!("{} depends on '{missing}', which has no task", part.name);
            }
        }
        while done.len() < plan.tasks.len() {
            let next = plan
                .tasks
                .iter()
                .find(|part| !done.contains(&&part.name) && part.needs().iter().all(|name| done.contains(&name)));
            done.push(&next.context("its dependencies make a cycle")?.name);
        }
        Ok(plan)
    }

    fn contracts(&self) -> String {
        self.contracts
            .as_str()
            .map(Into::into)
            .or((!self.contracts.is_null()).then(|| self.contracts.to_string()))
            .unwrap_or_default()
    }

    fn describe(&self) -> String {
        let line = |part: &Part| {
            format!(
                "{}{}: {}",
                part.name,
                part.needs().iter().map(|name| format!(", after {name}")).collect::<String>(),
                part.brief
            )
        };
        Some(self.contracts())
            .filter(|contracts| !contracts.is_empty())
            .into_iter()
            .chain(self.tasks.iter().map(line))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// A malformed plan gets one chance at repair, also across a resume.
async fn ask(
    member: &mut Member<'_>,
    prompt: String,
    parse: impl Fn(&str) -> Result<Plan>,
    cancel: &CancellationToken,
) -> Result<Result<Plan>> {
    let first = parse(&member.work(prompt, cancel).await?.answer);
    let messages = member.worker.messages();
    let was_repaired = messages.iter().any(|message| message.source == Source::Correction);
    match first {
        Err(fault) if !was_repaired => {
            let correction = Input { source: Source::Correction, ..prompts::repair(&fault.to_string()).into() };
            Ok(parse(&member.perform(Work::Prompt(correction), cancel).await?.answer))
        }
        settled => Ok(settled),
    }
}

/// Plans a run that nothing is running, with nobody to ask.
pub async fn plan_alone(engine: Engine, run: Run) -> Result<()> {
    let _claim = control::claim(&engine, &run)?;
    let standalone_workspace = engine.standalone_workspace(&run.id, Events::unheard())?;
    let team_run = TeamRun::new(engine, run, standalone_workspace, None);
    let planned = team_run.plan(&CancellationToken::new()).await;
    if let Err(error) = &planned {
        team_run.ledger(|ledger| ledger.fail(error))?;
    }
    planned
}

impl TeamRun {
    pub(super) async fn plan(&self, cancel: &CancellationToken) -> Result<()> {
        let orchestrator = self.orchestrator()?;
        let policy = selection::find(&self.engine, &self.run.policy)?;
        if policy.name != selection::MANUAL {
            let candidates = selection::candidates(&self.engine).await?;
            for task in self.ledger(|ledger| ledger.tasks())?.iter().filter(|task| task.agent.is_some()) {
                selection::apply(&self.engine, &policy, Occasion::Assignment, task, &candidates).await?;
            }
        }
        let tasks = self.ledger(|ledger| ledger.tasks())?;
        let staffed: Vec<_> =
            tasks.iter().filter(|task| task.agent.is_some()).map(|task| task.domain.as_str()).collect();
        ensure!(
            !staffed.is_empty(),
            "no domain of {0} has an agent. Assign one with /team domain {0} DOMAIN PROVIDER/AGENT",
            self.run.team
        );
        let job = self.job("plan", "plan", async { Ok(None) }).await?;
        let mut member = self
            .start_member(
                MemberAssignment { agent: &orchestrator, profile: None, label: "planning", only_reads: true },
                &job,
                cancel,
            )
            .await?;
        let plan = ask(
            &mut member,
            prompts::global_plan(&self.run, &staffed),
            |answer| Plan::parse(answer, &staffed, false),
            cancel,
        )
        .await?;
        if plan.is_err() {
            self.ledger(|ledger| ledger.forget_job("plan"))?;
        }
        let plan = plan.with_context(|| {
            format!("{orchestrator} wrote no usable plan in two tries. /run resume {} tries again", self.run.short_id())
        })?;
        self.ledger(|ledger| {
            let id_of = |name: &String| tasks.iter().find(|task| task.domain == *name).map(|task| task.id.clone());
            for mut task in ledger.tasks()?.into_iter().filter(|task| staffed.contains(&task.domain.as_str())) {
                match plan.tasks.iter().find(|part| part.name == task.domain) {
                    Some(part) => {
                        (task.brief, task.depends_on) =
                            (part.brief.clone(), part.needs().iter().filter_map(id_of).collect())
                    }
                    None => {
                        (task.state, task.cause, task.note) =
                            (TaskState::Completed, None, "The plan gives it nothing to do.".into())
                    }
                }
                ledger.save(&task)?;
            }
            ledger.change_run(|run| run.contracts = Some(plan.contracts()))?;
            ledger.note("global-plan", None, Some(&orchestrator), &plan.describe())
        })?;
        control::review(&self.engine, &self.run)
    }

    /// Has a domain's lead decide who does what. Says whether there are now members to wait for.
    pub(super) async fn split(
        &self,
        task: &Task,
        lead: &str,
        reports: &str,
        cancel: &CancellationToken,
    ) -> Result<bool> {
        let domain = roster::team(&self.engine, &self.run.team)
            .ok()
            .and_then(|mut team| team.domains.remove(&task.domain))
            .unwrap_or_default();
        let can_work = |name: &str| {
            roster::agent(&self.engine, name).and_then(|agent| roster::check(&self.engine, &agent, None)).is_ok()
        };
        let may_delegate = !domain.members.is_empty() && roster::agent(&self.engine, lead)?.can_orchestrate;
        let members: Vec<_> =
            domain.members.iter().filter(|(name, _)| may_delegate && *name != lead && can_work(name)).collect();
        let mut plan = Plan { contracts: Value::Null, tasks: Vec::new() };
        if !members.is_empty() {
            let (key, names): (_, Vec<_>) =
                (format!("squad {}", task.id), members.iter().map(|(name, _)| name.as_str()).collect());
            let job = self.job(&key, &task.domain, self.starting_point(task, cancel)).await?;
            let mut member = self
                .start_member(
                    MemberAssignment {
                        agent: lead,
                        profile: task.profile,
                        label: &format!("{} plan", task.domain),
                        only_reads: true,
                    },
                    &job,
                    cancel,
                )
                .await?;
            let answer = ask(
                &mut member,
                prompts::squad_plan(&self.run, task, &members, reports),
                |answer| Plan::parse(answer, &names, true),
                cancel,
            )
            .await?;
            plan = answer.or_else(|fault| {
                self.ledger(|ledger| ledger.forget_job(&key))
                    .and(Err(fault.context("its lead wrote no usable plan in two tries")))
            })?;
        }
        let part = |part: &Part| Task {
            parent: Some(task.id.clone()),
            brief: part.brief.clone(),
            is_split: true,
            ..Task::new(&task.run, &task.domain, Some(part.name.clone()))
        };
        let parts: Vec<_> = plan.tasks.iter().map(part).collect();
        self.ledger(|ledger| {
            let mut task = ledger.task(&task.id)?;
            for (part, planned) in parts.iter().zip(&plan.tasks) {
                let siblings = parts
                    .iter()
                    .filter(|other| other.agent.as_ref().is_some_and(|agent| planned.needs().contains(agent)))
                    .map(|other| &other.id);
                ledger.save(&Task {
                    depends_on: task.depends_on.iter().chain(siblings).cloned().collect(),
                    ..part.clone()
                })?;
            }
            task.is_split = true;
            task.depends_on.extend(parts.iter().map(|part| part.id.clone()));
            if !parts.is_empty() && task.state == TaskState::InProgress {
                task.state = TaskState::Pending;
            }
            ledger.record(
                &task,
                "squad-plan",
                &if parts.is_empty() { "Autonomous: the lead works alone.".into() } else { plan.describe() },
            )
        })?;
        Ok(!parts.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_plan_is_refused_or_names_only_its_team() {
        let sample = r#"Plan {a}: {"contracts": "", "tasks": [{"domain": "api", "brief": "A"}, {"domain": "ui", "brief": "B", "depends_on": ["api"]}]}"#;
        crate::mutation::check_spoiled(&[sample], 3000, |text| {
            let Ok(plan) = Plan::parse(&text, &["api", "ui"], false) else { return };
            assert!(
                plan.tasks.iter().all(|part| part
                    .needs()
                    .iter()
                    .chain([&part.name])
                    .all(|name| name == "api" || name == "ui")),
                "{}",
                plan.describe()
            );
        });
    }
}
