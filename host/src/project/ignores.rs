//! Which paths git would ignore, worked out without running git.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder, Glob, gitconfig_excludes_path};

use super::repository::Repository;
use crate::conversation::lock;

/// It reads each folder's rules once, so it answers for the moment at which it was made.
#[derive(Default)]
pub struct Ignores(Mutex<HashMap<PathBuf, Arc<Rules>>>);

struct Rules {
    patterns: Gitignore,
    /// The rules of the folders above a repository do not reach into it.
    is_top: bool,
}

impl Ignores {
    /// Whether a rule covers the path. git does not ignore a tracked file even then.
    pub fn covers(&self, path: &Path, is_folder: bool) -> bool {
        self.ignores(path, |patterns| patterns.matched_path_or_any_parents(path, is_folder))
    }

    /// Whether a rule ignores this very folder, and not merely one above it.
    pub fn names_folder(&self, folder: &Path) -> bool {
        self.ignores(folder, |patterns| patterns.matched(folder, true))
    }

    fn ignores(&self, path: &Path, judge: impl Fn(&Gitignore) -> Match<&Glob>) -> bool {
        for folder in path.ancestors().skip(1) {
            let rules = self.rules_in(folder);
            let verdict = judge(&rules.patterns);
            if !verdict.is_none() || rules.is_top {
                return verdict.is_ignore();
            }
        }
        false
    }

    fn rules_in(&self, folder: &Path) -> Arc<Rules> {
        lock(&self.0).entry(folder.into()).or_insert_with(|| Arc::new(Rules::read(folder))).clone()
    }
}

impl Rules {
    fn read(folder: &Path) -> Rules {
        let is_top = folder.join(".git").exists();
        // A later file's patterns override an earlier one's.
        let mut files = Vec::new();
        if is_top {
            files.extend(gitconfig_excludes_path());
            files.extend(Repository::holding(folder).map(|repository| repository.common.join("info/exclude")));
        }
        files.push(folder.join(".gitignore"));
        let mut builder = GitignoreBuilder::new(folder);
        for file in files.iter().filter(|file| file.is_file()) {
            // A line with a mistake is passed over, as git does.
            builder.add(file);
        }
        Rules { patterns: builder.build().unwrap_or_else(|_| Gitignore::empty()), is_top }
    }
}
