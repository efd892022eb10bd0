//! Changes to a file, for people to read.

use std::time::Duration;

use similar::TextDiff;

const MAX_BYTES: usize = 256 * 1024;

/// The hunks of a unified diff, cut short if they are very long.
pub fn diff(before: &str, after: &str) -> String {
    let mut hunks = whole_diff(before, after);
    if hunks.len() > MAX_BYTES {
        let omitted = hunks.split_off(hunks.floor_char_boundary(MAX_BYTES));
        hunks += &format!("\n… {} more bytes of changes\n", omitted.len());
    }
    hunks
}

pub fn whole_diff(before: &str, after: &str) -> String {
    // Past the deadline the diff is still right, only not the shortest.
    let changes = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(before, after);
    changes.unified_diff().context_radius(3).missing_newline_hint(false).to_string()
}

/// How many lines a diff adds and removes.
pub fn count_changes(diff: &str) -> (usize, usize) {
    let starting = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
    (starting('+'), starting('-'))
}

/// The first lines of the old text and of the new one that a hunk's header names.
pub fn hunk_start(header: &str) -> (usize, usize) {
    let start = |sign| header.split_once(sign)?.1.split([',', ' ']).next()?.parse().ok();
    (start('-').unwrap_or(0), start('+').unwrap_or(0))
}

/// Cuts hunks after so many lines, not counting headers. The rest gets a header that tells where it begins.
pub fn split_hunks(hunks: &str, most_lines: usize) -> (&str, Option<String>) {
    let mut position = 0;
    let mut taken = 0;
    let mut old = 0;
    let mut new = 0;
    for line in hunks.split_inclusive('\n') {
        let is_header = line.starts_with('@');
        if taken == most_lines {
            let (shown, rest) = hunks.split_at(position);
            return (shown, Some(if is_header { rest.into() } else { format!("@@ -{old} +{new} @@\n{rest}") }));
        }
        if is_header {
            (old, new) = hunk_start(line);
        } else {
            old += usize::from(!line.starts_with('+'));
            new += usize::from(!line.starts_with('-'));
            taken += 1;
        }
        position += line.len();
    }
    (hunks, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_a_cut_diff_keeps_its_line_numbers() {
        let hunks = "@@ -4,2 +4,3 @@\n a\n-b\n+c\n+d\n@@ -20 +21 @@\n-e\n";
        let cases = [
            (1, "@@ -4,2 +4,3 @@\n a\n", Some("@@ -5 +5 @@\n-b\n+c\n+d\n@@ -20 +21 @@\n-e\n")),
            (3, "@@ -4,2 +4,3 @@\n a\n-b\n+c\n", Some("@@ -6 +6 @@\n+d\n@@ -20 +21 @@\n-e\n")),
            (4, "@@ -4,2 +4,3 @@\n a\n-b\n+c\n+d\n", Some("@@ -20 +21 @@\n-e\n")),
            (5, hunks, None),
        ];
        for (lines, shown, rest) in cases {
            assert_eq!(split_hunks(hunks, lines), (shown, rest.map(String::from)));
        }
    }
}
