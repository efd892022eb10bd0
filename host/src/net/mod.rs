//! The HTTP client: rustls, the system's roots, proxies from the environment, pooled connections.

pub mod callback;
pub mod proxy;
mod tls;

use std::error::Error;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use context_language::{anyhow, bail, ensure};
use reqwest::Response;
use reqwest::redirect::Policy;
use url::{Host, Url};

/// Builds its clients on first use.
pub struct Http {
    roots: Arc<tls::Roots>,
    direct: OnceLock<reqwest::Client>,
    proxied: OnceLock<reqwest::Client>,
}

impl Http {
    /// `ca_file` holds certificates to trust on top of the system's.
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Http { roots: Arc::new(tls::Roots::new(ca_file)), direct: OnceLock::new(), proxied: OnceLock::new() }
    }

    pub fn client_for(&self, url: &Url) -> anyhow::Result<&reqwest::Client> {
        if url.scheme() == "https" {
            self.roots.load_in_background();
        }
        let slot = if is_local(url) { &self.direct } else { &self.proxied };
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        let client = self.builder(url, &["h2", "http/1.1"])?.build()?;
        Ok(slot.get_or_init(|| client))
    }

    /// A WebSocket grows out of HTTP/1.1, so the server must not be offered a later version.
    pub fn upgrading_client(&self, url: &Url) -> anyhow::Result<reqwest::Client> {
        Ok(self.builder(url, &["http/1.1"])?.build()?)
    }

    /// Follows redirects anywhere, so it is only for what is checked afterwards.
    pub async fn download(&self, mut url: Url, most_bytes: usize) -> anyhow::Result<Vec<u8>> {
        for _ in 0..5 {
            let response = self
                .client_for(&url)?
                .get(url.clone())
                .timeout(Duration::from_secs(600))
                .send()
                .await
                .map_err(failure)?;
            let Some(next) = redirect(&response) else { return body(response, most_bytes).await };
            url = next;
        }
        bail!("it redirects too often")
    }

    fn builder(&self, url: &Url, versions: &[&str]) -> Result<reqwest::ClientBuilder, rustls::Error> {
        let same_origin_only = Policy::custom(|attempt| match attempt.previous() {
            [first, rest @ ..] if rest.len() < 5 && first.origin() == attempt.url().origin() => attempt.follow(),
            _ => attempt.stop(),
        });
        // A proxy's "localhost" is not ours, so local servers are always reached directly.
        Ok(if is_local(url) { reqwest::Client::builder().no_proxy() } else { reqwest::Client::builder() }
            .user_agent(concat!("context-code/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls::config(self.roots.clone(), versions)?)
            .redirect(same_origin_only)
            .connect_timeout(Duration::from_secs(20))
            // Long enough to outlast a build or the user's reading of an answer.
            .pool_idle_timeout(Duration::from_secs(300)))
    }
}

pub fn failure(error: reqwest::Error) -> anyhow::Error {
    anyhow!("the request failed: {}", root_cause(&error))
}

pub fn redirect(response: &Response) -> Option<Url> {
    let location = response.headers().get("location").filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

/// The body of a successful response.
pub async fn body(response: Response, most_bytes: usize) -> anyhow::Result<Vec<u8>> {
    ensure!(response.status().is_success(), "the server answered HTTP {}", response.status());
    any_body(response, most_bytes).await
}

pub async fn any_body(mut response: Response, most_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        bytes.extend_from_slice(&chunk);
        ensure!(bytes.len() <= most_bytes, "the answer is over the limit of {} MiB", most_bytes >> 20);
    }
    Ok(bytes)
}

pub fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}

/// The deepest cause of an error, which is the one that says what went wrong.
pub fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    // An `io::Error` hides what it wraps from `source`.
    let wrapped = |error: &'a (dyn Error + 'static)| Some(error.downcast_ref::<std::io::Error>()?.get_ref()? as _);
    while let Some(cause) = wrapped(error).or(error.source()) {
        error = cause;
    }
    error
}
