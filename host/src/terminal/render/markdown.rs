//! Markdown as it streams. Each source line is rendered once, when it ends, so the cost is linear.
//! Only the unfinished line, or an unfinished table, is ever rendered again.

use super::code::Highlighter;
use super::style::{ACCENT, BOLD, DIM, PLAIN};
use super::table::Table;
use super::{Line, inline, width_of};

/// An unfinished line longer than this is let out in parts.
const LONGEST_PENDING: usize = 1200;
/// A longer table is let out in parts, each laid out alone.
const LONGEST_TABLE: usize = 100;

#[derive(Default)]
pub struct Markdown {
    pending: String,
    /// The last row of a long line whose earlier rows are out, and the indent of its rows.
    carried: Option<(Line, Line)>,
    fence: Option<Fence>,
    table: Vec<String>,
    /// Whether a blank line would follow text, and not another blank line or the start.
    after_text: bool,
    blank_is_due: bool,
    leaves_code_plain: bool,
}

#[derive(Clone)]
struct Fence {
    marker: String,
    indent: usize,
    highlighter: Highlighter,
}

impl Markdown {
    pub fn with_plain_code() -> Self {
        Markdown { leaves_code_plain: true, ..Markdown::default() }
    }

    /// Gives the lines that `text` finishes.
    pub fn push(&mut self, text: &str, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        for piece in text.split_inclusive('\n') {
            self.pending.push_str(piece);
            if piece.ends_with('\n') {
                let source = std::mem::take(&mut self.pending);
                self.take_line(source.trim_end_matches(['\n', '\r']), width, &mut lines);
            } else if self.pending.len() > LONGEST_PENDING && self.fence.is_none() && !self.pending.starts_with('|') {
                self.let_out_part(width, &mut lines);
            }
        }
        lines
    }

    pub fn finish(mut self, width: usize) -> Vec<Line> {
        let mut lines =
            if self.pending.is_empty() && self.carried.is_none() { Vec::new() } else { self.push("\n", width) };
        self.end_table(width, &mut lines);
        lines
    }

    /// How the unfinished end looks for now.
    pub fn unfinished(&self, width: usize) -> Vec<Line> {
        let pending =
            &self.pending[self.pending.floor_char_boundary(self.pending.len().saturating_sub(4 * LONGEST_PENDING))..];
        let copy = Markdown {
            pending: pending.into(),
            carried: self.carried.clone(),
            fence: self.fence.clone(),
            table: self.table.clone(),
            ..*self
        };
        copy.finish(width).iter().flat_map(|line| line.wrapped(width, &Line::default())).collect()
    }

    fn take_line(&mut self, source: &str, width: usize, lines: &mut Vec<Line>) {
        let text = source.trim_start();
        if let Some(fence) = &mut self.fence {
            if text.starts_with(&fence.marker) && text.trim_end().chars().all(|c| fence.marker.starts_with(c)) {
                self.fence = None;
                return lines.push(Line::new(DIM, text));
            }
            // Code is neither indented nor wrapped, so that it can be copied as it is.
            let indent = source.bytes().take(fence.indent).take_while(|&byte| byte == b' ').count();
            return lines.push(fence.highlighter.line(&source[indent..]));
        }
        if (text.starts_with('|') || text.contains('|') && fence_marker(text).is_none()) && self.carried.is_none() {
            // Until a rule has followed it, the line before may have been prose with a bar in it.
            if self.table.len() == 1 && alignments(text).is_none() {
                self.end_table(width, lines);
            }
            self.table.push(source.into());
            if self.table.len() == LONGEST_TABLE {
                let head = self.table[..2].to_vec();
                self.end_table(width, lines);
                self.table = if alignments(&head[1]).is_some() { head } else { Vec::new() };
                self.blank_is_due = !self.table.is_empty();
            }
            return;
        }
        self.end_table(width, lines);
        if self.carried.is_none() && text.is_empty() {
            self.blank_is_due = self.after_text;
            return;
        }
        self.begin_text(lines);
        // A fence can open on its list item's own line.
        let item = text.split_once(' ').filter(|(marker, rest)| is_list_marker(marker) && fence_marker(rest).is_some());
        lines.extend(item.map(|(marker, _)| block(marker, width).0));
        let text = item.map_or(text, |(_, rest)| rest);
        match fence_marker(text).filter(|_| self.carried.is_none()) {
            Some(marker) => {
                let language = text[marker.len()..].trim().split([' ', ',', ':']).next().unwrap_or_default();
                let language = if self.leaves_code_plain { "" } else { language };
                let highlighter = Highlighter::new(&language.to_lowercase());
                self.fence = Some(Fence { marker: marker.into(), indent: source.len() - text.len(), highlighter });
                lines.push(Line::new(DIM, text));
            }
            None => lines.extend(self.prose(source.trim_end(), width).0),
        }
    }

    fn begin_text(&mut self, lines: &mut Vec<Line>) {
        lines.extend(std::mem::take(&mut self.blank_is_due).then(Line::default));
        self.after_text = true;
    }

    /// Gives the rows, and the indent that a further row would have.
    fn prose(&mut self, source: &str, width: usize) -> (Vec<Line>, Line) {
        let (line, indent) = match self.carried.take() {
            Some((row, indent)) => (row.join(inline::render(source)), indent),
            None => block(source, width),
        };
        (line.wrapped(width, &indent), indent)
    }

    /// Cuts a long line at a space outside any emphasis or code, if it has one.
    fn let_out_part(&mut self, width: usize, lines: &mut Vec<Line>) {
        let is_closed = |head: &str| ["`", "**"].iter().all(|mark| head.matches(mark).count().is_multiple_of(2));
        let mut spaces = self.pending.rmatch_indices(' ').take(40).map(|(at, _)| at + 1);
        let forced = (self.pending.len() > 2 * LONGEST_PENDING).then_some(self.pending.len());
        let Some(cut) = spaces.find(|&at| at > LONGEST_PENDING / 2 && is_closed(&self.pending[..at])).or(forced) else {
            return;
        };
        self.end_table(width, lines);
        self.begin_text(lines);
        let head: String = self.pending.drain(..cut).collect();
        let (mut rows, indent) = self.prose(head.trim_end_matches(' '), width);
        let space = if head.ends_with(' ') { " " } else { "" };
        self.carried = rows.pop().map(|last| (last.add(PLAIN, space), indent));
        lines.extend(rows);
    }

    fn end_table(&mut self, width: usize, lines: &mut Vec<Line>) {
        let source = std::mem::take(&mut self.table);
        if source.is_empty() {
            return;
        }
        self.begin_text(lines);
        match source.get(1).and_then(|rule| alignments(rule)) {
            Some(right_aligned) => {
                let row = |source: &String| cells(source).iter().map(|cell| inline::render(cell)).collect();
                lines.extend(
                    Table { headings: row(&source[0]), rows: source[2..].iter().map(row).collect(), right_aligned }
                        .lines(width),
                );
            }
            None => lines.extend(source.iter().flat_map(|line| self.prose(line.trim_end(), width).0)),
        }
    }
}

/// A line outside code and tables, and the indent for its later rows.
fn block(source: &str, width: usize) -> (Line, Line) {
    let mut text = source.trim_start();
    let mut margin = Line::new(PLAIN, " ".repeat(width_of(&source[..source.len() - text.len()])));
    while let Some(quoted) = text.strip_prefix('>').filter(|rest| rest.is_empty() || rest.starts_with([' ', '>'])) {
        margin = margin.add(DIM, "│ ");
        text = quoted.trim_start();
    }
    if ['-', '*', '_', '=']
        .iter()
        .any(|&mark| text.matches(mark).count() >= 3 && text.chars().all(|c| c == mark || c == ' '))
    {
        return (margin.add(DIM, "─".repeat(width.min(40))), Line::default());
    }
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let (marker, body) = match first {
        "#" | "##" => (String::new(), inline::render(rest).on(ACCENT.bold())),
        "###" | "####" | "#####" | "######" => (String::new(), inline::render(rest).on(BOLD)),
        "-" | "*" | "+" => match rest.split_at_checked(4) {
            Some(("[ ] ", task)) => ("○ ".into(), inline::render(task)),
            Some(("[x] " | "[X] ", task)) => ("✓ ".into(), inline::render(task)),
            _ => ("• ".into(), inline::render(rest.trim_start())),
        },
        number if is_list_marker(number) => (format!("{number} "), inline::render(rest.trim_start())),
        _ => (String::new(), inline::render(text)),
    };
    let indent = margin.clone().add(PLAIN, " ".repeat(width_of(&marker)));
    (margin.add(ACCENT, marker).join(body), indent)
}

fn is_list_marker(word: &str) -> bool {
    matches!(word, "-" | "*" | "+") || word.strip_suffix(['.', ')']).is_some_and(|digits| digits.parse::<u16>().is_ok())
}

fn fence_marker(text: &str) -> Option<&str> {
    let mark = text.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let info = text.trim_start_matches(mark);
    (text.len() - info.len() >= 3 && !info.contains('`')).then(|| &text[..text.len() - info.len()])
}

/// Reads the rule under a table's headings. Gives whether each column is aligned to the right.
fn alignments(rule: &str) -> Option<Vec<bool>> {
    let is_rule = |cell: &String| cell.contains('-') && cell.chars().all(|c| c == '-' || c == ':');
    Some(cells(rule))
        .filter(|cells| !cells.is_empty())?
        .iter()
        .map(|cell| is_rule(cell).then(|| cell.ends_with(':') && !cell.starts_with(':')))
        .collect()
}

/// Splits a row at the bars that are neither escaped nor inside code.
fn cells(row: &str) -> Vec<String> {
    let mut cells: Vec<String> = Vec::new();
    let mut parts = row.trim().strip_prefix('|').unwrap_or(row.trim()).split('|');
    while let Some(part) = parts.next() {
        let mut cell = part.to_owned();
        let in_code = |cell: &str, rest: &mut dyn Iterator<Item = &str>| {
            cell.matches('`').count() % 2 == 1 && rest.take(8).any(|part| part.contains('`'))
        };
        while (cell.ends_with('\\') || in_code(&cell, &mut parts.clone()))
            && let Some(more) = parts.next()
        {
            cell.truncate(cell.strip_suffix('\\').unwrap_or(&cell).len());
            cell.extend(["|", more]);
        }
        cells.push(cell.trim().into());
    }
    cells.pop_if(|last| last.is_empty());
    cells
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(source: &str, width: usize, mut chunk: impl FnMut() -> usize) -> String {
        let mut markdown = Markdown::default();
        let mut lines = Vec::new();
        let mut rest = source;
        while !rest.is_empty() {
            let (head, tail) = rest.split_at(rest.ceil_char_boundary(chunk()));
            lines.extend(markdown.push(head, width));
            assert!(markdown.unfinished(width).iter().all(|line| line.width() <= width.max(4)));
            rest = tail;
        }
        lines.iter().chain(&markdown.finish(width)).map(|line| line.text() + "\n").collect()
    }

    #[test]
    fn a_document_looks_the_same_however_it_arrives() {
        let source = "\n# Plan\r\n\n\n- **one** `a*b` and [docs](https://x.test), wrapped\n  - [x] Vec<T> __init__ ~5 ~6\n10. ten\n> said\n\n\
                      | Name | N |\n|---|--:|\n| `a|b` \\| c | 7 |\n| 日本 | 100 |\n\n  ````md\n  ```\n\n  \tx\n  ````\nend";
        let expected = "Plan\n\n• one a*b and docs\n  (https://x.test), wrapped\n  ✓ Vec<T> __init__ ~5 ~6\n10. ten\n│ said\n\n\
                        Name       N\n───────  ───\na|b | c    7\n日本     100\n\n````md\n```\n\n\tx\n````\nend\n";
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..20 {
            assert_eq!(rendered(source, 30, || random.usize(1..40)), expected);
        }
    }

    #[test]
    fn tables_need_no_outer_bars_and_a_fence_can_open_a_list_item() {
        let source = "- ls | wc\nA | B\n--|--\n1<br>2 | 3\n\n- ```sh\n  a | b\n  ```\n";
        assert_eq!(rendered(source, 30, || 3), "• ls | wc\nA    B\n───  ─\n1 2  3\n\n• \n```sh\na | b\n```\n");
    }

    #[test]
    fn a_very_long_line_is_let_out_in_parts_with_no_sign_of_it() {
        let source = format!("- {}end", "some **bold words** and `code here` ".repeat(300));
        assert_eq!(rendered(&source, 70, || 50), rendered(&format!("{source}\n"), 70, || source.len() + 1));
    }

    #[test]
    fn no_text_panics_or_loses_its_letters() {
        let pieces = [
            "q", "é", "日", " ", "\n", "\n", "|", "-", "`", "```", "**", "#", ">", "\t", "\\", "\r", "\x1b", "1.", "[",
            "]",
        ];
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..300 {
            let source: String = (0..60).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let shown = rendered(&source, random.usize(1..40), || 7);
            assert!(
                shown.matches('q').count() >= source.matches('q').count() && !shown.contains(['\x1b', '\r']),
                "{source:?}"
            );
        }
    }
}
