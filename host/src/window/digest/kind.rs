//! Tells output that must be read as it is from output that may be digested.

use regex::bytes::Regex;

use super::lines::Lines;
use super::signs::{CODE, HIT, REPORT, has_clock};

const SAMPLE_LINES: usize = 400;
/// Neighbouring lines are sampled together, so that a regular layout cannot fall between the samples.
const RUN_LINES: usize = 10;
const SAMPLE_LINE_BYTES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutputKind {
    Diff,
    /// Source code or search hits.
    Source,
    /// What a compiler or a test runner says, or a log with levels.
    Report,
    /// A log or a table in which lines have times.
    Timed,
    /// Prose, lists and tables are among it.
    Unknown,
}

pub fn of(lines: Lines, has_failed: bool) -> OutputKind {
    let stride = lines.count.div_ceil(SAMPLE_LINES).max(1) * RUN_LINES;
    let sampled = lines.all().filter(|line| (line.number - 1) % stride < RUN_LINES && !line.is_blank());
    let sample: Vec<_> = sampled.map(|line| &line.text[..line.text.floor_char_boundary(SAMPLE_LINE_BYTES)]).collect();
    let share_of = |test: &dyn Fn(&str) -> bool| {
        sample.iter().filter(|line| test(line)).count() as f64 / sample.len().max(1) as f64
    };
    let share = |sign: &Regex| share_of(&|line| sign.is_match(line.as_bytes()));
    let is_diff = lines.all().take(200).any(|line| line.text.starts_with("@@ -"))
        && share_of(&|line| line.starts_with([' ', '+', '-', '@'])) > 0.6;
    let ends_as_report = || lines.backwards().take(30).filter(|line| REPORT.is_match(line.text.as_bytes())).count() > 1;
    if is_diff && !(has_failed && ends_as_report()) {
        OutputKind::Diff
    } else if lines.text.starts_with("commit ") {
        // A history with its changed files was asked for in that detail.
        OutputKind::Source
    } else if has_failed || share(&REPORT) > 0.03 || ends_as_report() {
        OutputKind::Report
    } else if share_of(&has_clock) > 0.3 {
        OutputKind::Timed
    } else if share(&HIT) > 0.8 || share(&CODE) > 0.55 {
        OutputKind::Source
    } else {
        OutputKind::Unknown
    }
}
