//! What some turns changed, for people to read.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::content_store::ContentStore;
use super::journal::{ChangeAuthor, TurnSpan};
use super::net::{look_at, present_version};
use super::tree::Tree;
use super::version::Version;
use super::{Checkpoints, kinds};
use crate::config::text_file::TextFile;
use crate::project::ignores::Ignores;
use crate::project::repository::Repository;
use crate::project::tracked::GitIndex;
use crate::project::whole_diff;

/// A longer file is named, but its lines are not compared.
const LONGEST_COMPARED: u64 = 8 << 20;

#[derive(Default)]
pub struct Differences {
    pub files: Vec<FileDiff>,
    /// The changed files that git ignores, unless the user asked for them by their path.
    pub ignored: Vec<PathBuf>,
    /// The git folders whose state has changed.
    pub repositories: BTreeSet<PathBuf>,
}

pub struct FileDiff {
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// The earlier mode and the later one, if they differ.
    pub modes: Option<(u32, u32)>,
    /// This is `None` for a file that is binary or large. A link's one line is its target.
    pub hunks: Option<String>,
    /// Whether the user may have made the change, or a part of it.
    pub may_be_users: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ChangeKind {
    Added,
    Deleted,
    Modified,
}

impl Checkpoints {
    /// What still differs from before the turns, in the whole project or only under one path.
    pub fn differences(&self, span: TurnSpan, under: Option<&Path>) -> Result<Differences> {
        self.with(|content_store| {
            let nets = self.net_changes(content_store, span)?;
            let latest = Tree::load_around(content_store.db, nets.keys().map(PathBuf::as_path))?;
            let mut ignored = IgnoredFiles::default();
            let mut differences = Differences::default();
            for (path, net) in nets {
                // Folders show in the paths of their files.
                let [before, after] =
                    [net.before, net.after].map(|side| if side.is_folder() { Version::Absent } else { side });
                let is_wanted = under.is_none_or(|under| path.starts_with(under))
                    && !(net.is_database && kinds::is_shared_memory(&path))
                    && content_store.git.repository_of_object(&path).is_none();
                if !is_wanted || content_store.are_same(&path, &before, &after) {
                    continue;
                }
                let found = look_at(&path).filter(|found| !found.is_dir());
                if content_store.are_same(
                    &path,
                    &before,
                    &present_version(content_store, &latest, &path, found.as_ref())?,
                ) {
                    continue;
                }
                if let Some(folder) = content_store.git.holding(&path) {
                    differences.repositories.insert(folder.into());
                } else if under.is_none() && ignored.contains(&path) {
                    differences.ignored.push(path);
                } else {
                    let may_be_users = net.is_interleaved || net.author >= ChangeAuthor::Unsure;
                    differences.files.push(FileDiff { may_be_users, ..compare(content_store, path, &before, &after) });
                }
            }
            Ok(differences)
        })
    }
}

#[derive(Default)]
struct IgnoredFiles {
    rules: Ignores,
    /// They are kept by their repository's top.
    indexes: HashMap<PathBuf, Option<GitIndex>>,
}

impl IgnoredFiles {
    fn contains(&mut self, path: &Path) -> bool {
        if !self.rules.covers(path, false) {
            return false;
        }
        let Some(repository) = Repository::holding(path) else { return true };
        let index = self.indexes.entry(repository.top.clone()).or_insert_with(|| repository.index());
        !index.as_ref().is_some_and(|index| index.tracks(path))
    }
}

fn compare(content_store: &ContentStore, path: PathBuf, before: &Version, after: &Version) -> FileDiff {
    let text = |version: &Version| match version {
        Version::Absent => Some(String::new()),
        Version::Link(target) => Some(format!("link to {}\n", target.display())),
        _ => {
            let bytes = content_store.read(version, LONGEST_COMPARED)?;
            Some(TextFile::decode(&bytes)).filter(|file| !file.is_binary()).map(|file| file.text.into_owned())
        }
    };
    let kind = match (before, after) {
        (Version::Absent, _) => ChangeKind::Added,
        (_, Version::Absent) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    };
    let modes = match (before, after) {
        (Version::File { mode: earlier, .. }, Version::File { mode: later, .. }) if earlier != later => {
            Some((*earlier, *later))
        }
        _ => None,
    };
    FileDiff {
        path,
        kind,
        modes,
        may_be_users: false,
        hunks: text(before).zip(text(after)).map(|(before, after)| whole_diff(&before, &after)),
    }
}
