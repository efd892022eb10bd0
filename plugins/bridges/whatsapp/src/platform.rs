//! The clock, tasks and network that the client needs, from the host.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use context_sdk::bridge::{self, Frame, Frames, News, Socket, report};
use context_sdk::http::{Failure, Method, Request};
use context_sdk::system;
use whatsapp_rust::anyhow::{Error, Result, anyhow};
use whatsapp_rust::async_channel::{Receiver, Sender, unbounded};
use whatsapp_rust::bytes::Bytes;
use whatsapp_rust::futures::FutureExt;
use whatsapp_rust::futures::future::abortable;
use whatsapp_rust::wacore::net::{
    DisconnectReason, HttpClient, HttpRequest, HttpResponse, Transport, TransportEvent, TransportFactory,
    WHATSAPP_WEB_ORIGIN,
};
use whatsapp_rust::wacore::runtime::{AbortHandle, BoxFuture, Runtime};
use whatsapp_rust::wacore::time;

#[derive(Clone)]
pub struct Platform {
    /// Stands in for WhatsApp's own origin.
    address: String,
}

impl Platform {
    pub fn install(address: String) -> Self {
        let platform = Platform { address };
        time::set_time_provider(platform.clone()).and(time::set_monotonic_provider(platform.clone())).ok();
        platform
    }

    /// An address that the user has given stands in for all of WhatsApp's hosts.
    fn redirected(&self, url: String) -> String {
        match url.splitn(4, '/').nth(3) {
            Some(path) if self.address != WHATSAPP_WEB_ORIGIN => format!("{}/{path}", self.address),
            _ => url,
        }
    }
}

/// The client has no event for a disconnection that it expected, so a new socket is taken as the sign of one.
static IS_ONLINE: AtomicBool = AtomicBool::new(false);

pub fn report_online(account: String) {
    IS_ONLINE.store(true, Ordering::Relaxed);
    report(&News::Online(account));
}

/// The client keeps trying after a failed handshake or login, and says why only in its log.
pub fn report_failures_to_connect() {
    struct Failures;

    impl log::Log for Failures {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }

        fn log(&self, record: &log::Record) {
            if let Some(reason) = record.args().to_string().strip_prefix("Failed to connect: ") {
                report(&News::Offline(reason.trim_end_matches(". Will retry...").into()));
            }
        }

        fn flush(&self) {}
    }

    log::set_logger(&Failures).map(|()| log::set_max_level(log::LevelFilter::Error)).ok();
}

fn failed(failure: Failure) -> Error {
    anyhow!("{}", failure.words())
}

impl time::TimeProvider for Platform {
    fn now_millis(&self) -> i64 {
        system::now_ms() as i64
    }
}

impl time::MonotonicProvider for Platform {
    fn now_nanos(&self) -> u64 {
        system::uptime_ms() * 1_000_000
    }
}

impl Runtime for Platform {
    fn spawn(&self, future: BoxFuture<'static, ()>) -> AbortHandle {
        let (future, handle) = abortable(future);
        bridge::spawn(future.map(drop));
        AbortHandle::new(move || handle.abort())
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(bridge::sleep(duration))
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce()>) -> BoxFuture<'static, ()> {
        Box::pin(async { work() })
    }

    fn yield_now(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }
}

#[async_trait(?Send)]
impl HttpClient for Platform {
    async fn execute(&self, request: HttpRequest) -> Result<HttpResponse> {
        let request = Request {
            method: if request.method == "POST" { Method::Post } else { Method::Get },
            url: self.redirected(request.url),
            headers: request.headers.into_iter().collect(),
            body: request.body.unwrap_or_default().into(),
        };
        let reply = bridge::fetch(&request).await.map_err(failed)?;
        Ok(HttpResponse { status_code: reply.status, body: reply.body })
    }
}

#[async_trait(?Send)]
impl TransportFactory for Platform {
    async fn create_transport(&self) -> Result<(Arc<dyn Transport>, Receiver<TransportEvent>)> {
        if IS_ONLINE.swap(false, Ordering::Relaxed) {
            report(&News::Offline("reconnecting".into()));
        }
        let headers = [("origin".into(), WHATSAPP_WEB_ORIGIN.into())];
        let (socket, frames) = Socket::connect(&format!("{}/ws/chat", self.address), &headers).await.map_err(failed)?;
        let (sender, events) = unbounded();
        sender.try_send(TransportEvent::Connected).ok();
        bridge::spawn(pass_on(frames, sender));
        Ok((Arc::new(Connection(socket)), events))
    }
}

async fn pass_on(mut frames: Frames, events: Sender<TransportEvent>) {
    let reason = loop {
        match frames.next().await {
            Ok(Some(Frame::Binary(bytes))) => drop(events.try_send(TransportEvent::DataReceived(bytes.into()))),
            Ok(Some(Frame::Text(_))) => {}
            Ok(None) => break DisconnectReason::StreamEnded,
            Err(failure) => break DisconnectReason::ReadError(failure.words().into()),
        }
    };
    events.try_send(TransportEvent::Disconnected(reason)).ok();
}

struct Connection(Socket);

#[async_trait(?Send)]
impl Transport for Connection {
    async fn send(&self, data: Bytes) -> Result<()> {
        self.0.send(&Frame::Binary(data.into()));
        Ok(())
    }

    async fn disconnect(&self) {
        self.0.close();
    }
}
