//! A secret, and the place in a request where the gate puts it.

use std::sync::OnceLock;

use anyhow::{Context, Result};
use context_secrets::Masker;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::KeyRule;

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
        if text.len() < self.secret.len() {
            return text;
        }
        self.masker.get_or_init(|| Masker::of_values([&*self.secret])).blank_out(&text, "[key]").into()
    }
}
