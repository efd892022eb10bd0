//! What all the sessions of one process share, whichever folder they work in.

use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::StartWorker;
use crate::access::Permissions;
use crate::config::{ConfigDir, Settings};
use crate::conversation::lock;
use crate::knowledge::Library;
use crate::plugins::Plugins;
use crate::providers::Providers;
use crate::store::Store;

pub struct Host {
    pub config: ConfigDir,
    pub store: Store,
    pub plugins: Arc<Plugins>,
    pub(super) start_worker: StartWorker,
    /// Nobody keeps a copy of this, so a change to the settings reaches everyone.
    configured: Mutex<Configured>,
}

/// The settings, and what is made from them.
struct Configured {
    settings: Arc<Settings>,
    providers: Arc<Providers>,
}

impl Host {
    pub fn new(config: ConfigDir, start_worker: StartWorker) -> Result<Arc<Host>> {
        let settings = Arc::new(Settings::load(&config)?);
        let store = Store::open(config.path())?;
        let plugins = Plugins::new(&config, &store)?;
        let providers = Providers::new(&config, &settings, &store, &plugins);
        let configured = Mutex::new(Configured { settings, providers });
        Ok(Arc::new(Host { config, store, plugins, start_worker, configured }))
    }

    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.configured).settings.clone()
    }

    pub fn providers(&self) -> Arc<Providers> {
        lock(&self.configured).providers.clone()
    }

    /// What is known of the project that these permissions are for.
    pub fn library(&self, permissions: &Arc<Permissions>) -> Library {
        Library {
            project: permissions.project.clone(),
            config: self.config.clone(),
            store: self.store.clone(),
            permissions: permissions.clone(),
        }
    }

    /// Takes up a change to the settings file.
    pub fn reload_settings(&self) -> Result<()> {
        let settings = Arc::new(Settings::load(&self.config)?);
        let providers = Providers::new(&self.config, &settings, &self.store, &self.plugins);
        *lock(&self.configured) = Configured { settings, providers };
        Ok(())
    }
}
