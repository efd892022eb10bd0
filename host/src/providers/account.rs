//! A provider's endpoint and key, as the environment gives them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use url::Url;

use crate::config::{Settings, digest, variable};
use crate::net::Http;
use crate::plugins::{Gate, Key, Manifest};

/// Generous, because a service may say nothing while the model writes a long file.
const IDLE_TIMEOUT_SECONDS: u64 = 300;

pub struct Account {
    pub gate: Arc<Gate>,
    /// Tells accounts apart without revealing them.
    pub fingerprint: String,
}

pub fn key_of(manifest: &Manifest) -> Option<String> {
    variable(&manifest.provider.key.as_ref()?.variable)
}

impl Account {
    pub fn from_environment(manifest: &Manifest, settings: &Settings, http: Arc<Http>) -> Result<Self> {
        let provider = &manifest.provider;
        let usual = Url::parse(&provider.base_url)?;
        let custom = provider.base_url_variable.as_ref().and_then(|name| Some((name, variable(name)?)));
        let endpoint = match &custom {
            Some((name, address)) => {
                parse_address(address, &usual).with_context(|| format!("{name} is not a usable address"))?
            }
            None => usual,
        };
        let secret = key_of(manifest);
        let fingerprint = digest(format!("{endpoint} {secret:?}").as_bytes())[..12].into();
        let key = match (&provider.key, secret) {
            (Some(rule), Some(secret)) => Some(Key::new(rule, secret)?),
            // A gateway of the user's own may need no key.
            (Some(rule), None) if custom.is_none() => bail!("{} needs a key. Set {}", manifest.name, rule.variable),
            _ => None,
        };
        let idle = settings.idle_timeout_seconds.map(u64::from).or(provider.idle_timeout_seconds);
        let idle = Duration::from_secs(idle.unwrap_or(IDLE_TIMEOUT_SECONDS));
        Ok(Account { gate: Arc::new(Gate::new(http, endpoint, key, idle)), fingerprint })
    }
}

/// Reads a URL, or a bare `host`, `host:port` or `:port` whose missing parts are the usual ones.
fn parse_address(address: &str, usual: &Url) -> Result<Url> {
    let address = address.trim_matches(['"', '\'']);
    let url = if address.contains("://") {
        Url::parse(address)?
    } else {
        let host = if address.starts_with(':') { usual.host_str().unwrap_or_default() } else { "" };
        let mut url = Url::parse(&format!("{}://{host}{address}", usual.scheme()))?;
        // The parser forgets a port that is its scheme's default, but a made-up scheme has none.
        if Url::parse(&format!("any://{host}{address}"))?.port().is_none() {
            url.set_port(usual.port()).ok();
        }
        url
    };
    ensure!(matches!(url.scheme(), "http" | "https"), "it must start with http:// or https://");
    ensure!(url.query().is_none() && url.fragment().is_none(), "it must not have a ? or # part");
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        let usual = Url::parse("http://127.0.0.1:11434").unwrap();
        for (typed, meant) in [
            ("0.0.0.0", "http://0.0.0.0:11434/"),
            (":9", "http://127.0.0.1:9/"),
            ("box:80", "http://box/"),
            ("[::1]", "http://[::1]:11434/"),
            ("\"https://box/v1/\"", "https://box/v1/"),
        ] {
            assert_eq!(parse_address(typed, &usual).unwrap().as_str(), meant);
        }
        assert!(parse_address("ftp://box", &usual).is_err());
    }
}
