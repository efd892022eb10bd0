//! Decides what a message from a phone may do.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::queue::OutgoingKind;
use super::settings::PairingAttempt;
use super::{BridgeEvent, BridgeSettings};
use crate::conversation::text::shorten;
use crate::plugins::exchange::Incoming;

const MAX_BYTES: usize = 256 << 10;
const HELP: &str = "Write a prompt, or one of /status, /model NAME, /provider NAME [profile NAME] and /stop. \
                    Anything else that starts with / or ! is for the terminal only.";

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

#[derive(Debug, PartialEq)]
pub enum PhoneAction {
    /// A prompt, or one of the few slash commands that a phone may give.
    Enter(String),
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
    // No flag or quoting, and no address, to which a key would then go.
    let is_name = |word: &&str| {
        word.starts_with(char::is_alphanumeric) && word.chars().all(|c| c.is_alphanumeric() || "._:/@+-".contains(c))
    };
    match (command.as_str(), &words[..]) {
        ("/stop", []) => Some(PhoneAction::Stop),
        ("/yes", [] | [_]) | ("/no", []) | ("/no", [_]) => {
            Some(PhoneAction::Answer(words.first().and_then(|word| word.parse().ok()), command[1..].into()))
        }
        ("/answer", [number, option]) => {
            Some(PhoneAction::Choose(number.parse().ok()?, option.parse::<usize>().ok()?.checked_sub(1)?))
        }
        // A reason must not be taken for an answer of its own.
        ("/no", [number, reason @ ..]) => {
            Some(PhoneAction::Answer(number.parse().ok(), format!("no, {}", reason.join(" "))))
        }
        ("/status", []) | ("/model", [] | [_]) | ("/provider", [] | [_] | [_, "profile", _])
            if words.iter().all(is_name) =>
        {
            Some(PhoneAction::Enter(format!("{command} {}", words.join(" ")).trim_end().into()))
        }
        _ if text.is_empty() || text.starts_with(['/', '!']) => None,
        _ => Some(PhoneAction::Enter(text.into())),
    }
}

/// The digits of `/start 123456`, or of those alone.
fn pairing_code(text: &str) -> Option<&str> {
    let digits = text.get(..6).filter(|start| start.eq_ignore_ascii_case("/start")).map_or(text, |_| text[6..].trim());
    (digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}

impl Channel {
    pub(super) async fn receive(&self, message: Incoming, settings: &BridgeSettings, started: Timestamp) -> Result<()> {
        let sender = &message.sender;
        let text = message.text.trim();
        let is_allowed = settings.allowed.contains(sender);
        let reply = |words: &str| self.post(OutgoingKind::Plain, sender, words, Vec::new());
        if message.is_group || sender.len() > 200 {
            return Ok(());
        }
        if let Some(digits) = pairing_code(text).filter(|_| !is_allowed || text.starts_with('/')) {
            match BridgeSettings::change(&self.engine.host.store, self.name(), |settings| {
                settings.try_code(sender, digits, Timestamp::now())
            })? {
                PairingAttempt::Paired => {
                    self.notify(format!("paired with {sender}"));
                    reply(&format!("Paired. {HELP}"));
                    return Ok(());
                }
                PairingAttempt::LastTry => self.notify("the pairing code is void, after too many wrong tries"),
                PairingAttempt::Failed => {}
            }
        }
        // The service's clock is heeded only for a backlog, so that a wrong one here cannot silence the bridge.
        let is_stale = message.is_backlog && i128::from(message.sent_ms) < started.as_millisecond().into();
        match (action(text), self.bridge_events.get()) {
            _ if !is_allowed => {}
            _ if is_stale => reply(&format!("Not run, as the bridge was off when you sent it: {}", shorten(text, 80))),
            _ if text.len() > MAX_BYTES => {
                reply(&format!("Not run, as it is over the limit of {} KiB.", MAX_BYTES >> 10))
            }
            (Some(action), Some(bridge_events)) => {
                let origin = PhoneOrigin { bridge: self.name().into(), sender: sender.clone() };
                bridge_events.send(BridgeEvent::PhoneRequest(PhoneRequest { origin, action })).await.ok();
            }
            _ => reply(HELP),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_fuzzed_text_reaches_the_shell_or_another_command() {
        crate::mutation::check_spoiled(
            &["/provider a profile b", "/model c", "/no 12 because", "/start 123456", "!ls", "/exit"],
            5000,
            |text| {
                assert!(pairing_code(&text).is_none_or(|code| code.len() == 6));
                if let Some(PhoneAction::Enter(line)) = action(&text) {
                    assert!(
                        !line.starts_with(['/', '!'])
                            || ["/provider", "/model", "/status"].contains(&line.split(' ').next().unwrap()),
                        "{text:?}"
                    );
                }
            },
        );
    }
}
