//! Calls into a provider component. Each gets a fresh instance, so a failure costs only that call.

use std::sync::Arc;

use anyhow::{Context, Result};
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime::{Store, ensure};

use super::bindings::context::plugin::http::{self, Failure};
use super::bindings::context::plugin::progress;
use super::bindings::exports::context::plugin::model_service::Guest;
use super::bindings::{Provider, ProviderPre};
use super::gate::{Body, Gate};
use super::limits::Meter;
use super::{Delta, Plugin, Runtime, chat};

const MAX_REQUESTS: u32 = 16;
const MAX_DELTA_BYTES: usize = 64 << 20;
/// What a delta counts for besides its text, so that empty ones cannot flood us either.
const DELTA_OVERHEAD: usize = 64;

pub type OnDelta = Box<dyn FnMut(Delta) + Send>;

/// A provider that is compiled, linked and bound to one account's gate.
pub struct ProviderComponent {
    name: String,
    runtime: Arc<Runtime>,
    linked: ProviderPre<Call>,
    gate: Arc<Gate>,
}

/// The host's side of one call.
struct Call {
    gate: Arc<Gate>,
    meter: Meter,
    bodies: ResourceTable,
    on_delta: OnDelta,
    requests: u32,
    delta_bytes: usize,
}

impl ProviderComponent {
    pub async fn load(runtime: Arc<Runtime>, plugin: &Plugin, gate: Arc<Gate>) -> Result<Self> {
        let name = plugin.manifest.name.clone();
        let link = async {
            let mut linker = Linker::new(runtime.engine());
            Provider::add_to_linker::<_, HasSelf<_>>(&mut linker, |call| call)?;
            anyhow::Ok(ProviderPre::new(linker.instantiate_pre(&runtime.component(plugin).await?)?)?)
        };
        let linked = link.await.with_context(|| format!("cannot load the {name} plugin"))?;
        Ok(ProviderComponent { name, runtime, linked, gate })
    }

    pub async fn list_models(&self) -> Result<Vec<chat::ListedModel>, chat::Error> {
        self.call(Box::new(drop), async |guest, store| guest.call_list_models(store, &self.gate.account()).await).await
    }

    pub async fn describe_model(&self, model: &str) -> Result<chat::ModelInfo, chat::Error> {
        let account = self.gate.account();
        self.call(Box::new(drop), async |guest, store| guest.call_describe_model(store, &account, model).await).await
    }

    pub async fn verify(&self) -> Result<(), chat::Error> {
        self.call(Box::new(drop), async |guest, store| guest.call_verify(store, &self.gate.account()).await).await
    }

    pub async fn quota(&self) -> Result<Vec<chat::Allowance>, chat::Error> {
        self.call(Box::new(drop), async |guest, store| guest.call_quota(store, &self.gate.account()).await).await
    }

    pub async fn complete(&self, request: &chat::Request, on_delta: OnDelta) -> Result<chat::Reply, chat::Error> {
        self.call(on_delta, async |guest, store| guest.call_complete(store, request).await).await
    }

    async fn call<T>(
        &self,
        on_delta: OnDelta,
        function: impl AsyncFnOnce(&Guest, &mut Store<Call>) -> wasmtime::Result<Result<T, chat::Error>>,
    ) -> Result<T, chat::Error> {
        let (gate, meter) = (self.gate.clone(), self.runtime.meter());
        let call = Call { gate, meter, bodies: ResourceTable::new(), on_delta, requests: 0, delta_bytes: 0 };
        let mut store = Store::new(self.runtime.engine(), call);
        store.limiter(|call| &mut call.meter);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| store.data_mut().meter.on_tick());
        let run = async {
            let instance = self.linked.instantiate_async(&mut store).await?;
            function(instance.context_plugin_model_service(), &mut store).await
        };
        let result = run.await.unwrap_or_else(|trap| {
            let message = format!("the {} plugin was stopped: {}", self.name, trap.root_cause());
            Err(chat::Error { kind: chat::ErrorKind::BadRequest, message, retry_after_ms: None })
        });
        // An error inside a successful response has not been through the gate's scrubbing.
        result.map_err(|error| chat::Error { message: self.gate.scrub(&error.message), ..error })
    }
}

impl chat::Host for Call {}

impl progress::Host for Call {
    fn emit(&mut self, delta: Delta) -> wasmtime::Result<()> {
        let (Delta::Text(text) | Delta::Thinking(text) | Delta::ToolCall(text)) = &delta;
        self.delta_bytes += text.len() + DELTA_OVERHEAD;
        ensure!(self.delta_bytes <= MAX_DELTA_BYTES, "it wrote more than {} MiB", MAX_DELTA_BYTES >> 20);
        (self.on_delta)(delta);
        Ok(())
    }
}

impl http::Host for Call {
    async fn send(&mut self, request: http::Request) -> wasmtime::Result<Result<http::Response, Failure>> {
        self.requests += 1;
        ensure!(self.requests <= MAX_REQUESTS, "it made more than {MAX_REQUESTS} requests in one call");
        self.meter.note_wait();
        let (head, body) = match self.gate.send(request).await {
            Ok(response) => response,
            Err(failure) => return Ok(Err(failure)),
        };
        let retry_after_ms = head.retry_after.map(|delay| delay.as_millis().try_into().unwrap_or(u64::MAX));
        Ok(Ok(http::Response {
            status: head.status,
            headers: head.headers,
            retry_after_ms,
            body: self.bodies.push(body)?,
        }))
    }
}

impl http::HostBody for Call {
    async fn read(&mut self, body: Resource<Body>) -> wasmtime::Result<Result<Option<Vec<u8>>, Failure>> {
        let body = self.bodies.get_mut(&body)?;
        let chunk = self.gate.read(body).await;
        match chunk {
            Ok(Some(_)) => self.meter.note_wait(),
            // Otherwise a guest could wait out one idle timeout after another, for ever.
            _ => *body = Body::Buffered(None),
        }
        Ok(chunk)
    }

    async fn drop(&mut self, body: Resource<Body>) -> wasmtime::Result<()> {
        self.gate.release(self.bodies.delete(body)?).await;
        Ok(())
    }
}
