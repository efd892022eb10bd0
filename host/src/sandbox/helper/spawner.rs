//! Starts shells from a confined thread, and reports how each ends.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};

use super::processes;
use crate::conversation::lock;

/// Reads the command from stdin, where `pkill -f` cannot match it. Moves the pipe that we pass as
/// stderr to a descriptor that commands will not use, and reports the final directory there, between NULs.
pub const WRAPPER: &str = r#"IFS= read -rd '' context_command; exec 217>&2 2>&1 </dev/null; context_report() { { local s=$?; printf '\0%s\0' "$PWD" >&217; return $s; } 2>/dev/null; }; trap '{ context_report; } 2>/dev/null' EXIT; eval "$context_command"; { context_report; } 2>/dev/null"#;

/// Nobody is there to type or to page, so programs that would wait for it are replaced. And git is
/// not to rewrite the user's index when it only reads.
const UNATTENDED: [(&str, &str); 9] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("TERM", "dumb"),
];

pub struct Spawner {
    orders: Sender<Command>,
    started: Receiver<std::io::Result<u32>>,
    /// Where each running shell's exit status goes.
    awaited: Arc<Mutex<HashMap<i32, File>>>,
    wake_reaper: Sender<()>,
    sessions: Vec<i32>,
}

impl Spawner {
    /// Gives what `confine` gave, once it has run on the thread that starts shells.
    pub fn start<T: Send + 'static>(confine: impl FnOnce() -> Result<T> + Send + 'static) -> Result<(Self, T)> {
        let (orders, pending) = channel::<Command>();
        let (report, started) = channel();
        let (confined, outcome) = channel();
        thread::Builder::new().spawn(move || {
            confined.send(confine()).ok();
            pending.into_iter().try_for_each(|mut command| report.send(command.spawn().map(|child| child.id())))
        })?;
        let awaited = Arc::new(Mutex::new(HashMap::new()));
        let (wake_reaper, wakes) = channel();
        let reaping = awaited.clone();
        thread::Builder::new().spawn(move || wakes.into_iter().for_each(|()| reap(&reaping)))?;
        Ok((Spawner { orders, started, awaited, wake_reaper, sessions: Vec::new() }, outcome.recv()??))
    }

    /// Gives the shell's process id, which is also that of its session.
    pub fn spawn(
        &mut self,
        directory: PathBuf,
        git_config: &BTreeMap<String, String>,
        [script, output, report, status]: [OwnedFd; 4],
    ) -> Result<i32> {
        let mut bash = Command::new("bash");
        bash.args(["-c", WRAPPER, "bash"]).env("PWD", &directory).current_dir(directory).envs(UNATTENDED);
        // The user's environment may have numbered settings for git too, and ours come after them.
        let first = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse::<u16>().ok()).unwrap_or(0);
        for (number, (key, value)) in (u32::from(first)..).zip(git_config) {
            bash.env(format!("GIT_CONFIG_KEY_{number}"), key).env(format!("GIT_CONFIG_VALUE_{number}"), value);
            bash.env("GIT_CONFIG_COUNT", (number + 1).to_string());
        }
        // SAFETY: the function makes one system call, which is safe after a fork.
        unsafe { bash.stdin(script).stdout(output).stderr(report).pre_exec(processes::lead_session) };
        // Held throughout, so that a shell which exits at once is still found by the reaper.
        let mut awaited = lock(&self.awaited);
        self.orders.send(bash).ok();
        let session = self.started.recv()?.context("cannot start bash")?.try_into()?;
        awaited.insert(session, status.into());
        self.wake_reaper.send(()).ok();
        self.sessions.push(session);
        Ok(session)
    }

    /// A session's id can be used again once it is empty, so only those with no foreign leader are ended.
    pub fn end_all(&self) {
        let awaited = lock(&self.awaited);
        let is_ours = |session: &i32| awaited.contains_key(session) || !processes::exists(*session);
        let sessions: Vec<_> = self.sessions.iter().copied().filter(is_ours).collect();
        processes::kill_sessions(&sessions);
    }
}

/// Collects children until none is left. On Linux, orphans are ours too.
fn reap(awaited: &Mutex<HashMap<i32, File>>) {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    while let id @ 1.. = unsafe { libc::waitpid(-1, &mut status, 0) } {
        if let Some(mut pipe) = lock(awaited).remove(&id) {
            let report = [&status.to_le_bytes()[..], &[processes::exists(-id).into()]].concat();
            pipe.write_all(&report).ok();
        }
    }
}
