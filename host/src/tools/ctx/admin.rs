//! The `ctx_` tools that report on, or change, how the window is kept.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::execute::LANGUAGES;
use crate::access::Access;
use crate::conversation::text::count;
use crate::tools::{Action, Builtin, ToolOutput, Workspace};
use crate::window::insight;

const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{}}"#;

#[derive(Deserialize)]
pub struct Nothing {}

fn report(workspace: Arc<Workspace>, text: fn(&Workspace) -> Result<String>) -> Result<Action> {
    Ok(Action::blocking(String::new(), Access::Internal, move |_| text(&workspace).map(ToolOutput::plain)))
}

pub const STATS: Builtin<Nothing> = Builtin {
    name: "ctx_stats",
    description: "How much output this conversation has kept out of the window.",
    schema: NO_ARGUMENTS,
    prepare: |_, workspace| {
        report(workspace, |workspace| {
            let sources = workspace.reducer.outputs.sources()?;
            let tallies = insight::tallies(sources.iter().filter(|source| source.lineage == workspace.reducer.lineage));
            let lines: Vec<_> = tallies.iter().map(|(tool, tally)| format!("{tool}: {tally}")).collect();
            Ok(if lines.is_empty() { "Nothing has been stored.".into() } else { lines.join("\n") })
        })
    },
};

pub const DOCTOR: Builtin<Nothing> = Builtin {
    name: "ctx_doctor",
    description: "Check the store of outputs and the sandbox, and list the installed languages.",
    schema: NO_ARGUMENTS,
    prepare: |_, workspace| {
        report(workspace, |workspace| {
            let installed = LANGUAGES.iter().filter(|language| language.is_installed());
            let store = workspace
                .reducer
                .outputs
                .sources()
                .map_or_else(|error| format!("{error:#}"), |sources| count(sources.len(), "source"));
            let languages = installed.map(|language| language.names[0]).collect::<Vec<_>>().join(", ");
            Ok(format!("Store: {store}\nSandbox: {:?}\nLanguages: {languages}", workspace.shell.protection().tier))
        })
    },
};

pub const INSIGHT: Builtin<Nothing> = Builtin {
    name: "ctx_insight",
    description: "Write a local HTML report for the user, with charts of stored output and tokens.",
    schema: NO_ARGUMENTS,
    prepare: |_, workspace| {
        report(workspace, |workspace| {
            Ok(format!("Wrote {}", insight::write_report(&workspace.library, &workspace.reducer.outputs)?.display()))
        })
    },
};

pub const UPGRADE: Builtin<Nothing> = Builtin {
    name: "ctx_upgrade",
    description: "The version of Context Code, and how to upgrade it.",
    schema: NO_ARGUMENTS,
    prepare: |_, workspace| {
        report(workspace, |_| {
            let how =
                "These tools are part of it. To upgrade, the user installs the newer release as they did this one.";
            Ok(format!("Context Code {}. {how}", env!("CARGO_PKG_VERSION")))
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
