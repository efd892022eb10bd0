//! `/run`.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{Context as _, ensure, tr};
use serde_json::json;

use super::orchestrate::start;
use super::steering::{self, Target};
use super::{Context, ListingFlags, TextTable, View, run_views};
use crate::commands::PermissionFlags;
use crate::commands::flags::dollars;
use crate::plugins::selection::Occasion;
use crate::store::runs::{Cause, Run, RunState, Task, TaskState};
use crate::teams::{Aim, contest, control, roster, selection};

/// For the commands that exist to score, when the run's own policy does not.
const SCORING: &str = "score-with-fallback:balanced";

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Runs {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Args)]
struct Which {
    /// Its id, or the start of it
    #[arg(value_name = "RUN")]
    run: String,
}

#[derive(Args)]
struct Shown {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    listing: ListingFlags,
}

#[derive(Args)]
struct Started {
    #[command(flatten)]
    which: Which,
    /// Apply the work even if it has no check
    #[arg(long)]
    yes: bool,
    /// A new limit on all that the run may cost
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    budget: Option<f64>,
    #[command(flatten)]
    permissions: PermissionFlags,
}

#[derive(Args)]
struct Scored {
    #[command(flatten)]
    which: Which,
    /// [default: the run's, or score-with-fallback:balanced]
    #[arg(value_name = "POLICY")]
    policy: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// List this folder's runs
    List(ListingFlags),
    /// Show a run's state, tasks and latest messages
    Show(Shown),
    /// Show all its plans, reports and events
    Messages(Shown),
    /// List its tasks
    Tasks(Shown),
    /// Show one task, with its messages and results
    Task {
        #[arg(value_name = "TASK")]
        task: String,
        #[command(flatten)]
        listing: ListingFlags,
    },
    /// Show one domain of a run
    Domain {
        #[command(flatten)]
        shown: Shown,
        #[arg(value_name = "DOMAIN")]
        domain: String,
    },
    /// Run what is ready, or was interrupted
    Resume(Started),
    /// Run its failed and blocked tasks again, or one of them
    Retry {
        #[command(flatten)]
        started: Started,
        #[arg(value_name = "TASK")]
        task: Option<String>,
    },
    /// Bring what has completed into your files, unchecked
    Apply {
        #[command(flatten)]
        which: Which,
        /// In a contest, the entry to take [default: the best]
        #[arg(value_name = "WHO")]
        entry: Option<String>,
        #[command(flatten)]
        permissions: PermissionFlags,
    },
    /// Show the work that is not applied yet
    Diff {
        /// A run, one of its domains or entries, or both [default: all of the latest run]
        #[arg(value_name = "WHO", num_args = 0..=2)]
        words: Vec<String>,
    },
    /// Follow what one agent says and does
    Watch(Target),
    /// Send words to one agent, or to the orchestrator
    Tell {
        #[command(flatten)]
        target: Target,
        #[arg(required = true, trailing_var_arg = true)]
        words: Vec<String>,
    },
    /// Stop a run, wherever it is running
    Cancel(Which),
    /// Block a task
    CancelTask {
        #[arg(value_name = "TASK")]
        task: String,
    },
    /// Give a task to another agent
    Reassign {
        #[arg(value_name = "TASK")]
        task: String,
        #[arg(value_name = "PROVIDER/AGENT")]
        agent: String,
    },
    /// Show whom a policy would choose, and change no task
    Optimize(Scored),
    /// Have a policy assign the open tasks, and make it the run's
    Assign(Scored),
    /// Have a policy find other agents for failed or blocked tasks
    Fallback {
        #[command(flatten)]
        which: Which,
        /// [default: all of them]
        #[arg(value_name = "TASK")]
        task: Option<String>,
        #[arg(value_name = "POLICY")]
        policy: Option<String>,
    },
    /// Show what policies have decided, and why
    Explain(Shown),
    /// Delete a run, with its worktrees and any work that was not applied
    Remove {
        #[command(flatten)]
        which: Which,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
}

impl Which {
    fn find(&self, context: &Context) -> Result<(Run, Vec<Task>)> {
        let run = context.engine.host.store.find_run(&self.run)?;
        context.engine.host.store.ledger(&run.id, |ledger| ledger.tasks()).map(|tasks| (run, tasks))
    }

    /// Its failed and blocked tasks, or the one of them that is named.
    fn stuck(&self, context: &Context, task: Option<&str>) -> Result<(Run, Vec<Task>)> {
        let (run, mut tasks) = self.find(context)?;
        let named = task.map(|id| context.engine.host.store.find_task(id)).transpose()?;
        if let Some(task) = &named {
            ensure!(
                task.run == run.id && task.is_stuck(),
                "task {} is not a failed or blocked task of this run",
                task.short_id()
            );
        }
        tasks.retain(|task| task.is_stuck() && named.as_ref().is_none_or(|named| named.id == task.id));
        Ok((run, tasks))
    }
}

impl Shown {
    fn messages(&self, context: &Context, domain: Option<&str>, kind: &str) -> Result<View> {
        let (run, mut tasks) = self.which.find(context)?;
        tasks.retain(|task| domain.is_none_or(|domain| domain == task.domain));
        ensure!(!tasks.is_empty(), "this run has no domain '{}'", domain.unwrap_or_default());
        let mut log = context.engine.host.store.ledger(&run.id, |ledger| ledger.messages())?;
        log.retain(|message| {
            message.kind.starts_with(kind)
                && (domain.is_none() || tasks.iter().any(|task| Some(&task.id) == message.task.as_ref()))
        });
        Ok(match (self.listing.json, domain) {
            (true, Some(_)) => View::json(json!({ "tasks": tasks, "messages": log })),
            (true, None) => View::json(log),
            (false, Some(_)) => run_views::tasks(context, &tasks).and(run_views::messages(log.iter(), &tasks)),
            (false, None) => run_views::messages(log.iter(), &tasks),
        })
    }
}

impl Runs {
    /// The flags of an action that sets agents to work.
    pub fn permissions(&self) -> Option<&PermissionFlags> {
        match &self.action {
            Some(Action::Resume(started) | Action::Retry { started, .. }) => Some(&started.permissions),
            Some(Action::Apply { permissions, .. }) => Some(permissions),
            _ => None,
        }
    }

    pub fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        let store = &context.engine.host.store;
        match self.action.unwrap_or(Action::List(ListingFlags::default())) {
            Action::List(listing) => run_views::list(context, listing),
            Action::Show(Shown { which, listing }) => run_views::show(context, &which.find(context)?.0, listing),
            Action::Messages(shown) => shown.messages(context, None, ""),
            Action::Explain(shown) => shown.messages(context, None, "policy."),
            Action::Domain { shown, domain } => shown.messages(context, Some(&domain), ""),
            Action::Tasks(Shown { which, listing }) => which
                .find(context)
                .map(|(_, tasks)| if listing.json { View::json(tasks) } else { run_views::tasks(context, &tasks) }),
            Action::Task { task, listing } => run_views::task(context, &store.find_task(&task)?, listing),
            Action::Resume(started) => resume(context, started.which.find(context)?.0, &started),
            Action::Retry { started, task } => {
                let (run, tasks) = started.which.stuck(context, task.as_deref())?;
                for task in &tasks {
                    control::retry(engine, task)?;
                }
                resume(context, run, &started)
            }
            Action::Apply { which, entry, .. } => apply(context, which.find(context)?, entry),
            Action::Diff { words } => steering::diff(context, &words),
            Action::Watch(target) => steering::watch(context, target),
            Action::Tell { target, words } => steering::tell(context, target, &words.join(" ")),
            Action::Cancel(which) => {
                let (run, _) = which.find(context)?;
                control::cancel(engine, &run)
                    .map(|()| View::text(tr!("Cancelled. /run resume {} would carry on.", run.short_id())))
            }
            Action::CancelTask { task } => control::cancel_task(engine, &store.find_task(&task)?)
                .map(|()| View::text(tr!("Task {task} is blocked."))),
            Action::Reassign { task, agent } => {
                let task = store.find_task(&task)?;
                let agent = roster::agent(engine, &agent)?;
                roster::check(engine, &agent, None)?;
                control::reassign(engine, &task, &agent.name, "task.reassigned", None)?;
                Ok(View::text(tr!(
                    "{} is now {}'s. /run resume {} runs it.",
                    task.domain,
                    agent.name,
                    crate::store::short_id(&task.run)
                )))
            }
            Action::Optimize(Scored { which, policy }) => select(context, which.find(context)?, policy, None),
            Action::Assign(Scored { which, policy }) => {
                select(context, which.find(context)?, policy, Some(Occasion::Assignment))
            }
            Action::Fallback { which, task, policy } => {
                let is_policy =
                    policy.is_none() && task.as_ref().is_some_and(|word| selection::find(engine, word).is_ok());
                let (task, policy) = if is_policy { (None, task) } else { (task, policy) };
                let (run, mut tasks) = which.stuck(context, task.as_deref())?;
                // A domain that nobody was ever given is not in need of another agent.
                tasks.retain(|each| task.is_some() || each.cause != Some(Cause::NoAgent));
                select(context, (run, tasks), policy, Some(Occasion::Fallback))
            }
            Action::Remove { which, yes } => {
                let (run, _) = which.find(context)?;
                context.confirm(
                    yes,
                    tr!("Delete run {}, with any work that was not applied?", run.short_id()),
                    move |context| {
                        control::remove(context.engine, &run)
                            .map(|()| View::text(tr!("Removed run {}.", run.short_id())))
                    },
                )
            }
        }
    }
}

fn resume(context: &Context, run: Run, flags: &Started) -> Result<View> {
    control::refresh_tasks(context.engine, &run)?;
    let has_work = control::release(context.engine, &run)?.iter().any(|task| task.state == TaskState::Ready);
    if run.state == RunState::Completed && (!has_work || run.details.is_contest) {
        return Ok(View::text(tr!("Run {} has completed, and nothing in it is ready.", run.short_id())));
    }
    let view = start(context, run.clone(), Aim::Finish)?;
    context.engine.host.store.ledger(&run.id, |ledger| {
        ledger.change_run(|run| {
            run.details.is_preapproved |= flags.yes;
            run.details.budget = flags.budget.or(run.details.budget);
        })
    })?;
    Ok(view)
}

fn apply(context: &Context, (run, tasks): (Run, Vec<Task>), entry: Option<String>) -> Result<View> {
    ensure!(run.details.is_contest || entry.is_none(), "only a run with --compete has entries to choose from");
    let view = start(context, run.clone(), Aim::Apply)?;
    if run.details.is_contest {
        let best = contest::in_order(&tasks, &run.details).first().map(|(task, _)| *task);
        let winner = entry.map(|entry| control::task_named(&tasks, &entry)).transpose()?.or(best);
        let winner = winner.filter(|task| task.state == TaskState::Completed).context("that entry has not finished")?;
        context.engine.host.store.ledger(&run.id, |ledger| contest::choose(ledger, winner))?;
    }
    Ok(view)
}

/// With no occasion, nothing is changed.
fn select(
    context: &Context,
    (run, mut tasks): (Run, Vec<Task>),
    policy: Option<String>,
    occasion: Option<Occasion>,
) -> Result<View> {
    let usual = if run.policy == selection::MANUAL { SCORING } else { &run.policy };
    let engine = context.engine.clone();
    let policy = selection::find(context.engine, policy.as_deref().unwrap_or(usual))?;
    tasks.retain(|task| selection::is_open(task) || occasion == Some(Occasion::Fallback));
    if tasks.is_empty() {
        return Ok(View::text(tr!("This run has no task that needs an agent.")));
    }
    let work = async move {
        let candidates = selection::candidates(&engine, &run).await?;
        let mut views = Vec::new();
        for task in &tasks {
            let decision = match occasion {
                Some(occasion) => selection::apply(&engine, &policy, occasion, task, &candidates).await?,
                None => {
                    selection::consult(&engine, &policy, Occasion::Assignment, task, &candidates, "policy.optimize")
                        .await?
                }
            };
            views.push(View::text(selection::verdict(&policy, task, &decision)));
            let rows: Vec<_> = decision
                .scores
                .into_iter()
                .map(|score| vec![format!("{:.2}", score.value), score.agent, score.reason])
                .collect();
            if !rows.is_empty() {
                views.push(View::table(TextTable { headings: vec![tr!("Score"), tr!("Agent"), tr!("Why")], rows }));
            }
        }
        if occasion == Some(Occasion::Assignment) {
            engine.host.store.ledger(&run.id, |ledger| ledger.change_run(|run| run.policy.clone_from(&policy.name)))?;
        }
        let id = run.short_id();
        views.push(View::text(if occasion.is_some() {
            tr!("/run resume {id} runs what is ready.")
        } else {
            tr!("No task was changed. /run assign {id} {} would do this.", policy.name)
        }));
        anyhow::Ok(View::Several(views))
    };
    Ok(View::wait(tr!("Scoring the agents"), work, |_, view| view))
}
