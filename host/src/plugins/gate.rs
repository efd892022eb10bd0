//! The one way from a plugin to the network. It checks the origin and adds the key, which the
//! plugin never sees.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use tokio::time::timeout;
use url::{Position, Url};

use super::bindings::http::{Failure, Method, Request};
use super::{KeyRule, chat};
use crate::conversation::lock;
use crate::net::{self, Http};

const MAX_BODY: usize = 256 << 20;
const MAX_ERROR_BODY: usize = 1 << 20;
/// Headers that decide where a request goes or where it ends.
const RESERVED: [HeaderName; 6] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::CONNECTION,
    header::UPGRADE,
    header::PROXY_AUTHORIZATION,
];

/// A secret, and the header that carries it.
pub struct Key {
    secret: String,
    name: HeaderName,
    value: HeaderValue,
}

impl Key {
    pub fn new(rule: &KeyRule, secret: String) -> Result<Self> {
        Key::in_header(rule.header.parse()?, &rule.prefix, secret)
            .context("the key holds characters that no key has. Copy it again")
    }

    fn in_header(name: HeaderName, prefix: &str, secret: String) -> Option<Self> {
        let mut value = HeaderValue::from_str(&format!("{prefix}{secret}"))
            .ok()
            .filter(|_| secret.bytes().all(|byte| byte.is_ascii_graphic()))?;
        value.set_sensitive(true);
        Some(Key { secret, name, value })
    }
}

/// The network as one account's plugin may use it.
pub struct Gate {
    http: Arc<Http>,
    endpoint: Url,
    /// Later ones replace earlier ones in the same header, which are still scrubbed.
    keys: Mutex<Vec<Key>>,
    signed_in: bool,
    idle_timeout: Duration,
}

pub struct Head {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub retry_after: Option<Duration>,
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
        let basic = Key::in_header(header::AUTHORIZATION, "Basic ", login).filter(|key| !key.secret.is_empty());
        endpoint.set_password(None).and(endpoint.set_username("")).ok();
        Gate {
            http,
            endpoint,
            keys: Mutex::new(basic.into_iter().chain(key).collect()),
            signed_in: false,
            idle_timeout,
        }
    }

    pub fn signed_in(self, signed_in: bool) -> Self {
        Gate { signed_in, ..self }
    }

    /// Takes up a refreshed token.
    pub fn replace_key(&self, key: Key) {
        lock(&self.keys).push(key);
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
        // A placeholder such as "x" is no secret, and replacing it would garble the text.
        let keys = lock(&self.keys);
        let secrets = keys.iter().map(|key| &key.secret).filter(|secret| secret.len() >= 8);
        secrets.fold(text.to_owned(), |text, secret| {
            text.replace(secret, "[key]").replace(&secret.replace('/', "\\/"), "[key]")
        })
    }

    /// The gate to a URL's origin.
    pub(super) fn among<'a>(gates: &'a [Arc<Gate>], url: &str) -> Result<&'a Arc<Gate>, Failure> {
        let asked = Url::parse(url)
            .map_err(|error| Failure::Refused(format!("the plugin asked for a bad URL: {error}")))?
            .origin();
        gates.iter().find(|gate| gate.endpoint.origin() == asked).ok_or_else(|| {
            let granted = gates.iter().map(|gate| gate.origin()).reduce(|all, next| format!("{all}, {next}"));
            let granted = granted.map_or("was granted no origin".into(), |granted| format!("may reach only {granted}"));
            Failure::Refused(format!("the plugin asked for {}, but {granted}", asked.ascii_serialization()))
        })
    }

    pub(super) async fn send(self: &Arc<Self>, request: Request) -> Result<(Head, Body), Failure> {
        let refuse = |reason: String| Failure::Refused(reason);
        let url = Url::parse(&request.url).ok().filter(|url| url.origin() == self.endpoint.origin());
        let url = url.ok_or_else(|| refuse(format!("the plugin may reach only {}", self.origin())))?;
        let mut headers = HeaderMap::new();
        for (name, value) in &request.headers {
            match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                (Ok(name), Ok(value)) if !RESERVED.contains(&name) && headers.len() < 100 => {
                    headers.append(name, value)
                }
                _ => return Err(refuse(format!("the plugin may not send the header '{name}'"))),
            };
        }
        for key in lock(&self.keys).iter() {
            headers.insert(&key.name, key.value.clone());
        }
        let client = self.http.client_for(&url).map_err(|error| refuse(format!("{error:#}")))?;
        let outgoing = match request.method {
            Method::Get => client.get(url),
            Method::Post => client.post(url).body(request.body),
            Method::Put => client.put(url).body(request.body),
            Method::Patch => client.patch(url).body(request.body),
            Method::Delete => client.delete(url).body(request.body),
        };
        let response = self.patiently(outgoing.headers(headers).send()).await?;
        self.receive(response).await
    }

    async fn receive(self: &Arc<Self>, mut response: reqwest::Response) -> Result<(Head, Body), Failure> {
        let status = response.status();
        if let Some(Ok(location)) = response.headers().get(header::LOCATION).map(HeaderValue::to_str)
            && status.is_redirection()
        {
            let (origin, location) = (self.origin(), self.scrub(location));
            return Err(Failure::Refused(format!(
                "{origin} redirects to {location}, and nothing is sent there. If you trust it, make it the plugin's address"
            )));
        }
        let headers = response.headers().iter();
        let headers = headers.filter_map(|(name, value)| Some((name.to_string(), self.scrub(value.to_str().ok()?))));
        let head =
            Head { status: status.as_u16(), headers: headers.collect(), retry_after: retry_after(response.headers()) };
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
            Ok(result) => result.map_err(|error| self.explain(error)),
            Err(_) => Err(Failure::Silent(format!("{} sent nothing for {:?}", self.origin(), self.idle_timeout))),
        }
    }

    fn explain(&self, error: reqwest::Error) -> Failure {
        let (origin, cause) = (self.origin(), net::root_cause(&error));
        let refused =
            cause.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::ConnectionRefused);
        match cause.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(_) | rustls::Error::General(_)) => Failure::Refused(format!(
                "cannot trust {origin}: {cause}. For a private CA, name its PEM file in CONTEXT_CA_FILE"
            )),
            _ if refused && net::is_local(&self.endpoint) => {
                Failure::Refused(format!("nothing is listening at {origin}. Start the server, or correct its address"))
            }
            _ if error.is_connect() => Failure::Broken(format!("cannot connect to {origin}: {cause}")),
            _ => Failure::Broken(format!("the connection to {origin} broke: {cause}")),
        }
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
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number = |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let date = || httpdate::parse_http_date(text("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0)).or_else(date)
}
