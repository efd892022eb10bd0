use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{Action, Builtin, Output, Workspace};
use crate::config::PermissionMode;
use crate::conversation::text::shorten;
use crate::sandbox::{Access, Tier};
use crate::window::Origin;

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
pub const MAX_TIMEOUT_MS: u64 = 600_000;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "Bash",
    description: "Run a command, with no stdin. The directory persists; variables do not. Noisy output is digested, so do not trim it. \
                  Sandbox: no network but its own servers; writes only in the project and its own /tmp.",
    schema: r#"{"type":"object","properties":{
        "command":{"type":"string"},
        "timeout":{"type":"integer","description":"ms; default 120000"},
        "run_in_background":{"type":"boolean"},
        "outside_sandbox":{"type":"boolean","description":"asks the user"}
    },"required":["command"]}"#,
    prepare,
};

#[derive(Default, Deserialize)]
pub struct Arguments {
    pub command: String,
    pub timeout: Option<u64>,
    pub run_in_background: Option<bool>,
    #[serde(alias = "dangerouslyDisableSandbox")]
    pub outside_sandbox: Option<bool>,
    /// Lines with these words survive a digest.
    #[serde(alias = "description")]
    pub intent: Option<String>,
    /// Pages the output, whatever it looks like.
    pub verbatim: Option<bool>,
}

/// How a command ended.
pub struct Ran {
    pub output: String,
    /// Ours, the exit status among them. No digest touches these.
    notes: Vec<String>,
    is_error: bool,
}

impl Ran {
    pub async fn admitted(mut self, workspace: &Workspace, origin: Origin) -> Result<Output> {
        let shown = workspace.intake.admit(std::mem::take(&mut self.output), origin).await?;
        Ok(self.showing(shown))
    }

    pub fn showing(self, shown: String) -> Output {
        let text =
            Some(shown).filter(|shown| !shown.is_empty()).into_iter().chain(self.notes).collect::<Vec<_>>().join("\n");
        Output { is_error: self.is_error, ..Output::plain(text) }
    }
}

/// What rules judge, and whether it then runs in the sandbox.
pub fn access(command: &str, wants_outside: bool, workspace: &Workspace) -> (Access, bool) {
    let confined = !wants_outside && workspace.permissions.mode() != PermissionMode::Bypass;
    (Access::Run { command: command.into(), outside: !confined }, confined)
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let command = arguments.command.clone();
    ensure!(!command.trim().is_empty(), "The command is empty.");
    let (access, confined) = access(&command, arguments.outside_sandbox == Some(true), &workspace);
    let origin = Origin {
        tool: "Bash",
        label: command.clone(),
        intent: arguments.intent.clone().unwrap_or_default(),
        is_verbatim: arguments.verbatim == Some(true),
    };
    Ok(Action::new(command, access, async move |cancel| {
        run(arguments, confined, &workspace, cancel).await?.admitted(&workspace, origin).await
    }))
}

pub async fn run(
    arguments: Arguments,
    confined: bool,
    workspace: &Workspace,
    cancel: CancellationToken,
) -> Result<Ran> {
    let job = workspace.shell.start(&arguments.command, confined)?;
    if arguments.run_in_background == Some(true) {
        let id = workspace.keep_job(&arguments.command, job);
        let output =
            format!("Started job {id}. UseTool has BashOutput and KillShell, which take {{\"bash_id\":{id}}}.");
        return Ok(Ran { output, notes: Vec::new(), is_error: false });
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
    let failure =
        match stopped {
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
                    notes.extend(job.publish_ports().iter().map(|port| {
                        format!("[the user cannot reach port {port}, which is taken outside the sandbox]")
                    }));
                }
                job.status().filter(|status| !status.success()).map(describe_exit)
            }
        };
    crate::knowledge::notes::keep_out_of_git(workspace.project.root());
    notes.extend(job.loss());
    let (is_error, output) = (failure.is_some(), job.take_output());
    for path in job.set_aside_new_settings() {
        notes.push(format!(
            "[commands may not create agent settings or git hooks, so that was renamed to {}]",
            workspace.project.display(&path)
        ));
    }
    notes.extend(
        (is_error && job.tier() != Tier::Off).then(|| obstacle(&arguments.command, &output, job.tier())).flatten(),
    );
    notes.extend(failure);
    Ok(Ran { output, notes, is_error })
}

/// Tells the model when a failure looks like the sandbox's doing.
fn obstacle(command: &str, output: &str, tier: Tier) -> Option<String> {
    const NETWORK: &str = "network is unreachable|could not resolve|name resolution|couldn't connect|connection refused|\
                           enotfound|eai_again|enetunreach|econnrefused|dial tcp|unknownhost|failed to download";
    const FILES: &str = "read-only file system|permission denied|not permitted|resource busy|erofs|eacces|eperm";
    let output = output[output.floor_char_boundary(output.len().saturating_sub(30_000))..].to_lowercase();
    let says = |phrases: &str| phrases.split('|').any(|phrase| output.contains(phrase));
    let looks_afar = ["~", "$HOME", " /", "../"].iter().any(|sign| command.contains(sign));
    let reason = match () {
        () if says(NETWORK) && tier.has_own_network() => {
            "it has no network, and reaches only servers that your commands started"
        }
        () if says(NETWORK) || says("socket") && says(FILES) => "it allows no network at all",
        () if says(FILES) => {
            "it writes only in the project and $TMPDIR, never to git's hooks or config, and hides .env files"
        }
        () if says("no such file") && looks_afar => "it hides the user's files outside the project",
        () => return None,
    };
    Some(format!("[The sandbox may be the cause: {reason}. If you must, run this again with outside_sandbox]"))
}

pub fn describe_exit(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("[killed by signal {signal}]"),
        None => format!("[exit code {}]", status.code().unwrap_or_default()),
    }
}
