//! Starts shells from a confined thread, and reports how each ends.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use rustix::process::{Pid, WaitOptions, wait};

use super::launch::{ShellLaunch, environment};
use super::processes;
use crate::conversation::lock;

pub struct Spawner {
    orders: Sender<ShellLaunch>,
    started: Receiver<Result<Pid>>,
    /// Where each running shell's exit status goes.
    awaited: Arc<Mutex<HashMap<Pid, File>>>,
    wake_reaper: Sender<()>,
    sessions: Vec<Pid>,
}

impl Spawner {
    /// Gives what `confine` gave, once it has run on the thread that starts shells.
    pub fn start<T: Send + 'static>(confine: impl FnOnce() -> Result<T> + Send + 'static) -> Result<(Self, T)> {
        let (orders, pending) = channel::<ShellLaunch>();
        let (report, started) = channel();
        let (confined, outcome) = channel();
        thread::Builder::new().spawn(move || {
            confined.send(confine()).ok();
            pending.into_iter().try_for_each(|launch| report.send(launch.start()))
        })?;
        let awaited = Arc::new(Mutex::new(HashMap::new()));
        let (wake_reaper, wakes) = channel();
        let reaping = awaited.clone();
        thread::Builder::new().spawn(move || {
            for () in wakes {
                reap(&reaping);
            }
        })?;
        Ok((Spawner { orders, started, awaited, wake_reaper, sessions: Vec::new() }, outcome.recv()??))
    }

    /// Gives the shell's process id, which is also that of its session.
    pub fn spawn(
        &mut self,
        directory: PathBuf,
        git_config: &BTreeMap<String, String>,
        [script, output, report, status]: [OwnedFd; 4],
    ) -> Result<Pid> {
        let environment = environment(&directory, git_config)?;
        // Held throughout, so that a shell which exits at once is still found by the reaper.
        let mut awaited = lock(&self.awaited);
        self.orders.send(ShellLaunch { directory, environment, streams: [script, output, report] }).ok();
        let session = self.started.recv()?.context("cannot start bash")?;
        awaited.insert(session, status.into());
        self.wake_reaper.send(()).ok();
        self.sessions.push(session);
        Ok(session)
    }

    /// A session's id can be used again once it is empty, so only those with no foreign leader are ended.
    pub fn end_all(&self) {
        let awaited = lock(&self.awaited);
        let is_ours = |session: &Pid| awaited.contains_key(session) || !processes::exists(*session);
        let sessions: Vec<_> = self.sessions.iter().copied().filter(is_ours).collect();
        processes::kill_sessions(&sessions);
    }
}

/// Collects children until none is left. On Linux, orphans are ours too.
fn reap(awaited: &Mutex<HashMap<Pid, File>>) {
    while let Ok(Some((id, status))) = wait(WaitOptions::empty()) {
        if let Some(mut pipe) = lock(awaited).remove(&id) {
            let report = [&status.as_raw().to_le_bytes()[..], &[processes::group_exists(id).into()]].concat();
            pipe.write_all(&report).ok();
        }
    }
}
