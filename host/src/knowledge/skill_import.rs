//! Copies other agents' skills into ours.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::{Context, ensure, message};

use super::skills::is_skill;
use super::{FileOwner, Library};
use crate::config::expand_home;
use crate::sys::{self, RealPath};

pub const SOURCES: [&str; 3] = [".claude", ".codex", ".agents"];

impl Library {
    /// Each skill under those folders of the project or the home folder, and where it would go.
    pub fn importable(&self, sources: &[&str], origin: FileOwner) -> Vec<(PathBuf, PathBuf)> {
        let (base, target) = match origin {
            FileOwner::Project => (self.project.root().to_owned(), self.project.root().join(".context/skills")),
            FileOwner::User => (expand_home("~"), self.config.path().join("skills")),
        };
        let in_source = |source: &&str| {
            let entries = base.join(source).join("skills").read_dir().into_iter().flatten().flatten();
            let mut found: Vec<_> = entries
                .map(|entry| (entry.path(), target.join(entry.file_name())))
                .filter(|(from, _)| is_skill(from))
                .collect();
            found.sort();
            found
        };
        sources.iter().flat_map(in_source).collect()
    }

    /// The copy appears whole or not at all.
    pub fn import_skill(&self, from: &Path, to: &Path, origin: FileOwner) -> Result<()> {
        let from = from.real_path()?;
        let place = to.parent().unwrap_or(to);
        let stays_inside = || {
            self.permissions.may_read(&from)
                && self.project.resolve(&place.to_string_lossy()).starts_with(self.project.root())
        };
        ensure!(origin == FileOwner::User || stays_inside(), "it leads outside the project");
        ensure!(!place.starts_with(&from), "it holds the folder that it would be copied to");
        fs::create_dir_all(place)?;
        let draft = tempfile::Builder::new().prefix(".import-").tempdir_in(place)?;
        copy_folder(&from, &draft.path().join("skill"))?;
        Ok(fs::rename(draft.path().join("skill"), to)?)
    }
}

/// A link stays a link, so that nothing from elsewhere is copied in.
pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let path = entry.path();
        let target = to.join(entry.file_name());
        if kind.is_dir() {
            copy_folder(&path, &target)?;
        } else if kind.is_symlink() {
            sys::symlink(path.read_link()?, target)?;
        } else if kind.is_file() {
            fs::copy(&path, target).with_context(|| message!("cannot copy {}", path.display()))?;
        }
    }
    Ok(())
}
