//! A scrolling list with one selected row.

use context_language::tr;
use crossterm::event::{KeyCode, KeyModifiers};

use crate::commands::Choice;
use crate::conversation::text::shorten;
use crate::terminal::input::KeyPress;
use crate::terminal::render::Line;
use crate::terminal::render::style::{ACCENT, DIM, PLAIN};

const PAGE: usize = 10;

#[derive(Default)]
pub struct List {
    choices: Vec<Choice>,
    position: usize,
    moved: bool,
}

impl List {
    pub fn new(choices: Vec<Choice>) -> Self {
        List { choices, position: 0, moved: false }
    }

    /// Keeps the user's selection, if they made one and it is still there.
    pub fn replace(&mut self, choices: Vec<Choice>) {
        let selected = self.selected().filter(|_| self.moved);
        self.position = selected.and_then(|old| choices.iter().position(|new| new.label == old.label)).unwrap_or(0);
        self.choices = choices;
    }

    pub fn reset(&mut self) {
        self.position = 0;
        self.moved = false;
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn selected(&self) -> Option<&Choice> {
        self.choices.get(self.position)
    }

    pub fn was_moved(&self) -> bool {
        self.moved
    }

    /// Says whether the key was one that moves the selection.
    pub fn press(&mut self, key: KeyPress) -> bool {
        let Some(last) = self.choices.len().checked_sub(1) else { return false };
        self.position = match key {
            (_, KeyCode::Up) | (KeyModifiers::CONTROL, KeyCode::Char('p')) => {
                self.position.checked_sub(1).unwrap_or(last)
            }
            (_, KeyCode::Down) | (KeyModifiers::CONTROL, KeyCode::Char('n')) => (self.position + 1) % (last + 1),
            (_, KeyCode::PageUp) => self.position.saturating_sub(PAGE),
            (_, KeyCode::PageDown) => (self.position + PAGE).min(last),
            _ => return false,
        };
        self.moved = true;
        true
    }

    /// Every label, wrapped and not cut, for a short list whose words matter.
    pub fn in_full(&self, width: usize) -> Vec<Line> {
        let indent = Line::default().padded(5);
        (0..self.choices.len()).flat_map(|index| self.label(index, usize::MAX).wrapped(width, &indent)).collect()
    }

    fn label(&self, index: usize, longest: usize) -> Line {
        let (style, marker) = if index == self.position { (ACCENT.bold(), "› ") } else { (PLAIN, "  ") };
        Line::new(style, marker).add(style, shorten(&self.choices[index].label, longest))
    }

    pub fn lines(&self, width: usize, height: usize) -> Vec<Line> {
        let overflows = self.choices.len() > height && height > 1;
        let rows = height - usize::from(overflows);
        let first = self.position.saturating_sub(rows / 2).min(self.choices.len().saturating_sub(rows));
        let shown = self
            .choices
            .iter()
            .enumerate()
            .skip(first)
            .take(rows)
            .map(|(index, choice)| (self.label(index, width), Line::new(DIM, &choice.note)));
        let shown: Vec<_> = shown.collect();
        let [labels, notes] =
            [0, 1].map(|side| shown.iter().map(|row| [&row.0, &row.1][side].width()).max().unwrap_or(0));
        // Labels give way to notes, but keep most of the row.
        let column = labels.min(width.saturating_sub(if notes > 0 { notes + 2 } else { 0 }).max(width * 3 / 5));
        let row = |(label, note): (Line, Line)| {
            if note.is_empty() { label.clipped(column) } else { label.clipped(column).padded(column + 2).join(note) }
        };
        let counter = overflows.then(|| Line::new(DIM, tr!("  {} of {}", self.position + 1, self.choices.len())));
        shown.into_iter().map(row).chain(counter).collect()
    }
}
