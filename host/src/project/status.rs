//! A repository's branch, and whether its tree is dirty. git is not run for this, because a repository's own settings
//! can make it run programs.

use std::path::Path;
use std::sync::Mutex;
use std::thread::JoinHandle;

use gix_hash::ObjectId;
use gix_index::entry::{Flags, Mode};
use gix_index::{Entry, State};
use gix_object::FindExt;

use super::files;
use super::ignores::Ignores;
use super::repository::Repository;
use super::tracked::GitIndex;
use crate::conversation::lock;
use crate::sys::{self, FileStatus};

/// An index of this length has about a thousand files, which are checked in a few milliseconds.
const SMALL_INDEX_BYTES: u64 = 100_000;

pub enum Head {
    Branch(String),
    Detached(ObjectId),
}

/// Finds out on a thread of its own whether a tree is dirty.
#[derive(Default)]
pub struct TreeCheck(Mutex<Option<JoinHandle<Option<bool>>>>);

impl TreeCheck {
    pub fn start(&self, repository: Repository) {
        *lock(&self.0) = std::thread::Builder::new().spawn(move || repository.is_dirty()).ok();
    }

    /// Gives the answer once, if it is ready.
    pub fn poll(&self) -> Option<bool> {
        lock(&self.0).take_if(|thread| thread.is_finished())?.join().ok()?
    }

    /// Waits for the answer. If no check is under way, it makes one.
    pub fn wait(&self, repository: &Repository) -> Option<bool> {
        let started = lock(&self.0).take();
        started.map_or_else(|| repository.is_dirty(), |thread| thread.join().ok()?)
    }
}

impl Repository {
    pub fn head(&self) -> Option<Head> {
        let text = read_text(&self.own.join("HEAD"))?;
        match text.strip_prefix("ref: refs/heads/") {
            // git's reftable format keeps this name in the file, and the real one elsewhere.
            Some(".invalid") => None,
            Some(branch) => Some(Head::Branch(branch.into())),
            None => ObjectId::from_hex(text.as_bytes()).ok().map(Head::Detached),
        }
    }

    /// Whether `is_dirty` is quick enough for start-up.
    pub fn is_small(&self) -> bool {
        !self.index_file().metadata().is_ok_and(|found| found.len() > SMALL_INDEX_BYTES)
    }

    /// Whether anything is staged, changed or untracked. Changes inside submodules do not count. It gives `None` where
    /// only git could tell.
    fn is_dirty(&self) -> Option<bool> {
        let index = self.index();
        if index.is_none() && self.index_file().exists() {
            return None;
        }
        let mut is_certain = true;
        if let Some(index) = &index {
            for entry in index.state().entries() {
                match differs(index, entry) {
                    Some(true) => return Some(true),
                    Some(false) => {}
                    None => is_certain = false,
                }
            }
        }
        if has_untracked(&self.top, index.as_ref(), &Ignores::default()) || self.has_staged(index.as_ref())? {
            return Some(true);
        }
        is_certain.then_some(false)
    }

    fn has_staged(&self, index: Option<&GitIndex>) -> Option<bool> {
        let entries = index.map_or(&[][..], |index| index.state().entries());
        let commit = match self.head()? {
            Head::Detached(commit) => Some(commit),
            Head::Branch(branch) => self.commit_of(&branch),
        };
        let Some(commit) = commit else { return Some(!entries.is_empty()) };
        let objects = gix_odb::at(self.common.join("objects"), commit.kind()).ok()?;
        let tree = objects.find_commit_iter(&commit, &mut Vec::new()).ok()?.tree_id().ok()?;
        let Some(state) = index.map(GitIndex::state) else { return Some(!tree.is_empty_tree()) };
        // The index remembers the tree that it would make, until something is staged.
        if let Some(cached) = state.tree().filter(|cached| cached.num_entries.is_some()) {
            return Some(cached.id != tree);
        }
        let committed = State::from_tree(&tree, &objects, Default::default()).ok()?;
        let are_alike = |(ours, theirs): (&Entry, &Entry)| {
            (ours.path(state), ours.id, ours.mode) == (theirs.path(&committed), theirs.id, theirs.mode)
        };
        Some(entries.len() != committed.entries().len() || !entries.iter().zip(committed.entries()).all(are_alike))
    }

    /// A new repository's branch has no commit yet.
    pub fn commit_of(&self, branch: &str) -> Option<ObjectId> {
        let name = format!("refs/heads/{branch}");
        let packed = || {
            let all = read_text(&self.common.join("packed-refs"))?;
            all.lines()
                .filter_map(|line| line.split_once(' '))
                .find(|(_, other)| *other == name)
                .map(|(id, _)| id.into())
        };
        ObjectId::from_hex(read_text(&self.common.join(&name)).or_else(packed)?.as_bytes()).ok()
    }
}

fn read_text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&files::read(path).ok()?).trim().into())
}

/// Whether a tracked file differs from the index.
fn differs(index: &GitIndex, entry: &Entry) -> Option<bool> {
    if entry.mode == Mode::COMMIT || entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID) {
        return Some(false);
    }
    let path = index.path_of(entry);
    let Ok(found) = sys::symlink_metadata(&path) else { return Some(true) };
    if index.has_seen(entry, &found) {
        return Some(false);
    }
    // git sets the length to zero when it wants to read the file again.
    if found.is_dir() || entry.stat.size != 0 && entry.stat.size != found.len() as u32 {
        return Some(true);
    }
    let bytes = match path.read_link() {
        Ok(target) => target.into_os_string().into_encoded_bytes(),
        Err(_) => files::read(&path).ok()?,
    };
    if gix_object::compute_hash(entry.id.kind(), gix_object::Kind::Blob, &bytes).ok()? == entry.id {
        // Whether git cares about the executable bit is one of its settings.
        let has_same_mode = found.is_symlink() || found.is_executable() == (entry.mode == Mode::FILE_EXECUTABLE);
        return has_same_mode.then_some(false);
    }
    // Line endings may be converted, and Git LFS, which is for binary files, stores something else altogether.
    (!bytes.contains(&b'\r') && !bytes.contains(&0) && !index.has_filters()).then_some(true)
}

fn has_untracked(folder: &Path, index: Option<&GitIndex>, ignores: &Ignores) -> bool {
    let tracked = index.map(|index| index.names_in(folder)).unwrap_or_default();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let path = entry.path();
        let Ok(kind) = entry.file_type() else { continue };
        let is_tracked = tracked.contains(&name);
        let is_new = if name == ".git" || !is_tracked && ignores.covers(&path, kind.is_dir()) {
            false
        } else if kind.is_dir() {
            !index.is_some_and(|index| index.has_submodule_at(&path)) && has_untracked(&path, index, ignores)
        } else {
            !is_tracked && (kind.is_file() || kind.is_symlink())
        };
        if is_new {
            return true;
        }
    }
    false
}
