//! One model of one account.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use context_language::{Message, anyhow, message, tr};
use tokio::sync::OnceCell;

use super::{Account, ModelError};
use crate::config::Prices;
use crate::conversation::{AgentEvent, Events, Issuer, Usage, lock};
use crate::log::OrLog;
use crate::plugins::{Delta, EncodedHistory, Listener, ProviderComponent, chat};
use crate::store::{Route, Spender};

const SMALL_WINDOW: u32 = 32_768;

/// Its plugin is loaded on first use.
pub struct Model {
    pub account: Arc<Account>,
    pub issuer: Issuer,
    /// Why it has no name, if it has none.
    missing_name_reason: Option<Message>,
    /// With the prices that its service lists.
    info: OnceCell<(chat::ModelInfo, Option<Prices>)>,
}

/// The text of a reply that is being written.
pub type UnfinishedText = Arc<Mutex<String>>;

impl Model {
    pub(super) fn new(account: Arc<Account>, name: Result<String, Message>) -> Self {
        let provider = account.profile.provider.clone();
        let fingerprint = account.fingerprint.clone();
        let issuer = Issuer { provider, account: fingerprint, model: name.clone().unwrap_or_default() };
        Model { account, issuer, missing_name_reason: name.err(), info: OnceCell::new() }
    }

    pub fn route(&self) -> Route {
        let Issuer { provider, model, .. } = self.issuer.clone();
        Route { provider, profile: self.account.profile.name.clone(), model }
    }

    /// An effort is saved with one model, and another may not take it.
    pub fn effort(&self) -> Option<&str> {
        let profile = &self.account.profile;
        let usual = profile.model.as_ref().or(self.account.manifest().spec.default_model.as_ref());
        profile.effort.as_deref().filter(|_| usual.is_none_or(|usual| *usual == self.issuer.model))
    }

    /// Fails if no request could be made.
    pub fn check(&self) -> Result<()> {
        self.account.check()?;
        self.missing_name_reason.clone().map_or(Ok(()), |reason| Err(anyhow!(reason)))
    }

    /// The model's limits, if they have been asked for.
    pub fn known_info(&self) -> Option<chat::ModelInfo> {
        self.info.get().map(|(info, _)| *info)
    }

    /// The model's limits: by the user's settings, else the service's listing, else the plugin.
    pub async fn info(&self, events: &Events) -> Result<chat::ModelInfo, ModelError> {
        let describe = async || {
            self.check()?;
            let name = &self.issuer.model;
            let mut info = self.account.request(events, |component| component.describe_model(name)).await?;
            let listed = self.account.listed(name).await;
            let set = self.account.providers.settings.for_model(&self.issuer.provider, name);
            let listed_window = listed.as_ref().and_then(|listed| listed.context_window);
            if set.context_window.is_none() && listed_window.is_none() {
                self.tell_of_small_window(info.context_window, events);
            }
            info.context_window = set.context_window.map(u32::from).or(listed_window).unwrap_or(info.context_window);
            info.max_output = set.max_output_tokens.map_or(info.max_output.min(info.context_window / 4), u32::from);
            let listed_vision = listed.as_ref().and_then(|listed| listed.accepts_images);
            info.accepts_images = set.accepts_images.or(listed_vision).unwrap_or(info.accepts_images);
            Ok((info, listed.and_then(|listed| listed.prices)))
        };
        self.info.get_or_try_init(describe).await.map(|(info, _)| *info)
    }

    /// A plugin that does not know a model assumes little, and a hosted model may take thirty times that. It is said once.
    fn tell_of_small_window(&self, window: u32, events: &Events) {
        let store = &self.account.providers.store;
        let key = format!("told-window/{self}");
        if self.account.base_url().starts_with("https:")
            && window <= SMALL_WINDOW
            && matches!(store.state::<bool>(&key), Ok(None))
        {
            events
                .notify(tr!("The window of {self} is taken to be {window} tokens. If it is larger, set contextWindow"));
            store.set_state(&key, &true).or_log("noting that the user was told");
        }
    }

    /// Streams a reply as events, and counts it. Dropping the future cancels it, and leaves its text in `unfinished`.
    pub async fn complete(
        &self,
        request: &chat::Request,
        encoded: &Arc<Mutex<EncodedHistory>>,
        spender: &Spender,
        events: &Events,
        unfinished: &UnfinishedText,
    ) -> Result<chat::Reply, ModelError> {
        let mut reply =
            self.account.request(events, |component| attempt(component, request, encoded, events, unfinished)).await?;
        let usage = Model::usage_of(&reply);
        tracing::debug!(
            model = self.issuer.model,
            usage.input,
            usage.cache_read,
            usage.output,
            stop = reply.stop_word,
            "got a reply"
        );
        let providers = &self.account.providers;
        let set = providers.settings.for_model(&self.issuer.provider, &self.issuer.model).prices;
        let set_cost = set.map(|prices| cost(prices, &reply.usage));
        reply.cost = set_cost.or(reply.cost).or(self.listed_cost(&reply.usage)).filter(|cost| cost.is_finite());
        // The reply is paid for, so a failure to count it must not lose it.
        providers
            .store
            .add_usage(spender, &self.account.profile, &self.issuer.model, Model::usage_of(&reply))
            .or_log("counting a reply");
        self.account.note_limits(std::mem::take(&mut reply.allowances)).or_log("saving an account's limits");
        Ok(reply)
    }

    pub(super) fn listed_cost(&self, usage: &chat::Usage) -> Option<f64> {
        self.info.get().and_then(|(_, listed)| *listed).map(|prices| cost(prices, usage))
    }

    /// Whether it was trained to change files by patches.
    pub fn takes_patches(&self) -> bool {
        self.account.manifest().spec.patch_models.iter().any(|sign| self.issuer.model.contains(sign))
    }

    /// By the user's settings, else the service's listing.
    pub async fn prices(&self) -> Option<Prices> {
        let Issuer { provider, model, .. } = &self.issuer;
        let account = &self.account;
        if let Some(set) = account.providers.settings.for_model(provider, model).prices {
            return Some(set);
        }
        let known = account.known_models();
        let listed = if known.is_empty() { account.list_models().await.ok()? } else { known };
        listed.into_iter().find(|listed| listed.id == *model)?.prices
    }

    pub fn usage_of(reply: &chat::Reply) -> Usage {
        let chat::Usage { input, output, cache_read, cache_write } = reply.usage;
        Usage { input, output, cache_read, cache_write, cost: reply.cost }
    }
}

impl std::fmt::Display for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let name = if self.issuer.model.is_empty() { message!("no model") } else { self.issuer.model.clone().into() };
        write!(formatter, "{} · {name}", self.account.profile)?;
        if let Some(effort) = self.effort() {
            write!(formatter, " ({effort})")?;
        }
        Ok(())
    }
}

struct Progress {
    events: Events,
    so_far: UnfinishedText,
}

impl Listener for Progress {
    fn delta(&mut self, delta: Delta) {
        self.events.send(match delta {
            Delta::Text(text) => {
                lock(&self.so_far).push_str(&text);
                AgentEvent::TextDelta(text)
            }
            Delta::Thinking(text) => AgentEvent::ThinkingDelta(text),
            Delta::ToolCall(tool) => AgentEvent::WritingCall(tool),
        });
    }

    fn long_wait(&mut self, limit: Duration) {
        let seconds = limit.as_secs();
        self.events
            .notify(tr!("Still waiting. The service keeps the connection open, and has up to {seconds} s to answer"));
    }
}

async fn attempt(
    component: &ProviderComponent,
    request: &chat::Request,
    encoded: &Arc<Mutex<EncodedHistory>>,
    events: &Events,
    unfinished: &UnfinishedText,
) -> Result<chat::Reply, chat::Error> {
    let listener = Progress { events: events.clone(), so_far: unfinished.clone() };
    let result = component.complete(request, encoded.clone(), listener).await;
    *lock(unfinished) = String::new();
    result
}

fn cost(prices: Prices, usage: &chat::Usage) -> f64 {
    let uncached = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
    let parts = [
        (uncached, prices.input),
        (usage.output, prices.output),
        (usage.cache_read, prices.cache_read.unwrap_or(prices.input)),
        (usage.cache_write, prices.cache_write.unwrap_or(prices.input)),
    ];
    parts.iter().map(|&(tokens, price)| tokens as f64 * price / 1e6).sum()
}
