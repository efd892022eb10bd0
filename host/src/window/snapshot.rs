//! Where a conversation's work stands, in at most 2 KB. It is built from what was recorded, not by a model.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::conversation::USER_SAID_NO;
use crate::conversation::text::shorten;
use crate::conversation::{Detail, Message, ToolResult};

/// Each section's name and its share of the bytes.
const SECTIONS: [(&str, usize); 6] = [
    ("Open tasks", 400),
    ("Files changed", 430),
    ("Latest errors", 400),
    ("Decisions", 330),
    ("Git", 220),
    ("Files read", 170),
];
/// Older calls than these say little about the present.
const MOST_CALLS: usize = 2000;

fn one_line(text: &str, characters: usize) -> String {
    shorten(&shorten(text, characters * 2).split_whitespace().collect::<Vec<_>>().join(" "), characters).into()
}

pub fn snapshot(messages: &[Arc<Message>]) -> String {
    let (mut lists, mut has_tasks, mut mended): ([IndexSet<String>; 6], _, _) = (Default::default(), false, Vec::new());
    for ToolResult { tool, subject, text, is_error, detail, .. } in
        messages.iter().rev().flat_map(|message| message.results()).take(MOST_CALLS)
    {
        let [tasks, changed, errors, decisions, git, read] = &mut lists;
        match (tool.as_str(), is_error, detail) {
            (_, _, Some(Detail::Todos(todos))) if !std::mem::replace(&mut has_tasks, true) => {
                tasks.extend(todos.iter().filter(|todo| !todo.is_done()).map(|todo| one_line(&todo.content, 100)));
            }
            (_, true, _) if text.starts_with(USER_SAID_NO) => {
                _ = decisions.insert(format!("{} ({})", one_line(text, 100), one_line(subject, 40)))
            }
            (_, true, _) if errors.len() < 4 && !mended.contains(&subject) => {
                let said = text.lines().rfind(|line| !line.starts_with('[') && !line.trim().is_empty()).unwrap_or(text);
                errors.insert(format!("{} -> {}", one_line(subject, 50), one_line(said, 110)));
            }
            (_, false, Some(Detail::Diff(_))) => _ = changed.insert(one_line(subject, 120)),
            ("mem_save", false, _) => _ = decisions.insert(one_line(subject, 100)),
            ("Read", false, _) => _ = read.insert(one_line(subject, 120)),
            ("Bash", false, _) => {
                let changes_git = ["commit", "checkout", "switch", "merge", "rebase", "stash", "push", "reset"]
                    .iter()
                    .any(|verb| subject.contains(&format!("git {verb}")));
                git.extend(changes_git.then(|| one_line(subject, 90)));
                mended.extend((errors.len() < 4).then_some(subject));
            }
            _ => {}
        }
    }
    let section = |((name, room), items): (&(&str, usize), &IndexSet<String>)| {
        let fitting =
            items.iter().scan(0, |used, item| (*used += item.len() + 2, *used <= *room).1.then_some(item.as_str()));
        Some(fitting.collect::<Vec<_>>().join("; "))
            .filter(|items| !items.is_empty())
            .map(|items| format!("{name}: {items}"))
    };
    SECTIONS.iter().zip(&lists).filter_map(section).collect::<Vec<_>>().join("\n")
}
