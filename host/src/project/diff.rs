//! Changes to a file, for people to read.

use std::time::Duration;

use similar::TextDiff;

const MAX_BYTES: usize = 256 * 1024;

/// The hunks of a unified diff.
pub fn diff(before: &str, after: &str) -> String {
    // Past the deadline the diff is still right, only not the shortest.
    let changes = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(before, after);
    let mut hunks = changes.unified_diff().context_radius(3).missing_newline_hint(false).to_string();
    if hunks.len() > MAX_BYTES {
        let omitted = hunks.split_off(hunks.floor_char_boundary(MAX_BYTES));
        hunks += &format!("\n… {} more bytes of changes\n", omitted.len());
    }
    hunks
}

/// How many lines a diff adds and removes.
pub fn count_changes(diff: &str) -> (usize, usize) {
    let starting = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
    (starting('+'), starting('-'))
}
