//! Carries TCP between the sandbox's own network and the user's loopback. It goes inward for servers that commands
//! start. It goes outward for the ports that the user granted, and for servers that were started outside the sandbox.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::conversation::lock;
use crate::log::OrLog;
use crate::sandbox::{Runner, Tier};

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const BACKLOG: u32 = 128;

/// Dropping it closes its port.
type Relay = AbortOnDropHandle<()>;

#[derive(Default)]
pub struct Ports(Mutex<State>);

#[derive(Default)]
struct State {
    /// They all have the same network.
    sandboxes: Vec<Arc<Runner>>,
    outside: Option<Arc<Runner>>,
    granted: Vec<u16>,
    /// A port that is taken on the other side has no relay, and is tried again.
    inward: HashMap<u16, Relay>,
    outward: HashMap<u16, Relay>,
    /// What sandboxes without a network of their own were last told that they may reach.
    opened: BTreeSet<u16>,
}

impl Ports {
    /// Makes all that a sandboxed command may reach reachable, before it starts.
    pub fn prepare(&self, sandboxes: Vec<Arc<Runner>>, outside: Option<Arc<Runner>>, granted: Vec<u16>) {
        let mut state = lock(&self.0);
        let are_the_same = |(old, new): (&Arc<Runner>, &Arc<Runner>)| Arc::ptr_eq(old, new);
        if state.sandboxes.first().zip(sandboxes.first()).is_none_or(|firsts| !are_the_same(firsts)) {
            // The network may be a new one.
            state.inward.clear();
            state.outward.clear();
        }
        if state.sandboxes.last().zip(sandboxes.last()).is_none_or(|lasts| !are_the_same(lasts)) {
            state.opened.clear();
        }
        state.sandboxes = sandboxes;
        state.outside = outside;
        state.granted = granted;
        state.open_outward();
    }

    /// Opens and closes ports to match the servers that are running now. Gives those of the sandbox's servers that the
    /// user cannot reach, because another program has their port.
    pub fn refresh(&self) -> Vec<u16> {
        let mut state = lock(&self.0);
        state.open_outward();
        state.open_inward()
    }

    /// Whether it is only we who listen on this port of the user's loopback.
    pub fn is_published(&self, port: u16) -> bool {
        lock(&self.0).inward.contains_key(&port)
    }
}

impl State {
    fn own_network(&self) -> Option<Arc<Runner>> {
        self.sandboxes.iter().find(|runner| runner.tier.has_own_network() && !runner.is_broken()).cloned()
    }

    fn open_outward(&mut self) {
        let mut wanted: BTreeSet<_> = self.granted.iter().copied().collect();
        wanted.extend(self.outside.iter().flat_map(|runner| runner.listening()));
        self.outward.retain(|port, _| wanted.contains(port));
        if self.sandboxes.first().is_some_and(|runner| runner.tier == Tier::Landlock) {
            return self.tell_supervisors(wanted);
        }
        // A port that we publish would lead straight back in.
        wanted.retain(|port| !self.outward.contains_key(port) && !self.inward.contains_key(port));
        for port in wanted {
            if let Some(runner) = self.own_network()
                && let Ok(listener) = listen_inside(&runner, port)
            {
                self.outward.insert(port, relay(listener, port, None));
            }
        }
    }

    /// Each knows only its own commands' servers.
    fn tell_supervisors(&mut self, mut ports: BTreeSet<u16>) {
        if self.sandboxes.len() > 1 {
            ports.extend(self.sandboxes.iter().flat_map(|runner| runner.listening()));
        }
        if ports != self.opened {
            for runner in &self.sandboxes {
                runner.open_ports(&ports).or_log("opening ports");
            }
            self.opened = ports;
        }
    }

    fn open_inward(&mut self) -> Vec<u16> {
        let Some(runner) = self.own_network() else { return Vec::new() };
        let mut wanted = runner.listening();
        self.inward.retain(|port, _| wanted.contains(port));
        wanted.retain(|port| !self.inward.contains_key(port) && !self.outward.contains_key(port));
        let mut taken = Vec::new();
        for port in wanted {
            match listen_outside(port) {
                Ok(listener) => drop(self.inward.insert(port, relay(listener, port, Some(runner.clone())))),
                Err(_) => taken.push(port),
            }
        }
        taken
    }
}

fn listen_outside(port: u16) -> Result<TcpListener> {
    let listener = std::net::TcpListener::bind((LOOPBACKS[0], port))?;
    listener.set_nonblocking(true)?;
    Ok(TcpListener::from_std(listener)?)
}

fn listen_inside(runner: &Runner, port: u16) -> Result<TcpListener> {
    let socket = socket_inside(runner, false)?;
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::new(LOOPBACKS[0], port))?;
    Ok(socket.listen(BACKLOG)?)
}

fn socket_inside(runner: &Runner, ipv6: bool) -> Result<TcpSocket> {
    let socket = runner.socket(ipv6)?;
    socket.set_nonblocking(true)?;
    Ok(TcpSocket::from_std_stream(socket))
}

/// Joins each connection to the same port on the other side, which is inside if `inward` is given.
fn relay(listener: TcpListener, port: u16, inward: Option<Arc<Runner>>) -> Relay {
    AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            tokio::spawn(join(near, port, inward.clone()));
        }
    }))
}

async fn join(mut near: TcpStream, port: u16, inward: Option<Arc<Runner>>) -> Result<()> {
    for address in LOOPBACKS.map(|host| SocketAddr::new(host, port)) {
        let far = match &inward {
            Some(runner) => socket_inside(runner, address.is_ipv6())?.connect(address).await,
            None => TcpStream::connect(address).await,
        };
        if let Ok(mut far) = far {
            near.set_nodelay(true).and(far.set_nodelay(true))?;
            copy_bidirectional(&mut near, &mut far).await?;
            break;
        }
    }
    Ok(())
}
