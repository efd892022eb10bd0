//! All that differs between operating systems, except for the sandbox's back ends. The folders `unix` and `windows` have
//! the same public items.

pub mod clipboard;
mod file_events;
pub mod keychain;
mod memory;
mod status;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io;
use std::path::{Path, PathBuf};

pub use file_events::{FileEvent, FileEvents, WatchId};
pub use memory::release_large_blocks_promptly;
pub use platform::disk::*;
pub use platform::files::*;
pub use platform::locks::*;
pub use platform::metadata::*;
pub use platform::paths::*;
pub use platform::{launcher, layers, local_socket, processes, shell, signals, terminal};
pub use status::{FileStatus, Stamp};
#[cfg(unix)]
use unix as platform;
#[cfg(windows)]
use windows as platform;

/// The system's name, such as `linux`.
pub const NAME: &str = std::env::consts::OS;

/// Use this in the place of `canonicalize`, whose results on Windows cannot be compared with other paths.
pub trait RealPath {
    /// The one absolute name of something that exists, with no link in it.
    fn real_path(&self) -> io::Result<PathBuf>;
}

impl RealPath for Path {
    fn real_path(&self) -> io::Result<PathBuf> {
        real_path(self)
    }
}

/// The folder in which an administrator keeps Claude Code's managed settings.
pub fn managed_settings_folder() -> &'static Path {
    let folder = cfg_select! {
        target_os = "macos" => "/Library/Application Support/ClaudeCode",
        windows => r"C:\Program Files\ClaudeCode",
        _ => "/etc/claude-code",
    };
    folder.as_ref()
}
