use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use context_permissions::{Effect, FileUse, PermissionMode};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::sandbox_notes::{explain, likely_cause};
use super::{Action, Builtin, ToolOutput, Workspace};
use crate::access::{Access, ShellCommand};
use crate::conversation::text::shorten;
use crate::conversation::{Attachment, CommandEnding, Detail, Failure};
use crate::sandbox::Tier;
use crate::shell::{Before, Obstacle};
use crate::sys;
use crate::window::OutputOrigin;

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
pub const MAX_TIMEOUT_MS: u64 = 600_000;
/// How much of the end of a failed command's output is searched for the cause.
const SEARCHED_BYTES: usize = 30_000;
const LONGEST_LAST_LINE: usize = 400;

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
    /// Closed files that the command needs and does not name. The model hears of this when it meets one.
    pub open_files: Option<Vec<String>>,
}

/// How a command ended.
pub struct Ran {
    pub output: String,
    /// These are our own words, which no digest touches.
    notes: Vec<String>,
    /// This is `None` if it succeeded.
    ending: Option<CommandEnding>,
    moved_to: Option<PathBuf>,
}

impl Ran {
    pub async fn admitted(mut self, workspace: &Workspace, origin: OutputOrigin) -> Result<ToolOutput> {
        let shown = workspace.reducer.reduce_output(std::mem::take(&mut self.output), origin).await?;
        Ok(self.showing(shown))
    }

    pub fn showing(self, shown: String) -> ToolOutput {
        let failure = self.ending.map(|ending| {
            let last_line = shown.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default();
            Failure::Command { ending, last_line: shorten(last_line, LONGEST_LAST_LINE).into() }
        });
        let mut lines = self.notes;
        if !shown.is_empty() {
            lines.insert(0, shown);
        }
        lines.extend(self.ending.map(|ending| ending.to_string()));
        let detail = self.moved_to.map(|directory| Detail::Directory(directory.to_string_lossy().into()));
        ToolOutput { failure, detail, ..ToolOutput::plain(lines.join("\n")) }
    }
}

/// A command as rules judge it.
pub fn judged(command: &str, wants_outside: bool, workspace: &Workspace) -> ShellCommand {
    let is_confined = !wants_outside && workspace.permissions.mode() != PermissionMode::Bypass;
    ShellCommand::new(command, is_confined, &workspace.shell.directory(), &workspace.project)
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let command = arguments.command.clone();
    ensure!(!command.trim().is_empty(), "The command is empty.");
    let mut judged = judged(&command, arguments.outside_sandbox == Some(true), &workspace);
    let mut subject = command.clone();
    for target in arguments.open_files.iter().flatten().map(|path| workspace.folder().locate(path)) {
        subject += &format!("\n# with access to {}", workspace.folder().display(&target.path));
        let may_ask_to_write = workspace.permissions.policy().restriction(FileUse::Write, &target.path)
            == Some(Effect::Ask)
            || workspace.permissions.gaps().files().any(|unsaved| target.path.starts_with(unsaved));
        judged.files.push((if may_ask_to_write { FileUse::Write } else { FileUse::Read }, target));
    }
    let judged = Arc::new(judged);
    let origin = OutputOrigin {
        tool: "Bash",
        label: command,
        intent: arguments.intent.clone().unwrap_or_default(),
        is_verbatim: arguments.verbatim == Some(true),
    };
    Ok(Action::new(subject, Access::Run(judged.clone()), async move |cancel| {
        run(arguments, &judged, &workspace, cancel).await?.admitted(&workspace, origin).await
    }))
}

pub async fn run(
    arguments: Arguments,
    judged: &ShellCommand,
    workspace: &Workspace,
    cancel: CancellationToken,
) -> Result<Ran> {
    let before = Before { inventory: workspace.permissions.survey(), time: SystemTime::now() };
    let job = workspace.shell.start(&arguments.command, judged, &before.inventory)?;
    let record_survivors = || {
        if !judged.script.only_reads() {
            workspace.recorder.record_survivors(&job);
        }
    };
    if arguments.run_in_background == Some(true) {
        record_survivors();
        let id = workspace.jobs.add(&arguments.command, job.clone());
        let output =
            format!("Started job {id}. UseTool has BashOutput and KillShell, which take {{\"bash_id\":{id}}}.");
        return Ok(Ran { output, notes: Vec::new(), ending: None, moved_to: None });
    }
    let limit = arguments.timeout.filter(|&limit| limit > 0).unwrap_or(DEFAULT_TIMEOUT_MS).min(MAX_TIMEOUT_MS);
    let stopped = tokio::select! {
        () = job.exited() => None,
        () = cancel.cancelled() => Some(CommandEnding::Interrupted),
        () = tokio::time::sleep(Duration::from_millis(limit)) => Some(CommandEnding::TimeoutMs(limit)),
    };
    let mut notes = Vec::new();
    let mut moved_to = None;
    let failure =
        match stopped {
            Some(reason) => {
                job.kill().await;
                Some(reason)
            }
            None => {
                moved_to = workspace.shell.follow(&job);
                notes.extend(moved_to.as_deref().map(|directory| directory_notice(directory).text()));
                let survivors = job.survivors().await;
                if !survivors.is_empty() {
                    let id = workspace.jobs.add(&arguments.command, job.clone());
                    notes.push(format!("[still running as job {id}: {}]", shorten(&survivors.join("; "), 400)));
                    notes.extend(job.publish_ports().iter().map(|port| {
                        format!("[the user cannot reach port {port}, which is taken outside the sandbox]")
                    }));
                }
                job.status().filter(|status| !status.success()).map(ending_of)
            }
        };
    record_survivors();
    crate::knowledge::notes::keep_out_of_git(workspace.project.root());
    notes.extend(job.loss());
    let is_error = failure.is_some();
    let output = job.take_output();
    // The command may have fetched new secrets, which must be known before its output is shown.
    let permissions = workspace.permissions.clone();
    let start = before.time;
    let is_confined = judged.is_confined;
    let survey = move || if is_confined { permissions.survey_after_change(start) } else { permissions.survey() };
    let after = tokio::task::spawn_blocking(survey).await?;
    let ending = &output[output.floor_char_boundary(output.len().saturating_sub(SEARCHED_BYTES))..];
    let obstacles = workspace.shell.obstacles(&job, &before, &after, ending, is_error);
    notes.extend(explain(&obstacles, workspace));
    let is_explained = obstacles
        .iter()
        .any(|obstacle| matches!(obstacle, Obstacle::Closed(_) | Obstacle::Denied(_) | Obstacle::Unsaved(_)));
    if is_error && job.tier() != Tier::Off && !is_explained {
        notes.extend(likely_cause(&arguments.command, ending, job.tier()));
    }
    Ok(Ran { output, notes, ending: failure, moved_to })
}

pub fn directory_notice(directory: &Path) -> Attachment {
    Attachment::notice(format!("the shell is now in {}, where every tool's relative paths start", directory.display()))
}

pub fn ending_of(status: ExitStatus) -> CommandEnding {
    match sys::processes::killing_signal(status) {
        Some(signal) => CommandEnding::Signal(signal),
        None => CommandEnding::ExitCode(status.code().unwrap_or_default()),
    }
}
