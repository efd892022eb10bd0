//! Where git keeps a project's state.

use std::fs;
use std::path::{Path, PathBuf};

use crate::sys::{self, RealPath};

pub struct Repository {
    /// The top of the working tree.
    pub top: PathBuf,
    /// This working tree's own state.
    pub own: PathBuf,
    /// What it shares with the repository's other working trees.
    pub common: PathBuf,
}

impl Repository {
    pub fn holding(folder: &Path) -> Option<Repository> {
        let top = folder.ancestors().find(|folder| folder.join(".git").exists())?.to_owned();
        let link = top.join(".git");
        if link.is_dir() && !link.is_symlink() {
            return Some(Repository { top, own: link.clone(), common: link });
        }
        let follow = |file: &Path| {
            let text = fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()?;
            let named = file.parent()?.join(text.trim_start_matches("gitdir:").trim());
            // A downloaded folder must not make us log in to another machine.
            let is_elsewhere = sys::network_share(&named).is_some_and(|share| Some(share) != sys::network_share(file));
            if is_elsewhere { None } else { named.real_path().ok() }
        };
        // Commands may write where this points, so the other side must agree: a linked worktree is
        // pointed back to, and a submodule lives in a repository above it.
        let own = follow(&link)?;
        if follow(&own.join("gitdir")) == Some(link) && !own.starts_with(&top) {
            return Some(Repository { top, common: follow(&own.join("commondir"))?, own });
        }
        let is_submodule = top.ancestors().skip(1).any(|above| own.starts_with(above.join(".git/modules")));
        is_submodule.then(|| Repository { top, common: own.clone(), own })
    }
}
