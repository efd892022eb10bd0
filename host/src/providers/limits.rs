//! An account's limits: asked of its service, or else as its latest reply reported them.

use anyhow::Result;
use context_language::{Phrase, phrase};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Account, ModelError};
use crate::plugins::chat::{Allowance, Renewal};

const MOST_LIMITS: usize = 50;
const SPENT: Phrase = phrase!("spent");

#[derive(Serialize, Deserialize)]
pub struct Limit {
    pub name: String,
    /// From 0 to 1.
    pub used: Option<f64>,
    pub detail: String,
    /// In Unix time.
    pub resets_ms: Option<i64>,
}

impl Limit {
    /// Every name but one is a plugin's or a service's own.
    pub fn shown_name(&self) -> String {
        if self.name == SPENT.english() { SPENT.shown() } else { self.name.clone() }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct AccountLimits {
    pub limits: Vec<Limit>,
    /// When a reply reported them, if they were not asked for just now.
    pub seen_ms: Option<i64>,
}

fn limits(allowances: Vec<Allowance>) -> Vec<Limit> {
    let time = |renewal| match renewal {
        Renewal::Date(date) => date.parse().ok().map(Timestamp::as_millisecond),
        Renewal::UnixMs(time) => i64::try_from(time).ok(),
        Renewal::AfterMs(span) => Timestamp::now().as_millisecond().checked_add_unsigned(span),
    };
    let limit = |Allowance { name, used, detail, renewal }| {
        let used = used.filter(|share: &f64| share.is_finite()).map(|share| share.clamp(0.0, 1.0));
        Limit { name, used, detail, resets_ms: Option::and_then(renewal, time) }
    };
    allowances.into_iter().take(MOST_LIMITS).map(limit).collect()
}

impl Account {
    pub async fn limits(&self) -> Result<AccountLimits, ModelError> {
        let reported = self.reported_limits().await;
        let Some(spent) = self.spent() else { return reported };
        let mut all = reported.unwrap_or_default();
        all.limits.insert(
            0,
            Limit {
                name: SPENT.english().into(),
                used: Some(1.0),
                detail: spent.reason,
                resets_ms: Some(spent.until_ms),
            },
        );
        Ok(all)
    }

    async fn reported_limits(&self) -> Result<AccountLimits, ModelError> {
        let asked = limits(self.query(|component| component.quota()).await?);
        if !asked.is_empty() {
            return Ok(AccountLimits { limits: asked, seen_ms: None });
        }
        Ok(self.providers.store.state(&self.limits_key())?.unwrap_or_default())
    }

    pub(super) fn note_limits(&self, allowances: Vec<Allowance>) -> Result<()> {
        if allowances.is_empty() {
            return Ok(());
        }
        let seen = AccountLimits { limits: limits(allowances), seen_ms: Some(Timestamp::now().as_millisecond()) };
        self.providers.store.set_state(&self.limits_key(), &seen)
    }

    fn limits_key(&self) -> String {
        format!("limits/{}", self.fingerprint)
    }
}
