//! What the model knows of the project's files, so that it never overwrites what it has not seen.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use indexmap::IndexMap;

use crate::conversation::lock;

const MOST_REMEMBERED_TEXTS: usize = 32;

/// This is enough to notice that someone saved a file, and is quick on a large one.
type Fingerprint = (usize, u32);

#[derive(Default)]
pub struct KnownFiles {
    /// Each file as the model last knew it.
    fingerprints: Mutex<HashMap<PathBuf, Fingerprint>>,
    /// The files that were last read whole, for as long as that is in the window. The oldest comes first.
    texts: Mutex<IndexMap<PathBuf, String>>,
}

/// How a file's present content relates to what the model knows of it.
#[derive(PartialEq)]
pub(super) enum Knowledge {
    Unread,
    Current,
    Stale,
}

fn fingerprint(bytes: &[u8]) -> Fingerprint {
    (bytes.len(), crc32fast::hash(bytes))
}

impl KnownFiles {
    pub(super) fn note_seen(&self, path: &Path, bytes: &[u8]) {
        lock(&self.fingerprints).insert(path.into(), fingerprint(bytes));
    }

    pub(super) fn has_seen(&self, path: &Path) -> bool {
        lock(&self.fingerprints).contains_key(path)
    }

    pub(super) fn knowledge_of(&self, path: &Path, bytes: &[u8]) -> Knowledge {
        match lock(&self.fingerprints).get(path) {
            None => Knowledge::Unread,
            Some(&seen) if seen == fingerprint(bytes) => Knowledge::Current,
            Some(_) => Knowledge::Stale,
        }
    }

    pub(super) fn remember_text(&self, path: &Path, text: &str) {
        let mut texts = lock(&self.texts);
        texts.shift_remove(path);
        texts.insert(path.into(), text.into());
        if texts.len() > MOST_REMEMBERED_TEXTS {
            texts.shift_remove_index(0);
        }
    }

    pub(super) fn remembered_text(&self, path: &Path) -> Option<String> {
        lock(&self.texts).get(path).cloned()
    }

    /// Once the texts have left the window, a later read cannot be given as a difference from them.
    pub fn forget_texts(&self) {
        lock(&self.texts).clear();
    }
}
