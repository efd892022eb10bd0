//! Makes what a conversation's tools change part of the turn's checkpoint.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Workspace;
use crate::access::Access;
use crate::conversation::text::shorten;
use crate::conversation::{Event, lock};
use crate::knowledge::notes;
use crate::project::checkpoints::{CallGuard, Gaps, Remark, TurnId};
use crate::shell::Job;

/// A remark keeps this many characters of its command.
const REMARK_LENGTH: usize = 200;
const MOST_NAMED_GAPS: usize = 5;

impl Workspace {
    /// Gives the turn that was set before.
    pub fn set_turn(&self, turn: Option<TurnId>) -> Option<TurnId> {
        std::mem::replace(&mut lock(&self.turn), turn)
    }

    pub(super) fn turn(&self) -> Option<TurnId> {
        *lock(&self.turn)
    }

    fn added_folders(&self) -> Vec<PathBuf> {
        self.permissions.loaded().directories.iter().map(|(folder, _)| folder.clone()).collect()
    }

    /// Saves the project as it is now. From here on, a change to what could not be saved is a question.
    pub async fn take_checkpoint(&self) -> Result<()> {
        let checkpoints = self.checkpoints.clone();
        let added = self.added_folders();
        tokio::task::spawn_blocking(move || checkpoints.take(&added)).await??;
        let gaps = self.checkpoints.gaps();
        self.permissions.set_gaps(gaps.clone());
        let folder = self.project.start_folder();
        let names: Vec<_> = gaps.files().take(MOST_NAMED_GAPS).map(|path| folder.display(path)).collect();
        let subject = match *gaps {
            Gaps::Everything => "much of this project".into(),
            Gaps::Files(ref files) if files.len() > names.len() => format!("{} and more", names.join(", ")),
            Gaps::Files(_) => names.join(", "),
        };
        let notice = format!(
            "Checkpoints have no room for {subject}, or cannot read it, so a change there is a question. For more \
             room, free some of the disk or raise the setting checkpointBudgetMegabytes"
        );
        if !subject.is_empty() && self.permissions.is_news(&notice) {
            self.events.send(Event::Notice(notice));
        }
        Ok(())
    }

    /// The same, if someone else has changed files since. Their work must be saved before the agent builds on it.
    pub async fn refresh_checkpoint(&self) -> Result<()> {
        if self.checkpoints.needs_taking(&self.added_folders()) { self.take_checkpoint().await } else { Ok(()) }
    }

    pub fn report_failed_checkpoint(&self, error: &anyhow::Error) {
        self.permissions.set_gaps(Arc::new(Gaps::Everything));
        self.events.send(Event::Notice(format!("{error:#}. /undo cannot take changes back, so each is a question")));
    }

    /// Called just before a call runs. What changes while the guard lives is the agent's doing.
    pub async fn begin_call(&self, tool: &str, access: &Access) -> Option<CallGuard> {
        // A subagent's own calls are recorded one by one.
        let turn = self.turn().filter(|_| access.may_change() && !matches!(access, Access::Delegate))?;
        let mut recorded = self.refresh_checkpoint().await;
        if let Some(remark) = remark_on(tool, access) {
            recorded = recorded.and_then(|()| self.checkpoints.remark(turn, &remark));
        }
        if let Err(error) = recorded {
            self.report_failed_checkpoint(&error);
        }
        Some(self.checkpoints.begin_call())
    }

    /// The same for hooks, such as a formatter that runs after each edit.
    pub fn begin_hooks(&self) -> Option<CallGuard> {
        self.turn().map(|_| self.checkpoints.begin_call())
    }

    /// Keeps the turn open for as long as a job of its runs on.
    pub(super) fn record_job(&self, job: &Arc<Job>) {
        if self.turn().is_some() {
            let job = Arc::downgrade(job);
            self.checkpoints.expect_job(move || job.upgrade().is_none_or(|job| job.is_over()));
        }
    }

    /// Makes a change to one file part of the turn, for `/undo`.
    pub fn change(&self, path: &Path, change: impl Fn() -> Result<()>) -> Result<()> {
        let written = self.turn().map_or_else(&change, |turn| self.checkpoints.around_write(turn, path, &change));
        notes::keep_out_of_git(self.project.root());
        written.with_context(|| format!("Cannot write {}", self.folder().display(path)))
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
