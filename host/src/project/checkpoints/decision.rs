//! Chooses the steps of a plan to take. Leaving one out can make others wrong, and those are left out too.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::journal::{ChangeAuthor, ChangeOrigin};
use super::kinds::{self, GitFolders};
use super::net::look_at;
use super::plan::{Action, SkipReason, Step, UndoPlan};

/// How much the user wants taken back.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// What the file tools changed.
    Edits,
    /// What the agent changed in any way.
    Agent,
    /// That, and what may be the user's own work in the same files.
    Everything,
}

pub struct Decision<'a> {
    pub taken: Vec<&'a Step>,
    pub left: Vec<(&'a Step, SkipReason)>,
}

/// The reason for which each step is left, by its path.
type Left<'a> = HashMap<&'a Path, SkipReason>;

impl SkipReason {
    /// Whether the user should be asked.
    pub fn is_doubt(self) -> bool {
        matches!(
            self,
            SkipReason::ChangedSince
                | SkipReason::MayBeUsers
                | SkipReason::PresentIsUnsaved
                | SkipReason::PresentWasMovedIn
                | SkipReason::OtherWorktree
        )
    }
}

impl Decision<'_> {
    /// The databases that cannot go back until the programs that have them open are stopped.
    pub fn databases_in_use(&self) -> BTreeSet<&Path> {
        let held = self.left.iter().filter(|(_, reason)| *reason == SkipReason::InUse);
        held.map(|(step, _)| kinds::database_of(&step.path)).collect()
    }

    /// Whether it takes back something that may be the user's own work.
    pub fn overrules_doubt(&self) -> bool {
        self.taken.iter().any(|step| step.doubt.is_some())
    }
}

impl UndoPlan {
    pub fn decide(&self, reach: Reach) -> Decision<'_> {
        let steps: HashMap<&Path, &Step> = self.steps.iter().map(|step| (step.path.as_path(), step)).collect();
        let mut left = Left::new();
        for step in &self.steps {
            let doubt = step.doubt.filter(|_| reach != Reach::Everything);
            let is_beyond_reach = reach == Reach::Edits && step.author > ChangeAuthor::Tool;
            if let Some(reason) = step.hindrance.or(doubt).or(is_beyond_reach.then_some(SkipReason::ByCommand)) {
                left.insert(&step.path, reason);
            }
        }
        loop {
            let count = left.len();
            self.keep_units_whole(&mut left);
            self.keep_last_copies(&mut left);
            self.keep_what_has_no_place(&steps, &mut left);
            if left.len() == count {
                break;
            }
        }
        Decision {
            taken: self.steps.iter().filter(|step| !left.contains_key(step.path.as_path())).collect(),
            left: self.steps.iter().filter_map(|step| Some((step, *left.get(step.path.as_path())?))).collect(),
        }
    }

    /// Half of a repository's state, or half of a database, would be worse than either whole.
    fn keep_units_whole<'a>(&'a self, left: &mut Left<'a>) {
        let unit_of = |step: &'a Step| match &step.git_folder {
            Some(folder) => Some(folder.as_path()),
            None => step.is_database.then(|| kinds::database_of(&step.path)),
        };
        let mut reasons = HashMap::new();
        for step in &self.steps {
            let reason = left.get(step.path.as_path()).filter(|reason| **reason != SkipReason::NotEmpty);
            if let Some((unit, reason)) = unit_of(step).zip(reason) {
                // A hindrance outranks a doubt, as no answer would help.
                let known = reasons.entry(unit).or_insert(*reason);
                if known.is_doubt() && step.hindrance.is_some() {
                    *known = *reason;
                }
            }
        }
        for step in &self.steps {
            if let Some(reason) = unit_of(step).and_then(|unit| reasons.get(unit)) {
                left.insert(&step.path, *reason);
            }
        }
    }

    /// A file is not deleted while the one that it may have been made from stays lost.
    fn keep_last_copies<'a>(&'a self, left: &mut Left<'a>) {
        let is_lost = |step: &Step| {
            matches!(step.hindrance, Some(SkipReason::NotSaved | SkipReason::CopyIsMissing)) && step.found.is_none()
        };
        let has_loss = self.steps.iter().any(is_lost);
        let git = GitFolders::default();
        for step in self.steps.iter().filter(|step| step.action == Action::Delete && !step.finds_folder()) {
            let is_owed =
                matches!(&step.origin, ChangeOrigin::MovedFrom(source) if left.contains_key(Path::new(source)));
            let repository = git.repository_of_object(&step.path);
            let has_repository = repository.is_some_and(|folder| left.contains_key(folder.join("HEAD").as_path()));
            if is_owed || has_repository || has_loss && step.git_folder.is_none() {
                left.entry(&step.path).or_insert(SkipReason::MayBeOnlyCopy);
            }
        }
    }

    /// A folder goes only if it will be empty, and nothing is written through what is not a folder.
    fn keep_what_has_no_place<'a>(&'a self, steps: &HashMap<&Path, &Step>, left: &mut Left<'a>) {
        let taken = |left: &Left, path: &Path| steps.get(path).copied().filter(|_| !left.contains_key(path));
        let mut leaving: HashSet<&Path> = HashSet::new();
        for step in self.steps.iter().filter(|step| !left.contains_key(step.path.as_path())) {
            if let Action::MoveBack(place) = &step.action {
                leaving.insert(place);
            }
        }
        for step in self.steps.iter().rev() {
            if left.contains_key(step.path.as_path()) {
                continue;
            }
            let removes = step.action == Action::Delete || step.changes_kind();
            if removes && step.finds_folder() && !children(&step.path).all(|child| leaving.contains(child.as_path())) {
                left.insert(&step.path, SkipReason::NotEmpty);
            } else if matches!(step.action, Action::Delete | Action::ClearCache) {
                leaving.insert(&step.path);
            }
        }
        for step in self.steps.iter().filter(|step| matches!(step.action, Action::Restore | Action::MoveBack(_))) {
            // The nearest folder that will be there decides.
            let has_place = step.path.ancestors().skip(1).find_map(|above| match taken(left, above) {
                Some(step) if step.action != Action::Delete => Some(step.target.is_folder()),
                _ => look_at(above).map(|found| found.is_dir()),
            });
            if has_place == Some(false) {
                left.entry(&step.path).or_insert(SkipReason::Blocked);
            }
        }
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
