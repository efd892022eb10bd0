//! `/run`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;

use super::orchestrate::start;
use super::{Context, ListingFlags, View, run_views};
use crate::commands::PermissionFlags;
use crate::plugins::selection::Occasion;
use crate::store::runs::{Cause, Run, RunState, Task, TaskState};
use crate::teams::{Aim, control, roster, selection};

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
    Apply(Started),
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
            (false, Some(_)) => run_views::tasks(&tasks).and(run_views::messages(log.iter(), &tasks)),
            (false, None) => run_views::messages(log.iter(), &tasks),
        })
    }
}

impl Runs {
    /// The flags of an action that sets agents to work.
    pub fn permissions(&self) -> Option<&PermissionFlags> {
        match &self.action {
            Some(Action::Resume(started) | Action::Apply(started) | Action::Retry { started, .. }) => {
                Some(&started.permissions)
            }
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
                .map(|(_, tasks)| if listing.json { View::json(tasks) } else { run_views::tasks(&tasks) }),
            Action::Task { task, listing } => run_views::task(context, &store.find_task(&task)?, listing),
            Action::Resume(Started { which, .. }) => resume(context, which.find(context)?.0),
            Action::Retry { started: Started { which, .. }, task } => {
                let (run, tasks) = which.stuck(context, task.as_deref())?;
                for task in &tasks {
                    control::retry(engine, task)?;
                }
                resume(context, run)
            }
            Action::Apply(Started { which, .. }) => start(context, which.find(context)?.0, Aim::Apply),
            Action::Cancel(which) => {
                let (run, _) = which.find(context)?;
                control::cancel(engine, &run)
                    .map(|()| View::text(format!("Cancelled. /run resume {} would carry on.", run.short_id())))
            }
            Action::CancelTask { task } => control::cancel_task(engine, &store.find_task(&task)?)
                .map(|()| View::text(format!("Task {task} is blocked."))),
            Action::Reassign { task, agent } => {
                let task = store.find_task(&task)?;
                let agent = roster::agent(engine, &agent)?;
                roster::check(engine, &agent, None)?;
                control::reassign(engine, &task, &agent.name, "task.reassigned", "")?;
                Ok(View::text(format!(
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
                    format!("Delete run {}, with any work that was not applied?", run.short_id()),
                    move |context| {
                        control::remove(context.engine, &run)
                            .map(|()| View::text(format!("Removed run {}.", run.short_id())))
                    },
                )
            }
        }
    }
}

fn resume(context: &Context, run: Run) -> Result<View> {
    control::review(context.engine, &run)?;
    let has_work = control::release(context.engine, &run)?.iter().any(|task| task.state == TaskState::Ready);
    if run.state == RunState::Completed && !has_work {
        return Ok(View::text(format!("Run {} has completed, and nothing in it is ready.", run.short_id())));
    }
    start(context, run, Aim::Finish)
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
        return Ok(View::text("This run has no task that needs an agent."));
    }
    let work = async move {
        let candidates = selection::candidates(&engine).await?;
        let mut lines = Vec::new();
        for task in &tasks {
            lines.push(match occasion {
                Some(occasion) => selection::apply(&engine, &policy, occasion, task, &candidates).await?,
                None => selection::explain(
                    &policy,
                    task,
                    &selection::consult(&engine, &policy, Occasion::Assignment, task, &candidates, "policy.optimize")
                        .await?,
                ),
            });
        }
        if occasion == Some(Occasion::Assignment) {
            engine.host.store.ledger(&run.id, |ledger| ledger.change_run(|run| run.policy.clone_from(&policy.name)))?;
        }
        let id = run.short_id();
        lines.push(if occasion.is_some() {
            format!("/run resume {id} runs what is ready.")
        } else {
            format!("No task was changed. /run assign {id} {} would do this.", policy.name)
        });
        anyhow::Ok(View::text(lines.join("\n")))
    };
    Ok(View::wait("Scoring the agents", work, |_, view| view))
}
