//! All that differs between operating systems, except for the sandbox's back ends.

pub mod clipboard;
mod disk;
mod file_events;
mod files;
pub mod keychain;
pub mod launcher;
pub mod layers;
pub mod local_socket;
mod memory;
pub mod processes;
pub mod signals;

use std::fs::Metadata;
use std::path::Path;

pub use disk::{
    allocated_bytes, can_list, changed_at, clone_file, data_ranges, file_clock, free_bytes, is_locked, open_regular,
};
pub use file_events::{FileEvent, FileEvents, WatchId};
pub use files::{
    FileStatus, copy_attributes, create_private_dir, create_private_file, have_same_owner, lock_byte, nameless_file,
    os_str, os_string, permissions, read_at, remove_tree, symlink, try_lock_byte, unlock_byte, write_all_at,
};
pub use memory::release_large_blocks_promptly;
use serde::{Deserialize, Serialize};

/// The system's name, such as `linux`.
pub const NAME: &str = std::env::consts::OS;

/// The folder in which an administrator keeps Claude Code's managed settings.
pub fn managed_settings_folder() -> &'static Path {
    Path::new(if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" })
}

/// Enough of a file's metadata to notice that it was changed or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub length: u64,
    pub modified: files::FileTime,
}

impl Stamp {
    pub fn of(found: &Metadata) -> Stamp {
        Stamp { inode: found.inode(), length: found.len(), modified: found.modified_time() }
    }

    pub fn at(path: &Path) -> Option<Stamp> {
        path.metadata().ok().as_ref().map(Stamp::of)
    }
}
