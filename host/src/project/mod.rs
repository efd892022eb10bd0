//! The user's files.

pub mod checkpoints;
mod diff;
pub mod files;
pub mod image;
pub mod outline;
pub mod replace;
pub mod repository;
pub mod repository_map;
pub mod tracked;
pub mod trust;
pub mod walk;
pub mod watch;
pub mod worktrees;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
pub use diff::{count_changes, diff};

use crate::config::expand_home;

/// As many links as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// The folder in which `context` was started.
#[derive(Clone)]
pub struct Project {
    root: PathBuf,
    is_whole_home: bool,
    copy_of: Option<Arc<Original>>,
}

/// What a team's worktree stands for.
struct Original {
    project: Project,
    /// The folders of the user's that the worktree links to.
    borrowed: Vec<PathBuf>,
}

/// A file that a call names.
#[derive(Clone)]
pub struct Target {
    /// Where the path really leads.
    pub path: PathBuf,
    /// The absolute path before any link is followed.
    pub spelled: PathBuf,
}

impl From<PathBuf> for Target {
    fn from(path: PathBuf) -> Target {
        Target { spelled: path.clone(), path }
    }
}

impl Project {
    pub fn here() -> Result<Self> {
        let root =
            Path::new(".").canonicalize().context("cannot find the current folder. Change to one that exists")?;
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        Ok(Project {
            is_whole_home: root.parent().is_none() || home.is_some_and(|home| home.starts_with(&root)),
            root,
            copy_of: None,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The user's own folder, whose settings, trust and rules hold in its worktrees too.
    pub fn original(&self) -> &Project {
        self.copy_of.as_ref().map_or(self, |original| &original.project)
    }

    pub fn is_worktree(&self) -> bool {
        self.copy_of.is_some()
    }

    pub fn borrowed(&self) -> &[PathBuf] {
        self.copy_of.as_ref().map_or(&[], |original| &original.borrowed)
    }

    pub fn repository(&self) -> Option<repository::Repository> {
        repository::Repository::holding(&self.root)
    }

    /// As above, unless it holds the home folder, as one of dotfiles does. That is nobody's project.
    pub fn own_repository(&self) -> Option<repository::Repository> {
        self.repository()
            .filter(|repository| std::env::home_dir().is_none_or(|home| !home.starts_with(&repository.top)))
    }

    /// Whether it is the home folder or one above it, which no sandbox or checkpoint can usefully cover.
    pub fn is_whole_home(&self) -> bool {
        self.is_whole_home
    }

    /// Where a path really leads, through `~`, `..` and links, whether or not anything is there yet.
    pub fn resolve(&self, path: &str) -> PathBuf {
        follow(self.root.clone(), &expand_home(path), &mut 0)
    }

    pub fn locate(&self, path: &str) -> Target {
        // With no links left to follow, only the dots are resolved.
        let mut links = MAX_LINKS;
        Target { path: self.resolve(path), spelled: follow(self.root.clone(), &expand_home(path), &mut links) }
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
