//! Accounts and models: which to use, how to log in to them, and how to ask them.

mod account;
mod address;
mod choice;
mod credential;
mod failure;
mod headers;
mod legacy;
mod limits;
mod listing;
mod model;
pub mod oauth;
mod retry;
mod search;
mod spent;
mod token_command;

use std::sync::Arc;

pub use account::{Account, ModelError};
pub use address::parse_address;
use anyhow::Result;
pub use choice::{ModelSelector, NothingSetUp};
use context_language::{Context, message};
pub use credential::{Credential, CredentialSource};
pub use limits::{AccountLimits, Limit};
pub use listing::Listed;
pub use model::{Model, UnfinishedText};
pub use search::SearchRequest;

use crate::config::{ConfigDir, Settings, expand_home, variable};
use crate::net::Http;
use crate::plugins::{Manifest, Plugin, Plugins};
use crate::store::Store;

/// The providers that are installed, and what they share.
pub struct Providers {
    plugins: Vec<Arc<Plugin>>,
    settings: Settings,
    config: ConfigDir,
    store: Store,
    pub http: Arc<Http>,
    registry: Arc<Plugins>,
    /// Held while a token is being replaced.
    refreshing: Arc<tokio::sync::Mutex<()>>,
}

impl Providers {
    pub fn new(config: &ConfigDir, settings: &Settings, store: &Store, registry: &Arc<Plugins>) -> Arc<Self> {
        let ca_file = variable("CONTEXT_CA_FILE").or(settings.ca_file.clone()).map(|file| expand_home(&file));
        Arc::new(Providers {
            plugins: registry.usable().providers.clone(),
            settings: settings.clone(),
            config: config.clone(),
            store: store.clone(),
            http: Arc::new(Http::new(ca_file)),
            registry: registry.clone(),
            refreshing: Arc::default(),
        })
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> + Clone {
        self.plugins.iter().map(|plugin| &plugin.manifest)
    }

    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let rules = self.manifests().filter_map(|manifest| manifest.spec.key.as_ref());
        rules.flat_map(|rule| [&rule.variable, &rule.token_variable]).filter_map(Option::as_deref)
    }

    pub fn manifest(&self, name: &str) -> Result<&Manifest> {
        self.named(name).map(|plugin| &plugin.manifest)
    }

    fn named(&self, name: &str) -> Result<&Arc<Plugin>> {
        let is_named = |manifest: &Manifest| {
            [&manifest.name].into_iter().chain(&manifest.spec.aliases).any(|own| own.eq_ignore_ascii_case(name))
        };
        // The name is not repeated, in case a key was typed in its place.
        self.plugins.iter().find(|plugin| is_named(&plugin.manifest)).with_context(|| {
            let known: Vec<_> = self.manifests().map(|manifest| manifest.name.as_str()).collect();
            message!("there is no such provider. Choose one of: {}", known.join(", "))
        })
    }
}
