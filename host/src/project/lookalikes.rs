//! Finds the real name behind a path that only looks right.

use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// A name as it looks: with one kind of space, quote and dash, accents in one form, and nothing that is invisible.
fn appearance(name: &str) -> String {
    let seen = name.nfkc().filter_map(|character| match character {
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}' => None,
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        '‐'..='—' => Some('-'),
        _ => Some(character),
    });
    seen.collect::<String>().trim().into()
}

/// The existing path that looks just like a missing one.
pub fn find(missing: &Path) -> Option<PathBuf> {
    let existing = missing.ancestors().find(|folder| folder.exists())?;
    let mut found = existing.to_owned();
    for name in missing.strip_prefix(existing).ok()? {
        let wanted = appearance(name.to_str()?);
        let mut entries = found.read_dir().ok()?.flatten();
        found = entries.find(|entry| entry.file_name().to_str().is_some_and(|name| appearance(name) == wanted))?.path();
    }
    Some(found)
}

/// A path as a JSON string in plain ASCII, which a model can copy even though it cannot see the difference.
pub fn spelt_out(path: &str) -> String {
    let json = serde_json::Value::from(path).to_string();
    let spell = |unit: u16| match u8::try_from(unit).ok().filter(u8::is_ascii) {
        Some(byte) => char::from(byte).to_string(),
        None => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(spell).collect()
}
