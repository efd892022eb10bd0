//! What phones are told of the conversation, and whose answers to its questions count.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use context_language::{Phrase, phrase, tr};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::channel::{Channel, TERMINAL_ONLY};
use super::queue::OutgoingKind;
use super::{Board, Bridges, PhoneOrigin};
use crate::conversation::text::{printable, shorten};
use crate::conversation::{ConsentQuestion, Inquiry, InquiryOption, Question};
use crate::plugins::exchange::Button;

const LONGEST_TOOL_LINE: usize = 200;
const LONGEST_PROBLEM: usize = 3000;
/// Of a command's output, in characters. It is sent in several messages.
const LONGEST_REPLY: usize = 12_000;
/// What cannot be shown whole cannot be approved from a phone.
const LONGEST_QUESTION: usize = 20_000;
const LONGEST_QUOTED_QUESTION: usize = 1000;
const LONGEST_BUTTON: usize = 40;
/// A bare yes that comes sooner than this was meant for an earlier question.
const TIME_TO_READ: Duration = Duration::from_secs(1);
const NOT_OPEN: Phrase = phrase!("That question is no longer open.");

pub struct Mirror {
    bridges: Bridges,
    /// The phones that gave a prompt of this turn. They get its answers, even if they are not the recipient.
    askers: Vec<PhoneOrigin>,
    question: Option<OpenQuestion>,
    /// The text of a team's board as each bridge was last given it.
    boards: HashMap<String, String>,
    /// It starts anywhere, so that a button from an earlier process is unlikely to fit.
    last_number: u32,
}

struct OpenQuestion {
    /// Those who were shown it, and may answer.
    asked: Vec<PhoneOrigin>,
    is_inquiry: bool,
    opened: Instant,
    /// Dropping this takes the question out of the queues where it still waits to be sent.
    _unsent: DropGuard,
}

impl Mirror {
    pub fn new(bridges: Bridges) -> Self {
        Mirror {
            bridges,
            askers: Vec::new(),
            question: None,
            boards: HashMap::new(),
            last_number: fastrand::u32(1000..90_000),
        }
    }

    fn channels(&self) -> Vec<Arc<Channel>> {
        let serving = self.bridges.serving();
        serving.values().map(|running| running.channel.clone()).filter(|channel| !channel.has_ended()).collect()
    }

    fn mask(&self, text: &str) -> String {
        self.bridges.engine.permissions.masker().mask(text).into()
    }

    /// A phone's own prompt is not echoed on its bridge.
    pub fn prompt(&mut self, words: &str, from: Option<&PhoneOrigin>) {
        if let Some(from) = from.filter(|from| !self.askers.contains(from)) {
            self.askers.push(from.clone());
        }
        self.broadcast(&OutgoingKind::Plain, from, || format!("👤 {}", self.mask(words)));
    }

    pub fn answer(&self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        self.broadcast(&OutgoingKind::Markdown, None, || {
            let answer = self.mask(text.trim());
            // A heading, a list or a fence must start its line.
            let gap = if answer.starts_with(char::is_alphabetic) { " " } else { "\n\n" };
            format!("🤖{gap}{answer}")
        });
    }

    pub fn tool(&self, tool: &str, subject: &str) {
        self.broadcast(&OutgoingKind::Tool, None, || {
            let subject = self.mask(subject.trim()).replace('\n', " ↵ ");
            format!("🔧 {tool}: {}", shorten(&subject, LONGEST_TOOL_LINE)).trim_end_matches(": ").into()
        });
    }

    pub fn end_turn(&mut self, problem: Option<&str>) {
        if let Some(problem) = problem {
            self.broadcast(&OutgoingKind::Plain, None, || {
                format!("⚠️ {}", shorten(&self.mask(problem), LONGEST_PROBLEM))
            });
        }
        self.askers.clear();
        self.boards.clear();
    }

    /// What the turn shows beside its messages, such as a team's plan.
    pub fn show(&self, text: &str) {
        self.broadcast(&OutgoingKind::Plain, None, || self.fitted(text));
    }

    pub fn board(&mut self, board: &Board) {
        for channel in self.channels() {
            let Some(text) = board.text(channel.plugin.manifest.spec.updates, |text| self.mask(text)) else { continue };
            let text = shorten(&text, channel.plugin.manifest.spec.message_size / 2).into_owned();
            if self.boards.insert(channel.name().into(), text.clone()).as_ref() != Some(&text) {
                self.send_to_followers(&channel, &OutgoingKind::Update(board.topic), &text);
            }
        }
    }

    fn fitted(&self, text: &str) -> String {
        let masked = self.mask(text);
        match masked.char_indices().nth(LONGEST_REPLY) {
            Some((end, _)) => tr!("{}\n… The rest is too long for a phone.", &masked[..end]),
            None => masked,
        }
    }

    /// The recipient follows every turn, and others the turns that they have written in.
    fn send_to_followers(&self, channel: &Channel, kind: &OutgoingKind, text: &str) {
        let recipient = channel.settings().ok().and_then(|settings| settings.recipient);
        let askers = self.askers.iter().filter(|asker| asker.bridge == channel.name()).map(|asker| &asker.sender);
        for to in recipient.iter().chain(askers.filter(|&asker| Some(asker) != recipient.as_ref())) {
            channel.post(kind.clone(), to, text, Vec::new());
        }
    }

    /// The text is worked out only if a bridge is on, as masking takes time.
    fn broadcast(&self, kind: &OutgoingKind, except: Option<&PhoneOrigin>, text: impl FnOnce() -> String) {
        let mut channels = self.channels();
        channels.retain(|channel| except.is_none_or(|except| except.bridge != channel.name()));
        if channels.is_empty() {
            return;
        }
        let text = text();
        for channel in channels {
            self.send_to_followers(&channel, kind, &text);
        }
    }

    /// Sends a text to one person alone.
    pub fn reply(&self, origin: &PhoneOrigin, text: &str) {
        for channel in self.channels().iter().filter(|channel| channel.name() == origin.bridge) {
            channel.post(OutgoingKind::Plain, &origin.sender, &self.fitted(text), Vec::new());
        }
    }

    /// `asker` is the label of the worker that asks, if one does.
    pub fn ask(&mut self, question: &Question, asker: Option<&str>) {
        let channels = self.channels();
        if channels.is_empty() {
            return;
        }
        self.last_number += 1;
        let closed = CancellationToken::new();
        let mut asked = Vec::new();
        for channel in channels {
            let Some(to) = channel.settings().ok().and_then(|settings| settings.recipient) else { continue };
            let (text, buttons) = match question {
                Question::Consent(question) => self.consent_message(question, channel.plugin.manifest.spec.approvals),
                Question::Inquiry(inquiry) => self.inquiry_message(inquiry),
            };
            let text =
                format!("❓ {}{text}", asker.map(|asker| tr!("{} asks:\n", self.mask(asker))).unwrap_or_default());
            let can_answer = buttons.is_some();
            channel.post(OutgoingKind::Question(closed.clone()), &to, &text, buttons.unwrap_or_default());
            if can_answer {
                asked.push(PhoneOrigin { bridge: channel.name().into(), sender: to });
            }
        }
        let is_inquiry = matches!(question, Question::Inquiry(_));
        self.question = Some(OpenQuestion { asked, is_inquiry, opened: Instant::now(), _unsent: closed.drop_guard() });
    }

    /// The text, and its buttons. Those are `None` if the phone may not answer.
    fn consent_message(&self, question: &ConsentQuestion, may_approve: bool) -> (String, Option<Vec<Button>>) {
        let number = self.last_number;
        let diff = question.diff.as_deref().unwrap_or_default();
        let purpose = question.stated_purpose().map(|purpose| format!("\n{purpose}")).unwrap_or_default();
        let whole = tr!("{}: this {}.{purpose}\n\n{}\n{diff}", question.tool, question.reason, question.subject);
        let whole = printable(whole.trim_end());
        let shown = self.mask(&whole);
        // A mask could hide what the command does.
        let is_whole = shown == whole && shown.len() <= LONGEST_QUESTION;
        if !may_approve || !is_whole {
            return (tr!("{}\n\n{TERMINAL_ONLY}", shorten(&shown, LONGEST_QUOTED_QUESTION)), None);
        }
        let button = |label, command| Button { label, text: format!("{command} {number}") };
        let buttons = vec![button(tr!("Yes"), "/yes"), button(tr!("No"), "/no")];
        (tr!("{shown}\n\nAnswer /yes {number} or /no {number}"), Some(buttons))
    }

    fn inquiry_message(&self, inquiry: &Inquiry) -> (String, Option<Vec<Button>>) {
        let text = tr!("{}\n\n{}.", inquiry.in_lines(), inquiry.how_to_answer());
        let button = |(option, InquiryOption { label, .. }): (usize, &InquiryOption)| Button {
            label: shorten(&self.mask(label), LONGEST_BUTTON).into(),
            text: format!("/answer {} {option}", self.last_number),
        };
        let buttons = (1..).zip(&inquiry.options).filter(|_| !inquiry.takes_several).map(button).collect();
        (self.mask(&printable(&text)), Some(buttons))
    }

    /// Whether an ordinary message from this phone is the answer to an open inquiry.
    pub fn awaits_reply_from(&self, origin: &PhoneOrigin) -> bool {
        self.question.as_ref().is_some_and(|question| question.is_inquiry && question.asked.contains(origin))
    }

    /// The number of the open question, for an answer that is a bare word. There is none if it cannot have been read yet.
    pub fn number_for_bare_answer(&self) -> Option<u32> {
        self.question.as_ref().filter(|question| question.opened.elapsed() >= TIME_TO_READ).map(|_| self.last_number)
    }

    pub fn close_question(&mut self) {
        self.question = None;
    }

    /// An answer counts for the open question if it has its number and comes from someone who was asked. The error says
    /// why not.
    pub fn check_answer(&self, origin: &PhoneOrigin, number: Option<u32>) -> Result<(), String> {
        let question = self.question.as_ref().ok_or_else(|| NOT_OPEN.shown())?;
        match number {
            _ if !question.asked.contains(origin) => Err(tr!("That question is not yours to answer.")),
            None => Err(tr!("Say which question, as in /yes {0} or /no {0}", self.last_number)),
            Some(number) if number != self.last_number => Err(NOT_OPEN.shown()),
            Some(_) => Ok(()),
        }
    }
}
