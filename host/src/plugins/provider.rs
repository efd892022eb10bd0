//! Calls into a provider component.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use wasmtime::component::HasSelf;
use wasmtime::{Store, ensure};

use super::bindings::provider::context::plugin::{http, incremental, progress};
use super::bindings::provider::exports::context::plugin::model_service::Guest;
use super::bindings::provider::{Provider, ProviderPre};
use super::call::{Linked, PluginCall};
use super::{Delta, EncodedHistory, Gate, Plugin, Plugins, chat};
use crate::conversation::lock;

const MAX_REQUESTS: u32 = 16;
const MAX_DELTA_BYTES: usize = 64 << 20;
/// What a delta counts for besides its text, so that empty ones cannot flood us either.
const DELTA_OVERHEAD: usize = 64;

pub type OnDelta = Box<dyn FnMut(Delta) + Send>;
pub(super) type World = ProviderPre<PluginCall<Streaming>>;

/// A provider that is compiled, linked and bound to one account's gate.
pub struct ProviderComponent {
    linked: Arc<Linked<World>>,
    gate: Arc<Gate>,
}

pub(super) struct Streaming {
    on_delta: OnDelta,
    delta_bytes: usize,
    encoded: Arc<Mutex<EncodedHistory>>,
}

impl Default for Streaming {
    fn default() -> Streaming {
        Streaming { on_delta: Box::new(drop), delta_bytes: 0, encoded: Arc::default() }
    }
}

impl Plugins {
    pub(super) async fn link_provider<Spec>(&self, plugin: &Plugin<Spec>) -> Result<Arc<Linked<World>>> {
        self.linked(plugin, |linker| Provider::add_to_linker::<_, HasSelf<_>>(linker, |call| call), ProviderPre::new)
            .await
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
        on_delta: OnDelta,
    ) -> Result<chat::Reply, chat::Error> {
        let streaming = Streaming { on_delta, delta_bytes: 0, encoded };
        self.call(streaming, async |guest, store| guest.call_complete(store, request).await).await
    }

    async fn call<T>(
        &self,
        streaming: Streaming,
        function: impl AsyncFnOnce(&Guest, &mut Store<PluginCall<Streaming>>) -> wasmtime::Result<Result<T, chat::Error>>,
    ) -> Result<T, chat::Error> {
        let run = self.linked.run(streaming, (vec![self.gate.clone()], MAX_REQUESTS), async |world, store| {
            let instance = world.instantiate_async(&mut *store).await?;
            function(instance.context_plugin_model_service(), store).await
        });
        let result = run.await.unwrap_or_else(|stop| {
            Err(chat::Error { kind: chat::ErrorKind::BadRequest, message: stop.to_string(), retry_after_ms: None })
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
        ensure!(self.own.delta_bytes <= MAX_DELTA_BYTES, "it wrote more than {} MiB", MAX_DELTA_BYTES >> 20);
        (self.own.on_delta)(delta);
        Ok(())
    }
}
