//! What each key does at the prompt.

use std::process::ExitCode;

use anyhow::Result;
use context_language::{Phrase, phrase, shown};
use crossterm::event::{KeyCode, KeyModifiers};
use reedline::EditCommand;

use super::Repl;
use crate::config::EditorMode;
use crate::session::Operation;
use crate::terminal::input::{KeyPress, Stroke, Vertical};
use crate::terminal::link::Link;

const NONE: KeyModifiers = KeyModifiers::NONE;
const CTRL: KeyModifiers = KeyModifiers::CONTROL;
/// A dialog takes the first letter of "yes", "no", "sí" or "si", and the rest is no prompt.
const RESTS_OF_ANSWERS: [&str; 4] = ["es", "o", "í", "i"];
const EXIT_HINT: Phrase = phrase!("Press Ctrl-C again to exit");
const BUSY_HINT: Phrase = phrase!("Still busy with what you sent before. Press Enter again in a moment");

impl Repl {
    pub(super) async fn type_in(&mut self, strokes: Vec<Stroke>) -> Result<()> {
        for stroke in strokes {
            let mode = self.engine.host.settings().editor_mode;
            self.draft.buffer.use_vi(mode == Some(EditorMode::Vi));
            match (stroke, &mut self.dialog) {
                (Stroke::Resize, _) => {
                    self.resize();
                    continue;
                }
                (Stroke::Key((CTRL, KeyCode::Char('z'))), _) => self.suspend()?,
                (Stroke::Paste(text), Some((widget, _))) => widget.paste(&text),
                (Stroke::Key(key), Some(_)) => {
                    self.has_answered_by_letter = matches!(key.1, KeyCode::Char(_));
                    self.press_in_dialog(key).await?;
                }
                (Stroke::Paste(text), None) => self.draft.paste_from_terminal(&text),
                // Esc and a letter on its heels reach us as Alt with that letter.
                (Stroke::Key((KeyModifiers::ALT, letter @ KeyCode::Char(_))), None)
                    if self.draft.buffer.is_vi_inserting() =>
                {
                    self.draft.buffer.press((NONE, KeyCode::Esc));
                    self.press((NONE, letter)).await?;
                }
                (Stroke::Key(key), None) => self.press(key).await?,
            }
        }
        self.update_menu();
        Ok(())
    }

    /// Matching is left until the menu is needed, so keys that come together cost one search.
    fn update_menu(&mut self) {
        self.menu.update(&self.draft.buffer, &self.link);
    }

    async fn press(&mut self, key: KeyPress) -> Result<()> {
        let hint = self.hint.take();
        self.draft.give_way(key.1 == KeyCode::Char('/'));
        if !matches!(key, (NONE, KeyCode::Char(_) | KeyCode::Backspace)) {
            self.update_menu();
        }
        if self.press_in_question(key).await? {
            return Ok(());
        }
        let is_busy = self.turn.is_some();
        let buffer = &mut self.draft.buffer;
        match key {
            _ if self.menu.list.press(key) => {}
            (NONE, KeyCode::Esc) if self.menu.is_open() => self.menu.close(buffer),
            // With an empty draft, Esc is still the quickest way to interrupt.
            (NONE, KeyCode::Esc) if buffer.is_vi_inserting() && !buffer.text().is_empty() => buffer.press(key),
            (NONE, KeyCode::Esc) if !is_busy && self.waiting.is_none() => buffer.press(key),
            (NONE, KeyCode::Esc) | (CTRL, KeyCode::Char('c')) if self.waiting.is_some() => {
                self.perform(Operation::CancelWait).await?;
            }
            (NONE, KeyCode::Esc) => self.perform(Operation::Interrupt).await?,
            (_, KeyCode::BackTab) => self.perform(Operation::CycleMode).await?,
            (NONE, KeyCode::Tab) if self.menu.is_open() => drop(self.menu.accept(buffer)),
            (NONE, KeyCode::Tab) if is_busy => self.send(true).await?,
            (NONE, KeyCode::Enter) if self.menu.takes_enter() => {
                if self.menu.accept(buffer) {
                    self.send(false).await?;
                }
            }
            (NONE, KeyCode::Enter) if buffer.before_cursor().ends_with('\\') => {
                buffer.edit(EditCommand::Backspace);
                buffer.insert("\n");
            }
            (NONE, KeyCode::Enter) => self.send(false).await?,
            (_, KeyCode::Enter) | (CTRL, KeyCode::Char('j')) => buffer.insert("\n"),
            (NONE, KeyCode::Up) | (CTRL, KeyCode::Char('p')) => self.move_vertically(true).await?,
            (NONE, KeyCode::Down) | (CTRL, KeyCode::Char('n')) => self.move_vertically(false).await?,
            (CTRL, KeyCode::Char('c')) if !buffer.text().is_empty() => buffer.start_over(),
            (CTRL, KeyCode::Char('c')) if is_busy => self.perform(Operation::Interrupt).await?,
            (CTRL, KeyCode::Char('c')) if hint == Some(EXIT_HINT) => self.exit = Some(ExitCode::SUCCESS),
            (CTRL, KeyCode::Char('c')) => self.hint = Some(EXIT_HINT),
            // Leaving an attached conversation interrupts nothing.
            (CTRL, KeyCode::Char('d'))
                if buffer.text().is_empty() && (!is_busy || matches!(self.link, Link::Remote(_))) =>
            {
                self.exit = Some(ExitCode::SUCCESS)
            }
            (CTRL, KeyCode::Char('b')) if self.link.status().awaits_command => {
                self.perform(Operation::MoveToBackground).await?;
            }
            (CTRL, KeyCode::Char('l')) => self.screen.scroll_away()?,
            (CTRL, KeyCode::Char('o')) => {
                self.hint = (!self.transcript.expand()).then_some(phrase!("No further tool result to show"))
            }
            (CTRL, KeyCode::Char('r')) => self.search_history(),
            (CTRL, KeyCode::Char('v')) => {
                if let Err(error) = self.draft.paste_picture().await {
                    self.transcript.error(&shown(&error));
                }
            }
            (CTRL, KeyCode::Char('g')) => self.edit_externally().await?,
            (NONE, KeyCode::Backspace) if self.draft.delete_label() => {}
            _ => {
                if let Some(direction) = self.draft.buffer.press_at_prompt(key) {
                    self.move_vertically(direction == Vertical::Up).await?;
                }
            }
        }
        Ok(())
    }

    /// Whether Enter on an empty draft approves a plan.
    pub(super) fn offers_plan(&self) -> bool {
        self.draft.is_empty() && self.link.status().offers_plan
    }

    async fn send(&mut self, is_follow_up: bool) -> Result<()> {
        // These words may have been meant for a dialog that is yet to open, and may be a key.
        if self.overdue.is_some() {
            self.hint = Some(BUSY_HINT);
            return Ok(());
        }
        if self.offers_plan() {
            return self.perform(Operation::Submit { entry: String::from("/plan --go").into(), is_follow_up }).await;
        }
        if self.draft.buffer.text().trim().is_empty() {
            return Ok(());
        }
        let entry = self.draft.take();
        if std::mem::take(&mut self.has_answered_by_letter) && RESTS_OF_ANSWERS.contains(&entry.text.as_str()) {
            return Ok(());
        }
        if !entry.may_hold_secret(&self.engine) {
            self.history.add(entry.text.trim_end());
        }
        self.perform(Operation::Submit { entry, is_follow_up }).await
    }

    /// Moves within the draft, and beyond its edge into the queue or the history.
    async fn move_vertically(&mut self, up: bool) -> Result<()> {
        let buffer = &mut self.draft.buffer;
        let (before, after) = buffer.text().split_at(buffer.before_cursor().len());
        let has_line_beyond = if up { before.contains('\n') } else { after.contains('\n') };
        if has_line_beyond {
            let select = false;
            buffer.edit(if up { EditCommand::MoveLineUp { select } } else { EditCommand::MoveLineDown { select } });
            return Ok(());
        }
        let may_unqueue = up && self.draft.is_empty();
        if may_unqueue {
            self.perform(Operation::Unqueue).await?;
        }
        let has_unqueued = may_unqueue && !self.draft.is_empty();
        if !has_unqueued && let Some(text) = self.history.step(self.draft.full_text(), up) {
            self.draft.set(text);
        }
        // Otherwise a recalled command's completions would take the next arrow key.
        self.menu.close(&self.draft.buffer);
        Ok(())
    }

    async fn edit_externally(&mut self) -> Result<()> {
        self.withdraw()?;
        self.raw_mode.pause();
        let edited = self.draft.edit_externally().await;
        self.raw_mode.resume()?;
        self.resize();
        if let Err(error) = edited {
            self.transcript.error(&shown(&error));
        }
        Ok(())
    }
}
