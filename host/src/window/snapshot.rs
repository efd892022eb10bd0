//! Where a conversation's work stands, in at most 2 KB. It is built from what was recorded, not by a model.

use std::collections::HashSet;
use std::sync::Arc;

use context_permissions::Script;
use indexmap::IndexSet;

use crate::conversation::text::shorten;
use crate::conversation::{Detail, Failure, Message, ToolResult};

/// Older calls than these say little about the present.
const MOST_CALLS: usize = 2000;
/// An error from before this many calls may well have been mended in some way that we cannot see.
const RECENT_CALLS: usize = 12;
const GIT_CHANGES: [&str; 8] = ["commit", "checkout", "switch", "merge", "rebase", "stash", "push", "reset"];

/// Each list has the latest first.
#[derive(Default)]
struct Snapshot<'a> {
    /// This is `None` until the latest list of tasks has been met.
    tasks: Option<IndexSet<String>>,
    changed: IndexSet<String>,
    errors: IndexSet<String>,
    decisions: IndexSet<String>,
    git: IndexSet<String>,
    read: IndexSet<String>,
    /// The tools and programs that have been used since. How they fared before no longer matters.
    used_later: HashSet<(&'a str, String)>,
}

/// `changed_files` are those that checkpoints have seen change, as commands do not say which they write.
pub fn snapshot(messages: &[Arc<Message>], changed_files: &[String]) -> String {
    let mut snapshot = Snapshot::default();
    for (age, result) in messages.iter().rev().flat_map(|message| message.results()).take(MOST_CALLS).enumerate() {
        let is_last_word = age < RECENT_CALLS && snapshot.used_later.insert((&result.tool, program_of(result)));
        match &result.failure {
            Some(failure) => snapshot.add_failure(result, failure, is_last_word),
            None => snapshot.add_success(result),
        }
    }
    snapshot.changed.extend(changed_files.iter().map(|file| one_line(file, 120)));
    // Each section has its name and its share of the bytes.
    let sections = [
        section("Open tasks", 400, &snapshot.tasks.unwrap_or_default()),
        section("Files changed", 400, &snapshot.changed),
        section("Latest errors", 400, &snapshot.errors),
        section("Decisions", 290, &snapshot.decisions),
        section("Git", 220, &snapshot.git),
        section("Files read", 170, &snapshot.read),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

/// The program that a command runs. It is empty for other tools.
fn program_of(result: &ToolResult) -> String {
    let script = (result.tool == "Bash").then(|| Script::parse(&result.subject));
    script.as_ref().and_then(Script::main_program).unwrap_or_default().into()
}

impl Snapshot<'_> {
    fn add_failure(&mut self, result: &ToolResult, failure: &Failure, is_last_word: bool) {
        let ToolResult { subject, text, .. } = result;
        let cause = match failure {
            Failure::RefusedByUser => {
                self.decisions.insert(format!("{} ({})", one_line(text, 100), one_line(subject, 40)));
                return;
            }
            Failure::Command { ending, last_line } if last_line.is_empty() => &ending.to_string(),
            Failure::Command { last_line, .. } => last_line,
            Failure::Error => text,
        };
        if is_last_word {
            self.errors.insert(format!("{} -> {}", one_line(subject, 50), one_line(cause, 110)));
        }
    }

    fn add_success(&mut self, result: &ToolResult) {
        let subject = &result.subject;
        match (result.tool.as_str(), &result.detail) {
            (_, Some(Detail::Todos(todos))) => {
                let open = todos.iter().filter(|todo| !todo.is_done());
                self.tasks.get_or_insert_with(|| open.map(|todo| one_line(&todo.content, 100)).collect());
            }
            (_, Some(Detail::Diff(_))) => drop(self.changed.insert(one_line(subject, 120))),
            ("mem_save", _) => drop(self.decisions.insert(one_line(subject, 100))),
            ("Read", _) => drop(self.read.insert(one_line(subject, 120))),
            ("Bash", _) if GIT_CHANGES.iter().any(|verb| subject.contains(&format!("git {verb}"))) => {
                self.git.insert(one_line(subject, 90));
            }
            _ => {}
        }
    }
}

fn section(name: &str, room: usize, items: &IndexSet<String>) -> Option<String> {
    const SEPARATOR: &str = "; ";
    let mut fitting = Vec::new();
    let mut used = 0;
    for item in items {
        used += item.len() + SEPARATOR.len();
        if used > room {
            break;
        }
        fitting.push(item.as_str());
    }
    let others = items.len() - fitting.len();
    let others = if others > 0 { format!(" and {others} more") } else { String::new() };
    (!fitting.is_empty()).then(|| format!("{name}: {}{others}", fitting.join(SEPARATOR)))
}

fn one_line(text: &str, characters: usize) -> String {
    shorten(&shorten(text, characters * 2).split_whitespace().collect::<Vec<_>>().join(" "), characters).into()
}

#[cfg(test)]
mod tests {
    use super::super::examples::*;
    use super::*;
    use crate::conversation::CommandEnding;

    #[test]
    fn failures_count_until_the_same_program_runs_again() {
        let ran = |command: &str, text: &str, failure: Option<Failure>| {
            changed_result("a", text, |result| {
                result.tool = "Bash".into();
                result.subject = command.into();
                result.failure = failure;
            })
        };
        let exit = |line: &str| Some(Failure::Command { ending: CommandEnding::ExitCode(1), last_line: line.into() });
        let history = shared(vec![
            ran("make", "", exit("no rule")),
            ran("pytest", "", exit("[FAILED] test_cart")),
            ran("false", "", exit("")),
            ran("rm -r data", "Not that one", Some(Failure::RefusedByUser)),
            ran("echo", "The user said no", None),
            ran("cd app && make all | tail", "", None),
            ran("git commit -m x", "", None),
        ]);
        let expected = "Latest errors: false -> [exit code 1]; pytest -> [FAILED] test_cart\n\
            Decisions: Not that one (rm -r data)\nGit: git commit -m x";
        assert_eq!(snapshot(&history, &[]), expected);
    }
}
