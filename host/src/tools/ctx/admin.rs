//! The `ctx_` tools that report on, or change, how the window is kept.

use std::sync::Arc;

use anyhow::{Context, Result};
use context_language::counted;
use serde::Deserialize;

use super::execute::LANGUAGES;
use super::figures::{self, Figures, Tally};
use super::{insight, upgrade};
use crate::access::Access;
use crate::conversation::Detail;
use crate::conversation::text::{count, size};
use crate::store::Summary;
use crate::tools::{Action, Builtin, ToolOutput, Workspace};

const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{}}"#;

#[derive(Deserialize)]
pub struct Nothing {}

fn report(workspace: Arc<Workspace>, text: fn(&Workspace) -> Result<String>) -> Result<Action> {
    Ok(Action::blocking(String::new(), Access::Internal, move |_| text(&workspace).map(ToolOutput::plain)))
}

pub const STATS: Builtin<Nothing> = Builtin {
    name: "ctx_stats",
    description: "What this conversation has cost, what fills its window, and what digests have saved.",
    schema: NO_ARGUMENTS,
    unlisted: "{}",
    prepare: |_, workspace| {
        report(workspace, |workspace| {
            let sources = workspace.reducer.outputs.sources()?;
            let mut lines = Vec::new();
            if let Some(summary) = stored_conversation(workspace) {
                let figures = Figures::of(&summary, &workspace.library.store, &sources)?;
                lines.extend(figures.in_words().iter().map(|(label, words)| format!("{label}: {words}")));
            }
            let own = sources.iter().filter(|source| source.lineage == workspace.reducer.lineage);
            for (tool, Tally { outputs, bytes, shown }) in figures::tallies(own) {
                lines.push(format!(
                    "{tool}: {outputs} stored, {} in all, of which {} was shown",
                    size(bytes),
                    size(shown)
                ));
            }
            Ok(if lines.is_empty() { "Nothing has been stored.".into() } else { lines.join("\n") })
        })
    },
};

/// There is none when another agent uses our tools.
fn stored_conversation(workspace: &Workspace) -> Option<Summary> {
    workspace.library.store.find_conversation(&workspace.conversation).ok()
}

pub const DOCTOR: Builtin<Nothing> = Builtin {
    name: "ctx_doctor",
    description: "Check Context Code's settings, store, sandbox, plugins and accounts, and list the installed languages.",
    schema: NO_ARGUMENTS,
    unlisted: "{}",
    prepare: |_, workspace| {
        Ok(Action::new(String::new(), Access::Internal, async move |cancel| {
            let checks =
                cancel.run_until_cancelled((workspace.diagnose)()).await.context("The check was interrupted.")??;
            let problems = checks.iter().filter(|check| !check.is_well).count();
            let mut lines: Vec<_> = checks.iter().map(|check| format!("{}: {}", check.label(), check.detail)).collect();
            let installed = LANGUAGES.iter().filter(|language| language.is_installed());
            lines.push(format!(
                "Languages: {}",
                installed.map(|language| language.names[0]).collect::<Vec<_>>().join(", ")
            ));
            Ok(ToolOutput::new(lines.join("\n"), Detail::Summary(counted(problems, "problem").shown())))
        }))
    },
};

pub const INSIGHT: Builtin<Nothing> = Builtin {
    name: "ctx_insight",
    description: "Write a local HTML report for the user, with charts of cost, cache hits and the window.",
    schema: NO_ARGUMENTS,
    unlisted: "{}",
    prepare: |_, workspace| {
        report(workspace, |workspace| {
            let summary = stored_conversation(workspace);
            let path = insight::write_report(&workspace.library, &workspace.reducer.outputs, summary.as_ref())?;
            Ok(format!("Wrote {}", path.display()))
        })
    },
};

pub const UPGRADE: Builtin<Nothing> = Builtin {
    name: "ctx_upgrade",
    description: "The version of Context Code, and the command with which the user can upgrade it.",
    schema: NO_ARGUMENTS,
    unlisted: "{}",
    prepare: |_, workspace| {
        report(workspace, |_| {
            let program = std::env::current_exe()
                .and_then(crate::sys::real_path)
                .context("Cannot find the program's own file")?;
            Ok(format!("This is Context Code {}. {}", env!("CARGO_PKG_VERSION"), upgrade::advice(&program)))
        })
    },
};

#[derive(Deserialize)]
pub struct Purge {
    scope: Option<Scope>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Scope {
    #[serde(alias = "session")]
    Conversation,
    Project,
}

pub const PURGE: Builtin<Purge> = Builtin {
    name: "ctx_purge",
    description: "Delete stored output for good. The user is asked.",
    schema: r#"{"type":"object","properties":{"scope":{"enum":["conversation","project"]}}}"#,
    unlisted: "{}",
    prepare: |Purge { scope }, workspace| {
        let is_all = scope == Some(Scope::Project);
        Ok(Action::blocking(
            if is_all { "this project's" } else { "this conversation's" }.into(),
            Access::Purge,
            move |_| {
                let mut sources = workspace.reducer.outputs.sources()?;
                sources.retain(|source| is_all || source.lineage == workspace.reducer.lineage);
                workspace
                    .reducer
                    .outputs
                    .purge(&sources)
                    .map(|()| ToolOutput::plain(format!("Deleted {}.", count(sources.len(), "source"))))
            },
        ))
    },
};

#[derive(Deserialize)]
pub struct SessionArguments {
    #[serde(alias = "profile")]
    value: Option<String>,
}

pub const SESSION: Builtin<SessionArguments> = Builtin {
    name: "ctx_session",
    description: "Show the context profile and the saved snapshot of the work. With value, switch to that profile; its budgets never loosen the present ones.",
    schema: r#"{"type":"object","properties":{"value":{"type":"string","description":"exploration, bugfix, hotfix, ci-debug, review, or the project's own"}}}"#,
    unlisted: "{}",
    prepare: |SessionArguments { value }, workspace| {
        Ok(Action::blocking(value.clone().unwrap_or_default(), Access::Internal, move |_| {
            let active = &workspace.reducer.profile;
            if let Some(name) = value.filter(|name| !name.is_empty()) {
                active.set(active.folders.load(&name)?.within(&active.get()));
            }
            let profile = active.get();
            let snapshot = workspace.library.store.snapshot(&workspace.own_conversation)?;
            let budgets: String = profile
                .entries()
                .iter()
                .filter(|(key, _)| key.starts_with("budget."))
                .map(|(key, value)| format!("\n{key} = {value}"))
                .collect();
            let used = workspace.budget.commands_run();
            Ok(ToolOutput::plain(format!(
                "{}{budgets}\nCommands run: {used}\n{}",
                profile.announcement().text(),
                snapshot.unwrap_or_default()
            )))
        }))
    },
};
