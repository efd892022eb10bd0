//! The signals that a front end gets and sends.

use std::io;
use std::process::ExitCode;
use std::task::Poll;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// What a shell adds to a signal's number, for the status of a program that it killed.
const KILLED_STATUS: u8 = 128;
/// The status for a user who has backed out.
pub const INTERRUPTED_STATUS: u8 = KILLED_STATUS + libc::SIGINT as u8;

/// The signals that ask the program to end.
pub struct EndSignals(Vec<(i32, Signal)>);

impl EndSignals {
    pub fn watch() -> io::Result<Self> {
        let numbers = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
        let watch = |number| Ok((number, signal(SignalKind::from_raw(number))?));
        numbers.into_iter().map(watch).collect::<io::Result<_>>().map(EndSignals)
    }

    /// Waits for one, and gives the status that a shell would report if it had killed us.
    pub async fn next(&mut self) -> ExitCode {
        std::future::poll_fn(|context| {
            for (number, signal) in &mut self.0 {
                if signal.poll_recv(context).is_ready() {
                    return Poll::Ready(ExitCode::from(KILLED_STATUS + *number as u8));
                }
            }
            Poll::Pending
        })
        .await
    }
}

pub enum JobControl {
    /// We are asked to stop, as by Ctrl-Z.
    Suspend,
    Resumed,
}

pub struct JobControlSignals {
    suspend: Signal,
    resumed: Signal,
}

impl JobControlSignals {
    pub fn watch() -> io::Result<Self> {
        Ok(JobControlSignals {
            suspend: signal(SignalKind::from_raw(libc::SIGTSTP))?,
            resumed: signal(SignalKind::from_raw(libc::SIGCONT))?,
        })
    }

    pub async fn next(&mut self) -> JobControl {
        tokio::select! {
            biased;
            _ = self.suspend.recv() => JobControl::Suspend,
            _ = self.resumed.recv() => JobControl::Resumed,
        }
    }
}

/// Stops as Ctrl-Z would in a shell, and returns once continued.
pub fn suspend() {
    // SAFETY: the structures are valid, and the handler is put back as it was. All zeroes is the default action, which the
    // kernel skips if there is no shell to continue us.
    unsafe {
        let default: libc::sigaction = std::mem::zeroed();
        let ignored = libc::sigaction { sa_sigaction: libc::SIG_IGN, ..default };
        let mut ours = default;
        // Our own copy of the group's signal could reach any thread, and this one would run on meanwhile. So that copy is
        // ignored, and this thread stops itself.
        libc::sigaction(libc::SIGTSTP, &ignored, &mut ours);
        libc::kill(0, libc::SIGTSTP);
        libc::sigaction(libc::SIGTSTP, &default, std::ptr::null_mut());
        libc::raise(libc::SIGTSTP);
        libc::sigaction(libc::SIGTSTP, &ours, std::ptr::null_mut());
    }
}
