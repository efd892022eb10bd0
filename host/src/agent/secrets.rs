//! The secrets that we know of, to keep them out of text that leaves the terminal.

use std::env;
use std::path::PathBuf;

use serde_json::Value;

use super::Engine;
use crate::config::text_file::TextFile;
use crate::config::variable;
use crate::project::{files, holds_secrets};
use crate::sandbox::looks_like_credential;

/// Masking anything shorter would garble ordinary words.
const SHORTEST: usize = 6;

pub struct Secrets(Vec<String>);

impl Engine {
    /// Those in the environment, the store, the project's top `.env` files, and `more_files`.
    pub fn secrets(&self, more_files: &[PathBuf]) -> Secrets {
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let mut named: Vec<_> =
            names.filter_map(|name| Some((variable(&name)?, name))).map(|(value, name)| (name, value)).collect();
        for stored in self.store.credentials().unwrap_or_default() {
            collect("", &serde_json::from_slice(&stored).unwrap_or_default(), &mut named);
        }
        let at_top = self.project.root().read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for file in at_top.chain(more_files.iter().cloned()).filter(|file| holds_secrets(file)) {
            named.extend(TextFile::decode(&files::read(&file).unwrap_or_default()).text.lines().filter_map(assignment));
        }
        named.retain(|(name, value)| {
            ["access", "refresh"].contains(&name.as_str()) || looks_like_credential(name, value)
        });
        // A password or a token may also turn up without what stands around it.
        let parts = |(_, value): (String, String)| {
            let password = url::Url::parse(&value).ok().and_then(|url| url.password().map(Into::into));
            [password, value.strip_prefix("Bearer ").map(Into::into), Some(value)]
        };
        let mut secrets: Vec<String> =
            named.into_iter().flat_map(parts).flatten().filter(|secret| secret.len() >= SHORTEST).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Secrets(secrets)
    }
}

fn collect(name: &str, value: &Value, named: &mut Vec<(String, String)>) {
    match value {
        Value::String(text) if !name.ends_with("_endpoint") && name != "token_type" => {
            named.push((name.into(), text.clone()))
        }
        Value::Array(items) => items.iter().for_each(|item| collect(name, item, named)),
        Value::Object(fields) => fields.iter().for_each(|(name, value)| collect(name, value, named)),
        _ => {}
    }
}

fn assignment(line: &str) -> Option<(String, String)> {
    let (name, value) = line.split_once('=')?;
    let value = value.trim();
    let value = match value.chars().next()? {
        quote @ ('"' | '\'') => value.split(quote).nth(1)?,
        _ => value.split(" #").next()?.trim_end(),
    };
    Some((name.split_whitespace().next_back()?.into(), value.into()))
}

impl Secrets {
    pub fn scrub(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "[secret]"))
    }
}
