//! Plugins: finding and installing them, the WebAssembly runtime, and the gate through which they reach the network.

mod bindings;
mod bridge;
mod cache;
mod call;
mod encoded_history;
mod gate;
mod grants;
mod key;
mod limits;
mod manifest;
pub mod package;
mod policy;
mod presets;
mod provider;
mod registry;
mod runtime;
pub mod scaffold;
mod tool;
mod vault;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
pub use bindings::bridge::context::plugin::{attachments, exchange};
pub use bindings::bridge::exports::context::plugin::messenger::Trouble;
pub use bindings::policy::exports::context::plugin::selection;
pub use bindings::provider::context::plugin::chat;
pub use bindings::provider::context::plugin::progress::Delta;
pub use bindings::searcher::exports::context::plugin::web_search as search;
pub use bridge::{BridgeAccess, Report, Wires};
use context_language::{Context, ensure, message};
pub use encoded_history::EncodedHistory;
pub use gate::Gate;
pub use key::Key;
use limits::PluginLimits;
pub use manifest::{BridgeSpec, KeyRule, Manifest, PluginKind, PolicySpec, ProviderSpec, SignInSpec, ToolSpec};
use miniz_oxide::inflate::decompress_to_vec;
pub use provider::{Listener, ProviderComponent};
pub use registry::{PluginEntry, Plugins};
use runtime::Runtime;
pub use tool::Files;

use crate::config::digest;

/// Of the package in `wit/`. A plugin must have been built for the same.
const INTERFACE_VERSION: &str = "0.1";

/// A plugin that has been checked, but not compiled.
pub struct Plugin<Spec = manifest::ProviderSpec> {
    pub manifest: Manifest<Spec>,
    pub code: Code,
}

#[derive(Clone)]
pub struct Code {
    /// SHA-256 of the component, in hexadecimal.
    pub digest: String,
    place: Place,
}

#[derive(Clone)]
enum Place {
    /// Compressed.
    Binary(&'static [u8]),
    File(PathBuf),
    Memory(Arc<[u8]>),
}

impl Code {
    pub fn is_bundled(&self) -> bool {
        matches!(self.place, Place::Binary(_))
    }

    fn read(&self) -> Result<Cow<'_, [u8]>> {
        match &self.place {
            Place::Binary(bytes) => {
                decompress_to_vec(bytes).map(Cow::Owned).ok().context("this program is damaged. Install it again")
            }
            Place::Memory(bytes) => Ok(Cow::Borrowed(bytes)),
            Place::File(path) => {
                let bytes = std::fs::read(path).with_context(|| message!("cannot read {}", path.display()))?;
                ensure!(
                    digest(&bytes) == self.digest,
                    "{} is not what you approved. Add the plugin again",
                    path.display()
                );
                Ok(bytes.into())
            }
        }
    }
}
