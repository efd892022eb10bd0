//! Small shapings of text that several layers need.

use std::borrow::Cow;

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
