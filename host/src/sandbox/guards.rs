//! The paths inside a project that a command must not change or see. They are worked out before
//! each command, because saving a file by renaming undoes whatever was mounted on it.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Permissions;
use super::policy::Effect;

/// Agents run what these say.
pub const AGENT_SETTINGS: [&str; 4] = [".context", ".claude", ".mcp.json", ".lean-ctx"];
/// git runs what these say, or takes its settings from where they point.
pub const GIT_SETTINGS: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];

#[derive(Default, Serialize, Deserialize)]
pub struct Guards {
    /// Writable, but not to be moved aside for a substitute.
    pub pinned: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Settings that cannot be guarded, because they are missing or are links, with any link's target.
    #[serde(skip)]
    unguarded: Vec<(PathBuf, Option<PathBuf>)>,
}

pub fn steers_programs(path: &Path) -> bool {
    path.iter().any(|part| AGENT_SETTINGS.iter().chain(&[".git"]).any(|name| part.eq_ignore_ascii_case(name)))
}

/// What a survey of the whole tree found.
#[derive(Clone, Default)]
pub struct Landmarks {
    pub secrets: Vec<PathBuf>,
    /// The folders in which git keeps the state of submodules, worktrees and nested repositories.
    pub git_folders: Vec<PathBuf>,
}

impl Guards {
    pub fn of(permissions: &Permissions, landmarks: &Landmarks) -> Guards {
        let (root, mut guards) = (permissions.project.root(), Guards::default());
        let repository = permissions.project.repository();
        let mut git_folders: Vec<_> =
            repository.iter().flat_map(|repository| [repository.common.clone(), repository.own.clone()]).collect();
        git_folders.extend(landmarks.git_folders.iter().filter(|folder| folder.is_dir()).cloned());
        git_folders.sort();
        git_folders.dedup();
        let mut settings: Vec<_> = AGENT_SETTINGS.iter().map(|name| root.join(name)).collect();
        settings.extend(git_folders.iter().flat_map(|folder| GIT_SETTINGS.map(|name| folder.join(name))));
        // A worktree's `.git` is a file that points to the rest. With no repository, one may yet be made.
        settings.extend(Some(root.join(".git")).filter(|link| link.is_file()));
        settings.extend(repository.is_none().then(|| root.join(".git/hooks")));
        for path in settings {
            match path.canonicalize() {
                Ok(real) if real == path => guards.read_only.push(path),
                real => {
                    guards.read_only.extend(real.ok().filter(|real| real.starts_with(root)));
                    guards.unguarded.push((path.clone(), path.read_link().ok()));
                }
            }
        }
        guards.pinned = git_folders;
        guards.read_only.extend(
            permissions.policy().bases(Effect::Deny, true).filter(|path| path.starts_with(root) && path.exists()),
        );

        let hides = permissions.hider();
        let top = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
        let secrets = top
            .chain(landmarks.secrets.iter().cloned())
            .filter(|path| hides(path))
            .filter_map(|path| path.canonicalize().ok());
        // A folder named `.env` is a virtual environment.
        guards.hidden = secrets.filter(|path| !(path.is_dir() && crate::project::holds_secrets(path))).collect();
        guards.hidden.sort();
        guards.hidden.dedup();
        guards
    }

    /// Renames what a command made where nothing could be guarded, so that no program acts on it.
    pub fn set_aside_new_settings(&self) -> Vec<PathBuf> {
        let mut moved = Vec::new();
        for (path, target) in &self.unguarded {
            let is_new = path.symlink_metadata().is_ok() && (target.is_none() || path.read_link().ok() != *target);
            // `git init` fills its hooks folder with samples, which do nothing.
            let is_sample = |entry: fs::DirEntry| entry.path().extension().is_some_and(|ending| ending == "sample");
            let is_idle =
                || !path.is_symlink() && fs::read_dir(path).is_ok_and(|entries| entries.flatten().all(is_sample));
            let aside = path.with_added_extension(format!("blocked-{:04x}", fastrand::u16(..)));
            if is_new && !is_idle() && fs::rename(path, &aside).is_ok() {
                moved.push(aside);
            }
        }
        moved
    }
}
