//! Earlier prompts, shared between processes through reedline's history file.

use std::path::PathBuf;

use reedline::{FileBackedHistory, History as _, HistoryItem, SearchDirection, SearchQuery};

use crate::log::OrLog;
use crate::sys;

const CAPACITY: usize = 1000;
/// Anything longer is a paste, which the conversation already holds.
const LONGEST_ENTRY: usize = 20_000;

/// The file is read on first use.
pub struct PromptHistory {
    path: PathBuf,
    file: Option<FileBackedHistory>,
    /// While the user steps through: their own draft, then the entries, and where they are.
    walk: Option<(Vec<String>, usize)>,
}

impl PromptHistory {
    pub fn new(path: PathBuf) -> Self {
        PromptHistory { path, file: None, walk: None }
    }

    /// Without a usable file, history lasts for this run.
    fn file(&mut self) -> &mut FileBackedHistory {
        self.file.get_or_insert_with(|| {
            sys::create_private_file(&self.path).or_log("creating the history of prompts");
            FileBackedHistory::with_file(CAPACITY, self.path.clone()).unwrap_or_default()
        })
    }

    pub fn add(&mut self, text: &str) {
        self.walk = None;
        if text.len() <= LONGEST_ENTRY {
            let file = self.file();
            file.save(HistoryItem::from_command_line(text)).or_log("saving a prompt");
            file.sync().or_log("saving the history of prompts");
        }
    }

    /// Latest first, each once.
    pub fn entries(&mut self) -> Vec<String> {
        let items = self.file().search(SearchQuery::everything(SearchDirection::Backward, None)).unwrap_or_default();
        items.into_iter().map(|item| item.command_line).collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// Moves to an older or newer entry. What the user has made of the present one is kept.
    pub fn step(&mut self, present: String, older: bool) -> Option<&str> {
        if self.walk.is_none() {
            self.walk = Some(([String::new()].into_iter().chain(self.entries()).collect(), 0));
        }
        let (entries, position) = self.walk.as_mut()?;
        entries[*position] = present;
        *position = position.checked_add_signed(if older { 1 } else { -1 }).filter(|&next| next < entries.len())?;
        Some(&entries[*position])
    }
}
