//! The two tools by which the model returns to a job in the background.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::background::BackgroundJob;
use super::bash::{MAX_TIMEOUT_MS, ending_of};
use super::{Action, Builtin, ToolOutput, Workspace};
use crate::access::Access;
use crate::window::OutputOrigin;

pub const OUTPUT: Builtin<Arguments> = Builtin {
    name: "BashOutput",
    description: "Get a background job's new output, first waiting up to timeout ms for it to end.",
    schema: r#"{"type":"object","properties":{
        "bash_id":{"type":"string"},
        "timeout":{"type":"integer"}
    },"required":["bash_id"]}"#,
    unlisted: "{}",
    prepare: prepare_output,
};

pub const KILL: Builtin<Arguments> = Builtin {
    name: "KillShell",
    description: "End a background job.",
    schema: r#"{"type":"object","properties":{"shell_id":{"type":"string"}},"required":["shell_id"]}"#,
    unlisted: "{}",
    prepare: prepare_kill,
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(alias = "shell_id", alias = "id")]
    bash_id: Value,
    timeout: Option<u64>,
}

/// Models write the id as a string or as a number.
fn find(id: &Value, workspace: &Workspace) -> Result<Arc<BackgroundJob>> {
    let jobs = workspace.jobs.all();
    let number = id.as_u64().or_else(|| id.as_str()?.parse().ok());
    let found = jobs.iter().find(|job| Some(job.id as u64) == number);
    found.cloned().with_context(|| match jobs.len() {
        0 => format!("There is no job {id}. Jobs end when Context Code exits; start one with run_in_background."),
        last => format!("There is no job {id}. Ids run from 1 to {last}."),
    })
}

/// Gives the job's new output, followed by what has hindered it and a line on its state.
async fn report(found: &BackgroundJob, tool: &'static str, state: &str, workspace: &Workspace) -> Result<ToolOutput> {
    let has_failed = found.job.status().is_some_and(|status| !status.success());
    let origin = OutputOrigin { tool, label: found.command.clone(), has_failed, ..OutputOrigin::default() };
    let captured = found.job.take_output();
    let loss = captured.loss();
    let masker = workspace.permissions.masker();
    let output = tokio::task::spawn_blocking(move || captured.into_text(&masker)).await?;
    let notes = found.explain_obstacles(&output, workspace);
    let mut lines = vec![workspace.reducer.reduce_output(output, origin).await?];
    lines.extend(loss.into_iter().chain(notes));
    lines.push(state.into());
    Ok(ToolOutput::plain(lines.join("\n").trim_start_matches('\n').into()))
}

fn prepare_output(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let found = find(&arguments.bash_id, &workspace)?;
    let patience = Duration::from_millis(arguments.timeout.unwrap_or(0).min(MAX_TIMEOUT_MS));
    Ok(Action::new(found.command.clone(), Access::Internal, async move |cancel| {
        cancel.run_until_cancelled(tokio::time::timeout(patience, found.job.ended())).await;
        let state = match found.job.status() {
            Some(status) if found.job.is_over() => {
                found.mark_reported();
                ending_of(status).to_string()
            }
            _ => "[still running]".into(),
        };
        report(&found, OUTPUT.name, &state, &workspace).await
    }))
}

fn prepare_kill(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let found = find(&arguments.bash_id, &workspace)?;
    Ok(Action::new(found.command.clone(), Access::Internal, async move |_| {
        let state = if found.job.is_over() { "[it had already ended]" } else { "[killed]" };
        found.mark_reported();
        found.stop().await;
        report(&found, KILL.name, state, &workspace).await
    }))
}
