//! Other processes, and the pipes that lead to them.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};
use tokio::net::unix::pipe;

/// A process may catch this signal, and clear up before it ends.
pub const TERMINATE: i32 = libc::SIGTERM;
pub const KILL: i32 = libc::SIGKILL;

fn pid(process: u32) -> Option<Pid> {
    Pid::from_raw(process.try_into().ok()?)
}

/// Whether one of the user's processes has this id.
pub fn is_running(process: u32) -> bool {
    pid(process).is_some_and(|process| rustix::process::test_kill_process(process).is_ok())
}

/// Has a command start a group of its own, which the terminal's signals do not reach and which can be killed whole.
pub fn start_in_own_group(command: &mut tokio::process::Command) {
    command.process_group(0);
}

pub fn kill_group(leader: u32) -> io::Result<()> {
    Ok(rustix::process::kill_process_group(pid(leader).ok_or(ErrorKind::InvalidInput)?, Signal::KILL)?)
}

/// A status from the number that `waitpid` gives.
/// The program that is running, to start it again.
pub fn own_binary() -> io::Result<std::path::PathBuf> {
    // This name holds even if an upgrade has replaced the file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Keeps a child from the signals that the terminal sends us.
pub fn start_apart(command: &mut std::process::Command) {
    std::os::unix::process::CommandExt::process_group(command, 0);
}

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

/// The program that opens an address in the user's browser. There is none without a screen, as over SSH.
pub fn browser_opener() -> Option<&'static str> {
    let has_screen =
        ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(|name| std::env::var(name).is_ok_and(|value| !value.is_empty()));
    if cfg!(target_os = "macos") { Some("open") } else { has_screen.then_some("xdg-open") }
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
