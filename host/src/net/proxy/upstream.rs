//! How the proxy reaches a destination: directly, or through the proxy that the user's environment names.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use context_permissions::Destination;
use futures_util::future::{FutureExt, select_ok};
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::{TcpStream, lookup_host};
use tower_service::Service;

use super::Gatekeeper;
use crate::config::variable;

const PATIENCE: Duration = Duration::from_secs(30);
/// An address gets this head start on the next, as one of a host's addresses may be out of reach.
const HEAD_START: Duration = Duration::from_millis(250);
const SOCKS_PORT: u16 = 1080;

pub struct Routes(Matcher);

pub struct Connection {
    pub stream: TcpStream,
    /// This is set if the other end is a proxy that takes whole URLs.
    pub through_proxy: Option<PlainProxy>,
}

pub struct PlainProxy {
    pub login: Option<HeaderValue>,
}

/// Whether the user has a proxy of their own.
#[allow(dead_code, reason = "only a system with a sandbox asks")]
pub fn has_upstream() -> bool {
    let names = ["https_proxy", "http_proxy", "all_proxy"];
    names.iter().any(|name| variable(name).or_else(|| variable(&name.to_uppercase())).is_some())
}

impl Routes {
    pub fn from_environment() -> Routes {
        Routes(Matcher::from_env())
    }

    /// Gives `None` if the destination has no address that may be connected to.
    pub async fn connect(
        &self,
        destination: &Destination,
        is_tunnel: bool,
        gatekeeper: &dyn Gatekeeper,
    ) -> Result<Option<Connection>> {
        let scheme = if is_tunnel { "https" } else { "http" };
        let uri: Uri = format!("{scheme}://{}:{}", destination.host(), destination.port).parse()?;
        // A proxy's "localhost" is not ours.
        let is_local = destination.address().is_some_and(|address| address.is_loopback());
        let connect = async {
            match self.0.intercept(&uri).filter(|_| !is_local) {
                Some(proxy) => through(&proxy, uri, is_tunnel).await.map(Some).context("the user's own proxy failed"),
                None => directly(destination, gatekeeper).await,
            }
        };
        tokio::time::timeout(PATIENCE, connect).await.context("it did not answer")?
    }
}

/// The name is looked up once, so the addresses that were checked are the ones that are used.
async fn directly(destination: &Destination, gatekeeper: &dyn Gatekeeper) -> Result<Option<Connection>> {
    let addresses: Vec<IpAddr> = match destination.address() {
        Some(address) => vec![address],
        None => {
            let found = lookup_host((destination.host(), destination.port)).await;
            found.context("its name does not resolve")?.map(|address| address.ip()).collect()
        }
    };
    let addresses = gatekeeper.reachable(destination, addresses);
    if addresses.is_empty() {
        return Ok(None);
    }
    let attempts = (0..).zip(addresses).map(|(place, address)| {
        let attempt = async move {
            if place > 0 {
                tokio::time::sleep(HEAD_START * place).await;
            }
            TcpStream::connect(SocketAddr::new(address, destination.port)).await
        };
        attempt.boxed()
    });
    let stream = select_ok(attempts).await?.0;
    stream.set_nodelay(true)?;
    Ok(Some(Connection { stream, through_proxy: None }))
}

/// That proxy looks the name up, so its addresses cannot be checked here.
async fn through(proxy: &Intercept, target: Uri, is_tunnel: bool) -> Result<Connection> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    let address = proxy.uri();
    let mut through_proxy = None;
    let stream = match address.scheme_str().unwrap_or_default() {
        "http" if is_tunnel => {
            let mut tunnel = Tunnel::new(address.clone(), connector);
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            tunnel.call(target).await?
        }
        "http" => {
            through_proxy = Some(PlainProxy { login: proxy.basic_auth().cloned() });
            connector.call(address.clone()).await?
        }
        "socks5" | "socks5h" => {
            let host = address.host().unwrap_or_default();
            let address = format!("socks5://{host}:{}", address.port_u16().unwrap_or(SOCKS_PORT)).parse()?;
            let mut socks = SocksV5::new(address, connector);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.call(target).await?
        }
        other => bail!("its kind is {other}, and only http and socks5 can be used"),
    };
    Ok(Connection { stream: stream.into_inner(), through_proxy })
}
