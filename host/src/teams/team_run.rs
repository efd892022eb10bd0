//! What a run's agents share, and how one of them is set to work. A job that was cut short is taken up where it stopped.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use context_language::{Context, anyhow, phrase};
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::mail::Mailbox;
use super::{prompts, roster};
use crate::agent::{End, Engine, Membership, OverBudget, ResultTool, Work, Worker, WorkerSpec};
use crate::conversation::{Answer, Input, Inquiry, Output, Question, lock};
use crate::project::worktrees::Worktrees;
use crate::store::runs::{Ledger, MemberJob, Run, RunDetails, Task};
use crate::store::short_id;
use crate::store::teams::Team;
use crate::tools::Workspace;

const LIMIT_PER_PROFILE: usize = 4;

pub struct TeamRun {
    pub engine: Engine,
    pub id: String,
    /// Of the conversation that the run was started from.
    pub parent_workspace: Arc<Workspace>,
    /// Without them, all work in the user's own files, and writers take turns.
    pub worktrees: Option<Worktrees>,
    /// Held while a conflict is being mended.
    pub mending: tokio::sync::Mutex<()>,
    /// By commit of the user's files, the check's output there if it fails.
    pub baselines: tokio::sync::Mutex<HashMap<String, Option<String>>>,
    /// Those of the tasks that are at work, by their ids.
    pub mailboxes: Mutex<HashMap<String, Mailbox>>,
    /// Whether a question has found nobody to answer it.
    pub is_unattended: AtomicBool,
    /// By profile. `None` is the turn to write.
    slots: Mutex<HashMap<Option<i64>, Arc<Semaphore>>>,
}

/// The error of work that was told to stop.
#[derive(Debug, thiserror::Error)]
#[error("{}", phrase!("interrupted"))]
pub struct Interrupted;

/// Whether an error stops the whole run, and says nothing about the agent that met it.
pub fn halts_run(error: &anyhow::Error) -> bool {
    error.is::<Interrupted>() || error.is::<OverBudget>()
}

pub struct Assignment<'a> {
    pub agent: &'a str,
    /// It replaces the agent's own.
    pub profile: Option<i64>,
    /// Such as a domain, or "planning".
    pub label: &'a str,
    pub only_reads: bool,
    pub result_tool: Option<ResultTool>,
}

/// What a worktree starts with.
pub struct StartingPoint {
    pub commit: String,
    /// The worktrees whose packages it gets.
    pub earlier: Vec<String>,
}

pub struct Member<'a> {
    team_run: &'a TeamRun,
    pub worker: Box<dyn Worker>,
    job: MemberJob,
    /// How many replies its model has given since it was started.
    pub steps: u32,
    _slots: Vec<OwnedSemaphorePermit>,
}

impl<'a> Assignment<'a> {
    pub fn writing(agent: &'a str, label: &'a str, result_tool: Option<ResultTool>) -> Self {
        Assignment { agent, profile: None, label, only_reads: false, result_tool }
    }

    pub fn reading(agent: &'a str, label: &'a str, result_tool: ResultTool) -> Self {
        Assignment { only_reads: true, ..Assignment::writing(agent, label, Some(result_tool)) }
    }
}

impl TeamRun {
    pub fn new(engine: Engine, id: String, parent_workspace: Arc<Workspace>, worktrees: Option<Worktrees>) -> Self {
        TeamRun {
            engine,
            id,
            parent_workspace,
            worktrees,
            mending: Default::default(),
            baselines: Default::default(),
            mailboxes: Mutex::default(),
            is_unattended: false.into(),
            slots: Mutex::default(),
        }
    }

    pub fn ledger<T>(&self, work: impl FnOnce(&Ledger) -> Result<T>) -> Result<T> {
        self.engine.host.store.ledger(&self.id, work)
    }

    /// As it stands now.
    pub fn run(&self) -> Result<Run> {
        self.engine.host.store.find_run(&self.id)
    }

    pub fn tasks(&self) -> Result<Vec<Task>> {
        self.ledger(|ledger| ledger.tasks())
    }

    pub fn short_id(&self) -> &str {
        short_id(&self.id)
    }

    pub fn change_details(&self, change: impl FnOnce(&mut RunDetails)) -> Result<()> {
        self.ledger(|ledger| ledger.change_run(|run| change(&mut run.details))).map(drop)
    }

    pub fn note(&self, kind: &str, agent: Option<&str>, text: &str) -> Result<()> {
        let masker = self.engine.permissions.masker();
        self.ledger(|ledger| ledger.note(kind, None, agent, &masker.mask(text)))
    }

    pub fn tell(&self, words: String) {
        self.parent_workspace.events.notify(words);
    }

    pub fn show(&self, output: Output) {
        self.parent_workspace.events.show(output);
    }

    pub async fn ask(&self, inquiry: Inquiry, cancel: &CancellationToken) -> Result<Answer> {
        let asking = self.parent_workspace.events.ask(Question::Inquiry(inquiry));
        let answer = cancel.run_until_cancelled(asking).await.ok_or(Interrupted)?;
        self.is_unattended.fetch_or(matches!(answer, Answer::Unattended), Ordering::Relaxed);
        Ok(answer)
    }

    pub fn team(&self) -> Result<Team> {
        roster::team(&self.engine, &self.run()?.team)
    }

    pub fn orchestrator(&self) -> Result<String> {
        roster::orchestrator(&self.engine, &self.team()?)
    }

    pub fn repository(&self) -> Result<&Worktrees> {
        self.worktrees.as_ref().context("this run has no repository")
    }

    /// The job with this key. If it is new, `start` gives what its worktree starts with, or `None` for the user's own files.
    pub async fn job(
        &self,
        key: &str,
        name: &str,
        start: impl Future<Output = Result<Option<StartingPoint>>>,
    ) -> Result<MemberJob> {
        let earlier = self.ledger(|ledger| ledger.job(key))?;
        if let Some(job) = earlier.filter(|job| job.worktree.is_none() || self.worktrees.is_some()) {
            return Ok(job);
        }
        let mut job = MemberJob::new(key);
        if let Some((worktrees, StartingPoint { commit, earlier })) = self.worktrees.as_ref().zip(start.await?) {
            job.worktree = Some(worktrees.add(name, &commit, &earlier).await?);
            job.start = Some(commit);
        }
        self.ledger(|ledger| ledger.save_job(&job))?;
        Ok(job)
    }

    /// The same for a job that is done in the user's own files.
    pub fn job_in_place(&self, key: &str) -> Result<MemberJob> {
        self.ledger(|ledger| {
            let job = ledger.job(key)?.unwrap_or_else(|| MemberJob::new(key));
            ledger.save_job(&job).map(|()| job)
        })
    }

    /// The worktrees of these tasks, in the order in which they were finished.
    pub fn worktrees_of(&self, is_meant: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        self.ledger(|ledger| {
            let mut names = indexmap::IndexSet::new();
            for attempt in ledger.attempts()?.iter().filter(|attempt| attempt.succeeded && is_meant(&attempt.task)) {
                if let Some(name) = ledger.job(&attempt.task)?.and_then(|job| job.worktree) {
                    names.shift_remove(&name);
                    names.insert(name);
                }
            }
            Ok(names.into_iter().collect())
        })
    }

    /// What a job's worktree holds now, as a commit on top of `parent`, or else of its start.
    pub async fn collect(&self, job: &MemberJob, parent: Option<&String>) -> Result<Option<String>> {
        let (Some(worktrees), Some(name), Some(start)) = (&self.worktrees, &job.worktree, &job.start) else {
            return Ok(None);
        };
        worktrees.collect(name, parent.unwrap_or(start)).await.map(Some)
    }

    /// Waits for a free place on the agent's profile.
    pub async fn start_member(
        &self,
        assignment: Assignment<'_>,
        job: &MemberJob,
        cancel: &CancellationToken,
    ) -> Result<Member<'_>> {
        let Assignment { agent, profile, label, only_reads, result_tool } = assignment;
        let model = roster::model(&self.engine, agent, profile).await?;
        let limit =
            self.engine.host.settings().team_limit_per_profile.map_or(LIMIT_PER_PROFILE, |limit| limit.get() as usize);
        let turn = (job.worktree.is_none() && !only_reads).then_some((None, 1));
        // The user's words must not wait for a member to finish.
        let place = (job.worktree.is_some() || !only_reads).then_some((model.account.profile.id, limit));
        let mut slots = Vec::new();
        for (key, size) in turn.into_iter().chain(place) {
            let slot = lock(&self.slots).entry(key).or_insert_with(|| Arc::new(Semaphore::new(size))).clone();
            slots.push(cancel.run_until_cancelled(slot.acquire_owned()).await.ok_or(Interrupted)??);
        }
        let project = match (&self.worktrees, &job.worktree) {
            (Some(worktrees), Some(name)) => worktrees.project_in(name),
            _ => self.engine.project.clone(),
        };
        let budget = self.run()?.details.budget;
        let spec = WorkerSpec {
            conversation: job.conversation.clone(),
            parent: self.id.clone(),
            model,
            permissions: Arc::new(self.engine.permissions.for_member(project, only_reads)?),
            label: label.into(),
            role: Default::default(),
            membership: Some(Membership { run: self.id.clone(), agent: agent.into(), budget, result_tool }),
        };
        let worker = self.engine.worker(spec, &self.parent_workspace)?;
        Ok(Member { team_run: self, worker, job: job.clone(), steps: 0, _slots: slots })
    }
}

impl Member<'_> {
    /// Starts the job with this input, or else carries on with it. Gives what it passes to its result tool.
    pub async fn work<T: DeserializeOwned>(&mut self, mut input: Input, cancel: &CancellationToken) -> Result<T> {
        let words = self.take_unheard_words();
        if !self.worker.messages().is_empty() {
            input = self.job.failure.as_deref().map(prompts::again).unwrap_or_default().into();
        }
        input.text = format!("{}\n\n{words}", input.text).trim().into();
        self.perform(if input.text.is_empty() { Work::Continue } else { Work::Prompt(input) }, cancel).await
    }

    /// Has it go on after a result, with something new.
    pub async fn follow_up<T: DeserializeOwned>(&mut self, input: Input, cancel: &CancellationToken) -> Result<T> {
        self.perform(Work::Prompt(input), cancel).await
    }

    fn take_unheard_words(&self) -> String {
        let steering = self.worker.steering();
        lock(&steering).drain(..).map(|input| input.text).collect::<Vec<_>>().join("\n\n")
    }

    async fn perform<T: DeserializeOwned>(&mut self, work: Work, cancel: &CancellationToken) -> Result<T> {
        self.note_failure(None)?;
        let outcome = self.worker.run(work, cancel.clone()).await;
        self.steps += outcome.steps;
        let failure = match outcome.end {
            End::Interrupted => return Err(Interrupted.into()),
            End::Failed(error) if halts_run(&error) => return Err(error),
            End::Failed(error) => error,
            End::OutOfSteps => anyhow!("it ran out of steps"),
            _ => return Ok(serde_json::from_value(outcome.result.context("it gave no result")?)?),
        };
        self.note_failure(Some(format!("{failure:#}"))).and(Err(failure))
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
