//! The one way from a plugin to the network. It checks the origin and adds the key, which the
//! plugin never sees.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use context_language::{Message, message};
use reqwest::Upgraded;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use url::{Position, Url};

use super::bindings::http::{Failure, Method, Request};
use super::{Key, chat};
use crate::conversation::lock;
use crate::net::{self, Http};

const MAX_BODY: usize = 256 << 20;
/// Of a reply or a frame that is taken whole.
pub const MAX_MESSAGE: usize = 32 << 20;
const MAX_ERROR_BODY: usize = 1 << 20;
/// Headers that decide where a request goes or where it ends.
pub(super) const RESERVED: [HeaderName; 6] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::CONNECTION,
    header::UPGRADE,
    header::PROXY_AUTHORIZATION,
];

/// The network as one account's plugin may use it.
pub struct Gate {
    http: Arc<Http>,
    endpoint: Url,
    /// Later ones replace earlier ones in the same header, which are still scrubbed.
    keys: Mutex<Vec<Key>>,
    signed_in: bool,
    idle_timeout: Duration,
    /// A failure passes through the plugin as English text, so its translation waits here.
    last_failure: Mutex<Message>,
}

pub struct ResponseHead {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub retry_after_ms: Option<u64>,
}

pub enum Body {
    Streaming { gate: Arc<Gate>, response: Box<reqwest::Response>, received: usize },
    Buffered(Option<Vec<u8>>),
}

impl Gate {
    pub fn new(http: Arc<Http>, mut endpoint: Url, key: Option<Key>, idle_timeout: Duration) -> Self {
        // A password in the address is a key like any other.
        let login = &endpoint[Position::BeforeUsername..Position::AfterPassword];
        let login = BASE64_STANDARD.encode(percent_encoding::percent_decode_str(login).collect::<Vec<_>>());
        let basic = Some(login)
            .filter(|login| !login.is_empty())
            .and_then(|login| Key::in_header(header::AUTHORIZATION, "Basic ", login));
        endpoint.set_password(None).and(endpoint.set_username("")).ok();
        Gate {
            http,
            endpoint,
            keys: Mutex::new(basic.into_iter().chain(key).collect()),
            signed_in: false,
            idle_timeout,
            last_failure: Mutex::default(),
        }
    }

    pub fn signed_in(self, signed_in: bool) -> Self {
        Gate { signed_in, ..self }
    }

    /// Takes up a refreshed token, or a further header.
    pub fn add_key(&self, key: Key) {
        lock(&self.keys).push(key);
    }

    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout
    }

    pub fn account(&self) -> chat::Account {
        chat::Account { base_url: self.base_url().into(), signed_in: self.signed_in }
    }

    /// The endpoint as the plugin may know it.
    pub fn base_url(&self) -> &str {
        self.endpoint.as_str().trim_end_matches('/')
    }

    /// Removes every key from `text`.
    pub fn scrub(&self, text: &str) -> String {
        lock(&self.keys).iter().fold(text.into(), |text, key| key.scrub(text))
    }

    /// The words of a plugin's error, in both languages if they began as ours.
    pub fn recalled(&self, text: &str) -> Message {
        let failure = lock(&self.last_failure).clone();
        match text.split_once(failure.english()).filter(|_| !failure.english().is_empty()) {
            Some((before, after)) => message!("{before}{failure}{after}"),
            None => text.to_owned().into(),
        }
    }

    /// Gives the English of a failure, and keeps the whole for `recalled`.
    pub(super) fn noted(&self, failure: Message) -> String {
        let english = failure.to_string();
        *lock(&self.last_failure) = failure;
        english
    }

    /// An endpoint whose host starts with `*.` covers the hosts under the rest.
    fn covers(&self, url: &Url) -> bool {
        let rest = |url: &Url| (url.scheme().to_owned(), url.port_or_known_default());
        match self.endpoint.domain().and_then(|host| host.strip_prefix('*')) {
            Some(ending) => {
                rest(url) == rest(&self.endpoint) && url.domain().is_some_and(|host| host.ends_with(ending))
            }
            None => url.origin() == self.endpoint.origin(),
        }
    }

    /// The gate to a URL's origin.
    pub(super) fn among<'a>(gates: &'a [Arc<Gate>], url: &str) -> Result<&'a Arc<Gate>, Failure> {
        let asked =
            Url::parse(url).map_err(|error| Failure::Refused(format!("the plugin asked for a bad URL: {error}")))?;
        gates.iter().find(|gate| gate.covers(&asked)).ok_or_else(|| {
            let granted = gates.iter().map(|gate| gate.origin()).reduce(|all, next| format!("{all}, {next}"));
            let granted = granted.map_or("was granted no origin".into(), |granted| format!("may reach only {granted}"));
            Failure::Refused(format!("the plugin asked for {}, but {granted}", asked.origin().ascii_serialization()))
        })
    }

    /// Checks what a plugin asks for, and adds the keys.
    fn admit(&self, url: &str, wanted: &[(String, String)]) -> Result<(Url, HeaderMap), Failure> {
        let url = Url::parse(url).ok().filter(|url| self.covers(url));
        let mut url = url.ok_or_else(|| Failure::Refused(format!("the plugin may reach only {}", self.origin())))?;
        let mut headers = HeaderMap::new();
        for (name, value) in wanted {
            match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                (Ok(name), Ok(value)) if !RESERVED.contains(&name) && headers.len() < 100 => {
                    headers.append(name, value)
                }
                _ => return Err(Failure::Refused(format!("the plugin may not send the header '{name}'"))),
            };
        }
        for key in lock(&self.keys).iter() {
            key.put_in(&mut url, &mut headers);
        }
        Ok((url, headers))
    }

    pub(super) async fn connect(
        &self,
        url: &str,
        headers: &[(String, String)],
    ) -> Result<WebSocketStream<Upgraded>, Failure> {
        let (url, headers) = self.admit(url, headers)?;
        let nonce = generate_key();
        let client = self.http.upgrading_client(&url).map_err(unusable)?;
        let request =
            client.get(url).headers(headers).header(header::CONNECTION, "Upgrade").header(header::UPGRADE, "websocket");
        let response = self
            .patiently(
                request.header(header::SEC_WEBSOCKET_VERSION, 13).header(header::SEC_WEBSOCKET_KEY, &nonce).send(),
            )
            .await?;
        if response
            .headers()
            .get(header::SEC_WEBSOCKET_ACCEPT)
            .is_none_or(|proof| *proof != derive_accept_key(nonce.as_bytes()))
        {
            return Err(Failure::Broken(format!(
                "{} answered HTTP {}, and opened no WebSocket",
                self.origin(),
                response.status()
            )));
        }
        let limits = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE)).max_frame_size(Some(MAX_MESSAGE));
        Ok(WebSocketStream::from_raw_socket(self.patiently(response.upgrade()).await?, Role::Client, Some(limits))
            .await)
    }

    /// `body` stands in for that of the request.
    pub(super) async fn send(
        self: &Arc<Self>,
        request: &Request,
        body: Bytes,
    ) -> Result<(ResponseHead, Body), Failure> {
        let (url, headers) = self.admit(&request.url, &request.headers)?;
        let client = self.http.client_for(&url).map_err(unusable)?;
        let outgoing = match request.method {
            Method::Get => client.get(url),
            Method::Post => client.post(url).body(body),
            Method::Put => client.put(url).body(body),
            Method::Patch => client.patch(url).body(body),
            Method::Delete => client.delete(url).body(body),
        };
        let response = self.patiently(outgoing.headers(headers).send()).await?;
        self.receive(response).await
    }

    async fn receive(self: &Arc<Self>, mut response: reqwest::Response) -> Result<(ResponseHead, Body), Failure> {
        let status = response.status();
        if let Some(Ok(location)) = response.headers().get(header::LOCATION).map(HeaderValue::to_str)
            && status.is_redirection()
        {
            let origin = self.origin();
            let location = self.scrub(location);
            return Err(Failure::Refused(self.noted(message!(
                "{origin} redirects to {location}, and nothing is sent there. If you trust it, make it the plugin's address"
            ))));
        }
        let retry_after_ms =
            retry_after(response.headers()).map(|delay| delay.as_millis().try_into().unwrap_or(u64::MAX));
        let headers = response.headers().iter();
        let headers = headers.filter_map(|(name, value)| Some((name.to_string(), self.scrub(value.to_str().ok()?))));
        let head = ResponseHead { status: status.as_u16(), headers: headers.collect(), retry_after_ms };
        if status.is_success() {
            return Ok((head, Body::Streaming { gate: self.clone(), response: response.into(), received: 0 }));
        }
        // An error can echo the key, and only a whole body can be scrubbed.
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BODY
            && let Ok(Some(chunk)) = self.patiently(response.chunk()).await
        {
            body.extend_from_slice(&chunk);
        }
        Ok((head, Body::Buffered(Some(self.scrub(&String::from_utf8_lossy(&body)).into_bytes()))))
    }

    async fn patiently<T>(&self, work: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failure> {
        match timeout(self.idle_timeout, work).await {
            Ok(result) => result.map_err(|error| self.explain(error.without_url())),
            Err(_) => {
                Err(Failure::Silent(self.noted(message!("{} sent nothing for {:?}", self.origin(), self.idle_timeout))))
            }
        }
    }

    fn explain(&self, error: reqwest::Error) -> Failure {
        let origin = self.origin();
        let cause = net::root_cause(&error);
        let refused =
            cause.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::ConnectionRefused);
        match cause.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(_) | rustls::Error::General(_)) => Failure::Refused(self.noted(
                message!("cannot trust {origin}: {cause}. For a private CA, name its PEM file in CONTEXT_CA_FILE"),
            )),
            _ if refused && net::is_local(&self.endpoint) => Failure::Refused(
                self.noted(message!("nothing is listening at {origin}. Start the server, or correct its address")),
            ),
            _ if error.is_connect() => Failure::Broken(self.noted(message!("cannot connect to {origin}: {cause}"))),
            _ => self.broke(cause),
        }
    }

    pub(super) fn broke(&self, cause: &dyn std::error::Error) -> Failure {
        Failure::Broken(self.noted(message!("the connection to {} broke: {cause}", self.origin())))
    }

    fn origin(&self) -> String {
        self.endpoint.origin().ascii_serialization()
    }
}

impl Body {
    pub(super) async fn read(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        match self {
            Body::Buffered(bytes) => Ok(bytes.take()),
            Body::Streaming { gate, response, received } => {
                let chunk = gate.patiently(response.chunk()).await?;
                *received += chunk.as_ref().map_or(0, |chunk| chunk.len());
                if *received > MAX_BODY {
                    return Err(Failure::Refused(format!(
                        "the reply is longer than the limit of {} MiB",
                        MAX_BODY >> 20
                    )));
                }
                Ok(chunk.map(Vec::from))
            }
        }
    }

    /// Gives a body a moment to end, because only then can its connection be used again.
    pub(super) async fn release(mut self) {
        let drain = async { while let Ok(Some(_)) = self.read().await {} };
        timeout(Duration::from_millis(100), drain).await.ok();
        // Another task returns the connection to the pool, and must run before the next request looks there.
        tokio::task::yield_now().await;
    }
}

fn unusable(error: anyhow::Error) -> Failure {
    Failure::Refused(format!("{error:#}"))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number = |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let date = || httpdate::parse_http_date(text("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0)).or_else(date)
}
