//! Gives `/tmp` the same meaning for file tools as it has for commands.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use context_permissions::PermissionMode;

use super::Shell;
use crate::conversation::lock;
use crate::project::Target;
use crate::sandbox::{self, Tier};

const TEMPORARY: &str = "/tmp";
/// A link in the conversation's `/tmp` may lead to another path there.
const MOST_LINKS: usize = 8;
/// A name may have 255 bytes, and a character may take four.
const MOST_NAME_CHARACTERS: usize = 63;

impl Shell {
    /// Where a path that a file tool was given really is. Under `/tmp` that is the conversation's own folder, unless
    /// only the user has such a file and `is_users` agrees that theirs is meant.
    pub fn place(&self, mut target: Target, is_users: impl Fn(&Path) -> bool) -> Target {
        let mut named = target.spelled.clone();
        for _ in 0..MOST_LINKS {
            let Some(own) = self.in_scratch(&named).or_else(|| self.in_scratch(&target.path)) else { break };
            if own.symlink_metadata().is_err() && target.path.exists() && is_users(&target.path) {
                break;
            }
            target = self.permissions.project.locate(&own.to_string_lossy());
            named.clone_from(&target.path);
        }
        target
    }

    /// Saves a file that the user has sent in the conversation's own folder. Gives the path by which tools reach it.
    pub fn keep_file(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let scratch = self.scratch.open()?;
        // Commands can write here, so the folder is a new one and the file is never one that exists.
        let folder = tempfile::Builder::new().prefix("received-").tempdir_in(scratch)?.keep();
        let plain_name: String = name.chars().filter(|c| !c.is_control()).take(MOST_NAME_CHARACTERS).collect();
        let path = folder.join(Path::new(&plain_name).file_name().unwrap_or("file".as_ref()));
        let saved = File::create_new(&path).and_then(|mut file| file.write_all(bytes));
        saved.with_context(|| format!("cannot save {plain_name}"))?;
        let public = Path::new(TEMPORARY).join(path.strip_prefix(scratch)?);
        Ok(if self.in_scratch(&public).is_some() { public } else { path })
    }

    /// The place in the conversation's own folder that stands for a path under `/tmp`.
    pub(super) fn in_scratch(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(TEMPORARY).ok()?;
        if self.is_shared_with_user(path) || self.permissions.mode() == PermissionMode::Bypass {
            return None;
        }
        if self.protection().tier == Tier::Off {
            return None;
        }
        Some(self.scratch.opened()?.join(rest).components().collect())
    }

    /// The project, the home folder or a toolchain may itself lie in `/tmp`.
    fn is_shared_with_user(&self, path: &Path) -> bool {
        let project = &self.permissions.project;
        let home = sandbox::home();
        let holds_it = |folder: &Path| path.starts_with(folder) && folder != Path::new(TEMPORARY);
        path.starts_with(project.top())
            || [&home, project.original().top(), self.permissions.config().path()].into_iter().any(holds_it)
            || self.scratch.opened().is_some_and(holds_it)
            || self.permissions.shows_to_commands(path)
    }

    /// The conversation's own folder, if commands know it as `/tmp`.
    pub fn folder_shown_as_temporary(&self) -> Option<PathBuf> {
        let runner = lock(&self.sandboxes).runners().pop()?;
        let is_mounted = runner.tier.has_own_network() && self.permissions.mode() != PermissionMode::Bypass;
        self.scratch.opened().filter(|_| is_mounted).map(Into::into)
    }

    /// For a command that would not find this file of the conversation's under `/tmp`, gives where it really is.
    pub fn real_place_for(&self, path: &Path, is_confined: bool) -> Option<PathBuf> {
        let own = self.in_scratch(path).filter(|own| own.is_file())?;
        (!is_confined || self.folder_shown_as_temporary().is_none()).then_some(own)
    }
}
