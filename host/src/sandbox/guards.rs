//! The paths inside a project that a command must not change or see. They are sent before each command, because saving
//! a file by renaming undoes whatever was mounted on it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::sys::Stamp;

/// Agents run what these say.
pub const AGENT_SETTINGS: [&str; 4] = [".context", ".claude", ".mcp.json", ".lean-ctx"];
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
    #[serde(with = "super::protocol::by_any_path")]
    pub paths: BTreeMap<PathBuf, Guard>,
    /// These folders cannot be renamed. Unlike a pinned one, files can still be moved in and out.
    #[serde(with = "super::protocol::any_paths")]
    pub unmovable: BTreeSet<PathBuf>,
    /// Further settings for git.
    pub git_config: BTreeMap<String, String>,
    /// The settings that cannot be guarded, because they are missing or are links, with any link's target.
    #[serde(skip)]
    unguarded: Vec<(PathBuf, Option<PathBuf>)>,
}

pub fn steers_programs(path: &Path) -> bool {
    path.iter().any(|part| AGENT_SETTINGS.iter().chain(&[".git"]).any(|name| part.eq_ignore_ascii_case(name)))
}

/// Renames what a command should not have made, so that no program acts on it. Gives its new name.
pub fn set_aside(path: &Path) -> Option<PathBuf> {
    let aside = path.with_added_extension(format!("blocked-{:04x}", fastrand::u16(..)));
    fs::rename(path, &aside).ok().map(|()| aside)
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
    pub fn for_settings(folders: &[&Path], git_folders: &BTreeSet<PathBuf>) -> Guards {
        let mut guards = Guards::default();
        let mut settings = BTreeSet::new();
        for folder in git_folders {
            guards.add(folder, Guard::Pinned);
            settings.extend(GIT_SETTINGS.map(|name| folder.join(name)));
        }
        for folder in folders {
            settings.extend(AGENT_SETTINGS.map(|name| folder.join(name)));
            // A worktree's `.git` is a file that points to the rest. With no repository, one may yet be made.
            let git = folder.join(".git");
            if !git_folders.contains(&git) {
                settings.insert(if git.is_file() { git } else { git.join("hooks") });
            }
        }
        for path in settings {
            let target = match path.symlink_metadata() {
                Ok(found) if found.is_symlink() => path.read_link().ok(),
                Ok(_) => {
                    guards.add(&path, Guard::ReadOnly);
                    continue;
                }
                Err(_) => None,
            };
            let real = target.as_ref().and_then(|_| path.canonicalize().ok());
            if let Some(real) = real.filter(|real| folders.iter().any(|folder| real.starts_with(folder))) {
                guards.add(&real, Guard::ReadOnly);
            }
            guards.unguarded.push((path, target));
        }
        guards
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

    /// Sets aside the settings that a command made where nothing could be guarded.
    pub fn set_aside_new_settings(&self) -> Vec<PathBuf> {
        self.set_aside_where(|_| true)
    }

    pub fn set_aside_new_git_settings(&self) -> Vec<PathBuf> {
        let is_in_known_folder = |path: &Path| path.parent().is_some_and(|folder| self.paths.contains_key(folder));
        self.set_aside_where(|path| is_in_known_folder(path) && GIT_SETTINGS.iter().any(|name| path.ends_with(name)))
    }

    fn set_aside_where(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let mut moved = Vec::new();
        for (path, target) in self.unguarded.iter().filter(|(path, _)| is_wanted(path)) {
            let is_new = path.symlink_metadata().is_ok() && (target.is_none() || path.read_link().ok() != *target);
            // `git init` fills its hooks folder with samples, which do nothing.
            let is_sample = |entry: fs::DirEntry| entry.path().extension().is_some_and(|ending| ending == "sample");
            let is_idle =
                || !path.is_symlink() && fs::read_dir(path).is_ok_and(|entries| entries.flatten().all(is_sample));
            if is_new && !is_idle() {
                moved.extend(set_aside(path));
            }
        }
        moved
    }
}
