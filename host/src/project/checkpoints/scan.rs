//! One walk over the folders that a checkpoint covers. It reads no file, and finds which ones must be read.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::SystemTime;

use anyhow::Result;
use context_language::ensure;

use super::kinds::{self, GitFolders};
use super::tree::{Listing, Tree, TreeEntry};
use super::version::{self, Version};
use crate::conversation::lock;
use crate::project::files::DRAFT;
use crate::project::ignores::Ignores;
use crate::project::repository::Repository;
use crate::project::tracked::GitIndex;
use crate::sys::{self, FileStatus, Metadata, RealPath};

const MOST_FILES: usize = 1_000_000;

/// The index of the repository that a folder is in. It is read when it is first needed.
pub type LazyIndex = Arc<LazyLock<Option<GitIndex>, Box<dyn FnOnce() -> Option<GitIndex> + Send>>>;

pub struct Scan<'a> {
    pub roots: &'a BTreeSet<PathBuf>,
    /// Our own folder, which may lie in the project.
    pub skipped: &'a Path,
    pub git: &'a GitFolders,
    pub earlier: &'a Tree,
    /// During a turn, what was covered stays covered. Otherwise a command could ignore a folder and then empty it.
    pub is_mid_turn: bool,
    pub now: SystemTime,
    /// It is called for each folder, before that is listed.
    pub watch: &'a (dyn Fn(&Path) + Sync),
}

/// A folder's listing, in which each file that has yet to be read stands as unsaved.
pub struct Scanned {
    pub folder: PathBuf,
    pub listing: Listing,
    /// Those files, by their position in the listing.
    pub unread: Vec<(usize, Metadata)>,
    pub index: LazyIndex,
}

struct Walk<'a> {
    scan: &'a Scan<'a>,
    ignores: Ignores,
    files_seen: AtomicUsize,
    scanned: Mutex<Vec<Scanned>>,
}

/// A folder that is waiting to be listed.
struct Visit {
    folder: PathBuf,
    names: Names,
    is_generated: bool,
    is_in_git: bool,
    index: LazyIndex,
}

enum Names {
    All,
    Only(BTreeSet<OsString>),
}

impl Scan<'_> {
    pub fn run(&self) -> Result<Vec<Scanned>> {
        let walk =
            Walk { scan: self, ignores: Ignores::default(), files_seen: 0.into(), scanned: Mutex::new(Vec::new()) };
        rayon::scope(|scope| {
            for root in self.roots {
                let visit = Visit {
                    folder: root.clone(),
                    names: Names::All,
                    is_generated: false,
                    is_in_git: self.git.holding(root).is_some(),
                    index: lazy_index(root),
                };
                // If a root is gone or has become a link, then all that it held is gone.
                if root.real_path().is_ok_and(|real| real == *root && real.is_dir()) {
                    walk.spawn(scope, visit);
                } else {
                    walk.keep(visit, Listing { is_complete: true, entries: Vec::new() }, Vec::new());
                }
            }
        });
        ensure!(walk.files_seen.load(Ordering::Relaxed) <= MOST_FILES, "the project has over {MOST_FILES} files");
        Ok(std::mem::take(&mut *lock(&walk.scanned)))
    }
}

impl<'a> Walk<'a> {
    fn spawn(&'a self, scope: &rayon::Scope<'a>, visit: Visit) {
        scope.spawn(move |scope| self.visit(scope, visit));
    }

    fn visit(&'a self, scope: &rayon::Scope<'a>, mut visit: Visit) {
        if !visit.is_in_git || self.scan.git.repository_of_object(&visit.folder).is_none() {
            (self.scan.watch)(&visit.folder);
        }
        // Without a listing, the folder's contents count as unknown.
        let Ok(found) = read_folder(&visit) else { return };
        if self.files_seen.fetch_add(found.len(), Ordering::Relaxed) > MOST_FILES {
            return;
        }
        if found.iter().any(|(name, _)| name == ".git") {
            visit.index = lazy_index(&visit.folder);
        }
        let earlier = self.scan.earlier.listings.get(&visit.folder);
        let mut entries = Vec::with_capacity(found.len());
        let mut unread = Vec::new();
        for (name, found) in found {
            let Some(found) = found else {
                entries.push(TreeEntry::absent(name));
                continue;
            };
            let stamp = version::stamp(&found, self.scan.now);
            let unchanged = earlier.and_then(|listing| listing.get(&name)).filter(|entry| entry.has_stamp(stamp));
            if let Some(entry) = unchanged.filter(|entry| entry.version.is_saved()) {
                entries.push(entry.clone());
                continue;
            }
            let version = if found.is_dir() {
                self.enter(scope, &visit, &name, &found)
            } else if found.is_symlink() {
                let target = visit.folder.join(&name).read_link();
                target.map_or(Version::unsaved(&found), |target| Version::Link(target.into()))
            } else {
                Version::unsaved(&found)
            };
            // A folder's stamp would say nothing about what lies deeper, so it gets none.
            let stamp = stamp.filter(|_| !found.is_dir());
            entries.push(TreeEntry { name, version, stamp, identity: version::identity(&found), size: 0 });
            if found.is_file() {
                unread.push((entries.len() - 1, found));
            }
        }
        let is_complete = matches!(visit.names, Names::All);
        self.keep(visit, Listing { is_complete, entries }, unread);
    }

    fn keep(&self, visit: Visit, listing: Listing, unread: Vec<(usize, Metadata)>) {
        lock(&self.scanned).push(Scanned { folder: visit.folder, listing, unread, index: visit.index });
    }

    /// Has a subfolder listed, as far as it is covered, and gives its version.
    fn enter(&'a self, scope: &rayon::Scope<'a>, parent: &Visit, name: &OsStr, found: &Metadata) -> Version {
        let folder = parent.folder.join(name);
        let mode = found.mode_bits();
        if folder == self.scan.skipped {
            return Version::Generated { mode };
        }
        if !sys::can_list(&folder, found) {
            return Version::unsaved(found);
        }
        if self.scan.roots.contains(&folder) {
            return Version::Folder { mode };
        }
        let is_in_git = parent.is_in_git || name == ".git";
        let earlier = self.scan.earlier.listings.get(&folder).filter(|_| self.scan.is_mid_turn);
        let mut is_generated = parent.is_generated || !is_in_git && kinds::is_generated(&folder, &self.ignores);
        if is_generated {
            is_generated = !folder.join(".git").exists() && !earlier.is_some_and(|listing| listing.is_complete);
        }
        let mut names = Names::All;
        if is_generated {
            let mut covered = Option::as_ref(&parent.index).map(|index| index.names_in(&folder)).unwrap_or_default();
            covered.extend(earlier.iter().flat_map(|listing| &listing.entries).map(|entry| entry.name.clone()));
            covered.extend(kinds::clones_in(&folder));
            if covered.is_empty() {
                return Version::Generated { mode };
            }
            names = Names::Only(covered);
        }
        self.spawn(scope, Visit { folder, names, is_generated, is_in_git, index: parent.index.clone() });
        if is_generated { Version::Generated { mode } } else { Version::Folder { mode } }
    }
}

/// The names in a folder, in order, and what stands at each.
fn read_folder(visit: &Visit) -> io::Result<Vec<(OsString, Option<Metadata>)>> {
    let mut found = Vec::new();
    match &visit.names {
        Names::Only(names) => {
            for name in names {
                found.push((name.clone(), if_covered(sys::symlink_metadata(visit.folder.join(name)))?));
            }
        }
        Names::All => {
            for entry in fs::read_dir(&visit.folder)? {
                let entry = entry?;
                let name = entry.file_name();
                let bytes = name.as_encoded_bytes();
                // A lock that was brought back would stop git from working.
                let is_passing = bytes.starts_with(DRAFT.as_bytes()) || visit.is_in_git && bytes.ends_with(b".lock");
                if !is_passing && let Some(metadata) = if_covered(sys::entry_metadata(&entry))? {
                    found.push((name, Some(metadata)));
                }
            }
            found.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        }
    }
    Ok(found)
}

/// Pipes, sockets and devices hold nothing to save.
fn if_covered(found: io::Result<Metadata>) -> io::Result<Option<Metadata>> {
    match found {
        Ok(found) => Ok(Some(found).filter(|found| found.is_file() || found.is_dir() || found.is_symlink())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn lazy_index(folder: &Path) -> LazyIndex {
    let folder = folder.to_owned();
    Arc::new(LazyLock::new(Box::new(move || Repository::holding(&folder)?.index())))
}
