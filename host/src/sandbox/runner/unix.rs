//! Our handle on a helper process. Confinement is set up once, in the helper, and every command
//! inherits it. When we end, however that happens, the helper ends all that it started.

use std::collections::BTreeSet;
use std::io::PipeReader;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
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
use rustix::process::{Pid, Signal, WaitOptions, waitpgid};
use serde::de::DeserializeOwned;

use super::{Abilities, Blocked, StartedCommand, StopSignal, self_test};
use crate::conversation::lock;
use crate::log::OrLog;
use crate::net;
use crate::sandbox::helper::WRAPPER;
use crate::sandbox::helper::protocol::{self, HelperReply, HelperRequest, HelperSetup};
use crate::sandbox::storage::{self, Storage};
use crate::sandbox::{Guards, Layout, Tier, seatbelt};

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
        let is_seatbelt = cfg!(target_os = "macos") && tier == Tier::Full;
        let listener = is_seatbelt.then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose()?;
        let proxy = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let mut command = match layout.as_ref().zip(proxy) {
            Some((layout, proxy)) => seatbelt::command(layout, &storage::home_in(&folder), &program, proxy.port())?,
            None => Command::new(program),
        };
        if let Some(layout) = &layout {
            command.env_clear().envs(layout.environment(tier, &folder));
        }
        command.arg0("context").arg(protocol::ARGUMENT).process_group(0);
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
        let setup =
            HelperSetup { tier, layout, storage: folder, has_upstream: net::proxy::upstream::has_upstream(), proxy };
        let (abilities, mut sockets) = runner.exchange(&setup, &namespaces)?;
        runner.abilities = abilities;
        runner.proxy_listener = Mutex::new(listener.or(sockets.pop().map(TcpListener::from)));
        // Building a tree of mounts fails loudly. A mere list of rules can be accepted and still be wrong.
        if tier != Tier::Off && !tier.has_own_network() && peer.is_none() {
            self_test::run(&runner, &setup.layout)?;
        }
        Ok(runner)
    }

    pub fn is_read_only(&self) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.is_read_only)
    }

    /// Gives, once, the socket on which commands expect a proxy.
    pub fn take_proxy_listener(&self) -> Option<TcpListener> {
        lock(&self.proxy_listener).take()
    }

    fn ask<T: DeserializeOwned>(&self, request: HelperRequest<&Guards>) -> Result<(T, Vec<OwnedFd>)> {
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

    /// Brings the guards up to date for the commands that are still running.
    pub fn guard(&self, guards: &Guards) -> Result<()> {
        self.ask::<()>(HelperRequest::Guard(guards)).map(drop)
    }

    pub fn stop(&self, session: i32, signal: StopSignal) -> Result<()> {
        let signal = match signal {
            StopSignal::Terminate => Signal::TERM,
            StopSignal::Kill => Signal::KILL,
        };
        self.ask::<()>(HelperRequest::Signal { session, signal: signal.as_raw() }).map(drop)
    }

    /// The command line of each of a command's processes. It is `None` for one that has not yet become a program.
    pub fn processes(&self, session: i32) -> Vec<Option<String>> {
        let lines: Vec<String> = self.ask(HelperRequest::List { session }).unwrap_or_default().0;
        lines.into_iter().map(|line| (!line.is_empty() && !line.contains(WRAPPER)).then_some(line)).collect()
    }

    /// The closed paths whose placeholders have been opened since the last command began.
    pub fn opened_placeholders(&self) -> Vec<PathBuf> {
        self.ask(HelperRequest::Opened).unwrap_or_default().0
    }

    pub fn blocked_connections(&self) -> Blocked {
        self.ask(HelperRequest::Blocked).unwrap_or_default().0
    }

    /// The ports that commands listen on.
    pub fn listening(&self) -> BTreeSet<u16> {
        self.ask(HelperRequest::Listening).unwrap_or_default().0
    }

    /// Lets commands reach these local ports, where they have no network of their own.
    pub fn open_ports(&self, ports: &BTreeSet<u16>) -> Result<()> {
        self.ask::<()>(HelperRequest::OpenPorts(ports.iter().copied().collect())).map(drop)
    }

    /// A socket on the sandbox's own network, which is neither bound nor connected.
    pub fn socket(&self, ipv6: bool) -> Result<TcpStream> {
        let socket = self.ask::<()>(HelperRequest::Socket { ipv6 })?.1.pop();
        Ok(socket.ok_or(std::io::Error::from(std::io::ErrorKind::NotFound))?.into())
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
