//! Fills in a format string that was chosen at run time.

use std::fmt::{Display, Write};

/// Each placeholder's name, with its value.
pub type Values<'a> = [(&'a str, &'a dyn Display)];

enum Piece<'a> {
    Text(&'a str),
    /// With its name. A positional one is named by its number.
    Placeholder(String),
}

fn pieces(template: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut next_position = 0;
    let mut rest = template;
    while let Some(brace) = rest.find(['{', '}']) {
        let (text, from_brace) = rest.split_at(brace);
        pieces.push(Piece::Text(text));
        if from_brace.starts_with("{{") || from_brace.starts_with("}}") {
            pieces.push(Piece::Text(&from_brace[..1]));
            rest = &from_brace[2..];
            continue;
        }
        let (inside, after) = from_brace[1..].split_once('}').unwrap_or_default();
        let name = inside.split(':').next().unwrap_or_default();
        pieces.push(Piece::Placeholder(if name.is_empty() { next_position.to_string() } else { name.into() }));
        next_position += usize::from(name.is_empty());
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    pieces
}

/// The names of a template's placeholders, sorted and each once.
pub fn placeholders(template: &str) -> Vec<String> {
    let names = pieces(template).into_iter().filter_map(|piece| match piece {
        Piece::Placeholder(name) => Some(name),
        Piece::Text(_) => None,
    });
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

pub fn fill(template: &str, values: &Values) -> String {
    let mut text = String::new();
    for piece in pieces(template) {
        match piece {
            Piece::Text(words) => text += words,
            Piece::Placeholder(name) => {
                if let Some((_, value)) = values.iter().find(|(own, _)| *own == name) {
                    write!(text, "{value}").ok();
                }
            }
        }
    }
    text
}
