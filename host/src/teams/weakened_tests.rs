//! Notices a change that deletes or skips tests, as that is the easiest way to make a check pass.

use std::path::Path;
use std::sync::LazyLock;

use context_language::{Message, counted, message};
use regex::bytes::Regex;

use crate::conversation::text::count;
use crate::project::Project;
use crate::project::worktrees::WorktreeChange;

fn compiled(pattern: &str) -> Regex {
    Regex::new(&format!("(?m-u){pattern}")).expect("the pattern is a constant, and tested")
}

static TEST_PATH: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"(?:^|[/_.-])(?:[tT]ests?|[sS]pecs?|e2e)(?:[/_.-]|$)|[a-z](?:Tests?|Spec)\."));

static TEST: LazyLock<Regex> = LazyLock::new(|| {
    compiled(concat!(
        r"\bdef test|\bfunc Test|\bfunction test|#\[(?:\w+::)?test\b|@Test\b|\[(?:Fact|Theory|Test|TestMethod)\b|\bTEST(?:_\w+)?\(",
        r#"|^\s*(?:x?it|x?test)(?:\.\w+)*(?:\(| ["'])"#,
    ))
});

static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r"\.(?:skip|Skip|skipTest|skipIf|skipif|xfail|only|todo)\b|#\[ignore\b|@(?:Disabled|Ignore|skip)\b|\bx(?:it|describe|test)\(",
    )
});

static ASSERTION: LazyLock<Regex> = LazyLock::new(|| compiled(r"\b(?i:assert|expect)|\bt\.(?:Error|Fatal)"));

/// What one file has lost, in a phrase.
fn loss(path: &Path, before: Option<&[u8]>, after: Option<&[u8]>) -> Option<String> {
    let before = before?;
    let is_test_file = TEST_PATH.is_match(&crate::sys::path_bytes(path));
    let counts = |pattern: &Regex| [before, after.unwrap_or_default()].map(|text| pattern.find_iter(text).count());
    let [tests_before, tests_after] = counts(&TEST);
    let [skips_before, skips_after] = counts(&SKIP);
    let [assertions_before, assertions_after] = counts(&ASSERTION);
    let path = path.display();
    if after.is_none() && (is_test_file || tests_before > 0) {
        Some(format!("deletes {path}"))
    } else if tests_after < tests_before {
        Some(format!("removes {} from {path}", count(tests_before - tests_after, "test")))
    } else if tests_before > 0 && skips_after > skips_before {
        Some(format!("skips tests in {path}"))
    } else if is_test_file && assertions_after < assertions_before {
        Some(format!("removes {} from {path}", count(assertions_before - assertions_after, "assertion")))
    } else {
        None
    }
}

/// The store and the reviewer have a loss in English, so this reads it back for a person.
pub fn translatable(loss: &str) -> Option<Message> {
    if let Some(path) = loss.strip_prefix("deletes ") {
        return Some(message!("deletes {path}"));
    }
    if let Some(path) = loss.strip_prefix("skips tests in ") {
        return Some(message!("skips tests in {path}"));
    }
    let (amount, path) = loss.strip_prefix("removes ")?.split_once(" from ")?;
    let (number, noun) = amount.split_once(' ')?;
    let number = number.parse().ok()?;
    let amount = if noun.starts_with("test") { counted(number, "test") } else { counted(number, "assertion") };
    Some(message!("removes {amount} from {path}"))
}

/// A phrase for each file that has lost tests. One that has only moved has lost none.
pub fn find(changes: &[WorktreeChange], project: &Project) -> Vec<String> {
    let has_moved = |change: &&WorktreeChange| {
        change.after.is_none() && changes.iter().any(|other| other.before.is_none() && other.after == change.before)
    };
    let loss_of = |change: &WorktreeChange| {
        loss(change.path.strip_prefix(project.top()).ok()?, change.before.as_deref(), change.after.as_deref())
    };
    changes.iter().filter(|change| !has_moved(change)).filter_map(loss_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_skipped_or_emptied_test_is_noticed_and_other_changes_are_not() {
        let python = "def test_a():\n    assert a()\ndef test_b():\n    assert b()\n";
        for (path, before, after, expected) in [
            ("tests/run.sh", "exit 1", None, Some("deletes tests/run.sh")),
            ("test_a.py", python, Some("def test_a():\n    assert a()\n"), Some("removes 1 test from test_a.py")),
            (
                "test_a.py",
                python,
                Some(&*python.replace("assert b()", "pass")),
                Some("removes 1 assertion from test_a.py"),
            ),
            ("a.test.js", "it('a', f)", Some("it.skip('a', f)"), Some("skips tests in a.test.js")),
            ("src/lib.rs", "#[test]\nfn a() {}", Some("fn a() {}"), Some("removes 1 test from src/lib.rs")),
            ("test_a.py", python, Some(&*python.replace("b()", "c()")), None),
            ("src/latest.rs", "assert!(a); b.expect()", Some("items.skip(1)"), None),
            ("src/contest.py", "x = 1", None, None),
        ] {
            let found = loss(path.as_ref(), Some(before.as_bytes()), after.map(str::as_bytes));
            assert_eq!(found.as_deref(), expected, "{path}");
            assert_eq!(expected.and_then(translatable).as_ref().map(Message::english), expected);
        }
    }
}
