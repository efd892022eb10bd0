//! Calls into a provider component.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use context_language::message;
use wasmtime::component::{HasSelf, InstancePre};
use wasmtime::{Store, ensure};

use super::bindings::provider::context::plugin::{http, incremental, progress};
use super::bindings::provider::exports::context::plugin::model_service::Guest;
use super::bindings::provider::{Provider, ProviderPre};
use super::bindings::searcher::SearcherPre;
use super::call::{Linked, PluginCall};
use super::{Delta, EncodedHistory, Gate, Plugin, Plugins, chat, search};
use crate::conversation::lock;

const MAX_REQUESTS: u32 = 16;
const MAX_DELTA_BYTES: usize = 64 << 20;
/// What a delta counts for besides its text, so that empty ones cannot flood us either.
const DELTA_OVERHEAD: usize = 64;

/// A service may rightly think for long behind its keep-alives, so they are borne for this many idle timeouts.
const KEPT_ALIVE_TIMEOUTS: u32 = 2;
/// The user is told of such a wait after this long at most.
const LONG_WAIT: Duration = Duration::from_secs(30);

/// Hears of a reply while it is being written.
pub trait Listener: Send {
    fn delta(&mut self, _delta: Delta) {}

    /// The service has sent nothing but keep-alives for a while. It is given up on after `limit` in all.
    fn long_wait(&mut self, _limit: Duration) {}
}

impl Listener for () {}

pub(super) struct World {
    provider: ProviderPre<PluginCall<Streaming>>,
    searcher: Option<SearcherPre<PluginCall<Streaming>>>,
}

/// A provider that is compiled, linked and bound to one account's gate.
pub struct ProviderComponent {
    linked: Arc<Linked<World>>,
    gate: Arc<Gate>,
}

pub(super) struct Streaming {
    listener: Box<dyn Listener>,
    idle_timeout: Duration,
    /// Since when only keep-alives have come, and whether the listener knows.
    kept_alive: Option<(Instant, bool)>,
    delta_bytes: usize,
    encoded: Arc<Mutex<EncodedHistory>>,
}

impl Default for Streaming {
    fn default() -> Streaming {
        Streaming {
            listener: Box::new(()),
            idle_timeout: Duration::ZERO,
            kept_alive: None,
            delta_bytes: 0,
            encoded: Arc::default(),
        }
    }
}

impl Plugins {
    pub(super) async fn link_provider<Spec>(&self, plugin: &Plugin<Spec>) -> Result<Arc<Linked<World>>> {
        let find_exports = |instance: InstancePre<_>| {
            Ok(World { searcher: SearcherPre::new(instance.clone()).ok(), provider: ProviderPre::new(instance)? })
        };
        self.linked(plugin, |linker| Provider::add_to_linker::<_, HasSelf<_>>(linker, |call| call), find_exports).await
    }

    pub async fn provider(&self, plugin: &Plugin, gate: Arc<Gate>) -> Result<ProviderComponent> {
        Ok(ProviderComponent { linked: self.link_provider(plugin).await?, gate })
    }
}

impl ProviderComponent {
    pub async fn list_models(&self) -> Result<Vec<chat::ListedModel>, chat::Error> {
        self.call(Streaming::default(), async |guest, store| guest.call_list_models(store, &self.gate.account()).await)
            .await
    }

    pub async fn describe_model(&self, model: &str) -> Result<chat::ModelInfo, chat::Error> {
        let account = self.gate.account();
        self.call(Streaming::default(), async |guest, store| guest.call_describe_model(store, &account, model).await)
            .await
    }

    pub async fn verify(&self) -> Result<(), chat::Error> {
        self.call(Streaming::default(), async |guest, store| guest.call_verify(store, &self.gate.account()).await).await
    }

    pub async fn quota(&self) -> Result<Vec<chat::Allowance>, chat::Error> {
        self.call(Streaming::default(), async |guest, store| guest.call_quota(store, &self.gate.account()).await).await
    }

    /// `encoded` has the messages that come before those of the request.
    pub async fn complete(
        &self,
        request: &chat::Request,
        encoded: Arc<Mutex<EncodedHistory>>,
        listener: impl Listener + 'static,
    ) -> Result<chat::Reply, chat::Error> {
        let streaming = Streaming { listener: Box::new(listener), encoded, ..Streaming::default() };
        self.call(streaming, async |guest, store| guest.call_complete(store, request).await).await
    }

    pub async fn search(&self, query: &search::Query) -> Result<search::Findings, chat::Error> {
        self.run(Streaming::default(), async |world, store| {
            let Some(searcher) = &world.searcher else { wasmtime::bail!(message!("it does not export web-search")) };
            searcher.instantiate_async(&mut *store).await?.context_plugin_web_search().call_search(store, query).await
        })
        .await
    }

    async fn call<T>(
        &self,
        streaming: Streaming,
        function: impl AsyncFnOnce(&Guest, &mut Store<PluginCall<Streaming>>) -> wasmtime::Result<Result<T, chat::Error>>,
    ) -> Result<T, chat::Error> {
        self.run(streaming, async |world, store| {
            let instance = world.provider.instantiate_async(&mut *store).await?;
            function(instance.context_plugin_model_service(), store).await
        })
        .await
    }

    async fn run<T>(
        &self,
        streaming: Streaming,
        work: impl AsyncFnOnce(&World, &mut Store<PluginCall<Streaming>>) -> wasmtime::Result<Result<T, chat::Error>>,
    ) -> Result<T, chat::Error> {
        let streaming = Streaming { idle_timeout: self.gate.idle_timeout(), ..streaming };
        let run = self.linked.run(streaming, (vec![self.gate.clone()], MAX_REQUESTS), work);
        let result = run.await.unwrap_or_else(|stop| {
            let message = self.gate.noted(message!("{stop}"));
            Err(chat::Error { kind: chat::ErrorKind::BadRequest, message, retry_after_ms: None })
        });
        // An error inside a successful response has not been through the gate's scrubbing.
        result.map_err(|error| chat::Error { message: self.gate.scrub(&error.message), ..error })
    }
}

impl chat::Host for PluginCall<Streaming> {}

impl incremental::Host for PluginCall<Streaming> {
    async fn send(
        &mut self,
        request: http::Request,
        splice: incremental::Splice,
    ) -> wasmtime::Result<Result<http::Response, http::Failure>> {
        let body = lock(&self.own.encoded).complete_body(&request.body, splice)?;
        self.send_with_body(request, body).await
    }
}

impl progress::Host for PluginCall<Streaming> {
    fn emit(&mut self, delta: Delta) -> wasmtime::Result<()> {
        let (Delta::Text(text) | Delta::Thinking(text) | Delta::ToolCall(text)) = &delta;
        self.own.delta_bytes += text.len() + DELTA_OVERHEAD;
        ensure!(self.own.delta_bytes <= MAX_DELTA_BYTES, message!("it wrote more than {} MiB", MAX_DELTA_BYTES >> 20));
        self.own.listener.delta(delta);
        Ok(())
    }

    fn keep_alive(&mut self, is_first: bool) -> wasmtime::Result<bool> {
        let Streaming { listener, idle_timeout, kept_alive, .. } = &mut self.own;
        kept_alive.take_if(|_| is_first);
        let (since, has_told) = kept_alive.get_or_insert((Instant::now(), false));
        let limit = idle_timeout.saturating_mul(KEPT_ALIVE_TIMEOUTS);
        if since.elapsed() >= LONG_WAIT.min(*idle_timeout / 2) && !std::mem::replace(has_told, true) {
            listener.long_wait(limit);
        }
        Ok(since.elapsed() < limit)
    }
}
