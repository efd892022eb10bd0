//! The front end for phones. It turns what the bridges let through into operations, and has the mirror tell the phones of
//! the session's events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context_language::tr;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::bridges::{Board, BridgeEvent, Mirror, PhoneAction, PhoneOrigin, PhoneRequest, SETTINGS_CHECK};
use crate::conversation::text::shorten;
use crate::conversation::{Answer, Output, Question, Role, Source};
use crate::session::{
    Activity, Author, Client, Deferral, Dialogs, Entry, Event, Opening, Operation, QuestionId, Session, TurnEnding,
};
use crate::store::short_id;

const QUOTED_ENTRY_LENGTH: usize = 80;
/// Services limit how often a message may be changed.
const BOARD_SPACING: Duration = Duration::from_secs(2);

pub struct Phones {
    client: Client,
    bridge_events: Receiver<BridgeEvent>,
    mirror: Mirror,
    /// What the running turn is doing, in a few words.
    activity: Option<String>,
    /// It is there while a team runs.
    board: Option<Board>,
    /// When a change to the board is to be sent.
    board_due: Option<Instant>,
    /// The output of a phone's command, which is gathered into one message.
    gathered: Option<(PhoneOrigin, Vec<String>)>,
    /// The question that the mirror has put.
    question: Option<(QuestionId, Arc<Question>)>,
}

impl Phones {
    pub fn attach(session: &mut Session) -> Phones {
        let bridge_events = session.listen_to_bridges();
        let client = session.attach(Dialogs::NotShown);
        let mirror = Mirror::new(client.state().bridges.clone());
        Phones {
            client,
            bridge_events,
            mirror,
            activity: None,
            board: None,
            board_due: None,
            gathered: None,
            question: None,
        }
    }

    /// Starts the bridges that were on, and serves for as long as the session does. A REPL gives `has_detached`, and until then
    /// takes over any bridge that another process leaves.
    pub async fn serve(mut self, has_detached: Option<&CancellationToken>) -> Result<Infallible> {
        let bridges = self.client.state().bridges.clone();
        for text in [bridges.import_legacy(), bridges.resume()].concat() {
            self.client.send(Operation::Announce { text, is_warning: true }).await?;
        }
        let may_take_over = has_detached.filter(|_| bridges.is_any_set_up());
        let mut next_look = Instant::now() + SETTINGS_CHECK;
        loop {
            tokio::select! {
                biased;
                event = self.client.next() => {
                    self.on_event(event?);
                    while let Some(event) = self.client.try_next() {
                        self.on_event(event);
                    }
                    self.send_gathered();
                }
                () = sleep_until(self.board_due.unwrap_or(next_look)), if self.board_due.is_some() => self.send_board(),
                () = sleep_until(next_look), if may_take_over.is_some_and(|has_detached| !has_detached.is_cancelled()) => {
                    bridges.take_over();
                    next_look = Instant::now() + SETTINGS_CHECK;
                }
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
            PhoneAction::Enter(text)
                if self.question.is_some() && !matches!(Answer::from_words(&text), Answer::No(Some(_))) =>
            {
                // Saving a rule widens rights, so from a phone "always" holds only once.
                let answer = if Answer::from_words(&text).allows() { Answer::Once } else { Answer::No(None) };
                match self.mirror.check_answer(&origin, self.mirror.number_for_bare_answer()) {
                    Ok(()) => return self.answer(answer, origin),
                    Err(why_not) => why_not,
                }
            }
            PhoneAction::Enter(text) => {
                return Some(submission(text.into(), origin));
            }
            PhoneAction::Upload(caption, upload) => {
                return Some(submission(Entry { uploads: vec![upload], ..caption.into() }, origin));
            }
            PhoneAction::Status => {
                let state = self.client.state();
                let activity = self.activity.clone().filter(|_| self.question.is_none());
                let doing = activity.unwrap_or_else(|| state.phase().words().shown());
                self.mirror.reply(&origin, &tr!("Project: {}\nNow: {doing}", state.bridges.project_name()));
                return Some(submission(String::from("/status").into(), origin));
            }
            PhoneAction::Stop if self.activity.is_some() => return Some(Operation::Interrupt),
            PhoneAction::Stop => tr!("Nothing is running."),
            PhoneAction::Answer(number, words) => match self.mirror.check_answer(&origin, number) {
                Ok(()) if self.mirror.awaits_reply_from(&origin) => return self.answer(Answer::Reply(words), origin),
                Ok(()) => return self.answer(Answer::from_words(&words), origin),
                Err(why_not) => why_not,
            },
            PhoneAction::Choose(number, index) => {
                match (self.mirror.check_answer(&origin, Some(number)), self.label(index)) {
                    (Ok(()), Some(label)) => return self.answer(Answer::Reply(label), origin),
                    (Ok(()), None) => tr!("That question has no such option."),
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

    fn change_board(&mut self, change: impl FnOnce(&mut Board)) {
        if let Some(board) = &mut self.board {
            change(board);
            self.board_due.get_or_insert(Instant::now() + BOARD_SPACING);
        }
    }

    fn send_board(&mut self) {
        self.board_due = None;
        if let Some(board) = &self.board {
            self.mirror.board(board);
        }
    }

    fn gather(&mut self, origin: PhoneOrigin, text: String) {
        if self.gathered.as_ref().is_some_and(|(earlier, _)| *earlier != origin) {
            self.send_gathered();
        }
        self.gathered.get_or_insert((origin, Vec::new())).1.push(text);
    }

    fn send_gathered(&mut self) {
        if let Some((origin, texts)) = self.gathered.take() {
            self.mirror.reply(&origin, &texts.join("\n"));
        }
    }

    fn on_event(&mut self, event: Event) {
        if !matches!(event, Event::Output { .. }) {
            self.send_gathered();
        }
        match event {
            Event::Opened { how: Opening::New, .. } => self.mirror.show(&tr!("New conversation.")),
            Event::Opened { how: Opening::Resumed, conversation, .. } => {
                self.mirror.show(&tr!("Now in conversation {}.", short_id(&conversation)));
            }
            Event::TurnStarted { activity, .. } => {
                self.board = (activity == Activity::TeamRun).then(Board::new);
                self.activity = Some(if self.board.is_some() { tr!("a team is working") } else { tr!("working") });
            }
            Event::Subagent(progress) => self.change_board(|board| board.update(progress)),
            Event::Notice(notice) => self.change_board(|board| board.note(notice)),
            Event::Shown(output) => self.mirror.show(&text_for_phone(output)),
            // The user's own command may well hold a secret that we do not know.
            Event::Stored { message, .. } if message.source == Source::OwnCommand => {}
            Event::Stored { message, author } => match message.typed_words() {
                Some(words) => self.mirror.prompt(words, author.and_then(|author| author.phone).as_ref()),
                None if message.role == Role::Assistant => self.mirror.answer(&message.text()),
                None => {}
            },
            Event::ToolStarted { tool, subject, .. } => {
                self.activity = Some(tr!("working, most recently with {tool}"));
                self.mirror.tool(&tool, &subject);
            }
            Event::Asked { id, question, asker } => {
                self.question = Some((id, question.clone()));
                self.mirror.ask(&question, asker.as_deref());
            }
            Event::Answered { answer, .. } => {
                self.question = None;
                self.mirror.close_question();
                if let Some((answer, author)) = answer {
                    self.reply(&author, &tr!("{}.", answer.verdict()));
                }
            }
            Event::TurnEnded { result, .. } => {
                self.send_board();
                self.board = None;
                self.activity = None;
                let problem = match result.ending {
                    TurnEnding::Done | TurnEnding::HandedOff(_) => None,
                    TurnEnding::Interrupted => Some(tr!("Interrupted")),
                    TurnEnding::OutOfSteps => Some(tr!("Stopped at --max-turns")),
                    TurnEnding::Failed(error) => Some(error),
                };
                self.mirror.end_turn(problem.as_deref());
            }
            Event::Output { output, author: Author { phone: Some(origin), .. } } => {
                self.gather(origin, text_for_phone(output))
            }
            Event::Failed { error, author } => self.reply(&author, &error),
            Event::Deferred { reason, author } => self.reply(&author, &describe_deferral(reason)),
            Event::Returned { entry, author } => {
                let quoted = shorten(&entry.text, QUOTED_ENTRY_LENGTH);
                self.reply(&author, &tr!("Not run, as what came before it did not finish: {quoted}"));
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

/// A secret file's diff also holds its old values, which we no longer know and so cannot mask.
fn text_for_phone(output: Output) -> String {
    match output {
        Output::Diff { file, .. } if context_secrets::classify(file.as_ref()).is_some() => {
            tr!("{file} may hold secrets, so only the terminal shows its changes.")
        }
        output => output.plain_text(),
    }
}

fn submission(entry: Entry, origin: PhoneOrigin) -> Operation {
    Operation::Submit { entry: Entry { phone: Some(origin), ..entry }, is_follow_up: false }
}

fn describe_deferral(reason: Deferral) -> String {
    match reason {
        Deferral::UntilCommandEnds => tr!("Queued, until an earlier command has finished."),
        Deferral::UntilAnswered => tr!("Queued. The agent is waiting for the answer to its question."),
        Deferral::UntilTurnEnds => tr!("Queued, until this turn ends."),
        Deferral::QueueIsFull => tr!("Not run, as too many messages are waiting."),
    }
}
