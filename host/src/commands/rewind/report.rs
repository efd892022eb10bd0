//! Tells the user what an undo would do, what it did, and what it could not take back.

use std::collections::HashSet;
use std::path::Path;

use context_language::tr;

use crate::commands::Context;
use crate::conversation::text::shorten;
use crate::project::WorkingFolder;
use crate::project::checkpoints::{Action, Decision, Remark, SkipReason, Step, StepFailure};
use crate::project::repository::Repository;
use crate::project::status::Head;

const MOST_LISTED: usize = 40;
const MOST_REMARKS: usize = 10;
const SHORT_ID_LENGTH: usize = 8;
const LONGEST_COMMAND: usize = 80;

pub struct Report {
    folder: WorkingFolder,
    repository: Option<Repository>,
    /// Where git was when the report was begun.
    git_before: Option<String>,
}

impl Report {
    pub fn new(context: &Context) -> Report {
        let repository = context.engine.project.repository();
        let git_before = repository.as_ref().and_then(git_position);
        Report { folder: context.engine.project.start_folder(), repository, git_before }
    }

    /// The steps to ask about, if there are any.
    pub fn doubts(&self, decision: &Decision) -> Option<String> {
        let doubtful = decision.left.iter().filter(|(_, reason)| reason.is_doubt());
        section(
            tr!("These may hold your own work:"),
            self.lines(doubtful.map(|(step, reason)| (*step, Some(*reason)))),
            MOST_LISTED,
        )
    }

    pub fn outcome(&self, decision: &Decision, failures: &[StepFailure], remarks: &[Remark]) -> String {
        let failed: HashSet<&Path> = failures.iter().map(|(path, _)| path.as_path()).collect();
        let done = decision
            .taken
            .iter()
            .filter(|step| !failed.contains(step.path.as_path()) && step.action != Action::ClearCache);
        let left = decision.left.iter().map(|(step, reason)| (*step, Some(*reason)));
        let failures = failures.iter().map(|(path, error)| tr!("{}: {error:#}", self.folder.display(path)));
        let sections = [
            section(tr!("Done:"), self.lines(done.map(|step| (*step, None))), MOST_LISTED)
                .or_else(|| Some(tr!("No files were changed."))),
            self.git_move(),
            section(tr!("Not done:"), self.lines(left), MOST_LISTED),
            section(tr!("Not taken back:"), describe_remarks(remarks), MOST_REMARKS),
            section(tr!("Failed:"), failures.collect(), MOST_LISTED),
        ];
        sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    /// An undone commit can still be checked out, if the user knows its id.
    fn git_move(&self) -> Option<String> {
        let before = self.git_before.as_ref()?;
        let now = self.repository.as_ref().and_then(git_position).filter(|now| now != before)?;
        Some(tr!("git was at {before}, and is now at {now}."))
    }

    /// A repository's state is one line, and a folder gets none if its files have theirs.
    fn lines<'a>(&self, steps: impl Iterator<Item = (&'a Step, Option<SkipReason>)>) -> Vec<String> {
        let steps: Vec<_> = steps.collect();
        let parents: HashSet<_> = steps.iter().filter_map(|(step, _)| step.path.parent()).collect();
        let mut repositories = HashSet::new();
        let mut lines = Vec::new();
        for (step, reason) in &steps {
            let shown = self.folder.display(&step.path);
            let is_implied = step.is_folder() && parents.contains(step.path.as_path());
            let deed = match (&step.git_folder, &step.action) {
                (Some(folder), _) if repositories.insert(folder) => {
                    tr!("restore git's state in {}", self.folder.display(folder))
                }
                (Some(_), _) => continue,
                (None, Action::MoveBack(place)) => tr!("move {} back to {shown}", self.folder.display(place)),
                _ if is_implied && reason.is_none_or(|reason| reason != SkipReason::Generated) => continue,
                (None, Action::Restore) => tr!("restore {shown}{}", if step.is_folder() { "/" } else { "" }),
                (None, _) => tr!("delete {shown}{}", if step.is_folder() { "/" } else { "" }),
            };
            lines.push(match reason {
                Some(reason) => format!("{deed} ({})", explain(*reason)),
                None => deed,
            });
        }
        lines
    }
}

fn git_position(repository: &Repository) -> Option<String> {
    Some(match repository.head()? {
        Head::Branch(branch) => {
            tr!("{} on {branch}", repository.commit_of(&branch)?.to_hex_with_len(SHORT_ID_LENGTH))
        }
        Head::Detached(commit) => commit.to_hex_with_len(SHORT_ID_LENGTH).to_string(),
    })
}

fn section(heading: String, lines: Vec<String>, most: usize) -> Option<String> {
    let mut text = heading;
    for line in lines.iter().take(most) {
        text += &format!("\n  {line}");
    }
    if lines.len() > most {
        text += &tr!("\n  and {} more", lines.len() - most);
    }
    (!lines.is_empty()).then_some(text)
}

fn explain(reason: SkipReason) -> String {
    match reason {
        SkipReason::ChangedSince => tr!("changed since the agent changed it"),
        SkipReason::MayBeUsers => tr!("changed while the agent or one of its jobs was at work, perhaps by you"),
        SkipReason::PresentIsUnsaved => tr!("what is there now could not be saved, so /redo could not bring it back"),
        SkipReason::PresentWasMovedIn => {
            tr!("what is there now was moved in from a place that checkpoints do not cover")
        }
        SkipReason::InUse => tr!("a running program has this database open"),
        SkipReason::OtherWorktree => tr!("another worktree depends on it"),
        SkipReason::ByCommand => tr!("not changed by a file tool alone"),
        SkipReason::NotSaved => tr!("no checkpoint held it"),
        SkipReason::Generated => tr!("dependencies and build output are not saved, so install or build them again"),
        SkipReason::CopyIsMissing => tr!("its saved copy is missing"),
        SkipReason::MovedIn => tr!("it was moved in from a place that checkpoints do not cover"),
        SkipReason::MayBeOnlyCopy => tr!("it may be the only copy of something that did not come back"),
        SkipReason::NotEmpty => tr!("it holds dependencies, build output or other files that stay"),
        SkipReason::Blocked => tr!("something else has taken the place of its folder"),
    }
}

/// Pushes come first, as they matter most.
fn describe_remarks(remarks: &[Remark]) -> Vec<String> {
    let quoted = |command: &str| format!("`{}`", shorten(&command.replace('\n', " "), LONGEST_COMMAND));
    let mut remarks: Vec<_> = remarks.iter().collect();
    remarks.sort_by_key(|remark| matches!(remark, Remark::Unconfined(_) | Remark::ServerCall(_)));
    let describe = |remark: &Remark| match remark {
        Remark::Push(command) => tr!("whatever {} pushed, which the remote still has", quoted(command)),
        Remark::Unconfined(command) => {
            tr!("whatever {} did beyond the project, as it ran outside the sandbox", quoted(command))
        }
        Remark::ServerCall(tool) => tr!("whatever {tool} did beyond the project"),
        Remark::NoCheckpoint => tr!("the changes of a prompt for which no checkpoint could be taken"),
        Remark::Dropped => {
            tr!("the changes of a prompt whose checkpoint was dropped, for its age or for lack of room")
        }
    };
    remarks.into_iter().map(describe).collect()
}
