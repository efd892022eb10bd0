//! What phones ask of the REPL.

use super::Repl;
use crate::bridges::{Call, Origin, Tidings, Wish};
use crate::commands::View;
use crate::conversation::Answer;
use crate::terminal::answer_in_words;
use crate::terminal::entry::Entry;
use crate::terminal::render::style::{DIM, NOTICE};

const MOST_QUEUED: usize = 100;

impl Repl {
    pub(super) fn start_bridges(&mut self) {
        let bridges = &self.session.bridges;
        for notice in [bridges.import_legacy(), bridges.resume()].concat() {
            self.transcript.note(NOTICE, &notice);
        }
    }

    pub(super) async fn hear(&mut self, tidings: Tidings) {
        let Call { origin, wish } = match tidings {
            Tidings::Notice(notice) => return self.transcript.note(DIM, &notice),
            Tidings::Call(call) => call,
        };
        match wish {
            Wish::Stop if self.session.turn.is_none() => self.tell(&origin, "Nothing is running."),
            Wish::Stop => self.session.interrupt(),
            Wish::Answer(number, words) => {
                let answer = answer_in_words(&words);
                let verdict = if answer == Answer::Once { "Approved" } else { "Refused" };
                match self.mirror.answer(&origin, number, answer) {
                    Ok(()) => {
                        self.asking = None;
                        self.transcript.note(DIM, &format!("{verdict} from {}", origin.bridge));
                        self.tell(&origin, &format!("{verdict}."));
                    }
                    Err(why_not) => self.tell(&origin, &why_not),
                }
            }
            Wish::Enter(_) if self.follow_ups.len() + self.waiting_steers().count() >= MOST_QUEUED => {
                self.tell(&origin, "Not run, as too many messages are waiting.");
            }
            Wish::Enter(text) => self.enter_from(origin, text).await,
        }
    }

    async fn enter_from(&mut self, origin: Origin, text: String) {
        let is_prompt = !text.starts_with('/');
        if is_prompt {
            self.mirror.expect(origin.clone(), &text);
        }
        let entry = Entry { phone: Some(origin.clone()), ..text.into() };
        if self.dialog.is_some() || self.waiting.is_some() {
            self.tell(&origin, "Queued, until the terminal has finished with a command.");
            return self.follow_ups.push_back(entry);
        }
        if is_prompt && self.asking.is_some() {
            self.tell(&origin, "Queued. The agent is waiting for the answer to its question.");
        }
        let waiting = self.follow_ups.len();
        self.submit(entry, false).await;
        if self.follow_ups.len() > waiting {
            self.tell(&origin, "Queued, until this turn ends.");
        }
    }

    pub(super) fn tell(&self, origin: &Origin, text: &str) {
        self.mirror.reply(origin, text);
    }

    /// Sends a phone the part of a command's view that it can show.
    pub(super) fn tell_view(&self, origin: &Origin, view: &View) {
        match view {
            View::Text(text) | View::Warning(text) => self.tell(origin, text),
            View::Table(table) => {
                self.tell(origin, &table.rows.iter().map(|row| row.join(" · ")).collect::<Vec<_>>().join("\n"))
            }
            _ => {}
        }
    }
}
