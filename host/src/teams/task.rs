//! One task, from its worktree to its result.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use context_language::{Context, ensure, phrase, shown, tr};
use tokio_util::sync::CancellationToken;

use super::results::{self, TaskResult, TaskStatus};
use super::team_run::{Assignment, Interrupted, Member, StartingPoint, TeamRun, halts_run};
use super::{control, prompts, roster, selection, wording};
use crate::conversation::text::shorten;
use crate::conversation::{AgentEvent, Answer, Inquiry, Progress, Question};
use crate::plugins::chat::ErrorKind;
use crate::plugins::selection::Occasion;
use crate::providers::ModelError;
use crate::store::runs::{Attempt, Cause, Task, TaskState};

#[derive(Debug, thiserror::Error)]
#[error("{}", phrase!("its agent cannot work"))]
struct Unfit;

/// How an attempt has ended, if nothing went wrong with it.
enum Ending {
    /// With the commit that holds its work.
    Done(Option<String>),
    GaveUp,
    Undecided,
    /// Its members go first.
    Delegated,
}

fn state_after(error: &anyhow::Error) -> (TaskState, Cause) {
    match error.downcast_ref::<ModelError>().map(|error| error.kind) {
        Some(ErrorKind::Auth) => (TaskState::Blocked, Cause::Auth),
        Some(ErrorKind::RateLimit | ErrorKind::QuotaSpent | ErrorKind::Overloaded | ErrorKind::Network) => {
            (TaskState::Failed, Cause::Service)
        }
        _ if error.is::<Unfit>() => (TaskState::Blocked, Cause::Other),
        _ => (TaskState::Failed, Cause::Other),
    }
}

impl TeamRun {
    /// The user's files, and the work that the task depends on.
    pub(super) async fn starting_point(
        &self,
        task: &Task,
        cancel: &CancellationToken,
    ) -> Result<Option<StartingPoint>> {
        let Some(mut commit) = self.run()?.base else { return Ok(None) };
        if task.depends_on.is_empty() {
            return Ok(Some(StartingPoint { commit, earlier: Vec::new() }));
        }
        for result in self
            .tasks()?
            .into_iter()
            .filter(|other| task.depends_on.contains(&other.id))
            .filter_map(|other| other.result)
        {
            commit = self.merge(&commit, &result, false, cancel).await?;
        }
        Ok(Some(StartingPoint {
            commit,
            earlier: self.worktrees_of(|id| task.depends_on.iter().any(|needed| needed == id))?,
        }))
    }

    /// Runs a task that is in progress, and records how that ended. An error is one that stops the whole run.
    pub(super) async fn carry_out(&self, task: Task, cancel: CancellationToken) -> Result<()> {
        let agent = task.agent.clone().unwrap_or_default();
        let mut attempt = Attempt { task: task.id.clone(), agent: agent.clone(), ..Attempt::default() };
        let ended = Box::pin(self.attempt(&task, &mut attempt, &cancel)).await;
        let heard = self.close_mailbox(&task);
        attempt.active_profile = control::active_profile(&self.engine, &agent).and_then(|profile| profile.id);
        let stored = self.ledger(|ledger| {
            for id in heard {
                ledger.remove_mail(id)?;
            }
            let mut task = ledger.task(&task.id)?;
            match &ended {
                // Another terminal has cancelled or reassigned it, or its members are to go first.
                _ if task.state != TaskState::InProgress => return Ok(None),
                Ok(Ending::Delegated) => return Ok(None),
                Err(error) if halts_run(error) => {
                    return ledger.save(&Task { state: TaskState::Ready, ..task }).map(|()| None);
                }
                Ok(Ending::Done(result)) => {
                    task.state = TaskState::Completed;
                    task.result.clone_from(result);
                    attempt.succeeded = true;
                }
                Ok(Ending::GaveUp) => task.stop(TaskState::Failed, Cause::GaveUp, &attempt.text),
                Ok(Ending::Undecided) => task.stop(TaskState::Blocked, Cause::Decision, &attempt.text),
                Err(error) => {
                    let (state, cause) = state_after(error);
                    attempt.text = format!("{error:#}");
                    task.stop(state, cause, &attempt.text);
                }
            }
            let kind = match (attempt.succeeded, &task.parent) {
                (true, Some(_)) => "member-report".into(),
                (true, None) => "domain-report".into(),
                (false, _) => format!("task.{}", task.state),
            };
            ledger.record(&task, &kind, &ended.as_ref().map_or_else(shown, |_| attempt.text.clone()))?;
            // A question says nothing about how good its agent is.
            if task.cause != Some(Cause::Decision) {
                ledger.add_attempt(&attempt)?;
            }
            Ok(Some(task))
        })?;
        let Some(task) = stored else {
            // One task can be stopped without the others.
            return ended
                .map(drop)
                .or_else(|error| if halts_run(&error) && !error.is::<Interrupted>() { Err(error) } else { Ok(()) });
        };
        let note = ended.as_ref().map_or_else(shown, |_| task.note.clone());
        let reason = note.lines().next().map(|line| format!(": {}", shorten(line, 300))).unwrap_or_default();
        self.tell(tr!("{} · {agent} {}{reason}", task.domain, wording::task_state(task.state)));
        if task.cause == Some(Cause::Service)
            && let Some(Err(error)) = cancel.run_until_cancelled(self.fall_back(&task)).await
        {
            self.tell(tr!("No fallback: {error:#}"));
        }
        Ok(())
    }

    async fn attempt(&self, task: &Task, attempt: &mut Attempt, cancel: &CancellationToken) -> Result<Ending> {
        let agent = &attempt.agent.clone();
        roster::model(&self.engine, agent, task.profile).await.with_context(|| Unfit)?;
        let (tasks, attempts) = self.ledger(|ledger| Ok((ledger.tasks()?, ledger.attempts()?)))?;
        let reports = prompts::reports(tasks.iter().filter(|other| task.depends_on.contains(&other.id)), &attempts);
        if !task.is_split && self.split(task, agent, &reports, cancel).await? {
            return Ok(Ending::Delegated);
        }
        let job = self.job(&task.id, &task.domain, self.starting_point(task, cancel)).await?;
        let assignment = Assignment {
            profile: task.profile,
            ..Assignment::writing(agent, &task.domain, Some(results::finish_task()))
        };
        let mut member = self.start_member(assignment, &job, cancel).await?;
        self.open_mailbox(task, member.worker.steering())?;
        let started = Instant::now();
        let has_delegated = tasks.iter().any(|other| other.parent.as_ref() == Some(&task.id));
        let prompt = prompts::work(
            &self.run()?,
            task,
            has_delegated,
            self.check_command().unwrap_or_default().as_deref(),
            &reports,
        );
        let result = self.work_with_decisions(&mut member, &task.domain, agent, prompt, cancel).await;
        attempt.duration_ms = started.elapsed().as_millis() as i64;
        attempt.usage = member.worker.usage();
        attempt.steps = member.steps;
        let TaskResult { status, summary, .. } = result?;
        attempt.text.clone_from(&summary);
        match status {
            TaskStatus::Failed => member.note_failure(Some(summary)).map(|()| Ending::GaveUp),
            TaskStatus::NeedsDecision => Ok(Ending::Undecided),
            TaskStatus::Done => {
                // Its commands end first, so that nothing is still writing.
                drop(member);
                // Later tasks may have built on its earlier result.
                self.collect(&job, task.result.as_ref()).await.map(Ending::Done)
            }
        }
    }

    /// Puts each decision that the member needs to the user. It gives the need only if nobody answers.
    pub(super) async fn work_with_decisions(
        &self,
        member: &mut Member<'_>,
        label: &str,
        agent: &str,
        prompt: String,
        cancel: &CancellationToken,
    ) -> Result<TaskResult> {
        let events = &self.parent_workspace.events;
        let mut result: TaskResult = member.work(prompt.into(), cancel).await?;
        while result.status == TaskStatus::NeedsDecision {
            let inquiry = Inquiry::with_options(&result.summary, &result.options);
            let progress = Progress { is_asking: true, ..member.worker.progress() };
            events.send(AgentEvent::Subagent(progress));
            let asking =
                events.clone().ask_for(format!("{label} · {agent}"), Arc::new(Question::Inquiry(inquiry.clone())));
            let Answer::Reply(words) = cancel.run_until_cancelled(asking).await.ok_or(Interrupted)? else { break };
            let decision = inquiry.meaning_of(&words);
            self.note("user.message", Some(agent), &format!("{}\n{decision}", result.summary))?;
            result = member.follow_up(prompts::from_user(&decision).into(), cancel).await?;
        }
        Ok(result)
    }

    async fn fall_back(&self, task: &Task) -> Result<()> {
        let (run, messages) = self.ledger(|ledger| Ok((ledger.run()?, ledger.messages()?)))?;
        let moves = messages
            .iter()
            .filter(|message| message.kind == "policy.fallback" && message.task.as_ref() == Some(&task.id))
            .count();
        if run.policy == selection::MANUAL || run.details.is_contest {
            return Ok(());
        }
        ensure!(moves < selection::MOST_FALLBACKS, "{} has already moved {moves} times", task.domain);
        let policy = selection::find(&self.engine, &run.policy)?;
        let candidates = selection::candidates(&self.engine, &run).await?;
        let decision = selection::apply(&self.engine, &policy, Occasion::Failure, task, &candidates).await?;
        self.tell(selection::verdict(&policy, task, &decision));
        Ok(())
    }
}
