//! The care that a plan takes with git's folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::content_store::ContentStore;
use super::journal::{self, ChangeAuthor, ChangeOrigin, Remark};
use super::kinds::GitFolders;
use super::net::{NetChange, look_at};
use super::plan::{Action, SkipReason, Step};
use super::version::Version;

/// These belong to a repository's main worktree, although they lie in the folder that all its worktrees share.
const MAIN_WORKTREE_STATE: [&str; 3] = ["HEAD", "index", "logs/HEAD"];
/// These say what a remote has.
const REMOTE_STATE: [&str; 2] = ["refs/remotes", "logs/refs/remotes"];

type Steps = BTreeMap<PathBuf, Step>;

/// Drops the steps that must never be taken, and marks those that may undo someone else's work. `own` holds the state of
/// our worktree.
pub fn review(steps: &mut Steps, git: &GitFolders, own: Option<&Path>, remarks: &[Remark]) {
    let has_pushed = remarks.iter().any(|remark| matches!(remark, Remark::Push(_)));
    let mut spared = Vec::new();
    let mut doubtful = Vec::new();
    // These are the repositories that the turns made, and that nobody has added to since.
    let mut disposable = Vec::new();
    for step in steps.values().filter(|step| step.action == Action::Delete && step.path.ends_with("HEAD")) {
        let Some(folder) = step.path.parent().filter(|folder| folder.join("objects").is_dir()) else { continue };
        let has_other_refs = !is_all_planned(&folder.join("refs"), steps);
        if !has_other_refs && is_all_planned(&folder.join("objects"), steps) {
            disposable.push(folder);
        // In a repository that was there before, further objects may be those that an earlier undo kept.
        } else if has_other_refs || steps.contains_key(folder) {
            doubtful.push((step.path.clone(), SkipReason::ChangedSince));
        }
    }
    for (path, step) in steps.iter() {
        let holder = git.repository_of_object(path);
        let is_kept_object = holder.is_some_and(|holder| !disposable.iter().any(|folder| holder.starts_with(folder)));
        if step.action == Action::Delete && is_kept_object {
            spared.push(path.clone());
        }
        let Some(folder) = step.git_folder.as_ref().filter(|folder| !steps.contains_key(*folder)) else { continue };
        let is_under = |name: &&str| path.starts_with(folder.join(name));
        if has_pushed && REMOTE_STATE.iter().any(is_under) {
            spared.push(path.clone());
        }
        let is_linked = own.is_some_and(|own| own.starts_with(folder.join("worktrees")));
        let is_of_other_worktree = is_under(&"worktrees") && !own.is_some_and(|own| path.starts_with(own))
            || is_linked && MAIN_WORKTREE_STATE.iter().any(is_under);
        if is_of_other_worktree && step.found.is_some() {
            doubtful.push((path.clone(), SkipReason::OtherWorktree));
        }
    }
    for (path, reason) in doubtful {
        steps.entry(path).and_modify(|step| step.doubt = step.doubt.or(Some(reason)));
    }
    for path in spared {
        steps.remove(&path);
    }
}

/// Undos and redos spare objects, so a repository can hold some that the turn which wiped it never saw. If a redo wipes it
/// again, they go too. An object that no turn has made or deleted is the user's, and then `review` spares them all.
pub fn add_leftover_objects(nets: &mut BTreeMap<PathBuf, NetChange>, content_store: &ContentStore) -> Result<()> {
    let is_deleted = |path: &Path| nets.get(path).is_some_and(|net| net.before == Version::Absent);
    let mut leftovers = Vec::new();
    for repository in nets.keys().filter(|path| path.ends_with("HEAD")).filter_map(|head| head.parent()) {
        let objects = repository.join("objects");
        if is_deleted(&repository.join("HEAD")) && is_deleted(&objects) {
            leftovers.extend(journal::paths_changed_in(content_store.db, &objects)?);
        }
    }
    leftovers.retain(|path| !nets.contains_key(path));
    for path in leftovers {
        let after = content_store.save(&path, look_at(&path).as_ref())?;
        if after.is_saved() {
            let net = NetChange {
                before: Version::Absent,
                after,
                author: ChangeAuthor::Command,
                is_interleaved: false,
                origin: ChangeOrigin::New,
                is_database: false,
            };
            nets.insert(path, net);
        }
    }
    Ok(())
}

/// Whether each file in a folder, at any depth, has a step.
fn is_all_planned(folder: &Path, steps: &Steps) -> bool {
    std::fs::read_dir(folder).into_iter().flatten().flatten().all(|entry| {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        if is_folder { is_all_planned(&entry.path(), steps) } else { steps.contains_key(&entry.path()) }
    })
}
