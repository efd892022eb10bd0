//! The wasmtime engine, and the compiling of plugins for it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::Context;
use wasmtime::component::Component;
use wasmtime::{Config, Engine, OptLevel};

use super::limits::Clock;
use super::{Code, cache};

/// Up to this size a plugin is a provider or the like, whose first start matters more than its loops.
const SMALL_BYTES: usize = 512 << 10;

pub struct Runtime {
    /// What plugins have logged, once an author has asked to see that.
    pub overheard: std::sync::Mutex<Option<Vec<String>>>,
    pub(super) engine: Engine,
    pub(super) clock: Clock,
    cache: PathBuf,
}

impl Runtime {
    pub fn new(cache: PathBuf) -> Result<Self> {
        let engine = Engine::new(&config()).map_err(anyhow::Error::from).context("cannot start the plugin runtime")?;
        Ok(Runtime { overheard: Default::default(), clock: Clock::start(&engine)?, engine, cache })
    }

    /// Maps a plugin's machine code from the cache, or else compiles it.
    pub(super) async fn component(&self, name: &str, code: &Code) -> Result<Component> {
        let entry = cache::entry(&self.cache, &self.engine, name, &code.digest);
        if let Ok(component) = cache::load(&self.engine, &entry) {
            return Ok(component);
        }
        let engine = self.engine.clone();
        let code = code.clone();
        tokio::task::spawn_blocking(move || compile(&engine, &code.read()?, &entry)).await?
    }
}

fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).generate_address_map(false).wasm_backtrace_max_frames(None);
    config
}

fn compile(engine: &Engine, wasm: &[u8], entry: &Path) -> Result<Component> {
    let level = if wasm.len() <= SMALL_BYTES { OptLevel::None } else { OptLevel::Speed };
    let code = Engine::new(config().cranelift_opt_level(level))?.precompile_component(wasm)?;
    // Without a cache the next start is slower, and nothing else. Mapped from there, the code costs less memory.
    cache::save(entry, &code).and_then(|()| cache::load(engine, entry)).or_else(|_| {
        // SAFETY: wasmtime has just made these bytes.
        Ok(unsafe { Component::deserialize(engine, &code) }?)
    })
}
