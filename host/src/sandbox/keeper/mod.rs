//! Runs a long-lived program so that none of its processes outlives us, however we end. The keeper is this binary, started
//! again. It shares the program's standard input without reading it, and acts when that is hung up.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

#[cfg(unix)]
use unix::keep;
#[cfg(windows)]
use windows::keep;

use crate::sys::processes;

pub const ARGUMENT: &str = "--keep-process";
/// For the program to end by itself, and again after it has been asked to.
const GRACE: Duration = Duration::from_millis(500);

pub fn command(program: &Path, arguments: &[String]) -> std::io::Result<Command> {
    let mut command = processes::command(processes::own_binary()?);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::arg0(&mut command, "context");
    #[cfg(windows)]
    command.env(windows::PARENT_VARIABLE, std::process::id().to_string());
    command.arg(ARGUMENT).arg(program).args(arguments);
    Ok(command)
}

pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().skip(2).collect();
    let Some((program, arguments)) = words.split_first() else { return ExitCode::FAILURE };
    if let Err(error) = keep(program, arguments) {
        eprintln!("cannot start {}: {error}", program.display());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
