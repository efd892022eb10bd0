//! One task, from its worktree to its report.

use std::time::Instant;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::team_run::{Interrupted, MemberAssignment, TeamRun};
use super::{control, prompts, roster, selection};
use crate::conversation::text::shorten;
use crate::plugins::chat::ErrorKind;
use crate::plugins::selection::Occasion;
use crate::providers::ModelError;
use crate::store::runs::{Attempt, Cause, Task, TaskState};

impl TeamRun {
    /// The user's files, and the work that the task depends on.
    pub(super) async fn starting_point(&self, task: &Task, cancel: &CancellationToken) -> Result<Option<String>> {
        let Some(mut commit) = self.run.base.clone() else { return Ok(None) };
        for other in
            self.ledger(|ledger| ledger.tasks())?.into_iter().filter(|other| task.depends_on.contains(&other.id))
        {
            if let Some(result) = other.result {
                commit = self.merge(&commit, &result, false, cancel).await?;
            }
        }
        Ok(Some(commit))
    }

    /// Runs a task that is in progress, and records how that ended. An error is the store's.
    pub(super) async fn carry_out(&self, task: Task, cancel: CancellationToken) -> Result<()> {
        let agent = task.agent.clone().unwrap_or_default();
        let mut attempt = Attempt { task: task.id.clone(), agent: agent.clone(), ..Attempt::default() };
        let ended = Box::pin(self.attempt(&task, &mut attempt, &cancel)).await;
        attempt.active_profile = control::active_profile(&self.engine, &agent).and_then(|profile| profile.id);
        let cause =
            match ended.as_ref().err().and_then(|error| error.downcast_ref::<ModelError>()).map(|error| error.kind) {
                Some(ErrorKind::Auth) => Cause::Auth,
                Some(ErrorKind::RateLimit | ErrorKind::QuotaSpent | ErrorKind::Overloaded | ErrorKind::Network) => {
                    Cause::Service
                }
                _ => Cause::Other,
            };
        let stored = self.ledger(|ledger| {
            let mut task = ledger.task(&task.id)?;
            match ended {
                // Another terminal has cancelled or reassigned it, or its members are to go first.
                _ if task.state != TaskState::InProgress => return Ok(None),
                Err(error) if error.is::<Interrupted>() => {
                    ledger.save(&Task { state: TaskState::Ready, ..task })?;
                    return Ok(None);
                }
                Ok(result) => {
                    task.state = TaskState::Completed;
                    task.result = result;
                    attempt.succeeded = true;
                    ledger.record(
                        &task,
                        if task.parent.is_some() { "member-report" } else { "domain-report" },
                        &attempt.text,
                    )?;
                }
                Err(error) => {
                    attempt.text = format!("{error:#}");
                    task.stop(
                        if cause == Cause::Auth || error.is::<Unfit>() {
                            TaskState::Blocked
                        } else {
                            TaskState::Failed
                        },
                        cause,
                        &attempt.text,
                    );
                    ledger.record(&task, &format!("task.{}", task.state), &attempt.text)?;
                }
            }
            ledger.add_attempt(&attempt)?;
            Ok(Some(task))
        })?;
        let Some(task) = stored else { return Ok(()) };
        let reason = task.note.lines().next().map(|line| format!(": {}", shorten(line, 300))).unwrap_or_default();
        self.tell(format!("{} · {agent} {}{reason}", task.domain, task.state));
        if task.cause == Some(Cause::Service)
            && let Some(Err(error)) = cancel.run_until_cancelled(self.fall_back(&task)).await
        {
            self.tell(format!("No fallback: {error:#}"));
        }
        Ok(())
    }

    /// Gives the commit with its work.
    async fn attempt(&self, task: &Task, attempt: &mut Attempt, cancel: &CancellationToken) -> Result<Option<String>> {
        let agent = &attempt.agent.clone();
        roster::model(&self.engine, agent, task.profile).await.context(Unfit)?;
        let (tasks, attempts) = self.ledger(|ledger| Ok((ledger.tasks()?, ledger.attempts()?)))?;
        let reports = prompts::reports(tasks.iter().filter(|other| task.depends_on.contains(&other.id)), &attempts);
        if !task.is_split && self.split(task, agent, &reports, cancel).await? {
            return Ok(None);
        }
        let job = self.job(&task.id, &task.domain, self.starting_point(task, cancel)).await?;
        let mut member = self
            .start_member(
                MemberAssignment { agent, profile: task.profile, label: &task.domain, only_reads: false },
                &job,
                cancel,
            )
            .await?;
        let started = Instant::now();
        let has_delegated = tasks.iter().any(|other| other.parent.as_ref() == Some(&task.id));
        let outcome = member.work(prompts::work(&self.run, task, has_delegated, &reports), cancel).await?;
        attempt.duration_ms = started.elapsed().as_millis() as i64;
        attempt.usage = member.worker.usage();
        attempt.text = outcome.answer;
        attempt.steps = outcome.steps;
        // Its commands end first, so that nothing is still writing.
        drop(member);
        self.collect(&job).await
    }

    async fn fall_back(&self, task: &Task) -> Result<()> {
        let (run, messages) = self.ledger(|ledger| Ok((ledger.run()?, ledger.messages()?)))?;
        let moves = messages
            .iter()
            .filter(|message| message.kind == "policy.fallback" && message.task.as_ref() == Some(&task.id))
            .count();
        if run.policy == selection::MANUAL {
            return Ok(());
        }
        anyhow::ensure!(moves < selection::MOST_FALLBACKS, "{} has already moved {moves} times", task.domain);
        let policy = selection::find(&self.engine, &run.policy)?;
        let candidates = selection::candidates(&self.engine).await?;
        let explanation = selection::apply(&self.engine, &policy, Occasion::Failure, task, &candidates).await?;
        self.tell(explanation.lines().next().unwrap_or_default().into());
        Ok(())
    }
}

#[derive(Debug)]
struct Unfit;

impl std::fmt::Display for Unfit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("its agent cannot work")
    }
}
