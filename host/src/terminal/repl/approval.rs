//! A question that holds up the turn: a call that needs consent, or the model's own inquiry. The draft stays live under
//! it, so words that are being typed when it appears cannot choose an option by accident. Sent, they are the answer to
//! an inquiry, and for a call they are a no with a reason.

use std::sync::Arc;

use anyhow::Result;
use context_language::tr;
use crossterm::event::{KeyCode, KeyModifiers};

use super::Repl;
use crate::commands::Choice;
use crate::conversation::text::shorten;
use crate::conversation::{Answer, ConsentQuestion, Inquiry, InquiryOption, Question};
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
        let options = match &*question {
            Question::Consent(question) => consent_options(question),
            Question::Inquiry(inquiry) => {
                let option = |InquiryOption { label, description }: &InquiryOption| {
                    let words = if description.is_empty() { label.clone() } else { format!("{label}: {description}") };
                    (words, Answer::Reply(label.clone()))
                };
                inquiry.options.iter().map(option).collect()
            }
        };
        let choice =
            |(number, (label, answer))| (Choice { label: format!("{number}  {label}"), note: String::new() }, answer);
        let (choices, answers) = (1..).zip(options).map(choice).unzip();
        Asking { id, question, options: List::new(choices), answers }
    }

    pub fn inquiry(&self) -> Option<&Inquiry> {
        match &*self.question {
            Question::Inquiry(inquiry) => Some(inquiry),
            Question::Consent(_) => None,
        }
    }

    pub fn lines(&self, width: usize) -> Vec<Line> {
        let heading: Vec<_> = match &*self.question {
            Question::Consent(question) => {
                // A long diff pushes its file's name off the screen.
                let file = question.diff.as_ref().map(|_| format!(": {}", question.subject)).unwrap_or_default();
                let title = Line::new(BOLD, tr!("This {}{file}. Go ahead?", question.reason));
                question.stated_purpose().map(|purpose| Line::new(DIM, purpose)).into_iter().chain([title]).collect()
            }
            // The first line keeps the model's words from passing for a question of ours.
            Question::Inquiry(inquiry) => [Line::new(DIM, tr!("A question for you:"))]
                .into_iter()
                .chain(Line::each_of(BOLD, &inquiry.text))
                .collect(),
        };
        let mut lines: Vec<_> = heading.iter().flat_map(|line| line.wrapped(width, &Line::default())).collect();
        lines.extend(self.options.in_full(width));
        lines
    }
}

fn consent_options(question: &ConsentQuestion) -> Vec<(String, Answer)> {
    let mut options = vec![(tr!("Yes"), Answer::Once)];
    if let Some(rule) = &question.rule {
        options.push((tr!("Yes, and always allow {} in this project", shorten(rule, 100)), Answer::Always));
    }
    if question.can_hold_everywhere {
        options.push((tr!("Yes, and always allow it in every project"), Answer::Everywhere));
    }
    options.push((tr!("No"), Answer::No(None)));
    options
}

impl Repl {
    /// Says whether the key was for the question.
    pub(super) async fn press_in_question(&mut self, key: KeyPress) -> Result<bool> {
        let Some(asking) = self.asking.as_mut().filter(|_| !self.menu.is_open()) else { return Ok(false) };
        let is_blank = self.draft.is_empty();
        let is_inquiry = asking.inquiry().is_some();
        let answer = match key {
            // The answer to an inquiry may start with a digit, so there a number waits for Enter too.
            (KeyModifiers::NONE, KeyCode::Char(digit @ '1'..='9')) if is_blank && !is_inquiry => {
                asking.answers.get(digit as usize - '1' as usize).cloned()
            }
            (KeyModifiers::NONE, KeyCode::Enter) if is_blank || asking.options.was_moved() => {
                asking.answers.get(asking.options.position()).cloned()
            }
            (KeyModifiers::NONE, KeyCode::Enter) if !self.draft.buffer.text().starts_with(['/', '!']) => {
                let words = self.draft.take().text;
                self.history.add(&words);
                Some(if is_inquiry { Answer::Reply(words) } else { Answer::from_words(&words) })
            }
            (_, KeyCode::Up | KeyCode::Down) if !asking.answers.is_empty() => return Ok(asking.options.press(key)),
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
