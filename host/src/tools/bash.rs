use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use context_language::tr;
use context_permissions::{Effect, FileUse, PermissionMode, Rule};
use serde::Deserialize;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::background::JobKind;
use super::{Action, Builtin, ToolOutput, Workspace, sandbox_notes};
use crate::access::{Access, ShellCommand};
use crate::conversation::text::shorten;
use crate::conversation::{Attachment, CommandEnding, Detail, Failure};
use crate::sandbox::{self, Tier};
use crate::shell::{Before, FinishedCommand, HostGate, Job};
use crate::sys;
use crate::window::{OutputOrigin, telling_line};

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
pub const MAX_TIMEOUT_MS: u64 = 600_000;
const CHECK_TIMEOUT_MS: u64 = 4 * 3_600_000;
/// A job that fails to start has most likely ended by then, and the model hears so with the same result.
const TIME_TO_START: Duration = Duration::from_millis(300);
/// How much of the end of a command's output is searched for signs of the sandbox.
const SEARCHED_BYTES: usize = 30_000;
const LONGEST_LAST_LINE: usize = 400;
const LONGEST_PURPOSE: usize = 200;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "Bash",
    description: if sandbox::EXISTS {
        "Run a command, with no stdin. The directory persists; variables do not. Output over 16 KB is digested, so do not trim it. \
         It runs in a sandbox that writes only to the project and /tmp, and hides the user's other files. \
         Installs, git and your own servers work there; a new host asks the user."
    } else {
        "Run a command, with no stdin. The directory persists; variables do not. Output over 16 KB is digested, so do not trim it. \
         There is no sandbox, so the user is asked about any command that no rule allows."
    },
    schema: r#"{"type":"object","properties":{
        "command":{"type":"string"},
        "timeout":{"type":"integer","description":"ms; default 120000"},
        "run_in_background":{"type":"boolean"},
        "verbatim":{"type":"boolean","description":"output as it is, not digested"},
        "outside_sandbox":{"type":"boolean","description":"for SSH or the user's logins; asks"},
        "description":{"type":"string","description":"its purpose in a few words, for the user"}
    },"required":["command"]}"#,
    unlisted: r#"{
        "intent":{"type":"string"},"reason":{"type":"string"},"dangerouslyDisableSandbox":{"type":"boolean"},
        "open_files":{"type":"array","items":{"type":"string"}},"needs":{"type":"array","items":{"type":"string"}}
    }"#,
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
    /// Rules that open a port, a variable or a private host. The model hears of this too when it meets one.
    pub needs: Option<Vec<String>>,
    #[serde(alias = "justification")]
    pub reason: Option<String>,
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
        let origin = OutputOrigin { has_failed: self.ending.is_some(), ..origin };
        let shown = workspace.reducer.reduce_output(std::mem::take(&mut self.output), origin).await?;
        Ok(self.showing(shown))
    }

    pub fn showing(self, shown: String) -> ToolOutput {
        let failure = self.ending.map(|ending| {
            let last = || shown.lines().map(str::trim).rfind(|line| !line.is_empty());
            let last_line = telling_line(&shown, true).or_else(last).unwrap_or_default();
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
    let mode = workspace.permissions.mode();
    let is_confined = !wants_outside && mode != PermissionMode::Bypass;
    let mut judged = ShellCommand::new(command, is_confined, &workspace.shell.directory(), &workspace.project);
    judged.is_read_only = is_confined && mode == PermissionMode::Plan && workspace.shell.protection().tier != Tier::Off;
    judged
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let command = arguments.command.clone();
    ensure!(!command.trim().is_empty(), "The command is empty.");
    let mut judged = judged(&command, arguments.outside_sandbox == Some(true), &workspace);
    refuse_missing_scratch_files(&judged, &workspace)?;
    ensure!(
        arguments.run_in_background != Some(true) || !judged.needs_foreground(),
        "Nothing ran. In the background, git could not replace every file. Run the git commands in the foreground first."
    );
    let mut subject = command.clone();
    for opened in add_openings(&mut judged, &arguments, &workspace)? {
        subject += &format!("\n# with access to {opened}");
    }
    let purpose = arguments.reason.iter().chain(&arguments.intent).find(|words| !words.trim().is_empty());
    // On one line, it cannot pass for a part of the question.
    let on_one_line = |words: &String| words.split_whitespace().collect::<Vec<_>>().join(" ");
    judged.purpose = purpose.map(|words| shorten(&on_one_line(words), LONGEST_PURPOSE).into_owned());
    let judged = Arc::new(judged);
    let origin = OutputOrigin {
        tool: "Bash",
        label: command,
        intent: arguments.intent.clone().unwrap_or_default(),
        is_verbatim: arguments.verbatim == Some(true),
        has_failed: false,
    };
    Ok(Action::new(subject, Access::Run(judged.clone()), async move |cancel| {
        run(arguments, &judged, &workspace, cancel).await?.admitted(&workspace, origin).await
    }))
}

/// Adds what the model wants opened for a command. Gives its names, for the user.
fn add_openings(judged: &mut ShellCommand, arguments: &Arguments, workspace: &Workspace) -> Result<Vec<String>> {
    let permissions = &workspace.permissions;
    let mut names = Vec::new();
    for path in arguments.open_files.iter().flatten() {
        let target = workspace.folder().locate_checked(path)?;
        names.push(workspace.folder().display(&target.path));
        if !target.path.starts_with(workspace.project.top()) && !permissions.shows_to_commands(&target.path) {
            judged.needs.push(Rule::exact("Read", target.path.display()));
        }
        let may_ask_to_write = permissions.policy().restriction(FileUse::Write, &target.path) == Some(Effect::Ask)
            || permissions.gaps().files().any(|unsaved| target.path.starts_with(unsaved));
        judged.files.push((if may_ask_to_write { FileUse::Write } else { FileUse::Read }, target));
    }
    for text in arguments.needs.iter().flatten() {
        let rule = Rule::parse_opening(text)?;
        names.push(rule.to_string());
        judged.needs.push(rule);
    }
    Ok(names)
}

/// A command that has another `/tmp` than the file tools would fail, perhaps after a question to the user.
fn refuse_missing_scratch_files(judged: &ShellCommand, workspace: &Workspace) -> Result<()> {
    for operand in judged.script.operands.iter().filter(|operand| operand.usage == FileUse::Read) {
        let path = workspace.folder().spell(&operand.path);
        if let Some(real) = workspace.shell.real_place_for(&path, judged.is_confined) {
            bail!("Nothing ran. For this command, {} is at {}. Use that path.", path.display(), real.display());
        }
    }
    Ok(())
}

/// Why a command is no longer waited for.
enum WaitEnd {
    Exited,
    Stopped(CommandEnding),
    /// The model asked for that.
    InBackground,
    MovedByUser,
}

pub async fn run(
    arguments: Arguments,
    judged: &Arc<ShellCommand>,
    workspace: &Workspace,
    cancel: CancellationToken,
) -> Result<Ran> {
    let shell = &workspace.shell;
    let mut before = shell.before_command();
    let job = shell.start(&arguments.command, judged, &mut before)?;
    let mut ran = Ran { output: String::new(), notes: Vec::new(), ending: None, moved_to: None };
    let wait_end = wait(&job, &arguments, judged, workspace, &cancel).await;
    let is_job = matches!(wait_end, WaitEnd::InBackground | WaitEnd::MovedByUser);
    match wait_end {
        WaitEnd::Stopped(reason) => {
            job.kill().await;
            ran.ending = Some(reason);
        }
        WaitEnd::InBackground | WaitEnd::MovedByUser => {
            let id = workspace.jobs.add(&arguments.command, judged, &before, job.clone(), JobKind::Command);
            let start =
                if matches!(wait_end, WaitEnd::MovedByUser) { "The user made this background" } else { "Started" };
            ran.notes.push(format!(
                "{start} job {id}. UseTool has BashOutput and KillShell, which take {{\"bash_id\":{id}}}."
            ));
        }
        WaitEnd::Exited => {
            ran.moved_to = shell.follow(&job);
            ran.notes.extend(ran.moved_to.as_deref().map(|directory| directory_notice(directory).text()));
            ran.notes.extend(keep_survivors(&job, &arguments.command, judged, &before, workspace).await);
            ran.ending = job.status().filter(|status| !status.success()).map(ending_of);
        }
    }
    if judged.may_change() {
        let is_all_over = job.watch_all_processes();
        let has_survivors = !is_all_over();
        shell.check_settings(&job, judged, &before, has_survivors);
        if has_survivors {
            workspace.recorder.record_survivors(is_all_over);
        }
    }
    if !judged.is_read_only {
        crate::knowledge::notes::keep_out_of_git(workspace.project.root());
    }
    let captured = if is_job { Default::default() } else { job.take_output() };
    ran.notes.extend(captured.loss());
    // The command may have fetched new secrets, which must be known before its output is shown.
    let permissions = workspace.permissions.clone();
    let start = before.time;
    let is_agents_work = judged.is_confined && !judged.is_read_only;
    let survey = move || {
        let after = if is_agents_work { permissions.survey_after_change(start) } else { permissions.survey() };
        (after, captured.into_text(&permissions.masker()))
    };
    let (after, output) = tokio::task::spawn_blocking(survey).await?;
    ran.output = output;
    let output = searched_part(&ran.output);
    let finished = FinishedCommand { job: &job, judged, before: &before, output, has_failed: ran.ending.is_some() };
    let obstacles = shell.obstacles(&finished, &after);
    sandbox_notes::tell_user(&obstacles, workspace);
    ran.notes.extend(sandbox_notes::explain(&obstacles, workspace));
    Ok(ran)
}

async fn wait(
    job: &Job,
    arguments: &Arguments,
    judged: &Arc<ShellCommand>,
    workspace: &Workspace,
    cancel: &CancellationToken,
) -> WaitEnd {
    if arguments.run_in_background == Some(true) {
        tokio::time::timeout(TIME_TO_START, job.ended()).await.ok();
        return WaitEnd::InBackground;
    }
    let hosts = &workspace.shell.hosts;
    let _awaiting = hosts.await_command(judged.clone());
    let most = if workspace.is_checking.load(Ordering::Relaxed) { CHECK_TIMEOUT_MS } else { MAX_TIMEOUT_MS };
    let limit = arguments.timeout.filter(|&limit| limit > 0).unwrap_or(DEFAULT_TIMEOUT_MS).min(most);
    let exited = async {
        job.exited().await;
        hosts.settle().await;
    };
    let moved = async {
        workspace.jobs.move_requested().await;
        while judged.needs_foreground() {
            workspace
                .events
                .notify(tr!("This command stays in the foreground, where git can replace every file. Esc stops it"));
            workspace.jobs.move_requested().await;
        }
    };
    tokio::select! {
        () = exited => WaitEnd::Exited,
        () = cancel.cancelled() => WaitEnd::Stopped(CommandEnding::Interrupted),
        () = moved => WaitEnd::MovedByUser,
        () = time_out(Duration::from_millis(limit), hosts) => WaitEnd::Stopped(CommandEnding::TimeoutMs(limit)),
    }
}

/// The time that the user takes over a question does not count.
async fn time_out(limit: Duration, hosts: &HostGate) {
    let mut counted = hosts.time_asking().await;
    let mut left = limit;
    while !left.is_zero() {
        sleep(left).await;
        let total = hosts.time_asking().await;
        left = total - std::mem::replace(&mut counted, total);
    }
}

/// Makes a job of whatever a command has left running. Gives the notes on that.
async fn keep_survivors(
    job: &Arc<Job>,
    command: &str,
    judged: &Arc<ShellCommand>,
    before: &Before,
    workspace: &Workspace,
) -> Vec<String> {
    let survivors = job.survivors().await;
    if survivors.is_empty() {
        return Vec::new();
    }
    let id = workspace.jobs.add(command, judged, before, job.clone(), JobKind::Leftovers);
    let mut notes = vec![format!("[still running as job {id}: {}]", shorten(&survivors.join("; "), 400))];
    for port in job.publish_ports() {
        notes.push(format!("[the user cannot reach port {port}, which is taken outside the sandbox]"));
    }
    notes
}

pub(super) fn searched_part(output: &str) -> &str {
    &output[output.floor_char_boundary(output.len().saturating_sub(SEARCHED_BYTES))..]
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
