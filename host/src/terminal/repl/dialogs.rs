//! Puts a command's questions to the user, and lets them search their earlier prompts.

use anyhow::Result;
use context_language::tr;
use crossterm::event::{KeyCode, KeyModifiers};

use super::Repl;
use crate::commands::{Choice, Form, Response};
use crate::conversation::text::shorten;
use crate::session::{DialogId, Operation};
use crate::terminal::input::KeyPress;

const LONGEST_HISTORY_LABEL: usize = 300;

/// Where a widget's response goes.
#[derive(PartialEq)]
pub enum Purpose {
    Command(DialogId),
    History(Vec<String>),
}

impl Repl {
    pub(super) fn search_history(&mut self) {
        let entries = self.history.entries();
        let choice =
            |entry: &String| Choice { label: shorten(entry, LONGEST_HISTORY_LABEL).into(), note: String::new() };
        let choices = entries.iter().map(choice).collect();
        let form = Form::Pick { title: tr!("Earlier prompts"), choices, can_delete: false };
        self.dialog = Some((form.into(), Purpose::History(entries)));
    }

    pub(super) async fn press_in_dialog(&mut self, key: KeyPress) -> Result<()> {
        let Some((widget, _)) = &mut self.dialog else { return Ok(()) };
        let backs_out = matches!(key, (_, KeyCode::Esc) | (KeyModifiers::CONTROL, KeyCode::Char('c')));
        let response = if backs_out { None } else { widget.press(key) };
        let Some((_, purpose)) = self.dialog.take_if(|_| backs_out || response.is_some()) else { return Ok(()) };
        match (purpose, response) {
            (Purpose::Command(dialog), response) => self.perform(Operation::Respond { dialog, response }).await?,
            (Purpose::History(entries), Some(Response::Chosen(index))) => {
                self.draft.set(&entries[index]);
                self.menu.close(&self.draft.buffer);
            }
            (Purpose::History(_), _) => {}
        }
        Ok(())
    }
}
