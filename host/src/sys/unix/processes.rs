//! Other processes, and the pipes that lead to them.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};
use tokio::net::unix::pipe;

fn pid(process: u32) -> Option<Pid> {
    Pid::from_raw(process.try_into().ok()?)
}

/// Whether one of the user's processes has this id.
pub fn is_running(process: u32) -> bool {
    pid(process).is_some_and(|process| rustix::process::test_kill_process(process).is_ok())
}

/// The command that starts a program, which is looked for on `PATH`.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    Command::new(program)
}

/// A process and those that it starts. The terminal's signals do not reach them.
pub struct Group(Pid);

impl Group {
    pub fn spawn(command: &mut tokio::process::Command) -> io::Result<(tokio::process::Child, Group)> {
        let child = command.process_group(0).spawn()?;
        let leader = child.id().and_then(pid).ok_or(ErrorKind::NotFound)?;
        Ok((child, Group(leader)))
    }

    /// The leader must not have been waited for, or its id could be another's by now.
    pub fn kill(&self) -> io::Result<()> {
        Ok(rustix::process::kill_process_group(self.0, Signal::KILL)?)
    }
}

/// The program that is running, to start it again.
pub fn own_binary() -> io::Result<std::path::PathBuf> {
    // This name holds even if an upgrade has replaced the file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Keeps a child from the signals that the terminal sends us.
pub fn start_apart(command: &mut Command) {
    std::os::unix::process::CommandExt::process_group(command, 0);
}

/// The number that `waitpid` gives for a process that was killed.
pub const KILLED: i32 = libc::SIGKILL;

/// A status from the number that `waitpid` gives.
pub fn exit_status(raw: i32) -> ExitStatus {
    ExitStatus::from_raw(raw)
}

pub fn killing_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// Waits until standard input has something to read or has ended. Gives whether it did in time.
pub fn wait_for_input(patience: Duration) -> bool {
    let input = io::stdin();
    let timeout = Timespec::try_from(patience).ok();
    rustix::event::poll(&mut [PollFd::new(&input, PollFlags::IN)], timeout.as_ref()) != Ok(0)
}

/// The command that opens the address which is added to it, in the user's browser. There is none without a screen, as over SSH.
pub fn browser_opener() -> Option<Command> {
    let has_screen =
        ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(|name| std::env::var(name).is_ok_and(|value| !value.is_empty()));
    if cfg!(target_os = "macos") { Some(command("open")) } else { has_screen.then(|| command("xdg-open")) }
}

/// The reading end of a pipe.
pub struct Pipe {
    receiver: pipe::Receiver,
    buffer: Vec<u8>,
    /// It is open until every writer has closed it.
    pub is_open: bool,
}

impl Pipe {
    /// A pipe holds at most this much, so reading more would only chase a writer that is still going.
    const MOST_PENDING: usize = 1 << 20;
    const BUFFER_BYTES: usize = 64 << 10;

    pub fn new(reader: io::PipeReader) -> io::Result<Self> {
        let receiver = pipe::Receiver::from_owned_fd(reader.into())?;
        Ok(Pipe { receiver, buffer: Vec::with_capacity(Self::BUFFER_BYTES), is_open: true })
    }

    pub async fn next(&mut self, take: impl FnOnce(&[u8])) {
        self.buffer.clear();
        match tokio::io::AsyncReadExt::read_buf(&mut self.receiver, &mut self.buffer).await {
            Ok(1..) => take(&self.buffer),
            _ => self.is_open = false,
        }
    }

    /// Takes what is there now. It asks the kernel, as the runtime may not yet know of the data.
    pub fn drain(&mut self, mut take: impl FnMut(&[u8])) {
        let Ok(mut reader) = self.receiver.as_fd().try_clone_to_owned().map(io::PipeReader::from) else { return };
        let mut taken = 0;
        let mut buffer = [0; 4096];
        while self.is_open && taken <= Self::MOST_PENDING {
            match reader.read(&mut buffer) {
                Ok(length @ 1..) => {
                    take(&buffer[..length]);
                    taken += length;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => self.is_open = false,
            }
        }
    }
}
