//! One running command: its output, its end, and whatever it leaves behind.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::{Instant, interval_at, sleep, timeout};

use super::capture::Capture;
use super::ports::Ports;
use crate::conversation::lock;
use crate::log::OrLog;
use crate::sandbox::{Guard, Guards, Runner, StartedCommand, StopSignal};
use crate::sys;
use crate::sys::processes::{KILLED, Pipe, exit_status};

/// How often a job that is still running is looked at for new servers, and for its end.
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub struct Job {
    runner: Arc<Runner>,
    ports: Arc<Ports>,
    pub(super) guards: Guards,
    session: i32,
    output: Mutex<Capture>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// Set when the shell has exited and its output has been collected.
    status: Option<ExitStatus>,
    directory: Option<PathBuf>,
    /// No process is left.
    over: bool,
}

impl Job {
    /// Gives `None` if the directory is not there.
    pub(super) fn start(
        runner: Arc<Runner>,
        ports: Arc<Ports>,
        command: &str,
        directory: PathBuf,
        variables: Vec<(String, String)>,
        guards: Guards,
    ) -> Result<Option<Arc<Job>>> {
        let Some(StartedCommand { session, output, report, status }) =
            runner.run(command, directory, variables, &guards)?
        else {
            return Ok(None);
        };
        let job =
            Arc::new(Job { runner, ports, guards, session, output: Mutex::default(), state: watch::Sender::default() });
        tokio::spawn(job.clone().supervise(Pipe::new(status)?, Pipe::new(output)?, Pipe::new(report)?));
        Ok(Some(job))
    }

    pub(super) fn runner(&self) -> &Runner {
        &self.runner
    }

    pub fn last_lines(&self, lines: usize) -> String {
        lock(&self.output).last_lines(lines)
    }

    pub(super) fn final_directory(&self) -> Option<PathBuf> {
        self.state.borrow().directory.clone()
    }

    /// The closed paths whose placeholders it has opened.
    pub(super) fn opened_placeholders(&self) -> Vec<PathBuf> {
        if !self.guards.paths.values().any(Guard::hides) {
            return Vec::new();
        }
        self.runner.opened_placeholders()
    }

    /// Opens the sandbox's servers to the user. Gives the ports that another program has.
    pub fn publish_ports(&self) -> Vec<u16> {
        self.ports.refresh()
    }

    /// Waits for the shell itself, and not for what it left running.
    pub async fn exited(&self) {
        self.state.subscribe().wait_for(|state| state.status.is_some()).await.ok();
    }

    pub async fn ended(&self) {
        self.state.subscribe().wait_for(|state| state.over).await.ok();
    }

    pub fn status(&self) -> Option<ExitStatus> {
        self.state.borrow().status
    }

    pub fn is_over(&self) -> bool {
        self.state.borrow().over
    }

    /// Gives a test of whether all has ended that this job's sandbox started, even a daemon that left its session.
    pub fn watch_all_processes(&self) -> impl Fn() -> bool + Send + use<> {
        let runner = Arc::downgrade(&self.runner);
        move || runner.upgrade().is_none_or(|runner| !runner.has_processes())
    }

    /// What has been written since the last call.
    pub fn take_output(&self) -> Capture {
        std::mem::take(&mut *lock(&self.output))
    }

    /// The command line of each process that is still running.
    pub async fn survivors(&self) -> Vec<String> {
        let mut commands = Vec::new();
        // A process that has just been forked needs a moment to become what it will be.
        for _ in 0..10 {
            if self.is_over() {
                return Vec::new();
            }
            commands = self.runner.processes(self.session);
            if commands.iter().all(Option::is_some) {
                break;
            }
            sleep(Duration::from_millis(5)).await;
        }
        commands.into_iter().map(|command| command.unwrap_or("a subshell".into())).collect()
    }

    /// Ends every process. The short grace lets programs such as git remove their lock files.
    pub async fn kill(&self) {
        // Its id may have passed to another session since.
        if self.is_over() {
            return;
        }
        for (signal, grace_ms) in [(StopSignal::Terminate, 50), (StopSignal::Kill, 30)] {
            // Both are sent even if the session is empty by then, as a process may have left it.
            self.runner.stop(self.session, signal).or_log("signalling a job");
            timeout(Duration::from_millis(grace_ms), self.ended()).await.ok();
        }
    }

    async fn supervise(self: Arc<Self>, mut ending: Pipe, mut output: Pipe, mut report: Pipe) {
        let collect = |bytes: &[u8]| lock(&self.output).push(bytes);
        let mut looks = interval_at(Instant::now() + LOOK_EVERY, LOOK_EVERY);
        let mut told = Vec::new();
        let mut has_looked = false;
        while ending.is_open && told.is_empty() {
            tokio::select! {
                biased;
                () = ending.next(|bytes| told.extend_from_slice(bytes)) => {}
                _ = looks.tick() => {
                    has_looked = true;
                    self.publish_ports();
                }
                () = output.next(collect), if output.is_open => {}
            }
        }
        // With no word from the helper, it has died and taken the command with it.
        let (status, group_exists) =
            told.split_first_chunk().map_or((KILLED, false), |(raw, rest)| (i32::from_le_bytes(*raw), rest == [1]));
        let status = exit_status(status);
        output.drain(collect);
        let mut reported = Vec::new();
        report.drain(|bytes| reported.extend_from_slice(bytes));
        let directory = reported.rsplit(|&byte| byte == 0).nth(1).map(|path| PathBuf::from(sys::path_from_bytes(path)));
        // Descendants inherit both pipes, so closed pipes and an empty group spare us a search.
        let mut over = !output.is_open && !report.is_open && !group_exists;
        self.state.send_replace(State { status: Some(status), directory, over });

        has_looked |= !over;
        looks.reset_immediately();
        while !over {
            let check = tokio::select! {
                () = output.next(collect), if output.is_open => !output.is_open,
                () = report.next(|_| {}), if report.is_open => !report.is_open,
                _ = looks.tick() => {
                    self.publish_ports();
                    true
                }
            };
            over = check && self.runner.processes(self.session).is_empty();
        }
        output.drain(collect);
        if has_looked {
            self.publish_ports();
        }
        self.state.send_modify(|state| state.over = true);
        // A daemon that left the session may still write, and would die of a closed pipe.
        while output.is_open {
            output.next(collect).await;
        }
    }
}
