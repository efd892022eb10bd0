//! reedline's vi mode. We feed it keys, and its editor asks it for the present mode, so both share one.

use std::sync::{Arc, Mutex};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use reedline::{EditMode, PromptEditMode, PromptViMode, ReedlineEvent, ReedlineRawEvent, Vi};

use super::KeyPress;
use crate::conversation::lock;

#[derive(Clone, Default)]
pub struct SharedVi(Arc<Mutex<Vi>>);

impl SharedVi {
    pub fn is_inserting(&self) -> bool {
        matches!(self.edit_mode(), PromptEditMode::Vi(PromptViMode::Insert))
    }

    pub fn press(&mut self, (modifiers, code): KeyPress) -> ReedlineEvent {
        // reedline takes a capital without Shift for the small letter.
        let is_capital = matches!(code, KeyCode::Char(letter) if letter.is_uppercase());
        let modifiers = if is_capital { modifiers | KeyModifiers::SHIFT } else { modifiers };
        let event = ReedlineRawEvent::try_from(Event::Key(KeyEvent::new(code, modifiers)));
        event.map_or(ReedlineEvent::None, |event| self.parse_event(event))
    }

    pub fn switch(&self, mode: PromptEditMode) {
        lock(&self.0).handle_mode_specific_event(ReedlineEvent::SwitchMode(mode));
    }
}

impl EditMode for SharedVi {
    fn parse_event(&mut self, event: ReedlineRawEvent) -> ReedlineEvent {
        lock(&self.0).parse_event(event)
    }

    fn edit_mode(&self) -> PromptEditMode {
        lock(&self.0).edit_mode()
    }
}
