//! Has the merged work reviewed by an agent that did not write it, and gives the findings one round of fixes.

use std::collections::BTreeSet;

use anyhow::Result;
use context_language::tr;
use tokio_util::sync::CancellationToken;

use super::results::{self, Review};
use super::team_run::{Assignment, TeamRun, halts_run};
use super::{prompts, roster};
use crate::store::runs::{Finding, Fix, FixOccasion, ReviewRecord, Task};
use crate::store::teams::provider_of;

/// The agent that is furthest from the authors: not one of them if possible, and then of another provider.
pub fn most_independent<'a>(agents: &'a [String], authors: &BTreeSet<String>) -> Option<&'a String> {
    let closeness = |agent: &&String| {
        (authors.contains(*agent), authors.iter().filter(|author| provider_of(author) == provider_of(agent)).count())
    };
    agents.iter().min_by_key(closeness)
}

impl TeamRun {
    pub(super) fn able_agents(&self) -> Result<Vec<String>> {
        Ok(self.team()?.agents().into_iter().filter(|agent| roster::can_work(&self.engine, agent)).cloned().collect())
    }

    /// Gives the commit with any fixes. Without commits, the work is in the user's own files.
    pub(super) async fn reviewed(&self, commit: Option<String>, cancel: &CancellationToken) -> Result<Option<String>> {
        let mut record = ReviewRecord::default();
        for (reviewer, scope) in self.share_out_review()? {
            match self.review_by(&reviewer, &scope, commit.as_ref(), cancel).await {
                Ok(findings) => {
                    record.findings.extend(findings);
                    record.reviewers.push(reviewer);
                }
                Err(error) if halts_run(&error) => return Err(error),
                Err(error) => record.failure = Some(tr!("{reviewer} gave no review: {error:#}")),
            }
        }
        let mut fixed = commit.clone();
        let mut fix = None;
        if !record.findings.is_empty() {
            let key = format!("fix {}", commit.as_deref().unwrap_or_default());
            let job = self.job(&key, "fix", async { self.merged_start(commit.as_ref()) }).await?;
            let prompt = prompts::findings(&self.run()?, &record.findings);
            if let Ok(summary) = self.have_fixed(&job, &tr!("fixing"), prompt, cancel).await? {
                fixed = self.collect(&job, None).await?;
                fix = Some(Fix { occasion: FixOccasion::Review, summary, worktree: job.worktree });
            }
        }
        record.is_answered = fix.is_some() || record.findings.is_empty();
        self.ledger(|ledger| {
            ledger.note("review", None, Some(&record.reviewers.join(", ")), &prompts::listed(&record.findings))?;
            ledger.change_run(|run| {
                run.merged.clone_from(&fixed);
                run.details.review = Some(record);
                run.details.fixes.extend(fix);
            })
        })?;
        Ok(fixed)
    }

    /// Each reviewer, with the tasks to attend to. None stands for all. If every agent has written a part, two review.
    fn share_out_review(&self) -> Result<Vec<(String, Vec<String>)>> {
        let mut agents = self.able_agents()?;
        let mut tasks = self.tasks()?;
        tasks.retain(|task| task.is_split);
        let authors = tasks.iter().filter_map(|task| task.agent.clone()).collect();
        let first = most_independent(&agents, &authors).cloned().map_or_else(|| self.orchestrator(), Ok)?;
        agents.retain(|agent| *agent != first);
        let second = most_independent(&agents, &BTreeSet::from([first.clone()])).filter(|_| authors.contains(&first));
        let Some(second) = second else { return Ok(vec![(first, Vec::new())]) };
        let (own, others): (Vec<_>, Vec<_>) = tasks.iter().partition(|task| task.agent.as_ref() == Some(&first));
        let ids = |tasks: Vec<&Task>| tasks.into_iter().map(|task| task.id.clone()).collect();
        Ok(vec![(first.clone(), ids(others)), (second.clone(), ids(own))])
    }

    /// `scope` has the ids of the tasks to attend to, or is empty for all.
    async fn review_by(
        &self,
        reviewer: &str,
        scope: &[String],
        commit: Option<&String>,
        cancel: &CancellationToken,
    ) -> Result<Vec<Finding>> {
        let run = self.run()?;
        let mut tasks = self.tasks()?;
        tasks.retain(|task| scope.contains(&task.id));
        let change = match commit.zip(run.base.as_ref()) {
            Some((commit, base)) => {
                prompts::diff(&self.repository()?.changes(base, commit).await?, &self.engine.project)
            }
            None => {
                let workspace = &self.parent_workspace;
                format!("Files changed: {}", workspace.recorder.changed_files(&workspace.conversation).await.join(", "))
            }
        };
        let key = format!("review {reviewer} {}", commit.map_or("", String::as_str));
        let job = self.job(&key, "review", async { self.merged_start(commit) }).await?;
        let label = tr!("review");
        let assignment = Assignment::reading(reviewer, &label, results::submit_review());
        let mut member = self.start_member(assignment, &job, cancel).await?;
        let prompt = prompts::review(&run, &tasks, &self.users_words()?, &change);
        Ok(member.work::<Review>(prompt.into(), cancel).await?.findings)
    }

    /// What the user has said since the run began.
    pub(super) fn users_words(&self) -> Result<String> {
        let messages = self.ledger(|ledger| ledger.messages())?.into_iter();
        Ok(messages
            .filter(|message| message.kind == "user.message")
            .map(|message| message.text)
            .collect::<Vec<_>>()
            .join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reviewer_is_no_author_and_of_another_provider_where_that_is_possible() {
        for (agents, authors, expected) in [
            ("a/1 a/2 b/1", "a/1", "b/1"),
            ("a/1 a/2 b/1", "a/1 b/1", "a/2"),
            ("a/1 a/2 b/1", "a/1 a/2 b/1", "b/1"),
            ("a/1", "a/1", "a/1"),
        ] {
            let agents: Vec<_> = agents.split(' ').map(String::from).collect();
            assert_eq!(most_independent(&agents, &authors.split(' ').map(String::from).collect()).unwrap(), expected);
        }
    }
}
