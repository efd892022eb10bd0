//! What file systems offer beyond reading and writing.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::ptr::null_mut;
use std::time::SystemTime;

use context_language::message;
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_OPEN_REPARSE_POINT, GetDiskFreeSpaceExW};
use windows_sys::Win32::System::SystemInformation::GetSystemTimeAsFileTime;

use super::calls::{checked, wide};
use super::metadata::{Metadata, from_ticks};
use crate::sys::status::to_system_time;

pub fn open_regular(path: &Path) -> io::Result<File> {
    let unfollowed = File::options().read(true).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT).open(path)?;
    if !unfollowed.metadata()?.is_file() {
        return Err(io::Error::other(message!("it is not a regular file")));
    }
    // A file that OneDrive keeps is a reparse point too, and only an ordinary opening gives its content.
    File::open(path)
}

/// NTFS cannot share blocks between files.
pub fn clone_file(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A file has holes only if a program has asked for them, which is rare enough to read them as zeroes.
pub fn data_ranges(_: &File, length: u64) -> Vec<Range<u64>> {
    Vec::from_iter((length > 0).then_some(0..length))
}

pub fn allocated_bytes(found: &Metadata) -> u64 {
    found.len()
}

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let mut free = 0;
    // SAFETY: the name ends in a NUL, and the totals that we do not want may be null.
    checked(unsafe { GetDiskFreeSpaceExW(wide(path).as_ptr(), &mut free, null_mut(), null_mut()) })?;
    Ok(free)
}

/// Files are dated by this clock, which lags the exact one.
pub fn file_clock() -> SystemTime {
    let mut now = FILETIME::default();
    // SAFETY: it only fills the structure.
    unsafe { GetSystemTimeAsFileTime(&mut now) };
    to_system_time(from_ticks(u64::from(now.dwHighDateTime) << 32 | u64::from(now.dwLowDateTime)))
}

pub fn can_list(folder: &Path, _: &Metadata) -> bool {
    folder.read_dir().is_ok()
}
