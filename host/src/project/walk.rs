//! Walking a tree as ripgrep does, but with hidden files, as `.github` and its like are code too.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::conversation::lock;
use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use ignore::{WalkBuilder, WalkState};
use tokio_util::sync::CancellationToken;

/// A gitignore-style glob: without a slash it matches names at any depth, and `!` inverts it.
pub struct Pattern {
    matcher: GlobMatcher,
    whole_path: bool,
    inverted: bool,
}

impl Pattern {
    pub fn new(glob: &str) -> Result<Self> {
        let (inverted, glob) = glob.strip_prefix('!').map_or((false, glob), |rest| (true, rest));
        let glob =
            if glob.contains(',') && !glob.contains('{') { &format!("{{{}}}", glob.replace(", ", ",")) } else { glob };
        let built = GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
        let matcher = built.context("write a glob such as **/*.{ts,tsx}")?.compile_matcher();
        Ok(Pattern { matcher, whole_path: glob.contains('/'), inverted })
    }

    /// Tries a file's path as seen from each of `bases`.
    pub fn matches(&self, path: &Path, bases: &[&Path]) -> bool {
        let found = match self.whole_path {
            true => bases.iter().any(|base| self.matcher.is_match(path.strip_prefix(base).unwrap_or(path))),
            false => path.file_name().is_some_and(|name| self.matcher.is_match(name)),
        };
        found != self.inverted
    }
}

/// Visits the entries under `root` that are neither ignored nor folders, on several threads.
/// `visitor` makes each thread's own function. Gives the folders that could not be listed.
pub fn visit<V>(root: &Path, cancel: &CancellationToken, mut visitor: impl FnMut() -> V) -> Vec<PathBuf>
where
    V: FnMut(ignore::DirEntry) + Send,
{
    // Inside a repository, git's own bounds on which ignore files count are the right ones.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let found_any = &AtomicBool::new(false);
    let unlisted = &Mutex::new(Vec::new());
    // A folder that is asked for by name is searched even if a rule above it ignores all it holds.
    for heeds_parents in [true, false] {
        let mut walk = WalkBuilder::new(root);
        walk.hidden(false).require_git(in_repository).parents(heeds_parents);
        walk.filter_entry(|entry| !matches!(entry.file_name().to_str(), Some(".git" | ".hg" | ".svn" | ".jj")));
        walk.build_parallel().run(|| {
            let mut visit = visitor();
            Box::new(move |entry| {
                match entry {
                    Ok(entry) if entry.file_type().is_some_and(|kind| !kind.is_dir()) => {
                        found_any.store(true, Ordering::Relaxed);
                        visit(entry);
                    }
                    Ok(_) => {}
                    Err(error) => lock(unlisted).extend(path_of(&error).filter(|path| path.is_dir()).map(Into::into)),
                }
                if cancel.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
            })
        });
        if found_any.load(Ordering::Relaxed) {
            break;
        }
    }
    std::mem::take(&mut lock(unlisted))
}

fn path_of(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => path_of(err),
        _ => None,
    }
}

/// The files under `root` that `wanted` accepts, in order.
pub fn list(root: &Path, cancel: &CancellationToken, wanted: impl Fn(&Path) -> bool + Sync) -> Vec<PathBuf> {
    let found = Mutex::new(Vec::new());
    visit(root, cancel, || {
        |entry: ignore::DirEntry| {
            if wanted(entry.path()) {
                lock(&found).push(entry.into_path());
            }
        }
    });
    let mut found = std::mem::take(&mut *lock(&found));
    found.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    found
}

/// Counts, up to `most`, all at or under a path that is not a folder. Ignore files do not apply, and what cannot be read
/// counts too.
pub fn count_files(path: &Path, most: usize) -> usize {
    let is_folder = |entry: &ignore::DirEntry| entry.file_type().is_some_and(|kind| kind.is_dir());
    let entries = ignore::WalkBuilder::new(path).standard_filters(false).build();
    entries.filter(|entry| !entry.as_ref().is_ok_and(is_folder)).take(most).count()
}
