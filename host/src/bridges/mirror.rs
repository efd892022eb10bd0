//! What phones are told of the conversation, and their answers to its questions.

use std::collections::VecDeque;
use std::sync::Arc;

use super::channel::{Channel, TERMINAL_ONLY};
use super::queue::Kind;
use super::{Bridges, Origin};
use crate::agent::End;
use crate::conversation::Source;
use crate::conversation::text::{printable, shorten};
use crate::conversation::{Answer, Approval, Event, Role};
use crate::plugins::exchange::Button;

const TOOL_LINE: usize = 200;
const LONGEST_REPLY: usize = 3000;
/// What cannot be shown whole cannot be approved from a phone.
const LONGEST_QUESTION: usize = 20_000;

pub struct Mirror {
    bridges: Bridges,
    /// Prompts from phones that have not entered the conversation yet.
    expected: VecDeque<(Origin, String)>,
    /// The phones that gave a prompt of this turn. They get its answers, also if they are not the recipient.
    askers: Vec<Origin>,
    question: Option<Asked>,
    /// Starts anywhere, so that a button from an earlier process is unlikely to fit.
    last_number: u32,
}

struct Asked {
    approval: Approval,
    /// Those who were shown it, and may answer.
    of: Vec<Origin>,
}

impl Mirror {
    pub fn new(bridges: Bridges) -> Self {
        Mirror {
            bridges,
            expected: VecDeque::new(),
            askers: Vec::new(),
            question: None,
            last_number: fastrand::u32(1000..90_000),
        }
    }

    fn channels(&self) -> Vec<Arc<Channel>> {
        self.bridges
            .serving()
            .values()
            .map(|running| running.channel.clone())
            .filter(|channel| !channel.has_ended())
            .collect()
    }

    fn mask(&self, text: &str) -> String {
        self.bridges.engine.permissions.masker().mask(text).into()
    }

    pub fn expect(&mut self, origin: Origin, prompt: &str) {
        self.expected.truncate(100);
        self.expected.push_front((origin, prompt.into()));
    }

    /// Gives up on a prompt, and says who wrote it.
    pub fn unexpect(&mut self, prompt: &str) -> Option<Origin> {
        let position = self.expected.iter().rposition(|(_, text)| text == prompt)?;
        self.expected.remove(position).map(|(origin, _)| origin)
    }

    pub fn event(&mut self, event: &Event) {
        if !matches!(event, Event::Stored(_) | Event::ToolStarted { .. } | Event::Approval(_))
            || self.channels().is_empty()
        {
            return;
        }
        match event {
            Event::Stored(message) if message.role == Role::User => {
                let prompt = message.typed_words().unwrap_or_default();
                let asker = self.unexpect(prompt);
                self.askers.extend(asker.clone().filter(|asker| !self.askers.contains(asker)));
                // The user's own command may well hold a secret that we do not know.
                if message.source != Source::OwnCommand {
                    let from = asker.as_ref().map(|origin| origin.bridge.as_str());
                    self.broadcast(Kind::Plain, &format!("👤 {}", self.mask(prompt)), from);
                }
            }
            Event::Stored(message) if message.role == Role::Assistant && !message.text().trim().is_empty() => {
                let answer = self.mask(message.text().trim());
                // A heading, a list or a fence must start its line.
                let gap = if answer.starts_with(char::is_alphabetic) { " " } else { "\n\n" };
                self.broadcast(Kind::Markdown, &format!("🤖{gap}{answer}"), None);
            }
            Event::ToolStarted { tool, subject } => {
                let subject = self.mask(subject.trim()).replace('\n', " ↵ ");
                self.broadcast(
                    Kind::Tool,
                    format!("🔧 {tool}: {}", shorten(&subject, TOOL_LINE)).trim_end_matches(": "),
                    None,
                );
            }
            Event::Approval(approval) => self.ask(approval),
            _ => {}
        }
    }

    pub fn end(&mut self, end: &End) {
        self.question = None;
        let words = match end {
            _ if self.channels().is_empty() => None,
            End::Done | End::HandedOff(_) => None,
            End::Interrupted => Some("Interrupted".into()),
            End::OutOfSteps => Some("Stopped at --max-turns".into()),
            End::Failed(error) => Some(self.mask(&format!("{error:#}"))),
        };
        if let Some(words) = words {
            self.broadcast(Kind::Plain, &format!("⚠️ {}", shorten(&words, LONGEST_REPLY)), None);
        }
        self.askers.clear();
    }

    fn broadcast(&self, kind: Kind, text: &str, except: Option<&str>) {
        for channel in self.channels().iter().filter(|channel| Some(channel.name()) != except) {
            let recipient = channel.settings().ok().and_then(|settings| settings.recipient);
            let askers = self.askers.iter().filter(|asker| asker.bridge == channel.name()).map(|asker| &asker.sender);
            for to in recipient.iter().chain(askers.filter(|&asker| Some(asker) != recipient.as_ref())) {
                channel.post(kind.clone(), to, text, Vec::new());
            }
        }
    }

    /// To one person alone.
    pub fn reply(&self, origin: &Origin, text: &str) {
        for channel in self.channels().iter().filter(|channel| channel.name() == origin.bridge) {
            channel.post(Kind::Plain, &origin.sender, &shorten(&self.mask(text), LONGEST_REPLY), Vec::new());
        }
    }

    fn ask(&mut self, approval: &Approval) {
        self.last_number += 1;
        let (question, number, mut of) = (&approval.question, self.last_number, Vec::new());
        let shown = format!(
            "❓ {}: this {}.\n\n{}\n{}",
            question.tool,
            question.reason,
            question.subject,
            question.diff.as_deref().unwrap_or_default()
        );
        let whole = printable(shown.trim_end());
        let shown = self.mask(&whole);
        // A mask could hide what the command does.
        let is_whole = shown == whole && shown.len() <= LONGEST_QUESTION;
        for channel in self.channels() {
            let Some(to) = channel.settings().ok().and_then(|settings| settings.recipient) else { continue };
            let kind = Kind::Question(approval.clone());
            if channel.plugin.manifest.spec.approvals && is_whole {
                let button =
                    |label: &str| Button { label: label.into(), text: format!("/{} {number}", label.to_lowercase()) };
                channel.post(
                    kind,
                    &to,
                    &format!("{shown}\n\nAnswer /yes {number} or /no {number}"),
                    vec![button("Yes"), button("No")],
                );
                of.push(Origin { bridge: channel.name().into(), sender: to });
            } else {
                channel.post(kind, &to, &format!("{}\n\n{TERMINAL_ONLY}", shorten(&shown, 1000)), Vec::new());
            }
        }
        self.question = Some(Asked { approval: approval.clone(), of });
    }

    /// An answer counts once, for the question whose number it has, from someone who was asked. The error says why not.
    pub fn answer(&mut self, origin: &Origin, number: Option<u32>, answer: Answer) -> Result<(), String> {
        let Some(Asked { approval, of }) = self.question.as_ref().filter(|asked| asked.approval.is_open()) else {
            return Err("That question is no longer open.".into());
        };
        match number {
            _ if !of.contains(origin) => Err("That question is not yours to answer.".into()),
            None => Err(format!("Say which question, as in /yes {0} or /no {0}", self.last_number)),
            Some(number) if number != self.last_number => Err("That question is no longer open.".into()),
            Some(_) => {
                approval.answer(answer);
                self.question = None;
                Ok(())
            }
        }
    }
}
