//! One model of one account.

use std::fmt;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::account::Account;
use super::retry;
use crate::config::Settings;
use crate::conversation::lock;
use crate::conversation::{Event, Events, Issuer};
use crate::plugins::chat::{self, ErrorKind};
use crate::plugins::{Delta, Gate, Plugin, ProviderComponent, Runtime};

/// Its plugin is loaded on first use.
pub struct Model {
    pub issuer: Issuer,
    runtime: Arc<Runtime>,
    plugin: Arc<Plugin>,
    gate: Arc<Gate>,
    settings: Settings,
    component: OnceCell<ProviderComponent>,
    info: OnceCell<chat::ModelInfo>,
    unfinished: Arc<Mutex<String>>,
}

/// A failure that retrying did not cure, in words for the user.
#[derive(Debug)]
pub struct ModelError {
    pub kind: ErrorKind,
    message: String,
}

impl fmt::Display for ModelError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ModelError {}

impl Model {
    pub(super) fn new(runtime: Arc<Runtime>, plugin: Arc<Plugin>, account: Account, settings: Settings) -> Self {
        let issuer =
            Issuer { provider: plugin.manifest.name.clone(), account: account.fingerprint, model: String::new() };
        let (component, info) = (OnceCell::new(), OnceCell::new());
        Model { issuer, runtime, plugin, gate: account.gate, settings, component, info, unfinished: Arc::default() }
    }

    pub fn base_url(&self) -> &str {
        self.gate.base_url()
    }

    /// Every model that this account can use.
    pub async fn siblings(&self) -> Result<Vec<String>, ModelError> {
        self.component().await?.list_models().await.map_err(|error| self.explain(error))
    }

    /// The model's limits, if a request has been made.
    pub fn known_info(&self) -> Option<chat::ModelInfo> {
        self.info.get().copied()
    }

    /// The model's limits, with the user's settings applied.
    pub async fn info(&self, events: &Events) -> Result<chat::ModelInfo, ModelError> {
        let describe = async || {
            let component = self.component().await?;
            let mut info = self.retrying(events, || component.describe_model(&self.issuer.model)).await?;
            info.context_window = self.settings.context_window.map_or(info.context_window, u32::from);
            info.max_output = self.settings.max_output_tokens.map_or(info.max_output, u32::from);
            Ok(info)
        };
        self.info.get_or_try_init(describe).await.copied()
    }

    /// Streams a reply as events, retrying what a retry can cure. Dropping the future cancels it.
    pub async fn complete(&self, request: &chat::Request, events: &Events) -> Result<chat::Reply, ModelError> {
        let component = self.component().await?;
        let attempt = || async {
            let (events, unfinished) = (events.clone(), self.unfinished.clone());
            let on_delta = move |delta| {
                events.send(match delta {
                    Delta::Text(text) => {
                        lock(&unfinished).push_str(&text);
                        Event::TextDelta(text)
                    }
                    Delta::Thinking(text) => Event::ThinkingDelta(text),
                    Delta::ToolCall(tool) => Event::WritingCall(tool),
                });
            };
            let result = component.complete(request, Box::new(on_delta)).await;
            self.take_unfinished();
            result
        };
        self.retrying(events, attempt).await
    }

    /// The text that had arrived when `complete` was cancelled.
    pub fn take_unfinished(&self) -> String {
        std::mem::take(&mut lock(&self.unfinished))
    }

    pub(super) async fn component(&self) -> Result<&ProviderComponent, ModelError> {
        let load = || ProviderComponent::load(self.runtime.clone(), &self.plugin, self.gate.clone());
        let loaded = self.component.get_or_try_init(load).await;
        loaded.map_err(|error| ModelError { kind: ErrorKind::BadRequest, message: format!("{error:#}") })
    }

    async fn retrying<T, F>(&self, events: &Events, attempt: impl Fn() -> F) -> Result<T, ModelError>
    where
        F: Future<Output = Result<T, chat::Error>>,
    {
        retry::run(self.settings.max_retries, events, attempt).await.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: chat::Error) -> ModelError {
        let advice = match (error.kind, &self.plugin.manifest.provider.key) {
            (ErrorKind::Auth, Some(key)) => format!("\nCheck the key in {}.", key.variable),
            (ErrorKind::QuotaSpent, _) => {
                "\nCheck the account's credit and limits, or choose another --provider.".into()
            }
            (ErrorKind::RateLimit | ErrorKind::Overloaded | ErrorKind::Network, _) => match error.retry_after_ms {
                Some(delay) => format!("\nThe service asks for a wait of {} s. Try again then.", delay.div_ceil(1000)),
                None => "\nThe conversation is saved. Try again in a while.".into(),
            },
            _ => String::new(),
        };
        ModelError { kind: error.kind, message: format!("{}: {}{advice}", self.issuer.provider, error.message) }
    }
}
