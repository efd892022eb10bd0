//! Takes finished tasks to the user's files: merged, checked, reviewed, and agreed to where that is needed.

use anyhow::Result;
use context_language::{Message, bail, message, tr};
use tokio_util::sync::CancellationToken;

use super::execution::Lead;
use super::team_run::{StartingPoint, TeamRun};
use super::{control, prompts, report, weakened_tests, work_so_far};
use crate::conversation::{Answer, Inquiry, Output};
use crate::project::worktrees::WorktreeChange;
use crate::project::worktrees::guardian::ChangeList;
use crate::store::runs::{CheckVerdict, Run, Task, TaskState};

/// How often to merge again because the user has saved one of the same files meanwhile.
const MOST_ROUNDS: usize = 3;

pub enum Integration {
    /// With what was done, in words.
    Applied(Message),
    /// The user has not agreed. This tells them how to go on.
    Withheld(Message),
    /// The user has said something that the agents must hear first.
    Steered,
}

impl TeamRun {
    /// The tasks whose work is to be applied.
    fn contributors(&self, run: &Run) -> Result<Vec<Task>> {
        let mut tasks = self.tasks()?;
        tasks.retain(|task| task.state == TaskState::Completed);
        tasks.retain(|task| !run.details.is_contest || run.details.winner.as_ref() == Some(&task.id));
        Ok(tasks)
    }

    /// The worktrees whose packages go with the merged work.
    fn contributing_worktrees(&self) -> Result<Vec<String>> {
        let run = self.run()?;
        let tasks = self.contributors(&run)?;
        let mut names = self.worktrees_of(|id| tasks.iter().any(|task| task.id == id))?;
        names.extend(run.details.fixes.into_iter().filter_map(|fix| fix.worktree));
        Ok(names)
    }

    pub(super) fn merged_start(&self, commit: Option<&String>) -> Result<Option<StartingPoint>> {
        let Some(commit) = commit.cloned() else { return Ok(None) };
        Ok(Some(StartingPoint { commit, earlier: self.contributing_worktrees()? }))
    }

    /// Gives the commit with any fixes.
    async fn vetted(&self, commit: Option<String>, cancel: &CancellationToken) -> Result<Option<String>> {
        let commit = self.checked(commit, cancel).await?;
        let details = self.run()?.details;
        if details.is_contest || details.review.is_some() || !self.team()?.reviews {
            return Ok(commit);
        }
        let fixed = self.reviewed(commit, cancel).await?;
        let has_findings = self.run()?.details.review.is_some_and(|review| !review.findings.is_empty());
        if has_findings { self.checked(fixed, cancel).await } else { Ok(fixed) }
    }

    /// With `is_forced`, the user wants the work as it is.
    pub(super) async fn integrate(
        &self,
        lead: &Lead<'_>,
        is_forced: bool,
        cancel: &CancellationToken,
    ) -> Result<Integration> {
        let id = self.short_id();
        if self.run()?.details.is_contest && !self.agree_on_winner(cancel).await? {
            let advice = message!(
                "Your files are untouched. /run diff ENTRY shows an entry, and /run apply {id} ENTRY takes it."
            );
            return Ok(if self.has_mail()? && !is_forced {
                Integration::Steered
            } else {
                Integration::Withheld(advice)
            });
        }
        let run = self.run()?;
        let Some((worktrees, mut base)) = self.worktrees.as_ref().zip(run.base.clone()) else {
            if !is_forced {
                self.vetted(None, cancel).await?;
            }
            let outcome = message!("The work is in your files. /diff shows it, and /undo takes it back.");
            return Ok(if !is_forced && self.has_mail()? {
                Integration::Steered
            } else {
                Integration::Applied(outcome)
            });
        };
        let results =
            run.merged.iter().cloned().chain(self.contributors(&run)?.into_iter().filter_map(|task| task.result));
        let mut merged = self.merge_all(results.collect(), cancel).await?.unwrap_or(base.clone());
        let mut changes = Vec::new();
        for _ in 0..MOST_ROUNDS {
            let present = worktrees.present(Some(&base)).await?;
            // The user has chosen an entry in full knowledge of its check, which counts until their files change.
            let is_settled = is_forced || run.details.is_contest && present == base;
            base = present;
            self.ledger(|ledger| ledger.change_run(|run| run.base = Some(base.clone())))?;
            merged = self.merge(&merged, &base, true, cancel).await?;
            changes = worktrees.changes(&base, &merged).await?;
            if !is_settled && !changes.is_empty() {
                let vetted = self.vetted(Some(merged.clone()), cancel).await?.unwrap_or_default();
                if std::mem::replace(&mut merged, vetted) != merged {
                    changes = worktrees.changes(&base, &merged).await?;
                }
            }
            // From here a resume starts with this, and so merges cleanly with however much of it was written.
            self.ledger(|ledger| ledger.change_run(|run| run.merged = Some(merged.clone())))?;
            let is_agreed = is_settled
                || changes.is_empty()
                || !self.has_mail()? && self.agree_on_changes(&changes, cancel).await?;
            if !is_forced && self.has_mail()? {
                return Ok(Integration::Steered);
            }
            if !is_agreed {
                return Ok(Integration::Withheld(message!(
                    "Your files are untouched. /run diff shows the work, and /run apply {id} takes it."
                )));
            }
            let packages = worktrees.package_changes(&self.contributing_worktrees()?).await?;
            let list = ChangeList { top: self.engine.project.top().into(), packages, files: changes };
            self.permit(&list, cancel).await?;
            let mut lead = lead.lock().await;
            lead.begin_changes().await;
            if list.files.iter().all(WorktreeChange::is_current) {
                self.apply(&list)?;
                // The user's files now descend from the team's work, so undoing that is their change, and is respected.
                self.ledger(|ledger| ledger.change_run(|run| run.base = Some(merged.clone())))?;
                return Ok(Integration::Applied(report::applied(&list, &self.engine.project)));
            }
            changes = list.files;
        }
        let stale = changes.iter().filter(|change| !change.is_current());
        bail!(
            "the team would overwrite {}, which is ignored by git or keeps changing. Move it aside, and /run resume {id}",
            stale.map(|change| self.engine.project.display(&change.path)).collect::<Vec<_>>().join(", ")
        )
    }

    /// Work that nothing vouches for is shown, and needs a yes. Other words go to the orchestrator.
    async fn agree_on_changes(&self, changes: &[WorktreeChange], cancel: &CancellationToken) -> Result<bool> {
        let details = self.run()?.details;
        let flags = weakened_tests::find(changes, &self.engine.project);
        self.change_details(|details| details.flags.clone_from(&flags))?;
        let mut doubts = Vec::new();
        let mut is_covered_by_yes = true;
        match details.check {
            None => doubts.push(tr!("No check has run on this work.")),
            Some(check) if check.verdict != CheckVerdict::Passed => {
                is_covered_by_yes = false;
                doubts.push(report::check(&check).shown());
            }
            Some(_) => {}
        }
        if let Some(review) = details.review {
            doubts.extend(review.failure);
            if !review.is_answered {
                is_covered_by_yes = false;
                doubts.push(tr!("The review's findings are not fixed:\n{}", prompts::listed(&review.findings)));
            }
        }
        is_covered_by_yes &= flags.is_empty();
        doubts.extend(report::flags(&flags).as_ref().map(Message::shown));
        if doubts.is_empty() || is_covered_by_yes && details.is_preapproved {
            return Ok(true);
        }
        for output in work_so_far::preview(changes, &self.engine) {
            self.show(output);
        }
        self.show(Output::Warning(doubts.join("\n")));
        let inquiry = Inquiry::with_options(
            tr!("Apply this change? Or write what the team should change."),
            [tr!("Not now"), tr!("Apply it")],
        );
        let Answer::Reply(words) = self.ask(inquiry.clone(), cancel).await? else { return Ok(false) };
        match (inquiry.choice(&words), Answer::from_words(&words)) {
            (Some(choice), _) => Ok(choice == 1),
            (None, Answer::Once) => Ok(true),
            (None, Answer::No(None)) => Ok(false),
            (None, _) => control::tell(&self.engine, &self.id, None, &words).map(|()| false),
        }
    }
}
