//! Tool calls: one line each, with the diff or the to-do list where there is one.

use context_language::{counted, tr};
use similar::{ChangeTag, TextDiff};

use super::Line;
use super::style::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN};
use crate::conversation::text::shorten;
use crate::conversation::{CommandEnding, Failure};
use crate::conversation::{Detail, Todo, TodoStatus, ToolResult};
use crate::project::{count_changes, hunk_start};
use crate::window::telling_line;

const SHORT_DIFF_LINES: usize = 24;

/// The tool, its subject and a short result, fitted into one row.
pub fn headline(result: &ToolResult, width: usize) -> Line {
    let mark = if result.is_error() { Line::new(BAD, "✗ ") } else { Line::new(GOOD, "● ") };
    let call = mark.join(call(&result.tool, result.purpose.as_ref().unwrap_or(&result.subject)));
    let gist = Line::new(DIM, " · ").join(gist(result));
    let gist = gist.clipped(width.saturating_sub(call.width()).max(width / 2));
    call.clipped(width.saturating_sub(gist.width())).join(gist)
}

pub fn call(tool: &str, subject: &str) -> Line {
    let line = Line::new(BOLD, tool);
    if subject.is_empty() { line } else { line.add(PLAIN, " ").add(PLAIN, shorten(subject.trim(), 400)) }
}

fn gist(result: &ToolResult) -> Line {
    let mut lines = result.text.lines().map(str::trim).filter(|line| !line.is_empty()).map(|line| shorten(line, 400));
    match (&result.failure, &result.detail) {
        (Some(Failure::Command { ending, last_line }), _) => {
            let line = Line::new(BAD, describe_ending(*ending));
            if last_line.is_empty() { line } else { line.add(DIM, format!(" · {last_line}")) }
        }
        (Some(Failure::Error | Failure::RefusedByUser), _) => Line::new(BAD, lines.next().unwrap_or_default()),
        (None, Some(Detail::Summary(summary))) => Line::new(DIM, summary),
        (None, Some(Detail::Skill { lines, .. })) => Line::new(DIM, counted(*lines, "line").shown()),
        (None, Some(Detail::Diff(diff))) => {
            let (added, removed) = count_changes(diff);
            Line::new(GOOD, format!("+{added}")).add(PLAIN, " ").add(BAD, format!("-{removed}"))
        }
        (None, Some(Detail::Todos(todos))) => {
            Line::new(DIM, tr!("{} of {} done", todos.iter().filter(|todo| todo.is_done()).count(), todos.len()))
        }
        (None, Some(Detail::Directory(directory))) => Line::new(DIM, tr!("now in {directory}")),
        (None, None) => match (result.text.lines().count(), telling_line(&result.text, false)) {
            (..2, _) => Line::new(DIM, lines.next().unwrap_or_default()),
            (_, Some(verdict)) => Line::new(DIM, shorten(verdict, 400)),
            (total, None) => Line::new(DIM, counted(total, "line").shown()),
        },
    }
}

fn describe_ending(ending: CommandEnding) -> String {
    match ending {
        CommandEnding::ExitCode(code) => tr!("exit code {code}"),
        CommandEnding::Signal(signal) => tr!("killed by signal {signal}"),
        CommandEnding::TimeoutMs(limit) => tr!("timed out after {limit} ms"),
        CommandEnding::Interrupted => tr!("interrupted by the user"),
    }
}

/// What is shown under the headline without being asked for.
pub fn body(result: &ToolResult, width: usize) -> Vec<Line> {
    match &result.detail {
        // The headline has the model's words, and what really ran must be seen too.
        _ if result.purpose.is_some() => {
            vec![Line::new(DIM, "  $ ").add(DIM, shorten(result.subject.trim(), 400)).clipped(width)]
        }
        Some(Detail::Diff(changes)) => {
            let start: String = changes.split_inclusive('\n').take(SHORT_DIFF_LINES + 1).collect();
            let mut lines: Vec<_> = diff(&start).iter().map(|line| line.clipped(width)).collect();
            let hidden = changes[start.len()..].lines().count();
            lines.extend((hidden > 0).then(|| Line::new(DIM, tr!("  … {} (Ctrl-O)", counted(hidden, "more line")))));
            lines
        }
        Some(Detail::Todos(todos)) => {
            todos.iter().flat_map(|item| todo(item).wrapped(width, &Line::new(PLAIN, "    "))).collect()
        }
        _ => Vec::new(),
    }
}

pub fn expanded(result: &ToolResult) -> Vec<Line> {
    let mut subject = Line::each_of(PLAIN, &result.subject);
    let heading =
        Line::new(ACCENT, "▾ ").add(BOLD, &result.tool).add(PLAIN, " ").join(subject.next().unwrap_or_default());
    let content = match &result.detail {
        Some(Detail::Diff(changes)) => diff(changes),
        Some(Detail::Todos(todos)) => todos.iter().map(todo).collect(),
        _ => Line::each_of(DIM, &result.text).collect(),
    };
    [heading].into_iter().chain(subject).chain(content).collect()
}

fn todo(todo: &Todo) -> Line {
    match todo.status {
        TodoStatus::Completed => Line::new(GOOD, "  ✓ ").add(DIM, &todo.content),
        TodoStatus::InProgress => Line::new(ACCENT, "  → ").add(BOLD, &todo.content),
        TodoStatus::Pending => Line::new(DIM, "  ○ ").add(PLAIN, &todo.content),
    }
}

/// Numbers the lines of a unified diff, and colours them.
pub fn diff(hunks: &str) -> Vec<Line> {
    let source: Vec<&str> = hunks.lines().collect();
    let mut lines = Vec::new();
    let mut old = 0usize;
    let mut new = 0usize;
    for (index, line) in source.iter().enumerate() {
        let (sign, text) = line.split_at_checked(1).unwrap_or(("", line));
        let (number, style, text) = match sign {
            "@" => {
                (old, new) = hunk_start(line);
                match line.split_once(" @@ ") {
                    Some((_, file)) => lines.push(Line::new(BOLD, format!("  {file}"))),
                    None => lines.extend((index > 0).then(|| Line::new(DIM, "    ⋮"))),
                }
                continue;
            }
            "-" => (old, BAD, marked(&source, index, ChangeTag::Delete)),
            "+" => (new, GOOD, marked(&source, index, ChangeTag::Insert)),
            " " => (new, DIM, Line::new(PLAIN, text)),
            _ => {
                lines.push(Line::new(DIM, line));
                continue;
            }
        };
        old += usize::from(sign != "+");
        new += usize::from(sign != "-");
        lines.push(Line::new(DIM, format!("{number:>5} ")).add(style, format!("{sign} ")).join(text.on(style)));
    }
    lines
}

/// A changed line. Where one line replaces one other, the words that differ are bold.
fn marked(source: &[&str], index: usize, side: ChangeTag) -> Line {
    let sign = |index: Option<usize>| index.and_then(|index| source.get(index)?.chars().next());
    let removed = if side == ChangeTag::Delete { index } else { index.saturating_sub(1) };
    let around = [removed.checked_sub(1), Some(removed), Some(removed + 1), Some(removed + 2)].map(sign);
    let is_pair = matches!(around, [before, Some('-'), Some('+'), after] if before != Some('-') && after != Some('+'));
    if !is_pair || source[removed].len() + source[removed + 1].len() > 1000 {
        return Line::new(PLAIN, &source[index][1..]);
    }
    let words = TextDiff::from_words(&source[removed][1..], &source[removed + 1][1..]);
    let shown = words.iter_all_changes().filter(|change| change.tag() == side || change.tag() == ChangeTag::Equal);
    shown
        .fold(Line::default(), |line, change| line.add(if change.tag() == side { BOLD } else { PLAIN }, change.value()))
}
