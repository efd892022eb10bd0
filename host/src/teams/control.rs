//! Changes to a run that need no agent. Any process may make them: the one that is running it watches the store.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use context_language::{Context, Phrase, bail, ensure, message, tr};
use context_permissions::PermissionMode;
use indexmap::IndexSet;
use jiff::Timestamp;

use super::wording::{self, CANCELLED, NO_AGENT, WHOLE_GOAL};
use super::{prompts, roster, selection};
use crate::agent::Engine;
use crate::log::OrLog;
use crate::project::worktrees::Worktrees;
use crate::store::runs::{Cause, Run, RunDetails, RunState, Task, TaskState};
use crate::sys;
use crate::tools::Workspace;

/// Holds its repository and worktrees.
pub fn folder(engine: &Engine, run: &Run) -> PathBuf {
    engine.host.config.path().join("runs").join(&run.id)
}

/// The inner error says why the project can have none.
pub(super) async fn open_worktrees(
    engine: &Engine,
    workspace: &Arc<Workspace>,
    run: &Run,
) -> Result<Result<Worktrees, Phrase>> {
    let inventory = workspace.survey().await?;
    let hides = Arc::new(engine.permissions.hider());
    let workspace = workspace.clone();
    let can_layer = move |dependencies: &Path| {
        // A guard covers a file only in its own place, and a layer would show it in another.
        let is_guarded =
            inventory.closed.iter().chain(inventory.restricted.keys()).any(|path| path.starts_with(dependencies));
        !is_guarded
            && workspace.permissions.mode() != PermissionMode::Bypass
            && workspace.shell.protection().tier.has_own_network()
    };
    Worktrees::open(&engine.project, folder(engine, run), hides, Arc::new(can_layer)).await
}

/// Only its holder may run a run's tasks. The kernel frees it if that process dies.
pub fn claim(engine: &Engine, run: &Run) -> Result<File> {
    sys::create_private_dir(&engine.host.config.path().join("runs"))?;
    let file = crate::sys::open_lock_file(&folder(engine, run).with_extension("lock"))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("run {0} is being run elsewhere. /run cancel {0} stops it", run.short_id())
        }
        locked => Ok(locked.map(|()| file)?),
    }
}

pub fn create(engine: &Engine, team: &str, goal: &str, policy: &str, details: RunDetails) -> Result<Run> {
    let team = roster::team(engine, team)?;
    let policy = selection::find(engine, policy)?.name;
    roster::orchestrator(engine, &team)?;
    ensure!(
        !team.domains.is_empty(),
        "{0} has no domains. Add one with /team domain {0} DOMAIN PROVIDER/AGENT",
        team.name
    );
    ensure!(!goal.trim().is_empty(), "give the goal after the team's name");
    let leads: IndexSet<_> = team.domains.values().filter_map(|domain| domain.lead.as_ref()).collect();
    ensure!(
        !details.is_contest || leads.len() > 1,
        "the leads of a team's domains compete, and {0} has fewer than two. Add one with /team domain {0} DOMAIN PROVIDER/AGENT",
        team.name
    );
    let id = uuid::Uuid::new_v4().to_string();
    let directory = engine.project.root().to_string_lossy().into();
    let created_ms = Timestamp::now().as_millisecond();
    let run = Run {
        id,
        directory,
        team: team.name.clone(),
        goal: goal.trim().into(),
        policy,
        state: RunState::Planned,
        contracts: None,
        base: None,
        merged: None,
        created_ms,
        details,
    };
    engine.host.store.ledger(&run.id, |ledger| {
        ledger.create(&run)?;
        if run.details.is_contest {
            for (number, lead) in (1..).zip(leads) {
                let task = Task::new(&run.id, &format!("entry{number}"), Some(lead.clone()));
                ledger.save(&Task { brief: WHOLE_GOAL.english().into(), is_split: true, ..task })?;
            }
        } else {
            for (name, domain) in &team.domains {
                ledger.save(&Task::new(&run.id, name, domain.lead.clone()))?;
            }
        }
        Ok(())
    })?;
    refresh_tasks(engine, &run)?;
    Ok(run)
}

/// Gives each task that waits, or that only lacked something, the state that it should now have.
pub fn refresh_tasks(engine: &Engine, run: &Run) -> Result<()> {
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
        let check = |(name, instead): &(String, _)| wording::setup_fault(engine, name, *instead);
        match task.agent.clone().map(|name| verdicts.entry((name, task.profile)).or_insert_with_key(check).clone()) {
            None => task.stop(TaskState::Blocked, Cause::NoAgent, NO_AGENT.english()),
            Some(Some(fault)) => task.stop(TaskState::Blocked, Cause::Setup, fault.english()),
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

/// The task of a domain, a member or an agent, or with this id.
pub fn task_named<'a>(tasks: &'a [Task], name: &str) -> Result<&'a Task> {
    let staffed = || tasks.iter().filter(|task| task.agent.is_some());
    let is_meant = |task: &&Task| task.agent.as_deref() == Some(name) || name.len() >= 4 && task.id.starts_with(name);
    staffed().find(|task| task.address() == name).or_else(|| staffed().find(is_meant)).with_context(|| {
        message!(
            "this run has no '{name}'. Choose one of: {}",
            staffed().map(Task::address).collect::<Vec<_>>().join(", ")
        )
    })
}

/// Leaves the user's words for a task's agent, or else for the orchestrator.
pub fn tell(engine: &Engine, run: &str, task: Option<&Task>, words: &str) -> Result<()> {
    let masker = engine.permissions.masker();
    let words = masker.mask_known(words.trim());
    engine.host.store.ledger(run, |ledger| {
        ledger.note("user.message", task, task.and_then(|task| task.agent.as_deref()), &words)?;
        ledger.post(task, &if task.is_some() { prompts::from_user(&words) } else { words.to_string() })
    })
}

pub fn cancel(engine: &Engine, run: &Run) -> Result<()> {
    engine.host.store.ledger(&run.id, |ledger| {
        let is_open = ledger.run()?.state != RunState::Completed;
        ensure!(is_open, "run {} has completed. /undo takes its changes back", run.short_id());
        ledger.change_run(|run| run.state = RunState::Cancelled)?;
        ledger.note("run.cancelled", None, None, &CANCELLED.shown())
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
        task.stop(TaskState::Blocked, Cause::Cancelled, CANCELLED.english());
        CANCELLED.shown()
    })
}

/// Its new agent takes up its conversation and its worktree.
pub fn reassign(engine: &Engine, task: &Task, agent: &str, kind: &str, policy: Option<&str>) -> Result<()> {
    change(engine, task, kind, |task| {
        task.reopen();
        task.profile = None;
        let earlier = task.agent.replace(agent.into()).unwrap_or(tr!("nobody"));
        match policy {
            Some(policy) => tr!("From {earlier} to {agent}, by {policy}."),
            None => tr!("From {earlier} to {agent}."),
        }
    })?;
    refresh_tasks(engine, &engine.host.store.find_run(&task.run)?)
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
        other.map_or(tr!("Tried again."), |profile| tr!("Tried again, with {profile}."))
    })
}

pub(super) fn active_profile(engine: &Engine, agent: &str) -> Option<crate::store::Profile> {
    engine.host.providers().profile_or_new(agent.split('/').next()?, None).ok()
}

pub fn remove(engine: &Engine, run: &Run) -> Result<()> {
    let _claim = claim(engine, run)?;
    let folder = folder(engine, run);
    engine.host.store.delete_run(&run.id)?;
    sys::remove_tree(&folder).or_log("deleting a run's folder");
    Ok(std::fs::remove_file(folder.with_extension("lock"))?)
}
