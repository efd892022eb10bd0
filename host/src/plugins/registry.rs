//! The plugins that this process can use: those in the binary, and those that the user has added.

use std::any::Any;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use context_language::{Context, bail, ensure, message, tr};
use wasmtime::component::{InstancePre, Linker};

use super::call::{Linked, PluginCall};
use super::package::Package;
use super::presets;
use super::{BridgeSpec, Code, INTERFACE_VERSION, Manifest, Place, Plugin, PluginKind, PolicySpec, Runtime, ToolSpec};
use crate::config::ConfigDir;
use crate::conversation::lock;
use crate::log::OrLog;
use crate::project::files;
use crate::store::{Installed, Store};
use crate::sys;

/// Each one's manifest, component and digest.
const BUNDLED: &[(&str, &[u8], &str)] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

type Slot = Arc<tokio::sync::OnceCell<Arc<dyn Any + Send + Sync>>>;

pub struct Plugins {
    config: ConfigDir,
    pub(super) store: Store,
    usable: Mutex<Arc<Usable>>,
    runtime: OnceLock<Arc<Runtime>>,
    /// By name and digest. Agents that start together wait for one compilation.
    linked: Mutex<HashMap<(String, String), Slot>>,
}

#[derive(Default)]
pub struct Usable {
    pub providers: Vec<Arc<Plugin>>,
    pub tools: Vec<Arc<Plugin<ToolSpec>>>,
    pub policies: Vec<Arc<Plugin<PolicySpec>>>,
    pub bridges: Vec<Arc<Plugin<BridgeSpec>>>,
    /// Why each of the others was skipped.
    pub faults: Vec<String>,
    /// What the store said when these were loaded.
    rows: Vec<Installed>,
}

/// A plugin, usable or not.
pub struct PluginEntry {
    pub name: String,
    /// `None` for a bundled one.
    pub installed: Option<Installed>,
    pub plugin: Result<Plugin<PluginKind>>,
}

/// Refuses a plugin that could be handed another's key.
fn check_claims<'a>(
    manifest: &Manifest<PluginKind>,
    others: impl Iterator<Item = &'a Manifest<PluginKind>>,
) -> Result<()> {
    let seen = |manifest: &Manifest<PluginKind>| {
        if let PluginKind::Tool(tool) = &manifest.spec { tool.variables.clone() } else { Vec::new() }
    };
    for other in others {
        let own = manifest.claims();
        let theirs = other.claims();
        let own_seen = seen(manifest);
        let their_seen = seen(other);
        let is_in = |names: &[&String], name: &&String| names.iter().any(|other| other.eq_ignore_ascii_case(name));
        let shared = own.iter().copied().chain(&own_seen).find(|name| is_in(&theirs, name));
        if let Some(name) = shared.or(their_seen.iter().find(|name| is_in(&own, name))) {
            bail!("it claims {name}, which the {} plugin has", other.name);
        }
    }
    Ok(())
}

impl Plugins {
    pub fn new(config: &ConfigDir, store: &Store) -> Result<Arc<Self>> {
        let plugins = Plugins {
            config: config.clone(),
            store: store.clone(),
            usable: Default::default(),
            runtime: Default::default(),
            linked: Default::default(),
        };
        plugins.reload()?;
        Ok(Arc::new(plugins))
    }

    pub fn usable(&self) -> Arc<Usable> {
        lock(&self.usable).clone()
    }

    pub fn reload(&self) -> Result<()> {
        fn typed<Spec>(manifest: Manifest<()>, code: Code, spec: Spec) -> Arc<Plugin<Spec>> {
            let Manifest { name, description, limits, .. } = manifest;
            Arc::new(Plugin { manifest: Manifest { name, description, limits, spec }, code })
        }
        let entries = self.entries()?;
        let mut usable =
            Usable { rows: entries.iter().filter_map(|entry| entry.installed.clone()).collect(), ..Usable::default() };
        for PluginEntry { name, plugin, .. } in
            entries.into_iter().filter(|entry| entry.installed.as_ref().is_none_or(|row| row.enabled))
        {
            match plugin {
                Ok(Plugin { manifest: Manifest { name, description, limits, spec }, code }) => {
                    let rest = Manifest { name, description, limits, spec: () };
                    match spec {
                        PluginKind::Provider(spec) => usable.providers.push(typed(rest, code, *spec)),
                        PluginKind::Tool(spec) => usable.tools.push(typed(rest, code, *spec)),
                        PluginKind::Bridge(spec) => usable.bridges.push(typed(rest, code, *spec)),
                        PluginKind::Policy(spec) => usable.policies.push(typed(rest, code, spec)),
                    }
                }
                Err(fault) => usable.faults.push(tr!("The {name} plugin is skipped: {fault:#}")),
            }
        }
        let presets: Vec<_> = usable.providers.iter().flat_map(|plugin| presets::of(plugin)).collect();
        usable.providers.extend(presets);
        usable.providers.sort_by_key(|plugin| plugin.manifest.spec.yields);
        *lock(&self.usable) = Arc::new(usable);
        Ok(())
    }

    /// Takes in what another process has added, removed or switched. Says whether there was anything.
    pub fn reload_if_changed(&self) -> Result<bool> {
        let has_changed = self.store.plugins()? != self.usable().rows;
        if has_changed {
            self.reload()?;
        }
        Ok(has_changed)
    }

    /// From now on, keeps what plugins log. Gives what has been kept since the last call.
    pub fn overhear(&self) -> Result<Vec<String>> {
        Ok(lock(&self.runtime()?.overheard).replace(Vec::new()).unwrap_or_default())
    }

    pub fn entries(&self) -> Result<Vec<PluginEntry>> {
        let bundle = |&(manifest, wasm, digest): &(&str, &'static [u8], &str)| {
            Ok(Plugin {
                manifest: Manifest::parse(manifest)?,
                code: Code { digest: digest.into(), place: Place::Binary(wasm) },
            })
        };
        let bundled = BUNDLED.iter().map(bundle).collect::<Result<Vec<_>>>()?;
        // Added plugins were checked against each other then. A newer binary may bring a new rival.
        let open = |row: &Installed| {
            let manifest = Manifest::parse(&row.manifest)?;
            let path = self.file(&row.name, &row.digest);
            ensure!(
                row.interface == INTERFACE_VERSION,
                "it was built for context:plugin@{}, and this is {INTERFACE_VERSION}. Get a newer one",
                row.interface
            );
            ensure!(
                path.metadata().is_ok_and(|file| file.len() == u64::from(row.bytes)),
                "{} is missing or damaged. Add the plugin again",
                path.display()
            );
            check_claims(&manifest, bundled.iter().map(|other| &other.manifest))?;
            Ok(Plugin { manifest, code: Code { digest: row.digest.clone(), place: Place::File(path) } })
        };
        let added: Vec<_> = self
            .store
            .plugins()?
            .into_iter()
            .map(|row| PluginEntry { name: row.name.clone(), plugin: open(&row), installed: Some(row) })
            .collect();
        let bundled = bundled.into_iter().map(|plugin| PluginEntry {
            name: plugin.manifest.name.clone(),
            installed: None,
            plugin: Ok(plugin),
        });
        Ok(bundled.chain(added).collect())
    }

    fn file(&self, name: &str, digest: &str) -> PathBuf {
        self.config.path().join("wasm-plugins").join(format!("{name}-{}.wasm", digest.get(..16).unwrap_or(digest)))
    }

    /// Checks a newcomer's manifest, alone and beside the others, and then its component.
    pub async fn admit(&self, plugin: &Plugin<PluginKind>) -> Result<()> {
        plugin.manifest.validate()?;
        let entries = self.entries()?;
        let others = entries.iter().filter(|entry| entry.installed.is_none() || entry.name != plugin.manifest.name);
        check_claims(&plugin.manifest, others.filter_map(|entry| Some(&entry.plugin.as_ref().ok()?.manifest)))?;
        self.check(plugin).await
    }

    /// Compiles a plugin, unless it is in the cache, and links it to its world.
    pub async fn check(&self, plugin: &Plugin<PluginKind>) -> Result<()> {
        plugin.code.read()?;
        match plugin.manifest.spec {
            PluginKind::Provider(_) => self.link_provider(plugin).await.map(drop),
            PluginKind::Tool(_) => self.link_tool(plugin).await.map(drop),
            PluginKind::Bridge(_) => self.link_bridge(plugin).await.map(drop),
            PluginKind::Policy(_) => self.link_policy(plugin).await.map(drop),
        }
    }

    /// Records the user's grant: this manifest, for these bytes.
    pub fn install(&self, package: &Package) -> Result<()> {
        let Plugin { manifest: Manifest { name, .. }, code } = &package.plugin;
        let path = self.file(name, &code.digest);
        let bytes = code.read()?;
        path.parent()
            .map_or(Ok(()), sys::create_private_dir)
            .and_then(|()| files::write(&path, &bytes))
            .with_context(|| message!("cannot write {}", path.display()))?;
        let earlier = self.store.plugins()?.into_iter().find(|row| row.name == *name);
        self.store.save_plugin(&Installed {
            name: name.clone(),
            manifest: package.manifest_text.clone(),
            digest: code.digest.clone(),
            bytes: bytes.len() as u32,
            interface: INTERFACE_VERSION.into(),
            source: package.source.clone(),
            enabled: earlier.as_ref().is_none_or(|row| row.enabled),
        })?;
        earlier.filter(|row| row.digest != code.digest).map(|row| std::fs::remove_file(self.file(name, &row.digest)));
        self.reload()
    }

    pub fn remove(&self, row: &Installed) -> Result<()> {
        self.store.delete_plugin(&row.name)?;
        std::fs::remove_file(self.file(&row.name, &row.digest)).or_log("deleting a plugin's file");
        std::fs::remove_dir_all(self.config.compile_cache().join(&row.name))
            .or_log("deleting a plugin's compiled code");
        self.reload()
    }

    pub(super) async fn linked<World: Send + Sync + 'static, Own: Send + 'static, Spec>(
        &self,
        plugin: &Plugin<Spec>,
        add_imports: fn(&mut Linker<PluginCall<Own>>) -> wasmtime::Result<()>,
        find_exports: fn(InstancePre<PluginCall<Own>>) -> wasmtime::Result<World>,
    ) -> Result<Arc<Linked<World>>> {
        let slot =
            lock(&self.linked).entry((plugin.manifest.name.clone(), plugin.code.digest.clone())).or_default().clone();
        let load =
            async || anyhow::Ok(Arc::new(Linked::load(self.runtime()?, plugin, add_imports, find_exports).await?) as _);
        slot.get_or_try_init(load).await?.clone().downcast().ok().context("that component is of another kind")
    }

    fn runtime(&self) -> Result<Arc<Runtime>> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime.clone());
        }
        let runtime = Runtime::new(self.config.compile_cache())?;
        Ok(self.runtime.get_or_init(|| Arc::new(runtime)).clone())
    }
}
