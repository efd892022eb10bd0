//! Our handle on a helper process. Confinement is set up once, in the helper, and every command
//! inherits it. When we end, however that happens, the helper ends all that it started.

use std::io::PipeReader;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, anyhow};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitOptions, waitpgid};
use serde::de::DeserializeOwned;

use super::guards::Guards;
use super::layout::Layout;
use super::protocol::{self, Abilities, HELPER_ARGUMENT, HelperReply, HelperRequest, HelperSetup};
use super::storage::{self, Storage};
use super::{Tier, seatbelt};
use crate::conversation::lock;
use crate::log::OrLog;
use crate::net;

/// The helper answers at once, so this passes only if it has been stopped.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Runner {
    pub tier: Tier,
    /// `None` for the runner of approved commands, which get the user's whole environment.
    pub layout: Option<Layout>,
    pub abilities: Abilities,
    /// What commands see as the home folder, if that is not the user's.
    pub own_home: Option<PathBuf>,
    proxy_listener: Mutex<Option<TcpListener>>,
    storage: Mutex<Option<Storage>>,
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

fn claim_storage(layout: &Layout) -> Result<Storage> {
    let storage = Storage::claim(&layout.storage)?;
    storage.write_copies(&layout.settings_copies).context("cannot copy your package managers' settings")?;
    Ok(storage)
}

impl Runner {
    /// Commands of the new sandbox share the network of `peer`. They also see its processes, unless that would give them
    /// a way into a project that they may only read.
    pub fn start(tier: Tier, layout: Option<Layout>, peer: Option<&Runner>) -> Result<Runner> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        let program = crate::sys::processes::own_binary()?;
        let storage = layout.as_ref().filter(|_| tier != Tier::Off).map(claim_storage).transpose()?;
        let folder = storage.as_ref().map(|storage| storage.folder.clone()).unwrap_or_default();
        let mut command = match &layout {
            Some(layout) if cfg!(target_os = "macos") && tier == Tier::Full => {
                seatbelt::command(layout, &storage::home_in(&folder), &program)
            }
            _ => Command::new(program),
        };
        if let Some(layout) = &layout {
            command.env_clear().envs(layout.environment(tier, &folder));
        }
        command.arg0("context").arg(HELPER_ARGUMENT).process_group(0);
        let helper = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        drop(command);
        let mut runner = Runner {
            group: Pid::from_child(&helper.context("cannot start the process that runs commands")?),
            tier,
            layout,
            abilities: Abilities::default(),
            own_home: tier.has_own_network().then(|| storage::home_in(&folder)),
            proxy_listener: Mutex::default(),
            storage: Mutex::new(storage),
            socket: Mutex::new(ours),
            broken: false.into(),
        };
        let mut namespaces = Vec::new();
        if let Some(peer) = peer.filter(|_| tier.has_own_network()) {
            namespaces = peer.ask::<()>(HelperRequest::Namespaces)?.1;
            if runner.is_read_only() || peer.is_read_only() {
                namespaces.pop();
            }
        }
        let layout = runner.layout.clone().unwrap_or_default();
        let setup = HelperSetup { tier, layout, storage: folder, has_upstream: net::proxy::has_upstream() };
        let (abilities, mut sockets) = runner.exchange(&setup, &namespaces)?;
        runner.abilities = abilities;
        runner.proxy_listener = Mutex::new(sockets.pop().map(TcpListener::from));
        Ok(runner)
    }

    pub fn is_read_only(&self) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.is_read_only)
    }

    /// Gives, once, the socket on which commands expect a proxy.
    pub fn take_proxy_listener(&self) -> Option<TcpListener> {
        lock(&self.proxy_listener).take()
    }

    pub fn ask<T: DeserializeOwned>(&self, request: HelperRequest<&Guards>) -> Result<(T, Vec<OwnedFd>)> {
        self.exchange(&request, &[])
    }

    /// Gives `None` if the directory is not there.
    pub fn run(
        &self,
        command: &str,
        directory: PathBuf,
        variables: Vec<(String, String)>,
        guards: &Guards,
    ) -> Result<Option<StartedCommand>> {
        let (session, pipes) =
            self.ask(HelperRequest::Run { command: command.into(), directory, variables, guards })?;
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
        lock(&self.storage).take();
    }

    fn exchange<T: DeserializeOwned>(
        &self,
        message: &impl serde::Serialize,
        attached: &[OwnedFd],
    ) -> Result<(T, Vec<OwnedFd>)> {
        let attached: Vec<_> = attached.iter().map(AsFd::as_fd).collect();
        let socket = lock(&self.socket);
        let reply =
            protocol::send(&socket, message, &attached).and_then(|()| protocol::receive::<HelperReply<T>>(&socket));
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
