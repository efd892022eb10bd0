//! Works out each step that going back would take, and what speaks against it. Nothing is changed yet.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::content_store::ContentStore;
use super::journal::{self, ChangeAuthor, ChangeOrigin, Remark, TurnSpan};
use super::net::{NetChange, look_at, present_version};
use super::rewinds::Rewind;
use super::tree::Tree;
use super::version::Version;
use super::{Checkpoints, git_steps, kinds};
use crate::project::files;
use crate::sys::{self, Metadata};

#[derive(Default)]
pub struct UndoPlan {
    /// They are in order of path, so a folder comes before what it holds.
    pub(super) steps: Vec<Step>,
    pub remarks: Vec<Remark>,
}

/// One path that going back would change.
pub struct Step {
    pub path: PathBuf,
    pub action: Action,
    /// The git folder that it is in, unless that is all of it.
    pub git_folder: Option<PathBuf>,
    pub(super) target: Version,
    pub(super) present: Version,
    /// How the turns left the path.
    left_as: Version,
    pub(super) found: Option<Metadata>,
    pub(super) author: ChangeAuthor,
    pub(super) origin: ChangeOrigin,
    pub(super) is_database: bool,
    pub(super) doubt: Option<SkipReason>,
    pub(super) hindrance: Option<SkipReason>,
}

#[derive(Clone, PartialEq)]
pub enum Action {
    Restore,
    Delete,
    /// Something that was not saved has only been moved, and is now at this path.
    MoveBack(PathBuf),
    /// It is a tool's cache, which goes with all that it holds.
    ClearCache,
}

/// Why a step is not taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SkipReason {
    // The user can overrule these.
    ChangedSince,
    MayBeUsers,
    PresentIsUnsaved,
    PresentWasMovedIn,
    OtherWorktree,
    ByCommand,
    // Nothing can overrule these.
    InUse,
    NotSaved,
    Generated,
    CopyIsMissing,
    MovedIn,
    MayBeOnlyCopy,
    NotEmpty,
    Blocked,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Back,
    /// Back to before a rewind, as in a redo.
    Reversal,
    /// These two are for a rewind that was cut short, so that each path may be on either side of its step.
    BackFromHalfway,
    OnFromHalfway,
}

impl Direction {
    fn is_from_halfway(self) -> bool {
        matches!(self, Direction::BackFromHalfway | Direction::OnFromHalfway)
    }
}

impl Step {
    pub fn is_folder(&self) -> bool {
        if self.target == Version::Absent { self.finds_folder() } else { self.target.is_folder() }
    }

    pub(super) fn finds_folder(&self) -> bool {
        self.found.as_ref().is_some_and(|found| found.is_dir())
    }

    /// Whether what stands at the path must go before the target can take its place.
    pub(super) fn changes_kind(&self) -> bool {
        self.action == Action::Restore && self.found.is_some() && self.finds_folder() != self.target.is_folder()
    }
}

impl Checkpoints {
    pub fn plan(&self, span: TurnSpan) -> Result<UndoPlan> {
        self.plan_in(span, Direction::Back)
    }

    pub fn plan_to_reverse(&self, rewind: &Rewind) -> Result<UndoPlan> {
        let direction = if rewind.unfinished.is_some() { Direction::BackFromHalfway } else { Direction::Reversal };
        self.plan_in(TurnSpan::Turn(rewind.turn), direction)
    }

    pub fn plan_to_finish(&self, rewind: &Rewind) -> Result<UndoPlan> {
        self.plan_in(TurnSpan::Turn(rewind.turn), Direction::OnFromHalfway)
    }

    fn plan_in(&self, span: TurnSpan, direction: Direction) -> Result<UndoPlan> {
        self.with(|content_store| {
            let mut nets = self.net_changes(content_store, span)?;
            if direction == Direction::Reversal {
                git_steps::add_leftover_objects(&mut nets, content_store)?;
            }
            if direction.is_from_halfway() {
                for folder in nets.keys().filter_map(|path| path.parent()).collect::<BTreeSet<_>>() {
                    files::remove_drafts(folder);
                }
            }
            let latest = Tree::load_around(content_store.db, nets.keys().map(PathBuf::as_path))?;
            let mut steps = BTreeMap::new();
            content_store.transaction(|| {
                for (path, mut net) in nets {
                    if direction == Direction::OnFromHalfway {
                        std::mem::swap(&mut net.before, &mut net.after);
                    }
                    if let Some(step) = step_for(content_store, &latest, &path, net, direction)? {
                        steps.insert(path, step);
                    }
                }
                Ok(())
            })?;
            let remarks = journal::remarks_in(content_store.db, span)?;
            let own = self.project.repository().map(|repository| repository.own);
            git_steps::review(&mut steps, &content_store.git, own.as_deref(), &remarks);
            pair_moves(&mut steps);
            keep_folders_from_elsewhere(&mut steps);
            steps.retain(|path, step| !(kinds::is_cache(path) && step.hindrance == Some(SkipReason::Generated)));
            Ok(UndoPlan { steps: steps.into_values().collect(), remarks })
        })
    }
}

/// The step from what stands at a path to `net.before`, if they differ.
fn step_for(
    content_store: &ContentStore,
    latest: &Tree,
    path: &Path,
    net: NetChange,
    direction: Direction,
) -> Result<Option<Step>> {
    let found = look_at(path);
    let mut present = present_version(content_store, latest, path, found.as_ref())?;
    if content_store.are_same(path, &present, &net.before) {
        return Ok(None);
    }
    if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        present = Version::UNSEEN;
    }
    let is_folder = found.as_ref().is_some_and(|found| found.is_dir());
    let is_as_left = content_store.are_same(path, &present, &net.after) || is_folder && !net.after.is_saved();
    if is_folder && is_as_left && matches!(net.after, Version::Generated { .. }) {
        present = net.after.clone();
    }
    let is_between = direction.is_from_halfway() && found.is_none();
    let is_deletion = net.before == Version::Absent;
    // Only an empty folder is deleted, and an object or a database's shared memory holds nobody's work.
    let is_harmless = is_deletion && is_folder
        || net.is_database && kinds::is_shared_memory(path)
        || content_store.git.repository_of_object(path).is_some();
    let doubt = if is_harmless {
        None
    } else if net.is_interleaved || !is_as_left && !is_between {
        Some(SkipReason::ChangedSince)
    } else if !is_folder && !present.is_saved() {
        Some(SkipReason::PresentIsUnsaved)
    } else if !is_deletion && net.origin == ChangeOrigin::Elsewhere {
        Some(SkipReason::PresentWasMovedIn)
    } else {
        (net.author >= ChangeAuthor::Unsure).then_some(SkipReason::MayBeUsers)
    };
    let hindrance = match net.before {
        // The program would go on with the files that we had replaced, and mix them with ours.
        _ if net.is_database
            && kinds::database_files(kinds::database_of(path)).iter().any(|file| sys::is_locked(file)) =>
        {
            Some(SkipReason::InUse)
        }
        Version::Unsaved { .. } => Some(SkipReason::NotSaved),
        Version::Generated { .. } if !is_folder => Some(SkipReason::Generated),
        Version::Absent if net.origin == ChangeOrigin::Elsewhere && !is_folder => Some(SkipReason::MovedIn),
        _ => (!content_store.holds(&net.before)).then_some(SkipReason::CopyIsMissing),
    };
    let action = match is_deletion {
        true if is_folder && kinds::is_cache(path) && net.origin != ChangeOrigin::Elsewhere => Action::ClearCache,
        true => Action::Delete,
        false => Action::Restore,
    };
    Ok(Some(Step {
        path: path.into(),
        action,
        git_folder: content_store.git.holding(path).filter(|folder| *folder != path).map(Into::into),
        author: if is_deletion && is_folder { ChangeAuthor::Tool } else { net.author },
        target: net.before,
        present,
        left_as: net.after,
        found,
        origin: net.origin,
        is_database: net.is_database,
        doubt,
        hindrance,
    }))
}

/// What was not saved can still go back if it was only moved.
fn pair_moves(steps: &mut BTreeMap<PathBuf, Step>) {
    let mut moves = Vec::new();
    for step in steps.values().filter(|step| step.action == Action::Delete) {
        let ChangeOrigin::MovedFrom(source) = &step.origin else { continue };
        let is_same = |home: &Step| match home.target {
            // Under its new name it may no longer count as generated.
            Version::Generated { .. } => step.finds_folder(),
            Version::Unsaved { .. } => home.target == step.left_as,
            _ => false,
        };
        let is_awaited = |home: &&Step| home.found.is_none() && is_same(home);
        moves
            .extend(steps.get(Path::new(source)).filter(is_awaited).map(|home| (step.path.clone(), home.path.clone())));
    }
    for (place, home) in moves {
        for path in paths_from(steps, &place) {
            steps.remove(&path);
        }
        if let Some(step) = steps.get_mut(&home) {
            step.action = Action::MoveBack(place);
            step.hindrance = None;
        }
    }
}

/// A file in such a folder may be new only because a command has rewritten it.
fn keep_folders_from_elsewhere(steps: &mut BTreeMap<PathBuf, Step>) {
    let is_moved_in =
        |step: &&Step| step.action == Action::Delete && step.finds_folder() && step.origin == ChangeOrigin::Elsewhere;
    let folders: Vec<_> = steps.values().filter(is_moved_in).map(|step| step.path.clone()).collect();
    for folder in folders {
        for path in paths_from(steps, &folder) {
            steps.entry(path).and_modify(|step| step.hindrance = Some(SkipReason::MovedIn));
        }
    }
}

/// The paths of the steps at `folder` and under it.
fn paths_from(steps: &BTreeMap<PathBuf, Step>, folder: &Path) -> Vec<PathBuf> {
    let following = steps.range(folder.to_owned()..).map(|(path, _)| path);
    following.take_while(|path| path.starts_with(folder)).cloned().collect()
}
