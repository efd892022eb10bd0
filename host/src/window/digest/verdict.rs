//! Picks the one line of an output that says how a command went.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::signs::{is_failure, is_indented};

/// A program sums up within this many lines of its end.
const REACH: usize = 40;

static VERDICT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?-u)\b[0-9]+ (?:passed|failed|passing|failing|errors?|problems?|packages?|files? changed)\b",
        r"|^(?:OK|FAILED)\b|^BUILD (?:SUCCESS|FAIL)|^Finished |^Successfully ",
    );
    Regex::new(pattern).expect("the pattern is a constant, and tested")
});

/// A summary with counts, or else the first complaint of a command that has failed.
pub fn telling_line(output: &str, has_failed: bool) -> Option<&str> {
    let ending = output.lines().rev().take(REACH).map(|line| line.trim().trim_matches(['=', ' ']));
    // A part that had nothing to do says nothing, and neither does one that passed if another failed.
    let mut verdicts = ending.filter(|line| VERDICT.is_match(line.as_bytes()) && !line.starts_with('['));
    if !has_failed {
        return verdicts.find(|line| !line.contains(" 0 passed"));
    }
    let is_complaint = |line: &&str| !is_indented(line) && !line.starts_with("Traceback") && is_failure(line);
    verdicts.find(|line| is_failure(line)).or_else(|| output.lines().find(is_complaint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_that_says_most_is_chosen() {
        let cases = [
            ("...\n=== 3 passed in 0.1s ===\nCoverage written", false, Some("3 passed in 0.1s")),
            (
                "test result: ok. 7 passed\ntest result: ok. 0 passed; 0 failed",
                false,
                Some("test result: ok. 7 passed"),
            ),
            ("Tests: 1 failed, 4 passed\nTime: 2 s\nRan all test suites.", true, Some("Tests: 1 failed, 4 passed")),
            ("a.c:3: error: no x\n  3 | x\nmake: *** [all] Error 1", true, Some("a.c:3: error: no x")),
            ("Traceback (most recent call last):\n  raise KeyError\nKeyError: 'a'", true, Some("KeyError: 'a'")),
            ("a.txt\nerrors.txt\nz.txt", false, None),
        ];
        for (output, has_failed, expected) in cases {
            assert_eq!(telling_line(output, has_failed), expected, "{output}");
        }
    }
}
