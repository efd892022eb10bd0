//! What single lines look like.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Only this much of a line is searched for a place or a name.
const SEARCHED_BYTES: usize = 1000;

fn compiled(pattern: &str) -> Regex {
    Regex::new(&format!("(?m-u){pattern}")).expect("the pattern is a constant, and tested")
}

/// Generous: a false alarm costs a line, and a miss costs a failure.
pub static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    compiled(concat!(
        r"(?i:\b(?:err(?:ors?)?|fail(?:s|ed|ing|ures?)?|fatal|panic(?:ked)?|exception|traceback|critical|severe|denied|refused|",
        r"abort(?:ed|ing)?|killed|crash(?:ed)?|timed out|deadlock|cannot|can't|could ?n[o']t|unable to|not found|no such|",
        r"no matching|not ok|undefined reference|segmentation fault|out of memory|caused by|conflict|unhandled|mismatch)\b)",
        r"|[a-z](?:Error|Exception)\b|^E {2,}|^ *(?:✗|✕|✖|✘|×|●|❌) |^ {0,8}[0-9]{1,3}\) |\*\*\* ",
        // A linter names its complaint by a code.
        r"|^(?:\S+:[0-9]+: )?[A-Z]{1,4}[0-9]{3,4}:? ",
    ))
});

pub static WARNING: LazyLock<Regex> = LazyLock::new(|| compiled(r"(?i:\bwarn(?:ing)?\b|\bdeprecat)|[a-z]Warning\b"));

/// Lines that only a program's report has, and source code hardly ever.
pub static REPORT: LazyLock<Regex> = LazyLock::new(|| {
    compiled(concat!(
        r"^(?:FAILED|FAIL\b|ERROR\b|E {3}|(?:error|warning)(?:\[|:)|Traceback \(|npm (?:ERR|error|warn)|=== RUN|(?:not )?ok [0-9])",
        r"|^\s+at \S.*[0-9]\)?$|^\s+File \x22.*\x22, line [0-9]|^\s*--- (?:FAIL|PASS)|\.\.\. (?:ok|FAIL(?:ED)?|ERROR)$|^\s*(?:✓|✔|✕|✗|●) ",
        r"|^\S+?[:(][0-9]+(?:[:,][0-9]+)?\)?:? (?:- )?(?:fatal error|error|warning|note|[A-Z]{1,3}[0-9]{3,4})\b|\S (?:PASSED|FAILED)\b",
        r"|^\s+[0-9]+:[0-9]+ +(?:error|warning) |^\[(?:INFO|WARN(?:ING)?|ERROR|DEBUG)\]",
        r"|[0-9]{2}:[0-9]{2}:[0-9]{2}.{0,40}\b(?:INFO|WARN(?:ING)?|ERROR)\b",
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

/// A count of failures that is not zero.
static SOME_FAILED: LazyLock<Regex> = LazyLock::new(|| {
    compiled(r"(?i)\b[1-9][0-9]* (?:failed|failing|failures?|errors?)\b|\b(?:failed|failures?|errors?) ?[=:] ?[1-9]")
});

/// Where a word of failure reports none: a count of zero, an empty field, a path or a flag.
static NO_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    compiled(concat!(
        r"(?i)\b(?:0|no|without) (?:fail\w*|errors?)\b|\b(?:fail\w*|err(?:ors?)?)\x22? ?[=: ] ?(?:0|null|nil|none|false|\x22\x22)(?:[\s,;)}\]]|$)",
        r"|[\w.@-]*/[\w./@-]+|\b[\w-]+\.(?-i:[a-z]{1,4})\b|(?:^|\s)--?[a-z][\w=-]+",
    ))
});

/// A line of source that a compiler quotes, or a frame of a stack.
static QUOTED_SOURCE: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"^[ >]*[0-9]* \|(?: |$)|^\s+at \S.*[0-9]\)?$|^\s+File \x22.*\x22, line [0-9]"));

static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    compiled(concat!(
        r"[^\s:(\[\x22'=]+\.[a-zA-Z]\w{0,7}(?::[0-9]+(?::[0-9]+)?|\([0-9]+,[0-9]+\)|:\[[0-9]+,[0-9]+\])",
        r"|(?:\x22[^\x22]+\x22,|[\w./-]+[./]\w+,?) line [0-9]+",
    ))
});

/// Some linters print a file's name once, and only positions under it.
static BARE_POSITION: LazyLock<Regex> = LazyLock::new(|| compiled(r"^ +([0-9]+:[0-9]+)  "));

/// The words beside the underline that a compiler draws.
static LABEL: LazyLock<Regex> = LazyLock::new(|| compiled(r"^[ |_-]*\^+[~^-]* +(\S.*)"));

static QUOTATION: LazyLock<Regex> = LazyLock::new(|| compiled(r"`[^`]*`|\B'[^']*'\B|‘.*?’"));

static CLOCK: LazyLock<Regex> = LazyLock::new(|| compiled(r"[0-9]{2}:[0-9]{2}:[0-9]{2}"));

fn searched(line: &str) -> &[u8] {
    &line.as_bytes()[..line.len().min(SEARCHED_BYTES)]
}

/// A test that passed, whatever its name says.
pub fn is_success(line: &str) -> bool {
    let line = line.trim();
    // A runner may put its progress or the time after the verdict.
    let verdict =
        line.strip_suffix("%]").and_then(|rest| rest.rsplit_once('[')).map_or(line, |(rest, _)| rest.trim_end());
    let starts = ["✓", "✔", "√", "--- PASS", "=== RUN", "ok ", "ok\t", "PASS ", "# Subtest:"];
    let ends = ["... ok", "... passed", " PASSED"];
    let has_verdict =
        starts.iter().any(|start| line.starts_with(start)) || ends.iter().any(|end| verdict.ends_with(end));
    has_verdict && !line.contains("FAILED") && !SOME_FAILED.is_match(searched(line))
}

pub fn is_failure(line: &str) -> bool {
    let bytes = line.as_bytes();
    if !FAILURE.is_match(bytes) || is_success(line) || QUOTED_SOURCE.is_match(searched(line)) {
        return false;
    }
    // The sign of a linter's code includes the path before it, which a mere name must stand in for.
    SOME_FAILED.is_match(bytes) || FAILURE.is_match(&NO_FAILURE.replace_all(bytes, b"_"))
}

pub fn has_clock(line: &str) -> bool {
    CLOCK.is_match(searched(line))
}

/// The first place in a file that a line names.
pub fn place(line: &str) -> Option<&str> {
    line.get(PLACE.find(searched(line))?.range())
}

pub fn bare_position(line: &str) -> Option<&str> {
    line.get(BARE_POSITION.captures(searched(line))?.get(1)?.range())
}

pub fn label(line: &str) -> Option<&str> {
    line.get(LABEL.captures(line.as_bytes())?.get(1)?.range())
}

pub fn file_of(place: &str) -> &str {
    place.split([':', '(', ',', ' ']).next().unwrap_or(place)
}

pub fn without_place(line: &str) -> Cow<'_, str> {
    match bare_position(line).or_else(|| place(line)) {
        Some(place) => line.replacen(place, "", 1).trim().to_owned().into(),
        None => line.trim().into(),
    }
}

/// What is left of a finding without its place and the names that it quotes.
pub fn without_names(line: &str) -> String {
    let line = without_place(&line[..line.floor_char_boundary(SEARCHED_BYTES)]);
    String::from_utf8_lossy(&QUOTATION.replace_all(line.as_bytes(), b"_")).into_owned()
}

/// A line of dashes or the like, which says nothing.
pub fn is_rule(line: &str) -> bool {
    line.len() > 16 && line.bytes().all(|byte| byte == line.as_bytes()[0])
}

pub fn is_indented(line: &str) -> bool {
    line.starts_with([' ', '\t']) || line.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(" |")
}
