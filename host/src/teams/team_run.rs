//! What a run's agents share, and how one of them is set to work. A job that was cut short is taken up where it stopped.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{prompts, roster};
use crate::agent::{End, Engine, Outcome, Work, Worker, WorkerSpec};
use crate::conversation::lock;
use crate::project::worktrees::Worktrees;
use crate::store::runs::{Ledger, MemberJob, Run};
use crate::tools::Workspace;

const LIMIT_PER_PROFILE: usize = 4;

pub struct TeamRun {
    pub engine: Engine,
    pub run: Run,
    /// Of the conversation that the run was started from.
    pub parent_workspace: Arc<Workspace>,
    /// Without them, all work in the user's own files, and writers take turns.
    pub worktrees: Option<Worktrees>,
    /// Held while a conflict is being mended.
    pub mending: tokio::sync::Mutex<()>,
    /// By profile. `None` is the turn to write.
    slots: Mutex<HashMap<Option<i64>, Arc<Semaphore>>>,
}

/// The error of work that was told to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub struct MemberAssignment<'a> {
    pub agent: &'a str,
    pub profile: Option<i64>,
    /// Such as a domain, or "planning".
    pub label: &'a str,
    pub only_reads: bool,
}

pub struct Member<'a> {
    team_run: &'a TeamRun,
    pub worker: Box<dyn Worker>,
    job: MemberJob,
    _slots: Vec<OwnedSemaphorePermit>,
}

/// What a team's test command gave.
pub struct CheckResult {
    pub has_passed: bool,
    pub output: String,
}

impl TeamRun {
    pub fn new(engine: Engine, run: Run, parent_workspace: Arc<Workspace>, worktrees: Option<Worktrees>) -> Self {
        TeamRun { engine, run, parent_workspace, worktrees, mending: Default::default(), slots: Mutex::default() }
    }

    pub fn ledger<T>(&self, work: impl FnOnce(&Ledger) -> Result<T>) -> Result<T> {
        self.engine.host.store.ledger(&self.run.id, work)
    }

    pub fn tell(&self, words: String) {
        self.parent_workspace.events.notify(words);
    }

    pub fn orchestrator(&self) -> Result<String> {
        roster::orchestrator(&self.engine, &roster::team(&self.engine, &self.run.team)?)
    }

    /// The job with this key. If it is new, `start` gives the commit for its worktree, or `None` for the user's own files.
    pub async fn job(
        &self,
        key: &str,
        name: &str,
        start: impl Future<Output = Result<Option<String>>>,
    ) -> Result<MemberJob> {
        if let Some(job) =
            self.ledger(|ledger| ledger.job(key))?.filter(|job| job.worktree.is_none() || self.worktrees.is_some())
        {
            return Ok(job);
        }
        let mut job = MemberJob {
            key: key.into(),
            conversation: uuid::Uuid::new_v4().to_string(),
            worktree: None,
            start: start.await?,
            failure: None,
        };
        if let Some((worktrees, commit)) = self.worktrees.as_ref().zip(job.start.as_ref()) {
            job.worktree = Some(worktrees.add(name, commit).await?);
        }
        self.ledger(|ledger| ledger.save_job(&job))?;
        Ok(job)
    }

    /// What a job's worktree holds now, as a commit.
    pub async fn collect(&self, job: &MemberJob) -> Result<Option<String>> {
        let Some(((worktrees, name), start)) =
            self.worktrees.as_ref().zip(job.worktree.as_ref()).zip(job.start.as_ref())
        else {
            return Ok(None);
        };
        worktrees.collect(name, start).await.map(Some)
    }

    /// Waits for a free place on the agent's profile.
    pub async fn start_member(
        &self,
        assignment: MemberAssignment<'_>,
        job: &MemberJob,
        cancel: &CancellationToken,
    ) -> Result<Member<'_>> {
        let model = roster::model(&self.engine, assignment.agent, assignment.profile).await?;
        let limit =
            self.engine.host.settings().team_limit_per_profile.map_or(LIMIT_PER_PROFILE, |limit| limit.get() as usize);
        let turn = (job.worktree.is_none() && !assignment.only_reads).then_some((None, 1));
        let mut slots = Vec::new();
        for (key, size) in turn.into_iter().chain([(model.account.profile.id, limit)]) {
            let slot = lock(&self.slots).entry(key).or_insert_with(|| Arc::new(Semaphore::new(size))).clone();
            slots.push(cancel.run_until_cancelled(slot.acquire_owned()).await.ok_or(Interrupted)??);
        }
        let project = self
            .worktrees
            .as_ref()
            .zip(job.worktree.as_ref())
            .map_or(self.engine.project.clone(), |(worktrees, name)| worktrees.project_in(name));
        let spec = WorkerSpec {
            conversation: job.conversation.clone(),
            parent: self.run.id.clone(),
            model,
            permissions: Arc::new(self.engine.permissions.for_member(project, assignment.only_reads)?),
            label: format!("{} · {}", assignment.label, assignment.agent),
            role: Default::default(),
        };
        Ok(Member {
            team_run: self,
            worker: self.engine.worker(spec, &self.parent_workspace)?,
            job: job.clone(),
            _slots: slots,
        })
    }
}

impl Member<'_> {
    /// Starts the job with this prompt, or else carries on with it.
    pub async fn work(&mut self, prompt: String, cancel: &CancellationToken) -> Result<Outcome> {
        let work = match &self.job.failure {
            _ if self.worker.messages().is_empty() => Work::Prompt(prompt.into()),
            Some(failure) => Work::Prompt(prompts::again(failure).into()),
            None => Work::Continue,
        };
        self.perform(work, cancel).await
    }

    pub async fn perform(&mut self, work: Work, cancel: &CancellationToken) -> Result<Outcome> {
        self.note_failure(None)?;
        let mut outcome = self.worker.run(work, cancel.clone()).await;
        let failure = match std::mem::take(&mut outcome.end) {
            End::Interrupted => return Err(Interrupted.into()),
            End::Failed(error) => error,
            End::OutOfSteps => anyhow!("it ran out of steps"),
            _ => return Ok(outcome),
        };
        self.note_failure(Some(format!("{failure:#}"))).and(Err(failure))
    }

    pub async fn check(&mut self, command: &str, cancel: &CancellationToken) -> CheckResult {
        let outcome = self.worker.run(Work::Check(command.into()), cancel.clone()).await;
        CheckResult { has_passed: matches!(outcome.end, End::Done), output: outcome.answer }
    }

    /// The next try is told of it.
    pub fn note_failure(&mut self, failure: Option<String>) -> Result<()> {
        if std::mem::replace(&mut self.job.failure, failure) == self.job.failure {
            Ok(())
        } else {
            self.team_run.ledger(|ledger| ledger.save_job(&self.job))
        }
    }
}
