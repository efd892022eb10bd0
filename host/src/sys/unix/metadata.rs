//! A file's metadata. Here the standard library's has all that we need.

use std::fs::DirEntry;
pub use std::fs::{Metadata, metadata, symlink_metadata};
use std::io;
use std::os::unix::fs::MetadataExt;

use crate::sys::status::{FileStatus, FileTime};

/// It follows no link.
pub fn entry_metadata(entry: &DirEntry) -> io::Result<Metadata> {
    entry.metadata()
}

impl FileStatus for Metadata {
    fn inode(&self) -> u64 {
        self.ino()
    }

    fn device(&self) -> u64 {
        self.dev()
    }

    fn link_count(&self) -> u64 {
        self.nlink()
    }

    fn mode_bits(&self) -> u32 {
        self.mode() & 0o7777
    }

    fn modified_time(&self) -> FileTime {
        (self.mtime(), self.mtime_nsec())
    }

    fn changed_time(&self) -> FileTime {
        (self.ctime(), self.ctime_nsec())
    }
}
