//! The keeper on Linux and macOS, which ends its descendants by signals.

use std::ffi::{OsStr, OsString};
use std::io;
use std::process::Command;
use std::sync::mpsc::channel;
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;

use super::GRACE;
use crate::sandbox::helper::processes;

const KILL_ROUNDS: u32 = 100;

pub fn keep(program: &OsStr, arguments: &[OsString]) -> io::Result<()> {
    processes::lead_session().ok();
    processes::adopt_orphans();
    let mut child = Command::new(program).args(arguments).spawn()?;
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
    Ok(())
}
