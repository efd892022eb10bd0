//! Decides what a message from a phone may do.

use anyhow::Result;
use context_language::{Phrase, phrase, tr};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::queue::OutgoingKind;
use super::settings::PairingAttempt;
use super::{BridgeEvent, BridgeSettings};
use crate::conversation::Upload;
use crate::conversation::text::shorten;
use crate::plugins::attachments::{Attachment, File};
use crate::plugins::exchange::Incoming;

const MAX_BYTES: usize = 256 << 10;
const MAX_FILE_BYTES: u64 = 10 << 20;
const HELP: Phrase = phrase!("Write a prompt, or send a photo or a document. /help lists the commands.");

/// Who wrote, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhoneOrigin {
    pub bridge: String,
    pub sender: String,
}

pub struct PhoneRequest {
    pub origin: PhoneOrigin,
    pub action: PhoneAction,
}

pub enum PhoneAction {
    /// A prompt or a slash command. The session decides which of those a phone may give.
    Enter(String),
    /// A file, with its caption.
    Upload(String, Upload),
    Status,
    Stop,
    /// With the question's number, and the words that answer it.
    Answer(Option<u32>, String),
    /// A button of the model's own question: that question's number, and the option's index.
    Choose(u32, usize),
}

fn action(text: &str) -> Option<PhoneAction> {
    let (command, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let command = command.to_lowercase();
    let words = rest.split_whitespace().collect::<Vec<_>>();
    match (command.as_str(), &words[..]) {
        ("/stop", []) => Some(PhoneAction::Stop),
        ("/yes" | "/sí" | "/si" | "/no", [] | [_]) => {
            Some(PhoneAction::Answer(words.first().and_then(|word| word.parse().ok()), command[1..].into()))
        }
        ("/answer", [number, option]) => {
            Some(PhoneAction::Choose(number.parse().ok()?, option.parse::<usize>().ok()?.checked_sub(1)?))
        }
        // A reason must not be taken for an answer of its own.
        ("/no", [number, reason @ ..]) => {
            Some(PhoneAction::Answer(number.parse().ok(), format!("no, {}", reason.join(" "))))
        }
        ("/status", []) => Some(PhoneAction::Status),
        ("/start", _) => None,
        _ if text.is_empty() || text.starts_with('!') => None,
        _ => Some(PhoneAction::Enter(text.into())),
    }
}

/// The error is what the sender is told.
fn upload(caption: &str, attachment: Attachment) -> Result<PhoneAction, String> {
    match attachment {
        Attachment::File(File { name, bytes }) if bytes.len() as u64 <= MAX_FILE_BYTES => {
            // With the name first, no caption can pass for a command.
            let caption = format!("[{}] {caption}", shorten(&name, 100)).trim_end().into();
            Ok(PhoneAction::Upload(caption, Upload { name, bytes }))
        }
        Attachment::File(_) | Attachment::TooLarge => {
            Err(tr!("Not sent to the agent, as that file is over the limit of {} MiB.", MAX_FILE_BYTES >> 20))
        }
        Attachment::Failed(reason) => {
            Err(tr!("That file could not be fetched: {}. Send it again.", shorten(&reason, 200)))
        }
        Attachment::Unsupported => Err(tr!(
            "Not sent to the agent. It takes text, photos and documents, but no voice notes, videos or stickers."
        )),
    }
}

/// The digits of `/start 123456`, or of those alone.
fn pairing_code(text: &str) -> Option<&str> {
    let digits = text.get(..6).filter(|start| start.eq_ignore_ascii_case("/start")).map_or(text, |_| text[6..].trim());
    (digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}

impl Channel {
    pub(super) fn size_limit(&self, sender: &str) -> u64 {
        let is_allowed = self.settings().is_ok_and(|settings| settings.allowed.iter().any(|allowed| allowed == sender));
        if is_allowed { MAX_FILE_BYTES } else { 0 }
    }

    pub(super) async fn receive(
        &self,
        message: Incoming,
        attachment: Option<Attachment>,
        settings: &BridgeSettings,
        started: Timestamp,
    ) -> Result<()> {
        let sender = &message.sender;
        let text = message.text.trim();
        let is_allowed = settings.allowed.contains(sender);
        let reply = |words: &str| self.post(OutgoingKind::Plain, sender, words, Vec::new());
        if message.is_group || sender.len() > 200 {
            return Ok(());
        }
        let Some(bridge_events) = self.bridge_events.get().filter(|_| !self.has_ended()) else {
            if is_allowed {
                reply(&if self.has_ended() {
                    tr!("Not run, as the bridge is stopping.")
                } else {
                    tr!("Not run, as the bridge was being set up.")
                });
            }
            return Ok(());
        };
        if let Some(digits) = pairing_code(text).filter(|_| !is_allowed || text.starts_with('/')) {
            match BridgeSettings::change(&self.engine.host.store, self.name(), |settings| {
                settings.try_code(sender, digits, Timestamp::now())
            })? {
                PairingAttempt::Paired => {
                    self.notify(tr!("paired with {sender}"));
                    reply(&tr!("Paired. {HELP}"));
                    return Ok(());
                }
                PairingAttempt::LastTry => self.notify(tr!("the pairing code is void, after too many wrong tries")),
                PairingAttempt::Failed => {}
            }
        }
        // The service's clock is heeded only for a backlog, so that a wrong one here cannot silence the bridge.
        let is_stale = message.is_backlog && i128::from(message.sent_ms) < started.as_millisecond().into();
        let action = match attachment {
            Some(attachment) => upload(text, attachment),
            None => action(text).ok_or_else(|| {
                if text.starts_with('!') { tr!("That is for the terminal only. {HELP}") } else { HELP.shown() }
            }),
        };
        match action {
            _ if !is_allowed => {}
            _ if is_stale => reply(&tr!("Not run, as the bridge was off when you sent it: {}", shorten(text, 80))),
            _ if text.len() > MAX_BYTES => reply(&tr!("Not run, as it is over the limit of {} KiB.", MAX_BYTES >> 10)),
            Ok(action) => {
                let origin = PhoneOrigin { bridge: self.name().into(), sender: sender.clone() };
                bridge_events.send(BridgeEvent::PhoneRequest(PhoneRequest { origin, action })).await.ok();
            }
            Err(why_not) => reply(&why_not),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_fuzzed_text_reaches_the_shell() {
        crate::mutation::check_spoiled(
            &["/provider a profile b", "/model c", "/no 12 because", "/start 123456", "!ls", "/exit"],
            5000,
            |text| {
                assert!(pairing_code(&text).is_none_or(|code| code.len() == 6));
                if let Some(PhoneAction::Enter(line)) = action(&text) {
                    assert!(!line.starts_with('!'), "{text:?}");
                }
            },
        );
    }
}
