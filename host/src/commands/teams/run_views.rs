//! A run as people see it.

use anyhow::Result;
use context_language::{Message, tr};
use serde_json::json;

use super::{Context, ListingFlags, TextTable, View, facts, listed};
use crate::conversation::text::{age, dollars, shorten, tokens};
use crate::store::runs::{Cause, Run, RunMessage, RunState, Task};
use crate::store::short_id;
use crate::teams::{self, control, wording};

const LATEST_MESSAGES: usize = 5;

fn one_line(text: &str, characters: usize) -> String {
    shorten(text.lines().next().unwrap_or_default(), characters).into()
}

fn state(context: &Context, run: &Run) -> String {
    let is_abandoned = run.state == RunState::InProgress && control::claim(context.engine, run).is_ok();
    if is_abandoned { tr!("in_progress (interrupted)") } else { wording::run_state(run.state).shown() }
}

pub fn list(context: &Context, listing: ListingFlags) -> Result<View> {
    let runs =
        context.engine.host.store.runs_in(context.engine.project.root(), if listing.json { u32::MAX } else { 50 })?;
    let row = |run: &Run| {
        let created = age(jiff::Timestamp::from_millisecond(run.created_ms).unwrap_or_default());
        vec![run.short_id().into(), run.team.clone(), state(context, run), created.shown(), one_line(&run.goal, 80)]
    };
    Ok(listed(
        &runs,
        listing,
        vec![tr!("Run"), tr!("Team"), tr!("State"), tr!("Created"), tr!("Goal")],
        row,
        tr!("This folder has no runs. Start one with /orchestrate TEAM GOAL."),
    ))
}

pub fn tasks(context: &Context, tasks: &[Task]) -> View {
    let row = |task: &Task| {
        let domain = if task.parent.is_some() { format!("└ {}", task.domain) } else { task.domain.clone() };
        let about = if task.note.is_empty() { wording::brief(task) } else { wording::note(context.engine, task) };
        vec![
            task.short_id().into(),
            domain,
            wording::task_state(task.state).shown(),
            task.agent.clone().unwrap_or(tr!("unassigned")),
            one_line(&about.shown(), 100),
        ]
    };
    let rows = tasks.iter().filter(|task| task.cause != Some(Cause::NoAgent)).map(row).collect();
    let table = View::table(TextTable {
        headings: vec![tr!("Task"), tr!("Domain"), tr!("State"), tr!("Agent"), String::new()],
        rows,
    });
    table.and(View::Several(teams::unstaffed(tasks).iter().map(Message::shown).map(View::text).collect()))
}

pub fn messages<'a>(messages: impl Iterator<Item = &'a RunMessage>, tasks: &[Task]) -> View {
    let entry = |message: &RunMessage| {
        let time = jiff::Timestamp::from_millisecond(message.time_ms)
            .unwrap_or_default()
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime("%T");
        let domain = tasks.iter().find(|task| Some(&task.id) == message.task.as_ref()).map(|task| &task.domain);
        let heading: Vec<_> =
            [&message.kind].into_iter().chain(domain).chain(&message.agent).map(String::as_str).collect();
        format!(
            "{time} {}{}",
            heading.join(" · "),
            message.text.lines().map(|line| format!("\n  {line}")).collect::<String>()
        )
    };
    View::text(messages.map(entry).reduce(|all, next| all + "\n" + &next).unwrap_or(tr!("No messages.")))
}

pub fn show(context: &Context, run: &Run, listing: ListingFlags) -> Result<View> {
    let (all, log, report) = context
        .engine
        .host
        .store
        .ledger(&run.id, |ledger| Ok((ledger.tasks()?, ledger.messages()?, ledger.report()?)))?;
    let usage = teams::cost_of(context.engine, run)?;
    if listing.json {
        return Ok(View::json(json!({ "run": run, "tasks": all, "usage": usage, "report": report })));
    }
    let spent = tr!("{} tokens, {}", tokens(usage.total()), dollars(usage.cost));
    let heading = facts([
        (tr!("run"), run.id.clone()),
        (tr!("team"), run.team.clone()),
        (tr!("goal"), run.goal.clone()),
        (tr!("state"), state(context, run)),
        (tr!("policy"), run.policy.clone()),
        (tr!("cost"), spent),
        (tr!("budget"), run.details.budget.map(|budget| dollars(Some(budget)).shown()).unwrap_or_default()),
    ]);
    let table = match run.details.entries.is_empty() {
        true => tasks(context, &all),
        false => View::outputs(teams::contest_table(context.engine, run)?),
    };
    Ok(heading.and(table).and(messages(log.iter().skip(log.len().saturating_sub(LATEST_MESSAGES)), &all)))
}

pub fn task(context: &Context, task: &Task, listing: ListingFlags) -> Result<View> {
    let (mut log, mut attempts, job) = context
        .engine
        .host
        .store
        .ledger(&task.run, |ledger| Ok((ledger.messages()?, ledger.attempts()?, ledger.job(&task.id)?)))?;
    log.retain(|message| message.task.as_ref() == Some(&task.id));
    attempts.retain(|attempt| attempt.task == task.id);
    if listing.json {
        return Ok(View::json(json!({ "task": task, "messages": log, "results": attempts })));
    }
    let folder = control::folder(context.engine, &context.engine.host.store.find_run(&task.run)?);
    let heading = facts([
        (tr!("task"), task.id.clone()),
        (tr!("run"), short_id(&task.run).into()),
        (tr!("domain"), task.domain.clone()),
        (tr!("agent"), task.agent.clone().unwrap_or(tr!("unassigned"))),
        (tr!("state"), tr!("{} {}", wording::task_state(task.state), wording::note(context.engine, task))),
        (tr!("brief"), wording::brief(task).shown()),
        (
            tr!("worktree"),
            job.as_ref()
                .and_then(|job| Some(folder.join(job.worktree.as_ref()?).display().to_string()))
                .unwrap_or_default(),
        ),
        (
            tr!("transcript"),
            job.map(|job| format!("/export --conversation {}", short_id(&job.conversation))).unwrap_or_default(),
        ),
    ]);
    Ok(heading.and(messages(log.iter(), std::slice::from_ref(task))))
}
