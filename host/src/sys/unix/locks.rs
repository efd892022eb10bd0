//! Locks between processes. The kernel frees them if their holder dies.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// Locks one byte of a file, and waits for it if another process has it.
pub fn lock_byte(file: &File, byte: i64) -> io::Result<()> {
    set_lock(file, libc::F_SETLKW, libc::F_WRLCK as _, byte)
}

/// The same without waiting. Gives whether it got the lock.
pub fn try_lock_byte(file: &File, byte: i64) -> io::Result<bool> {
    match set_lock(file, libc::F_SETLK, libc::F_WRLCK as _, byte) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        result => result.map(|()| true),
    }
}

pub fn unlock_byte(file: &File, byte: i64) -> io::Result<()> {
    set_lock(file, libc::F_SETLK, libc::F_UNLCK as _, byte)
}

/// rustix can lock only a whole file.
fn set_lock(file: &File, command: libc::c_int, kind: libc::c_short, byte: i64) -> io::Result<()> {
    let range = libc::flock { l_type: kind, l_whence: libc::SEEK_SET as _, l_start: byte, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open and `range` outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &range) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Whether another process holds a record lock on any part of a file, as SQLite does while it has a database open.
pub fn is_locked(path: &Path) -> bool {
    let Ok(file) = super::disk::open_regular(path) else { return false };
    let whole = rustix::process::Flock::from(rustix::process::FlockType::WriteLock);
    rustix::process::fcntl_getlk(&file, &whole).is_ok_and(|holder| holder.is_some())
}

/// Opens or creates a file that exists only to be locked.
pub fn open_lock_file(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// Waits for a lock that a child shares if it is given the file, and keeps if we die.
pub fn lock_for_child(path: &Path) -> io::Result<File> {
    let file = open_lock_file(path)?;
    file.lock()?;
    Ok(file)
}

/// Waits until no other process has locked this folder. The lock lasts as long as the file stays open.
pub fn lock_folder(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.lock()?;
    Ok(file)
}

/// Marks a folder as being in use, for as long as the file stays open. Many may do so at once.
pub fn hold_folder(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.lock_shared()?;
    Ok(file)
}

/// Keeps others from holding a folder. Gives `None` if one of them does already.
pub fn claim_folder(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|file| file.try_lock().is_ok())
}
