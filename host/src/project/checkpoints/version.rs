//! What stands at a path, in the form in which checkpoints store it.
//!
//! These types are written to the disk by the position of each case and field. Add new cases at the end, and change
//! nothing else without a migration.

use std::ffi::OsString;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::sys::{FileStatus, Metadata};

/// The step in which a file system that keeps no fractions of a second may count time.
const COARSEST_TICK: Duration = Duration::from_secs(2);

/// SHA-256.
pub type Hash = [u8; 32];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Version {
    Absent,
    File {
        mode: u32,
        length: u64,
        content: Content,
    },
    Link(OsString),
    Folder {
        mode: u32,
    },
    /// A folder of dependencies or build output. Only the files that git tracks in it are saved.
    Generated {
        mode: u32,
    },
    /// A file that did not fit, or something that could not be read. The mark changes when it is modified.
    Unsaved {
        mark: u64,
    },
}

/// Where a file's bytes are kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Content {
    /// They are in the database.
    Small(Hash),
    /// They are in chunks, whose list is in the database.
    Chunks(Hash),
    /// They are in one file of this name, which is a clone where the file system can make one.
    Whole(Hash),
    /// They are the git blob with this id, in our copy of git's objects.
    Blob(Vec<u8>),
    /// The file is one of git's objects or packs, and this is its path in our copy of those.
    Object(String),
}

impl Version {
    /// It stands for whatever is in a folder that cannot be read.
    pub const UNSEEN: Version = Version::Unsaved { mark: 0 };

    pub fn is_folder(&self) -> bool {
        self.folder_mode().is_some()
    }

    pub fn folder_mode(&self) -> Option<u32> {
        match self {
            Version::Folder { mode } | Version::Generated { mode } => Some(*mode),
            _ => None,
        }
    }

    pub fn content(&self) -> Option<&Content> {
        match self {
            Version::File { content, .. } => Some(content),
            _ => None,
        }
    }

    /// Whether all that it stands for can be made again from what is saved.
    pub fn is_saved(&self) -> bool {
        !matches!(self, Version::Unsaved { .. } | Version::Generated { .. })
    }

    pub fn unsaved(found: &Metadata) -> Version {
        let (seconds, nanoseconds) = found.modified_time();
        Version::Unsaved { mark: mix([identity(found), found.len(), seconds as u64, nanoseconds as u64]) }
    }
}

/// A number that follows a file through renames. An inode's number alone would not do, as it is soon used again.
pub fn identity(found: &Metadata) -> u64 {
    let born = found.created().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    mix([found.inode(), born.unwrap_or_default().as_nanos() as u64])
}

/// A number that differs after any change to a file. A file that has changed in the clock's present tick could change
/// again and look the same, so it has no stamp yet.
pub fn stamp(found: &Metadata, now: SystemTime) -> Option<u64> {
    let (changed, changed_nanoseconds) = found.changed_time();
    let (modified, modified_nanoseconds) = found.modified_time();
    let tick = if changed_nanoseconds == 0 { COARSEST_TICK } else { Duration::ZERO };
    let is_settled = now.duration_since(found.changed_at()).is_ok_and(|age| age > tick);
    let times = [changed, changed_nanoseconds, modified, modified_nanoseconds].map(|part| part as u64);
    is_settled.then(|| mix([mix(times), found.inode(), found.len(), found.mode_bits().into()]))
}

/// The standard library's hasher may change between releases, and these numbers are stored.
fn mix<const N: usize>(parts: [u64; N]) -> u64 {
    parts.iter().fold(0, |mixed, part| (mixed ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}
