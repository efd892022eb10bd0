//! What each of a team's agents is told.

use std::path::PathBuf;

use super::check::CheckOutcome;
use crate::conversation::Output;
use crate::conversation::text::shorten;
use crate::project::Project;
use crate::project::worktrees::WorktreeChange;
use crate::store::runs::{Attempt, CheckVerdict, EntryRecord, Finding, Run, Task};

/// Of one report, as another agent gets it.
const REPORT_CHARACTERS: usize = 4000;
const DIFF_CHARACTERS: usize = 80_000;
const FILE_DIFF_CHARACTERS: usize = 20_000;
const SPLITTING: &str = "Give each at most one task, and leave out any that has nothing to do. Tasks run at once in \
    separate copies of the project, so give them different files. Use depends_on only where a task needs another's \
    finished files or packages.";

/// An opening, and then each section that is not empty.
fn composed(opening: &str, sections: &[(&str, &str)]) -> String {
    let sections = sections.iter().filter(|(_, text)| !text.is_empty());
    sections.fold(opening.into(), |all, (heading, text)| format!("{all}\n\n{heading}:\n{text}"))
}

fn goal(run: &Run) -> (&str, &str) {
    ("The team's goal", &run.goal)
}

fn contracts(run: &Run) -> (&str, &str) {
    ("Contracts that all must keep", run.contracts.as_deref().unwrap_or_default())
}

fn background(run: &Run) -> (&str, &str) {
    ("The conversation that led here", &run.details.background)
}

/// `check` is the team's own, if it has one.
pub fn global_plan(run: &Run, domains: &[String], check: Option<&str>) -> String {
    let mut opening = match run.details.is_contest {
        true => {
            "Several agents will each do this whole goal, and the best work will be kept. Say what all must keep to, \
                 and leave the design to them."
                .into()
        }
        false => format!(
            "You orchestrate a team. Split this goal among its domains: {}. {SPLITTING} They see only the goal and your \
             plan, so put into it all that the user has decided.",
            domains.join(", ")
        ),
    };
    opening += " Look at the code as far as you need, and end with SubmitPlan.";
    composed(
        &opening,
        &[background(run), goal(run), ("The team's check, which you need not look for", check.unwrap_or_default())],
    )
}

pub fn revise_plan(words: &str) -> String {
    composed("Revise the plan, and submit all of it again.", &[("The user says", words)])
}

pub fn squad_plan(run: &Run, task: &Task, members: &[(&String, &String)], reports: &str) -> String {
    let members: Vec<_> = members.iter().map(|(agent, role)| format!("{agent} ({role})")).collect();
    let opening = format!(
        "You lead the {} domain. Delegate its task to your members: {}. {SPLITTING} Afterwards you will review and finish \
         their work. To work alone, give no tasks. End with SubmitPlan.",
        task.domain,
        members.join(", ")
    );
    briefing(&opening, run, task, None, reports)
}

fn briefing(opening: &str, run: &Run, task: &Task, check: Option<&str>, reports: &str) -> String {
    let brief =
        if task.brief.is_empty() { format!("Do the {} part of the goal.", task.domain) } else { task.brief.clone() };
    let sections = [
        if run.details.is_contest { background(run) } else { ("", "") },
        goal(run),
        contracts(run),
        ("The check that the finished work must pass", check.unwrap_or_default()),
        ("Work that is already in your files", reports),
        ("Your task", &brief),
    ];
    composed(opening, &sections)
}

pub fn work(run: &Run, task: &Task, has_delegated: bool, check: Option<&str>, reports: &str) -> String {
    let domain = &task.domain;
    let role = match (&task.parent, has_delegated) {
        _ if run.details.is_contest => {
            "You work alone, in a copy of the project. Leave your name out of the work.".into()
        }
        (Some(_), _) => format!("You are a member of the {domain} domain."),
        (None, true) => format!(
            "You lead the {domain} domain, whose members have finished. Review their work and complete the task."
        ),
        (None, false) => format!("You lead the {domain} domain, and work alone."),
    };
    let others =
        if run.details.is_contest { "" } else { " Others work elsewhere at the same time, so keep to your task." };
    let opening = format!(
        "{role}{others} You may install packages. Do not commit, and never weaken a test. End with FinishTask."
    );
    briefing(&opening, run, task, check, reports)
}

pub fn again(failure: &str) -> String {
    format!("The last attempt stopped: {}\nCarry on from where the files now are.", shorten(failure, 500))
}

pub fn from_user(words: &str) -> String {
    composed("Take this into account before you finish.", &[("The user says", words)])
}

pub fn relayed(words: &str, instruction: &str) -> String {
    composed(&from_user(words), &[("The orchestrator adds", instruction)])
}

pub fn route(run: &Run, tasks: &[Task], attempts: &[Attempt], words: &str) -> String {
    let describe = |task: &Task| {
        let brief = if task.brief.is_empty() { "It has no task so far." } else { &task.brief };
        let report = latest_report(task, attempts);
        format!("[{}, {}]\n{brief}\n{}", task.address(), task.state, shorten(report, REPORT_CHARACTERS))
            .trim_end()
            .to_owned()
    };
    let tasks: Vec<_> = tasks.iter().map(describe).collect();
    let opening = "You orchestrate a team that is at work in copies of the project, and the user has written to you. With \
                   RelayMessage, answer them and instruct only the agents whose work must change. One that has finished \
                   goes back to work.";
    composed(opening, &[goal(run), contracts(run), ("The tasks", &tasks.join("\n")), ("The user says", words)])
}

fn latest_report<'a>(task: &'a Task, attempts: &'a [Attempt]) -> &'a str {
    attempts
        .iter()
        .rfind(|attempt| attempt.task == task.id && attempt.succeeded)
        .map_or(&task.note, |attempt| &attempt.text)
}

/// The final report of each of these tasks.
pub fn reports<'a>(tasks: impl Iterator<Item = &'a Task>, attempts: &[Attempt]) -> String {
    let report =
        |task: &Task| format!("[{}]\n{}", task.address(), shorten(latest_report(task, attempts), REPORT_CHARACTERS));
    tasks.map(report).collect::<Vec<_>>().join("\n")
}

pub fn conflict(run: &Run, files: &[PathBuf], with_user: bool) -> String {
    let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    let sides = if with_user {
        "your team's work (above =======) and what the user has changed meanwhile (below), which must survive"
    } else {
        "two of your domains' work"
    };
    let opening = format!(
        "You orchestrate a team. There is a conflict between {sides}, in: {}\nEdit those files so that both sides' intent is \
         kept and no conflict markers remain. If the two cannot both be kept, leave the markers for the user. Do not use git to \
         do it. End with FinishTask.",
        files.join(", ")
    );
    composed(&opening, &[goal(run), contracts(run)])
}

pub fn failed_check(run: &Run, CheckOutcome { record, output, .. }: &CheckOutcome) -> String {
    let earlier = match record.verdict {
        CheckVerdict::FailsFurther | CheckVerdict::FailsAsBefore => {
            " Some of it failed before the run too. Leave that, unless the goal covers it."
        }
        _ => "",
    };
    let opening = format!(
        "You orchestrate a team. Its work is merged here, but the check `{}` fails.{earlier} Mend the cause, and never weaken \
         a test. End with FinishTask.",
        record.command
    );
    composed(&opening, &[goal(run), contracts(run), ("The check's output", output)])
}

/// A lock file's diff must not crowd out the code's, so each file has a limit too.
pub fn diff(changes: &[WorktreeChange], project: &Project) -> String {
    let mut room = DIFF_CHARACTERS;
    let mut parts = Vec::new();
    for change in changes {
        let whole = change.hunks();
        let mut hunks = shorten(&whole, room.clamp(1, FILE_DIFF_CHARACTERS)).into_owned();
        room = room.saturating_sub(hunks.len());
        if hunks != whole {
            hunks += "\n[The rest of this file's diff is left out]";
        }
        if change.after.is_none() {
            hunks += "[The file is deleted]";
        }
        parts.push(Output::Diff { file: project.display(&change.path), hunks }.plain_text());
    }
    parts.join("\n")
}

/// `scope` has the tasks to attend to, or is empty for all.
pub fn review(run: &Run, scope: &[Task], users_words: &str, change: &str) -> String {
    let opening = "You review a change that other agents wrote. The files here include it. Find what it breaks or leaves \
                   undone: wrong results, lost data, security holes, weakened tests, and parts that do not fit together. Read the \
                   code around it, and report only what you have confirmed and what must be fixed. Leave out matters of taste, \
                   and faults that were there before. End with SubmitReview.";
    let scope: Vec<_> = scope.iter().map(|task| format!("{}: {}", task.domain, task.brief)).collect();
    let sections = [
        goal(run),
        contracts(run),
        ("What the user has said since", users_words),
        ("Attend to these parts, as another reviewer has the rest", &scope.join("\n")),
        ("The change", change),
    ];
    composed(opening, &sections)
}

pub fn listed(findings: &[Finding]) -> String {
    findings.iter().map(|Finding { place, problem }| format!("- {place}: {problem}")).collect::<Vec<_>>().join("\n")
}

pub fn findings(run: &Run, findings: &[Finding]) -> String {
    let opening = "You orchestrate a team. Its work is merged here, and a reviewer has found faults in it. Fix each that is \
                   real, and never weaken a test. End with FinishTask, and say there which you fixed and why you left any.";
    composed(opening, &[goal(run), contracts(run), ("The findings", &listed(findings))])
}

pub fn candidate(label: &str, record: &EntryRecord, diff: &str) -> String {
    let check = record.check.as_ref().map(super::report::check);
    let facts: Vec<_> =
        check.into_iter().chain(super::report::flags(&record.flags)).map(|fact| fact.to_string()).collect();
    format!("[Candidate {label}] {}\n{diff}", facts.join(" "))
}

pub fn ranking(run: &Run, users_words: &str, candidates: &[String]) -> String {
    let opening = "You rank changes that were each written for the same goal. The files here are as they were before. Put first \
                   the one that meets the goal rightly and wholly, and of two such the plainer. One that weakens tests comes last. \
                   End with SubmitRanking.";
    let sections = [
        goal(run),
        contracts(run),
        ("What the user has said since", users_words),
        ("The candidates", &candidates.join("\n\n")),
    ];
    composed(opening, &sections)
}
