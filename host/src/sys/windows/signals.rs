//! The console's events that a front end gets.

use std::io;
use std::process::ExitCode;

use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

/// Scripts get the statuses that they would on Unix.
pub const INTERRUPTED_STATUS: u8 = 130;
const HUNG_UP_STATUS: u8 = 129;

pub struct EndSignals {
    interrupt: CtrlC,
    stop: CtrlBreak,
    close: CtrlClose,
}

impl EndSignals {
    pub fn watch() -> io::Result<Self> {
        Ok(EndSignals { interrupt: ctrl_c()?, stop: ctrl_break()?, close: ctrl_close()? })
    }

    pub async fn next(&mut self) -> ExitCode {
        ExitCode::from(tokio::select! {
            _ = self.interrupt.recv() => INTERRUPTED_STATUS,
            _ = self.stop.recv() => INTERRUPTED_STATUS,
            _ = self.close.recv() => HUNG_UP_STATUS,
        })
    }
}

#[expect(dead_code, reason = "Windows has no job control, so neither of these happens")]
pub enum JobControl {
    Suspend,
    Resumed,
}

pub struct JobControlSignals;

impl JobControlSignals {
    pub fn watch() -> io::Result<Self> {
        Ok(JobControlSignals)
    }

    pub async fn next(&mut self) -> JobControl {
        std::future::pending().await
    }
}

pub fn suspend() {}
