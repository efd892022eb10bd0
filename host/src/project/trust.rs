//! A repository's own settings do nothing until the user has approved those very bytes.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::text_file::TextFile;
use super::{Project, files};
use crate::config::{PermissionSettings, digest};
use crate::store::Store;

const NAMES: [&str; 3] = [".claude/settings.json", ".claude/settings.local.json", ".context/settings.json"];

/// Read once, so that what is checked is what is used.
pub struct ProjectSettings {
    pub files: Vec<(&'static str, String)>,
}

/// The part of a settings file that a project may set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shared {
    pub permissions: PermissionSettings,
}

impl ProjectSettings {
    /// In the home folder these are the user's own files, and not a project's.
    pub fn read(project: &Project) -> Self {
        let read =
            |name| Some((name, TextFile::decode(&files::read(&project.root().join(name)).ok()?).text.into_owned()));
        let files = NAMES.into_iter().filter(|_| !project.is_whole_home()).filter_map(read);
        ProjectSettings { files: files.filter(|(_, text)| !text.trim().is_empty()).collect() }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.files.iter().map(|(name, _)| *name)
    }

    pub fn digest(&self) -> String {
        digest(format!("{:?}", self.files).as_bytes())
    }

    pub fn is_trusted(&self, store: &Store, project: &Project) -> Result<bool> {
        Ok(self.files.is_empty() || store.trusted_digest(project.root())? == Some(self.digest()))
    }

    pub fn parsed(&self) -> Result<Vec<(&'static str, Shared)>> {
        let parse = |(name, text): &(&'static str, String)| {
            Ok((*name, serde_json::from_str(text).with_context(|| format!("there is a mistake in {name}"))?))
        };
        self.files.iter().map(parse).collect()
    }
}
