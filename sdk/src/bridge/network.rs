//! Requests and WebSockets that do not hold up the bridge's other work.

use serde_json::Value;

use super::bindings::context::plugin::exchange::{self, Event, Ticket};
use super::executor::Listener;
use super::{Frame, Reply};
use crate::http::{Failure, Method, Request};

fn cut_short() -> Failure {
    Failure::Broken("the connection was closed".into())
}

pub async fn fetch(request: &Request) -> Result<Reply, Failure> {
    match Listener::to(exchange::fetch(request)).next().await {
        Some(Event::Replied((_, result))) => result,
        _ => Err(cut_short()),
    }
}

pub async fn post_json(url: String, body: &Value) -> Result<Reply, Failure> {
    let headers = vec![("content-type".into(), "application/json".into())];
    fetch(&Request { method: Method::Post, url, headers, body: body.to_string().into() }).await
}

/// The sending half of a WebSocket.
#[derive(Clone, Copy)]
pub struct Socket(Ticket);

/// The receiving half. Dropping it closes the socket.
pub struct Frames(Listener);

impl Socket {
    pub async fn connect(url: &str, headers: &[(String, String)]) -> Result<(Socket, Frames), Failure> {
        let mut listener = Listener::to(exchange::connect(url, headers));
        match listener.next().await {
            Some(Event::Opened(_)) => Ok((Socket(listener.ticket), Frames(listener))),
            Some(Event::Closed((_, Some(failure)))) => Err(failure),
            _ => Err(cut_short()),
        }
    }

    pub fn send(self, frame: &Frame) {
        exchange::transmit(self.0, frame);
    }

    pub fn close(self) {
        exchange::close(self.0);
    }
}

impl Frames {
    /// Gives `None` if the socket was closed in good order. Nothing follows that, or a failure.
    pub async fn next(&mut self) -> Result<Option<Frame>, Failure> {
        match self.0.next().await {
            Some(Event::Received((_, frame))) => Ok(Some(frame)),
            Some(Event::Closed((_, Some(failure)))) => Err(failure),
            _ => Ok(None),
        }
    }
}
