//! How much memory and processor time one call into a plugin may use.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use context_language::message;
use wasmtime::{Engine, ResourceLimiter, UpdateDeadline, ensure};

const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PluginLimits {
    /// Over all the instance's memories and tables.
    pub memory_mib: u32,
    /// Time spent computing. Waiting for the host does not count.
    pub cpu_seconds: u32,
}

impl Default for PluginLimits {
    fn default() -> Self {
        PluginLimits { memory_mib: 256, cpu_seconds: 10 }
    }
}

impl PluginLimits {
    pub(super) fn validate(self) -> anyhow::Result<()> {
        let are_sane = (1..=2048).contains(&self.memory_mib) && (1..=600).contains(&self.cpu_seconds);
        anyhow::ensure!(are_sane, message!("memory-mib must be 1 to 2048, and cpu-seconds 1 to 600"));
        Ok(())
    }

    pub(super) fn cpu(self) -> Duration {
        Duration::from_secs(self.cpu_seconds.into())
    }
}

/// What one call has used.
pub struct Meter {
    limits: PluginLimits,
    memory: usize,
    cpu: Duration,
    waited: bool,
    /// Odd while the guest waits for the host.
    waits: Arc<AtomicU32>,
    ticking: Arc<()>,
    clock: Thread,
    pub began: Instant,
}

impl Meter {
    /// Waits on the guest's behalf. That excuses the next tick, which fell due while the guest was not running.
    pub async fn wait<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.waits.fetch_add(1, Ordering::Relaxed);
        let result = work.await;
        self.waits.fetch_add(1, Ordering::Relaxed);
        self.waited = true;
        result
    }

    /// A wait of a guest that lives long. It earns back time to compute, and lets the clock sleep.
    pub async fn rest<T>(&mut self, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let ticking = Arc::downgrade(&std::mem::take(&mut self.ticking));
        let result = self.wait(work).await;
        self.waited = began.elapsed() >= TICK;
        self.cpu = self.cpu.saturating_sub(began.elapsed() / 2);
        self.ticking = ticking.upgrade().unwrap_or_default();
        self.clock.unpark();
        result
    }

    /// Ends once the guest has neither finished nor turned to the host for twice its limit. Through WASI it can sleep.
    pub fn stalled(&self) -> impl Future<Output = wasmtime::Error> + use<> {
        let waits = self.waits.clone();
        let patience = self.limits.cpu() * 2;
        async move {
            loop {
                let before = waits.load(Ordering::Relaxed);
                tokio::time::sleep(patience).await;
                if before.is_multiple_of(2) && before == waits.load(Ordering::Relaxed) {
                    return wasmtime::Error::new(message!("it gave no answer for {patience:?}"));
                }
            }
        }
    }

    /// Yielding at every tick keeps other work, and cancellation, going during a busy call.
    pub fn on_tick(&mut self) -> wasmtime::Result<UpdateDeadline> {
        if !std::mem::take(&mut self.waited) {
            self.cpu += TICK;
        }
        ensure!(
            self.cpu <= self.limits.cpu(),
            message!("it computed for longer than its limit of {:?}", self.limits.cpu())
        );
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(bytes);
        let most = self.limits.memory_mib as usize;
        ensure!(self.memory <= most << 20, message!("it needed more than its {most} MiB of memory"));
        Ok(true)
    }
}

impl ResourceLimiter for Meter {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }
}

/// Advances an engine's epoch, but only while a call is in progress, so that an idle program sleeps.
pub struct Clock {
    thread: Thread,
    /// Every live `Meter` holds a copy.
    calls: Arc<()>,
}

impl Clock {
    pub fn start(engine: &Engine) -> std::io::Result<Self> {
        let calls = Arc::new(());
        let engine = engine.weak();
        let watched = Arc::downgrade(&calls);
        let ticker = thread::Builder::new().name("plugin clock".into()).spawn(move || {
            while watched.strong_count() > 0 {
                if watched.strong_count() == 1 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.upgrade().inspect(Engine::increment_epoch);
            }
        })?;
        Ok(Clock { thread: ticker.thread().clone(), calls })
    }

    pub fn meter(&self, limits: PluginLimits) -> Meter {
        let meter = Meter {
            limits,
            memory: 0,
            cpu: Duration::ZERO,
            waited: false,
            waits: Arc::default(),
            ticking: self.calls.clone(),
            clock: self.thread.clone(),
            began: Instant::now(),
        };
        self.thread.unpark();
        meter
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        self.thread.unpark();
    }
}
