//! Tells output that must be read as it is from output that may be digested.

use std::collections::HashSet;

use regex::bytes::Regex;

use super::signs::{CODE, HIT, ITEM, REPORT};

const SAMPLE_LINES: usize = 400;

#[derive(Debug, PartialEq)]
pub enum OutputKind {
    /// Source code, a diff, search hits or a plain list.
    ToBeRead,
    /// A log, or what a compiler or a test runner says.
    Report,
    /// Prose among it. It is digested only if it repeats itself.
    Unknown,
}

pub fn of(lines: &[&str]) -> OutputKind {
    // Runs of neighbouring lines, so that a regular layout cannot fall between the samples.
    let runs = lines.chunks(10).step_by(lines.len().div_ceil(SAMPLE_LINES).max(1));
    let sample: Vec<&str> = runs
        .flatten()
        .filter(|line| !line.trim().is_empty())
        .map(|line| &line[..line.floor_char_boundary(500)])
        .collect();
    let share_of = |test: &dyn Fn(&str) -> bool| {
        sample.iter().filter(|line| test(line)).count() as f64 / sample.len().max(1) as f64
    };
    let share = |sign: &Regex| share_of(&|line| sign.is_match(line.as_bytes()));
    let is_diff = lines.iter().take(200).any(|line| line.starts_with("@@ -"))
        && share_of(&|line| line.starts_with([' ', '+', '-', '@'])) > 0.6;
    let ends_as_report = || lines.iter().rev().take(30).filter(|line| REPORT.is_match(line.as_bytes())).count() > 1;
    match () {
        () if is_diff => OutputKind::ToBeRead,
        () if share(&REPORT) > 0.03 || ends_as_report() => OutputKind::Report,
        () if sample.iter().collect::<HashSet<_>>().len() * 10 < sample.len() => OutputKind::Unknown,
        () if share(&HIT) > 0.8 || share(&ITEM) > 0.9 || share(&CODE) > 0.55 => OutputKind::ToBeRead,
        () => OutputKind::Unknown,
    }
}
