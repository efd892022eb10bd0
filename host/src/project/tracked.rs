//! Which files git tracks, read from its index without running git.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use filetime::FileTime;
use gix_hash::ObjectId;
use gix_index::entry::{Flags, Mode};
use gix_index::{Entry, State};

use super::repository::Repository;
use crate::sys::{self, FileStatus, Metadata, Stamp};

pub struct TrackedFile {
    pub path: PathBuf,
    /// Its length when git last looked at it.
    pub length: u64,
    pub is_executable: bool,
    /// Whether it is a regular file, and not a link or a submodule.
    pub is_regular: bool,
    inode: u32,
    modified: u32,
}

impl TrackedFile {
    /// Whether git has looked at this very file, and not at something that stood in its place.
    pub fn was_seen_as(&self, stamp: Stamp) -> bool {
        // The index keeps the low 32 bits of each number.
        (self.inode, self.modified, self.length) == (stamp.inode as u32, stamp.modified.0 as u32, stamp.length)
    }
}

pub struct GitIndex {
    top: PathBuf,
    common: PathBuf,
    file: gix_index::File,
    has_filters: OnceLock<bool>,
}

/// The blob that the index has for a file.
pub struct StagedBlob {
    pub id: ObjectId,
    /// Whether git made the blob from the file as it is now. Line endings may still have been converted.
    pub is_current: bool,
}

impl Repository {
    pub fn index_file(&self) -> PathBuf {
        self.own.join("index")
    }

    /// The kind of hash that names the repository's objects.
    pub fn hash_kind(&self) -> gix_hash::Kind {
        let config = std::fs::read_to_string(self.common.join("config")).unwrap_or_default();
        let is_sha256 =
            config.lines().any(|line| line.to_lowercase().contains("objectformat") && line.contains("sha256"));
        if is_sha256 { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 }
    }

    /// Gives `None` if nothing is tracked yet, or if the index is damaged.
    pub fn index(&self) -> Option<GitIndex> {
        let path = Some(self.index_file()).filter(|path| path.is_file())?;
        let file = gix_index::File::at(path, self.hash_kind(), true, gix_index::decode::Options::default()).ok()?;
        Some(GitIndex { top: self.top.clone(), common: self.common.clone(), file, has_filters: OnceLock::new() })
    }
}

impl GitIndex {
    fn name_of<'a>(&self, path: &'a Path) -> Option<Cow<'a, [u8]>> {
        sys::part_below(path, &self.top).filter(|name| !name.is_empty())
    }

    fn entry_at(&self, path: &Path) -> Option<&Entry> {
        self.file.entry_by_path(self.name_of(path)?.as_ref().into())
    }

    fn entries_under(&self, folder: &Path) -> &[Entry] {
        if folder == self.top {
            return self.file.entries();
        }
        let prefix = self.name_of(folder).map(|name| [&*name, b"/"].concat());
        prefix.and_then(|prefix| self.file.prefixed_entries(prefix.as_slice().into())).unwrap_or_default()
    }

    pub(super) fn state(&self) -> &State {
        &self.file
    }

    pub(super) fn path_of(&self, entry: &Entry) -> PathBuf {
        self.top.join(sys::path_from_bytes(entry.path(&self.file)))
    }

    pub fn tracks(&self, path: &Path) -> bool {
        self.entry_at(path).is_some()
    }

    pub fn has_submodule_at(&self, path: &Path) -> bool {
        self.entry_at(path).is_some_and(|entry| entry.mode == Mode::COMMIT)
    }

    /// The names in a folder that are tracked, or that hold something which is.
    pub fn names_in(&self, folder: &Path) -> BTreeSet<OsString> {
        let prefix = self.name_of(folder).map(|name| [&*name, b"/"].concat()).unwrap_or_default();
        let paths =
            self.entries_under(folder).iter().filter_map(|entry| entry.path(&self.file).strip_prefix(&prefix[..]));
        let mut names: Vec<_> = paths.filter_map(|path| path.split(|byte| *byte == b'/').next()).collect();
        names.dedup();
        names.into_iter().map(|name| sys::path_from_bytes(name).into()).collect()
    }

    pub fn staged_blob(&self, path: &Path, found: &Metadata) -> Option<StagedBlob> {
        let entry = self.entry_at(path).filter(|entry| matches!(entry.mode, Mode::FILE | Mode::FILE_EXECUTABLE))?;
        Some(StagedBlob { id: entry.id, is_current: self.has_seen(entry, found) && !self.has_filters() })
    }

    /// git's own test of whether a file is unchanged, which does not trust one that was changed as the index was written.
    pub(super) fn has_seen(&self, entry: &Entry, found: &Metadata) -> bool {
        // The index keeps the low 32 bits of each number.
        let stat = &entry.stat;
        let recorded = [stat.mtime.secs, stat.mtime.nsecs, stat.ctime.secs, stat.ctime.nsecs, stat.ino, stat.size];
        let (modified, modified_nanoseconds) = found.modified_time();
        let (inode, (changed, changed_nanoseconds)) = found.as_git_records_it();
        let times = [modified, modified_nanoseconds, changed, changed_nanoseconds].map(|part| part as u32);
        let (changed, changed_nanoseconds) = found.changed_time();
        let changed = FileTime::from_unix_time(changed, changed_nanoseconds as u32);
        recorded[..4] == times && recorded[4..] == [inode as u32, found.len() as u32] && changed < self.file.timestamp()
    }

    /// A filter can make a blob differ from its file in any way. Git LFS always changes the length, which callers check.
    pub(super) fn has_filters(&self) -> bool {
        let names_filter = |file: PathBuf| {
            let text = super::files::read(&file).unwrap_or_default();
            text.split(u8::is_ascii_whitespace).any(|word| word.starts_with(b"filter=") && word != b"filter=lfs")
        };
        *self.has_filters.get_or_init(|| {
            let entries = self.file.entries().iter();
            let attributes = entries.filter(|entry| entry.path(&self.file).ends_with(b".gitattributes"));
            let untracked = [self.common.join("info/attributes"), self.top.join(".gitattributes")];
            attributes.map(|entry| self.path_of(entry)).chain(untracked).any(names_filter)
        })
    }

    /// The file at `path`, or all the files in that folder, as far as they are tracked.
    pub fn files_at(&self, path: &Path) -> Vec<TrackedFile> {
        let entries = self.entry_at(path).map_or_else(|| self.entries_under(path), std::slice::from_ref);
        let describe = |entry: &Entry| TrackedFile {
            path: self.path_of(entry),
            length: entry.stat.size.into(),
            is_executable: entry.mode == Mode::FILE_EXECUTABLE,
            is_regular: entry.mode == Mode::FILE || entry.mode == Mode::FILE_EXECUTABLE,
            inode: entry.stat.ino,
            modified: entry.stat.mtime.secs,
        };
        entries.iter().map(describe).collect()
    }
}

fn parse_index(bytes: &[u8]) -> Option<State> {
    let parse = |hash| State::from_bytes(bytes, FileTime::zero(), hash, gix_index::decode::Options::default()).ok();
    Some(parse(gix_hash::Kind::Sha1).or_else(|| parse(gix_hash::Kind::Sha256))?.0)
}

/// Whether two index files stage the same things. Even `git status` rewrites the file, to note when it looked.
pub fn stage_the_same(first: &[u8], second: &[u8]) -> bool {
    let (Some(first), Some(second)) = (parse_index(first), parse_index(second)) else { return false };
    let meaningful = Flags::STAGE_MASK | Flags::INTENT_TO_ADD | Flags::SKIP_WORKTREE | Flags::ASSUME_VALID;
    let are_alike = |(a, b): (&Entry, &Entry)| {
        (a.path(&first), a.id, a.mode, a.flags & meaningful) == (b.path(&second), b.id, b.mode, b.flags & meaningful)
    };
    // A split index has most of its entries in another file.
    first.link().is_none()
        && second.link().is_none()
        && first.entries().len() == second.entries().len()
        && first.entries().iter().zip(second.entries()).all(are_alike)
}

/// The latest time of modification that an index file records.
pub fn newest_in_index(bytes: &[u8]) -> Option<SystemTime> {
    parse_index(bytes)?.entries().iter().map(|entry| entry.stat.mtime).max().map(Into::into)
}
