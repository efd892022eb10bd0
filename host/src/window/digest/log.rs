//! The digest of a log, a report or a long table: its failures, its rows that stand out, its rare lines, and the forms
//! of the others.

use std::collections::{HashSet, VecDeque};
use std::ops::RangeInclusive;

use regex::bytes::Regex;

use super::DigestOptions;
use super::findings::Findings;
use super::forms::{Form, Forms};
use super::grid::Grid;
use super::lines::{Line, Lines};
use super::selection::{LINE_BYTES, Selection, WIDE_LINE_BYTES};
use super::signs::{FAILURE, WARNING, is_failure, is_indented, is_rule, is_success};
use crate::conversation::text::is_filler;

/// Of the rare lines, this many are remembered from the start of the output, and as many from its end.
const MOST_RARE: usize = 400;
/// In fewer rows than this, nothing can be said to stand out.
const FEWEST_ROWS: usize = 24;
/// The summary at the end of a report has at most this many lines.
const SUMMARY_LINES: usize = 15;
const SUMMARY_BYTES: usize = 2000;
/// A word of the intent that is in more lines than this picks out nothing.
const MOST_INTENDED: usize = 100;
/// A form is a main one if it makes up one part in this many of the output.
const MAIN_SHARE: usize = 10;

struct Digest<'a, 'o> {
    selection: Selection<'a>,
    options: &'o DigestOptions<'o>,
    /// The lines of findings, in order. They are shown as part of their finding, or not at all.
    claimed: Vec<RangeInclusive<usize>>,
}

/// What a program said as it worked. Little of that is wanted, unless it is unusual.
pub fn digest_of_report<'a>(lines: Lines<'a>, mut forms: Forms<'a>, options: &DigestOptions) -> String {
    let rare = measure(lines, &mut forms, options);
    let mut digest = Digest { selection: Selection::new(lines), options, claimed: Vec::new() };
    digest.summary(&forms);
    digest.failures(&forms, options.page_bytes * 2 / 3);
    let limit = (digest.selection.used + options.budget_bytes).min(options.page_bytes * 9 / 10);
    digest.intent(digest.share_of(limit, 2));
    digest.warnings(&forms, digest.share_of(limit, 2));
    digest.outliers(&forms, digest.share_of(limit, 2));
    digest.describe_forms(&forms, digest.share_of(limit, 2));
    digest.highest(&forms, digest.share_of(limit, 4));
    digest.rare_lines(&rare, limit);
    digest.selection.write()
}

/// What a program was asked to print. As much as is reasonable is shown, with the rows that are most often wanted.
pub fn digest_of_data<'a>(lines: Lines<'a>, mut forms: Forms<'a>, grid: &Grid<'a>, options: &DigestOptions) -> String {
    let rare = measure(lines, &mut forms, options);
    let mut digest = Digest { selection: Selection::new(lines), options, claimed: Vec::new() };
    let limit = (options.budget_bytes * 3).min(options.page_bytes * 9 / 10);
    digest.intent(digest.share_of(limit, 3));
    digest.failures(&forms, digest.share_of(limit, 4));
    digest.outliers(&forms, digest.share_of(limit, 5));
    digest.extremes(grid, digest.share_of(limit, 5));
    if forms.covers_most(lines.text.len()) {
        digest.describe_forms(&forms, digest.share_of(limit, 8));
        digest.rare_lines(&rare, digest.share_of(limit, 5));
    }
    digest.selection.take_ends(limit);
    digest.selection.write()
}

/// Follows the values of each form, and gives the lines that have no common one.
fn measure<'a>(lines: Lines<'a>, forms: &mut Forms<'a>, options: &DigestOptions) -> Vec<Line<'a>> {
    let most_rare = (lines.count.min(1000) as f64 * options.rare_share) as usize + 3;
    let mut first = Vec::new();
    let mut last = VecDeque::new();
    forms.measure(lines, |line, lines_of_form| {
        if lines_of_form.is_some_and(|count| count > most_rare) {
            return;
        }
        if first.len() < MOST_RARE {
            first.push(line);
            return;
        }
        if last.len() == MOST_RARE {
            last.pop_front();
        }
        last.push_back(line);
    });
    first.extend(last);
    first
}

impl<'a> Digest<'a, '_> {
    /// The limit for a stage that may spend one of `parts` equal parts of what is left.
    fn share_of(&self, limit: usize, parts: usize) -> usize {
        self.selection.used + limit.saturating_sub(self.selection.used) / parts
    }

    fn is_claimed(&self, line: Line) -> bool {
        let after = self.claimed.partition_point(|extent| *extent.start() <= line.number);
        // Extents can nest, so the nearest one need not be the one that reaches furthest.
        self.claimed[..after].iter().rev().take(8).any(|extent| extent.contains(&line.number))
    }

    fn claim(&mut self, findings: &Findings) {
        self.claimed.extend(findings.extents());
        self.claimed.sort_by_key(|extent| *extent.start());
    }

    /// The last line, and the lines that lead up to it from the last routine one.
    fn summary(&mut self, forms: &Forms) {
        let mut backwards = self.selection.lines.backwards();
        if let Some(last) = backwards.next() {
            self.selection.take(last, self.options.page_bytes / 8, usize::MAX);
        }
        let is_routine = |line: &Line| forms.of(line.text).is_some_and(|form| form.count > SUMMARY_LINES);
        for line in backwards.take(SUMMARY_LINES).take_while(|line| !is_routine(line) && !is_success(line.text)) {
            if !is_rule(line.text) {
                self.selection.take(line, WIDE_LINE_BYTES, SUMMARY_BYTES.min(self.options.page_bytes / 4));
            }
        }
    }

    fn failures(&mut self, forms: &Forms<'a>, limit: usize) {
        let lines = self.selection.lines;
        let failures = Findings::collect(lines, forms, lines.matching(&FAILURE).filter(|line| is_failure(line.text)));
        failures.show_failures(&mut self.selection, limit);
        self.claim(&failures);
    }

    fn warnings(&mut self, forms: &Forms<'a>, limit: usize) {
        let lines = self.selection.lines;
        let found = lines.matching(&WARNING).filter(|line| !is_success(line.text) && !self.is_claimed(*line));
        let warnings = Findings::collect(lines, forms, found);
        warnings.show_warnings(&mut self.selection, limit);
        self.claim(&warnings);
    }

    /// The lines with the intent's words, those with the rarest words first.
    fn intent(&mut self, limit: usize) {
        let intent = self.options.intent.to_lowercase();
        let words = intent.split(|c: char| !c.is_alphanumeric() && c != '_');
        let mut found = Vec::new();
        for word in words.filter(|word| word.len() > 2 && !is_filler(word)).take(8) {
            let Ok(sign) = Regex::new(&format!("(?i){}", regex::escape(word))) else { continue };
            let lines: Vec<_> = self.selection.lines.matching(&sign).take(MOST_INTENDED + 1).collect();
            if lines.len() <= MOST_INTENDED {
                found.push(lines);
            }
        }
        found.sort_by_key(Vec::len);
        for line in found.into_iter().flatten() {
            self.selection.take(line, WIDE_LINE_BYTES, limit);
        }
    }

    /// The rows in which a value is unlike those of its neighbours.
    fn outliers(&mut self, forms: &Forms<'a>, limit: usize) {
        let large = forms.all().into_iter().filter(|form| self.options.ranks && form.count >= FEWEST_ROWS);
        let mut outliers: Vec<_> = large.flat_map(|form| &form.columns).flat_map(|column| column.outliers()).collect();
        outliers.sort_by(|first, second| second.surprise.total_cmp(&first.surprise));
        for line in outliers.iter().map(|outlier| outlier.row) {
            // A line under a finding says nothing alone.
            if !(is_indented(line.text) && self.is_claimed(line)) {
                self.selection.take(line, WIDE_LINE_BYTES, limit);
            }
        }
    }

    /// The rows with the highest and lowest numbers. Every column gets its highest before any gets its second.
    fn extremes(&mut self, grid: &Grid<'a>, limit: usize) {
        if !self.options.ranks {
            return;
        }
        let mut extremes: Vec<_> = grid.numeric_columns().flat_map(|column| column.extremes()).collect();
        extremes.sort_by_key(|extreme| extreme.rank);
        for extreme in extremes {
            self.selection.take(extreme.row, LINE_BYTES, limit);
        }
        let mut noted = HashSet::new();
        for (value, line) in grid.highest() {
            if self.selection.has(line) && noted.insert(value.as_ptr()) {
                self.selection.note(Some(line), format!("{value} is the highest in its column"));
            }
        }
    }

    /// The rows in which the numbers of the main forms are highest.
    fn highest(&mut self, forms: &Forms<'a>, limit: usize) {
        let main: Vec<_> = forms.all().into_iter().filter(|form| self.options.ranks && self.is_main(form)).collect();
        for (_, line) in main.iter().flat_map(|form| &form.columns).filter_map(|column| column.highest()) {
            if !self.is_claimed(line) && !is_success(line.text) {
                self.selection.take(line, LINE_BYTES, limit);
            }
        }
    }

    fn is_main(&self, form: &Form) -> bool {
        form.bytes * MAIN_SHARE >= self.selection.lines.text.len()
    }

    /// The first line of each common form, and which values its lines have.
    fn describe_forms(&mut self, forms: &Forms<'a>, limit: usize) {
        for form in forms.all() {
            let first = form.first;
            // Passed tests fall into many forms, so the count of one would be taken for the wrong total.
            let is_worth_it = if is_success(first.text) {
                form.bytes * 10 > self.selection.lines.text.len() * 9
            } else {
                self.is_main(form) || form.fixed_bytes() > 0 && !is_indented(first.text)
            };
            if !is_worth_it || form.columns.is_empty() || self.is_claimed(first) || is_rule(first.text) {
                continue;
            }
            let note = form.note();
            if self.selection.take(first, LINE_BYTES, limit.saturating_sub(note.len())) {
                self.selection.note(Some(first), note);
            }
        }
    }

    /// Outcomes are mostly reported last, so the end has the first claim on half of the room.
    fn rare_lines(&mut self, rare: &[Line<'a>], limit: usize) {
        let is_wanted = |line: &Line| !self.is_claimed(*line) && !is_success(line.text) && !is_rule(line.text);
        let wanted: Vec<_> = rare.iter().copied().filter(is_wanted).collect();
        let half = self.share_of(limit, 2);
        for &line in wanted.iter().rev() {
            self.selection.take(line, LINE_BYTES, half);
        }
        for &line in &wanted {
            self.selection.take(line, LINE_BYTES, limit);
        }
    }
}
