//! A line of styled text. Text is made harmless as it enters, so no line can drive the terminal.

use std::fmt::Write;

use anstyle::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::style::{self, PLAIN};
use crate::conversation::text::printable;

const TAB: &str = "    ";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    spans: Vec<(Style, String)>,
}

/// How many cells a line's text takes.
pub fn width_of(text: &str) -> usize {
    if text.is_ascii() {
        text.len() + text.matches('\t').count() * (TAB.len() - 1)
    } else {
        text.graphemes(true).map(cells).sum()
    }
}

fn cells(grapheme: &str) -> usize {
    if grapheme == "\t" { TAB.len() } else { grapheme.width() }
}

impl Line {
    pub fn new(style: Style, text: impl AsRef<str>) -> Self {
        Line::default().add(style, text)
    }

    /// One line for each of the text's own.
    pub fn each_of(style: Style, text: &str) -> impl Iterator<Item = Line> {
        text.lines().map(move |line| Line::new(style, line))
    }

    pub fn add(mut self, style: Style, text: impl AsRef<str>) -> Self {
        self.push(style, text.as_ref());
        self
    }

    pub fn push(&mut self, style: Style, text: &str) {
        self.push_safe(style, &printable(text).replace('\n', "↵"));
    }

    fn push_safe(&mut self, style: Style, text: &str) {
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some((last, so_far)) if *last == style => so_far.push_str(text),
            _ => self.spans.push((style, text.into())),
        }
    }

    pub fn join(mut self, other: Line) -> Self {
        for (style, text) in &other.spans {
            self.push_safe(*style, text);
        }
        self
    }

    /// Lays the line's own styles over `base`.
    pub fn on(mut self, base: Style) -> Self {
        for (own, _) in &mut self.spans {
            *own = style::over(base, *own);
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|(_, text)| width_of(text)).sum()
    }

    pub fn text(&self) -> String {
        self.spans.iter().map(|(_, text)| text.as_str()).collect()
    }

    /// Fills the line with spaces up to `width`.
    pub fn padded(self, width: usize) -> Self {
        let missing = width.saturating_sub(self.width());
        self.add(PLAIN, " ".repeat(missing))
    }

    /// As much as fits in `width` cells, with an ellipsis if that is not all.
    pub fn clipped(&self, width: usize) -> Line {
        let room = if self.width() <= width { width } else { width.saturating_sub(1) };
        let mut clipped = Line::default();
        let mut used = 0;
        for (style, grapheme) in self.graphemes() {
            used += cells(grapheme);
            if used > room {
                return clipped.add(style, "…");
            }
            clipped.push_cell(style, grapheme);
        }
        clipped
    }

    /// Breaks at spaces, and inside a word only if it is longer than a row. Later rows start with `indent`.
    pub fn wrapped(&self, width: usize, indent: &Line) -> Vec<Line> {
        if self.width() <= width {
            return vec![self.clone()];
        }
        let indent = if indent.width() * 2 <= width { indent } else { &Line::default() };
        let graphemes: Vec<_> = self.graphemes().collect();
        let mut rows = Vec::new();
        let mut rest = &graphemes[..];
        let mut row = Line::default();
        while !rest.is_empty() {
            let mut used = row.width();
            let overflow = rest.iter().position(|(_, grapheme)| {
                used += cells(grapheme);
                used > width
            });
            // The first row's own marker is no place to break.
            let earliest = if rows.is_empty() { indent.graphemes().count() } else { 0 };
            let (end, next) = match overflow {
                None => (rest.len(), rest.len()),
                Some(overflow) => match rest[..=overflow].iter().rposition(|(_, grapheme)| *grapheme == " ") {
                    Some(space) if space > earliest => (space, space + 1),
                    _ => (overflow.max(1), overflow.max(1)),
                },
            };
            for &(style, grapheme) in &rest[..end] {
                row.push_cell(style, grapheme);
            }
            rows.push(std::mem::replace(&mut row, indent.clone()));
            rest = &rest[next..];
        }
        rows
    }

    /// The line with a cursor drawn in one cell.
    pub fn inverted_at(&self, column: usize) -> Line {
        let mut line = Line::default();
        let mut used = 0;
        for (style, grapheme) in self.clone().padded(column + 1).graphemes() {
            line.push_cell(if used == column { PLAIN.invert() } else { style }, grapheme);
            used += cells(grapheme);
        }
        line
    }

    fn graphemes(&self) -> impl Iterator<Item = (Style, &str)> {
        self.spans.iter().flat_map(|(style, text)| text.graphemes(true).map(|grapheme| (*style, grapheme)))
    }

    /// Where we count cells, a tab must have a known width.
    fn push_cell(&mut self, style: Style, grapheme: &str) {
        self.push_safe(style, if grapheme == "\t" { TAB } else { grapheme });
    }

    pub fn write_to(&self, output: &mut String, colour: bool) {
        for (style, text) in &self.spans {
            let style = if colour { *style } else { style.fg_color(None) };
            write!(output, "{style}{text}{style:#}").ok();
        }
    }
}
