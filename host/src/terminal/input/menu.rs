//! The completions under the draft: commands, their arguments, and files after `@`.

use std::sync::mpsc::{Receiver, TryRecvError, channel};

use super::file_index::FileIndex;
use super::{Buffer, PATIENCE, fuzzy};
use crate::commands::Choice;
use crate::project::Project;
use crate::terminal::link::Link;
use crate::terminal::render::Line;
use crate::terminal::widgets::List;

const MOST_CANDIDATES: usize = 100;

pub struct Menu {
    pub files: FileIndex,
    pub list: List,
    /// The text before the cursor that `list` was made for, and where its last word starts.
    made_for: String,
    start: usize,
    /// The latest search for a command's completions, if that took too long.
    slow_search: Option<Receiver<Vec<Choice>>>,
}

impl Menu {
    pub fn new(project: Project) -> Self {
        Menu {
            files: FileIndex::new(project),
            list: List::default(),
            made_for: String::new(),
            start: 0,
            slow_search: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.list.selected().is_some()
    }

    /// It stays closed until the text changes.
    pub fn close(&mut self, buffer: &Buffer) {
        self.list = List::default();
        self.made_for = buffer.before_cursor().into();
    }

    pub fn update(&mut self, buffer: &Buffer, link: &Link) {
        let before = buffer.before_cursor();
        if before == self.made_for {
            return;
        }
        let was_mention = self.mention().is_some();
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        self.made_for = before.into();
        self.start = before.len() - word.len();
        self.list = List::default();
        if self.mention().is_some() {
            if !was_mention {
                self.files.refresh();
            }
            self.list_files();
        } else if before.starts_with('/') && !before.contains('\n') {
            self.list = List::new(self.complete_command(link));
        }
    }

    /// Completions come from the store and the disk, which may be held up. Typing then goes on without them.
    fn complete_command(&mut self, link: &Link) -> Vec<Choice> {
        if self.slow_search.as_ref().is_some_and(|search| matches!(search.try_recv(), Err(TryRecvError::Empty))) {
            return Vec::new();
        }
        let (sender, search) = channel();
        link.complete(self.made_for.clone(), sender);
        let Ok(mut candidates) = search.recv_timeout(PATIENCE) else {
            self.slow_search = Some(search);
            return Vec::new();
        };
        candidates.truncate(MOST_CANDIDATES);
        candidates
    }

    /// Takes up a new list of files, staying on the one that is selected.
    pub fn list_files(&mut self) {
        let Some(query) = self.mention() else { return };
        let paths = &self.files.paths;
        let mut found = fuzzy(query, paths);
        found.truncate(MOST_CANDIDATES);
        let choices = found.into_iter().map(|index| Choice { label: paths[index].clone(), note: String::new() });
        self.list.replace(choices.collect());
    }

    fn mention(&self) -> Option<&str> {
        self.made_for.get(self.start..)?.strip_prefix('@').filter(|_| !self.made_for.starts_with('!'))
    }

    /// Whether Enter should take the selection. It should not fill in an argument that the user left out.
    pub fn takes_enter(&self) -> bool {
        let word = self.made_for.get(self.start..).unwrap_or_default();
        // A command takes the start of an id as it is.
        let is_id =
            |label: &str| label.len() >= 8 && [label, word].concat().bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_typed_out = |choice: &Choice| choice.label == word.trim_start_matches('@') || is_id(&choice.label);
        self.list.selected().is_some_and(|choice| self.list.was_moved() || !word.is_empty() && !is_typed_out(choice))
    }

    /// Puts the selection in the buffer. Says whether it was the name of a command.
    pub fn accept(&mut self, buffer: &mut Buffer) -> bool {
        let Some(Choice { label, .. }) = self.list.selected() else { return false };
        let text = match self.mention() {
            Some(_) if label.contains(char::is_whitespace) => format!("@\"{label}\" "),
            Some(_) if label.ends_with('/') => format!("@{label}"),
            Some(_) => format!("@{label} "),
            None if label.ends_with([':', '=']) => label.clone(),
            None => format!("{label} "),
        };
        buffer.replace(self.start..self.made_for.len(), &text);
        text.starts_with('/')
    }

    pub fn lines(&self, width: usize, height: usize) -> Vec<Line> {
        self.list.lines(width, height)
    }
}
