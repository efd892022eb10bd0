//! What is remembered across conversations, for a project or for its user everywhere.

use anyhow::Result;
use context_language::{Context, ensure, message};

use super::Library;
use crate::store::Memory;

pub const MAX_MEMORY_CHARACTERS: usize = 2000;

/// Drops what is between `<private>` tags, or after one that is never closed.
fn without_private(text: &str) -> String {
    let mut parts = text.split("<private>");
    let first = parts.next().unwrap_or_default().to_owned();
    parts
        .fold(first, |kept, part| kept + "[private]" + part.split_once("</private>").map_or("", |(_, after)| after))
        .trim()
        .into()
}

impl Library {
    fn memory_scope(&self) -> String {
        self.main_checkout().to_string_lossy().into_owned()
    }

    /// It replaces one with the same id, the same topic, or the same title and text. Gives its id, and whether it is new.
    pub fn remember(&self, mut memory: Memory) -> Result<(i64, bool)> {
        memory.title = without_private(&memory.title.replace('\n', " "));
        memory.content = without_private(&memory.content);
        ensure!(!memory.title.is_empty() && !memory.content.is_empty(), "a memory needs a title and content");
        let length = memory.content.chars().count();
        ensure!(
            length <= MAX_MEMORY_CHARACTERS,
            "it has {length} characters, and the limit is {MAX_MEMORY_CHARACTERS}. Shorten or split it"
        );
        ensure!(
            [&memory.title, &memory.kind].into_iter().chain(&memory.topic).all(|text| text.chars().count() <= 200),
            "a title, type or topic has at most 200 characters"
        );
        self.store.save_memory(&self.memory_scope(), &memory)
    }

    /// The best matches, or the latest if there are no words.
    pub fn recall(&self, words: &str, limit: u32) -> Result<Vec<Memory>> {
        self.store.search_memories(&self.memory_scope(), words, limit)
    }

    pub fn memory(&self, id: i64) -> Result<Memory> {
        self.store.memory(&self.memory_scope(), id)?.with_context(|| message!("there is no memory {id} here"))
    }
}
