//! What differs between operating systems.

mod disk;
mod file_events;

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub use disk::{
    allocated_bytes, can_list, changed_at, clone_file, data_ranges, file_clock, free_bytes, is_locked, open_regular,
};
pub use file_events::{FileEvent, FileEvents, WatchId};
use serde::{Deserialize, Serialize};

/// The folder in which an administrator keeps Claude Code's managed settings.
pub fn managed_settings_folder() -> &'static Path {
    Path::new(if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" })
}

/// Enough of a file's metadata to notice that it was changed or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub length: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

impl Stamp {
    pub fn of(found: &Metadata) -> Stamp {
        Stamp { inode: found.ino(), length: found.len(), modified: (found.mtime(), found.mtime_nsec()) }
    }

    pub fn at(path: &Path) -> Option<Stamp> {
        path.metadata().ok().as_ref().map(Stamp::of)
    }
}

pub fn is_executable(found: &Metadata) -> bool {
    found.mode() & 0o111 != 0
}

/// Whether one of the user's processes has this id.
pub fn is_running(process: u32) -> bool {
    // SAFETY: signal 0 only asks whether the process exists.
    i32::try_from(process).is_ok_and(|process| unsafe { libc::kill(process, 0) } == 0)
}

pub fn have_same_owner(first: &Path, second: &Path) -> bool {
    let owner = |path: &Path| path.symlink_metadata().ok().map(|found| found.uid());
    owner(first) == owner(second)
}
