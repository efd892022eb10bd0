//! Gives commands their own servers, the proxy and terminals where they have no namespaces. Landlock forbids them all
//! TCP, as it cannot tell addresses apart. seccomp hands their calls to this thread, which makes the allowed ones for
//! them. It acts on its own copy of each address, so a command cannot swap that after the check.

use std::collections::HashSet;
use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;
use rustix::net::{self, Shutdown, sockopt};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};
use rustix::pty::{self, OpenptFlags};

use super::{checked, processes};
use crate::conversation::lock;
use crate::sandbox::Blocked;
use crate::sandbox::listeners::listeners;

/// This is the size of the address of an IPv6 socket.
const ADDRESS_BYTES: usize = 28;

pub struct Supervisor {
    proxy: SocketAddr,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The inode of each socket that a command has listened on.
    own_sockets: HashSet<u64>,
    /// The ports of other servers that commands may reach.
    open_ports: Vec<u16>,
    blocked: Blocked,
}

enum Outcome {
    Returned(Result<i64, Errno>),
    /// The call goes on to the kernel, where Landlock judges it.
    Passed,
}

/// A call that waits for its outcome.
struct Call<'a> {
    notifications: &'a OwnedFd,
    request: libc::seccomp_notif,
}

/// A container's own filter may forbid taking a copy of a process's socket.
pub fn is_possible() -> bool {
    let own = process::pidfd_open(process::getpid(), PidfdFlags::empty());
    own.and_then(|own| process::pidfd_getfd(own, 0, PidfdGetfdFlags::empty())).is_ok()
}

impl Supervisor {
    /// It must be called on a thread that is not confined.
    pub fn start(notifications: OwnedFd, proxy: SocketAddr) -> std::io::Result<Arc<Supervisor>> {
        let supervisor = Arc::new(Supervisor { proxy, state: Mutex::default() });
        let shared = supervisor.clone();
        std::thread::Builder::new().spawn(move || shared.serve(&notifications))?;
        Ok(supervisor)
    }

    pub fn open_ports(&self, ports: Vec<u16>) {
        lock(&self.state).open_ports = ports;
    }

    pub fn take_blocked(&self) -> Blocked {
        std::mem::take(&mut lock(&self.state).blocked)
    }

    fn serve(&self, notifications: &OwnedFd) {
        loop {
            let call = match Call::receive(notifications) {
                Ok(call) => call,
                // The caller has died meanwhile.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => continue,
                Err(_) => return,
            };
            let outcome = match (i64::from(call.request.data.nr), call.address()) {
                (libc::SYS_listen, _) => Outcome::Returned(self.listen(&call).map(|()| 0)),
                (libc::SYS_ioctl, _) => Outcome::Returned(open_terminal(&call)),
                (libc::SYS_bind, Some(address)) => Outcome::Returned(bind(&call, address).map(|()| 0)),
                (libc::SYS_connect, Some(address)) => Outcome::Returned(self.connect(&call, address).map(|()| 0)),
                _ => Outcome::Passed,
            };
            call.respond(outcome);
        }
    }

    fn connect(&self, call: &Call, address: SocketAddr) -> Result<(), Errno> {
        let mut state = lock(&self.state);
        if !is_local(address.ip()) {
            state.blocked.outward = true;
            return Err(Errno::NETUNREACH);
        }
        if address != self.proxy && !state.open_ports.contains(&address.port()) {
            let mut servers = listeners();
            servers.retain(|server| server.port == address.port());
            if servers.is_empty() || !servers.iter().all(|server| state.own_sockets.contains(&server.socket)) {
                state.blocked.local = true;
                return Err(Errno::CONNREFUSED);
            }
        }
        drop(state);
        net::connect(call.descriptor()?, &address)
    }

    /// A socket that was never bound would listen on every interface.
    fn listen(&self, call: &Call) -> Result<(), Errno> {
        let socket = call.descriptor()?;
        let own_address = || net::getsockname(&socket).ok().and_then(|address| SocketAddr::try_from(address).ok());
        if let Some(address) = own_address().filter(|address| address.ip().is_unspecified()) {
            net::bind(&socket, &on_loopback(&socket, address))?;
        }
        net::listen(&socket, call.request.data.args[1] as i32)?;
        if own_address().is_some_and(|address| !address.ip().to_canonical().is_loopback()) {
            net::shutdown(&socket, Shutdown::Both)?;
            return Err(Errno::ACCESS);
        }
        lock(&self.state).own_sockets.insert(rustix::fs::fstat(&socket)?.st_ino);
        Ok(())
    }
}

fn bind(call: &Call, address: SocketAddr) -> Result<(), Errno> {
    if !is_local(address.ip()) {
        return Err(Errno::ADDRNOTAVAIL);
    }
    let socket = call.descriptor()?;
    net::bind(&socket, &on_loopback(&socket, address))
}

fn is_local(address: IpAddr) -> bool {
    address.to_canonical().is_loopback() || address.to_canonical().is_unspecified()
}

/// A server that asks for every interface gets the loopback alone.
fn on_loopback(socket: &OwnedFd, mut address: SocketAddr) -> SocketAddr {
    if address.ip().to_canonical().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) if sockopt::ipv6_v6only(socket) == Ok(true) => Ipv6Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
        });
    }
    address
}

/// Opens the other end of a terminal that the command has made. The right to open those by name would include the
/// user's own terminals.
fn open_terminal(call: &Call) -> Result<i64, Errno> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = pty::ioctl_tiocgptpeer(call.descriptor()?, flags)?;
    let addition = libc::seccomp_notif_addfd {
        id: call.request.id,
        flags: 0,
        srcfd: terminal.as_raw_fd() as u32,
        newfd: 0,
        newfd_flags: (call.request.data.args[2] as i32 & libc::O_CLOEXEC) as u32,
    };
    // SAFETY: the structure is the one that this request takes, and it outlives the call.
    let number = unsafe { libc::ioctl(call.notifications.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &addition) };
    checked(number).map(i64::from).map_err(|_| Errno::MFILE)
}

impl Call<'_> {
    fn receive(notifications: &OwnedFd) -> std::io::Result<Call<'_>> {
        // SAFETY: the kernel wants all zeroes here, and fills in a structure of this type.
        unsafe {
            let mut request: libc::seccomp_notif = std::mem::zeroed();
            checked(libc::ioctl(notifications.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request))?;
            Ok(Call { notifications, request })
        }
    }

    fn respond(&self, outcome: Outcome) {
        let mut response = libc::seccomp_notif_resp { id: self.request.id, val: 0, error: 0, flags: 0 };
        match outcome {
            Outcome::Returned(Ok(value)) => response.val = value,
            Outcome::Returned(Err(error)) => response.error = -error.raw_os_error(),
            Outcome::Passed => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        }
        // SAFETY: the structure is the one that this request takes. It fails only if the caller has died.
        unsafe { libc::ioctl(self.notifications.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// A copy of the descriptor that is the call's first argument.
    fn descriptor(&self) -> Result<OwnedFd, Errno> {
        let caller = self.process().ok_or(Errno::SRCH)?;
        let handle = process::pidfd_open(caller, PidfdFlags::empty())?;
        // If the caller still waits, its id has not passed to another process.
        // SAFETY: the kernel only reads the id.
        let validity = unsafe {
            libc::ioctl(self.notifications.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &self.request.id)
        };
        checked(validity).map_err(|_| Errno::SRCH)?;
        process::pidfd_getfd(handle.as_fd(), self.request.data.args[0] as i32, PidfdGetfdFlags::empty())
    }

    /// The request names a thread.
    fn process(&self) -> Option<Pid> {
        let status = std::fs::read(format!("/proc/{}/status", self.request.pid)).ok()?;
        let status = String::from_utf8_lossy(&status);
        processes::parse_id(status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim())
    }

    /// The Internet address that the second and third arguments give, if they give one.
    fn address(&self) -> Option<SocketAddr> {
        let [_, pointer, length, ..] = self.request.data.args;
        let mut bytes = [0; ADDRESS_BYTES];
        let memory = File::open(format!("/proc/{}/mem", self.request.pid)).ok()?;
        memory.read_exact_at(&mut bytes[..ADDRESS_BYTES.min(length as u32 as usize)], pointer).ok()?;
        let port = u16::from_be_bytes([bytes[2], bytes[3]]);
        match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
            libc::AF_INET => Some((<[u8; 4]>::try_from(&bytes[4..8]).ok()?, port).into()),
            libc::AF_INET6 => {
                let address = Ipv6Addr::from(<[u8; 16]>::try_from(&bytes[8..24]).ok()?);
                Some(SocketAddrV6::new(address, port, 0, 0).into())
            }
            _ => None,
        }
    }
}
