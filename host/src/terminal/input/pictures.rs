//! Tells when a paste is the path of a picture, which is what a terminal types for a file that is dragged onto it.

use std::path::PathBuf;

use crate::config::expand_home;

const LONGEST_PASTE: usize = 8000;
const ENDINGS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

/// The pictures that a paste names, if it is nothing else.
pub fn named_in(paste: &str) -> Option<Vec<PathBuf>> {
    let paste = Some(paste.trim()).filter(|paste| !paste.is_empty() && paste.len() <= LONGEST_PASTE)?;
    // Some terminals quote a name for the shell, and others give it as it is.
    picture_at(paste).map(|path| vec![path]).or_else(|| {
        shlex::split(paste)?
            .iter()
            .map(|word| picture_at(word))
            .collect::<Option<Vec<_>>>()
            .filter(|paths| !paths.is_empty())
    })
}

fn picture_at(word: &str) -> Option<PathBuf> {
    let path =
        if word.starts_with("file://") { url::Url::parse(word).ok()?.to_file_path().ok()? } else { expand_home(word) };
    let is_picture = ENDINGS.iter().any(|ending| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending)));
    (is_picture && path.is_absolute() && path.is_file()).then_some(path)
}
