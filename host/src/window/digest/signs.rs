//! What single lines look like.

use std::sync::LazyLock;

use regex::bytes::Regex;

fn compiled(pattern: &str) -> Regex {
    Regex::new(&format!("(?m-u){pattern}")).expect("the pattern is a constant, and tested")
}

/// Generous: a false alarm costs a line, and a miss costs a failure.
pub static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    compiled(concat!(
        r"(?i:\b(?:err(?:ors?)?|fail(?:s|ed|ing|ures?)?|fatal|panic(?:ked)?|exception|traceback|critical|severe|denied|refused|",
        r"abort(?:ed|ing)?|killed|crash(?:ed)?|timed out|deadlock|cannot|can't|could ?n[o']t|unable to|not found|no such|",
        r"no matching|not ok|undefined reference|segmentation fault|out of memory|caused by|conflict|unhandled|mismatch)\b)",
        r"|[a-z](?:Error|Exception)\b|^E {2,}|^ *(?:✗|✕|✘|×|●|❌) |^ {0,8}[0-9]{1,3}\) |\*\*\* ",
    ))
});

pub static WARNING: LazyLock<Regex> = LazyLock::new(|| compiled(r"(?i:\bwarn(?:ing)?\b|\bdeprecat)|[a-z]Warning\b"));

/// Lines that only a program's report has, and source code hardly ever.
pub static REPORT: LazyLock<Regex> = LazyLock::new(|| {
    compiled(concat!(
        r"^(?:FAILED|FAIL\b|ERROR\b|E {3}|(?:error|warning)(?:\[|:)|Traceback \(|npm (?:ERR|error|warn)|=== RUN|(?:not )?ok [0-9])",
        r"|^\s+at \S.*[0-9]\)?$|^\s+File \x22.*\x22, line [0-9]|^\s*--- (?:FAIL|PASS)|\.\.\. (?:ok|FAIL(?:ED)?|ERROR)$|^\s*(?:✓|✔|✕|✗|●) ",
        r"|^\S+?[:(][0-9]+(?:[:,][0-9]+)?\)?:? (?:- )?(?:fatal error|error|warning|note|[A-Z]{1,3}[0-9]{3,4})\b|\S (?:PASSED|FAILED)\b",
        r"|^\s+[0-9]+:[0-9]+ +(?:error|warning) |^\W{0,2}(?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T ]|[A-Z][a-z]{2} +[0-9]{1,2} )?[0-9]{2}:[0-9]{2}:[0-9]{2}",
        r"|^\[(?:INFO|WARN(?:ING)?|ERROR|DEBUG)\]",
    ))
});

pub static CODE: LazyLock<Regex> = LazyLock::new(|| {
    compiled(concat!(
        r"^(?: *[0-9]+\t)?\s*(?:(?:def|class|fn|func|function|pub|let|const|var|import|from|use|package|return|if|elif|else|for|while|",
        r"case|end|fi|done|try|raise|assert|export|public|private|static|type|struct|local|echo)\b|//|/\*|\*|#|--|<[/!a-zA-Z]|@\w|",
        r"\x22{3}|[\w.\[\]]+ [-+*:]?= |[A-Z_]+=|(?:- )?[\w.\x22-]+:(?: \S+)?$|- )|(?:[{}(\[;,:\\]|\S\([^ ].*\)|\(\)|^\s*[\])]+)$",
    ))
});

/// `path:12:text`, `path:text`, or `12:text`.
pub static HIT: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"^(?:[^\s:]*[a-zA-Z][^\s:]*[:-][0-9]+[:-]|[^\s:]+\.\w{1,8}:|[0-9]+:|[0-9]+-\D|--$)"));

/// One or two words; or a line of `ls -l`, `tree`, `git log --oneline`, `env` or `git status`.
pub static ITEM: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r"^(?:\s*\S+(?:\s+\S+)?$|[-dlcbps][-rwxsStT]{9}|(?:│|├|└|\s)*(?:├|└)|[*|\\/ ]*[0-9a-f]{7,40} |[A-Z_]\w*=|\S+ +\| +[0-9]+ [-+]*$)",
    )
});

/// A test that passed, whatever its name says.
pub fn is_success(line: &str) -> bool {
    let line = line.trim();
    ["✓", "✔", "√", "--- PASS", "=== RUN", "ok ", "ok\t", "PASS ", "# Subtest:"]
        .iter()
        .any(|start| line.starts_with(start))
        || [" ok", " PASSED", " passed"]
            .iter()
            .any(|end| line.strip_suffix(end).is_some_and(|rest| rest.ends_with("...")))
        || line.ends_with([']', 'D']) && line.contains(" PASSED")
}

/// A line of dashes or the like, which says nothing.
pub fn is_rule(line: &str) -> bool {
    line.len() > 16 && line.bytes().all(|byte| byte == line.as_bytes()[0])
}

pub fn is_indented(line: &str) -> bool {
    line.starts_with([' ', '\t']) || line.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(" |")
}
