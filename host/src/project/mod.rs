//! The user's files.

pub mod checkpoints;
mod diff;
pub mod files;
pub mod ignores;
pub mod image;
pub mod lookalikes;
pub mod notebook;
pub mod outline;
pub mod own_worktree;
pub mod patch;
mod paths;
pub mod replace;
pub mod repository;
pub mod repository_map;
pub mod revisions;
pub mod status;
pub mod syntax;
pub mod tracked;
pub mod trust;
pub mod walk;
pub mod watch;
pub mod worktrees;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use context_language::Context;

use crate::sys::RealPath;
pub use diff::{count_changes, diff, hunk_start, split_hunks, whole_diff};
pub use paths::{Target, WorkingFolder};

/// The folder in which `context` was started, and the repository around it.
#[derive(Clone)]
pub struct Project {
    root: PathBuf,
    top: PathBuf,
    is_whole_home: bool,
    copy_of: Option<Arc<Original>>,
    /// It is begun at start-up, for the first system prompt.
    pub tree_check: Arc<status::TreeCheck>,
}

/// What a team's worktree stands for.
struct Original {
    project: Project,
    /// The folders of the user's that the worktree links to.
    borrowed: Vec<PathBuf>,
    layers: Vec<Layer>,
}

/// Commands see the user's folder `lower` at `place`, and what they change there is kept in `upper`.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Layer {
    pub place: PathBuf,
    pub lower: PathBuf,
    pub upper: PathBuf,
}

impl Project {
    pub fn at(folder: &Path) -> Result<Self> {
        let root = folder.real_path().context("cannot find the folder to work in. Change to one that exists")?;
        let home = std::env::home_dir().and_then(|home| home.real_path().ok());
        let holds_home =
            |folder: &Path| folder.parent().is_none() || home.as_ref().is_some_and(|home| home.starts_with(folder));
        // A repository that someone else has put above this folder gives no right to what lies beside it.
        let top = repository::Repository::holding(&root).map(|repository| repository.top);
        let top = top.filter(|top| !holds_home(top) && crate::sys::have_same_owner(&top.join(".git"), &root));
        Ok(Project {
            is_whole_home: holds_home(&root),
            top: top.unwrap_or(root.clone()),
            root,
            copy_of: None,
            tree_check: Arc::default(),
        })
    }

    /// The folder in which we were started. Settings, trust, saved rules and conversations belong to it.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The top of the repository, or else the root. All that it holds is writable, guarded and checkpointed alike.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The user's own folder, whose settings, trust and rules hold in its worktrees too.
    pub fn original(&self) -> &Project {
        self.copy_of.as_ref().map_or(self, |original| &original.project)
    }

    pub fn is_worktree(&self) -> bool {
        self.copy_of.is_some()
    }

    pub fn layers(&self) -> &[Layer] {
        self.copy_of.as_ref().map_or(&[], |original| &original.layers)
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

    pub fn seen_from(&self, folder: PathBuf) -> WorkingFolder {
        WorkingFolder { path: folder, top: self.top.clone(), temporary: None }
    }

    pub fn start_folder(&self) -> WorkingFolder {
        self.seen_from(self.root.clone())
    }

    /// Where a path really leads from the root.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.start_folder().resolve(path)
    }

    pub fn locate(&self, path: &str) -> Target {
        self.start_folder().locate(path)
    }

    /// A resolved path in a form that can be stored: relative if it is under the root, and otherwise absolute.
    pub fn display(&self, path: &Path) -> String {
        WorkingFolder { path: self.root.clone(), top: self.root.clone(), temporary: None }.display(path)
    }
}
