//! A call that waits for the user's consent. The draft stays live under the question, so words that
//! are being typed when it appears cannot answer it by accident. Sent, they are a no with a reason.

use std::sync::Arc;

use anyhow::Result;
use crossterm::event::{KeyCode, KeyModifiers};

use super::Repl;
use crate::commands::Choice;
use crate::conversation::text::shorten;
use crate::conversation::{Answer, Question};
use crate::session::{Operation, QuestionId};
use crate::terminal::input::KeyPress;
use crate::terminal::render::Line;
use crate::terminal::render::style::{BOLD, DIM};
use crate::terminal::widgets::List;

pub struct Asking {
    id: QuestionId,
    question: Arc<Question>,
    options: List,
    answers: Vec<Answer>,
}

impl Asking {
    pub fn new(id: QuestionId, question: Arc<Question>) -> Self {
        let mut options = vec![("Yes".into(), Answer::Once)];
        if let Some(rule) = &question.rule {
            options.push((format!("Yes, and always allow {} in this project", shorten(rule, 100)), Answer::Always));
        }
        if question.can_hold_everywhere {
            options.push(("Yes, and always allow it in every project".into(), Answer::Everywhere));
        }
        options.push(("No".into(), Answer::No(None)));
        let choice =
            |(number, (label, answer))| (Choice { label: format!("{number}  {label}"), note: String::new() }, answer);
        let (choices, answers) = (1..).zip(options).map(choice).unzip();
        Asking { id, question, options: List::new(choices), answers }
    }

    pub fn lines(&self, width: usize) -> Vec<Line> {
        let question = &self.question;
        // A long diff pushes its file's name off the screen.
        let file = question.diff.as_ref().map(|_| format!(": {}", question.subject)).unwrap_or_default();
        let title = Line::new(BOLD, format!("This {}{file}. Go ahead?", question.reason));
        let mut lines = Vec::new();
        for line in question.stated_purpose().map(|purpose| Line::new(DIM, purpose)).into_iter().chain([title]) {
            lines.extend(line.wrapped(width, &Line::default()));
        }
        lines.extend(self.options.in_full(width));
        lines
    }
}

impl Repl {
    /// Says whether the key was for the question.
    pub(super) async fn press_in_question(&mut self, key: KeyPress) -> Result<bool> {
        let Some(asking) = self.asking.as_mut().filter(|_| !self.menu.is_open()) else { return Ok(false) };
        let is_blank = self.draft.is_empty();
        let answer = match key {
            (KeyModifiers::NONE, KeyCode::Char(digit @ '1'..='9')) if is_blank => {
                asking.answers.get(digit as usize - '1' as usize).cloned()
            }
            (KeyModifiers::NONE, KeyCode::Enter) if is_blank || asking.options.was_moved() => {
                asking.answers.get(asking.options.position()).cloned()
            }
            (KeyModifiers::NONE, KeyCode::Enter) if !self.draft.buffer.text().starts_with(['/', '!']) => {
                let reason = self.draft.take().text;
                self.history.add(&reason);
                Some(Answer::from_words(&reason))
            }
            (_, KeyCode::Up | KeyCode::Down) => return Ok(asking.options.press(key)),
            _ => {
                asking.options.reset();
                None
            }
        };
        let Some(answer) = answer else { return Ok(false) };
        let question = asking.id;
        self.perform(Operation::Answer { question, answer, phone: None }).await?;
        Ok(true)
    }
}
