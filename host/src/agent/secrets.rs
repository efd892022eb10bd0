//! The secrets that we know of, to keep them out of text that leaves the terminal.

use std::env;
use std::path::PathBuf;

use serde_json::Value;

use super::Engine;
use crate::config::text_file::TextFile;
use crate::config::variable;
use crate::conversation::text::mask;
use crate::project::{files, holds_secrets};
use crate::sandbox::{carries_credential, credentials_in_url};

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
            let bytes = files::read(&file).unwrap_or_default();
            let text = TextFile::decode(&bytes).text;
            let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(end, _)| end + 1));
            named.extend(line_starts.filter_map(|start| assignment(&text[start..])));
        }
        named.retain(|(name, value)| {
            ["access", "refresh"].contains(&name.as_str()) || carries_credential(name, value) || is_mcp_argument(name)
        });
        let mut secrets: Vec<String> = named.iter().flat_map(|(_, value)| parts(value)).collect();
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

/// An MCP server's argument is stored only if it was taken for a secret, and then as `SERVER_ARG1`.
fn is_mcp_argument(name: &str) -> bool {
    name.rsplit_once("_ARG").is_some_and(|(_, number)| number.parse::<u16>().is_ok())
}

/// A password, a token or a line of a key may also turn up without what stands around it.
fn parts(value: &str) -> Vec<String> {
    let lines = value.lines().flat_map(|line| line.split("\\n")).filter(|line| !line.starts_with("-----"));
    let token = value.split_once("Bearer ").map(|(_, token)| token);
    lines.chain(token).chain([value]).map(|part| part.trim().into()).chain(credentials_in_url(value)).collect()
}

/// The one that `text` starts with. A quoted value may run over several lines.
fn assignment(text: &str) -> Option<(String, String)> {
    let (name, value) = text.lines().next()?.split_once('=')?;
    let value = match value.trim_start().chars().next()? {
        quote @ ('"' | '\'') => text[name.len()..].split(quote).nth(1)?,
        _ => value.split(" #").next()?.trim(),
    };
    Some((name.split_whitespace().next_back()?.into(), value.into()))
}

impl Secrets {
    pub fn scrub(&self, text: &str) -> String {
        mask(text, self.0.iter().map(String::as_str), "[secret]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_assignment_gives_parts_of_its_line() {
        for line in crate::mutation::spoiled(&["export KEY = \"é b\" # c", "A=b # c"], 3000) {
            assert!(assignment(&line).is_none_or(|(name, value)| line.contains(&name) && line.contains(&value)));
        }
    }
}
