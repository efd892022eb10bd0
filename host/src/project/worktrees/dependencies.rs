//! Gives a worktree the project's ignored dependencies, in a form that it can change without touching the user's.
//!
//! Where the sandbox has mounts, commands see the user's folder through a layer that takes their changes, and nothing is
//! copied. Elsewhere the worktree gets a copy, in which the large files are only links.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::Context;

use super::packages::{self, PackageChange, Relocation};
use super::{Worktrees, git};
use crate::project::{Layer, files};
use crate::sys;

const NAMES: [&str; 5] = ["node_modules", "vendor", "deps", "Pods", "bower_components"];
const LARGEST_COPIED: u64 = 1 << 20;

pub fn holds_dependencies(folder: &Path) -> bool {
    let is_environment = || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists());
    !folder.is_symlink() && folder.is_dir() && (NAMES.iter().any(|name| folder.ends_with(name)) || is_environment())
}

/// The folders of dependencies among the ignored paths that git has listed, relative to `top`.
pub fn among(ignored: &[u8], top: &Path) -> Vec<PathBuf> {
    git::paths(ignored).filter(|path| holds_dependencies(&top.join(path))).map(|path| path.iter().collect()).collect()
}

/// Under a layer, links let the file tools read the user's packages.
fn link(original: &Path, copy: &Path) -> io::Result<()> {
    fs::create_dir_all(copy)?;
    for entry in fs::read_dir(original)? {
        let entry = entry?;
        let link = copy.join(entry.file_name());
        if link.symlink_metadata().is_err() {
            // A relative link stays as it is, so that a workspace's own package leads to the worktree's code.
            sys::symlink(entry.path().read_link().unwrap_or(entry.path()), link)?;
        }
    }
    Ok(())
}

fn copy_tree(original: &Path, copy: &Path, relocation: &Relocation, hides: &dyn Fn(&Path) -> bool) -> io::Result<()> {
    fs::create_dir_all(copy)?;
    for entry in fs::read_dir(original)? {
        let entry = entry?;
        let source = entry.path();
        let target = copy.join(entry.file_name());
        let found = entry.metadata()?;
        if packages::is_cache(&entry.file_name())
            || hides(&source)
            || target.symlink_metadata().is_ok() && !found.is_dir()
        {
            continue;
        }
        if found.is_dir() {
            copy_tree(&source, &target, relocation, hides)?;
        } else if found.is_symlink() {
            // A link with the project's whole path, as a junction has, must not lead back to the user's files.
            sys::link_like(&source, &relocation.moved_link(&source)?, &target)?;
        } else if found.len() <= LARGEST_COPIED && found.is_file() {
            fs::copy(source, target)?;
        } else if found.is_file() && sys::clone_file(&File::open(&source)?, &target).is_ok() {
            fs::set_permissions(target, found.permissions())?;
        } else {
            fs::remove_file(&target).ok();
            sys::link_file(&source, &target)?;
        }
    }
    Ok(())
}

impl Worktrees {
    fn layers_folder(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.layers"))
    }

    /// Where a worktree's changes to a folder of dependencies are kept, if it has a layer.
    pub(super) fn upper_of(&self, name: &str, folder: &Path) -> PathBuf {
        self.layers_folder(name).join(folder).join("upper")
    }

    /// What has changed since this file was written is the worktree's own doing.
    pub(super) fn start_mark(&self, name: &str) -> PathBuf {
        self.layers_folder(name).join("start")
    }

    pub(super) fn layers_of(&self, name: &str) -> Vec<Layer> {
        let layer = |folder: &PathBuf| Layer {
            place: self.top_of(name).join(folder),
            lower: self.top.join(folder),
            upper: self.upper_of(name, folder),
        };
        self.dependencies.iter().map(layer).filter(|layer| layer.upper.is_dir()).collect()
    }

    /// Gives a new worktree the user's dependencies, with the changes that the `earlier` worktrees have made to them.
    pub(super) async fn provide_dependencies(&self, name: &str, earlier: &[String]) -> Result<()> {
        let inherited = self.package_changes(earlier).await?;
        let worktrees = self.clone();
        let name = name.to_owned();
        let provide = move || {
            let top = worktrees.top_of(&name);
            let relocation = Relocation { from: worktrees.top.clone(), to: top.clone() };
            for folder in &worktrees.dependencies {
                let original = worktrees.top.join(folder);
                let mut own = top.join(folder);
                if (worktrees.can_layer)(&original) {
                    link(&original, &own)?;
                    own = worktrees.upper_of(&name, folder);
                    fs::create_dir_all(&own)?;
                } else {
                    copy_tree(&original, &own, &relocation, &*worktrees.hides)?;
                }
                relocation.copy_bound_files(&original, &own)?;
            }
            files::write(&worktrees.start_mark(&name), b"")?;
            for change in &inherited {
                let upper = worktrees.upper_of(&name, &change.folder);
                if upper.is_dir() { change.put_in_layer(&upper, &top)? } else { change.put_in(&top)? }
            }
            let deletions = inherited.iter().filter(|change| change.is_deletion());
            let parents: BTreeSet<_> = deletions.flat_map(PackageChange::folders_above).collect();
            for (folder, relative) in parents.into_iter().rev() {
                let upper = worktrees.upper_of(&name, folder).join(relative);
                packages::hide_if_empty(&upper, &worktrees.top.join(folder).join(relative))?;
            }
            Ok::<_, io::Error>(())
        };
        tokio::task::spawn_blocking(provide).await?.context("cannot give the worktree its dependencies")
    }
}
