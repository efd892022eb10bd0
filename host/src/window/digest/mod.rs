//! Chooses the lines of a long output that the model gets to see. It goes by content alone.

mod clusters;
mod kind;
mod log;
mod records;
mod signs;

use std::fmt::Write;
use std::ops::Range;

use kind::OutputKind;

use crate::conversation::text::fitting_lines;
pub use records::break_between_records;

/// A line that is longer than this is cut, unless it reports a failure.
const LINE_BYTES: usize = 240;
const FAILURE_LINE_BYTES: usize = 700;

/// How much to keep, and which stages run.
#[derive(Clone)]
pub struct DigestOptions<'a> {
    /// The most that any result may take.
    pub page_bytes: usize,
    /// For all but failures.
    pub budget_bytes: usize,
    /// A kind of line is rare if it is at most this share of the output.
    pub rare_share: f64,
    /// What the call was for. Lines with its words are kept.
    pub intent: &'a str,
    /// Without ranking, lines are taken in order until the budget is spent.
    pub ranks: bool,
    pub collapses: bool,
    /// Whether a record is a row of values, or else its own lines.
    pub compacts: bool,
}

/// What stands for an output, less the line that says where the whole is.
pub enum Reduced {
    Whole,
    /// Its start and its end.
    Page(String),
    Digest(String),
}

/// `None` if the text is not a list of records.
pub fn of_records(text: &str, options: &DigestOptions) -> Option<Reduced> {
    Some(if_worth_it(records::digest(text, options)?, text, options))
}

pub fn reduce(text: &str, options: &DigestOptions) -> Reduced {
    let lines: Vec<&str> = text.lines().collect();
    let digest = match kind::of(&lines) {
        OutputKind::ToBeRead => None,
        kind => log::digest(text, &lines, kind == OutputKind::Report, options),
    };
    digest.map_or_else(|| page(text, options.page_bytes), |digest| if_worth_it(digest, text, options))
}

/// A small saving is not worth the chance of a further call.
fn if_worth_it(digest: String, text: &str, options: &DigestOptions) -> Reduced {
    if digest.len() < text.len() * 2 / 3 || text.len() > options.page_bytes {
        Reduced::Digest(digest)
    } else {
        Reduced::Whole
    }
}

pub fn page(text: &str, bytes: usize) -> Reduced {
    if text.len() <= bytes {
        return Reduced::Whole;
    }
    let lines: Vec<&str> = text.lines().collect();
    let head = fitting_lines(lines.iter(), bytes * 3 / 4).max(1);
    let tail = fitting_lines(lines.iter().rev(), bytes / 4);
    let mut writer = Writer::new(&lines);
    for index in (0..head).chain((lines.len() - tail).max(head)..lines.len()) {
        writer.line(index, bytes);
    }
    Reduced::Page(writer.finish())
}

/// Writes chosen lines in order, and a marker for each gap.
struct Writer<'a> {
    lines: &'a [&'a str],
    next: usize,
    text: String,
}

impl<'a> Writer<'a> {
    fn new(lines: &'a [&'a str]) -> Self {
        Writer { lines, next: 0, text: String::new() }
    }

    fn line(&mut self, index: usize, longest: usize) {
        self.skip_to(index);
        let (kept, rest) = self.lines[index].split_at(self.lines[index].floor_char_boundary(longest));
        self.text += kept;
        if rest.len() > 30 {
            write!(self.text, "[… rest of line {}]", index + 1).ok();
        } else {
            self.text += rest;
        }
        self.text.push('\n');
        self.next = index + 1;
    }

    /// A marker that accounts for `range` itself.
    fn summary(&mut self, range: Range<usize>, words: &str) {
        self.skip_to(range.start);
        writeln!(self.text, "[lines {}-{}: {words}]", range.start + 1, range.end).ok();
        self.next = range.end;
    }

    /// A gap that is shorter than its marker is shown instead.
    fn skip_to(&mut self, index: usize) {
        let gap = &self.lines[self.next.min(index)..index];
        if gap.len() < 4 && gap.iter().map(|line| line.len() + 1).sum::<usize>() <= 16 {
            for line in gap {
                self.text.extend([line, "\n"]);
            }
        } else {
            writeln!(self.text, "[lines {}-{index}]", self.next + 1).ok();
        }
        self.next = index;
    }

    fn finish(mut self) -> String {
        self.skip_to(self.lines.len());
        self.text.pop();
        self.text
    }
}

#[cfg(test)]
mod tests;
