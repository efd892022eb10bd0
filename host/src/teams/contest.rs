//! A contest: each agent has done the whole goal, and their work is checked, ranked and offered to the user.

use std::collections::BTreeSet;

use anyhow::Result;
use context_language::{ensure, tr};
use futures_util::future::try_join_all;
use tokio_util::sync::CancellationToken;

use super::results::{self, Ranking};
use super::team_run::{Assignment, StartingPoint, TeamRun, halts_run};
use super::{control, prompts, report, review, weakened_tests};
use crate::conversation::{Answer, Inquiry};
use crate::project::count_changes;
use crate::store::runs::{CheckVerdict, EntryRecord, Ledger, RunDetails, Standing, Task, TaskState};

const MOST_OFFERED: usize = 8;

impl EntryRecord {
    /// Whether it changes something, and breaks nothing that the check can see.
    fn holds_up(&self) -> bool {
        self.files > 0
            && self
                .check
                .as_ref()
                .is_none_or(|check| matches!(check.verdict, CheckVerdict::Passed | CheckVerdict::FailsAsBefore))
    }

    fn passes(&self) -> bool {
        self.check.as_ref().is_none_or(|check| check.verdict == CheckVerdict::Passed)
    }
}

/// The entries, the best first. What is recorded counts for more than the reviewer's opinion.
pub fn in_order<'a>(tasks: &'a [Task], details: &'a RunDetails) -> Vec<(&'a Task, Option<&'a EntryRecord>)> {
    let entry = |task: &'a Task| (task, details.entries.get(&task.id).filter(|_| task.state == TaskState::Completed));
    let mut entries: Vec<_> = tasks.iter().map(entry).collect();
    entries.sort_by_key(|(_, record)| {
        let merit = |record: &EntryRecord| {
            (!record.holds_up(), !record.flags.is_empty(), !record.passes(), record.rank.unwrap_or(usize::MAX))
        };
        (record.is_none(), record.map(merit))
    });
    entries
}

/// Records the user's choice, from which the policies learn.
pub fn choose(ledger: &Ledger, winner: &Task) -> Result<()> {
    let run = ledger.change_run(|run| {
        run.merged = None;
        run.details.winner = Some(winner.id.clone());
        run.details.check = run.details.entries.get(&winner.id).and_then(|record| record.check.clone());
    })?;
    record_standings(ledger, &run.details)?;
    ledger.note("contest.chosen", Some(winner), winner.agent.as_deref(), "")
}

fn record_standings(ledger: &Ledger, details: &RunDetails) -> Result<()> {
    let any_passes = details.entries.values().any(|record| record.passes() && record.flags.is_empty());
    for (id, record) in &details.entries {
        let is_sound = record.holds_up() && record.flags.is_empty() && (record.passes() || !any_passes);
        let standing = match (details.winner.as_ref() == Some(id), is_sound) {
            (true, _) => Standing::Won,
            (false, true) => Standing::Passed,
            (false, false) => Standing::Lost,
        };
        ledger.set_standing(id, standing)?;
    }
    Ok(())
}

impl TeamRun {
    /// Checks each entry that has changed since it was last judged, and has those that hold up ranked.
    pub(super) async fn judge_contest(&self, cancel: &CancellationToken) -> Result<()> {
        let details = self.run()?.details;
        let all = self.tasks()?;
        let finished: Vec<_> = all.iter().filter(|task| task.state == TaskState::Completed).collect();
        ensure!(
            !finished.is_empty(),
            "no agent finished:{}\nYour files are untouched. /run retry {} tries again",
            report::unfinished(&self.engine, &all),
            self.short_id()
        );
        let is_judged =
            |task: &&Task| details.entries.get(&task.id).map(|record| &record.commit) == task.result.as_ref();
        if finished.iter().all(is_judged) {
            return Ok(());
        }
        let judge = async |task: &&Task| match details.entries.get(&task.id).filter(|_| is_judged(task)) {
            Some(record) => Ok((task.id.clone(), record.clone())),
            None => self.check_entry(task, cancel).await.map(|record| (task.id.clone(), record)),
        };
        let mut entries = try_join_all(finished.iter().map(judge).collect::<Vec<_>>()).await?;
        // The ids are random, so their order tells the reviewer nothing.
        entries.sort_by(|(first, _), (second, _)| first.cmp(second));
        let candidates = entries.iter_mut().map(|(_, record)| record).filter(|record| record.holds_up()).collect();
        match self.rank(candidates, &all, cancel).await {
            Err(error) if halts_run(&error) => return Err(error),
            Err(error) => self.tell(tr!("The entries are not ranked, as the reviewer failed: {error:#}")),
            Ok(()) => {}
        }
        self.ledger(|ledger| {
            let run = ledger.change_run(|run| {
                run.details.entries = entries.into_iter().collect();
                run.details.winner = None;
            })?;
            record_standings(ledger, &run.details)
        })
    }

    async fn check_entry(&self, task: &Task, cancel: &CancellationToken) -> Result<EntryRecord> {
        let commit = task.result.clone().unwrap_or_default();
        let start = self.ledger(|ledger| ledger.job(&task.id))?.and_then(|job| job.start).unwrap_or_default();
        let changes = self.repository()?.changes(&start, &commit).await?;
        let start = StartingPoint { commit: commit.clone(), earlier: self.worktrees_of(|id| id == task.id)? };
        let outcome = self.check(Some(start), cancel).await?;
        if let Some(outcome) = outcome.as_ref().filter(|outcome| outcome.record.verdict != CheckVerdict::Passed) {
            self.ledger(|ledger| ledger.note("check.failed", Some(task), task.agent.as_deref(), &outcome.output))?;
        }
        let (added_lines, removed_lines) =
            count_changes(&changes.iter().map(|change| change.hunks()).collect::<String>());
        Ok(EntryRecord {
            commit,
            check: outcome.map(|outcome| outcome.record),
            files: changes.len(),
            added_lines,
            removed_lines,
            flags: weakened_tests::find(&changes, &self.engine.project),
            rank: None,
            comment: String::new(),
        })
    }

    /// The reviewer sees only the diffs, under letters.
    async fn rank(
        &self,
        mut candidates: Vec<&mut EntryRecord>,
        tasks: &[Task],
        cancel: &CancellationToken,
    ) -> Result<()> {
        if candidates.is_empty() || !self.team()?.reviews {
            return Ok(());
        }
        let run = self.run()?;
        let base = run.base.clone().unwrap_or_default();
        let labels: Vec<_> = ('A'..).take(candidates.len()).map(String::from).collect();
        let mut sections = Vec::new();
        for (label, record) in labels.iter().zip(&candidates) {
            let changes = self.repository()?.changes(&base, &record.commit).await?;
            sections.push(prompts::candidate(label, record, &prompts::diff(&changes, &self.engine.project)));
        }
        let agents = self.able_agents()?;
        let authors: BTreeSet<_> = tasks.iter().filter_map(|task| task.agent.clone()).collect();
        let reviewer = review::most_independent(&agents, &authors).cloned().map_or_else(|| self.orchestrator(), Ok)?;
        let commits: Vec<_> = candidates.iter().map(|record| record.commit.as_str()).collect();
        let start = StartingPoint { commit: base, earlier: Vec::new() };
        let job = self.job(&format!("ranking {}", commits.join(" ")), "ranking", async { Ok(Some(start)) }).await?;
        let activity = tr!("ranking");
        let assignment = Assignment::reading(&reviewer, &activity, results::submit_ranking(labels.clone()));
        let mut member = self.start_member(assignment, &job, cancel).await?;
        let prompt = prompts::ranking(&run, &self.users_words()?, &sections);
        let Ranking { ranking } = member.work(prompt.into(), cancel).await?;
        for (label, record) in labels.iter().zip(&mut candidates) {
            if let Some(index) = ranking.iter().position(|placing| placing.candidate == *label) {
                record.rank = Some(index + 1);
                record.comment.clone_from(&ranking[index].reason);
            }
        }
        Ok(())
    }

    /// Shows the table, and has the user choose unless they have. Says whether there is a winner.
    pub(super) async fn agree_on_winner(&self, cancel: &CancellationToken) -> Result<bool> {
        let run = self.run()?;
        if run.details.winner.is_some() {
            return Ok(true);
        }
        for output in report::contest_table(&self.engine, &run)? {
            self.show(output);
        }
        let tasks = self.tasks()?;
        let offered: Vec<_> = in_order(&tasks, &run.details)
            .into_iter()
            .filter_map(|(task, record)| Some((task, record.filter(|record| record.files > 0)?)))
            .take(MOST_OFFERED)
            .collect();
        let is_safe = |(_, record): &&(&Task, &EntryRecord)| record.passes() && record.flags.is_empty();
        let mut chosen = offered.first().filter(is_safe).filter(|_| run.details.is_preapproved);
        if chosen.is_none() && !offered.is_empty() {
            let label =
                |(task, _): &(&Task, _)| format!("{} ({})", task.domain, task.agent.as_deref().unwrap_or_default());
            let labels = offered.iter().map(label).chain([tr!("None for now")]);
            let inquiry = Inquiry::with_options(
                tr!("Which entry do you want? /run diff ENTRY shows one. Other words go to every agent."),
                labels,
            );
            if let Answer::Reply(words) = self.ask(inquiry.clone(), cancel).await? {
                let named = offered.iter().position(|(task, _)| task.domain == words.trim());
                match (inquiry.choice(&words).or(named), Answer::from_words(&words)) {
                    (Some(index), _) => chosen = offered.get(index),
                    (None, Answer::Once) => chosen = offered.first(),
                    (None, Answer::No(None)) => {}
                    (None, _) => control::tell(&self.engine, &self.id, None, &words)?,
                }
            }
        }
        if let Some((task, _)) = chosen {
            self.ledger(|ledger| choose(ledger, task))?;
        }
        Ok(chosen.is_some())
    }
}
