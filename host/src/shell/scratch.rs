//! The `/tmp` of a conversation, which its commands and file tools share. It is kept for as long as the conversation is.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use context_language::{Context, message};

use crate::config::{ConfigDir, digest};
use crate::log::OrLog;
use crate::project::walk;
use crate::store::Store;
use crate::sys::{self, RealPath};

/// The name is short, as the path of a Unix socket in it may have only about a hundred bytes.
const NAME_LENGTH: usize = 12;

pub struct Scratch {
    config: ConfigDir,
    store: Store,
    /// A conversation shares it with its forks and its subagents.
    lineage: String,
    /// The folder, once it has been made. The lock on it tells other processes that it is in use.
    opened: OnceLock<(PathBuf, File)>,
}

impl Scratch {
    pub fn new(config: ConfigDir, store: Store, lineage: String) -> Scratch {
        Scratch { config, store, lineage, opened: OnceLock::new() }
    }

    /// Gives `None` until it has been needed.
    pub fn opened(&self) -> Option<&Path> {
        self.opened.get().map(|(folder, _)| folder.as_path())
    }

    pub fn open(&self) -> Result<&Path> {
        if let Some(folder) = self.opened() {
            return Ok(folder);
        }
        let folder = self.config.scratch_folders().join(name_for(&self.lineage));
        let claim = || loop {
            sys::create_private_dir(&folder)?;
            let lock = sys::hold_folder(&folder)?;
            // Another process may have been removing it while we waited.
            if let Ok(real) = folder.real_path() {
                return std::io::Result::Ok((real, lock));
            }
        };
        let opened = claim().with_context(|| message!("cannot create {}", folder.display()))?;
        let config = self.config.clone();
        let store = self.store.clone();
        let sweep = move || remove_unneeded(&config, &store).or_log("deleting old scratch folders");
        std::thread::Builder::new().spawn(sweep).or_log("deleting old scratch folders");
        Ok(&self.opened.get_or_init(|| opened).0)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some((folder, lock)) = self.opened.take() {
            drop(lock);
            remove_if_unused(&folder, || !has_files(&folder));
        }
    }
}

fn name_for(lineage: &str) -> String {
    digest(lineage.as_bytes())[..NAME_LENGTH].into()
}

/// Removes the folders of conversations that are gone, and the empty ones that a killed process has left.
pub fn remove_unneeded(config: &ConfigDir, store: &Store) -> Result<()> {
    let folders: Vec<_> = config.scratch_folders().read_dir().into_iter().flatten().flatten().collect();
    if folders.is_empty() {
        return Ok(());
    }
    let needed: std::collections::HashSet<_> =
        store.lineages_used_since(0)?.iter().map(|lineage| name_for(lineage)).collect();
    for entry in folders {
        let is_needed = entry.file_name().to_str().is_some_and(|name| needed.contains(name));
        remove_if_unused(&entry.path(), || !is_needed || !has_files(&entry.path()));
    }
    Ok(())
}

fn remove_if_unused(folder: &Path, is_unneeded: impl Fn() -> bool) {
    // It is asked twice, so that a folder which is needed is never locked against its conversation.
    if is_unneeded()
        && let Some(_claim) = sys::claim_folder(folder)
        && is_unneeded()
    {
        sys::remove_tree(folder).or_log("deleting a scratch folder");
    }
}

/// Empty folders do not count, as the sandbox makes those for its own mounts.
fn has_files(folder: &Path) -> bool {
    walk::count_files(folder, 1) > 0
}
