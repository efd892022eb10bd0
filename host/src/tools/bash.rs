use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{Action, Builtin, Output, Workspace};
use crate::conversation::text::shorten;
use crate::sandbox::Access;

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
pub const MAX_TIMEOUT_MS: u64 = 600_000;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "Bash",
    description: "Run a bash command, with no stdin or terminal. The working directory persists; variables do not. \
                  Long output keeps both ends. Use run_in_background for servers and long jobs.",
    schema: r#"{"type":"object","properties":{
        "command":{"type":"string"},
        "timeout":{"type":"integer","description":"ms; default 120000, max 600000"},
        "run_in_background":{"type":"boolean"}
    },"required":["command"]}"#,
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    command: String,
    timeout: Option<u64>,
    run_in_background: Option<bool>,
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let command = arguments.command.clone();
    ensure!(!command.trim().is_empty(), "The command is empty.");
    Ok(Action::new(command.clone(), Access::Run(command), |cancel| run(arguments, workspace, cancel)))
}

async fn run(arguments: Arguments, workspace: Arc<Workspace>, cancel: CancellationToken) -> Result<Output> {
    let job = workspace.shell.start(&arguments.command)?;
    if arguments.run_in_background == Some(true) {
        let id = workspace.keep_job(&arguments.command, job);
        return Ok(Output { text: format!("Started job {id}. Use BashOutput and KillShell."), ..Output::default() });
    }
    let limit = arguments.timeout.filter(|&limit| limit > 0).unwrap_or(DEFAULT_TIMEOUT_MS).min(MAX_TIMEOUT_MS);
    let stopped = tokio::select! {
        () = job.exited() => None,
        () = cancel.cancelled() => Some("[interrupted by the user]".to_owned()),
        () = tokio::time::sleep(Duration::from_millis(limit)) => {
            Some(format!("[timed out after {limit} ms and was killed. Raise timeout, or use run_in_background]"))
        }
    };
    let mut notes = Vec::new();
    let failure = match stopped {
        Some(reason) => {
            job.kill().await;
            Some(reason)
        }
        None => {
            let moved = workspace.shell.follow(&job);
            notes.extend(moved.map(|directory| format!("[the shell is now in {}]", directory.display())));
            let survivors = job.survivors().await;
            if !survivors.is_empty() {
                let id = workspace.keep_job(&arguments.command, job.clone());
                notes.push(format!("[still running as job {id}: {}]", shorten(&survivors.join("; "), 400)));
            }
            job.status().filter(|status| !status.success()).map(describe_exit)
        }
    };
    let is_error = failure.is_some();
    let output = Some(job.take_output()).filter(|output| !output.is_empty());
    let text = output.into_iter().chain(failure).chain(notes).collect::<Vec<_>>().join("\n");
    Ok(Output { text, is_error, ..Output::default() })
}

pub fn describe_exit(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("[killed by signal {signal}]"),
        None => format!("[exit code {}]", status.code().unwrap_or_default()),
    }
}
