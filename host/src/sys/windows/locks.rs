//! Locks between processes. The kernel frees them if their holder dies.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use windows_sys::Win32::Foundation::{ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_FLAG_BACKUP_SEMANTICS, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, LOCKFILE_EXCLUSIVE_LOCK,
    LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFileEx,
};
use windows_sys::Win32::System::IO::{OVERLAPPED, OVERLAPPED_0, OVERLAPPED_0_0};

use super::calls::checked;
use super::metadata::file_metadata;
use crate::sys::FileStatus;

/// A call that waited for a lock would hold up every other use of the file, so we try again instead.
const RETRY_AFTER: Duration = Duration::from_millis(5);
/// For how many tries a file that another process has to itself is waited for.
const MOST_TRIES: usize = 12_000;

/// The files and bytes that this process has locked. As on Unix, a process is never kept out by itself.
static HELD: Mutex<BTreeSet<(u64, i64)>> = Mutex::new(BTreeSet::new());

fn position(byte: i64) -> OVERLAPPED {
    let offset = OVERLAPPED_0_0 { Offset: byte as u32, OffsetHigh: (byte >> 32) as u32 };
    OVERLAPPED { Anonymous: OVERLAPPED_0 { Anonymous: offset }, ..OVERLAPPED::default() }
}

fn is_error(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}

pub fn lock_byte(file: &File, byte: i64) -> io::Result<()> {
    while !try_lock_byte(file, byte)? {
        std::thread::sleep(RETRY_AFTER);
    }
    Ok(())
}

pub fn try_lock_byte(file: &File, byte: i64) -> io::Result<bool> {
    let key = (file_metadata(file)?.inode(), byte);
    let mut held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    let flags = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
    // SAFETY: the handle is open, and the call is over before the position is dropped.
    match checked(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut position(byte)) }) {
        Ok(()) => _ = held.insert(key),
        Err(error) if is_error(&error, ERROR_LOCK_VIOLATION) => {}
        Err(error) => return Err(error),
    }
    Ok(held.contains(&key))
}

pub fn unlock_byte(file: &File, byte: i64) -> io::Result<()> {
    let key = (file_metadata(file)?.inode(), byte);
    let mut held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    if held.contains(&key) {
        // SAFETY: the handle is open, and the call is over before the position is dropped.
        checked(unsafe { UnlockFileEx(file.as_raw_handle(), 0, 1, 0, &mut position(byte)) })?;
        held.remove(&key);
    }
    Ok(())
}

/// Here it is enough that another program has the file open for writing.
pub fn is_locked(path: &Path) -> bool {
    let opened = File::options().read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path);
    opened.is_err_and(|error| is_error(&error, ERROR_SHARING_VIOLATION))
}

/// The right to append is not enough for a lock here.
pub fn open_lock_file(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

/// A lock belongs to a process, but the refusal to share a file goes with its handle.
pub fn lock_for_child(path: &Path) -> io::Result<File> {
    open_when_free(File::options().append(true).create(true).share_mode(0), path)
}

/// A file in the folder stands for it.
pub fn lock_folder(folder: &Path) -> io::Result<File> {
    let file = open_lock_file(&folder.join("folder.lock"))?;
    file.lock()?;
    Ok(file)
}

/// A folder cannot be locked, but it can be opened in a way that lets nobody delete it.
pub fn hold_folder(folder: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    open_when_free(&options, folder)
}

fn open_when_free(options: &OpenOptions, path: &Path) -> io::Result<File> {
    for _ in 1..MOST_TRIES {
        match options.open(path) {
            Err(error) if is_error(&error, ERROR_SHARING_VIOLATION) => std::thread::sleep(RETRY_AFTER),
            opened => return opened,
        }
    }
    options.open(path)
}

pub fn claim_folder(folder: &Path) -> Option<File> {
    File::options().access_mode(DELETE).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder).ok()
}
