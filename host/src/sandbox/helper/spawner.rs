//! Starts shells from a confined thread, and reports how each ends. Starting bash takes longer than the rest of a step,
//! so the next shell is started ahead, and waits for its command.

use std::collections::HashMap;
use std::io::{PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, wait};

use super::launch::{ShellSpec, WaitingShell};
use super::processes;
use crate::conversation::lock;

type LiveShells = Mutex<HashMap<Pid, LiveShell>>;

struct LiveShell {
    /// Its exit status goes here.
    status: PipeWriter,
    has_command: bool,
}

pub struct Spawner {
    orders: Sender<ShellSpec>,
    started: Receiver<Result<WaitingShell>>,
    live: Arc<LiveShells>,
    /// Whether a shell has been ordered ahead, and has yet to be taken from `started`.
    has_spare: bool,
    pub wants_spare: bool,
    sessions: Vec<Pid>,
}

impl Spawner {
    /// Gives what `confine` gave, once it has run on the thread that starts shells.
    pub fn start<T: Send + 'static>(confine: impl FnOnce() -> Result<T> + Send + 'static) -> Result<(Self, T)> {
        let live = Arc::new(LiveShells::default());
        let wake_reaper = start_reaper(live.clone())?;
        let (orders, specs) = channel();
        let (report, started) = channel();
        let (confined, outcome) = channel();
        let spawned = live.clone();
        thread::Builder::new().spawn(move || {
            // Sending fails only when the helper is ending.
            confined.send(confine()).ok();
            for spec in specs {
                report.send(start_shell(spec, &spawned)).ok();
                wake_reaper.send(()).ok();
            }
        })?;
        Ok((
            Spawner { orders, started, live, has_spare: false, wants_spare: true, sessions: Vec::new() },
            outcome.recv()??,
        ))
    }

    /// Gives the shell's process id, which is also that of its session, and the pipes for its output, its final directory
    /// and its exit status.
    pub fn run(&mut self, command: &str, spec: ShellSpec) -> Result<(Pid, [OwnedFd; 3])> {
        let shell = match self.take_spare(&spec) {
            Some(spare) => spare,
            None => {
                self.orders.send(spec.clone())?;
                self.started.recv()?.context("cannot start bash")?
            }
        };
        let session = shell.id;
        if let Some(live) = lock(&self.live).get_mut(&session) {
            live.has_command = true;
        }
        self.sessions.push(session);
        let pipes = shell.run(command)?;
        // bash runs that file as it starts, and must not do so early or for nothing.
        self.has_spare = self.wants_spare && std::env::var_os("BASH_ENV").is_none() && self.orders.send(spec).is_ok();
        Ok((session, pipes))
    }

    /// A spare that does not fit ends when it is dropped.
    fn take_spare(&mut self, spec: &ShellSpec) -> Option<WaitingShell> {
        if !std::mem::take(&mut self.has_spare) {
            return None;
        }
        let spare = self.started.recv().ok()?.ok()?;
        (spare.fits(spec) && lock(&self.live).contains_key(&spare.id)).then_some(spare)
    }

    /// Whether any process that a command started is still there. It must be asked on the main thread.
    pub fn has_processes(&self) -> bool {
        // The shells come first, as one that ends meanwhile has handed us its children by then.
        lock(&self.live).values().any(|shell| shell.has_command) || processes::has_adopted_children()
    }

    /// A session's id can be used again once it is empty, so only those with no foreign leader are ended.
    pub fn end_all(&self) {
        let live = lock(&self.live);
        let is_ours = |session: &Pid| live.contains_key(session) || !processes::exists(*session);
        let sessions: Vec<_> = self.sessions.iter().copied().filter(is_ours).collect();
        for (session, _) in live.iter().filter(|(_, shell)| shell.has_command) {
            processes::signal_job(*session, Signal::KILL);
        }
        processes::kill_sessions(&sessions);
    }
}

fn start_shell(spec: ShellSpec, live: &LiveShells) -> Result<WaitingShell> {
    // This is held throughout, so that a shell which exits at once is still found by the reaper.
    let mut live = lock(live);
    let (shell, status) = WaitingShell::start(spec)?;
    live.insert(shell.id, LiveShell { status, has_command: false });
    Ok(shell)
}

/// Starts the thread that collects children. It must be woken whenever there may be a new one.
fn start_reaper(live: Arc<LiveShells>) -> Result<Sender<()>> {
    let (waker, wakes) = channel();
    thread::Builder::new().spawn(move || {
        for () in wakes {
            reap(&live);
        }
    })?;
    Ok(waker)
}

/// Collects children until none is left. On Linux, orphans are ours too.
fn reap(live: &LiveShells) {
    while let Ok(Some((id, status))) = wait(WaitOptions::empty()) {
        if let Some(mut shell) = lock(live).remove(&id) {
            let report = [&status.as_raw().to_le_bytes()[..], &[processes::group_exists(id).into()]].concat();
            // Nobody reads the status of a spare.
            shell.status.write_all(&report).ok();
        }
    }
}
