//! Runs a long-lived program so that none of its processes outlives us, however we end. The keeper is this binary, started
//! again. It shares the program's standard input without reading it, and acts when that is hung up.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;

use super::helper::processes;

pub const ARGUMENT: &str = "--keep-process";
/// For the program to end by itself, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(500);
const KILL_ROUNDS: u32 = 100;

pub fn command(program: &Path, arguments: &[String]) -> std::io::Result<Command> {
    let mut command = Command::new(crate::sys::processes::own_binary()?);
    command.arg0("context").arg(ARGUMENT).arg(program).args(arguments);
    Ok(command)
}

pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().skip(2).collect();
    let Some((program, arguments)) = words.split_first() else { return ExitCode::FAILURE };
    processes::lead_session().ok();
    processes::adopt_orphans();
    let mut child = match Command::new(program).args(arguments).spawn() {
        Ok(child) => child,
        Err(error) => {
            eprintln!("cannot start {}: {error}", program.display());
            return ExitCode::FAILURE;
        }
    };
    let (ended, events) = channel();
    let hung_up = ended.clone();
    thread::spawn(move || ended.send(child.wait().is_ok()));
    thread::spawn(move || {
        // macOS reports a hang-up only along with an event that was asked for.
        let events = if cfg!(target_os = "linux") { PollFlags::empty() } else { PollFlags::HUP };
        let input = std::io::stdin();
        while !matches!(poll(&mut [PollFd::new(&input, events)], None), Ok(1..)) {}
        hung_up.send(false)
    });
    let has_ended = events.recv().unwrap_or(true) || events.recv_timeout(GRACE).is_ok();
    if processes::signal_descendants(Signal::TERM) {
        if has_ended { thread::sleep(GRACE / 10) } else { _ = events.recv_timeout(GRACE) }
    }
    for _ in 0..KILL_ROUNDS {
        // A process that dies during the search hands its children to us, and the search misses those.
        if !processes::signal_descendants(Signal::KILL) && !processes::reap_children() {
            break;
        }
        thread::sleep(GRACE / KILL_ROUNDS);
    }
    ExitCode::SUCCESS
}
