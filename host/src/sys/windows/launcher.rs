//! Lets a running program give its console back to the shell.
//!
//! A shell waits until the process that it started has ended. So that process, the launcher, starts this program again
//! and only waits, while its child does the work. When the child detaches, the launcher ends.

use std::env;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::Command;
use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use windows_sys::Win32::Foundation::{CloseHandle, HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_OBJECT_0};
use windows_sys::Win32::System::Console::{
    FreeConsole, GetStdHandle, STD_ERROR_HANDLE, STD_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE,
    SetConsoleCtrlHandler, SetStdHandle,
};
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, CreateEventW, EVENT_MODIFY_STATE, INFINITE, OpenEventW, SetEvent, WaitForMultipleObjects,
};
use windows_sys::core::BOOL;

use super::calls::{checked, owned, wide};
use super::job::{Fate, Job};

/// It gives the child the name of the event by which it tells the launcher to end.
const EVENT_VARIABLE: &str = "CONTEXT_LAUNCHER_EVENT";
const STANDARD_HANDLES: [STD_HANDLE; 3] = [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE];

/// In a child that has not detached, that event.
static DETACHED: Mutex<Option<OwnedHandle>> = Mutex::new(None);
static HAS_DETACHED: AtomicBool = AtomicBool::new(false);

pub fn split() -> io::Result<()> {
    // A stray copy in another process would keep a script waiting for the end of our output.
    for standard in STANDARD_HANDLES {
        // SAFETY: both calls take any handle, and fail if it is not open.
        unsafe { SetHandleInformation(GetStdHandle(standard), HANDLE_FLAG_INHERIT, 0) };
    }
    let Some(name) = env::var_os(EVENT_VARIABLE) else { std::process::exit(stand_in_for_child()?) };
    // SAFETY: on Windows the environment may be changed at any time. The name ends in a NUL, and the handle is new.
    let event = unsafe {
        env::remove_var(EVENT_VARIABLE);
        owned(OpenEventW(EVENT_MODIFY_STATE, 0, wide(name).as_ptr()))?
    };
    *DETACHED.lock().unwrap_or_else(PoisonError::into_inner) = Some(event);
    Ok(())
}

pub fn can_detach() -> bool {
    DETACHED.lock().is_ok_and(|event| event.is_some())
}

pub(super) fn has_detached() -> bool {
    HAS_DETACHED.load(Ordering::Relaxed)
}

pub fn detach() -> io::Result<()> {
    let event = DETACHED.lock().unwrap_or_else(PoisonError::into_inner).take().ok_or(io::ErrorKind::Unsupported)?;
    HAS_DETACHED.store(true, Ordering::Relaxed);
    for standard in STANDARD_HANDLES {
        let nothing = File::options().read(true).write(true).open("NUL")?;
        // SAFETY: the standard library asks for a standard handle at each use, so nothing keeps the one that is closed.
        unsafe {
            let earlier = GetStdHandle(standard);
            checked(SetStdHandle(standard, nothing.into_raw_handle()))?;
            CloseHandle(earlier);
        }
    }
    // SAFETY: nothing uses the console any more, and the event is open.
    unsafe {
        FreeConsole();
        checked(SetEvent(event.as_raw_handle()))
    }
}

/// Gives the child's exit status, or zero once it has detached.
fn stand_in_for_child() -> io::Result<i32> {
    let name = format!(r"Local\context-code-{}", uuid::Uuid::new_v4());
    // SAFETY: the name ends in a NUL, the handle is new, and the handler does nothing.
    let detached = unsafe {
        checked(SetConsoleCtrlHandler(Some(leave_to_child), 1))?;
        owned(CreateEventW(null(), 1, 0, wide(&name).as_ptr()))?
    };
    let job = Job::new(Fate::FirstEnds)?;
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(EVENT_VARIABLE, name).creation_flags(CREATE_SUSPENDED);
    let mut child = command.spawn()?;
    job.add_and_resume(child.as_handle()).inspect_err(|_| drop(child.kill()))?;
    let awaited = [detached.as_raw_handle(), child.as_raw_handle()];
    // SAFETY: both handles are open.
    if unsafe { WaitForMultipleObjects(2, awaited.as_ptr(), 0, INFINITE) } == WAIT_OBJECT_0 {
        job.set_fate(Fate::AllGoOn)?;
        return Ok(0);
    }
    Ok(child.wait()?.code().unwrap_or(1))
}

/// The console's events reach the child by themselves. If this returned while the window is closing, Windows would end
/// the launcher, and so the child, before that had cleared up.
extern "system" fn leave_to_child(_: u32) -> BOOL {
    loop {
        std::thread::park();
    }
}
