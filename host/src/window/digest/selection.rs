//! The lines that have been chosen so far, and how they are written with a marker for each gap.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::lines::{Line, Lines};
use super::signs::is_rule;

/// What a gap's marker costs, roughly.
pub const MARKER_BYTES: usize = 20;
/// An ordinary line is cut at this length.
pub const LINE_BYTES: usize = 300;
/// A failure is cut at this one, and so is a line that was looked for.
pub const WIDE_LINE_BYTES: usize = 700;
/// A line is not cut if that would save less than this.
const SLACK_BYTES: usize = 30;

pub struct Selection<'a> {
    pub lines: Lines<'a>,
    chosen: BTreeMap<usize, Chosen<'a>>,
    closing_notes: Vec<String>,
    /// About how long the digest is so far.
    pub used: usize,
}

struct Chosen<'a> {
    line: Line<'a>,
    width: usize,
    /// Our own words, which follow the line.
    notes: Vec<String>,
}

impl<'a> Selection<'a> {
    pub fn new(lines: Lines<'a>) -> Self {
        Selection { lines, chosen: BTreeMap::new(), closing_notes: Vec::new(), used: 0 }
    }

    pub fn has(&self, line: Line) -> bool {
        self.chosen.contains_key(&line.number)
    }

    /// Says whether the line is in, which it is unless that would take the digest past `limit`.
    pub fn take(&mut self, line: Line<'a>, width: usize, limit: usize) -> bool {
        if self.has(line) {
            return true;
        }
        let has_neighbour = [line.number - 1, line.number + 1].iter().any(|other| self.chosen.contains_key(other));
        let cost = line.text.len().min(width + SLACK_BYTES) + 1 + if has_neighbour { 0 } else { MARKER_BYTES };
        if self.used + cost > limit {
            return false;
        }
        self.used += cost;
        self.chosen.insert(line.number, Chosen { line, width, notes: Vec::new() });
        true
    }

    /// Takes lines that explain another, for as long as there is room. Those that say nothing are passed over.
    pub fn take_context(&mut self, lines: impl IntoIterator<Item = Line<'a>>, limit: usize) {
        for line in lines.into_iter().filter(|line| !is_rule(line.text)) {
            if !self.take(line, LINE_BYTES, limit) {
                break;
            }
        }
    }

    /// Fills what is left of `limit` with the start of the text, and a quarter of it with the end.
    pub fn take_ends(&mut self, limit: usize) {
        let tail_limit = self.used + limit.saturating_sub(self.used) / 4;
        for line in self.lines.backwards() {
            if !self.take(line, limit / 5, tail_limit) {
                break;
            }
        }
        for line in self.lines.all() {
            if !self.take(line, limit / 2, limit) {
                break;
            }
        }
    }

    /// Adds words after a chosen line, or else at the end.
    pub fn note(&mut self, after: Option<Line>, words: String) {
        self.used += words.len() + "[]\n".len();
        match after.and_then(|line| self.chosen.get_mut(&line.number)) {
            Some(chosen) => chosen.notes.push(words),
            None => self.closing_notes.push(words),
        }
    }

    pub fn write(self) -> String {
        let mut text = String::new();
        let mut previous = None;
        for Chosen { line, width, notes } in self.chosen.values() {
            self.write_gap(previous, line.number, &mut text);
            write_line(*line, *width, &mut text);
            for note in notes {
                writeln!(text, "[{note}]").ok();
            }
            previous = Some(*line);
        }
        self.write_gap(previous, self.lines.count + 1, &mut text);
        for note in &self.closing_notes {
            writeln!(text, "[{note}]").ok();
        }
        text.pop();
        text
    }

    /// Accounts for the lines between `previous` and line `next`. A gap that is shorter than its marker is shown.
    fn write_gap(&self, previous: Option<Line<'a>>, next: usize, text: &mut String) {
        let first = previous.map_or(1, |line| line.number + 1);
        let length = next - first;
        if length < 4 {
            let gap: Vec<_> = match previous {
                Some(line) => self.lines.after(line).take(length).collect(),
                None => self.lines.all().take(length).collect(),
            };
            if gap.iter().map(|line| line.text.len() + 1).sum::<usize>() <= MARKER_BYTES {
                text.extend(gap.iter().flat_map(|line| [line.text, "\n"]));
                return;
            }
        }
        writeln!(text, "[lines {first}-{}]", next - 1).ok();
    }
}

pub fn write_line(line: Line, width: usize, text: &mut String) {
    if line.text.len() <= width + SLACK_BYTES {
        text.extend([line.text, "\n"]);
    } else {
        let kept = &line.text[..line.text.floor_char_boundary(width)];
        writeln!(text, "{kept}[… rest of line {}]", line.number).ok();
    }
}
