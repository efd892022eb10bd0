//! The wasmtime engine, and the compiling of plugins for it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use wasmtime::component::Component;
use wasmtime::{Config, Engine};

use super::limits::{Clock, Limits, Meter};
use super::{Plugin, cache};

pub struct Runtime {
    engine: Engine,
    clock: Clock,
    cache: PathBuf,
    limits: Limits,
}

impl Runtime {
    pub fn new(cache: PathBuf, limits: Limits) -> Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).generate_address_map(false).wasm_backtrace_max_frames(None);
        let engine = Engine::new(&config).map_err(anyhow::Error::from).context("cannot start the plugin runtime")?;
        Ok(Runtime { clock: Clock::start(&engine)?, engine, cache, limits })
    }

    pub(super) fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(super) fn meter(&self) -> Meter {
        self.clock.meter(self.limits)
    }

    /// Maps a plugin's machine code from the cache, or else compiles it.
    pub(super) async fn component(&self, plugin: &Plugin) -> Result<Component> {
        let entry = cache::entry(&self.cache, &self.engine, plugin);
        if let Ok(component) = cache::load(&self.engine, &entry) {
            return Ok(component);
        }
        let (engine, wasm) = (self.engine.clone(), plugin.source.wasm);
        tokio::task::spawn_blocking(move || compile(&engine, wasm, &entry)).await?
    }

    /// The same, on this thread.
    pub fn check(&self, plugin: &Plugin) -> Result<()> {
        let entry = cache::entry(&self.cache, &self.engine, plugin);
        cache::load(&self.engine, &entry).or_else(|_| compile(&self.engine, plugin.source.wasm, &entry)).map(drop)
    }
}

fn compile(engine: &Engine, wasm: &[u8], entry: &Path) -> Result<Component> {
    let component = Component::from_binary(engine, wasm)?;
    // Without a cache the next start is slower, and nothing else.
    cache::save(entry, &component).ok();
    Ok(component)
}
