//! The host's side of one call into a plugin of any kind. Each gets a fresh instance, so a failure costs only that call.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use context_language::{Context, anyhow, message};
use wasmtime::component::{InstancePre, Linker, Resource, ResourceTable};
use wasmtime::{Store, ensure};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::bindings::http::{self, Failure};
use super::bindings::{log, system};
use super::gate::{Body, Gate};
use super::limits::Meter;
use super::{INTERFACE_VERSION, Plugin, PluginLimits, Runtime};
use crate::conversation::lock;
use crate::conversation::text::shorten;

const MAX_RANDOM_BYTES: u32 = 1 << 16;
const MOST_LOG_LINES: usize = 1000;
const LOG_LINE_CHARACTERS: usize = 2000;
const MAX_STDERR_BYTES: usize = 64 << 10;

pub struct PluginCall<Own> {
    /// What its kind adds.
    pub own: Own,
    pub meter: Meter,
    /// One for each origin that it may reach.
    gates: Vec<Arc<Gate>>,
    requests_left: u32,
    resources: ResourceTable,
    wasi: Option<(WasiCtx, MemoryOutputPipe)>,
    /// The latest lines that it has logged.
    logged: VecDeque<String>,
    panic: Option<String>,
}

/// A plugin that is compiled and linked. `World` is what `bindgen!` makes for that.
pub struct Linked<World> {
    pub world: World,
    name: String,
    limits: PluginLimits,
    runtime: Arc<Runtime>,
}

impl<World> Linked<World> {
    pub async fn load<Own: Send + 'static, Spec>(
        runtime: Arc<Runtime>,
        plugin: &Plugin<Spec>,
        add_imports: fn(&mut Linker<PluginCall<Own>>) -> wasmtime::Result<()>,
        find_exports: fn(InstancePre<PluginCall<Own>>) -> wasmtime::Result<World>,
    ) -> Result<Self> {
        let name = plugin.manifest.name.clone();
        let engine = &runtime.engine;
        let component =
            runtime.component(&name, &plugin.code).await.with_context(|| message!("cannot load the {name} plugin"))?;
        let link = || {
            let mut linker = Linker::new(engine);
            add_imports(&mut linker)?;
            if component.component_type().imports(engine).any(|(import, _)| import.starts_with("wasi:")) {
                wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            }
            find_exports(linker.instantiate_pre(&component)?)
        };
        let world = link().map_err(|error| {
            anyhow!("the {name} plugin does not fit its kind's world in context:plugin@{INTERFACE_VERSION}: {error:#}")
        })?;
        Ok(Linked { world, name, limits: plugin.manifest.limits, runtime })
    }

    /// An error means that the plugin was stopped.
    pub async fn run<Own: Send + 'static, T>(
        &self,
        own: Own,
        (gates, requests_left): (Vec<Arc<Gate>>, u32),
        work: impl AsyncFnOnce(&World, &mut Store<PluginCall<Own>>) -> wasmtime::Result<T>,
    ) -> Result<T> {
        let meter = self.runtime.clock.meter(self.limits);
        let stalled = meter.stalled();
        let mut store = Store::new(
            &self.runtime.engine,
            PluginCall {
                own,
                meter,
                gates,
                requests_left,
                resources: ResourceTable::new(),
                wasi: None,
                logged: VecDeque::new(),
                panic: None,
            },
        );
        store.limiter(|call| &mut call.meter);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| store.data_mut().meter.on_tick());
        let result = tokio::select! {
            biased;
            result = work(&self.world, &mut store) => result,
            error = stalled => Err(error),
        };
        let call = store.into_data();
        let stderr = call.wasi.as_ref().map(|(_, stderr)| stderr.contents()).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&stderr);
        if let Some(overheard) = &mut *lock(&self.runtime.overheard) {
            overheard.extend(call.logged.into_iter().chain(stderr.lines().map(Into::into)));
        }
        result.map_err(|trap| {
            let panic = call.panic.map(|words| message!("it {words}"));
            let cause = panic.unwrap_or_else(|| message!("{}", trap.root_cause()));
            let output = format!("\n{}", shorten(&stderr, 2000));
            anyhow!("the {} plugin was stopped: {cause}{}", self.name, output.trim_end())
        })
    }
}

/// WASI has clocks and randomness here, and no files, environment or sockets.
impl<Own: Send> WasiView for PluginCall<Own> {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (ctx, _) = self.wasi.get_or_insert_with(|| {
            let stderr = MemoryOutputPipe::new(MAX_STDERR_BYTES);
            (WasiCtx::builder().allow_tcp(false).allow_udp(false).stderr(stderr.clone()).build(), stderr)
        });
        WasiCtxView { ctx, table: &mut self.resources }
    }
}

impl<Own> log::Host for PluginCall<Own> {
    fn write(&mut self, line: String) -> wasmtime::Result<()> {
        let line = shorten(&line, LOG_LINE_CHARACTERS).into_owned();
        tracing::debug!(line, "a plugin logged");
        if self.logged.len() == MOST_LOG_LINES {
            self.logged.pop_front();
        }
        self.logged.push_back(line);
        Ok(())
    }

    fn panic(&mut self, message: String) -> wasmtime::Result<()> {
        self.panic = Some(shorten(&message, LOG_LINE_CHARACTERS).into());
        Ok(())
    }
}

impl<Own> system::Host for PluginCall<Own> {
    fn now_ms(&mut self) -> wasmtime::Result<u64> {
        Ok(jiff::Timestamp::now().as_millisecond() as u64)
    }

    fn uptime_ms(&mut self) -> wasmtime::Result<u64> {
        Ok(self.meter.began.elapsed().as_millis() as u64)
    }

    fn random(&mut self, count: u32) -> wasmtime::Result<Vec<u8>> {
        ensure!(count <= MAX_RANDOM_BYTES, message!("it asked for more than {MAX_RANDOM_BYTES} random bytes at once"));
        let mut bytes = vec![0; count as usize];
        getrandom::fill(&mut bytes).map(|()| bytes).map_err(wasmtime::Error::msg)
    }
}

impl<Own: Send> http::Host for PluginCall<Own> {
    async fn send(&mut self, mut request: http::Request) -> wasmtime::Result<Result<http::Response, Failure>> {
        let body = std::mem::take(&mut request.body);
        self.send_with_body(request, body.into()).await
    }
}

impl<Own: Send> PluginCall<Own> {
    pub async fn send_with_body(
        &mut self,
        request: http::Request,
        body: Bytes,
    ) -> wasmtime::Result<Result<http::Response, Failure>> {
        ensure!(self.requests_left > 0, message!("it made too many requests in one call"));
        self.requests_left -= 1;
        let exchange = async { Gate::among(&self.gates, &request.url)?.send(&request, body).await };
        Ok(match self.meter.wait(exchange).await {
            Ok((head, body)) => Ok(http::Response {
                status: head.status,
                headers: head.headers,
                retry_after_ms: head.retry_after_ms,
                body: self.resources.push(body)?,
            }),
            Err(failure) => Err(failure),
        })
    }
}

impl<Own: Send> http::HostBody for PluginCall<Own> {
    async fn read(&mut self, body: Resource<Body>) -> wasmtime::Result<Result<Option<Vec<u8>>, Failure>> {
        let body = self.resources.get_mut(&body)?;
        // A body that has ended is no excuse to compute, and no way to wait out one idle timeout after another.
        if matches!(body, Body::Buffered(None)) {
            return Ok(Ok(None));
        }
        let chunk = self.meter.wait(body.read()).await;
        if !matches!(chunk, Ok(Some(_))) {
            *body = Body::Buffered(None);
        }
        Ok(chunk)
    }

    async fn drop(&mut self, body: Resource<Body>) -> wasmtime::Result<()> {
        self.resources.delete(body)?.release().await;
        Ok(())
    }
}
