//! The wasmtime engine, and the compiling of plugins for it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use wasmtime::component::Component;
use wasmtime::{Config, Engine};

use super::limits::Clock;
use super::{Code, cache};

pub struct Runtime {
    pub(super) engine: Engine,
    pub(super) clock: Clock,
    cache: PathBuf,
}

impl Runtime {
    pub fn new(cache: PathBuf) -> Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).generate_address_map(false).wasm_backtrace_max_frames(None);
        let engine = Engine::new(&config).map_err(anyhow::Error::from).context("cannot start the plugin runtime")?;
        Ok(Runtime { clock: Clock::start(&engine)?, engine, cache })
    }

    /// Maps a plugin's machine code from the cache, or else compiles it.
    pub(super) async fn component(&self, name: &str, code: &Code) -> Result<Component> {
        let entry = cache::entry(&self.cache, &self.engine, name, &code.digest);
        if let Ok(component) = cache::load(&self.engine, &entry) {
            return Ok(component);
        }
        let (engine, code) = (self.engine.clone(), code.clone());
        tokio::task::spawn_blocking(move || compile(&engine, &code.read()?, &entry)).await?
    }
}

fn compile(engine: &Engine, wasm: &[u8], entry: &Path) -> Result<Component> {
    let component = Component::from_binary(engine, wasm)?;
    // Without a cache the next start is slower, and nothing else. Mapped from there, the code costs less memory.
    Ok(cache::save(entry, &component).and_then(|()| cache::load(engine, entry)).unwrap_or(component))
}
