//! What is stored of one bridge, in `secure_storage`. It is read for each message, so that a change holds at once.

use anyhow::Result;
use context_language::anyhow;
use serde::{Deserialize, Serialize};

use crate::plugins::BridgeAccess;
use crate::store::{Store, bridge_row};

const CODE_SECONDS: i64 = 600;
const CODE_TRIES: u8 = 5;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BridgeSettings {
    pub is_on: bool,
    pub key: Option<String>,
    pub address: Option<String>,
    /// The bot's own name or number, once it has connected.
    pub account: Option<String>,
    pub allowed: Vec<String>,
    /// Gets the mirror, and alone answers approvals. Always one of `allowed`.
    pub recipient: Option<String>,
    code: Option<Code>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Code {
    digits: String,
    /// In Unix seconds.
    expires: i64,
    tries_left: u8,
}

#[derive(Debug, PartialEq)]
pub enum PairingAttempt {
    Paired,
    Failed,
    /// It failed, and the code is void.
    LastTry,
}

fn parse(stored: Option<&[u8]>) -> Result<BridgeSettings> {
    // The parser's complaint could quote the key.
    stored
        .map_or(Ok(BridgeSettings::default()), serde_json::from_slice)
        .map_err(|_| anyhow!("its settings are damaged. Unlink it"))
}

impl BridgeSettings {
    pub fn of(store: &Store, bridge: &str) -> Result<BridgeSettings> {
        parse(store.secret(&bridge_row(bridge))?.as_deref())
    }

    /// `change` runs again if another process has got in between.
    pub fn change<T>(store: &Store, bridge: &str, mut change: impl FnMut(&mut BridgeSettings) -> T) -> Result<T> {
        let row = bridge_row(bridge);
        loop {
            let stored = store.secret(&row)?;
            let mut settings = parse(stored.as_deref())?;
            let before = settings.clone();
            let result = change(&mut settings);
            if settings == before
                || store.swap_secret(&row, &serde_json::to_vec(&settings)?, |now| now == stored.as_deref())?
            {
                return Ok(result);
            }
        }
    }

    pub fn access(&self) -> BridgeAccess {
        BridgeAccess { address: self.address.clone(), key: self.key.clone() }
    }

    pub fn allow(&mut self, person: &str) {
        if !self.allowed.iter().any(|allowed| allowed == person) {
            self.allowed.push(person.into());
        }
    }

    pub fn deny(&mut self, person: &str) {
        self.allowed.retain(|allowed| allowed != person);
        self.recipient.take_if(|recipient| recipient == person);
    }

    /// Makes a code that replaces any earlier one.
    pub fn offer_pairing(&mut self, now: jiff::Timestamp) -> String {
        let digits = format!("{:06}", uuid::Uuid::new_v4().as_u128() % 1_000_000);
        self.code =
            Some(Code { digits: digits.clone(), expires: now.as_second() + CODE_SECONDS, tries_left: CODE_TRIES });
        digits
    }

    pub fn try_code(&mut self, sender: &str, digits: &str, now: jiff::Timestamp) -> PairingAttempt {
        let Some(code) = self.code.take().filter(|code| now.as_second() < code.expires) else {
            return PairingAttempt::Failed;
        };
        if code.digits == digits {
            self.allow(sender);
            self.recipient.get_or_insert(sender.into());
            return PairingAttempt::Paired;
        }
        self.code = (code.tries_left > 1).then(|| Code { tries_left: code.tries_left - 1, ..code });
        if self.code.is_some() { PairingAttempt::Failed } else { PairingAttempt::LastTry }
    }
}

#[cfg(test)]
mod tests {
    use jiff::{SignedDuration, Timestamp};

    use super::*;

    #[test]
    fn a_code_lasts_ten_minutes() {
        for (minutes, attempt) in [(9, PairingAttempt::Paired), (10, PairingAttempt::Failed)] {
            let mut settings = BridgeSettings::default();
            let now = Timestamp::UNIX_EPOCH;
            let code = settings.offer_pairing(now);
            assert_eq!(settings.try_code("7", &code, now + SignedDuration::from_mins(minutes)), attempt);
        }
    }
}
