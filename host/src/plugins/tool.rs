//! Calls into a tool component.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use wasmtime::component::HasSelf;

use super::bindings::tool::context::plugin::project;
use super::bindings::tool::{Tool, ToolPre};
use super::call::{Linked, PluginCall};
use super::{Gate, Key, Plugin, Plugins, ToolSpec};
use crate::config::variable;
use crate::net::Http;
use crate::store::tool_key_row;

const MAX_REQUESTS: u32 = 100;
const MAX_FILE_USES: u32 = 20_000;
const MAX_OUTPUT_BYTES: usize = 17 << 20;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// The project as one call may use it. The layers above know the grants' meaning, and the user's rules.
pub trait Files: Send + Sync {
    fn read(&self, path: String) -> BoxFuture<'_, Result<Vec<u8>>>;

    fn write(&self, path: String, content: Vec<u8>) -> BoxFuture<'_, Result<()>>;

    fn find(&self, glob: String) -> BoxFuture<'_, Result<Vec<String>>>;
}

pub(super) struct Granted {
    plugin: Arc<Plugin<ToolSpec>>,
    files: Arc<dyn Files>,
    file_uses: u32,
}

impl Plugins {
    pub(super) async fn link_tool<Spec>(
        &self,
        plugin: &Plugin<Spec>,
    ) -> Result<Arc<Linked<ToolPre<PluginCall<Granted>>>>> {
        self.linked(plugin, |linker| Tool::add_to_linker::<_, HasSelf<_>>(linker, |call| call), ToolPre::new).await
    }

    /// Without a key, the stored one is deleted.
    pub fn set_tool_key(&self, name: &str, key: Option<&str>) -> Result<()> {
        match key {
            Some(key) => self.store.set_secret(&tool_key_row(name), json!({ "key": key }).to_string().as_bytes()),
            None => self.store.delete_secret(&tool_key_row(name)),
        }
    }

    fn tool_key(&self, name: &str) -> Result<Option<String>> {
        let stored =
            self.store.secret(&tool_key_row(name))?.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        Ok(stored.and_then(|stored| stored["key"].as_str().map(Into::into)))
    }

    /// The inner error is the tool's own answer.
    pub async fn call_tool(
        &self,
        plugin: Arc<Plugin<ToolSpec>>,
        arguments: &str,
        files: Arc<dyn Files>,
        http: &Arc<Http>,
    ) -> Result<Result<String, String>> {
        let spec = &plugin.manifest.spec;
        let name = &plugin.manifest.name;
        let mut key = None;
        if let Some(rule) = &spec.key {
            let secret = self.tool_key(name)?.or_else(|| rule.variable.as_deref().and_then(variable));
            ensure!(
                secret.is_some() || rule.optional,
                "The {name} plugin needs the user to {}run `context plugin key {name}`. {}",
                rule.variable.as_ref().map(|variable| format!("set {variable}, or to ")).unwrap_or_default(),
                rule.help
            );
            key = secret.map(|secret| Key::new(rule, secret)).transpose()?;
        }
        let gate = |origin: &String| Ok(Arc::new(Gate::new(http.clone(), origin.parse()?, key.take(), IDLE_TIMEOUT)));
        let gates = spec.origins.iter().map(gate).collect::<Result<Vec<_>>>()?;
        let linked = self.link_tool(&plugin).await?;
        let granted = Granted { plugin: plugin.clone(), files, file_uses: 0 };
        let run = linked.run(granted, (gates.clone(), MAX_REQUESTS), async |world, store| {
            world.instantiate_async(&mut *store).await?.context_plugin_callable().call_call(store, arguments).await
        });
        let answer = run.await?;
        let (Ok(text) | Err(text)) = &answer;
        if text.len() > MAX_OUTPUT_BYTES {
            return Err(anyhow!("the {name} plugin was stopped: it wrote more than {} MiB", MAX_OUTPUT_BYTES >> 20));
        }
        let scrub = |text: String| gates.first().map(|gate| gate.scrub(&text)).unwrap_or(text);
        Ok(answer.map(scrub).map_err(scrub))
    }
}

impl PluginCall<Granted> {
    async fn use_files<T>(
        &mut self,
        work: impl for<'a> FnOnce(&'a dyn Files) -> BoxFuture<'a, Result<T>>,
    ) -> wasmtime::Result<Result<T, String>> {
        self.own.file_uses += 1;
        wasmtime::ensure!(
            self.own.file_uses <= MAX_FILE_USES,
            "it used files more than {MAX_FILE_USES} times in one call"
        );
        Ok(self.meter.wait(work(&*self.own.files)).await.map_err(|error| format!("{error:#}")))
    }
}

impl project::Host for PluginCall<Granted> {
    async fn read(&mut self, path: String) -> wasmtime::Result<Result<Vec<u8>, String>> {
        self.use_files(|files| files.read(path)).await
    }

    async fn write(&mut self, path: String, content: Vec<u8>) -> wasmtime::Result<Result<(), String>> {
        self.use_files(|files| files.write(path, content)).await
    }

    async fn find(&mut self, glob: String) -> wasmtime::Result<Result<Vec<String>, String>> {
        self.use_files(|files| files.find(glob)).await
    }

    async fn variable(&mut self, name: String) -> wasmtime::Result<Option<String>> {
        Ok(self
            .own
            .plugin
            .manifest
            .spec
            .variables
            .iter()
            .find(|granted| **granted == name)
            .and_then(|name| variable(name)))
    }
}
