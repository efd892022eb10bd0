//! Small shapings of text that several layers need.

use std::borrow::Cow;

use context_language::{Message, message};

/// Makes text safe to print: whatever a terminal would act on is replaced by a visible sign.
pub fn printable(text: &str) -> Cow<'_, str> {
    // The bidirectional overrides can make a command read as another.
    let acts = |c: char| {
        c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(acts) {
        return text.into();
    }
    let sign = |c: char| char::from_u32(0x2400 + c as u32).filter(|_| c < ' ').unwrap_or(char::REPLACEMENT_CHARACTER);
    text.replace("\r\n", "\n").chars().map(|c| if acts(c) { sign(c) } else { c }).collect()
}

/// The start of `text`, with an ellipsis if it had more than `characters`.
pub fn shorten(text: &str, characters: usize) -> Cow<'_, str> {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// "1 line", "2 lines".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "950", "12.3k", "1.05M".
pub fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..100_000 => format!("{}k", (count / 100) as f64 / 10.0),
        100_000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{}M", (count / 10_000) as f64 / 100.0),
    }
}

/// Small sums keep enough digits to show that they are not nothing.
pub fn dollars(cost: Option<f64>) -> Message {
    match cost {
        Some(cost) if cost > 0.0 && cost < 0.01 => format!("${cost:.4}").into(),
        Some(cost) => format!("${cost:.2}").into(),
        None => message!("unknown"),
    }
}

/// "5 min", "3 h", "12 days".
pub fn span(minutes: i64) -> Message {
    match minutes {
        ..120 => message!("{minutes} min"),
        120..2880 => message!("{} h", minutes / 60),
        _ => message!("{} days", minutes / 1440),
    }
}

pub fn age(time: jiff::Timestamp) -> Message {
    match jiff::Timestamp::now().duration_since(time).as_mins() {
        ..1 => message!("just now"),
        minutes => message!("{} ago", span(minutes)),
    }
}

/// The filled and the empty cells of a bar.
pub fn bar(share: f64, cells: usize) -> [String; 2] {
    let filled = (share.clamp(0.0, 1.0) * cells as f64).round() as usize;
    ["▰".repeat(filled), "▱".repeat(cells - filled)]
}

/// One character for each share, as high as that share is.
pub fn sparkline(shares: &[f64]) -> String {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    shares.iter().map(|share| LEVELS[(share.clamp(0.0, 1.0) * 7.0).round() as usize]).collect()
}

/// Whether a word, in lower case, is too common in English or Spanish to say what a search is for.
pub fn is_filler(word: &str) -> bool {
    const FILLERS: &str = "a an and are as at be by can do does for from has have how i if in is it its me my not of on or our \
        that the then this to use was we what when where which who why will with you your con de del el en es la las los para por que un una y";
    FILLERS.split_whitespace().any(|filler| filler == word)
}

/// "950 B", "12.3 kB", "1.05 MB".
pub fn size(bytes: u64) -> String {
    if bytes >= 1_000_000_000 {
        return format!("{} GB", (bytes / 10_000_000) as f64 / 100.0);
    }
    let short = tokens(bytes);
    let (number, prefix) = short.split_at(short.trim_end_matches(['k', 'M']).len());
    format!("{number} {prefix}B")
}

/// The number of the line that holds a byte.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

pub fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() + usize::from(!text.is_empty() && !text.ends_with('\n'))
}

/// Splits as a shell would, unless the line is prose whose apostrophes open no quotation.
pub fn words(line: &str) -> Vec<String> {
    shlex::split(&keeping_separators(line, std::path::MAIN_SEPARATOR))
        .unwrap_or_else(|| line.split_whitespace().map(Into::into).collect())
}

/// Where a backslash separates folders, it is doubled so that it escapes nothing.
fn keeping_separators(line: &str, separator: char) -> String {
    let mut kept = String::new();
    let mut quote = None;
    for c in line.chars() {
        if matches!(c, '\'' | '"') && quote.is_none_or(|open| open == c) {
            quote = quote.xor(Some(c));
        }
        if c == '\\' && c == separator && quote != Some('\'') {
            kept.push(c);
        }
        kept.push(c);
    }
    kept
}

/// A permission rule as a refusal quotes it. A rule may hold a whole script.
pub fn quoted_rule(rule: &str) -> String {
    const LONGEST: usize = 200;
    shorten(rule, LONGEST).into()
}

/// How many of the first lines fit in `room` bytes, with a line end after each.
pub fn fitting_lines(lines: impl Iterator<Item = impl AsRef<str>>, room: usize) -> usize {
    let mut count = 0;
    let mut used = 0;
    for line in lines {
        used += line.as_ref().len() + 1;
        if used > room {
            break;
        }
        count += 1;
    }
    count
}

/// Inserts a line end at each of these offsets, which are in order. A large text is changed where it lies, as a copy
/// would double the memory that it takes.
pub fn with_line_breaks(text: String, offsets: &[usize]) -> String {
    if offsets.is_empty() {
        return text;
    }
    let mut bytes = text.into_bytes();
    let mut end = bytes.len();
    bytes.resize(end + offsets.len(), 0);
    for (earlier_breaks, &start) in offsets.iter().enumerate().rev() {
        bytes.copy_within(start..end, start + earlier_breaks + 1);
        bytes[start + earlier_breaks] = b'\n';
        end = start;
    }
    String::from_utf8_lossy_owned(bytes)
}
