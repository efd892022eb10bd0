//! Remembers that an account has run out, for every process, so that none keeps asking it.

use context_language::message;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Account;
use super::failure::Failure;
use super::retry::LONGEST_WAIT;
use crate::log::OrLog;
use crate::plugins::chat::ErrorKind;

/// For a service that does not say when to come back.
const USUAL_REST_MS: u64 = 3_600_000;

#[derive(Serialize, Deserialize)]
pub struct Spent {
    pub reason: String,
    /// In Unix time.
    pub until_ms: i64,
    /// Whether the service named that time. If not, the user may have added credit since.
    pub is_time_stated: bool,
    /// Whether it has only been asked too often, and so lacks no credit.
    #[serde(default)]
    pub is_rate_limit: bool,
}

impl Account {
    pub fn spent(&self) -> Option<Spent> {
        let spent: Spent = self.providers.store.state(&self.spent_key()).ok()??;
        (spent.until_ms > Timestamp::now().as_millisecond()).then_some(spent)
    }

    pub fn forget_being_spent(&self) {
        if self.spent().is_some() {
            self.providers.store.remove_state(&self.spent_key()).or_log("noting that an account works again");
        }
    }

    pub(super) fn note_failure(&self, error: &Failure) {
        let is_long_wait = error.retry_after_ms.is_some_and(|delay| u128::from(delay) > LONGEST_WAIT.as_millis());
        if error.kind == ErrorKind::QuotaSpent || error.kind == ErrorKind::RateLimit && is_long_wait {
            let rest = error.retry_after_ms.unwrap_or(USUAL_REST_MS);
            let until_ms = Timestamp::now().as_millisecond().saturating_add_unsigned(rest);
            let spent = Spent {
                reason: error.reason.to_string(),
                until_ms,
                is_time_stated: error.retry_after_ms.is_some(),
                is_rate_limit: error.kind == ErrorKind::RateLimit,
            };
            self.providers.store.set_state(&self.spent_key(), &spent).or_log("noting that an account is spent");
        }
    }

    /// The error that it gave, as it stands now.
    pub fn still_spent(&self, spent: Spent) -> super::ModelError {
        let left = spent.until_ms.saturating_sub(Timestamp::now().as_millisecond()) / 60_000 + 1;
        let reason = message!(
            "{}. It is left alone for another {}, or until you choose it again",
            spent.reason,
            crate::conversation::text::span(left)
        );
        let kind = if spent.is_rate_limit { ErrorKind::RateLimit } else { ErrorKind::QuotaSpent };
        self.explain(Failure::new(kind, reason))
    }

    fn spent_key(&self) -> String {
        format!("spent/{}", self.fingerprint)
    }
}
