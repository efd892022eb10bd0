//! Makes what a conversation's tools change part of the turn's checkpoint.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use context_language::tr;
use context_permissions::FileUse;
use tokio::task::spawn_blocking;

use crate::access::{Access, Permissions};
use crate::conversation::text::shorten;
use crate::conversation::{Events, lock};
use crate::log::OrLog;
use crate::project::checkpoints::{CallGuard, Checkpoints, Gaps, JournalTurnId, NamedFiles, Remark, TurnSpan};

/// A remark keeps this many characters of its command.
const REMARK_LENGTH: usize = 200;
const MOST_NAMED_GAPS: usize = 5;

pub struct Recorder {
    pub checkpoints: Arc<Checkpoints>,
    permissions: Arc<Permissions>,
    events: Events,
    /// The checkpointed turn that changes count toward.
    turn: Mutex<Option<JournalTurnId>>,
}

impl Recorder {
    pub(super) fn new(checkpoints: Arc<Checkpoints>, permissions: Arc<Permissions>, events: Events) -> Recorder {
        Recorder { checkpoints, permissions, events, turn: Mutex::default() }
    }

    /// Gives the turn that was set before.
    pub fn set_turn(&self, turn: Option<JournalTurnId>) -> Option<JournalTurnId> {
        std::mem::replace(&mut lock(&self.turn), turn)
    }

    pub(super) fn turn(&self) -> Option<JournalTurnId> {
        *lock(&self.turn)
    }

    fn added_folders(&self) -> Vec<PathBuf> {
        self.permissions.loaded().directories.iter().map(|(folder, _)| folder.clone()).collect()
    }

    /// Saves the project as it is now. From here on, a change to what could not be saved is a question.
    pub async fn take_checkpoint(&self) -> Result<()> {
        let checkpoints = self.checkpoints.clone();
        let added = self.added_folders();
        spawn_blocking(move || checkpoints.take(&added)).await??;
        let gaps = self.checkpoints.gaps();
        self.permissions.set_gaps(gaps.clone());
        let folder = self.permissions.project.start_folder();
        let names: Vec<_> = gaps.files().take(MOST_NAMED_GAPS).map(|path| folder.display(path)).collect();
        let subject = match *gaps {
            Gaps::Everything => tr!("much of this project"),
            Gaps::Files(ref files) if files.len() > names.len() => tr!("{} and more", names.join(", ")),
            Gaps::Files(_) => names.join(", "),
        };
        let notice = tr!(
            "Checkpoints have no room for {subject}, or cannot read it, so a change there is a question. For more \
             room, free some of the disk or raise the setting checkpointBudgetMegabytes"
        );
        if !subject.is_empty() && self.permissions.is_news(&notice) {
            self.events.notify(notice);
        }
        Ok(())
    }

    /// The same, if someone else has changed files since. Their work must be saved before the agent builds on it.
    pub async fn refresh_checkpoint(&self) -> Result<()> {
        if self.checkpoints.needs_taking(&self.added_folders()) { self.take_checkpoint().await } else { Ok(()) }
    }

    pub fn report_failed_checkpoint(&self, error: &anyhow::Error) {
        self.permissions.set_gaps(Arc::new(Gaps::Everything));
        self.events.notify(tr!("{error:#}. /undo cannot take changes back, so each is a question"));
    }

    /// The files that a conversation has changed, but for those that git ignores. It is empty if that is not known.
    pub async fn changed_files(&self, conversation: &str) -> Vec<String> {
        let checkpoints = self.checkpoints.clone();
        let conversation = conversation.to_owned();
        let differences = spawn_blocking(move || checkpoints.differences(TurnSpan::From(&conversation, 0), None)).await;
        let files = differences.ok().and_then(Result::ok).unwrap_or_default().files;
        let folder = self.permissions.project.start_folder();
        files.iter().map(|file| folder.display(&file.path)).collect()
    }

    /// A subagent's own calls are recorded one by one.
    fn turn_for(&self, access: &Access) -> Option<JournalTurnId> {
        self.turn().filter(|_| access.may_change() && !matches!(access, Access::Delegate))
    }

    /// Brings the checkpoint up to date for a call. Gives whether that changes what could be undone, and so the verdict.
    pub async fn refresh_for(&self, access: &Access) -> bool {
        let gaps = self.permissions.gaps();
        if self.turn_for(access).is_some()
            && let Err(error) = self.refresh_checkpoint().await
        {
            self.report_failed_checkpoint(&error);
        }
        gaps != self.permissions.gaps()
    }

    /// Runs a call, so that what changes meanwhile is the agent's doing.
    pub async fn record<T>(&self, tool: &str, access: &Access, call: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(turn) = self.turn_for(access) else { return call.await };
        if let Some(remark) = remark_on(tool, access) {
            // The user has allowed this call, so it runs even if the store is failing.
            self.checkpoints.remark(turn, &remark).or_log("noting what cannot be undone");
        }
        let mut named = NamedFiles::default();
        if let Access::Run(command) = access {
            let written = command.files.iter().filter(|(usage, _)| *usage == FileUse::Write);
            let paths: Vec<_> = written.map(|(_, target)| target.path.clone()).collect();
            let checkpoints = self.checkpoints.clone();
            if !paths.is_empty() {
                named = spawn_blocking(move || checkpoints.save_named(paths)).await?.unwrap_or_default();
            }
        }
        let guard = self.checkpoints.begin_call();
        let result = call.await;
        drop(guard);
        self.checkpoints.record_named(turn, named).or_log("recording a command's files");
        result
    }

    /// What hooks change while the guard lives is the agent's doing too, as with a formatter that runs after each edit.
    pub fn begin_hooks(&self) -> Option<CallGuard> {
        self.turn().map(|_| self.checkpoints.begin_call())
    }

    /// Keeps the turn open for as long as anything runs on that a command has started.
    pub(super) fn record_survivors(&self, is_over: impl Fn() -> bool + Send + 'static) {
        if self.turn().is_some() {
            self.checkpoints.expect_job(is_over);
        }
    }

    pub(super) fn record_write(&self, path: &Path, write: impl FnOnce() -> Result<()>) -> Result<()> {
        match self.turn() {
            Some(turn) => self.checkpoints.around_write(turn, path, write),
            None => write(),
        }
    }
}

/// What a call may do that checkpoints do not see.
fn remark_on(tool: &str, access: &Access) -> Option<Remark> {
    match access {
        Access::Remote { .. } => Some(Remark::ServerCall(tool.into())),
        Access::Run(command) if !command.is_confined => {
            let source = shorten(&command.script.source, REMARK_LENGTH).into_owned();
            Some(if command.script.pushes() { Remark::Push(source) } else { Remark::Unconfined(source) })
        }
        _ => None,
    }
}
