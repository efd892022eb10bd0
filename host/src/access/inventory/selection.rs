//! Which folders the survey searches, and which names it keeps.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use context_permissions::{FileUse, Policy};

use crate::access::Loaded;
use crate::config::ConfigDir;
use crate::project::Project;
use crate::project::watch::{Selection, Visit, Watch};
use crate::sandbox;

/// If a rule opens the whole home folder, it is searched this deep, which is where programs keep their logins.
const HOME_DEPTH: usize = 3;
/// These hold nothing but git's own data, and most of its files.
const GIT_DATA: [&str; 5] = ["objects", "refs", "logs", "lfs", "rr-cache"];

/// A survey starts anew if any of this changes.
#[derive(Clone, PartialEq)]
pub struct SurveyScope {
    pub roots: Vec<PathBuf>,
    /// The project's top, the folder where we were started, and the added ones.
    pub writable: Vec<PathBuf>,
    /// A root that is too large to search whole, with the depth to which it is searched.
    shallow: Option<(PathBuf, usize)>,
    own_folder: PathBuf,
    restrictions: Vec<String>,
}

impl SurveyScope {
    /// Every folder that commands can read, except for the system's and the toolchains'.
    pub fn of(project: &Project, loaded: &Loaded, config: &ConfigDir) -> SurveyScope {
        let home = sandbox::home();
        let mut folders = vec![project.own_repository().map_or(project.root().into(), |repository| repository.top)];
        folders.extend(loaded.directories.iter().map(|(folder, _)| folder.clone()));
        folders.extend(loaded.policy.allowed_literals(FileUse::Read).filter(|path| path.is_dir()).cloned());
        let (wide, mut folders): (Vec<_>, Vec<_>) = folders.into_iter().partition(|folder| home.starts_with(folder));
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        // Started in the home folder, commands have no sandbox, so there is nothing to guard further down.
        let shallow = (!wide.is_empty()).then(|| (home, if project.is_whole_home() { 1 } else { HOME_DEPTH }));
        let restrictions = loaded.policy.entries.iter().filter(|entry| entry.restricts_files());
        SurveyScope {
            roots: folders,
            writable: loaded
                .directories
                .iter()
                .map(|(folder, _)| folder.clone())
                .chain([project.top().into(), project.root().into()])
                .collect(),
            shallow,
            own_folder: project.resolve(&config.path().to_string_lossy()),
            restrictions: restrictions
                .map(|entry| format!("{} {} {}", entry.source, entry.effect.name(), entry.rule))
                .collect(),
        }
    }

    pub fn watch(&self, policy: Arc<Policy>) -> Watch {
        let roots = self.roots.iter().chain(self.shallow.iter().map(|(root, _)| root)).cloned().collect();
        let literals = policy.restricted_literals().map(|path| path.as_os_str().into()).collect();
        let policy = policy.restricts_files().then_some(policy);
        Watch::new(roots, Box::new(Names { scope: self.clone(), policy, literals }))
    }
}

struct Names {
    scope: SurveyScope,
    /// This is `None` if no rule restricts a file.
    policy: Option<Arc<Policy>>,
    literals: HashSet<std::ffi::OsString>,
}

fn is_in_git_folder(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.iter().any(|part| part == ".git"))
}

pub fn is_git_head(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == "HEAD") && is_in_git_folder(path)
}

impl Selection for Names {
    fn keeps(&self, path: &Path, is_folder: bool) -> bool {
        // A glob such as `*.lock` is not meant for git's own files.
        let is_restricted = |policy: &Arc<Policy>| {
            let name = path.file_name().unwrap_or_default();
            self.literals.contains(path.as_os_str())
                || policy.may_restrict_name(name.as_ref())
                    && !is_in_git_folder(path)
                    && policy.restriction(FileUse::Write, path).is_some()
        };
        !is_folder && (context_secrets::classify(path).is_some() || is_git_head(path))
            || self.policy.as_ref().is_some_and(is_restricted)
    }

    fn visit(&self, folder: &Path) -> Visit {
        let name = folder.file_name().unwrap_or_default();
        let is_git_data = GIT_DATA.map(OsStr::new).contains(&name) && is_in_git_folder(folder);
        let is_too_deep = self.scope.shallow.as_ref().is_some_and(|(root, depth)| {
            !self.scope.roots.iter().any(|whole| folder.starts_with(whole))
                && folder.strip_prefix(root).is_ok_and(|below| below.iter().count() >= *depth)
        });
        if is_git_data || is_too_deep || folder == self.scope.own_folder {
            Visit::Skip
        } else if context_secrets::is_package_folder(name) {
            Visit::Last
        } else {
            Visit::Watch
        }
    }
}
