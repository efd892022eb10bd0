//! Carries TCP between the sandbox's own network and the user's loopback: inward for servers that
//! commands start, and outward for the ports that the user granted.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::conversation::lock;
use crate::sandbox::{HelperRequest, Runner};

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub struct Ports {
    runner: Arc<Runner>,
    /// Dropping a guard closes its port. A port that is taken outside has none, and is tried again.
    published: Mutex<HashMap<u16, DropGuard>>,
    granted: HashMap<u16, DropGuard>,
}

impl Ports {
    pub fn new(runner: Arc<Runner>) -> Result<Self> {
        let mut granted = HashMap::new();
        for &port in runner.layout.iter().filter(|_| runner.tier.has_own_network()).flat_map(|layout| &layout.ports) {
            let listener = socket_inside(&runner, false)?;
            if listener.bind(SocketAddr::new(LOOPBACKS[0], port)).is_ok() {
                granted.insert(port, relay(listener.listen(128)?, port, None));
            }
        }
        Ok(Ports { runner, published: Mutex::default(), granted })
    }

    /// Opens and closes ports on the user's loopback to match the servers inside. Gives those
    /// that another program holds.
    pub fn publish(&self) -> Vec<u16> {
        if !self.runner.tier.has_own_network() {
            return Vec::new();
        }
        let mut wanted: Vec<u16> = self.runner.ask(HelperRequest::Listening).unwrap_or_default().0;
        let mut published = lock(&self.published);
        published.retain(|port, _| wanted.contains(port));
        wanted.retain(|&port| {
            if published.contains_key(&port) || self.granted.contains_key(&port) {
                return false;
            }
            let listener = std::net::TcpListener::bind((LOOPBACKS[0], port));
            let listener =
                listener.and_then(|listener| listener.set_nonblocking(true).and(TcpListener::from_std(listener)));
            listener.map(|listener| published.insert(port, relay(listener, port, Some(self.runner.clone())))).is_err()
        });
        wanted
    }
}

fn socket_inside(runner: &Runner, ipv6: bool) -> Result<TcpSocket> {
    let socket = runner.ask::<()>(HelperRequest::Socket { ipv6 })?.1.pop().context("the sandbox gave no socket")?;
    let socket = std::net::TcpStream::from(socket);
    socket.set_nonblocking(true)?;
    Ok(TcpSocket::from_std_stream(socket))
}

/// Joins each connection to the same port on the other side, which is inside if `inward` is given.
fn relay(listener: TcpListener, port: u16, inward: Option<Arc<Runner>>) -> DropGuard {
    let closed = CancellationToken::new();
    tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
        while let Ok((near, _)) = listener.accept().await {
            tokio::spawn(join(near, port, inward.clone()));
        }
    }));
    closed.drop_guard()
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
