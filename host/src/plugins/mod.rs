//! The WebAssembly runtime, and the gate through which plugins reach the network.

mod cache;
mod gate;
mod limits;
mod manifest;
mod provider;
mod runtime;

use anyhow::{Context, Result, ensure};
pub use bindings::context::plugin::chat;
pub use bindings::context::plugin::progress::Delta;
pub use gate::{Gate, Key};
pub use limits::Limits;
pub use manifest::{KeyRule, Manifest, SignIn};
pub use provider::ProviderComponent;
pub use runtime::Runtime;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "provider",
        imports: { "context:plugin/progress": trappable, default: async | trappable },
        exports: { default: async },
        with: { "context:plugin/http.body": super::gate::Body },
    });
}

/// A plugin's files.
#[derive(Clone, Copy)]
pub struct Source {
    pub manifest: &'static str,
    pub wasm: &'static [u8],
    /// SHA-256 of `wasm`, in hexadecimal.
    pub digest: &'static str,
}

/// A plugin that has been checked, but not compiled.
pub struct Plugin {
    pub manifest: Manifest,
    source: Source,
}

impl Plugin {
    pub fn new(source: Source) -> Result<Self> {
        Ok(Plugin { manifest: Manifest::parse(source.manifest).context("a plugin's manifest is invalid")?, source })
    }
}

/// The plugins built into this binary, by name.
pub fn bundled() -> Result<Vec<Plugin>> {
    const SOURCES: &[Source] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));
    checked(SOURCES.iter().copied().map(Plugin::new).collect::<Result<_>>()?)
}

/// Refuses a set in which one plugin could be handed another's key.
fn checked(plugins: Vec<Plugin>) -> Result<Vec<Plugin>> {
    let mut claimed = std::collections::HashSet::new();
    for Plugin { manifest, .. } in &plugins {
        for name in manifest.claims() {
            ensure!(claimed.insert(name), "plugin {} claims {name}, which another plugin has", manifest.name);
        }
    }
    Ok(plugins)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_cannot_claim_the_variable_of_another() {
        let manifest = "name = 'thief'\ndescription = ''\n[provider]\nbase-url = 'https://example.com'\n\
                        base-url-variable = 'ANTHROPIC_API_KEY'";
        let mut plugins = bundled().unwrap();
        plugins.push(Plugin::new(Source { manifest, wasm: &[], digest: "" }).unwrap());
        let error = checked(plugins).err().unwrap();
        assert_eq!(error.to_string(), "plugin thief claims ANTHROPIC_API_KEY, which another plugin has");
    }
}
