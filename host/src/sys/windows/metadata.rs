//! A file's metadata. The standard library's lacks the file's identity and its time of change, so those are added.

use std::fs::{self, DirEntry, File};
use std::io;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT,
    FILE_READ_ATTRIBUTES, FileBasicInfo, GetFileInformationByHandle, GetFileInformationByHandleEx,
};

use super::calls::checked;
use crate::sys::status::{FileStatus, FileTime};

/// Windows counts time in ticks of 100 ns, from 1601.
const TICKS_PER_SECOND: i64 = 10_000_000;
const SECONDS_BEFORE_1970: i64 = 11_644_473_600;

#[derive(Clone)]
pub struct Metadata {
    usual: fs::Metadata,
    index: u64,
    volume: u32,
    links: u32,
    changed: u64,
}

impl std::ops::Deref for Metadata {
    type Target = fs::Metadata;

    fn deref(&self) -> &fs::Metadata {
        &self.usual
    }
}

pub fn metadata(path: impl AsRef<Path>) -> io::Result<Metadata> {
    inspect(path.as_ref(), 0).or_else(|_| fs::metadata(path).map(without_identity))
}

pub fn symlink_metadata(path: impl AsRef<Path>) -> io::Result<Metadata> {
    inspect(path.as_ref(), FILE_FLAG_OPEN_REPARSE_POINT).or_else(|_| fs::symlink_metadata(path).map(without_identity))
}

pub fn entry_metadata(entry: &DirEntry) -> io::Result<Metadata> {
    symlink_metadata(entry.path())
}

pub(super) fn file_metadata(file: &File) -> io::Result<Metadata> {
    let mut identity = BY_HANDLE_FILE_INFORMATION::default();
    let mut times = FILE_BASIC_INFO::default();
    let handle = file.as_raw_handle();
    // SAFETY: the handle is open, and each structure is the one that its call fills.
    unsafe {
        checked(GetFileInformationByHandle(handle, &mut identity))?;
        checked(GetFileInformationByHandleEx(
            handle,
            FileBasicInfo,
            (&raw mut times).cast(),
            size_of_val(&times) as _,
        ))?;
    }
    Ok(Metadata {
        usual: file.metadata()?,
        index: u64::from(identity.nFileIndexHigh) << 32 | u64::from(identity.nFileIndexLow),
        volume: identity.dwVolumeSerialNumber,
        links: identity.nNumberOfLinks,
        // FAT keeps no time of change.
        changed: if times.ChangeTime == 0 { times.LastWriteTime } else { times.ChangeTime } as u64,
    })
}

fn inspect(path: &Path, flags: u32) -> io::Result<Metadata> {
    let mut options = File::options();
    options.access_mode(FILE_READ_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | flags);
    file_metadata(&options.open(path)?)
}

/// For a file that cannot be opened at all, only its folder's listing tells of it.
fn without_identity(usual: fs::Metadata) -> Metadata {
    Metadata { index: usual.creation_time(), volume: 0, links: 1, changed: usual.last_write_time(), usual }
}

pub(super) fn from_ticks(ticks: u64) -> FileTime {
    let ticks = ticks as i64;
    (ticks / TICKS_PER_SECOND - SECONDS_BEFORE_1970, ticks % TICKS_PER_SECOND * 100)
}

impl FileStatus for Metadata {
    fn inode(&self) -> u64 {
        self.index
    }

    fn device(&self) -> u64 {
        self.volume.into()
    }

    fn link_count(&self) -> u64 {
        self.links.into()
    }

    /// Only a file's read-only attribute has a counterpart. On a folder, that attribute forbids nothing.
    fn mode_bits(&self) -> u32 {
        match (self.is_dir(), self.permissions().readonly()) {
            (true, _) => 0o755,
            (false, true) => 0o444,
            (false, false) => 0o644,
        }
    }

    fn modified_time(&self) -> FileTime {
        from_ticks(self.last_write_time())
    }

    fn changed_time(&self) -> FileTime {
        from_ticks(self.changed)
    }

    fn as_git_records_it(&self) -> (u64, FileTime) {
        (0, from_ticks(self.creation_time()))
    }
}
