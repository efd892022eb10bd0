//! Decides whether a secret file is closed, which depends on its past as well as on git.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::project::Project;
use crate::project::tracked::TrackedFile;
use crate::store::Store;
use crate::sys::Stamp;

pub struct ClosedFileHistory {
    store: Store,
    /// Its key in the store. A team's worktree is short-lived, and has none.
    key: Option<String>,
    /// What the store holds. It is read on first use.
    saved: Option<Record>,
    record: Record,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    closed: BTreeMap<String, Stamp>,
    /// The secret files that the agent made itself, as it left them.
    made: BTreeMap<String, Stamp>,
}

impl ClosedFileHistory {
    pub fn new(project: &Project, store: Store) -> ClosedFileHistory {
        let key = (!project.is_worktree()).then(|| format!("secret-files:{}", project.root().display()));
        ClosedFileHistory { store, key, saved: None, record: Record::default() }
    }

    fn record(&mut self) -> &mut Record {
        if self.saved.is_none() {
            self.record = self.key.as_ref().and_then(|key| self.store.state(key).ok().flatten()).unwrap_or_default();
            self.saved = Some(self.record.clone());
        }
        &mut self.record
    }

    /// A tracked file is open, since git can show it anyway. So is one that the agent made, until someone else changes
    /// it. Otherwise a build could not replace the key that its last run made for a test.
    pub fn is_closed(&mut self, path: &Path, tracked: Option<&TrackedFile>, is_agents_work: bool) -> bool {
        let Some(stamp) = Stamp::at(path) else { return false };
        let name = path.to_string_lossy().into_owned();
        let record = self.record();
        // It is the same file after its folder has been renamed.
        let was_closed = record.closed.contains_key(&name) || record.closed.values().any(|earlier| *earlier == stamp);
        // A command can add the placeholder of a closed file to the index, and that must not open the file.
        if tracked.is_some_and(|tracked| !was_closed || tracked.was_seen_as(stamp)) {
            return false;
        }
        if is_agents_work && !was_closed {
            record.made.insert(name.clone(), stamp);
        }
        record.made.get(&name) != Some(&stamp)
    }

    pub fn save(&mut self, closed: &BTreeSet<PathBuf>) {
        // Most projects have no secret file, and for those the store is not even read.
        if self.saved.is_none() {
            return;
        }
        self.record.closed =
            closed.iter().filter_map(|path| Some((path.to_string_lossy().into_owned(), Stamp::at(path)?))).collect();
        self.record.made.retain(|name, stamp| Stamp::at(name.as_ref()) == Some(*stamp));
        if let Some(key) = &self.key
            && self.saved.as_ref() != Some(&self.record)
            && self.store.set_state(key, &self.record).is_ok()
        {
            self.saved = Some(self.record.clone());
        }
    }
}
