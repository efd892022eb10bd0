//! Checkpoints: what each turn changed, kept outside the project, so that it can be taken back.
//!
//! The latest state of every covered file is saved. A snapshot (`scan`, `saving`, `compare`) brings that state up to
//! date and writes what differs into the `journal`, and the `authorship` says who did it. An undo makes a `plan` from the
//! journal, comes to a `decision` on its steps, and then has them applied.

mod apply;
mod authorship;
mod chunks;
mod compare;
mod content_store;
mod database;
mod decision;
mod diffs;
mod git_steps;
mod journal;
mod kinds;
mod net;
mod objects;
mod plan;
mod rewinds;
mod saving;
mod scan;
mod snapshot;
mod tree;
mod turns;
mod upgrade;
mod upkeep;
mod version;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
pub use apply::StepFailure;
use authorship::Authorship;
use chunks::LargeFiles;
use content_store::ContentStore;
use context_language::{Context, message};
pub use decision::{Decision, Reach};
pub use diffs::{ChangeKind, Differences, FileDiff};
pub use journal::{JournalTurnId, Remark, TurnSpan};
use kinds::GitFolders;
use objects::Objects;
pub use plan::{Action, SkipReason, Step, UndoPlan};
pub use rewinds::{Intent, Rewind};
use rusqlite::Connection;
pub use turns::{CallGuard, NamedFiles};

use super::Project;
use crate::config::ConfigDir;
use crate::conversation::lock;
use crate::sys;

/// A sandbox cannot guard more files than this one by one.
const MOST_GUARDED: usize = 200;

pub struct Checkpoints {
    project: Project,
    config: ConfigDir,
    /// How many bytes they may take on the disk.
    budget: u64,
    db: Mutex<Option<Connection>>,
    /// The folders that are covered.
    roots: Mutex<BTreeSet<PathBuf>>,
    /// The turn that this process is running.
    own_turn: Mutex<Option<JournalTurnId>>,
    authorship: Mutex<Authorship>,
    gaps: Mutex<Arc<Gaps>>,
}

/// What the latest snapshot could not save. A change to that could not be undone.
#[derive(PartialEq)]
pub enum Gaps {
    /// These files did not fit, or could not be read. Most often there are none.
    Files(BTreeSet<PathBuf>),
    /// The snapshot failed, or left out too much to list.
    Everything,
}

impl Default for Gaps {
    fn default() -> Gaps {
        Gaps::Files(BTreeSet::new())
    }
}

impl Gaps {
    fn of(files: impl Iterator<Item = PathBuf>) -> Gaps {
        let files: BTreeSet<_> = files.take(MOST_GUARDED + 1).collect();
        if files.len() > MOST_GUARDED { Gaps::Everything } else { Gaps::Files(files) }
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let files = match self {
            Gaps::Files(files) => Some(files),
            Gaps::Everything => None,
        };
        files.into_iter().flatten()
    }

    pub fn include(&self, path: &Path) -> bool {
        *self == Gaps::Everything || self.files().any(|file| path.starts_with(file))
    }
}

impl Checkpoints {
    pub fn new(project: Project, config: ConfigDir, budget: u64) -> Self {
        Checkpoints {
            project,
            config,
            budget,
            db: Mutex::default(),
            roots: Mutex::default(),
            own_turn: Mutex::default(),
            authorship: Mutex::default(),
            gaps: Mutex::default(),
        }
    }

    pub fn folder(&self) -> PathBuf {
        self.config.project_data(self.project.root()).join("checkpoints")
    }

    pub fn budget(&self) -> u64 {
        self.budget
    }

    pub fn used_bytes(&self) -> u64 {
        upkeep::used_bytes(&self.folder())
    }

    pub fn gaps(&self) -> Arc<Gaps> {
        lock(&self.gaps).clone()
    }

    /// Gives a fork the turns of its original's first `length` messages.
    pub fn share(&self, original: &str, fork: &str, length: usize) -> Result<()> {
        self.with(|content_store| journal::share_turns(content_store.db, original, fork, length))
    }

    /// Works on the store, under a lock that other processes share.
    fn with<T>(&self, work: impl FnOnce(&ContentStore) -> Result<T>) -> Result<T> {
        let folder = self.folder();
        let mut connection = lock(&self.db);
        let run = || {
            let large = LargeFiles::in_store(&folder);
            sys::create_private_dir(large.folder())?;
            let _held = sys::lock_folder(&folder)?;
            let db = match &mut *connection {
                Some(db) => db,
                closed => closed.insert(database::connect(&folder, self.project.root())?),
            };
            let objects = Objects::at(folder.join("objects"));
            let content_store = ContentStore {
                db,
                folder: &folder,
                budget: self.budget,
                git: GitFolders { shared: self.project.repository().map(|repository| repository.common) },
                large,
                objects: &objects,
                blobs: objects.reader(),
                written: 0.into(),
            };
            let result = work(&content_store)?;
            database::shorten_log(db, &folder, database::LONGEST_BUSY_LOG)?;
            anyhow::Ok(result)
        };
        run()
            .with_context(|| message!("checkpoints failed ({} holds only those, and can be deleted)", folder.display()))
    }
}
