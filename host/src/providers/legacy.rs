//! Imports the API keys of a legacy `.credentials.json`. Its format is not specified, so keys are recognised by
//! how they start, or by the names that they are filed under.

use std::path::PathBuf;

use anyhow::Result;
use context_language::{Context, message, shown, tr};
use serde_json::Value;

use super::{Credential, Providers};
use crate::config::text_file::TextFile;
use crate::plugins::Manifest;
use crate::project::files;
use crate::store::Profile;

const TRIED: &str = "legacy-credentials-tried";

/// A value, and the names that lead to it.
type Leaf<'a> = (Vec<&'a str>, &'a Value);

fn collect<'a>(value: &'a Value, path: Vec<&'a str>, leaves: &mut Vec<Leaf<'a>>) {
    match value {
        Value::Object(fields) => {
            for (name, value) in fields {
                collect(value, [&path[..], &[name]].concat(), leaves);
            }
        }
        Value::Array(items) => {
            for item in items {
                collect(item, [&path[..], &["[]"]].concat(), leaves);
            }
        }
        Value::Null => {}
        leaf => leaves.push((path, leaf)),
    }
}

/// Lower case, with only letters and digits.
fn squashed(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

impl Providers {
    /// The file, if there is one that we may import from.
    pub fn legacy_file(&self) -> Option<PathBuf> {
        Some(self.config.path().join(".credentials.json")).filter(|file| !self.config.is_borrowed() && file.is_file())
    }

    /// Imports the file the first time that it is seen, and gives the report.
    pub fn migrate_once(&self) -> Option<String> {
        self.legacy_file().filter(|_| self.store.state::<bool>(TRIED).is_ok_and(|tried| tried.is_none()))?;
        Some(self.migrate().unwrap_or_else(shown))
    }

    /// The file is deleted only if all that it holds is now in the store.
    pub fn migrate(&self) -> Result<String> {
        let Some(file) = self.legacy_file() else {
            return Ok(match self.config.is_borrowed() {
                true => {
                    tr!("Nothing is imported from the folder in CLAUDE_CONFIG_DIR, which belongs to another program.")
                }
                false => tr!("There is nothing to migrate: profiles and credentials are all in the store."),
            });
        };
        self.store.set_state(TRIED, &true)?;
        let bytes = files::read(&file).with_context(|| message!("cannot read {}", file.display()))?;
        let content: Value = serde_json::from_str(&TextFile::decode(&bytes).text)
            .with_context(|| message!("{} is not JSON, so it was left in place", file.display()))?;
        let mut leaves = Vec::new();
        let mut report = Vec::new();
        let mut imported = Vec::new();
        collect(&content, Vec::new(), &mut leaves);
        for (path, value) in &leaves {
            let Some((manifest, key)) =
                value.as_str().and_then(|key| Some((self.owner(path, key.trim())?, key.trim())))
            else {
                continue;
            };
            // A key that was meant for a gateway must not go to the usual address.
            let is_sibling =
                |other: &[&str]| other.len() == path.len() && other[..other.len() - 1] == path[..path.len() - 1];
            let address = leaves.iter().find(|(other, _)| {
                !path.is_empty() && is_sibling(other) && squashed(other[other.len() - 1]) == "baseurl"
            });
            let Ok(base_url) =
                address.map(|(_, url)| self.address(&manifest.name, url.as_str().unwrap_or("?"))).transpose()
            else {
                continue;
            };
            let profile = self.import(manifest, profile_name(manifest, path), key, base_url)?;
            report.push(tr!("Imported {} as {profile}.", path.join(".")));
            imported
                .extend([Some(path), address.map(|(path, _)| path)].into_iter().flatten().map(|path| path.as_ptr()));
        }
        let left: Vec<_> = leaves
            .iter()
            .filter(|(path, _)| path.is_empty() || !imported.contains(&path.as_ptr()))
            .map(|(path, _)| path.join("."))
            .collect();
        if left.is_empty() && !report.is_empty() {
            std::fs::remove_file(&file).with_context(|| message!("cannot delete {}", file.display()))?;
            report.push(tr!("Deleted {}, as all of it is now in the store.", file.display()));
        } else {
            report.extend((!left.is_empty()).then(|| {
                tr!("Not imported, as only API keys are, and never a subscription's token: {}.", left.join(", "))
            }));
            report.push(tr!("{} stays in place.", file.display()));
        }
        Ok(report.join("\n"))
    }

    fn owner(&self, path: &[&str], key: &str) -> Option<&Manifest> {
        // No key in such a file was meant for a plugin that the user has added since.
        let bundled = self.plugins.iter().filter(|plugin| plugin.code.is_bundled()).map(|plugin| &plugin.manifest);
        let rules = bundled.filter_map(|manifest| Some((manifest, manifest.spec.key.as_ref()?)));
        let place = squashed(&path.concat());
        let is_token = ["oauth", "token"].iter().any(|word| place.contains(word));
        if is_token
            || key.len() < 8
            || !key.bytes().all(|byte| byte.is_ascii_graphic())
            || rules.clone().any(|(_, rule)| rule.refuses(key))
        {
            return None;
        }
        let by_start = rules.clone().find(|(_, rule)| rule.starts.iter().any(|start| key.starts_with(start)));
        // The longest name wins, as "openai-compatible" holds "openai".
        let match_length = |manifest: &Manifest| {
            manifest
                .spec
                .claims()
                .chain([&manifest.name])
                .map(|name| squashed(name))
                .filter(|name| place.contains(name))
                .map(|name| name.len())
                .max()
        };
        let by_name = rules
            .filter(|(manifest, _)| place.contains("key") && match_length(manifest).is_some())
            .max_by_key(|(manifest, _)| match_length(manifest));
        by_start.or(by_name).map(|(manifest, _)| manifest)
    }

    /// Never replaces a credential. Importing the same key again changes nothing.
    fn import(&self, manifest: &Manifest, name: &str, key: &str, base_url: Option<String>) -> Result<Profile> {
        let mut number = 1;
        loop {
            let name = if number == 1 { name.into() } else { format!("{name}-{number}") };
            let profile = self.profile_or_new(&manifest.name, Some(&name))?;
            match self.stored_credential(&profile)? {
                Some(Credential::Key(stored)) if stored == key => return Ok(profile),
                None if profile.id.is_none() || profile.base_url == base_url => {
                    return self.save_credential(&Profile { base_url, ..profile }, &Credential::Key(key.into()));
                }
                _ => number += 1,
            }
        }
    }
}

/// The last word on the way to a key that is not about keys or providers, as `main` in `apiKeys."zai/main"`.
fn profile_name<'a>(manifest: &Manifest, path: &[&'a str]) -> &'a str {
    let is_structure = |word: &str| {
        let known = ["key", "provider", "profile", "credential", "account"].map(String::from).into_iter();
        known
            .chain(manifest.spec.claims().chain([&manifest.name]).map(|name| squashed(name)))
            .any(|known| squashed(word).contains(&known))
    };
    let fits = |word: &&str| {
        word.len() <= 40
            && word.starts_with(char::is_alphanumeric)
            && word.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    };
    path.iter()
        .flat_map(|name| name.split(['/', ':']))
        .filter(fits)
        .rfind(|word| !is_structure(word))
        .unwrap_or("imported")
}
