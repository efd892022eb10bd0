//! The conversation on phones. Plugins carry the messages; who is heeded and what is sent is decided here, once for all.

mod board;
mod channel;
mod inbound;
mod legacy;
mod mirror;
mod people;
mod queue;
mod run;
mod settings;
mod split;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
pub use board::Board;
pub use channel::{BridgeState, ELSEWHERE, RunningBridge};
use context_language::{Context, bail, ensure, message, tr};
pub use inbound::{PhoneAction, PhoneOrigin, PhoneRequest};
pub use mirror::Mirror;
pub use people::read_people;
pub use run::SETTINGS_CHECK;
pub use settings::BridgeSettings;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::agent::Engine;
use crate::conversation::lock;
use crate::plugins::{BridgeAccess, BridgeSpec, Plugin, Trouble};

const UNLINK_PATIENCE: Duration = Duration::from_secs(20);

pub type BridgePlugin = Arc<Plugin<BridgeSpec>>;

/// What the bridges tell the front end that serves the phones.
pub enum BridgeEvent {
    /// For the terminal alone.
    Notice(String),
    PhoneRequest(PhoneRequest),
}

/// The bridges of one process.
#[derive(Clone)]
pub struct Bridges {
    engine: Engine,
    serving: Arc<Mutex<BTreeMap<String, RunningBridge>>>,
    /// `None` where no REPL listens, and so no bridge serves.
    bridge_events: Option<mpsc::Sender<BridgeEvent>>,
}

impl Bridges {
    pub fn without_listener(engine: &Engine) -> Self {
        Bridges { engine: engine.clone(), serving: Arc::default(), bridge_events: None }
    }

    pub fn listen(&mut self) -> mpsc::Receiver<BridgeEvent> {
        let (sender, receiver) = mpsc::channel(64);
        self.bridge_events = Some(sender);
        receiver
    }

    pub fn can_serve(&self) -> bool {
        self.bridge_events.is_some()
    }

    pub fn plugins(&self) -> Vec<BridgePlugin> {
        self.engine.host.plugins.usable().bridges.clone()
    }

    pub fn plugin(&self, name: &str) -> Result<BridgePlugin> {
        let found = self.plugins().into_iter().find(|plugin| plugin.manifest.name == name);
        found.with_context(|| message!("there is no bridge '{name}'. /bridge lists them"))
    }

    fn serving(&self) -> MutexGuard<'_, BTreeMap<String, RunningBridge>> {
        lock(&self.serving)
    }

    /// Starts those that were on, and gives what the user should know.
    pub fn resume(&self) -> Vec<String> {
        let resume = |plugin: &BridgePlugin| {
            let is_on = BridgeSettings::of(&self.engine.host.store, &plugin.manifest.name)?.is_on;
            is_on.then(|| self.connect(plugin).map(|running| self.adopt(running))).transpose()
        };
        let faults = self
            .plugins()
            .into_iter()
            .filter_map(|plugin| Some(format!("{}: {:#}", plugin.manifest.name, resume(&plugin).err()?)));
        faults.collect()
    }

    /// Lets go of those whose plugin has been removed, switched off or replaced.
    pub fn drop_outdated(&self) {
        let plugins = self.plugins();
        self.serving().retain(|_, running| plugins.iter().any(|plugin| running.runs(plugin)));
    }

    /// Connects a bridge, which heeds nobody until it is switched on.
    pub fn connect(&self, plugin: &BridgePlugin) -> Result<RunningBridge> {
        self.serving().remove(&plugin.manifest.name);
        RunningBridge::start(&self.engine, plugin.clone())
    }

    fn adopt(&self, running: RunningBridge) {
        if let Some(bridge_events) = &self.bridge_events {
            running.serve(bridge_events.clone());
            self.serving().insert(running.name().into(), running);
        }
    }

    /// Outside the REPL this is only recorded, for the next one.
    pub fn switch_on(&self, plugin: &BridgePlugin, connected: Option<RunningBridge>) -> Result<()> {
        BridgeSettings::change(&self.engine.host.store, &plugin.manifest.name, |settings| settings.is_on = true)?;
        if self.can_serve() {
            self.adopt(connected.map_or_else(|| self.connect(plugin), Ok)?);
        }
        Ok(())
    }

    /// The future ends once the phone has been told.
    pub fn switch_off(&self, name: &str) -> Result<impl Future<Output = ()> + use<>> {
        BridgeSettings::change(&self.engine.host.store, name, |settings| settings.is_on = false)?;
        let running = self.serving().remove(name);
        Ok(async move {
            if let Some(running) = running {
                running.channel.begin_switching_off();
                running.channel.closed().await;
            }
        })
    }

    /// Sends what still waits, tells the phones that nobody is listening any more, and lets go of every bridge.
    pub async fn close(&self) {
        let serving = std::mem::take(&mut *self.serving());
        for running in serving.values() {
            running.channel.begin_closing(&tr!(
                "⏹ The conversation in {} has closed. Nothing that you send runs until Context Code is open again.",
                self.project_name()
            ));
        }
        futures_util::future::join_all(serving.values().map(|running| running.channel.closed())).await;
    }

    pub fn project_name(&self) -> String {
        self.engine.project.root().display().to_string()
    }

    /// Whether another process could ever leave us a bridge.
    pub fn is_any_set_up(&self) -> bool {
        let settings = |plugin: &BridgePlugin| BridgeSettings::of(&self.engine.host.store, &plugin.manifest.name);
        self.plugins().iter().any(|plugin| settings(plugin).is_ok_and(|settings| !settings.allowed.is_empty()))
    }

    /// Starts each bridge that is on and that no process runs. One that has failed here is left as it is.
    pub fn take_over(&self) {
        for plugin in self.plugins() {
            let name = &plugin.manifest.name;
            let is_free = self.serving().get(name).is_none_or(|running| running.state() == BridgeState::Off);
            if is_free
                && BridgeSettings::of(&self.engine.host.store, name).is_ok_and(|settings| settings.is_on)
                && let Ok(running) = self.connect(&plugin)
            {
                running.channel.tell_recipient(&tr!("▶️ You are now in the conversation in {}.", self.project_name()));
                self.adopt(running);
            }
        }
    }

    pub fn is_any_serving(&self) -> bool {
        self.serving().values().any(|running| !matches!(running.state(), BridgeState::Off | BridgeState::Stopped(_)))
    }

    /// Waits until it is known whether a bridge works here.
    pub async fn settled(&self, name: &str) -> BridgeState {
        let channel = self.serving().get(name).map(|running| running.channel.clone());
        match channel {
            Some(channel) => channel.settled().await,
            None => self.state(name),
        }
    }

    pub fn state(&self, name: &str) -> BridgeState {
        let here = self.serving().get(name).map(RunningBridge::state).filter(|state| *state != BridgeState::Off);
        here.unwrap_or_else(|| {
            if channel::claim(&self.engine.host.config, name).is_ok() {
                BridgeState::Off
            } else {
                BridgeState::Elsewhere
            }
        })
    }

    /// Those that this process runs.
    pub fn states(&self) -> Vec<(String, BridgeState)> {
        self.serving().iter().map(|(name, running)| (name.clone(), running.state())).collect()
    }

    /// Fails if the service refuses the key. Gives the reason if it could not be asked.
    pub async fn verify(self, plugin: BridgePlugin, access: BridgeAccess) -> Result<Option<String>> {
        let services = &self.engine.services;
        match services.plugins.call_bridge(&plugin, access, &services.http, None).await? {
            Ok(()) => Ok(None),
            Err(Trouble::Passing(reason)) => Ok(Some(reason)),
            Err(Trouble::Lasting(reason)) => bail!("the key was not saved: {reason}"),
        }
    }

    /// Deletes all that is stored for a bridge. Says whether its service, if it knew this device, was told.
    pub async fn unlink(self, plugin: BridgePlugin) -> Result<bool> {
        let name = &plugin.manifest.name;
        let store = &self.engine.host.store;
        ensure!(self.state(name) != BridgeState::Elsewhere, ELSEWHERE);
        self.serving().remove(name);
        let is_linked = plugin.manifest.spec.links.is_some()
            && BridgeSettings::of(store, name).is_ok_and(|settings| settings.account.is_some());
        let was_told = !is_linked || timeout(UNLINK_PATIENCE, self.connect(&plugin)?.unlink()).await == Ok(true);
        store.delete_plugin_data(name)?;
        Ok(was_told)
    }
}
