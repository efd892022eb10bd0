//! The keeper on Windows, whose job ends with it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::mpsc::channel;
use std::thread;

use super::GRACE;
use crate::sys::processes::{self, Fate, Job};

pub const PARENT_VARIABLE: &str = "CONTEXT_KEEPER_PARENT";

pub fn keep(program: &OsStr, arguments: &[OsString]) -> io::Result<()> {
    let job = Job::new(Fate::AllEnd)?;
    let mut child = job.spawn(processes::command(program).args(arguments))?;
    let (ended, events) = channel();
    let hung_up = ended.clone();
    // A pipe that holds unread input does not show a hang-up, so the parent itself is watched too.
    let orphaned = ended.clone();
    let parent = std::env::var(PARENT_VARIABLE).ok().and_then(|id| id.parse().ok());
    thread::spawn(move || {
        while parent.is_some_and(processes::is_running) {
            thread::sleep(GRACE);
        }
        orphaned.send(false)
    });
    thread::spawn(move || ended.send(child.wait().is_ok()));
    thread::spawn(move || {
        while processes::pending_bytes(io::stdin()).is_ok() {
            thread::sleep(GRACE);
        }
        hung_up.send(false)
    });
    let has_ended = events.recv().unwrap_or(true);
    if !has_ended {
        events.recv_timeout(GRACE).ok();
    }
    Ok(())
}
