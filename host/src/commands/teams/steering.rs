//! Following a run and talking to it: `/run tell`, `/run watch` and `/run diff`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use context_language::{Context as _, ensure, tr};

use super::{Context, View};
use crate::conversation::text::shorten;
use crate::conversation::{Events, Message, Role};
use crate::store::runs::{Run, RunState, Task, TaskState};
use crate::teams::{control, wording, work_so_far};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const ORCHESTRATOR: &str = "orchestrator";

#[derive(Args)]
pub struct Target {
    /// A domain, an agent, an entry or a task
    #[arg(value_name = "WHO")]
    who: String,
    /// [default: this folder's latest]
    #[arg(long, value_name = "RUN")]
    run: Option<String>,
}

fn find_run(context: &Context, id: Option<&str>) -> Result<(Run, Vec<Task>)> {
    let store = &context.engine.host.store;
    let run = match id {
        Some(id) => store.find_run(id)?,
        None => store.runs_in(context.engine.project.root(), 1)?.pop().context("this folder has no runs")?,
    };
    store.ledger(&run.id, |ledger| ledger.tasks()).map(|tasks| (run, tasks))
}

pub fn tell(context: &Context, Target { who, run }: Target, words: &str) -> Result<View> {
    let (run, tasks) = find_run(context, run.as_deref())?;
    let id = run.short_id();
    ensure!(run.state != RunState::Completed, "run {id} has completed. /orchestrate starts another");
    let task = if who == ORCHESTRATOR { None } else { Some(control::task_named(&tasks, &who)?) };
    control::tell(context.engine, &run.id, task, words)?;
    Ok(View::text(match control::claim(context.engine, &run) {
        Ok(_) => tr!("{who} will hear that after /run resume {id}."),
        Err(_) => tr!("{who} will hear that at its next step."),
    }))
}

/// `words` are a run, one of its tasks, or both.
pub fn diff(context: &Context, words: &[String]) -> Result<View> {
    let names_run =
        words.len() > 1 || words.first().is_some_and(|word| context.engine.host.store.find_run(word).is_ok());
    let (run, tasks) = find_run(context, words.first().filter(|_| names_run).map(String::as_str))?;
    let only = words.get(usize::from(names_run)).map(|who| control::task_named(&tasks, who).cloned()).transpose()?;
    let workspace = match context.workspace {
        Some(workspace) => workspace.clone(),
        None => context.engine.standalone_workspace(&run.id, Events::unheard())?,
    };
    let compare = work_so_far::show(context.engine.clone(), workspace, run, only);
    Ok(View::wait(tr!("Comparing"), compare, |_, outputs| Ok(View::outputs(outputs?))))
}

pub fn watch(context: &Context, Target { who, run }: Target) -> Result<View> {
    let (_, tasks) = find_run(context, run.as_deref())?;
    follow(context, control::task_named(&tasks, &who)?.clone(), 0)
}

fn lines_of(message: &Message) -> Vec<String> {
    let words =
        message.blocks.iter().filter_map(|block| block.as_text()).map(str::trim).filter(|text| !text.is_empty());
    let mark = if message.role == Role::User { "❯ " } else { "" };
    let mut lines: Vec<_> = words.map(|text| format!("{mark}{text}")).collect();
    for result in message.results() {
        let mark = if result.is_error() { '✗' } else { '●' };
        let gist = result.text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        lines.push(format!("{mark} {} {} · {}", result.tool, shorten(&result.subject, 200), shorten(gist.trim(), 100)));
    }
    lines
}

/// Shows what a task's agent has said and done after its first `shown` messages, and waits for more.
fn follow(context: &Context, task: Task, shown: usize) -> Result<View> {
    let store = context.engine.host.store.clone();
    let look = move |task: &Task| {
        let (run, task, job) =
            store.ledger(&task.run, |ledger| Ok((ledger.run()?, ledger.task(&task.id)?, ledger.job(&task.id)?)))?;
        let summary = job.and_then(|job| store.find_conversation(&job.conversation).ok());
        anyhow::Ok((run, task, summary))
    };
    let (run, task, summary) = look(&task)?;
    let updated = summary.as_ref().map(|summary| summary.updated);
    let messages =
        summary.map(|summary| context.engine.host.store.messages_of(&summary)).transpose()?.unwrap_or_default();
    let lines: Vec<_> = messages.iter().skip(shown).flat_map(|message| lines_of(message)).collect();
    let news = if lines.is_empty() { View::nothing() } else { View::text(lines.join("\n")) };
    let is_running = run.state == RunState::InProgress && control::claim(context.engine, &run).is_err();
    if !is_running || task.is_stuck() || task.state == TaskState::Completed {
        let state = wording::task_state(task.state);
        return Ok(news.and(View::text(tr!("{} is {state}.", task.address()))));
    }
    let shown = messages.len();
    let label = tr!("Following {}. Esc stops following, and not the run", task.address());
    let watched = task.clone();
    let changed = async move {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let (run, task, summary) = look(&watched)?;
            if run.state != RunState::InProgress || task != watched || summary.map(|summary| summary.updated) != updated
            {
                return anyhow::Ok(());
            }
        }
    };
    Ok(news
        .and(View::wait(label, changed, move |context, changed| changed.and_then(|()| follow(context, task, shown)))))
}
