//! A run from start to report: starts each task when it is ready, and watches the store for what other terminals want.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use context_permissions::PermissionMode;
use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::team_run::{Interrupted, MemberAssignment, TeamRun};
use super::{control, prompts};
use crate::agent::{Agent, Delegation, DelegationResult, End, Engine};
use crate::config::digest;
use crate::conversation::text::shorten;
use crate::conversation::{AgentEvent, Progress};
use crate::log::OrLog;
use crate::project::worktrees::Worktrees;
use crate::store::runs::{Cause, Run, RunState, Task, TaskState};

const WATCH_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    Finish,
    /// Take what has completed, unchecked, and run nothing.
    Apply,
}

pub fn delegation(engine: &Engine, run: Run, aim: Aim) -> Result<Delegation> {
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
    let title = format!("Run {} of the team {}: {}", run.short_id(), run.team, run.goal);
    Ok(Delegation {
        source: crate::conversation::Source::TeamRun,
        title,
        work: Box::new(move |lead, control| {
            let work = async move {
                let _claim = claim;
                execute(lead, run, aim, &control.cancel).await
            };
            work.boxed()
        }),
    })
}

async fn execute(lead: &mut Agent, run: Run, aim: Aim, outer: &CancellationToken) -> Result<DelegationResult> {
    let store = lead.engine.host.store.clone();
    let id = run.id.clone();
    let cancel = outer.child_token();
    store.pass_on_spending(&id, &lead.conversation().id, &format!("run {}, ", run.short_id()))?;
    store.ledger(&id, |ledger| {
        // Nothing else holds the run, so these were cut short.
        let cut_short = ledger.tasks()?.into_iter().filter(|task| task.state == TaskState::InProgress);
        for task in cut_short {
            ledger.save(&Task { state: TaskState::Ready, ..task })?;
        }
        ledger.change_run(|run| run.state = RunState::InProgress)
    })?;
    let watch = async {
        while store.find_run(&id).is_ok_and(|run| run.state != RunState::Cancelled) {
            tokio::time::sleep(WATCH_EVERY).await;
        }
        cancel.cancel();
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = Box::pin(drive(lead, run.clone(), aim, &cancel)) => ended,
        never = watch => never,
    };
    match ended {
        Err(error) if error.is::<Interrupted>() && outer.is_cancelled() => {
            Ok((End::Interrupted, format!("Stopped. /run resume {} carries on.", run.short_id())))
        }
        Err(error) if error.is::<Interrupted>() => {
            Ok((End::Failed(anyhow!("run {} was cancelled", run.short_id())), String::new()))
        }
        Err(error) => {
            store.ledger(&id, |ledger| ledger.fail(&error))?;
            Err(error.context(format!("run {} failed", run.short_id())))
        }
        done => done,
    }
}

async fn drive(lead: &mut Agent, run: Run, aim: Aim, cancel: &CancellationToken) -> Result<DelegationResult> {
    let engine = lead.engine.clone();
    let folder = control::folder(&lead.engine, &run);
    lead.workspace.survey().await?;
    let worktrees = Worktrees::open(&engine.project, folder.clone(), engine.permissions.hider()).await?;
    let mut team_run = TeamRun::new(engine.clone(), engine.host.store.find_run(&run.id)?, lead.workspace.clone(), None);
    control::review(&engine, &run)?;
    if team_run.run.contracts.is_none() {
        team_run.plan(cancel).await?;
    }
    let base = match worktrees {
        Ok(worktrees) => Some(team_run.worktrees.insert(worktrees).present(team_run.run.base.as_deref()).await?),
        Err(reason) => {
            ensure!(team_run.run.base.is_none(), "{reason}, and this run's work is in git");
            team_run.tell(format!("{reason}, so the agents take turns in your own files"));
            lead.begin_changes().await;
            None
        }
    };
    team_run.run = team_run.ledger(|ledger| ledger.change_run(|run| run.base = base))?;
    let team_run = Arc::new(team_run);
    if aim == Aim::Finish {
        run_tasks(&team_run, cancel).await?;
    }

    let tasks = team_run.ledger(|ledger| ledger.tasks())?;
    let id = run.short_id();
    let (unstaffed, stuck): (Vec<_>, Vec<_>) = tasks
        .iter()
        .filter(|task| task.state != TaskState::Completed)
        .partition(|task| task.cause == Some(Cause::NoAgent));
    let unfinished: String = stuck
        .iter()
        .map(|task| {
            format!(
                "\n  {} {} is {}. {}",
                task.short_id(),
                task.domain,
                task.state,
                shorten(&task.note.replace('\n', " "), 300)
            )
        })
        .collect();
    if !stuck.is_empty() && aim == Aim::Finish {
        let kept = if team_run.worktrees.is_some() {
            format!(" Your files are untouched; /run apply {id} takes what has completed.")
        } else {
            String::new()
        };
        bail!("not every task completed:{unfinished}\nUse /run retry {id}, /run fallback {id} or /run reassign.{kept}");
    }
    let mut outcome = team_run.integrate(lead, aim == Aim::Finish, cancel).await?;
    if !stuck.is_empty() {
        team_run.ledger(|ledger| {
            ledger
                .change_run(|run| run.state = RunState::Failed)
                .and_then(|_| ledger.note("run.applied", None, None, &outcome))
        })?;
        return Ok((End::Done, format!("{outcome}\nStill unfinished:{unfinished}")));
    }
    if !unstaffed.is_empty() {
        let names: Vec<_> = unstaffed.iter().map(|task| task.domain.as_str()).collect();
        outcome += &format!(
            "\nWarning: no agent for {}. To add that work: /team domain {} DOMAIN PROVIDER/AGENT, then /run retry {id}.",
            names.join(", "),
            run.team
        );
    }
    let (author, summary) = summarise(&team_run, &tasks, cancel).await?;
    let report = format!("{summary}\n\nRun {id} completed. {outcome}");
    team_run.ledger(|ledger| {
        ledger.change_run(|run| run.state = RunState::Completed)?;
        ledger.forget_commits().and_then(|()| ledger.note("run-report", None, author.as_deref(), &report))
    })?;
    tokio::task::spawn_blocking(move || std::fs::remove_dir_all(folder)).await?.or_log("deleting a run's folder");
    Ok((End::Done, report))
}

/// The orchestrator's words, or if it cannot give any, the domains' own.
async fn summarise(team_run: &TeamRun, tasks: &[Task], cancel: &CancellationToken) -> Result<(Option<String>, String)> {
    let reports = prompts::reports(
        tasks.iter().filter(|task| task.parent.is_none()),
        &team_run.ledger(|ledger| ledger.attempts())?,
    );
    let write = async {
        let agent = team_run.orchestrator()?;
        let job = team_run.job(&format!("report {}", digest(reports.as_bytes())), "report", async { Ok(None) }).await?;
        let mut member = team_run
            .start_member(
                MemberAssignment { agent: &agent, profile: None, label: "report", only_reads: true },
                &job,
                cancel,
            )
            .await?;
        let answer = member.work(prompts::run_report(&team_run.run, &reports), cancel).await?.answer;
        anyhow::Ok((Some(agent), answer))
    };
    match write.await {
        Err(error) if !error.is::<Interrupted>() => {
            Ok((None, format!("The orchestrator wrote no report ({error:#}). The domains said:\n\n{reports}")))
        }
        written => written,
    }
}

/// Returns when nothing is running and nothing can start.
async fn run_tasks(team_run: &Arc<TeamRun>, cancel: &CancellationToken) -> Result<()> {
    let mut running = JoinSet::new();
    let mut stoppers = HashMap::<String, CancellationToken>::new();
    let mut waiting = HashMap::new();
    loop {
        let tasks = control::release(&team_run.engine, &team_run.run)?;
        for task in &tasks {
            match (stoppers.get(&task.id), task.state) {
                (Some(stopper), TaskState::Blocked | TaskState::Ready)
                    if task.cause.is_none_or(|cause| cause == Cause::Cancelled) =>
                {
                    stopper.cancel()
                }
                (None, TaskState::Ready) if !cancel.is_cancelled() => {
                    let started = Task { state: TaskState::InProgress, ..task.clone() };
                    if team_run.ledger(|ledger| {
                        Ok(ledger.task(&task.id)? == *task
                            && ledger.record(&started, "task.started", "").map(|()| true)?)
                    })? {
                        let team_run = team_run.clone();
                        let stopper = stoppers.entry(task.id.clone()).or_insert(cancel.child_token()).clone();
                        running.spawn(async move { (started.id.clone(), team_run.carry_out(started, stopper).await) });
                    }
                }
                _ => {}
            }
        }
        show_waiting(team_run, &tasks, &mut waiting, !running.is_empty());
        tokio::select! {
            ended = running.join_next() => match ended.transpose()? {
                Some((id, recorded)) => {
                    stoppers.remove(&id);
                    recorded?;
                }
                None if cancel.is_cancelled() => bail!(Interrupted),
                None => return Ok(()),
            },
            () = tokio::time::sleep(WATCH_EVERY) => {}
        }
    }
}

/// Keeps a line on the board for each task that waits for others.
fn show_waiting(team_run: &TeamRun, tasks: &[Task], shown: &mut HashMap<String, String>, is_running: bool) {
    for task in tasks {
        let awaited =
            tasks.iter().filter(|other| task.depends_on.contains(&other.id) && other.state != TaskState::Completed);
        let names: Vec<_> = awaited
            .map(|other| other.agent.as_ref().filter(|_| other.parent.is_some()).unwrap_or(&other.domain).as_str())
            .collect();
        let activity =
            (is_running && task.state == TaskState::Pending).then(|| format!("Waiting for {}", names.join(", ")));
        let before = shown.remove(&task.id);
        shown.extend(activity.clone().map(|activity| (task.id.clone(), activity)));
        if before != activity {
            let label = format!("{} · {}", task.domain, task.agent.as_deref().unwrap_or_default());
            let progress = Progress {
                id: task.id.clone(),
                task: label,
                is_done: activity.is_none(),
                activity: activity.unwrap_or_default(),
                ..Progress::default()
            };
            team_run.parent_workspace.events.send(AgentEvent::Subagent(progress));
        }
    }
}
