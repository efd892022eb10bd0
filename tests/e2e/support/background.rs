//! Conversations that run in the background.

use serde_json::Value;

use super::{Service, Terminal, World};

/// Dropping it stops every background conversation of its world.
pub struct Stopper<'a>(&'a World);

impl Drop for Stopper<'_> {
    fn drop(&mut self) {
        self.0.bare(&["stop", "--all"]).output().ok();
    }
}

impl World {
    pub fn stopper(&self) -> Stopper<'_> {
        Stopper(self)
    }

    /// Gives the conversation's id.
    pub fn in_background(&self, service: &Service, prompt: &str) -> String {
        self.run(service, &["--background", prompt]).succeeded().stdout.trim().into()
    }

    pub fn running(&self) -> Vec<Value> {
        self.cli("ps --json").document().as_array().unwrap().clone()
    }

    pub fn attach(&self, service: &Service, id: &str) -> Terminal {
        let repl = Terminal::start(&self.command(service, &["attach", id]), 100, 40);
        repl.wait_for("Context Code");
        repl
    }
}

/// Returns once a process that is not our child has ended.
pub fn wait_for_end_of(process: &Value) {
    let id = rustix::process::Pid::from_raw(process.as_i64().unwrap() as i32).unwrap();
    let Ok(handle) = rustix::process::pidfd_open(id, rustix::process::PidfdFlags::empty()) else { return };
    let mut watched = [rustix::event::PollFd::new(&handle, rustix::event::PollFlags::IN)];
    let ended = rustix::event::poll(&mut watched, Some(&super::PATIENCE.try_into().unwrap()));
    assert_eq!(ended, Ok(1), "process {process} is still running");
}
