//! The HTTP proxy that is a sandboxed command's only way out. It sees where each connection goes, and never opens TLS.

pub mod upstream;

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use context_permissions::Destination;
use http::header::{CONNECTION, HOST, HeaderMap, PROXY_AUTHORIZATION};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use upstream::{Connection, Routes};

use crate::log::OrLog;

/// Further connections wait. Each takes two of our descriptors.
const MOST_CONNECTIONS: usize = 256;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
/// These are about one connection, and are not passed on.
const HOP_HEADERS: [&str; 7] =
    ["connection", "proxy-connection", "keep-alive", "proxy-authorization", "proxy-authenticate", "te", "upgrade"];

/// Decides where the proxy may connect.
#[async_trait]
pub trait Gatekeeper: Send + Sync {
    /// It is asked before any lookup, and the connection waits for the answer.
    async fn admits(self: Arc<Self>, destination: &Destination) -> bool;

    /// Keeps the addresses that may be connected to.
    fn reachable(&self, destination: &Destination, addresses: Vec<IpAddr>) -> Vec<IpAddr>;

    /// Hears that an admitted destination could not be reached. Clients show little of what a proxy tells them.
    fn report_failure(&self, destination: &Destination, cause: String);
}

type Body = Either<Incoming, Full<Bytes>>;

#[derive(Clone)]
struct Client {
    gatekeeper: Arc<dyn Gatekeeper>,
    routes: Arc<Routes>,
    _permit: Arc<OwnedSemaphorePermit>,
}

/// Serves until it is dropped.
pub async fn serve(listener: TcpListener, gatekeeper: Arc<dyn Gatekeeper>) {
    let routes = Arc::new(Routes::from_environment());
    let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // We may be out of descriptors for a moment.
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        let client = Client { gatekeeper: gatekeeper.clone(), routes: routes.clone(), _permit: permit.into() };
        tokio::spawn(client.converse(stream));
    }
}

impl Client {
    async fn converse(self, stream: TcpStream) {
        stream.set_nodelay(true).ok();
        let answer = hyper::service::service_fn(|request| {
            let client = self.clone();
            async move { Ok::<_, Infallible>(client.answer(request).await) }
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.timer(TokioTimer::new()).preserve_header_case(true).half_close(true);
        server.serve_connection(TokioIo::new(stream), answer).with_upgrades().await.or_log("proxying for a command");
    }

    async fn answer(self, request: Request<Incoming>) -> Response<Body> {
        let is_tunnel = request.method() == Method::CONNECT;
        let uri = request.uri();
        let port = uri.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 });
        let destination = uri.host().and_then(|host| Destination::new(host, port));
        let Some(destination) = destination.filter(|_| is_tunnel || uri.scheme_str() == Some("http")) else {
            return plain(StatusCode::BAD_REQUEST, "This proxy takes CONNECT, or a whole http URL.".into());
        };
        let refusal = || plain(StatusCode::FORBIDDEN, format!("The sandbox does not allow {destination}.\n"));
        if !self.gatekeeper.clone().admits(&destination).await {
            return refusal();
        }
        let response = match self.routes.connect(&destination, is_tunnel, &*self.gatekeeper).await {
            Ok(None) => return refusal(),
            Ok(Some(connection)) if is_tunnel => return self.tunnel(request, connection.stream),
            Ok(Some(connection)) => forward(request, connection).await,
            Err(error) => Err(error),
        };
        response.unwrap_or_else(|error| {
            self.gatekeeper.report_failure(&destination, format!("{error:#}"));
            plain(StatusCode::BAD_GATEWAY, format!("{destination} cannot be reached: {error:#}\n"))
        })
    }

    fn tunnel(self, request: Request<Incoming>, mut server: TcpStream) -> Response<Body> {
        tokio::spawn(async move {
            if let Ok(client) = hyper::upgrade::on(request).await {
                // Either side may hang up without a word.
                tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await.ok();
            }
            drop(self);
        });
        plain(StatusCode::OK, String::new())
    }
}

async fn forward(mut request: Request<Incoming>, connection: Connection) -> Result<Response<Body>> {
    let authority = request.uri().authority().context("the URL has no host")?;
    // With another name here, a request could reach a different site on the same server.
    let host = authority.as_str().rsplit('@').next().unwrap_or_default().parse()?;
    remove_hop_headers(request.headers_mut());
    request.headers_mut().insert(HOST, host);
    match connection.through_proxy {
        Some(proxy) => request.headers_mut().extend(proxy.login.map(|login| (PROXY_AUTHORIZATION, login))),
        None => *request.uri_mut() = request.uri().path_and_query().map_or("/", |rest| rest.as_str()).parse()?,
    }
    let mut client = hyper::client::conn::http1::Builder::new();
    let (mut sender, driver) = client.preserve_header_case(true).handshake(TokioIo::new(connection.stream)).await?;
    tokio::spawn(driver);
    let mut response = sender.send_request(request).await?;
    remove_hop_headers(response.headers_mut());
    Ok(response.map(Either::Left))
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let named = headers.get(CONNECTION).and_then(|names| names.to_str().ok()).unwrap_or_default().to_owned();
    for name in named.split(',').map(str::trim).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}

fn plain(status: StatusCode, text: String) -> Response<Body> {
    let mut response = Response::new(Either::Right(Full::from(text)));
    *response.status_mut() = status;
    response
}
