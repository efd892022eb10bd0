//! Sends the user's browser to a sign-in, and receives its return on loopback.

use std::time::Duration;

use anyhow::Result;
use context_language::{Context, tr};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use url::Url;

use crate::config::variable;
use crate::log::OrLog;
use crate::sys;

const PATIENCE: Duration = Duration::from_secs(15 * 60);
const MOST_CONNECTIONS: usize = 32;
/// Cookies that other local apps have set come along too.
const MAX_HEAD: usize = 64 << 10;

pub struct Listener {
    socket: TcpListener,
    path: String,
    state: String,
}

pub fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(own, _)| own == name).map(|(_, value)| value.into_owned())
}

impl Listener {
    pub async fn bind(port: u16, path: &str) -> Result<Self> {
        let socket = match TcpListener::bind(("127.0.0.1", port)).await {
            Ok(socket) => socket,
            Err(_) => {
                TcpListener::bind(("127.0.0.1", 0)).await.context("cannot listen for the browser on 127.0.0.1")?
            }
        };
        Ok(Listener { socket, path: path.into(), state: String::new() })
    }

    /// Takes only the return from the sign-in at this address.
    pub fn expect(&mut self, sign_in: &Url) {
        self.state = parameter(sign_in, "state").unwrap_or_default();
    }

    pub fn address(&self) -> Result<String> {
        Ok(format!("http://{}{}", self.socket.local_addr()?, self.path))
    }

    /// Gives the address that the browser came back to. Other requests are turned away, and change nothing.
    pub async fn wait(self) -> Result<String> {
        // Browsers open connections that they never use.
        let mut open = FuturesUnordered::new();
        let serve = async {
            loop {
                tokio::select! {
                    accepted = self.socket.accept(), if open.len() < MOST_CONNECTIONS => {
                        open.push(timeout(Duration::from_secs(10), self.answer(accepted?.0)));
                    }
                    Some(answered) = open.next() => if let Ok(Some(url)) = answered {
                        return Ok(url.into());
                    },
                }
            }
        };
        timeout(PATIENCE, serve).await.ok().context("the browser did not come back within 15 minutes. Log in again")?
    }

    async fn answer(&self, mut stream: TcpStream) -> Option<Url> {
        let mut head = Vec::new();
        let target = loop {
            stream.read_buf(&mut head).await.ok().filter(|&length| length > 0 && head.len() <= MAX_HEAD)?;
            let mut headers = [httparse::EMPTY_HEADER; 100];
            let mut request = httparse::Request::new(&mut headers);
            if request.parse(&head).ok()?.is_complete() {
                break request.path?.to_owned();
            }
        };
        let url = Url::parse(&self.address().ok()?).ok()?.join(&target).ok();
        let url = url.filter(|url| url.path() == self.path && parameter(url, "state").as_ref() == Some(&self.state));
        let (status, words) = match url {
            Some(_) => ("200 OK", tr!("You can close this tab and return to Context Code.")),
            None => ("404 Not Found", tr!("This is not the sign-in that Context Code is waiting for.")),
        };
        let head = "content-type: text/plain; charset=utf-8\r\ncache-control: no-store\r\nconnection: close";
        stream
            .write_all(
                format!("HTTP/1.1 {status}\r\n{head}\r\ncontent-length: {}\r\n\r\n{words}", words.len()).as_bytes(),
            )
            .await
            .ok();
        url
    }
}

/// Does nothing where there is no browser to open, as over SSH.
pub fn open_browser(url: &Url) {
    let chosen = variable("BROWSER").map(sys::processes::command);
    let Some(mut opener) = chosen.or_else(sys::processes::browser_opener) else { return };
    let silent = std::process::Stdio::null;
    opener.arg(url.as_str()).stdin(silent()).stdout(silent()).stderr(silent());
    sys::processes::start_apart(&mut opener);
    tokio::process::Command::from(opener).spawn().or_log("opening the browser");
}
