//! The user's files.

mod diff;
pub mod files;
pub mod image;
pub mod replace;
pub mod text_file;
pub mod walk;

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
pub use diff::{count_changes, diff};

use crate::config::expand_home;

/// As many links as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// The folder in which `context` was started.
#[derive(Clone)]
pub struct Project {
    root: PathBuf,
}

impl Project {
    pub fn here() -> Result<Self> {
        let root =
            Path::new(".").canonicalize().context("cannot find the current folder. Change to one that exists")?;
        Ok(Project { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where a path really leads, through `~`, `..` and links, whether or not anything is there yet.
    pub fn resolve(&self, path: &str) -> PathBuf {
        follow(self.root.clone(), &expand_home(path), &mut 0)
    }

    /// A resolved path as people and models should see it.
    pub fn display(&self, path: &Path) -> String {
        match path.strip_prefix(&self.root) {
            Ok(relative) if relative.as_os_str().is_empty() => ".".into(),
            relative => relative.unwrap_or(path).to_string_lossy().into_owned(),
        }
    }
}

fn follow(mut resolved: PathBuf, path: &Path, links: &mut u32) -> PathBuf {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            name => resolved.push(name),
        }
        if *links < MAX_LINKS
            && let Ok(target) = resolved.read_link()
        {
            *links += 1;
            resolved.pop();
            resolved = follow(resolved, &target, links);
        }
    }
    resolved
}

/// Whether a file is a `.env` with real values, as opposed to a template of one.
pub fn holds_secrets(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_template = ["example", "sample", "template", "dist", "defaults"].iter().any(|word| name.ends_with(word));
    (name == ".env" || name == ".envrc" || name.starts_with(".env.")) && !is_template
}
