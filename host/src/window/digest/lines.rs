//! Moves through a text by lines, without a list of them.

use regex::bytes::Regex;

use crate::conversation::text::count_lines;

#[derive(Clone, Copy)]
pub struct Lines<'a> {
    pub text: &'a str,
    pub count: usize,
}

#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The first line is number 1.
    pub number: usize,
    /// Its offset in the whole text.
    pub start: usize,
    pub text: &'a str,
}

impl Line<'_> {
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// The offset at which the next line starts.
    fn end(&self) -> usize {
        self.start + self.text.len() + 1
    }
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        Lines { text, count: count_lines(text) }
    }

    pub fn all(self) -> impl Iterator<Item = Line<'a>> {
        std::iter::successors(self.starting_at(0, 1), move |line| self.starting_at(line.end(), line.number + 1))
    }

    pub fn backwards(self) -> impl Iterator<Item = Line<'a>> {
        let end = self.text.strip_suffix('\n').unwrap_or(self.text).len();
        self.before(Line { number: self.count + 1, start: end + 1, text: "" })
    }

    pub fn after(self, line: Line<'a>) -> impl Iterator<Item = Line<'a>> {
        std::iter::successors(Some(line), move |line| self.starting_at(line.end(), line.number + 1)).skip(1)
    }

    /// The nearest comes first.
    pub fn before(self, line: Line<'a>) -> impl Iterator<Item = Line<'a>> {
        let previous = move |line: &Line| {
            let number = line.number.checked_sub(1).filter(|&number| number > 0)?;
            self.starting_at(self.start_of_line(line.start - 1), number)
        };
        std::iter::successors(Some(line), previous).skip(1)
    }

    /// The line that holds a byte. It must not come before `earlier`, from which the lines are counted.
    pub fn holding(self, offset: usize, earlier: Option<Line>) -> Option<Line<'a>> {
        let (from, number) = earlier.map_or((0, 1), |line| (line.start, line.number));
        let passed = memchr::memchr_iter(b'\n', self.text.as_bytes().get(from..offset)?).count();
        self.starting_at(self.start_of_line(offset), number + passed)
    }

    /// The lines that have a sign, found in one pass over the text.
    pub fn matching(self, sign: &Regex) -> impl Iterator<Item = Line<'a>> {
        let next = move |earlier: Option<Line<'a>>| {
            let from = earlier.map_or(0, |line| line.end());
            let end = (from < self.text.len()).then(|| sign.shortest_match_at(self.text.as_bytes(), from))??;
            self.holding(end.saturating_sub(1).max(from), earlier)
        };
        std::iter::successors(next(None), move |line| next(Some(*line)))
    }

    fn start_of_line(self, offset: usize) -> usize {
        memchr::memrchr(b'\n', &self.text.as_bytes()[..offset]).map_or(0, |end| end + 1)
    }

    fn starting_at(self, start: usize, number: usize) -> Option<Line<'a>> {
        let rest = self.text.get(start..).filter(|rest| !rest.is_empty())?;
        let length = memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len());
        Some(Line { number, start, text: &rest[..length] })
    }
}
