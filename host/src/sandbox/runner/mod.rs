//! What starts commands and keeps track of their processes. Each system has a `Runner` with the same methods.

#[cfg(unix)]
mod self_test;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io::PipeReader;

use serde::{Deserialize, Serialize};
#[cfg(unix)]
pub use unix::Runner;
#[cfg(windows)]
pub use windows::Runner;

pub struct StartedCommand {
    /// It stands for the command and all that it starts.
    pub session: i32,
    pub output: PipeReader,
    /// The shell's final directory comes here, between NULs.
    pub report: PipeReader,
    /// The shell's exit status comes here, and then a byte that says whether other processes may be left.
    pub status: PipeReader,
}

#[derive(Clone, Copy)]
pub enum StopSignal {
    /// A process may catch this one, and clear up before it ends.
    Terminate,
    Kill,
}

/// What a sandbox turned out to be able to do.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Abilities {
    /// Whether the Unix sockets of outside programs are out of reach wherever they lie.
    pub hides_sockets: bool,
    /// Whether commands reach their own servers and a proxy.
    pub has_network: bool,
}

/// The connections that the sandbox has stopped since the last command began.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Blocked {
    /// One was to another machine, and did not go through the proxy.
    pub outward: bool,
    /// One was to a local port that commands have no server on.
    pub local: bool,
}
