//! The paths inside a project that a command must not change or see. They are sent before each command, because saving
//! a file by renaming undoes whatever was mounted on it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::comparison::{Leeway, SettingsKind};
use crate::sys::{RealPath, Stamp};

/// Agents run what these say.
pub const AGENT_SETTINGS: [&str; 5] = [".context", ".claude", ".codex", ".mcp.json", ".lean-ctx"];
/// git runs what these say, or takes its settings from where they point.
pub const GIT_SETTINGS: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
/// The git filter that stands between a tracked file's placeholder and the index.
const FILTER: &str = "context-closed";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Guard {
    /// It is writable, but cannot be moved aside for a substitute.
    Pinned,
    ReadOnly,
    /// It is read-only, and has these further lines. `original` shows when the copy is out of date.
    Extended {
        lines: String,
        original: Option<Stamp>,
    },
    /// A note stands in its place, which `cp -r` and searches can read. The list has what git tracks there.
    Closed(Vec<Placeholder>),
    /// It is a folder that cannot be entered.
    Sealed,
}

/// What stands in for a tracked file. With the same length and mode, git asks our filter whether it has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placeholder {
    /// The path is relative to the closed one, so it is empty if that is a file.
    pub path: PathBuf,
    pub length: u64,
    pub is_executable: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Guards {
    /// A folder comes before what it holds.
    #[serde(with = "super::wire_paths::by_any_path")]
    pub paths: BTreeMap<PathBuf, Guard>,
    /// These folders cannot be renamed. Unlike a pinned one, files can still be moved in and out.
    #[serde(with = "super::wire_paths::any_paths")]
    pub unmovable: BTreeSet<PathBuf>,
    /// Further settings for git.
    pub git_config: BTreeMap<String, String>,
    /// The settings that no mount covers, and that are compared before and after the command.
    #[serde(skip)]
    pub compared: BTreeMap<PathBuf, SettingsKind>,
    #[serde(skip)]
    pub leeway: Leeway,
}

/// How settings are kept from a command.
#[derive(Clone, Copy, PartialEq)]
pub enum SettingsGuard {
    /// Those that exist are read-only.
    Mounts,
    /// Hooks are read-only, and what git's ordinary work changes is compared.
    RoomForGit,
    /// All are compared, as there are no mounts.
    Comparison,
}

pub fn steers_programs(path: &Path) -> bool {
    path.iter().any(|part| AGENT_SETTINGS.iter().chain(&[".git"]).any(|name| part.eq_ignore_ascii_case(name)))
}

/// Renames what a command should not have made, so that no program acts on it. Gives its new name.
pub fn set_aside(path: &Path) -> Option<PathBuf> {
    let aside = path.with_added_extension(format!("blocked-{:04x}", fastrand::u16(..)));
    fs::rename(path, &aside).ok()?;
    Some(aside)
}

impl Guard {
    fn strength(&self) -> u8 {
        match self {
            Guard::Pinned => 0,
            Guard::ReadOnly => 1,
            Guard::Extended { .. } => 2,
            Guard::Closed(_) | Guard::Sealed => 3,
        }
    }

    pub fn hides(&self) -> bool {
        matches!(self, Guard::Closed(_) | Guard::Sealed)
    }
}

impl Guards {
    /// Guards the settings of agents and of git in each of the folders that commands can write to.
    pub fn for_settings(folders: &[PathBuf], git_folders: &BTreeSet<PathBuf>, means: SettingsGuard) -> Guards {
        let mut settings = BTreeMap::new();
        let mut add_git_folder = |folder: &Path| {
            settings.insert(folder.to_owned(), SettingsKind::GitFolder);
            for name in GIT_SETTINGS {
                let kind = if name.starts_with("config") { SettingsKind::GitConfig } else { SettingsKind::GitFixed };
                settings.insert(folder.join(name), kind);
            }
        };
        for folder in git_folders {
            add_git_folder(folder);
        }
        // A worktree's `.git` is a file that points to the rest. With no repository, one may yet be made.
        let (pointers, others): (Vec<_>, Vec<_>) =
            folders.iter().map(|folder| folder.join(".git")).partition(|git| git.is_file());
        for folder in others {
            add_git_folder(&folder);
        }
        settings.extend(pointers.into_iter().map(|pointer| (pointer, SettingsKind::GitFixed)));
        for folder in folders {
            settings.extend(AGENT_SETTINGS.map(|name| (folder.join(name), SettingsKind::Agent)));
        }

        let mut guards = Guards::default();
        for (path, kind) in settings {
            let is_in_project = |real: &PathBuf| folders.iter().any(|folder| real.starts_with(folder));
            let found = path.symlink_metadata().ok();
            if found.as_ref().is_some_and(Metadata::is_symlink)
                && let Some(real) = path.real_path().ok().filter(is_in_project)
            {
                guards.add_settings(real, kind, means, true);
            }
            // A mount needs something to cover, and would follow a link.
            guards.add_settings(path, kind, means, found.is_some_and(|found| !found.is_symlink()));
        }
        guards
    }

    fn add_settings(&mut self, path: PathBuf, kind: SettingsKind, means: SettingsGuard, can_be_mounted: bool) {
        // git deletes a linked worktree's folder along with the worktree.
        let is_of_worktree = path.ancestors().skip(1).take(2).any(|above| above.ends_with("worktrees"));
        // This says where a linked worktree is, and changes when git moves that.
        if means == SettingsGuard::RoomForGit && is_of_worktree && path.ends_with("gitdir") {
            return;
        }
        let is_gits_to_change = is_of_worktree || matches!(kind, SettingsKind::Agent | SettingsKind::GitConfig);
        let is_mounted = match means {
            SettingsGuard::Mounts => true,
            SettingsGuard::RoomForGit => !is_gits_to_change,
            SettingsGuard::Comparison => false,
        };
        if is_mounted && can_be_mounted {
            self.add(&path, if kind == SettingsKind::GitFolder { Guard::Pinned } else { Guard::ReadOnly });
        } else {
            self.compared.insert(path, kind);
        }
    }

    /// If the path has a guard already, the stronger one stays.
    pub fn add(&mut self, path: &Path, guard: Guard) {
        if self.paths.get(path).is_none_or(|other| other.strength() < guard.strength()) {
            self.paths.insert(path.into(), guard);
        }
    }

    /// Keeps git from taking placeholders for the user's files. It ignores the untracked ones, and a filter gives it the
    /// index's own content for the tracked ones, so that `git add -A` and `git diff` pass over them.
    pub fn keep_from_git(&mut self, top: &Path, git_folder: &Path, hidden: &[PathBuf], tracked: &[PathBuf]) {
        let pattern = |path: &PathBuf| {
            let bytes = path.strip_prefix(top).unwrap_or(path).as_os_str().as_encoded_bytes().iter();
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
            bytes.map(|&byte| if is_plain(byte) { char::from(byte) } else { '?' }).collect::<String>()
        };
        let mut extend = |name: &str, lines: String| {
            let path = git_folder.join("info").join(name);
            match self.paths.get_mut(&path) {
                Some(Guard::Extended { lines: earlier, .. }) => *earlier += &lines,
                _ => self.add(&path, Guard::Extended { lines, original: Stamp::at(&path) }),
            }
        };
        extend("exclude", hidden.iter().map(|path| format!("/{}\n", pattern(path))).collect());
        if !tracked.is_empty() {
            extend(
                "attributes",
                tracked.iter().map(|path| format!("/{} filter={FILTER} -text\n", pattern(path))).collect(),
            );
            self.git_config.insert(format!("filter.{FILTER}.clean"), "git cat-file blob :0:%f".into());
        }
    }
}
