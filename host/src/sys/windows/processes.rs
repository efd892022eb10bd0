//! Other processes.

use std::ffi::OsStr;
use std::io;
use std::os::windows::io::{AsRawHandle, BorrowedHandle};
use std::os::windows::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject};

use super::calls::owned;
use super::job::START_FLAGS;
pub use super::job::{Fate, Job};
use super::pipe::LONGEST_PAUSE;
pub use super::pipe::{Pipe, pending_bytes, pipe};

/// The exit code of a process that we have ended. It is what bash reports for one that was killed.
pub const KILLED: i32 = 137;

pub fn is_running(process: u32) -> bool {
    // SAFETY: the handle is new, and it stays open for the wait.
    unsafe {
        let opened = owned(OpenProcess(PROCESS_SYNCHRONIZE, 0, process));
        opened.is_ok_and(|process| WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_TIMEOUT)
    }
}

/// By itself, Windows finds only an `.exe`. But `npx` and many others are `.cmd` files, whose arguments the standard
/// library quotes for `cmd.exe` once it has their whole name.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(which::which(&program).unwrap_or_else(|_| program.as_ref().into()));
    // Otherwise a script that runs `node` would get a `node.cmd` of the project's.
    command.env("NoDefaultCurrentDirectoryInExePath", "1");
    // A conversation in the background has no console, and each program would open a window for itself.
    command.creation_flags(CREATE_NO_WINDOW);
    command
}

pub struct Group(Job);

impl Group {
    pub fn spawn(command: &mut tokio::process::Command) -> io::Result<(tokio::process::Child, Group)> {
        let job = Job::new(Fate::AllGoOn)?;
        let mut child = command.creation_flags(START_FLAGS).spawn()?;
        let handle = child.raw_handle().ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: the child keeps its handle open.
        job.add_and_resume(unsafe { BorrowedHandle::borrow_raw(handle) }).inspect_err(|_| drop(child.start_kill()))?;
        Ok((child, Group(job)))
    }

    pub fn kill(&self) -> io::Result<()> {
        self.0.kill()
    }
}

pub fn own_binary() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub fn start_apart(command: &mut Command) {
    command.creation_flags(CREATE_NO_WINDOW);
}

pub fn exit_status(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code as u32)
}

pub fn killing_signal(_: ExitStatus) -> Option<i32> {
    None
}

pub fn wait_for_input(patience: Duration) -> bool {
    let began = Instant::now();
    while matches!(pending_bytes(io::stdin()), Ok(0)) {
        if began.elapsed() > patience {
            return false;
        }
        std::thread::sleep(LONGEST_PAUSE);
    }
    true
}

/// `start` would read the address as a line of `cmd.exe`.
pub fn browser_opener() -> Option<Command> {
    let mut opener = Command::new("rundll32");
    opener.arg("url.dll,FileProtocolHandler");
    Some(opener)
}
