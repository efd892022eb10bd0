//! Runs commands in bash. Each gets a fresh shell, and only the working directory carries over.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::capture::Capture;
use super::processes;

/// Reads the command from stdin, where `pkill -f` cannot match it. Moves the pipe that we pass as
/// stderr to a descriptor that commands will not use, and reports the final directory there, between NULs.
const WRAPPER: &str = r#"IFS= read -rd '' context_command; exec 217>&2 2>&1 </dev/null; context_report() { { local s=$?; printf '\0%s\0' "$PWD" >&217; return $s; } 2>/dev/null; }; trap '{ context_report; } 2>/dev/null' EXIT; eval "$context_command"; { context_report; } 2>/dev/null"#;
const MAX_COMMAND_BYTES: usize = 500_000;
/// Nobody is there to type or to page, so programs that would wait for it are replaced.
const UNATTENDED: [(&str, &str); 8] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("TERM", "dumb"),
];

/// Dropping it ends everything that its commands left running.
pub struct Shell {
    root: PathBuf,
    directory: Mutex<PathBuf>,
    running: Mutex<Vec<Arc<Job>>>,
}

/// One command and all that it started.
pub struct Job {
    session: libc::pid_t,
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

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shell {
    pub fn new(root: &Path) -> Self {
        Shell { root: root.into(), directory: Mutex::new(root.into()), running: Mutex::default() }
    }

    /// Starts the next command where `job` ended. Gives the directory if that is a change.
    pub fn follow(&self, job: &Job) -> Option<PathBuf> {
        let ended_in = job.state.borrow().directory.clone()?;
        (std::mem::replace(&mut *lock(&self.directory), ended_in.clone()) != ended_in).then_some(ended_in)
    }

    /// The last lines from the command that is being waited for, if there is one.
    pub fn latest_output(&self, lines: usize) -> String {
        let awaited =
            lock(&self.running).last().filter(|job| job.state.receiver_count() > 0 && job.status().is_none()).cloned();
        awaited.map(|job| lock(&job.output).last_lines(lines)).unwrap_or_default()
    }

    pub fn start(&self, command: &str) -> Result<Arc<Job>> {
        ensure!(!command.contains('\0'), "a command cannot hold a NUL character. Write it as an escape, with printf");
        ensure!(command.len() <= MAX_COMMAND_BYTES, "the command is over {MAX_COMMAND_BYTES} bytes. Put it in a file");
        let mut directory = lock(&self.directory);
        if !directory.is_dir() {
            // Meant for another directory, the command could do harm in this one.
            let gone = std::mem::replace(&mut *directory, self.root.clone());
            anyhow::bail!("{} no longer exists, so nothing ran. The shell is back in the project root", gone.display());
        }
        let ((output, output_end), (report, report_end)) = (io::pipe()?, io::pipe()?);
        let mut bash = Command::new("bash");
        bash.args(["-c", WRAPPER, "bash"]);
        let script = tempfile::tempfile().context("cannot create a temporary file")?;
        script.write_all_at(command.as_bytes(), 0)?;
        bash.current_dir(&*directory).env("PWD", &*directory).envs(UNATTENDED);
        bash.stdin(script).stdout(output_end).stderr(report_end);
        // SAFETY: the function makes one system call, which is safe after a fork.
        let child = unsafe { bash.pre_exec(processes::lead_session) }.spawn().context("cannot start bash")?;
        drop(bash);

        let session = child.id().context("bash has no process id")?.try_into()?;
        let job = Arc::new(Job { session, output: Mutex::default(), state: watch::Sender::default() });
        tokio::spawn(job.clone().supervise(child, Pipe::new(output)?, Pipe::new(report)?));
        let mut running = lock(&self.running);
        running.retain(|job| !job.is_over());
        running.push(job.clone());
        Ok(job)
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        for job in lock(&self.running).iter().filter(|job| !job.is_over()) {
            processes::signal_session(job.session, libc::SIGKILL);
        }
    }
}

impl Job {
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

    /// What has been written since the last call.
    pub fn take_output(&self) -> String {
        std::mem::take(&mut *lock(&self.output)).into_text()
    }

    /// The command line of each process that is still running.
    pub async fn survivors(&self) -> Vec<String> {
        let is_unnamed = |command: &String| command.is_empty() || command.contains(WRAPPER);
        let mut commands = Vec::new();
        // A process that has just been forked needs a moment to become what it will be.
        for _ in 0..10 {
            if self.is_over() {
                return Vec::new();
            }
            commands = processes::in_session(self.session).into_iter().map(|process| process.command).collect();
            if !commands.iter().any(is_unnamed) {
                break;
            }
            sleep(Duration::from_millis(5)).await;
        }
        commands.into_iter().map(|command| if is_unnamed(&command) { "a subshell".into() } else { command }).collect()
    }

    /// Ends every process. The short grace lets programs such as git remove their lock files.
    pub async fn kill(&self) {
        for (signal, grace_ms) in [(libc::SIGTERM, 50), (libc::SIGKILL, 30)] {
            if !self.is_over() {
                processes::signal_session(self.session, signal);
                timeout(Duration::from_millis(grace_ms), self.ended()).await.ok();
            }
        }
    }

    async fn supervise(self: Arc<Self>, mut shell: Child, mut output: Pipe, mut report: Pipe) {
        let collect = |bytes: &[u8]| lock(&self.output).push(bytes);
        let status = loop {
            tokio::select! {
                biased;
                status = shell.wait() => break status.unwrap_or_default(),
                () = output.next(collect), if output.open => {}
            }
        };
        output.drain(collect);
        let mut reported = Vec::new();
        report.drain(|bytes| reported.extend_from_slice(bytes));
        let directory = reported.rsplit(|&byte| byte == 0).nth(1).map(|path| PathBuf::from(OsStr::from_bytes(path)));
        // Descendants inherit both pipes, so closed pipes and an empty group spare us a search.
        let mut over = !output.open && !report.open && !processes::group_exists(self.session);
        self.state.send_replace(State { status: Some(status), directory, over });

        let mut checks = tokio::time::interval(Duration::from_secs(2));
        while !over {
            let check = tokio::select! {
                () = output.next(collect), if output.open => !output.open,
                () = report.next(|_| {}), if report.open => !report.open,
                _ = checks.tick() => true,
            };
            over = check && processes::in_session(self.session).is_empty();
        }
        output.drain(collect);
        self.state.send_modify(|state| state.over = true);
        // A daemon that left the session may still write, and would die of a closed pipe.
        while output.open {
            output.next(collect).await;
        }
    }
}

/// The reading end of a pipe.
struct Pipe {
    receiver: pipe::Receiver,
    buffer: Vec<u8>,
    open: bool,
}

impl Pipe {
    /// A pipe holds at most this much, so reading more would only chase a writer that is still going.
    const MOST_PENDING: usize = 1 << 20;

    fn new(reader: io::PipeReader) -> io::Result<Self> {
        Ok(Pipe { receiver: pipe::Receiver::from_owned_fd(reader.into())?, buffer: vec![0; 64 * 1024], open: true })
    }

    async fn next(&mut self, take: impl FnOnce(&[u8])) {
        match tokio::io::AsyncReadExt::read(&mut self.receiver, &mut self.buffer).await {
            Ok(length @ 1..) => take(&self.buffer[..length]),
            _ => self.open = false,
        }
    }

    /// Takes what is there now. It asks the kernel, as the runtime may not yet know of the data.
    fn drain(&mut self, mut take: impl FnMut(&[u8])) {
        let Ok(mut reader) = self.receiver.as_fd().try_clone_to_owned().map(io::PipeReader::from) else { return };
        let mut taken = 0;
        while self.open && taken <= Self::MOST_PENDING {
            match reader.read(&mut self.buffer) {
                Ok(length @ 1..) => {
                    take(&self.buffer[..length]);
                    taken += length;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                _ => self.open = false,
            }
        }
    }
}
