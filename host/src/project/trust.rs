//! A repository's own settings do nothing until the user has approved those very bytes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Project, files, holds_secrets};
use crate::config::text_file::{MAX_SETTINGS_BYTES, TextFile};
use crate::config::{HookSettings, PermissionSettings, digest};
use crate::store::Store;

pub const MCP_FILE: &str = ".mcp.json";
const NAMES: [&str; 4] = [".claude/settings.json", ".claude/settings.local.json", ".context/settings.json", MCP_FILE];
const COMMANDS: [&str; 2] = [".context/commands/", ".claude/commands/"];
/// Where hooks keep their scripts. Trust covers these too, as a pull could change them alone.
const SCRIPTS: [&str; 2] = [".context/hooks/", ".claude/hooks/"];
const MOST_FILES: usize = 1000;

/// Read once, so that what is checked is what is used.
pub struct ProjectSettings {
    pub files: Vec<(String, String)>,
}

/// The part of a settings file that a project may set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shared {
    pub permissions: PermissionSettings,
    pub hooks: HookSettings,
}

/// In order, less the logs and state that scripts leave behind.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).follow_links(true).max_depth(Some(4)).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| {
        !matches!(entry.file_name().to_str(), Some("__pycache__" | "node_modules" | ".git" | ".venv" | ".DS_Store"))
    });
    let is_made = |path: &PathBuf| {
        path.extension().is_some_and(|ending| ["log", "jsonl", "json", "txt"].iter().any(|made| ending == *made))
    };
    walk.build()
        .flatten()
        .take(MOST_FILES)
        .map(|entry| entry.into_path())
        .filter(|path| path.is_file() && !is_made(path))
        .collect()
}

impl ProjectSettings {
    /// In the home folder these are the user's own files, and not a project's.
    pub fn read(project: &Project) -> Self {
        let root = project.root();
        let others = COMMANDS.iter().chain(&SCRIPTS).flat_map(|folder| files_under(&root.join(folder)));
        // A command's text goes to the model, so a link must not bring in a file from elsewhere.
        let others =
            others.filter(|path| path.canonicalize().is_ok_and(|real| real.starts_with(root) && !holds_secrets(&real)));
        let paths = NAMES.iter().map(|name| root.join(name)).chain(others).take_while(|_| !project.is_whole_home());
        let read = |path: PathBuf| {
            Some((project.display(&path), TextFile::decode(&files::read(&path).ok()?).text.into_owned()))
        };
        ProjectSettings { files: paths.filter_map(read).filter(|(_, text)| !text.trim().is_empty()).collect() }
    }

    /// Each settings file, and each folder of other files.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        NAMES
            .into_iter()
            .chain(COMMANDS)
            .chain(SCRIPTS)
            .filter(|name| self.files.iter().any(|(own, _)| own.starts_with(name)))
    }

    /// Each command's path within its folder, and its text.
    pub fn commands(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().filter_map(|(name, text)| {
            Some((COMMANDS.iter().find_map(|folder| name.strip_prefix(folder))?, text.as_str()))
        })
    }

    /// What the user should see before trusting: settings in full, and the other files by name.
    pub fn overview(&self) -> String {
        let (settings, others): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|(name, _)| NAMES.contains(&name.as_str()));
        let names: Vec<_> = others.iter().map(|(name, _)| name.as_str()).collect();
        let others = (!names.is_empty()).then(|| format!("Commands and hook scripts:\n  {}", names.join("\n  ")));
        settings
            .iter()
            .map(|(name, text)| format!("{name}:\n{}", text.trim_end()))
            .chain(others)
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    pub fn digest(&self) -> String {
        digest(format!("{:?}", self.files).as_bytes())
    }

    pub fn is_trusted(&self, store: &Store, project: &Project) -> Result<bool> {
        Ok(self.files.is_empty() || store.trusted_digest(project.root())? == Some(self.digest()))
    }

    pub fn parsed(&self) -> Result<Vec<(&str, Shared)>> {
        let settings = self.files.iter().filter(|(name, _)| NAMES.contains(&name.as_str()) && name != MCP_FILE);
        settings
            .map(|(name, text)| {
                ensure!(
                    text.len() <= MAX_SETTINGS_BYTES,
                    "{name} is over the limit of {} KiB",
                    MAX_SETTINGS_BYTES >> 10
                );
                Ok((
                    name.as_str(),
                    serde_json::from_str(text).with_context(|| format!("there is a mistake in {name}"))?,
                ))
            })
            .collect()
    }
}
