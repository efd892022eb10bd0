//! Which files git tracks, read from its index without running git.

use std::path::{Path, PathBuf};

use gix_index::entry::Mode;

use super::repository::Repository;
use crate::sys::Stamp;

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
    file: gix_index::File,
}

impl Repository {
    pub fn index_file(&self) -> PathBuf {
        self.own.join("index")
    }

    /// Gives `None` if nothing is tracked yet, or if the index is damaged.
    pub fn index(&self) -> Option<GitIndex> {
        let config = std::fs::read_to_string(self.common.join("config")).unwrap_or_default();
        let is_sha256 =
            config.lines().any(|line| line.to_lowercase().contains("objectformat") && line.contains("sha256"));
        let hash = if is_sha256 { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 };
        let path = Some(self.index_file()).filter(|path| path.is_file())?;
        let file = gix_index::File::at(path, hash, true, gix_index::decode::Options::default()).ok()?;
        Some(GitIndex { top: self.top.clone(), file })
    }
}

impl GitIndex {
    /// The file at `path`, or all the files in that folder, as far as they are tracked.
    pub fn files_at(&self, path: &Path) -> Vec<TrackedFile> {
        let Ok(relative) = path.strip_prefix(&self.top) else { return Vec::new() };
        let name = relative.as_os_str().as_encoded_bytes();
        let entries = match self.file.entry_by_path(name.into()) {
            Some(entry) => std::slice::from_ref(entry),
            None => self.file.prefixed_entries([name, b"/"].concat().as_slice().into()).unwrap_or_default(),
        };
        let describe = |entry: &gix_index::Entry| TrackedFile {
            path: self.top.join(String::from_utf8_lossy(entry.path(&self.file)).as_ref()),
            length: entry.stat.size.into(),
            is_executable: entry.mode == Mode::FILE_EXECUTABLE,
            is_regular: entry.mode == Mode::FILE || entry.mode == Mode::FILE_EXECUTABLE,
            inode: entry.stat.ino,
            modified: entry.stat.mtime.secs,
        };
        entries.iter().map(describe).collect()
    }
}
