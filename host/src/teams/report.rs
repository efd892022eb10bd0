//! A run in words and tables. All of it comes from what is recorded, and no model writes it.

use anyhow::Result;
use context_language::{Message, counted, message, tr};

use super::team_run::TeamRun;
use super::wording::{self, joined, reshaped};
use super::{contest, prompts, weakened_tests};
use crate::agent::Engine;
use crate::conversation::text::{dollars, shorten, tokens};
use crate::conversation::{Output, Usage};
use crate::project::Project;
use crate::project::worktrees::guardian::ChangeList;
use crate::store::Spending;
use crate::store::runs::{Attempt, Cause, CheckRecord, CheckVerdict, EntryRecord, FixOccasion, Run, Task, TaskState};
use crate::store::teams::Team;

const SUMMARY_CHARACTERS: usize = 1500;

fn on_one_line(text: &str, characters: usize) -> String {
    shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), characters).into()
}

/// The one figure for a run, which `/cost` has too.
pub fn cost_of(engine: &Engine, run: &Run) -> Result<Usage> {
    let parts = engine.host.store.spending_of_run(&run.id)?;
    if parts.is_empty() {
        // Release 0.1.0 kept only what each task took.
        return Ok(engine
            .host
            .store
            .ledger(&run.id, |ledger| ledger.attempts())?
            .iter()
            .map(|attempt| attempt.usage)
            .sum());
    }
    Ok(Spending::total(&parts))
}

pub fn unstaffed(tasks: &[Task]) -> Option<Message> {
    let names: Vec<_> =
        tasks.iter().filter(|task| task.cause == Some(Cause::NoAgent)).map(|task| task.domain.as_str()).collect();
    (!names.is_empty()).then(|| message!("Warning: no agent for {}.", names.join(", ")))
}

pub fn unfinished(engine: &Engine, tasks: &[Task]) -> Message {
    let line = |task: &Task| {
        let state = wording::task_state(task.state);
        let note = reshaped(&wording::note(engine, task), |text| on_one_line(text, 300));
        message!("\n  {} {} is {state}. {note}", task.short_id(), task.domain)
    };
    joined(tasks.iter().map(line), "")
}

pub fn check(CheckRecord { command, verdict, .. }: &CheckRecord) -> Message {
    match verdict {
        CheckVerdict::Passed => message!("The check `{command}` passes."),
        CheckVerdict::FailsAsBefore => message!("The check `{command}` fails, in the same way as before the run."),
        CheckVerdict::FailsFurther => {
            message!("The check `{command}` failed before the run, and now has new failures too.")
        }
        CheckVerdict::Failed => message!("The check `{command}` fails."),
    }
}

fn losses(flags: &[String]) -> Message {
    let each = flags.iter().map(|flag| weakened_tests::translatable(flag).unwrap_or_else(|| flag.clone().into()));
    reshaped(&joined(each, ", "), |text| on_one_line(text, 600))
}

pub fn flags(flags: &[String]) -> Option<Message> {
    (!flags.is_empty()).then(|| message!("Warning: the change {}.", losses(flags)))
}

pub fn applied(changes: &ChangeList, project: &Project) -> Message {
    let names: Vec<_> = changes.files.iter().map(|change| project.display(&change.path)).collect();
    let folders: std::collections::BTreeSet<_> =
        changes.packages.iter().map(|change| change.folder.to_string_lossy()).collect();
    let mut sentences = Vec::new();
    if !names.is_empty() {
        sentences.push(message!("Changed {}: {}.", counted(names.len(), "file"), shorten(&names.join(", "), 600)));
    }
    if !folders.is_empty() {
        sentences.push(message!("Updated the packages in {}.", Vec::from_iter(folders).join(", ")));
    }
    if sentences.is_empty() {
        message!("No files were changed.")
    } else {
        message!("{} /undo takes that back.", joined(sentences, " "))
    }
}

pub fn plan(engine: &Engine, run: &Run, team: &Team, tasks: &[Task], check: Option<&str>) -> Vec<Output> {
    let facts = [
        (tr!("run"), run.id.clone()),
        (tr!("goal"), run.goal.clone()),
        (tr!("orchestrator"), team.orchestrator.clone().unwrap_or_default()),
        (tr!("contracts"), run.contracts.clone().unwrap_or_default()),
        (tr!("check"), check.map_or(tr!("none, so the work will need your yes"), Into::into)),
        (tr!("review"), if team.reviews { String::new() } else { "off".into() }),
        (tr!("budget"), run.details.budget.map(|budget| dollars(Some(budget)).shown()).unwrap_or_default()),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| vec![name, value]);
    let row = |task: &Task| {
        let awaited = tasks.iter().filter(|other| task.depends_on.contains(&other.id));
        let after: String = awaited.map(|other| tr!("After {}. ", other.domain)).collect();
        let about = match task.state {
            TaskState::Completed => wording::note(engine, task).shown(),
            _ => after + &wording::brief(task).shown(),
        };
        vec![task.domain.clone(), task.agent.clone().unwrap_or_default(), about]
    };
    let staffed = || tasks.iter().filter(|task| task.agent.is_some());
    let first_heading = if run.details.is_contest { tr!("Entry") } else { tr!("Domain") };
    let mut outputs = vec![
        Output::Text(tr!("Plan for {}", run.team)),
        Output::table(Vec::new(), facts.collect()),
        Output::table(vec![first_heading, tr!("Agent"), tr!("Task")], staffed().map(row).collect()),
    ];
    let stuck = staffed()
        .filter(|task| task.is_stuck())
        .map(|task| tr!("Warning: {}: {}", task.domain, wording::note(engine, task)));
    outputs.extend(stuck.chain(unstaffed(tasks).as_ref().map(Message::shown)).map(Output::Warning));
    outputs
}

fn result_of(task: &Task, record: Option<&EntryRecord>) -> String {
    let Some(record) = record else { return wording::task_state(task.state).shown() };
    let verdict = match record.check.as_ref().map(|check| check.verdict) {
        _ if record.files == 0 => tr!("no change"),
        None => tr!("unchecked"),
        Some(CheckVerdict::Passed) => tr!("passes"),
        Some(CheckVerdict::FailsAsBefore) => tr!("fails as before"),
        Some(CheckVerdict::Failed | CheckVerdict::FailsFurther) => tr!("fails"),
    };
    if record.flags.is_empty() { verdict } else { tr!("{verdict}, flagged") }
}

/// The entries, the best first, and under them what is known against each and what the reviewer said.
pub fn contest_table(engine: &Engine, run: &Run) -> Result<Vec<Output>> {
    let (tasks, attempts) = engine.host.store.ledger(&run.id, |ledger| Ok((ledger.tasks()?, ledger.attempts()?)))?;
    let mut rows = Vec::new();
    let mut remarks = Vec::new();
    for (task, record) in contest::in_order(&tasks, &run.details) {
        let own: Vec<_> = attempts.iter().filter(|attempt| attempt.task == task.id).collect();
        let size = |record: &EntryRecord| {
            tr!("{}, +{} -{}", counted(record.files, "file"), record.added_lines, record.removed_lines)
        };
        rows.push(vec![
            task.domain.clone(),
            task.agent.clone().unwrap_or_default(),
            result_of(task, record),
            record.map(size).unwrap_or_default(),
            dollars(own.last().and_then(|attempt| attempt.usage.cost)).shown(),
            format!("{} s", own.iter().map(|attempt| attempt.duration_ms).sum::<i64>() / 1000),
        ]);
        if let Some(flags) = record.map(|record| &record.flags).filter(|flags| !flags.is_empty()) {
            remarks.push(Output::Warning(tr!("{} {}.", task.domain, losses(flags))));
        }
        let comment = record.map_or_else(|| wording::note(engine, task).shown(), |record| record.comment.clone());
        if !comment.is_empty() {
            remarks.push(Output::Text(format!("{}: {}", task.domain, on_one_line(&comment, 400))));
        }
    }
    remarks.insert(
        0,
        Output::table(vec![tr!("Entry"), tr!("Agent"), tr!("Result"), tr!("Change"), tr!("Cost"), tr!("Time")], rows),
    );
    Ok(remarks)
}

fn summaries(tasks: &[Task], attempts: &[Attempt]) -> String {
    let line = |task: &Task| {
        let attempt = attempts.iter().rfind(|attempt| attempt.task == task.id && attempt.succeeded)?;
        Some(format!("- **{}** ({}): {}", task.domain, attempt.agent, on_one_line(&attempt.text, SUMMARY_CHARACTERS)))
    };
    let finished = tasks.iter().filter(|task| task.parent.is_none() && task.state == TaskState::Completed);
    finished.filter_map(line).collect::<Vec<_>>().join("\n")
}

impl TeamRun {
    /// `outcome` says what became of the user's files.
    pub(super) fn report(&self, opening: Message, outcome: Option<Message>) -> Result<Message> {
        let run = self.run()?;
        let details = &run.details;
        let (mut tasks, attempts) = self.ledger(|ledger| Ok((ledger.tasks()?, ledger.attempts()?)))?;
        tasks.retain(|task| details.winner.as_ref().is_none_or(|winner| *winner == task.id));
        let mut paragraphs = vec![opening, summaries(&tasks, &attempts).into()];
        let fixes = |occasion| details.fixes.iter().filter(move |fix| fix.occasion == occasion);
        for fix in fixes(FixOccasion::Check) {
            paragraphs.push(message!(
                "The check failed, so the orchestrator worked on it: {}",
                on_one_line(&fix.summary, SUMMARY_CHARACTERS)
            ));
        }
        if let Some(review) = &details.review {
            paragraphs.extend(review.failure.clone().map(Message::from));
            if !review.reviewers.is_empty() {
                let found = counted(review.findings.len(), "finding");
                let names = review.reviewers.iter().cloned().map(Message::from);
                let reviewers = names.reduce(|first, second| message!("{first} and {second}")).unwrap_or_default();
                let findings = prompts::listed(&review.findings);
                paragraphs.push(message!("Reviewed by {}: {found}.\n{findings}", reviewers));
            }
            if !review.is_answered {
                paragraphs.push(message!("The findings are not fixed."));
            }
        }
        for fix in fixes(FixOccasion::Review) {
            paragraphs.push(message!(
                "The orchestrator's answer to the review: {}",
                on_one_line(&fix.summary, SUMMARY_CHARACTERS)
            ));
        }
        match &details.check {
            Some(record) => paragraphs.push(check(record)),
            None if outcome.is_some() && details.is_contest == details.winner.is_some() => {
                paragraphs.push(message!("No check was run."));
            }
            None => {}
        }
        let winner = details.winner.as_ref().and_then(|winner| details.entries.get(winner));
        paragraphs.extend(flags(winner.map_or(&details.flags, |record| &record.flags)));
        let usage = cost_of(&self.engine, &run)?;
        paragraphs.extend(outcome);
        paragraphs.push(message!("The run has cost {}, for {} tokens.", dollars(usage.cost), tokens(usage.total())));
        paragraphs.retain(|paragraph| !paragraph.english().is_empty());
        Ok(joined(paragraphs.iter().map(|paragraph| reshaped(paragraph, |text| text.trim_end().into())), "\n\n"))
    }
}
