//! Locks between processes. Each is one byte of one file, and the kernel frees it if its holder dies.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::log::OrLog;
use crate::sys;

const SETUP_BYTE: i64 = 0;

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
        sys::lock_byte(&self.0, SETUP_BYTE)?;
        Ok(Lock { locks: self.clone(), byte: SETUP_BYTE })
    }

    /// Gives `None` if another process has the conversation. Numbers start at 1.
    pub fn try_conversation(&self, number: i64) -> io::Result<Option<Lock>> {
        Ok(sys::try_lock_byte(&self.0, number)?.then(|| Lock { locks: self.clone(), byte: number }))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        sys::unlock_byte(&self.locks.0, self.byte).or_log("freeing a lock");
    }
}
