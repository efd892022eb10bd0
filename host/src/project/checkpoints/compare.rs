//! Finds what changed between two snapshots. Only what both of them know counts, so a file that has merely come into
//! view is not taken for a new one.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::content_store::ContentStore;
use super::journal::{Change, ChangeOrigin};
use super::kinds;
use super::tree::{Tree, TreeEntry};
use super::version::Version;
use crate::sys::{self, FileStatus};

pub struct Comparison<'a> {
    pub before: &'a Tree,
    pub after: &'a Tree,
    /// When the earlier snapshot began.
    pub since: SystemTime,
}

impl Comparison<'_> {
    /// `folders` are those whose listings differ.
    pub fn changes(&self, content_store: &ContentStore, folders: &BTreeSet<&Path>) -> BTreeMap<PathBuf, Change> {
        let earlier_places: LazyCell<HashMap<u64, (&Path, &OsStr)>, _> = LazyCell::new(|| {
            // A file that has left a folder has changed that folder's listing.
            let entries = self.before.entries().filter(|(folder, _)| folders.contains(folder));
            entries.map(|(folder, entry)| (entry.identity, (folder, entry.name.as_os_str()))).collect()
        });
        let mut changes = BTreeMap::new();
        for path in folders.iter().flat_map(|folder| self.paths_in(folder)) {
            let Some((before, after)) = self.both(&path) else {
                changes.extend(self.loss_of_sight(&path).map(|change| (path, change)));
                continue;
            };
            if after.has_stamp(before.stamp) || content_store.are_same(&path, &before.version, &after.version) {
                continue;
            }
            let origin = if after.version == Version::Absent {
                ChangeOrigin::New
            } else if after.identity == before.identity {
                ChangeOrigin::InPlace
            } else if let Some((folder, name)) = earlier_places.get(&after.identity) {
                ChangeOrigin::MovedFrom(folder.join(name).into())
            } else if is_from_elsewhere(&path, self.since) {
                ChangeOrigin::Elsewhere
            } else {
                ChangeOrigin::New
            };
            let change =
                Change { before: before.version.clone(), after: after.version.clone(), origin, is_database: false };
            changes.insert(path, change);
        }
        self.complete_databases(&mut changes);
        changes
    }

    /// A command that makes a folder unreadable may have changed anything in it first.
    fn loss_of_sight(&self, path: &Path) -> Option<Change> {
        let before = self.before.get(path).filter(|entry| entry.version != Version::Absent)?;
        let nearest = path.ancestors().find_map(|above| self.after.get(above))?;
        let change = Change {
            before: before.version.clone(),
            after: Version::UNSEEN,
            origin: ChangeOrigin::New,
            is_database: false,
        };
        matches!(nearest.version, Version::Unsaved { .. }).then_some(change)
    }

    fn paths_in(&self, folder: &Path) -> Vec<PathBuf> {
        let listings = [self.before, self.after].into_iter().filter_map(|tree| tree.listings.get(folder));
        let names: BTreeSet<_> = listings.flat_map(|listing| &listing.entries).map(|entry| &entry.name).collect();
        names.into_iter().map(|name| folder.join(name)).collect()
    }

    fn both(&self, path: &Path) -> Option<(&TreeEntry, &TreeEntry)> {
        self.before.get(path).zip(self.after.get(path))
    }

    /// A database's log makes sense only beside the main file that it was written for. So if any of its files has
    /// changed, the record must tell how all of them were.
    fn complete_databases(&self, changes: &mut BTreeMap<PathBuf, Change>) {
        let is_database = |main: &&Path| {
            let sides = self.both(main);
            sides.is_some_and(|(a, b)| kinds::may_be_database(&a.version) || kinds::may_be_database(&b.version))
        };
        let mains = changes.keys().map(|path| kinds::database_of(path)).filter(is_database);
        for main in mains.map(Path::to_owned).collect::<BTreeSet<_>>() {
            for path in kinds::database_files(&main) {
                let Some((before, _)) = self.both(&path) else { continue };
                let unchanged = || Change {
                    before: before.version.clone(),
                    after: before.version.clone(),
                    origin: ChangeOrigin::InPlace,
                    is_database: true,
                };
                changes.entry(path).or_insert_with(unchanged).is_database = true;
            }
        }
    }
}

/// Whether a file is older than its place in the project, and has no other name.
pub fn is_from_elsewhere(path: &Path, since: SystemTime) -> bool {
    let Ok(found) = sys::symlink_metadata(path) else { return false };
    let is_old = found.created().or_else(|_| found.modified()).is_ok_and(|born| born < since);
    is_old && (found.is_dir() || found.link_count() == 1)
}
