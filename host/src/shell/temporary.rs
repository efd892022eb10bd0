//! Gives `/tmp` the same meaning for file tools as it has for commands.

use std::path::{Path, PathBuf};

use context_permissions::PermissionMode;

use super::Shell;
use crate::conversation::lock;
use crate::project::Target;
use crate::sandbox::{self, Tier};

const TEMPORARY: &str = "/tmp";
/// A link in the conversation's `/tmp` may lead to another path there.
const MOST_LINKS: usize = 8;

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
