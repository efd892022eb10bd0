//! Finds a profile's file and those of its parents, and merges them key by key.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use context_language::{anyhow, bail, ensure};
use serde::Deserialize;
use toml::{Spanned, Table};

use super::ContextProfile;
use crate::config::expand_home;
use crate::config::text_file::read_settings;
use crate::conversation::text::line_at;
use crate::knowledge::Library;

/// The name that chooses no profile.
const NONE: &str = "none";

#[derive(Deserialize)]
struct Builtin {
    defaults: Table,
    profiles: BTreeMap<String, Table>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Heritage {
    profile: Parent,
}

#[derive(Default, Deserialize)]
struct Parent {
    inherits: Option<Spanned<String>>,
}

/// Where profiles are looked for, in order.
pub struct Folders(Vec<PathBuf>);

fn builtin() -> Result<Builtin> {
    Ok(toml::from_str(include_str!("builtin.toml"))?)
}

pub fn check_name(name: &str) -> Result<()> {
    let fits = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    ensure!(fits, "'{name}' is not a profile's name, which has only letters, digits, - and _");
    Ok(())
}

/// Fills the gaps in `child`.
fn inherit(child: &mut Table, parent: Table) {
    for (name, section) in parent {
        match (child.entry(name).or_insert(Table::new().into()).as_table_mut(), section) {
            (Some(own), toml::Value::Table(keys)) => {
                for (key, value) in keys {
                    _ = own.entry(key).or_insert(value);
                }
            }
            _ => continue,
        }
    }
}

impl Folders {
    pub fn of(library: &Library) -> Self {
        let own = library
            .project_folders()
            .into_iter()
            .rev()
            .flat_map(|folder| [".context", ".lean-ctx"].map(|name| folder.join(name)));
        Folders(
            own.chain([library.config.path().into(), expand_home("~/.lean-ctx")])
                .map(|folder| folder.join("profiles"))
                .collect(),
        )
    }

    /// Each profile's name, and its file unless it is built in.
    pub fn list(&self) -> Result<BTreeMap<String, Option<PathBuf>>> {
        let mut all: BTreeMap<_, _> = builtin()?.profiles.into_keys().map(|name| (name, None)).collect();
        for file in self.0.iter().rev().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten()) {
            all.extend(
                file.file_name()
                    .to_str()
                    .and_then(|name| name.strip_suffix(".toml"))
                    .map(|name| (name.into(), Some(file.path()))),
            );
        }
        Ok(all)
    }

    pub fn load(&self, name: &str) -> Result<ContextProfile> {
        if name == NONE {
            return Ok(ContextProfile::default());
        }
        let mut merged = Table::new();
        let mut seen = Vec::new();
        let mut builtin = builtin()?;
        // The name to look for, and the place that asked for it.
        let mut next = Some((name.to_owned(), String::new()));
        while let Some((wanted, place)) = next.take() {
            check_name(&wanted).map_err(|error| anyhow!("{place}{error}"))?;
            // A file may take the name of the profile that it extends, which is then the next of that name.
            let mut candidates = self
                .0
                .iter()
                .map(|folder| folder.join(format!("{wanted}.toml")))
                .filter(|file| file.exists())
                .peekable();
            let extends_itself =
                seen.last().is_some_and(|last: &PathBuf| last.file_stem().is_some_and(|stem| *stem == *wanted));
            let is_cycle = candidates.peek().is_some_and(|first| seen.contains(first));
            let file = candidates.find(|file| !seen.contains(file));
            let has_other = file.is_some() || builtin.profiles.contains_key(&wanted);
            ensure!(!is_cycle || extends_itself && has_other, "{place}inheriting from '{wanted}' makes a cycle");
            let Some(file) = file else {
                let known =
                    || self.list().map(|all| all.into_keys().collect::<Vec<_>>().join(", ")).unwrap_or_default();
                let Some(table) = builtin.profiles.remove(&wanted) else {
                    bail!("{place}there is no context profile '{wanted}'. There are: {}", known())
                };
                inherit(&mut merged, table);
                break;
            };
            let text = read_settings(&file)?;
            let at = |offset: usize| format!("{}:{}: ", file.display(), line_at(&text, offset));
            let mistake = |error: toml::de::Error| {
                anyhow!("{}{}", at(error.span().map_or(0, |span| span.start)), error.message().trim())
            };
            toml::from_str::<ContextProfile>(&text).map_err(mistake)?;
            next = toml::from_str::<Heritage>(&text)
                .map_err(mistake)?
                .profile
                .inherits
                .map(|parent| (parent.get_ref().clone(), at(parent.span().start)));
            inherit(&mut merged, toml::from_str(&text).map_err(mistake)?);
            seen.push(file);
        }
        inherit(&mut merged, builtin.defaults);
        let mut profile: ContextProfile = merged.try_into()?;
        profile.profile.name = name.into();
        Ok(profile)
    }
}
