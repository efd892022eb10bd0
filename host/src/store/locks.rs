//! Locks between processes. Each is one byte of one file, and the kernel frees it if its holder dies.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;

/// The file stays open throughout, as closing it would free every lock.
#[derive(Clone)]
pub struct Locks(Arc<File>);

pub struct Lock {
    locks: Locks,
    byte: i64,
}

impl Locks {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Locks(Arc::new(OpenOptions::new().write(true).create(true).truncate(false).open(path)?)))
    }

    pub fn wait_for_setup(&self) -> io::Result<Lock> {
        self.set(libc::F_SETLKW, libc::F_WRLCK as _, 0).map(|()| Lock { locks: self.clone(), byte: 0 })
    }

    /// Gives `None` if another process has the conversation. Numbers start at 1.
    pub fn try_conversation(&self, number: i64) -> io::Result<Option<Lock>> {
        match self.set(libc::F_SETLK, libc::F_WRLCK as _, number) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(None),
            result => result.map(|()| Some(Lock { locks: self.clone(), byte: number })),
        }
    }

    fn set(&self, command: libc::c_int, kind: libc::c_short, byte: i64) -> io::Result<()> {
        let range = libc::flock { l_type: kind, l_whence: libc::SEEK_SET as _, l_start: byte, l_len: 1, l_pid: 0 };
        // SAFETY: the descriptor is open and `range` outlives the call.
        match unsafe { libc::fcntl(self.0.as_raw_fd(), command, &range) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.locks.set(libc::F_SETLK, libc::F_UNLCK as _, self.byte).ok();
    }
}
