//! What is known of a file beyond what the standard library tells on every system.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::Metadata;

/// A time as seconds since 1970, and nanoseconds.
pub type FileTime = (i64, i64);

pub trait FileStatus {
    fn inode(&self) -> u64;

    fn device(&self) -> u64;

    /// How many names the file has.
    fn link_count(&self) -> u64;

    /// Who may read, write and run it, as `chmod` counts.
    fn mode_bits(&self) -> u32;

    fn modified_time(&self) -> FileTime;

    /// When its content, name or mode last changed. Ordinary programs cannot set this time.
    fn changed_time(&self) -> FileTime;

    /// What git writes in its index as the file's inode and its time of change.
    fn as_git_records_it(&self) -> (u64, FileTime) {
        (self.inode(), self.changed_time())
    }

    fn is_executable(&self) -> bool {
        self.mode_bits() & 0o111 != 0
    }

    fn changed_at(&self) -> SystemTime {
        to_system_time(self.changed_time())
    }
}

pub(super) fn to_system_time((seconds, nanoseconds): FileTime) -> SystemTime {
    let elapsed = Duration::new(seconds.try_into().unwrap_or_default(), nanoseconds.try_into().unwrap_or_default());
    SystemTime::UNIX_EPOCH.checked_add(elapsed).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Enough of a file's metadata to notice that it was changed or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub length: u64,
    pub modified: FileTime,
}

impl Stamp {
    pub fn of(found: &Metadata) -> Stamp {
        Stamp { inode: found.inode(), length: found.len(), modified: found.modified_time() }
    }

    pub fn at(path: &Path) -> Option<Stamp> {
        super::metadata(path).ok().as_ref().map(Stamp::of)
    }
}
