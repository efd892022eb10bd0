//! A run from start to report, as one turn of the conversation that it is started from.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use context_language::{Message, anyhow, bail, ensure, message, tr};
use context_permissions::PermissionMode;
use futures_util::FutureExt;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::integration::Integration;
use super::scheduler::{self, WATCH_EVERY};
use super::team_run::{Interrupted, TeamRun};
use super::{control, report, wording};
use crate::agent::{Agent, Background, Control, Delegation, End, Engine, OverBudget};
use crate::conversation::{Image, Source};
use crate::log::OrLog;
use crate::store::runs::{Cause, Run, RunState, Task, TaskState};
use crate::sys;

#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    /// Plan a new run, and carry it out if the user agrees.
    Begin,
    Finish,
    /// Take what has completed, unchecked, and run nothing.
    Apply,
}

/// The agent of the conversation that the run belongs to. The user's words and the run's changes both go through it.
pub type Lead<'a> = Mutex<&'a mut Agent>;

/// `mentions` are the paths that the goal attaches.
pub fn delegation(engine: &Engine, run: Run, aim: Aim, mentions: Vec<String>) -> Result<Delegation> {
    ensure!(
        run.directory == engine.project.root().to_string_lossy(),
        "run {} belongs to {}. Run it from there",
        run.short_id(),
        run.directory
    );
    ensure!(
        engine.permissions.mode() != PermissionMode::Plan,
        "a run changes files, and this is plan mode. Leave it with Shift-Tab"
    );
    ensure!(
        aim != Aim::Apply || run.state != RunState::Completed,
        "run {} has completed, and was applied then. If you undid that, /redo brings it back",
        run.short_id()
    );
    let claim = control::claim(engine, &run)?;
    Ok(Delegation {
        source: Source::TeamRun,
        title: tr!("Run {} of the team {}: {}", run.short_id(), run.team, run.goal),
        mentions,
        work: Box::new(move |lead, control| {
            let work = async move {
                let _claim = claim;
                execute(lead, run, aim, control).await.map(|(end, report)| (end, report.shown()))
            };
            work.boxed()
        }),
    })
}

async fn execute(lead: &mut Agent, run: Run, aim: Aim, control: &Control) -> Result<(End, Message)> {
    let Background { text, images } = lead.background();
    let worktrees = control::open_worktrees(&lead.engine, &lead.workspace, &run).await?;
    if let Err(reason) = worktrees {
        ensure!(run.base.is_none(), "{reason}, and this run's work is in git");
        ensure!(!run.details.is_contest, "{reason}, and agents that compete need a worktree each");
        lead.workspace.events.notify(tr!("{reason}, so the agents take turns in your own files"));
    }
    let team_run = Arc::new(TeamRun::new(lead.engine.clone(), run.id.clone(), lead.workspace.clone(), worktrees.ok()));
    team_run.ledger(|ledger| {
        // Nothing else holds the run, so these were cut short.
        for task in ledger.tasks()?.into_iter().filter(|task| task.state == TaskState::InProgress) {
            ledger.save(&Task { state: TaskState::Ready, ..task })?;
        }
        ledger.change_run(|run| {
            run.state = RunState::InProgress;
            if aim == Aim::Begin {
                run.details.background = text;
            }
        })
    })?;
    let lead = Mutex::new(lead);
    let cancel = control.cancel.child_token();
    let ended = tokio::select! {
        ended = Box::pin(drive(&team_run, &lead, aim, images, &cancel)) => ended,
        error = watch(&team_run, &lead, control, &cancel) => Err(error),
    };
    let id = run.short_id();
    let error = match ended {
        Ok(result) => return Ok(result),
        Err(error) if error.is::<Interrupted>() && control.cancel.is_cancelled() => {
            team_run.leave_planned_if_not_begun()?;
            return Ok((End::Interrupted, message!("Stopped. /run resume {id} carries on.")));
        }
        Err(error) if error.is::<Interrupted>() => {
            return Ok((End::Failed(anyhow!("run {id} was cancelled")), Message::default()));
        }
        Err(error) => match error.downcast_ref::<OverBudget>() {
            Some(over) => anyhow!("{over}. To carry on: /run resume {id} --budget DOLLARS"),
            None => error,
        },
    };
    team_run.ledger(|ledger| ledger.fail(&error))?;
    Ok((End::Failed(error.context(message!("run {id} failed"))), team_run.report(message!("Run {id} failed."), None)?))
}

/// Takes in what the user types, and notices if another terminal cancels the run. It ends only if the store fails.
async fn watch(team_run: &TeamRun, lead: &Lead<'_>, control: &Control, cancel: &CancellationToken) -> anyhow::Error {
    let look = async || {
        if team_run.run()?.state == RunState::Cancelled {
            cancel.cancel();
        }
        // Until there is a plan, there is nobody to pass words on to.
        while team_run.run()?.contracts.is_some()
            && let Ok(mut lead) = lead.try_lock()
            && let Some(input) = control.next_steer()
        {
            if let Some(words) = lead.record_words_to_team(input, cancel).await? {
                team_run.post_words(&words)?;
            }
        }
        anyhow::Ok(())
    };
    loop {
        if let Err(error) = look().await {
            return error;
        }
        tokio::time::sleep(WATCH_EVERY).await;
    }
}

async fn drive(
    team_run: &Arc<TeamRun>,
    lead: &Lead<'_>,
    aim: Aim,
    images: Vec<Image>,
    cancel: &CancellationToken,
) -> Result<(End, Message)> {
    let id = team_run.short_id();
    let run = team_run.run()?;
    control::refresh_tasks(&team_run.engine, &run)?;
    if run.contracts.is_none() {
        team_run.plan(images, cancel).await?;
        team_run.show_plan()?;
    }
    if aim == Aim::Begin {
        let is_ready = team_run.tasks()?.iter().any(|task| task.state == TaskState::Ready);
        if !is_ready || !run.details.is_preapproved && !team_run.agree_on_plan(cancel).await? {
            team_run.leave_planned_if_not_begun()?;
            let advice = match is_ready {
                true => message!("The run is planned. /run resume {id} starts it."),
                false => message!(
                    "The run is planned. Nothing is ready, so mend the warnings first. /run resume {id} starts it."
                ),
            };
            return Ok((End::Done, advice));
        }
    }
    let base = match &team_run.worktrees {
        Some(worktrees) => Some(worktrees.present(run.base.as_deref()).await?),
        None => {
            lead.lock().await.begin_changes().await;
            None
        }
    };
    team_run.ledger(|ledger| ledger.change_run(|run| run.base = base))?;
    let outcome = loop {
        if aim != Aim::Apply {
            scheduler::run_tasks(team_run, cancel).await?;
            if run.details.is_contest {
                team_run.judge_contest(cancel).await?;
            } else {
                team_run.require_every_task()?;
            }
        }
        match team_run.integrate(lead, aim == Aim::Apply, cancel).await? {
            Integration::Applied(outcome) => break outcome,
            Integration::Withheld(advice) => {
                team_run.ledger(|ledger| ledger.change_run(|run| run.state = RunState::Waiting))?;
                // A script takes success to mean that the work is in its files.
                let is_expected =
                    team_run.run()?.details.is_preapproved || team_run.is_unattended.load(Ordering::Relaxed);
                let end = if is_expected { End::Failed(anyhow!("run {id} was not applied")) } else { End::Done };
                return Ok((end, team_run.report(message!("Run {id} waits for you."), Some(advice))?));
            }
            Integration::Steered => {}
        }
    };
    Ok((End::Done, team_run.complete(outcome).await?))
}

impl TeamRun {
    fn leave_planned_if_not_begun(&self) -> Result<()> {
        self.ledger(|ledger| {
            if ledger.tasks()?.iter().all(|task| ledger.job(&task.id).is_ok_and(|job| job.is_none())) {
                ledger.change_run(|run| run.state = RunState::Planned)?;
            }
            Ok(())
        })
    }

    /// A domain with no agent does not count.
    fn unfinished_tasks(&self) -> Result<Vec<Task>> {
        let mut tasks = self.tasks()?;
        tasks.retain(|task| task.state != TaskState::Completed && task.cause != Some(Cause::NoAgent));
        Ok(tasks)
    }

    fn require_every_task(&self) -> Result<()> {
        let unfinished = self.unfinished_tasks()?;
        if unfinished.is_empty() {
            return Ok(());
        }
        let id = self.short_id();
        let advice = match unfinished.iter().find(|task| task.cause == Some(Cause::Decision)) {
            Some(task) => message!("Answer with /run tell {} WORDS, and then /run resume {id}.", task.address()),
            None => message!("Use /run retry {id}, /run fallback {id} or /run reassign."),
        };
        let whereabouts = match self.worktrees {
            Some(_) => message!("Your files are untouched; /run apply {id} takes what has completed."),
            None => message!("The work so far is in your files, and /undo takes it back."),
        };
        bail!("not every task completed:{}\n{advice} {whereabouts}", report::unfinished(&self.engine, &unfinished))
    }

    async fn complete(&self, mut outcome: Message) -> Result<Message> {
        let run = self.run()?;
        let unfinished = self.unfinished_tasks()?;
        if !unfinished.is_empty() && !run.details.is_contest {
            self.ledger(|ledger| ledger.change_run(|run| run.state = RunState::Failed))?;
            self.note("run.applied", None, &outcome.shown())?;
            return Ok(message!("{outcome}\nStill unfinished:{}", report::unfinished(&self.engine, &unfinished)));
        }
        if let Some(unstaffed) = report::unstaffed(&self.tasks()?) {
            let advice = message!(
                "{unstaffed} To add that work: /team domain {} DOMAIN PROVIDER/AGENT, then /run retry {}.",
                run.team,
                run.short_id()
            );
            outcome = wording::joined([outcome, advice], "\n\n");
        }
        let report = self.report(message!("Run {} completed.", run.short_id()), Some(outcome))?;
        self.ledger(|ledger| {
            ledger.change_run(|run| run.state = RunState::Completed)?;
            ledger.forget_commits().and_then(|()| ledger.note("run-report", None, None, &report.shown()))
        })?;
        let folder = control::folder(&self.engine, &run);
        tokio::task::spawn_blocking(move || sys::remove_tree(&folder)).await?.or_log("deleting a run's folder");
        Ok(report)
    }
}
