//! Changes to a run that need no agent. Any process may make them: the one that is running it watches the store.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::{roster, selection};
use crate::agent::Engine;
use crate::log::OrLog;
use crate::store::runs::{Cause, Run, RunState, Task, TaskState};
use crate::sys;

pub const NO_AGENT: &str = "No agent is assigned to this domain.";

/// Holds its repository and worktrees.
pub fn folder(engine: &Engine, run: &Run) -> PathBuf {
    engine.host.config.path().join("runs").join(&run.id)
}

/// Only its holder may run a run's tasks. The kernel frees it if that process dies.
pub fn claim(engine: &Engine, run: &Run) -> Result<File> {
    sys::create_private_dir(&engine.host.config.path().join("runs"))?;
    let file = File::options().append(true).create(true).open(folder(engine, run).with_extension("lock"))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("run {0} is being run elsewhere. /run cancel {0} stops it", run.short_id())
        }
        locked => Ok(locked.map(|()| file)?),
    }
}

pub fn create(engine: &Engine, team: &str, goal: &str, policy: &str) -> Result<Run> {
    let team = roster::team(engine, team)?;
    let policy = selection::find(engine, policy)?.name;
    roster::orchestrator(engine, &team)?;
    ensure!(
        !team.domains.is_empty(),
        "{0} has no domains. Add one with /team domain {0} DOMAIN PROVIDER/AGENT",
        team.name
    );
    ensure!(!goal.trim().is_empty(), "give the goal after the team's name");
    let id = uuid::Uuid::new_v4().to_string();
    let directory = engine.project.root().to_string_lossy().into();
    let created_ms = Timestamp::now().as_millisecond();
    let run = Run {
        id,
        directory,
        team: team.name,
        goal: goal.trim().into(),
        policy,
        state: RunState::Planned,
        contracts: None,
        base: None,
        merged: None,
        created_ms,
    };
    engine.host.store.ledger(&run.id, |ledger| {
        ledger.create(&run)?;
        for (name, domain) in &team.domains {
            ledger.save(&Task::new(&run.id, name, domain.lead.clone()))?;
        }
        Ok(())
    })?;
    review(engine, &run)?;
    Ok(run)
}

/// Gives each task that waits, or that only lacked something, the state that it should now have.
pub fn review(engine: &Engine, run: &Run) -> Result<()> {
    let domains = roster::team(engine, &run.team).map(|team| team.domains).unwrap_or_default();
    let mut verdicts = HashMap::new();
    let is_open = |task: &Task| {
        matches!(task.state, TaskState::Pending | TaskState::Ready)
            || matches!(task.cause, Some(Cause::NoAgent | Cause::Setup))
    };
    for before in engine.host.store.ledger(&run.id, |ledger| ledger.tasks())?.into_iter().filter(is_open) {
        let mut task = before.clone();
        task.reopen();
        task.agent = task.agent.or_else(|| domains.get(&task.domain)?.lead.clone());
        let check = |(name, instead): &(String, _)| {
            roster::agent(engine, name)
                .and_then(|agent| roster::check(engine, &agent, *instead))
                .err()
                .map(|fault| format!("{fault:#}."))
        };
        match task.agent.clone().map(|name| verdicts.entry((name, task.profile)).or_insert_with_key(check).clone()) {
            None => task.stop(TaskState::Blocked, Cause::NoAgent, NO_AGENT),
            Some(Some(fault)) => task.stop(TaskState::Blocked, Cause::Setup, fault),
            Some(None) => {}
        }
        engine.host.store.ledger(&run.id, |ledger| {
            if task != before && ledger.task(&task.id)? == before { ledger.save(&task) } else { Ok(()) }
        })?;
    }
    release(engine, run).map(drop)
}

/// Makes ready the tasks that have nothing left to wait for, and gives all the tasks.
pub fn release(engine: &Engine, run: &Run) -> Result<Vec<Task>> {
    engine.host.store.ledger(&run.id, |ledger| {
        let mut tasks = ledger.tasks()?;
        let done: Vec<_> =
            tasks.iter().filter(|task| task.state == TaskState::Completed).map(|task| task.id.clone()).collect();
        for task in tasks
            .iter_mut()
            .filter(|task| task.state == TaskState::Pending && task.depends_on.iter().all(|id| done.contains(id)))
        {
            task.state = TaskState::Ready;
            ledger.save(task)?;
        }
        Ok(tasks)
    })
}

pub fn cancel(engine: &Engine, run: &Run) -> Result<()> {
    engine.host.store.ledger(&run.id, |ledger| {
        let is_open = ledger.run()?.state != RunState::Completed;
        ensure!(is_open, "run {} has completed. /undo takes its changes back", run.short_id());
        ledger.change_run(|run| run.state = RunState::Cancelled)?;
        ledger.note("run.cancelled", None, None, "Cancelled by the user.")
    })
}

/// Changes a task that has not completed.
pub fn change(engine: &Engine, task: &Task, kind: &str, change: impl FnOnce(&mut Task) -> String) -> Result<()> {
    engine.host.store.ledger(&task.run, |ledger| {
        let mut task = ledger.task(&task.id)?;
        ensure!(task.state != TaskState::Completed, "task {} has completed", task.short_id());
        let words = change(&mut task);
        ledger.record(&task, kind, &words)
    })
}

pub fn cancel_task(engine: &Engine, task: &Task) -> Result<()> {
    change(engine, task, "task.cancelled", |task| {
        task.stop(TaskState::Blocked, Cause::Cancelled, "Cancelled by the user.");
        task.note.clone()
    })
}

/// Its new agent takes up its conversation and its worktree.
pub fn reassign(engine: &Engine, task: &Task, agent: &str, kind: &str, why: &str) -> Result<()> {
    change(engine, task, kind, |task| {
        task.reopen();
        task.profile = None;
        format!("From {} to {agent}{why}.", task.agent.replace(agent.into()).as_deref().unwrap_or("nobody"))
    })?;
    review(engine, &engine.host.store.find_run(&task.run)?)
}

/// Reopens a failed or blocked task. If its service failed and the user has since changed that provider's profile, it uses the new one.
pub fn retry(engine: &Engine, task: &Task) -> Result<()> {
    let last = engine
        .host
        .store
        .ledger(&task.run, |ledger| ledger.attempts())?
        .into_iter()
        .rfind(|attempt| attempt.task == task.id);
    let active = task
        .agent
        .as_ref()
        .filter(|_| task.cause == Some(Cause::Service))
        .and_then(|agent| active_profile(engine, agent));
    let other = active.filter(|active| last.is_some_and(|last| last.active_profile != active.id));
    change(engine, task, "task.retry", |task| {
        task.reopen();
        task.profile = other.as_ref().and_then(|profile| profile.id).or(task.profile);
        other.map_or("Tried again.".into(), |profile| format!("Tried again, with {profile}."))
    })
}

pub(super) fn active_profile(engine: &Engine, agent: &str) -> Option<crate::store::Profile> {
    engine.host.providers().profile_or_new(agent.split('/').next()?, None).ok()
}

pub fn remove(engine: &Engine, run: &Run) -> Result<()> {
    let _claim = claim(engine, run)?;
    let folder = folder(engine, run);
    engine.host.store.delete_run(&run.id)?;
    std::fs::remove_dir_all(&folder).or_log("deleting a run's folder");
    Ok(std::fs::remove_file(folder.with_extension("lock"))?)
}
