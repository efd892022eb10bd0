//! The helper process. It confines itself once, then starts a bash for each request.
//!
//! The main thread keeps the right to mount, which it needs to guard paths before each command.
//! Commands are started from another thread, which has given up everything, and they inherit that.

#[cfg(target_os = "linux")]
mod guarding;
mod launch;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
pub mod processes;
#[cfg(target_os = "linux")]
mod restrict;
mod spawner;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use anyhow::{Context, Result};
use launch::ShellSpec;
pub use launch::WRAPPER;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use spawner::Spawner;

use super::protocol::{self, HelperReply, HelperRequest, HelperSetup};

struct Helper {
    spawner: Spawner,
    /// Whether the Unix sockets of outside programs are out of reach wherever they lie.
    hides_sockets: bool,
    /// This is `None` without a mount namespace.
    #[cfg(target_os = "linux")]
    guarding: Option<guarding::Guarding>,
}

pub fn main() -> ExitCode {
    // Our parent has made standard input a socket.
    let Ok(socket) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else { return ExitCode::FAILURE };
    let Ok((setup, _)) = protocol::receive::<HelperSetup>(&socket) else { return ExitCode::FAILURE };
    let prepared = prepare(&setup);
    processes::adopt_orphans();
    let answer: HelperReply<bool> =
        prepared.as_ref().map(|helper| helper.hides_sockets).map_err(|error| format!("{error:#}"));
    let (Ok(()), Ok(mut helper)) = (protocol::send(&socket, &answer, &[]), prepared) else {
        return ExitCode::FAILURE;
    };
    while let Ok((request, _)) = protocol::receive(&socket) {
        let (answer, descriptors) = match serve(request, &mut helper) {
            Ok((value, descriptors)) => (Ok(value), descriptors),
            Err(error) => (Err(format!("{error:#}")), Vec::new()),
        };
        // If our parent has gone, the next read ends the loop.
        protocol::send(&socket, &answer, &descriptors.iter().map(AsFd::as_fd).collect::<Vec<_>>()).ok();
    }
    helper.spawner.end_all();
    ExitCode::SUCCESS
}

#[cfg(target_os = "linux")]
fn prepare(setup: &HelperSetup) -> Result<Helper> {
    let mut guarding = None;
    if setup.tier.has_own_network() {
        namespaces::enter()?;
        guarding = Some(guarding::Guarding::new(mounts::build(&setup.layout)?));
    }
    let tier = setup.tier;
    let layout = setup.layout.clone();
    let (spawner, hides_sockets) = Spawner::start(move || restrict::this_thread(tier, &layout))?;
    Ok(Helper { spawner, hides_sockets, guarding })
}

#[cfg(not(target_os = "linux"))]
fn prepare(setup: &HelperSetup) -> Result<Helper> {
    anyhow::ensure!(setup.tier != super::Tier::Landlock, "Landlock is a part of Linux");
    let (spawner, hides_sockets) = Spawner::start(|| Ok(true))?;
    Ok(Helper { spawner, hides_sockets })
}

fn serve(request: HelperRequest, helper: &mut Helper) -> Result<(Value, Vec<OwnedFd>)> {
    let value = match request {
        HelperRequest::Run { command, directory, guards } => {
            #[cfg(target_os = "linux")]
            if let Some(guarding) = &mut helper.guarding {
                guarding.apply(&guards)?;
            }
            // Nothing runs in a directory that has gone, and the caller is told by a null.
            if !directory.is_dir() {
                return Ok((Value::Null, Vec::new()));
            }
            let (session, pipes) =
                helper.spawner.run(&command, ShellSpec { directory, git_config: guards.git_config })?;
            return Ok((session.as_raw_pid().into(), pipes.into()));
        }
        #[cfg(target_os = "linux")]
        HelperRequest::Opened => {
            let opened = helper.guarding.iter().flat_map(guarding::Guarding::opened);
            opened.map(|path| Value::from(path.to_string_lossy())).collect()
        }
        #[cfg(not(target_os = "linux"))]
        HelperRequest::Opened => json!([]),
        HelperRequest::Signal { session, signal } => {
            processes::signal_session(
                process_id(session)?,
                Signal::from_named_raw(signal).context("that is no signal")?,
            );
            Value::Null
        }
        HelperRequest::List { session } => {
            json!(
                processes::in_session(process_id(session)?)
                    .into_iter()
                    .map(|process| process.command)
                    .collect::<Vec<_>>()
            )
        }
        HelperRequest::HasProcesses => json!(helper.spawner.has_processes()),
        HelperRequest::Socket { ipv6 } => {
            return Ok((Value::Null, vec![socket(if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET })?]));
        }
        HelperRequest::Listening => json!(listening()),
    };
    Ok((value, Vec::new()))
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

fn listening() -> Vec<u16> {
    const LISTEN: &str = "0A";
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| std::fs::read_to_string(table).unwrap_or_default()).concat();
    let port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    tables.lines().filter_map(port).collect()
}
