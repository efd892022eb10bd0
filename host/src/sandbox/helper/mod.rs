//! The helper process. It confines itself once, then starts a bash for each request.
//!
//! The main thread keeps the right to mount, which it needs to guard paths before each command.
//! Commands are started from another thread, which has given up everything, and they inherit that.

#[cfg(target_os = "linux")]
mod guarding;
mod launch;
#[cfg(target_os = "linux")]
mod mount_plan;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
mod network;
pub mod processes;
pub mod protocol;
#[cfg(target_os = "linux")]
mod restrict;
mod spawner;
#[cfg(target_os = "linux")]
mod supervisor;
#[cfg(target_os = "linux")]
mod system_calls;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use launch::ShellSpec;
pub use launch::WRAPPER;
use network::FailureCounts;
use protocol::{HelperReply, HelperRequest, HelperSetup};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use spawner::Spawner;

use super::listeners::listeners;
use super::{Abilities, Blocked, Guards, Tier};

struct Helper {
    spawner: Spawner,
    tier: Tier,
    abilities: Abilities,
    /// The variables that lead commands to the proxy.
    proxy_variables: Vec<(String, String)>,
    /// This is set if git's own settings may name the user's proxy.
    proxy_for_git: Option<SocketAddr>,
    /// How things stood on the sandbox's own network when the last command began.
    failures: FailureCounts,
    /// This is `None` without a mount namespace.
    #[cfg(target_os = "linux")]
    guarding: Option<guarding::Guarding>,
    #[cfg(target_os = "linux")]
    supervisor: Option<std::sync::Arc<supervisor::Supervisor>>,
}

pub fn main() -> ExitCode {
    // Our parent has made standard input a socket.
    let Ok(socket) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else { return ExitCode::FAILURE };
    let Ok((setup, namespaces)) = protocol::receive::<HelperSetup>(&socket) else { return ExitCode::FAILURE };
    let (mut helper, proxy) = match prepare(&setup, namespaces) {
        Ok(prepared) => prepared,
        Err(error) => {
            reply(&socket, Err(error));
            return ExitCode::FAILURE;
        }
    };
    processes::adopt_orphans();
    reply(&socket, Ok((json!(helper.abilities), proxy.into_iter().map(OwnedFd::from).collect())));
    while let Ok((request, _)) = protocol::receive(&socket) {
        reply(&socket, helper.serve(request));
    }
    helper.spawner.end_all();
    // A daemon that an approved command has started, such as gpg's agent, is the user's.
    if helper.tier != Tier::Off {
        processes::signal_descendants(Signal::KILL);
    }
    ExitCode::SUCCESS
}

fn reply(socket: &UnixStream, result: Result<(Value, Vec<OwnedFd>)>) {
    let (answer, descriptors): (HelperReply<Value>, _) = match result {
        Ok((value, descriptors)) => (Ok(value), descriptors),
        Err(error) => (Err(format!("{error:#}")), Vec::new()),
    };
    // If our parent has gone, the next read ends the loop.
    protocol::send(socket, &answer, &descriptors.iter().map(AsFd::as_fd).collect::<Vec<_>>()).ok();
}

/// Also gives the socket on which commands expect a proxy.
#[cfg(target_os = "linux")]
fn prepare(setup: &HelperSetup, namespaces: Vec<OwnedFd>) -> Result<(Helper, Option<TcpListener>)> {
    let tier = setup.tier;
    let mut guarding = None;
    if tier.has_own_network() {
        namespaces::enter(namespaces)?;
        guarding = Some(guarding::Guarding::new(mounts::build(&setup.layout, &setup.storage)?));
    }
    let layout = setup.layout.clone();
    let own_home = super::storage::home_in(&setup.storage);
    let wants_spare = !layout.is_one_of_many;
    let (mut spawner, restricted) = Spawner::start(move || restrict::this_thread(tier, &layout, &own_home))?;
    spawner.wants_spare = wants_spare;
    let has_network = tier.has_own_network() || restricted.notifications.is_some();
    let proxy = has_network.then(|| TcpListener::bind((super::listeners::PROXY_ADDRESS, 0))).transpose()?;
    let address = proxy.as_ref().map(TcpListener::local_addr).transpose()?;
    let supervised = restricted.notifications.zip(address);
    let helper = Helper {
        spawner,
        tier,
        abilities: Abilities { hides_sockets: restricted.hides_sockets, has_network },
        proxy_variables: address.map(|proxy| network::proxy_variables(proxy, setup.has_upstream)).unwrap_or_default(),
        proxy_for_git: address.filter(|_| setup.has_upstream),
        failures: FailureCounts::default(),
        guarding,
        supervisor: supervised.map(|(calls, proxy)| supervisor::Supervisor::start(calls, proxy)).transpose()?,
    };
    Ok((helper, proxy))
}

#[cfg(not(target_os = "linux"))]
fn prepare(setup: &HelperSetup, _: Vec<OwnedFd>) -> Result<(Helper, Option<TcpListener>)> {
    anyhow::ensure!(setup.tier != Tier::Landlock, "Landlock is a part of Linux");
    let helper = Helper {
        spawner: Spawner::start(|| Ok(()))?.0,
        tier: setup.tier,
        abilities: Abilities { hides_sockets: true, has_network: setup.proxy.is_some() },
        proxy_variables: setup
            .proxy
            .map(|proxy| network::proxy_variables(proxy, setup.has_upstream))
            .unwrap_or_default(),
        proxy_for_git: setup.proxy.filter(|_| setup.has_upstream),
        failures: FailureCounts::default(),
    };
    Ok((helper, None))
}

impl Helper {
    fn serve(&mut self, request: HelperRequest) -> Result<(Value, Vec<OwnedFd>)> {
        let value = match request {
            HelperRequest::Run { command, directory, variables, guards } => {
                return self.run(&command, directory, variables, guards);
            }
            HelperRequest::Guard(guards) => {
                self.guard(&guards)?;
                Value::Null
            }
            HelperRequest::Opened => json!(self.opened()),
            HelperRequest::Signal { session, signal } => {
                let signal = Signal::from_named_raw(signal).context("that is no signal")?;
                processes::signal_job(process_id(session)?, signal);
                Value::Null
            }
            HelperRequest::List { session } => {
                processes::in_session(process_id(session)?).into_iter().map(|process| process.command).collect()
            }
            HelperRequest::HasProcesses => json!(self.spawner.has_processes()),
            HelperRequest::Socket { ipv6 } => {
                let family = if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
                return Ok((Value::Null, vec![socket(family)?]));
            }
            HelperRequest::Listening => json!(self.listening()),
            HelperRequest::OpenPorts(ports) => {
                self.open_ports(ports);
                Value::Null
            }
            HelperRequest::Blocked => json!(self.blocked()),
            HelperRequest::Namespaces => {
                let open = |name| std::fs::File::open(format!("/proc/self/ns/{name}")).map(OwnedFd::from);
                let namespaces = ["user", "net", "ipc", "pid"].into_iter().map(open).collect::<io::Result<_>>()?;
                return Ok((Value::Null, namespaces));
            }
        };
        Ok((value, Vec::new()))
    }

    fn run(
        &mut self,
        command: &str,
        directory: PathBuf,
        variables: Vec<(String, String)>,
        guards: Guards,
    ) -> Result<(Value, Vec<OwnedFd>)> {
        self.guard(&guards)?;
        // Nothing runs in a directory that has gone, and the caller is told by a null.
        if !directory.is_dir() {
            return Ok((Value::Null, Vec::new()));
        }
        // What earlier commands ran into is no longer of interest.
        self.blocked();
        let mut git_config = guards.git_config;
        git_config.extend(self.proxy_for_git.map(|proxy| ("http.proxy".into(), format!("http://{proxy}"))));
        let spec = ShellSpec { directory, git_config, variables: [variables, self.proxy_variables.clone()].concat() };
        let (session, pipes) = self.spawner.run(command, spec)?;
        Ok((session.as_raw_pid().into(), pipes.into()))
    }

    /// On a network that is shared with the user, only our own processes' servers count.
    fn listening(&self) -> Vec<u16> {
        let mut servers = listeners();
        if !self.tier.has_own_network() {
            let own = processes::sockets_of_descendants();
            servers.retain(|server| own.contains(&server.socket));
        }
        servers.iter().map(|server| server.port).collect()
    }

    /// What has been stopped since the last call.
    fn blocked(&mut self) -> Blocked {
        #[cfg(target_os = "linux")]
        if let Some(supervisor) = &self.supervisor {
            return supervisor.take_blocked();
        }
        if !self.tier.has_own_network() {
            // Here nothing is counted. Without a proxy, every connection is stopped.
            return Blocked { outward: self.tier != Tier::Off && !self.abilities.has_network, local: false };
        }
        let earlier = std::mem::replace(&mut self.failures, FailureCounts::read());
        self.failures.since(earlier)
    }
}

#[cfg(target_os = "linux")]
impl Helper {
    fn guard(&mut self, guards: &Guards) -> Result<()> {
        self.guarding.as_mut().map_or(Ok(()), |guarding| guarding.apply(guards))
    }

    fn opened(&self) -> Vec<String> {
        let opened = self.guarding.iter().flat_map(guarding::Guarding::opened);
        opened.map(|path| path.to_string_lossy().into_owned()).collect()
    }

    fn open_ports(&self, ports: Vec<u16>) {
        if let Some(supervisor) = &self.supervisor {
            supervisor.open_ports(ports);
        }
    }
}

/// Seatbelt takes its guards and its ports once, from the layout.
#[cfg(not(target_os = "linux"))]
impl Helper {
    fn guard(&mut self, _: &Guards) -> Result<()> {
        Ok(())
    }

    fn opened(&self) -> Vec<String> {
        Vec::new()
    }

    fn open_ports(&self, _: Vec<u16>) {}
}

/// The result of a C call that gives -1 on failure.
#[cfg(target_os = "linux")]
fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn socket(family: AddressFamily) -> io::Result<OwnedFd> {
    // A spare shell may be starting at this moment, and must not inherit it. Only Linux has such sockets asked for.
    #[cfg(target_os = "linux")]
    let flags = SocketFlags::CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = SocketFlags::empty();
    Ok(rustix::net::socket_with(family, SocketType::STREAM, flags, None)?)
}

fn process_id(number: i32) -> Result<Pid> {
    Pid::from_raw(number.max(0)).context("that is no process")
}
