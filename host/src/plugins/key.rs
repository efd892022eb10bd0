//! A secret, and the place in a request where the gate puts it.

use std::sync::OnceLock;

use anyhow::Result;
use context_language::{Context, ensure, message};
use context_secrets::Masker;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::KeyRule;

const SHORTEST_SECRET: usize = 12;

pub struct Key {
    secret: String,
    place: Place,
    masker: OnceLock<Masker>,
}

enum Place {
    Header(HeaderName, HeaderValue),
    /// Instead of this text in the path.
    Path(String),
}

impl Key {
    pub fn new(rule: &KeyRule, secret: String) -> Result<Self> {
        let key = match &rule.placeholder {
            Some(placeholder) => {
                let stays_in_segment =
                    secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":_-".contains(&byte));
                stays_in_segment.then(|| Key {
                    secret,
                    place: Place::Path(placeholder.clone()),
                    masker: OnceLock::new(),
                })
            }
            None => Key::in_header(rule.header.parse()?, &rule.prefix, secret),
        };
        key.context("the key holds characters that no key has. Copy it again")
    }

    /// A token goes where OAuth puts one, unless it starts as one of the service's keys does.
    pub fn of_token(rule: &KeyRule, token: String) -> Result<Self> {
        ensure!(!rule.refuses(&token), "that is not an API key. {}", rule.help);
        if rule.starts.iter().any(|start| token.starts_with(start)) {
            return Key::new(rule, token);
        }
        Key::in_header(AUTHORIZATION, "Bearer ", token).context("the token holds characters that no token has")
    }

    /// A header of the user's. Its last word is taken for a secret, unless that is too short to be one.
    pub fn in_extra_header(name: &str, value: &str) -> Result<Self> {
        let name: HeaderName = name.parse().ok().with_context(|| message!("'{name}' is not a header's name"))?;
        ensure!(!super::gate::RESERVED.contains(&name), "the header {name} cannot be set");
        let mut whole = HeaderValue::from_str(value).ok().context("a header's value must be one line of text")?;
        whole.set_sensitive(true);
        let secret = value.rsplit(' ').next().filter(|word| word.len() >= SHORTEST_SECRET).unwrap_or_default();
        Ok(Key { secret: secret.into(), place: Place::Header(name, whole), masker: OnceLock::new() })
    }

    pub(super) fn in_header(name: HeaderName, prefix: &str, secret: String) -> Option<Self> {
        let mut value = HeaderValue::from_str(&format!("{prefix}{secret}"))
            .ok()
            .filter(|_| secret.bytes().all(|byte| byte.is_ascii_graphic()))?;
        value.set_sensitive(true);
        Some(Key { secret, place: Place::Header(name, value), masker: OnceLock::new() })
    }

    pub(super) fn put_in(&self, url: &mut Url, headers: &mut HeaderMap) {
        match &self.place {
            Place::Header(name, value) => drop(headers.insert(name, value.clone())),
            Place::Path(placeholder) => url.set_path(&url.path().replacen(placeholder, &self.secret, 1)),
        }
    }

    pub(super) fn scrub(&self, text: String) -> String {
        // Most texts are headers that are too short to hold the key in any spelling.
        if text.len() < self.secret.len() || self.secret.is_empty() {
            return text;
        }
        self.masker.get_or_init(|| Masker::of_values([&*self.secret])).blank_out(&text, "[key]").into()
    }
}
