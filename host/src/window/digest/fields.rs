//! Splits a line into fields, and a field into its shape and its numbers.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// The last of this many fields is all the rest of its line.
pub const MOST_FIELDS: usize = 64;

/// A number whose thousands or decimals a comma marks, with any currency and unit.
static WITH_COMMAS: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"[0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]+)?|(?:[0-9]{1,3}(?:\.[0-9]{3})+|[0-9]+),[0-9]{1,2}";
    Regex::new(&format!(r#"(?-u)^([-$]?(?:{number})[a-zA-Z%]{{0,3}})(?:[\s;|"]|$)"#))
        .expect("the pattern is a constant, and tested")
});

/// The places of a line's fields.
pub fn split(line: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = line.as_bytes();
    let is_separator = |byte: u8| byte <= b' ' || b",;|\"()[]{}".contains(&byte);
    let mut end = 0;
    (1..=MOST_FIELDS).map_while(move |number| {
        let start = end + bytes[end..].iter().position(|&byte| !is_separator(byte))?;
        end = if number == MOST_FIELDS { bytes.len() } else { start + 1 };
        // Some languages have no spaces, so there a number starts a field.
        let is_boundary =
            |at: usize| is_separator(bytes[at]) || bytes[at].is_ascii_digit() && !bytes[at - 1].is_ascii();
        while end < bytes.len() && !is_boundary(end) {
            end += 1;
        }
        if bytes.get(end) == Some(&b',') && bytes[end - 1].is_ascii_digit() {
            end = end_of_number_with_commas(bytes, start).unwrap_or(end);
        }
        Some(start..end)
    })
}

/// Commas belong to a number only if something else parts it from its neighbours.
fn end_of_number_with_commas(line: &[u8], start: usize) -> Option<usize> {
    if start > 0 && !b" \t;|\"".contains(&line[start - 1]) {
        return None;
    }
    let length = WITH_COMMAS.captures(&line[start..])?.get(1)?.len();
    (length < line.len()).then_some(start + length)
}

/// The end of the figure that starts at `start`, if one does. A figure is digits, with a sign, and with whatever joins
/// them into a decimal, a date, a time or a version.
fn end_of_figure(bytes: &[u8], start: usize) -> Option<usize> {
    let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    let is_sign = || bytes[start] == b'-' && is_digit(start + 1) && (start == 0 || b"=:".contains(&bytes[start - 1]));
    if !is_digit(start) && !is_sign() {
        return None;
    }
    let mut end = start + 1;
    while is_digit(end) || is_digit(end + 1) && b".,:-".contains(&bytes[end]) {
        end += 1;
    }
    Some(end)
}

/// The hash of a text in which all figures count as equal, and so do all lengths of an underline or a bar.
pub fn shape(text: &str) -> u32 {
    let bytes = text.as_bytes();
    let mut hash = 0x811c_9dc5_u32;
    let mut at = 0;
    while at < bytes.len() {
        let (byte, end) = end_of_figure(bytes, at).map_or((bytes[at], at + 1), |end| (b'0', end));
        let is_repeated_sign = at > 0 && byte == bytes[at - 1] && !byte.is_ascii_alphanumeric();
        if !is_repeated_sign {
            hash = (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        }
        at = end;
    }
    hash
}

/// Each figure of a field.
pub fn figures(field: &str) -> impl Iterator<Item = &str> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (start, end) =
            (at..field.len()).find_map(|start| Some((start, end_of_figure(field.as_bytes(), start)?)))?;
        at = end;
        Some(&field[start..end])
    })
}

/// `None` for a figure that is no plain number, such as a date.
pub fn number(figure: &str) -> Option<f64> {
    let parsed = match figure.rsplit_once(',') {
        None => figure.parse(),
        Some((whole, decimals)) if decimals.len() < 3 => format!("{}.{decimals}", whole.replace('.', "")).parse(),
        Some(_) => figure.replace(',', "").parse(),
    };
    parsed.ok().filter(|number: &f64| number.is_finite())
}

/// Whether a field is a word, and not a quantity or a time.
pub fn is_word(field: &str) -> bool {
    end_of_figure(field.as_bytes(), 0).is_none() && field.chars().any(char::is_alphabetic)
}
