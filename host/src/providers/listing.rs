//! The models that an account offers. The latest listing is kept, as it knows their windows and prices.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Account, ModelError};
use crate::config::Prices;
use crate::plugins::chat;

/// OpenRouter has several hundred.
const MOST_MODELS: usize = 10_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub id: String,
    pub context_window: Option<u32>,
    pub accepts_images: Option<bool>,
    pub prices: Option<Prices>,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    second: i64,
    models: Vec<Listed>,
}

impl From<chat::ListedModel> for Listed {
    fn from(chat::ListedModel { id, context_window, accepts_images, prices }: chat::ListedModel) -> Self {
        let prices = prices.map(|chat::Prices { input, output, cache_read, cache_write }| Prices {
            input,
            output,
            cache_read: Some(cache_read),
            cache_write: Some(cache_write),
        });
        Listed { id, context_window, accepts_images, prices }
    }
}

impl Account {
    /// Asks the service.
    pub async fn list_models(&self) -> Result<Vec<Listed>, ModelError> {
        let models = self.query(|component| component.list_models()).await?;
        let kept = Kept {
            second: Timestamp::now().as_second(),
            models: models.into_iter().take(MOST_MODELS).map(Into::into).collect(),
        };
        self.providers.store.set_state(&self.listing_key(), &kept)?;
        Ok(kept.models)
    }

    /// The models of the latest listing, without a request.
    pub fn known_models(&self) -> Vec<Listed> {
        self.kept_listing().map(|kept| kept.models).unwrap_or_default()
    }

    /// Asks only if the manifest says that nothing else knows, and what is kept is too old.
    pub(super) async fn listed(&self, model: &str) -> Option<Listed> {
        let find = |models: Vec<Listed>| models.into_iter().find(|listed| listed.id == model);
        let (second, known) = self.kept_listing().map_or((0, None), |kept| (kept.second, find(kept.models)));
        let is_stale = |hours| Timestamp::now().as_second() - second >= i64::from(hours) * 3600;
        match self.manifest().spec.listing_hours {
            Some(hours) if is_stale(hours) => self.list_models().await.map_or(known, find),
            _ => known,
        }
    }

    fn kept_listing(&self) -> Option<Kept> {
        self.providers.store.state(&self.listing_key()).ok()?
    }

    fn listing_key(&self) -> String {
        format!("listing/{}", self.fingerprint)
    }
}
