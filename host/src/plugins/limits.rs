//! How much memory and processor time one call into a plugin may use.

use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::{Engine, ResourceLimiter, UpdateDeadline, ensure};

const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Limits {
    /// Bytes, over all the instance's memories and tables.
    pub memory: usize,
    /// Time spent computing. Waiting for the network does not count.
    pub cpu: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Limits { memory: 256 << 20, cpu: Duration::from_secs(10) }
    }
}

/// What one call has used.
pub struct Meter {
    limits: Limits,
    memory: usize,
    cpu: Duration,
    waited: bool,
    _ticking: Arc<()>,
}

impl Meter {
    /// Excuses the next tick, which fell due while the guest was not running.
    pub fn note_wait(&mut self) {
        self.waited = true;
    }

    /// Yielding at every tick keeps other work, and cancellation, going during a busy call.
    pub fn on_tick(&mut self) -> wasmtime::Result<UpdateDeadline> {
        if !std::mem::take(&mut self.waited) {
            self.cpu += TICK;
        }
        ensure!(self.cpu <= self.limits.cpu, "it computed for longer than its limit of {:?}", self.limits.cpu);
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(bytes);
        ensure!(
            self.memory <= self.limits.memory,
            "it needed more than its {} MiB of memory",
            self.limits.memory >> 20
        );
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
        let (engine, watched) = (engine.weak(), Arc::downgrade(&calls));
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

    pub fn meter(&self, limits: Limits) -> Meter {
        let meter = Meter { limits, memory: 0, cpu: Duration::ZERO, waited: false, _ticking: self.calls.clone() };
        self.thread.unpark();
        meter
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        self.thread.unpark();
    }
}
