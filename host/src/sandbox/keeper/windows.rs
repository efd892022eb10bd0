//! The keeper on Windows, whose job ends with it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::mpsc::channel;
use std::thread;

use super::GRACE;
use crate::sys::processes::{self, Fate, Job};

pub fn keep(program: &OsStr, arguments: &[OsString]) -> io::Result<()> {
    let job = Job::new(Fate::AllEnd)?;
    let mut child = job.spawn(processes::command(program).args(arguments))?;
    let (ended, events) = channel();
    let hung_up = ended.clone();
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
