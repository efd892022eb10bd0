//! The conventions of Windows's C interface.

use std::ffi::{OsStr, c_void};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::core::BOOL;

/// The result of a call that gives zero on failure.
pub fn checked(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The result of a call that gives a new handle, or null on failure.
///
/// # Safety
///
/// Nothing else may close the handle.
pub unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller has given the handle up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Text in UTF-16, with a NUL at its end.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// Memory that a call has allocated, and that we must free.
#[derive(Default)]
pub struct Allocation(pub *mut c_void);

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the pointer is null, or else it is the system's and is freed only here.
        unsafe { LocalFree(self.0) };
    }
}
