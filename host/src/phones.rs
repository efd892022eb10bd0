//! The front end for phones. It turns what the bridges let through into operations, and has the mirror tell the phones of
//! the session's events.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc::Receiver;

use crate::bridges::{BridgeEvent, Mirror, PhoneAction, PhoneOrigin, PhoneRequest};
use crate::commands::Output;
use crate::conversation::text::shorten;
use crate::conversation::{Answer, Question, Role, Source};
use crate::session::{Author, Client, Deferral, Dialogs, Entry, Event, Operation, QuestionId, Session, TurnEnding};

const QUOTED_ENTRY_LENGTH: usize = 80;

pub struct Phones {
    client: Client,
    bridge_events: Receiver<BridgeEvent>,
    mirror: Mirror,
    is_turn_running: bool,
    /// The question that the mirror has put.
    question: Option<(QuestionId, Arc<Question>)>,
}

impl Phones {
    pub fn attach(session: &mut Session) -> Phones {
        let bridge_events = session.listen_to_bridges();
        let client = session.attach(Dialogs::NotShown);
        let mirror = Mirror::new(client.state().bridges.clone());
        Phones { client, bridge_events, mirror, is_turn_running: false, question: None }
    }

    /// Starts the bridges that were on, and serves for as long as the session does.
    pub async fn serve(mut self) -> Result<Infallible> {
        let bridges = self.client.state().bridges.clone();
        for text in [bridges.import_legacy(), bridges.resume()].concat() {
            self.client.send(Operation::Announce { text, is_warning: true }).await?;
        }
        loop {
            tokio::select! {
                biased;
                event = self.client.next() => self.on_event(event?),
                Some(bridge_event) = self.bridge_events.recv() => {
                    if let Some(operation) = self.operation_for(bridge_event) {
                        self.client.send(operation).await?;
                    }
                }
            }
        }
    }

    fn operation_for(&self, bridge_event: BridgeEvent) -> Option<Operation> {
        let PhoneRequest { origin, action } = match bridge_event {
            BridgeEvent::Notice(text) => return Some(Operation::Announce { text, is_warning: false }),
            BridgeEvent::PhoneRequest(request) => request,
        };
        let refusal = match action {
            PhoneAction::Enter(text) if !text.starts_with('/') && self.mirror.awaits_reply_from(&origin) => {
                return self.answer(Answer::Reply(text), origin);
            }
            PhoneAction::Enter(text) => {
                let entry = Entry { phone: Some(origin), ..text.into() };
                return Some(Operation::Submit { entry, is_follow_up: false });
            }
            PhoneAction::Stop if self.is_turn_running => return Some(Operation::Interrupt),
            PhoneAction::Stop => "Nothing is running.".into(),
            PhoneAction::Answer(number, words) => match self.mirror.check_answer(&origin, number) {
                Ok(()) if self.mirror.awaits_reply_from(&origin) => return self.answer(Answer::Reply(words), origin),
                Ok(()) => return self.answer(Answer::from_words(&words), origin),
                Err(why_not) => why_not,
            },
            PhoneAction::Choose(number, index) => {
                match (self.mirror.check_answer(&origin, Some(number)), self.label(index)) {
                    (Ok(()), Some(label)) => return self.answer(Answer::Reply(label), origin),
                    (Ok(()), None) => "That question has no such option.".into(),
                    (Err(why_not), _) => why_not,
                }
            }
        };
        self.mirror.reply(&origin, &refusal);
        None
    }

    fn answer(&self, answer: Answer, origin: PhoneOrigin) -> Option<Operation> {
        Some(Operation::Answer { question: self.question.as_ref()?.0, answer, phone: Some(origin) })
    }

    /// The label of one of the open inquiry's options.
    fn label(&self, index: usize) -> Option<String> {
        let Question::Inquiry(inquiry) = &*self.question.as_ref()?.1 else { return None };
        Some(inquiry.options.get(index)?.label.clone())
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::TurnStarted { .. } => self.is_turn_running = true,
            // The user's own command may well hold a secret that we do not know.
            Event::Stored { message, .. } if message.source == Source::OwnCommand => {}
            Event::Stored { message, author } => match message.typed_words() {
                Some(words) => self.mirror.prompt(words, author.and_then(|author| author.phone).as_ref()),
                None if message.role == Role::Assistant => self.mirror.answer(&message.text()),
                None => {}
            },
            Event::ToolStarted { tool, subject, .. } => self.mirror.tool(&tool, &subject),
            Event::Asked { id, question, .. } => {
                self.question = Some((id, question.clone()));
                self.mirror.ask(&question);
            }
            Event::Answered { answer, .. } => {
                self.question = None;
                self.mirror.close_question();
                if let Some((answer, author)) = answer {
                    self.reply(&author, &format!("{}.", answer.verdict()));
                }
            }
            Event::TurnEnded { result, .. } => {
                self.is_turn_running = false;
                self.mirror.end_turn(match &result.ending {
                    TurnEnding::Done | TurnEnding::HandedOff(_) => None,
                    TurnEnding::Interrupted => Some("Interrupted"),
                    TurnEnding::OutOfSteps => Some("Stopped at --max-turns"),
                    TurnEnding::Failed(error) => Some(error),
                });
            }
            Event::Output { output: Output::Text(text) | Output::Warning(text), author }
            | Event::Failed { error: text, author } => self.reply(&author, &text),
            Event::Output { output: Output::Table { rows, .. }, author } => {
                self.reply(&author, &rows.iter().map(|row| row.join(" · ")).collect::<Vec<_>>().join("\n"));
            }
            Event::Deferred { reason, author } => self.reply(&author, describe_deferral(reason)),
            Event::Returned { entry, author } => {
                let quoted = shorten(&entry.text, QUOTED_ENTRY_LENGTH);
                self.reply(&author, &format!("Not run, as what came before it did not finish: {quoted}"));
            }
            _ => {}
        }
    }

    /// It does nothing unless the author is a phone.
    fn reply(&self, author: &Author, text: &str) {
        if let Some(phone) = &author.phone {
            self.mirror.reply(phone, text);
        }
    }
}

fn describe_deferral(reason: Deferral) -> &'static str {
    match reason {
        Deferral::UntilCommandEnds => "Queued, until the terminal has finished with a command.",
        Deferral::UntilAnswered => "Queued. The agent is waiting for the answer to its question.",
        Deferral::UntilTurnEnds => "Queued, until this turn ends.",
        Deferral::QueueIsFull => "Not run, as too many messages are waiting.",
    }
}
