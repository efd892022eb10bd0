//! A run in words and tables. All of it comes from what is recorded, and no model writes it.

use anyhow::Result;

use super::team_run::TeamRun;
use super::{contest, prompts};
use crate::agent::Engine;
use crate::conversation::text::{count, dollars, shorten, tokens};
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

pub fn unstaffed(tasks: &[Task]) -> Option<String> {
    let names: Vec<_> =
        tasks.iter().filter(|task| task.cause == Some(Cause::NoAgent)).map(|task| task.domain.as_str()).collect();
    (!names.is_empty()).then(|| format!("Warning: no agent for {}.", names.join(", ")))
}

pub fn unfinished(tasks: &[Task]) -> String {
    let line = |task: &Task| {
        format!("\n  {} {} is {}. {}", task.short_id(), task.domain, task.state, on_one_line(&task.note, 300))
    };
    tasks.iter().map(line).collect()
}

pub fn check(CheckRecord { command, verdict, .. }: &CheckRecord) -> String {
    match verdict {
        CheckVerdict::Passed => format!("The check `{command}` passes."),
        CheckVerdict::FailsAsBefore => format!("The check `{command}` fails, in the same way as before the run."),
        CheckVerdict::FailsFurther => {
            format!("The check `{command}` failed before the run, and now has new failures too.")
        }
        CheckVerdict::Failed => format!("The check `{command}` fails."),
    }
}

pub fn flags(flags: &[String]) -> Option<String> {
    (!flags.is_empty()).then(|| format!("Warning: the change {}.", on_one_line(&flags.join(", "), 600)))
}

pub fn applied(changes: &ChangeList, project: &Project) -> String {
    let names: Vec<_> = changes.files.iter().map(|change| project.display(&change.path)).collect();
    let folders: std::collections::BTreeSet<_> =
        changes.packages.iter().map(|change| change.folder.to_string_lossy()).collect();
    let mut sentences = Vec::new();
    if !names.is_empty() {
        sentences.push(format!("Changed {}: {}.", count(names.len(), "file"), shorten(&names.join(", "), 600)));
    }
    if !folders.is_empty() {
        sentences.push(format!("Updated the packages in {}.", Vec::from_iter(folders).join(", ")));
    }
    if sentences.is_empty() { "No files were changed.".into() } else { sentences.join(" ") + " /undo takes that back." }
}

pub fn plan(run: &Run, team: &Team, tasks: &[Task], check: Option<&str>) -> Vec<Output> {
    let facts = [
        ("run", run.id.clone()),
        ("goal", run.goal.clone()),
        ("orchestrator", team.orchestrator.clone().unwrap_or_default()),
        ("contracts", run.contracts.clone().unwrap_or_default()),
        ("check", check.unwrap_or("none, so the work will need your yes").into()),
        ("review", if team.reviews { String::new() } else { "off".into() }),
        ("budget", run.details.budget.map(|budget| dollars(Some(budget))).unwrap_or_default()),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| vec![name.into(), value]);
    let row = |task: &Task| {
        let awaited = tasks.iter().filter(|other| task.depends_on.contains(&other.id));
        let after: String = awaited.map(|other| format!("After {}. ", other.domain)).collect();
        let about = if task.state == TaskState::Completed { task.note.clone() } else { after + &task.brief };
        vec![task.domain.clone(), task.agent.clone().unwrap_or_default(), about]
    };
    let staffed = || tasks.iter().filter(|task| task.agent.is_some());
    let first_heading = if run.details.is_contest { "Entry" } else { "Domain" };
    let mut outputs = vec![
        Output::Text(format!("Plan for {}", run.team)),
        Output::table(&[], facts.collect()),
        Output::table(&[first_heading, "Agent", "Task"], staffed().map(row).collect()),
    ];
    let stuck = staffed().filter(|task| task.is_stuck()).map(|task| format!("Warning: {}: {}", task.domain, task.note));
    outputs.extend(stuck.chain(unstaffed(tasks)).map(Output::Warning));
    outputs
}

fn result_of(task: &Task, record: Option<&EntryRecord>) -> String {
    let Some(record) = record else { return task.state.to_string() };
    let verdict = match record.check.as_ref().map(|check| check.verdict) {
        _ if record.files == 0 => "no change",
        None => "unchecked",
        Some(CheckVerdict::Passed) => "passes",
        Some(CheckVerdict::FailsAsBefore) => "fails as before",
        Some(CheckVerdict::Failed | CheckVerdict::FailsFurther) => "fails",
    };
    if record.flags.is_empty() { verdict.into() } else { format!("{verdict}, flagged") }
}

/// The entries, the best first, and under them what is known against each and what the reviewer said.
pub fn contest_table(engine: &Engine, run: &Run) -> Result<Vec<Output>> {
    let (tasks, attempts) = engine.host.store.ledger(&run.id, |ledger| Ok((ledger.tasks()?, ledger.attempts()?)))?;
    let mut rows = Vec::new();
    let mut remarks = Vec::new();
    for (task, record) in contest::in_order(&tasks, &run.details) {
        let own: Vec<_> = attempts.iter().filter(|attempt| attempt.task == task.id).collect();
        let size = |record: &EntryRecord| {
            format!("{}, +{} -{}", count(record.files, "file"), record.added_lines, record.removed_lines)
        };
        rows.push(vec![
            task.domain.clone(),
            task.agent.clone().unwrap_or_default(),
            result_of(task, record),
            record.map(size).unwrap_or_default(),
            dollars(own.last().and_then(|attempt| attempt.usage.cost)),
            format!("{} s", own.iter().map(|attempt| attempt.duration_ms).sum::<i64>() / 1000),
        ]);
        if let Some(flags) = record.map(|record| &record.flags).filter(|flags| !flags.is_empty()) {
            remarks.push(Output::Warning(format!("{} {}.", task.domain, on_one_line(&flags.join(", "), 600))));
        }
        let comment = record.map_or(&task.note, |record| &record.comment);
        if !comment.is_empty() {
            remarks.push(Output::Text(format!("{}: {}", task.domain, on_one_line(comment, 400))));
        }
    }
    remarks.insert(0, Output::table(&["Entry", "Agent", "Result", "Change", "Cost", "Time"], rows));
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
    /// `state` ends the first sentence, and `outcome` says what became of the user's files.
    pub(super) fn report(&self, state: &str, outcome: &str) -> Result<String> {
        let run = self.run()?;
        let details = &run.details;
        let (mut tasks, attempts) = self.ledger(|ledger| Ok((ledger.tasks()?, ledger.attempts()?)))?;
        tasks.retain(|task| details.winner.as_ref().is_none_or(|winner| *winner == task.id));
        let mut paragraphs = vec![format!("Run {} {state}.", run.short_id()), summaries(&tasks, &attempts)];
        let fixes = |occasion| details.fixes.iter().filter(move |fix| fix.occasion == occasion);
        for fix in fixes(FixOccasion::Check) {
            paragraphs.push(format!(
                "The check failed, so the orchestrator worked on it: {}",
                on_one_line(&fix.summary, SUMMARY_CHARACTERS)
            ));
        }
        if let Some(review) = &details.review {
            paragraphs.extend(review.failure.clone());
            if !review.reviewers.is_empty() {
                let found = count(review.findings.len(), "finding");
                let findings = prompts::listed(&review.findings);
                paragraphs.push(format!("Reviewed by {}: {found}.\n{findings}", review.reviewers.join(" and ")));
            }
            if !review.is_answered {
                paragraphs.push("The findings are not fixed.".into());
            }
        }
        for fix in fixes(FixOccasion::Review) {
            paragraphs.push(format!(
                "The orchestrator's answer to the review: {}",
                on_one_line(&fix.summary, SUMMARY_CHARACTERS)
            ));
        }
        match &details.check {
            Some(record) => paragraphs.push(check(record)),
            None if !outcome.is_empty() && details.is_contest == details.winner.is_some() => {
                paragraphs.push("No check was run.".into());
            }
            None => {}
        }
        let winner = details.winner.as_ref().and_then(|winner| details.entries.get(winner));
        paragraphs.extend(flags(winner.map_or(&details.flags, |record| &record.flags)));
        let usage = cost_of(&self.engine, &run)?;
        paragraphs.push(outcome.into());
        paragraphs.push(format!("The run has cost {}, for {} tokens.", dollars(usage.cost), tokens(usage.total())));
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        Ok(paragraphs.iter().map(|paragraph| paragraph.trim_end()).collect::<Vec<_>>().join("\n\n"))
    }
}
