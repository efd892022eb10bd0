//! Commands that run on in the background, and the two tools by which the model returns to them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::bash::{MAX_TIMEOUT_MS, ending_of};
use super::{Action, Builtin, ToolOutput, Workspace};
use crate::access::Access;
use crate::conversation::lock;
use crate::shell::Job;
use crate::window::OutputOrigin;

pub const OUTPUT: Builtin<Arguments> = Builtin {
    name: "BashOutput",
    description: "Get a background job's new output, first waiting up to timeout ms for it to end.",
    schema: r#"{"type":"object","properties":{
        "bash_id":{"type":"string"},
        "timeout":{"type":"integer"}
    },"required":["bash_id"]}"#,
    prepare: prepare_output,
};

pub const KILL: Builtin<Arguments> = Builtin {
    name: "KillShell",
    description: "End a background job.",
    schema: r#"{"type":"object","properties":{"shell_id":{"type":"string"}},"required":["shell_id"]}"#,
    prepare: prepare_kill,
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(alias = "shell_id", alias = "id")]
    bash_id: Value,
    timeout: Option<u64>,
}

/// A job's id is its place in this list, counted from 1.
#[derive(Default)]
pub struct BackgroundJobs(Mutex<Vec<BackgroundJob>>);

#[derive(Clone)]
struct BackgroundJob {
    command: String,
    job: Arc<Job>,
}

impl BackgroundJobs {
    /// Gives the id by which the model can return to the job.
    pub(super) fn add(&self, command: &str, job: Arc<Job>) -> usize {
        let mut jobs = lock(&self.0);
        jobs.push(BackgroundJob { command: command.into(), job });
        jobs.len()
    }

    /// Models write the id as a string or as a number.
    fn find(&self, id: &Value) -> Result<BackgroundJob> {
        let jobs = lock(&self.0);
        let number = id.as_u64().or_else(|| id.as_str()?.parse().ok());
        let found = number.and_then(|number| jobs.get(usize::try_from(number).ok()?.checked_sub(1)?));
        found.cloned().with_context(|| match jobs.len() {
            0 => format!("There is no job {id}. Jobs end when Context Code exits; start one with run_in_background."),
            last => format!("There is no job {id}. Ids run from 1 to {last}."),
        })
    }
}

impl BackgroundJob {
    /// Gives the job's new output, followed by a line on its state.
    async fn report(self, tool: &'static str, state: &str, workspace: &Workspace) -> Result<ToolOutput> {
        let origin = OutputOrigin { tool, label: self.command, ..OutputOrigin::default() };
        let output = workspace.reducer.reduce_output(self.job.take_output(), origin).await?;
        Ok(ToolOutput::plain(format!("{output}\n{state}").trim_start_matches('\n').into()))
    }
}

fn prepare_output(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let found = workspace.jobs.find(&arguments.bash_id)?;
    let patience = Duration::from_millis(arguments.timeout.unwrap_or(0).min(MAX_TIMEOUT_MS));
    Ok(Action::new(found.command.clone(), Access::Internal, async move |cancel| {
        cancel.run_until_cancelled(tokio::time::timeout(patience, found.job.ended())).await;
        let state = match found.job.status() {
            Some(status) if found.job.is_over() => ending_of(status).to_string(),
            _ => "[still running]".into(),
        };
        found.report(OUTPUT.name, &state, &workspace).await
    }))
}

fn prepare_kill(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let found = workspace.jobs.find(&arguments.bash_id)?;
    Ok(Action::new(found.command.clone(), Access::Internal, async move |_| {
        let state = if found.job.is_over() { "[it had already ended]" } else { "[killed]" };
        found.job.kill().await;
        found.report(KILL.name, state, &workspace).await
    }))
}
