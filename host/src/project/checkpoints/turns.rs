//! What a running agent tells the checkpoints: when a turn and a call begin and end, and what a file tool writes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use context_language::ensure;

use super::journal::{self, Change, ChangeAuthor, ChangeOrigin, JournalTurnId, Remark};
use super::net::look_at;
use super::tree::Tree;
use super::version::{self, Version};
use super::{Checkpoints, Gaps, database, rewinds};
use crate::conversation::lock;
use crate::log::OrLog;
use crate::sys::{FileStatus, RealPath};

const MOST_NAMED_FILES: usize = 100;

/// While this lives, what changes is the agent's doing.
pub struct CallGuard(Arc<Checkpoints>);

impl Drop for CallGuard {
    fn drop(&mut self) {
        lock(&self.0.authorship).end_call();
    }
}

/// Files that a command is about to change where snapshots do not look, as they are before it.
#[derive(Default)]
pub struct NamedFiles(Vec<(PathBuf, Version)>);

impl Checkpoints {
    /// Saves the project and the `added` folders as they are now. If it fails, nothing counts as saved.
    pub fn take(&self, added: &[PathBuf]) -> Result<()> {
        let mut taken = self.take_once(added);
        if taken.as_ref().is_err_and(database::is_damage) {
            // Earlier turns are lost with it, but later ones need not be.
            *lock(&self.db) = None;
            taken = database::set_aside(&self.folder()).and_then(|()| self.take_once(added));
        }
        if taken.is_err() {
            *lock(&self.gaps) = Arc::new(Gaps::Everything);
        }
        taken
    }

    fn take_once(&self, added: &[PathBuf]) -> Result<()> {
        let roots = self.roots_with(added);
        let home = std::env::home_dir().and_then(|home| home.real_path().ok()).unwrap_or_default();
        for root in &roots {
            ensure!(
                !home.starts_with(root),
                "checkpoints cannot cover {}, which holds your whole home folder",
                root.display()
            );
        }
        *lock(&self.roots) = roots;
        self.with(|content_store| {
            self.snapshot(content_store)?;
            if let Some(turn) = *lock(&self.own_turn) {
                journal::run_turn(content_store.db, turn, &lock(&self.roots))?;
            }
            content_store.expire()?;
            content_store.keep_within_budget()
        })
    }

    pub(super) fn roots_with(&self, added: &[PathBuf]) -> BTreeSet<PathBuf> {
        let top = self.project.top();
        let git = self.project.repository().map(|repository| repository.common).filter(|git| !git.starts_with(top));
        let mut roots = BTreeSet::from([top.to_owned(), self.project.root().to_owned()]);
        roots.extend(git.into_iter().chain(added.iter().cloned()));
        roots
    }

    /// Whether the saved state is out of date in a way that the agent's next change would make it impossible to mend.
    pub fn needs_taking(&self, added: &[PathBuf]) -> bool {
        let covers_all = added.iter().all(|folder| lock(&self.roots).contains(folder));
        !covers_all || lock(&self.authorship).needs_snapshot()
    }

    /// From here until `close`, changes count as this prompt's. A snapshot must have been taken just before.
    pub fn open(&self, conversation: &str, position: usize) -> Result<JournalTurnId> {
        let opened = self.with(|content_store| {
            // Another process's snapshot may have come in between, which did not cover our added folders.
            let roots = lock(&self.roots).clone();
            if roots.iter().any(|root| !Tree::has_listing(content_store.db, root).unwrap_or(false)) {
                self.snapshot(content_store)?;
            }
            let mut own_turn = lock(&self.own_turn);
            let turn = content_store.transaction(|| {
                own_turn.map(|earlier| journal::end_turn(content_store.db, earlier)).transpose()?;
                let turn = journal::add_turn(content_store.db, conversation, position)?;
                journal::run_turn(content_store.db, turn, &roots)?;
                Ok(turn)
            })?;
            Ok(*own_turn.insert(turn))
        });
        if opened.is_err() {
            *lock(&self.gaps) = Arc::new(Gaps::Everything);
        }
        opened
    }

    /// Notes that a prompt's changes have no checkpoint, if the store can take even that.
    pub fn note_failure(&self, conversation: &str, position: usize) {
        let note = self.with(|content_store| {
            let turn = journal::add_turn(content_store.db, conversation, position)?;
            journal::add_remark(content_store.db, turn, &Remark::NoCheckpoint)
        });
        note.or_log("noting a failed checkpoint");
    }

    pub fn has_unfinished_rewind(&self) -> bool {
        self.with(|content_store| rewinds::unfinished(content_store.db)).is_ok_and(|rewind| rewind.is_some())
    }

    /// Records what the running turn has changed, and ends it. While one of the agent's jobs lives on, so does the turn,
    /// unless `is_last`.
    pub fn close(&self, is_last: bool) -> Result<()> {
        if lock(&self.own_turn).is_none() {
            return Ok(());
        }
        self.with(|content_store| {
            let has_jobs = lock(&self.authorship).has_jobs();
            self.snapshot(content_store)?;
            if let Some(turn) = lock(&self.own_turn).take_if(|_| is_last || !has_jobs) {
                journal::end_turn(content_store.db, turn)?;
            }
            database::shorten_log(content_store.db, content_store.folder, database::LONGEST_IDLE_LOG)?;
            content_store.keep_within_budget()
        })
    }

    pub fn begin_call(self: &Arc<Self>) -> CallGuard {
        lock(&self.authorship).begin_call();
        CallGuard(self.clone())
    }

    /// A job in the background may change files at any time until it is over.
    pub fn expect_job(&self, is_over: impl Fn() -> bool + Send + 'static) {
        lock(&self.authorship).expect_job(Box::new(is_over));
    }

    pub fn remark(&self, turn: JournalTurnId, remark: &Remark) -> Result<()> {
        self.with(|content_store| journal::add_remark(content_store.db, turn, remark))
    }

    /// Saves those of a command's targets that lie in a generated folder, as in `echo > bin/deploy`.
    pub fn save_named(&self, mut paths: Vec<PathBuf>) -> Result<NamedFiles> {
        paths.retain(|path| lock(&self.roots).iter().any(|root| path.starts_with(root) && path != root));
        paths.truncate(MOST_NAMED_FILES);
        if paths.is_empty() {
            return Ok(NamedFiles::default());
        }
        self.with(|content_store| {
            let latest = Tree::load_around(content_store.db, paths.iter().map(PathBuf::as_path))?;
            let mut named = Vec::new();
            for path in paths.iter().filter(|path| latest.get(path).is_none()) {
                // A new file there is output, which can stay.
                if let Some(found) = look_at(path) {
                    // A folder there is not saved, but an undo can at least say that it is gone.
                    let folder = found.is_dir().then(|| Version::Generated { mode: found.mode_bits() });
                    named.push((path.clone(), folder.map_or_else(|| content_store.save(path, Some(&found)), Ok)?));
                }
            }
            Ok(NamedFiles(named))
        })
    }

    /// Records what the command did to them.
    pub fn record_named(&self, turn: JournalTurnId, named: NamedFiles) -> Result<()> {
        for (path, before) in named.0 {
            self.with(|content_store| {
                let after = content_store.save(&path, look_at(&path).as_ref())?;
                let change = Change { before, after, origin: ChangeOrigin::New, is_database: false };
                journal::add_change(content_store.db, turn, &path, ChangeAuthor::Command, &change)
            })?;
        }
        Ok(())
    }

    /// Runs a file tool's write, and saves the file before and after it, even where snapshots do not look.
    pub fn around_write(
        self: &Arc<Self>,
        turn: JournalTurnId,
        path: &Path,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let found = look_at(path);
        if let Some(found) = &found {
            lock(&self.authorship).check_before_write(path, found.changed_at());
        }
        let new_folders: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        let before = self.with(|content_store| content_store.save(path, found.as_ref()))?;
        let call = self.begin_call();
        write()?;
        drop(call);
        let record = self.with(|content_store| {
            let add = |path: &Path, before: Version| {
                let now = look_at(path);
                let is_same_file = found.as_ref().map(version::identity) == now.as_ref().map(version::identity);
                let origin = if is_same_file { ChangeOrigin::InPlace } else { ChangeOrigin::New };
                let change =
                    Change { before, after: content_store.save(path, now.as_ref())?, origin, is_database: false };
                journal::add_change(content_store.db, turn, path, ChangeAuthor::Written, &change)
            };
            content_store.transaction(|| {
                for folder in new_folders {
                    add(folder, Version::Absent)?;
                }
                add(path, before)
            })
        });
        // The write has happened, and the next snapshot sees it even if this record failed.
        record.or_log("recording a write");
        Ok(())
    }
}
