//! Finds the secrets that show by their shape alone, wherever they stand: services' tokens, private keys and passwords
//! in URLs. This covers what no file on disk tells us of, such as a key in git's history.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::connection_strings;
use crate::values::is_ordinary;

/// How each kind of token starts, and the fewest characters that follow.
const TOKENS: [(&str, usize); 32] = [
    ("sk-", 20),
    ("sk_live_", 16),
    ("sk_test_", 16),
    ("rk_live_", 16),
    ("whsec_", 20),
    ("ghp_", 30),
    ("gho_", 30),
    ("ghs_", 30),
    ("ghu_", 30),
    ("ghr_", 30),
    ("github_pat_", 30),
    ("glpat-", 20),
    ("xoxb-", 20),
    ("xoxp-", 20),
    ("xapp-", 20),
    ("AKIA", 16),
    ("ASIA", 16),
    ("AIza", 35),
    ("GOCSPX-", 20),
    ("AQ.", 40),
    ("ya29.", 40),
    ("ABSK", 60),
    ("bedrock-api-key-", 40),
    ("xai-", 60),
    ("npm_", 36),
    ("pypi-", 50),
    ("hf_", 34),
    ("gsk_", 40),
    ("dop_v1_", 60),
    ("shpat_", 32),
    ("SG.", 60),
    ("eyJ", 60),
];
const URL_MARK: &str = "://";
const KEY_MARK: &str = "PRIVATE KEY";
const MAX_TOKEN_BYTES: usize = 4096;
const MAX_KEY_BYTES: usize = 16 * 1024;
/// A key's lines have 64 characters or more, except for the last.
const KEY_LINE_BYTES: usize = 40;
const LAST_KEY_LINE_BYTES: usize = 12;

static MARKS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let marks = TOKENS.iter().map(|(start, _)| *start).chain([URL_MARK, KEY_MARK]);
    AhoCorasick::builder().match_kind(aho_corasick::MatchKind::LeftmostFirst).build(marks).ok()
});

/// Where each secret stands. None spans lines.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    let mut lines_of_keys = Vec::new();
    let mut keys_end = 0;
    for mark in MARKS.iter().flat_map(|marks| marks.find_iter(text)) {
        if found.last().is_some_and(|last| mark.start() < last.end) {
            continue;
        }
        match TOKENS.get(mark.pattern().as_usize()) {
            Some(&(_, shortest)) => found.extend(token(text, mark.range(), shortest)),
            None if &text[mark.range()] == URL_MARK => {
                let password = connection_strings::in_url_login(text, mark.end());
                found.extend(password.filter(|range| is_real_password(&text[range.clone()])));
            }
            None if mark.start() >= keys_end && is_start_of_key(text, mark.start()) => {
                let rest = &text[mark.end()..text.floor_char_boundary(mark.end() + MAX_KEY_BYTES)];
                keys_end = mark.end() + rest.find("-----END").unwrap_or(rest.len());
                lines_of_keys.extend(key_lines(text, mark.end()..keys_end));
            }
            None => {}
        }
    }
    found.extend(lines_of_keys);
    found
}

/// Whether a line has a run of base64 as long as those in a private key.
pub fn may_be_part_of_key(line: &str) -> bool {
    line.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c)).any(|run| run.len() >= 60)
}

/// Whether a value starts as a token or a key does, however short it is.
pub fn starts_like_secret(value: &str) -> bool {
    value.starts_with("-----BEGIN") || TOKENS.iter().any(|(start, _)| value.starts_with(start))
}

/// Source code builds URLs from variables, and documents give made-up ones.
fn is_real_password(text: &str) -> bool {
    text.len() > 2 && !is_ordinary(text) && !text.starts_with('$') && !text.contains(['{', '\\', '(', '['])
}

fn token(text: &str, mark: Range<usize>, shortest: usize) -> Option<Range<usize>> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let bytes = text.as_bytes();
    let follows_escape = text[..mark.start].ends_with("\\n");
    // A diff puts a dash before a line.
    if mark.start > 0 && is_part(&bytes[mark.start - 1]) && bytes[mark.start - 1] != b'-' && !follows_escape {
        return None;
    }
    let start = &text[mark.clone()];
    let has_dots = matches!(start, "eyJ" | "SG.");
    let rest = bytes[mark.end..].iter().take(MAX_TOKEN_BYTES);
    let length = rest.take_while(|byte| is_part(byte) || has_dots && **byte == b'.').count();
    let body = text[mark.end..mark.end + length].trim_end_matches('.');
    // Names in code, such as `npm_config_cache` or `sk-folding-cube-2`, are made of short words.
    let has_long_run = body.split(['_', '-']).any(|run| run.len() >= 12);
    let is_mixed = body.contains(|c: char| c.is_ascii_digit())
        || body.contains(|c: char| c.is_ascii_uppercase()) && body.contains(|c: char| c.is_ascii_lowercase());
    let has_right_form = match start {
        "eyJ" => body.contains(".eyJ"),
        "AKIA" | "ASIA" => {
            body.len() == shortest && !body.contains(|c: char| !c.is_ascii_uppercase() && !c.is_ascii_digit())
        }
        _ => is_mixed,
    };
    (body.len() >= shortest && has_long_run && has_right_form).then(|| mark.start..mark.end + body.len())
}

fn is_start_of_key(text: &str, mark: usize) -> bool {
    text[text.floor_char_boundary(mark.saturating_sub("-----BEGIN ENCRYPTED ".len()))..mark].contains("BEGIN ")
}

/// The runs of base64 in a key's body, whatever stands between them: line numbers, a diff's signs or `\n`.
fn key_lines(text: &str, body: Range<usize>) -> Vec<Range<usize>> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let bytes = &text.as_bytes()[..body.end];
    let is_closed = text[body.end..].starts_with("-----END");
    let mut lines = Vec::new();
    let mut at = body.start;
    while at < body.end {
        let length = bytes[at..].iter().take_while(|byte| is_base64(byte)).count();
        let run = &text[at..at + length];
        let is_more_than_letters = run.contains(|c: char| c.is_ascii_digit() || c == '+' || c == '/');
        let is_full_line = length >= KEY_LINE_BYTES && (is_closed || is_more_than_letters);
        let is_last_line = length >= LAST_KEY_LINE_BYTES && is_closed && !lines.is_empty();
        if is_full_line || is_last_line {
            lines.push(at..at + length);
        }
        at += length;
        // The letter of an escape is no part of the next run.
        at += if bytes.get(at) == Some(&b'\\') { 2 } else { 1 };
        at = text.ceil_char_boundary(at);
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found_in(text: &str) -> Vec<&str> {
        find(text).into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn tokens_and_url_passwords_are_found() {
        let random = "q8Zr3LmV0aT7xK2pW9dYq8Zr3LmV0aT7xK2p";
        for start in ["sk-ant-api03-", "ghp_", "sk_live_", "npm_", "glpat-", "eyJhbGciOiJIUzI1NiJ9xxxxxxxx.eyJ"] {
            let token = format!("{start}{random}");
            assert_eq!(found_in(&format!("-{token}. Then \"{token}\"")), [&token, &token]);
        }
        let after_header = format!("\"-----BEGIN {KEY_MARK}\" x://u:tr0ub4dor@h {}", "9f3a".repeat(10));
        assert!(found_in(&after_header).contains(&"tr0ub4dor"));
        assert_eq!(found_in("origin\thttps://me:tr0ub4dor@a.example/app (push)"), ["tr0ub4dor"]);
    }

    #[test]
    fn a_private_key_is_found_line_by_line_in_any_framing() {
        let line = "q8Zr3LmV0aT7xK2p".repeat(4);
        let last = "W9dYq8Zr3LmV0a==";
        for gap in ["\n", "\\n", "\r\n-", "\n12\t"] {
            let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA {KEY_MARK}-----"));
            assert_eq!(found_in(&[&begin, &line, &line, last, &end, &line].join(gap)), [&line, &line, last]);
        }
    }

    #[test]
    fn code_that_resembles_a_secret_is_left_alone() {
        for text in [
            "class=\"sk-folding-cube-with-a-long-name-2\" task-0123456789abcdefghijklmnop",
            "npm_config_registry_with_a_long_name_that_goes_on_2",
            "postgres://user:password@localhost mysql://${user}:${pass}@db redis://:%s@a http://a:{b}@c",
            "sourceMappingURL=data:application/json;base64,eyJ2ZXJzaW9uIjozLCJmaWxlIjoiYS5qcyIsInNvdXJjZXMiOlsiYS50cyJdLCJuYW1lcyI6W119",
            "if text.starts_with(\"-----BEGIN PRIVATE KEY-----\") { AbstractSingletonProxyFactoryBeanConfiguration }",
            "https://registry.example/@scope/name https://a.example:8080/b@2",
        ] {
            assert_eq!(found_in(text), [""; 0]);
        }
    }
}
