//! Starts each task when it is ready, delivers the user's words, and watches the store for what other terminals want.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context_language::{bail, tr};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::control;
use super::team_run::{Interrupted, TeamRun};
use crate::conversation::{AgentEvent, Progress};
use crate::store::runs::{Cause, Task, TaskState};

pub const WATCH_EVERY: Duration = Duration::from_millis(200);

/// Returns when nothing is running and nothing can start. After an error, those that run may finish but no more start.
pub async fn run_tasks(team_run: &Arc<TeamRun>, cancel: &CancellationToken) -> Result<()> {
    let run = team_run.run()?;
    // Each gives the id of its task, or none if it was the orchestrator's answer to the user.
    let mut running = JoinSet::<(Option<String>, Result<()>)>::new();
    let mut stoppers = HashMap::<String, CancellationToken>::new();
    let mut is_routing = false;
    let mut waiting = HashMap::new();
    let mut failure = None;
    loop {
        let may_start = !cancel.is_cancelled() && failure.is_none();
        if let Some(mail) = team_run.deliver_mail()?.into_iter().next().filter(|_| may_start && !is_routing) {
            let team_run = team_run.clone();
            let cancel = cancel.clone();
            is_routing = true;
            running.spawn(async move { (None, Box::pin(team_run.route(mail, &cancel)).await) });
        }
        let tasks = control::release(&team_run.engine, &run)?;
        for task in &tasks {
            match (stoppers.get(&task.id), task.state) {
                (Some(stopper), TaskState::Blocked | TaskState::Ready)
                    if task.cause.is_none_or(|cause| cause == Cause::Cancelled) =>
                {
                    stopper.cancel()
                }
                (None, TaskState::Ready) if may_start && mark_started(team_run, task)? => {
                    let team_run = team_run.clone();
                    let task = task.clone();
                    let stopper = stoppers.entry(task.id.clone()).or_insert(cancel.child_token()).clone();
                    running.spawn(async move { (Some(task.id.clone()), team_run.carry_out(task, stopper).await) });
                }
                _ => {}
            }
        }
        show_waiting(team_run, &tasks, &mut waiting, !running.is_empty());
        let mut ended = tokio::select! {
            ended = running.join_next() => ended,
            () = tokio::time::sleep(WATCH_EVERY) => continue,
        };
        if ended.is_none() {
            if cancel.is_cancelled() {
                bail!(Interrupted);
            }
            return failure.map_or(Ok(()), Err);
        }
        while let Some((id, recorded)) = ended.transpose()? {
            match id {
                Some(id) => drop(stoppers.remove(&id)),
                None => is_routing = false,
            }
            failure = failure.or(recorded.err());
            ended = running.try_join_next();
        }
    }
}

/// Gives false if another terminal has changed the task meanwhile.
fn mark_started(team_run: &TeamRun, task: &Task) -> Result<bool> {
    team_run.ledger(|ledger| {
        let is_unchanged = ledger.task(&task.id)? == *task;
        if is_unchanged {
            ledger.record(&Task { state: TaskState::InProgress, ..task.clone() }, "task.started", "")?;
        }
        Ok(is_unchanged)
    })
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
            (is_running && task.state == TaskState::Pending).then(|| tr!("Waiting for {}", names.join(", ")));
        let before = shown.remove(&task.id);
        shown.extend(activity.clone().map(|activity| (task.id.clone(), activity)));
        if before != activity {
            let progress = Progress {
                id: task.id.clone(),
                task: task.domain.clone(),
                agent: task.agent.clone(),
                is_done: activity.is_none(),
                activity: activity.unwrap_or_default(),
                ..Progress::default()
            };
            team_run.parent_workspace.events.send(AgentEvent::Subagent(progress));
        }
    }
}
