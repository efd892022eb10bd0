//! `/permissions` and `/plan`.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{Message, ensure, message, shown, tr};
use context_permissions::{Effect, PermissionMode, Rule};
use serde_json::{Value, json};

use super::{Context, TextTable, View};
use crate::store::EVERY_PROJECT;
use crate::tools;

#[derive(Args)]
#[command(disable_help_subcommand = true, args_conflicts_with_subcommands = true)]
pub struct PermissionsArgs {
    #[command(subcommand)]
    change: Option<Change>,
    /// List as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Change {
    /// Save a rule that spares a question, or opens a host, path, variable or port to the sandbox
    Allow(Words),
    /// Save a rule that always asks
    Ask(Words),
    /// Save a rule that always refuses
    Deny(Words),
    /// Remove a saved rule
    Remove(Words),
}

#[derive(Args)]
struct Words {
    /// Such as Bash(git log:*), Network(pypi.org), Outside(git push:*), Read(~/notes), Edit(../lib), Env(DB_TOKEN) or Port(5432)
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    rule: Vec<String>,
}

impl PermissionsArgs {
    pub fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        let permissions = &context.engine.permissions;
        permissions.reload()?;
        let (effect, text) = match self.change {
            None => return Ok(list(context, self.json)),
            Some(Change::Allow(words)) => (Some(Effect::Allow), words.rule.join(" ")),
            Some(Change::Ask(words)) => (Some(Effect::Ask), words.rule.join(" ")),
            Some(Change::Deny(words)) => (Some(Effect::Deny), words.rule.join(" ")),
            Some(Change::Remove(words)) => (None, words.rule.join(" ")),
        };
        let Some(effect) = effect else {
            // Reading a slash command has taken the quotes out of the user's words.
            let bare = |rule: &str| rule.replace(['"', '\''], "");
            let mut was_saved = false;
            for scope in [engine.project.root(), EVERY_PROJECT.as_ref()] {
                for (_, rule, _) in engine.host.store.saved_rules(scope)? {
                    was_saved |= bare(&rule) == bare(&text) && engine.host.store.remove_rule(scope, &rule)?;
                }
            }
            ensure!(was_saved, "{text} is not saved for this project. A rule from a settings file is removed there");
            permissions.reload()?;
            return Ok(View::text(tr!("Removed {text}.")));
        };
        let rules = Rule::parse_one_or_more(&text)?;
        let tools = tools::all(&context.engine.services);
        let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
        for rule in &rules {
            ensure!(
                !rule.has_unknown_tool(&names),
                "there is no tool '{}'. A rule names one of: {}, Agent, Network, Outside, Env, Port, WebFetch",
                rule.tool,
                names.join(", ")
            );
            rule.check(effect)?;
        }
        let mut lines = Vec::new();
        for rule in rules {
            permissions.save(effect, &rule)?;
            lines.push(tr!("Saved for this project: {} {rule}", effect.name()));
        }
        Ok(View::text(lines.join("\n")))
    }
}

fn list(context: &Context, as_json: bool) -> View {
    let loaded = context.engine.permissions.loaded();
    let mode = context.engine.permissions.mode();
    let cell = |text: Message| if as_json { text.to_string() } else { text.shown() };
    let warnings = tools::rule_warnings(&context.engine.permissions, &context.engine.services);
    let warnings: Vec<_> = warnings.into_iter().map(cell).collect();
    let rules = loaded
        .policy
        .entries
        .iter()
        .map(|entry| vec![entry.effect.name().into(), entry.rule.to_string(), cell(entry.source.clone())]);
    let folders = loaded
        .directories
        .iter()
        .map(|(folder, source)| vec![cell(message!("folder")), folder.display().to_string(), cell(source.clone())]);
    let rows: Vec<Vec<String>> = rules.chain(folders).collect();
    if as_json {
        let rules: Value =
            rows.iter().map(|row| json!({ "effect": row[0], "rule": row[1], "source": row[2] })).collect();
        return View::text(format!(
            "{:#}",
            json!({ "mode": mode.to_string(), "rules": rules, "untrusted": loaded.untrusted, "warnings": warnings })
        ));
    }
    let summary = View::text(if rows.is_empty() { tr!("Mode: {mode}. No rules.") } else { tr!("Mode: {mode}.") });
    let table = (!rows.is_empty())
        .then(|| View::table(TextTable { headings: vec![tr!("Effect"), tr!("Rule"), tr!("From")], rows }));
    View::Several(
        [summary]
            .into_iter()
            .chain(table)
            .chain(loaded.distrust().map(shown).map(View::text))
            .chain([View::warnings(warnings)])
            .collect(),
    )
}

#[derive(Args)]
pub struct PlanArgs {
    /// Approve the plan, and have it carried out
    #[arg(long, conflicts_with = "task")]
    pub go: bool,
    /// What to plan
    #[arg(trailing_var_arg = true)]
    pub task: Vec<String>,
}

impl PlanArgs {
    pub fn run(self, context: &Context) -> Result<View> {
        let permissions = &context.engine.permissions;
        if self.go {
            ensure!(
                permissions.mode() == PermissionMode::Plan,
                "there is no plan to carry out. Ask for one with /plan TASK"
            );
            permissions.leave_plan_mode();
            return Ok(View::prompt(String::from("Carry out the plan.")));
        }
        permissions.set_mode(PermissionMode::Plan);
        let idle = || View::text(tr!("Plan mode: nothing can be changed until you approve a plan."));
        Ok(if self.task.is_empty() { idle() } else { View::prompt(self.task.join(" ")) })
    }
}
