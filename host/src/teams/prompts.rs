//! What each of a team's agents is told.

use std::fmt::Write;
use std::path::PathBuf;

use crate::conversation::text::shorten;
use crate::store::runs::{Attempt, Run, Task};

/// Of one report, as another agent gets it.
const REPORT_CHARACTERS: usize = 4000;

fn format(key: &str, extra: &str) -> String {
    format!(
        "Look at the code as far as you need, and change nothing. Then answer with this JSON alone:\n\
         {{{extra}\"tasks\": [{{\"{key}\": \"...\", \"brief\": \"what to do, in which files, and how to check it\", \"depends_on\": [\"another {key}\"]}}]}}\n\
         Give each {key} at most one task, and leave out any that has nothing to do. Tasks run at once in separate copies of the \
         project, so give them different files. Use depends_on only where a task needs another's finished files."
    )
}

pub fn global_plan(run: &Run, domains: &[&str]) -> String {
    let contracts = "\"contracts\": \"the names, paths, types and formats that the domains share\", ";
    format!(
        "You orchestrate a team. Split this goal among its domains: {}.\n\nGoal: {}\n\n{}",
        domains.join(", "),
        run.goal,
        format("domain", contracts)
    )
}

pub fn squad_plan(run: &Run, task: &Task, members: &[(&String, &String)], reports: &str) -> String {
    let members: Vec<_> = members.iter().map(|(agent, role)| format!("{agent} ({role})")).collect();
    format!(
        "You lead the {} domain. Delegate its task to your members: {}. Afterwards you will review and finish their work. To work alone, give no tasks.\n\n{}\n\n{}",
        task.domain,
        members.join(", "),
        briefing(run, task, reports),
        format("member", "")
    )
}

pub fn repair(fault: &str) -> String {
    format!("That plan cannot be used: {fault}. Answer again, with the JSON alone.")
}

fn briefing(run: &Run, task: &Task, reports: &str) -> String {
    let brief =
        if task.brief.is_empty() { format!("Do the {} part of the goal.", task.domain) } else { task.brief.clone() };
    let sections = [
        ("The team's goal", &*run.goal),
        ("Contracts that all must keep", run.contracts.as_deref().unwrap_or_default()),
        ("Work that is already in your files", reports),
        ("Your task", &brief),
    ];
    sections
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(heading, text)| format!("{heading}:\n{text}"))
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub fn work(run: &Run, task: &Task, has_delegated: bool, reports: &str) -> String {
    let part = match (&task.parent, has_delegated) {
        (Some(_), _) => "You are a member of",
        (None, true) => "Your members have finished. Review their work and complete the task, as the lead of",
        (None, false) => "You plan, build and check alone, as the lead of",
    };
    format!(
        "{part} the {} domain. Others work elsewhere at the same time, so keep to your task. Do not commit. End with a short report: what changed, how you checked it, and what is left.\n\n{}",
        task.domain,
        briefing(run, task, reports)
    )
}

pub fn again(failure: &str) -> String {
    format!("The last attempt stopped: {}\nCarry on from where the files now are.", shorten(failure, 500))
}

/// The final report of each of these tasks.
pub fn reports<'a>(tasks: impl Iterator<Item = &'a Task>, attempts: &[Attempt]) -> String {
    let mut text = String::new();
    for task in tasks {
        let report = attempts
            .iter()
            .rfind(|attempt| attempt.task == task.id && attempt.succeeded)
            .map_or(&task.note, |attempt| &attempt.text);
        writeln!(
            text,
            "[{}, {}: {}]\n{}",
            task.domain,
            task.agent.as_deref().unwrap_or("no agent"),
            task.state,
            shorten(report, REPORT_CHARACTERS)
        )
        .ok();
    }
    text.trim_end().into()
}

pub fn conflict(run: &Run, files: &[PathBuf], with_user: bool) -> String {
    let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    let sides = if with_user {
        "your team's work (above =======) and what the user has changed meanwhile (below), which must survive"
    } else {
        "two of your domains' work"
    };
    format!(
        "You orchestrate a team whose goal is: {}\nThere is a conflict between {sides}, in: {}\nEdit those files so that both sides' intent is kept and no conflict \
         markers remain. If the two cannot both be kept, leave the markers for the user. Do not use git to do it.",
        run.goal,
        files.join(", ")
    )
}

pub fn failed_check(run: &Run, command: &str, output: &str) -> String {
    format!(
        "You orchestrate a team whose goal is: {}\nIts work is merged here, but the check `{command}` fails. Mend the cause, and never weaken a test.\n\n{output}",
        run.goal
    )
}

pub fn run_report(run: &Run, reports: &str) -> String {
    format!(
        "You orchestrated a team on this goal: {}\nWrite the user a short final report from these. Claim only what they say.\n\n{reports}",
        run.goal
    )
}
