//! Editable text. reedline supplies the editing, the key map, undo and the kill ring; we lay it out.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyModifiers};
use crossterm::terminal;
use reedline::{
    EditCommand, Keybindings, PromptEditMode, PromptViMode, Reedline, ReedlineEvent, default_emacs_keybindings,
};
use unicode_segmentation::UnicodeSegmentation;

use super::KeyPress;
use super::vi::SharedVi;
use crate::log::OrLog;
use crate::terminal::render::Line;
use crate::terminal::render::style::PLAIN;
use crate::terminal::screen::Live;

pub struct Buffer {
    editor: Reedline,
    bindings: Keybindings,
    vi: Option<SharedVi>,
    /// Declared after the editor, so dropped after it.
    _raw_mode: KeepRawMode,
}

#[derive(PartialEq)]
pub enum Vertical {
    Up,
    Down,
}

/// Dropping a reedline editor turns raw mode off, which is not for it to decide.
struct KeepRawMode(bool);

impl Drop for Buffer {
    fn drop(&mut self) {
        self._raw_mode.0 = terminal::is_raw_mode_enabled().unwrap_or(false);
    }
}

impl Drop for KeepRawMode {
    fn drop(&mut self) {
        if self.0 {
            terminal::enable_raw_mode().or_log("taking the terminal back");
        }
    }
}

impl Buffer {
    pub fn new(text: &str) -> Self {
        let mut bindings = default_emacs_keybindings();
        // Terminals send Ctrl-_ as Ctrl-7, and Ctrl-Z is needed for suspending.
        bindings.add_binding(KeyModifiers::CONTROL, KeyCode::Char('7'), ReedlineEvent::Edit(vec![EditCommand::Undo]));
        bindings.add_binding(KeyModifiers::CONTROL, KeyCode::Char('d'), ReedlineEvent::Edit(vec![EditCommand::Delete]));
        let mut buffer = Buffer { editor: Reedline::create(), bindings, vi: None, _raw_mode: KeepRawMode(false) };
        buffer.insert(text);
        buffer
    }

    /// Keeps the text, and starts over with the keys of that mode.
    pub fn use_vi(&mut self, is_wanted: bool) {
        if is_wanted != self.vi.is_some() {
            let mut fresh = Buffer::new("");
            if is_wanted {
                let vi = SharedVi::default();
                // Only a builder can set the mode, and the editor that it leaves behind turns raw mode off.
                let _raw_mode = KeepRawMode(terminal::is_raw_mode_enabled().unwrap_or(false));
                fresh.editor = Reedline::create().with_edit_mode(Box::new(vi.clone()));
                fresh.vi = Some(vi);
            }
            fresh.insert(self.text());
            *self = fresh;
        }
    }

    pub fn is_vi_inserting(&self) -> bool {
        self.vi.as_ref().is_some_and(SharedVi::is_inserting)
    }

    /// Whether letters are commands.
    pub fn is_vi_commanding(&self) -> bool {
        self.vi.as_ref().is_some_and(|vi| !vi.is_inserting())
    }

    /// Empties it for the next message.
    pub fn start_over(&mut self) {
        if let Some(vi) = &self.vi {
            vi.switch(PromptEditMode::Vi(PromptViMode::Insert));
        }
        self.edit(EditCommand::Clear);
    }

    pub fn text(&self) -> &str {
        self.editor.current_buffer_contents()
    }

    pub fn before_cursor(&self) -> &str {
        &self.text()[..self.editor.current_insertion_point()]
    }

    pub fn edit(&mut self, command: EditCommand) {
        self.editor.run_edit_commands(&[command]);
    }

    pub fn insert(&mut self, text: &str) {
        self.edit(EditCommand::InsertString(text.into()));
    }

    pub fn replace(&mut self, range: Range<usize>, text: &str) {
        let length = self.text()[range.clone()].chars().count();
        self.edit(EditCommand::MoveToPosition { position: range.start, select: false });
        self.edit(EditCommand::ReplaceChars(length, String::new()));
        self.insert(text);
    }

    pub fn press(&mut self, key: KeyPress) {
        self.press_at_prompt(key);
    }

    /// A key such as vi's `k` moves up or down, which is left to the caller, as it may lead into the history.
    pub fn press_at_prompt(&mut self, key: KeyPress) -> Option<Vertical> {
        let event = match (&mut self.vi, key) {
            (Some(vi), _) => vi.press(key),
            (None, (KeyModifiers::NONE, KeyCode::Char(c))) => ReedlineEvent::Edit(vec![EditCommand::InsertChar(c)]),
            (None, (modifiers, code)) => self.bindings.find_binding(modifiers, code)?,
        };
        self.apply(event)
    }

    /// The events that concern reedline's own menus and hints do nothing here.
    fn apply(&mut self, event: ReedlineEvent) -> Option<Vertical> {
        match event {
            ReedlineEvent::Edit(commands) => self.editor.run_edit_commands(&commands),
            ReedlineEvent::UntilFound(events) | ReedlineEvent::Multiple(events) => {
                let mut vertical = None;
                for event in events {
                    vertical = self.apply(event).or(vertical);
                }
                return vertical;
            }
            ReedlineEvent::Up => return Some(Vertical::Up),
            ReedlineEvent::Down => return Some(Vertical::Down),
            ReedlineEvent::SwitchMode(mode) => self.vi.as_ref()?.switch(mode),
            ReedlineEvent::Left => self.edit(EditCommand::MoveLeft { select: false }),
            ReedlineEvent::Right => self.edit(EditCommand::MoveRight { select: false }),
            ReedlineEvent::ToStart => self.edit(EditCommand::MoveToStart { select: false }),
            ReedlineEvent::ToEnd => self.edit(EditCommand::MoveToEnd { select: false }),
            _ => {}
        }
        None
    }

    /// At most `height` rows around the cursor, after `prompt`. A `mask` stands in for every character.
    pub fn view(&self, prompt: Line, width: usize, height: usize, mask: Option<&str>) -> Live {
        let margin = prompt.width();
        let position = self.editor.current_insertion_point();
        let selection = self.editor.current_selection().map_or(0..0, |(start, end)| start..end);
        let mut lines = Vec::new();
        let mut row = prompt;
        let mut used = margin;
        let mut cursor = None;
        let mut next_row = |row: &mut Line, used: &mut usize| {
            lines.push(std::mem::replace(row, Line::default().padded(margin)));
            *used = margin;
            lines.len()
        };
        let mut row_number = 0;
        for (start, word) in self.text().split_word_bound_indices() {
            // The last column is kept for the cursor.
            let word_width = Line::new(PLAIN, word).width();
            if mask.is_none() && used + word_width >= width && margin + word_width < width && !word.trim().is_empty() {
                row_number = next_row(&mut row, &mut used);
            }
            for (offset, grapheme) in word.grapheme_indices(true) {
                let style = if selection.contains(&(start + offset)) { PLAIN.invert() } else { PLAIN };
                let cell = if grapheme == "\n" { Line::default() } else { Line::new(style, mask.unwrap_or(grapheme)) };
                if used + cell.width() >= width && used > margin {
                    row_number = next_row(&mut row, &mut used);
                }
                if start + offset >= position {
                    cursor.get_or_insert((row_number, used));
                }
                used += cell.width();
                row = row.join(cell);
                if grapheme == "\n" {
                    row_number = next_row(&mut row, &mut used);
                }
            }
        }
        let (cursor_row, column) = cursor.unwrap_or((row_number, used));
        lines.push(row);
        let first = cursor_row.saturating_sub(height / 2).min(lines.len().saturating_sub(height));
        Live { lines: lines.into_iter().skip(first).take(height).collect(), cursor: Some((cursor_row - first, column)) }
    }
}
