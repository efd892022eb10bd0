//! Our handle on a helper process. Confinement is set up once, in the helper, and every command
//! inherits it. When we end, however that happens, the helper ends all that it started.

use std::io::PipeReader;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitOptions, waitpgid};
use serde::de::DeserializeOwned;

use super::guards::Guards;
use super::layout::Layout;
use super::protocol::{self, HELPER_ARGUMENT, HelperReply, HelperRequest, HelperSetup};
use super::{Tier, seatbelt};
use crate::conversation::lock;
use crate::log::OrLog;

/// The helper answers at once, so this passes only if it has been stopped.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Runner {
    pub tier: Tier,
    /// `None` for the runner of approved commands, which get the user's whole environment.
    pub layout: Option<Layout>,
    /// Whether sockets of outside programs can be kept out of reach inside readable folders.
    pub hides_sockets: bool,
    socket: Mutex<UnixStream>,
    broken: AtomicBool,
    /// The helper's process group. The helper itself may be the second process in it.
    group: Pid,
}

pub struct StartedCommand {
    pub session: i32,
    pub output: PipeReader,
    /// The shell writes its final directory here.
    pub report: PipeReader,
    /// The helper writes the shell's exit status here.
    pub status: PipeReader,
}

pub fn own_binary() -> std::io::Result<PathBuf> {
    // This name holds even if an upgrade has replaced the file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

impl Runner {
    pub fn start(tier: Tier, layout: Option<Layout>) -> Result<Runner> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        let program = own_binary()?;
        let mut command = match &layout {
            Some(layout) if cfg!(target_os = "macos") && tier == Tier::Full => seatbelt::command(layout, &program),
            _ => Command::new(program),
        };
        if let Some(layout) = &layout {
            let temporary = if tier.has_own_network() { Path::new("/tmp") } else { &layout.scratch };
            command.env_clear().envs(layout.environment((tier != Tier::Off).then_some(temporary)));
        }
        command.arg0("context").arg(HELPER_ARGUMENT).process_group(0);
        let helper = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        drop(command);
        let group = Pid::from_child(&helper.context("cannot start the process that runs commands")?);
        let setup = HelperSetup { tier, layout: layout.clone().unwrap_or_default() };
        let mut runner =
            Runner { tier, layout, hides_sockets: false, socket: Mutex::new(ours), broken: false.into(), group };
        runner.hides_sockets = runner.exchange(&setup)?.0;
        Ok(runner)
    }

    pub fn ask<T: DeserializeOwned>(&self, request: HelperRequest<&Guards>) -> Result<(T, Vec<OwnedFd>)> {
        self.exchange(&request)
    }

    /// Gives `None` if the directory is not there.
    pub fn run(&self, command: &str, directory: PathBuf, guards: &Guards) -> Result<Option<StartedCommand>> {
        let (session, pipes) = self.ask(HelperRequest::Run { command: command.into(), directory, guards })?;
        let Some(session) = session else { return Ok(None) };
        let pipes: [OwnedFd; 3] = pipes.try_into().ok().context("too many files are open")?;
        let [output, report, status] = pipes.map(PipeReader::from);
        Ok(Some(StartedCommand { session, output, report, status }))
    }

    /// Whether any process that a command started is still there.
    pub fn has_processes(&self) -> bool {
        self.ask(HelperRequest::HasProcesses).is_ok_and(|(has_any, _)| has_any)
    }

    pub fn is_broken(&self) -> bool {
        // With no events asked for, only a hang-up is reported.
        let socket = lock(&self.socket);
        let hang_ups = poll(&mut [PollFd::new(&*socket, PollFlags::empty())], Some(&Timespec::default()));
        self.broken.load(Ordering::Relaxed) || matches!(hang_ups, Ok(1..))
    }

    /// Ends the helper and every process of its commands.
    pub fn close(&self) {
        self.broken.store(true, Ordering::Relaxed);
        lock(&self.socket).shutdown(std::net::Shutdown::Both).ok();
    }

    fn exchange<T: DeserializeOwned>(&self, message: &impl serde::Serialize) -> Result<(T, Vec<OwnedFd>)> {
        let socket = lock(&self.socket);
        let reply = protocol::send(&socket, message, &[]).and_then(|()| protocol::receive::<HelperReply<T>>(&socket));
        drop(socket);
        let (answer, descriptors) =
            reply.inspect_err(|_| self.close()).context("the process that runs commands has ended. Try again")?;
        Ok((answer.map_err(|reason| anyhow!(reason))?, descriptors))
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.close();
        let group = self.group;
        // Another thread waits, as taking a sandbox down can take a while.
        let reap = move || while waitpgid(group, WaitOptions::empty()).is_ok() {};
        std::thread::Builder::new().spawn(reap).or_log("reaping the sandbox's helper");
    }
}
