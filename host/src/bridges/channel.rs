//! One bridge at work: it keeps the plugin running, paces what goes out, and knows the true state.

use std::fs::{File, TryLockError};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, Phrase, bail, message, phrase, shown, tr};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::queue::{Item, OutgoingKind, OutgoingQueue};
use super::split::split;
use super::{BridgeEvent, BridgePlugin, BridgeSettings};
use crate::agent::Engine;
use crate::config::ConfigDir;
use crate::conversation::lock;
use crate::conversation::text::shorten;
use crate::plugins::exchange::Button;
use crate::plugins::{Trouble, Wires};

pub const ELSEWHERE: Phrase =
    phrase!("another terminal has this bridge, or a conversation that `context ps` lists. Stop it there first");
pub const TERMINAL_ONLY: Phrase = phrase!("This can be answered only in the terminal.");
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How long a bridge that is stopping goes on sending.
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq)]
pub enum BridgeState {
    Off,
    Elsewhere,
    Compiling,
    Connecting,
    /// With the text of the QR code.
    Linking(String),
    /// With the bot's name.
    Online(String),
    Retrying(String),
    Stopped(String),
}

impl std::fmt::Display for BridgeState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let words = match self {
            BridgeState::Off => message!("off"),
            BridgeState::Elsewhere => message!("in use by another terminal"),
            BridgeState::Compiling => message!("compiling its plugin"),
            BridgeState::Connecting => message!("connecting"),
            BridgeState::Linking(_) => message!("not linked"),
            BridgeState::Online(account) if account.is_empty() => message!("online"),
            BridgeState::Online(account) => message!("online as {account}"),
            BridgeState::Retrying(reason) => message!("offline and retrying: {reason}"),
            BridgeState::Stopped(reason) => message!("stopped: {reason}"),
        };
        words.fmt(formatter)
    }
}

/// Dropping it stops the bridge.
pub struct RunningBridge {
    pub(super) channel: Arc<Channel>,
    _task: AbortOnDropHandle<()>,
}

pub(super) struct Channel {
    pub engine: Engine,
    pub plugin: BridgePlugin,
    /// Until this is set, nobody is heeded.
    pub bridge_events: OnceLock<mpsc::Sender<BridgeEvent>>,
    pub state: watch::Sender<BridgeState>,
    pub queue: Mutex<OutgoingQueue>,
    pub queued: Notify,
    pub unlinking: Notify,
    /// It is set once the bridge is stopping, to when it gives up on what is unsent.
    pub closes_at: OnceLock<Instant>,
    claim: Mutex<Option<File>>,
}

/// Only one process may run a bridge. It does so for as long as this file is open.
pub fn claim(config: &ConfigDir, name: &str) -> Result<File> {
    let path = config.path().join(format!("bridge-{name}.lock"));
    let file = crate::sys::open_lock_file(&path).with_context(|| message!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => bail!(ELSEWHERE),
        locked => Ok(locked.map(|()| file)?),
    }
}

impl RunningBridge {
    pub(super) fn start(engine: &Engine, plugin: BridgePlugin) -> Result<RunningBridge> {
        let channel = Arc::new(Channel {
            claim: Mutex::new(Some(claim(&engine.host.config, &plugin.manifest.name)?)),
            engine: engine.clone(),
            plugin,
            bridge_events: OnceLock::new(),
            state: watch::Sender::new(BridgeState::Compiling),
            queue: Mutex::default(),
            queued: Notify::new(),
            unlinking: Notify::new(),
            closes_at: OnceLock::new(),
        });
        Ok(RunningBridge { _task: AbortOnDropHandle::new(tokio::spawn(channel.clone().supervise())), channel })
    }

    pub(super) fn serve(&self, bridge_events: mpsc::Sender<BridgeEvent>) {
        self.channel.bridge_events.set(bridge_events).ok();
    }

    pub(super) fn runs(&self, plugin: &BridgePlugin) -> bool {
        (self.name(), &self.channel.plugin.code.digest) == (&plugin.manifest.name, &plugin.code.digest)
    }

    pub fn name(&self) -> &str {
        self.channel.name()
    }

    pub fn state(&self) -> BridgeState {
        self.channel.state.borrow().clone()
    }

    pub async fn wait_for(&self, is_wanted: impl Fn(&BridgeState) -> bool) -> BridgeState {
        self.channel
            .state
            .subscribe()
            .wait_for(|state| is_wanted(state))
            .await
            .map_or(BridgeState::Off, |state| state.clone())
    }

    /// Says whether the service has forgotten this device.
    pub(super) async fn unlink(self) -> bool {
        let has_ended =
            |state: &BridgeState| matches!(state, BridgeState::Off | BridgeState::Stopped(_) | BridgeState::Linking(_));
        self.channel.unlinking.notify_one();
        !matches!(self.wait_for(has_ended).await, BridgeState::Stopped(_))
    }
}

impl Drop for RunningBridge {
    /// The task lets go of the channel only later, and a restart cannot wait for that.
    fn drop(&mut self) {
        lock(&self.channel.claim).take();
    }
}

impl Channel {
    pub fn name(&self) -> &str {
        &self.plugin.manifest.name
    }

    pub fn settings(&self) -> Result<BridgeSettings> {
        BridgeSettings::of(&self.engine.host.store, self.name())
    }

    pub fn has_ended(&self) -> bool {
        self.closes_at.get().is_some() || matches!(*self.state.borrow(), BridgeState::Off | BridgeState::Stopped(_))
    }

    /// Never waits. The buttons go with the last part.
    pub fn post(&self, kind: OutgoingKind, to: &str, text: &str, buttons: Vec<Button>) {
        let size = self.plugin.manifest.spec.message_size;
        let parts = split(text, size, matches!(kind, OutgoingKind::Markdown)).into_iter();
        let mut items: Vec<_> = parts.map(|part| Item::new(kind.clone(), to, part)).collect();
        if let Some(last) = items.last_mut() {
            last.message.buttons = buttons;
        }
        for item in items {
            lock(&self.queue).push(item, size);
        }
        self.queued.notify_one();
    }

    /// Sends a text to the recipient, if there is one.
    pub fn tell_recipient(&self, text: &str) {
        if let Some(recipient) = self.settings().ok().and_then(|settings| settings.recipient) {
            self.post(OutgoingKind::Plain, &recipient, text, Vec::new());
        }
    }

    /// Has the bridge end once what waits has been sent, with these words last.
    pub fn begin_closing(&self, farewell: &str) {
        if self.closes_at.set(Instant::now() + CLOSING_PATIENCE).is_ok() {
            self.tell_recipient(farewell);
            self.queued.notify_one();
        }
    }

    /// The user wants no more of the conversation sent, so what waits is dropped.
    pub fn begin_switching_off(&self) {
        if self.closes_at.get().is_none() {
            *lock(&self.queue) = OutgoingQueue::default();
            self.begin_closing(&tr!("⏹ The bridge has been switched off."));
        }
    }

    /// Waits until it has ended, or until that is overdue.
    pub async fn closed(&self) {
        let mut state = self.state.subscribe();
        let is_over = |state: &BridgeState| !matches!(state, BridgeState::Online(_));
        tokio::time::timeout(CLOSING_PATIENCE, state.wait_for(is_over)).await.ok();
    }

    /// Waits until it is known whether the bridge works.
    pub async fn settled(&self) -> BridgeState {
        let is_settled = |state: &BridgeState| !matches!(state, BridgeState::Compiling | BridgeState::Connecting);
        self.state.subscribe().wait_for(is_settled).await.map_or(BridgeState::Off, |state| state.clone())
    }

    pub fn notify(&self, words: impl std::fmt::Display) {
        if let Some(bridge_events) = self.bridge_events.get() {
            bridge_events.try_send(BridgeEvent::Notice(tr!("{}: {words}", self.name()))).ok();
        }
    }

    pub fn enter(&self, state: BridgeState) {
        let before = self.state.send_replace(state.clone());
        match state {
            _ if std::mem::discriminant(&before) == std::mem::discriminant(&state) => {}
            BridgeState::Connecting => {}
            BridgeState::Linking(_) => self.notify(tr!("not linked. /{} link shows the QR code", self.name())),
            state => self.notify(state),
        }
    }

    async fn supervise(self: Arc<Self>) {
        let end = self.keep_running().await.unwrap_or_else(|error| BridgeState::Stopped(shown(&error)));
        lock(&self.claim).take();
        self.enter(end);
    }

    async fn keep_running(self: &Arc<Self>) -> Result<BridgeState> {
        let services = &self.engine.services;
        let mut pause = FIRST_PAUSE;
        services.plugins.compile_bridge(&self.plugin).await?;
        self.enter(BridgeState::Connecting);
        loop {
            let began = Instant::now();
            let (order, orders) = mpsc::channel(2);
            let (reports, inbox) = mpsc::channel(16);
            let channel = self.clone();
            let size_limit = Arc::new(move |sender: &str| channel.size_limit(sender));
            let run = services.plugins.call_bridge(
                &self.plugin,
                self.settings()?.access(),
                &services.http,
                Some(Wires { orders, reports, size_limit }),
            );
            let (ended, carries_on) = tokio::join!(run, super::run::attend(self, order, inbox));
            let reason = match ended {
                _ if !carries_on? => return Ok(BridgeState::Off),
                Ok(Ok(())) => return Ok(BridgeState::Off),
                Ok(Err(Trouble::Lasting(reason))) => bail!("{}", shorten(&reason, 500)),
                Ok(Err(Trouble::Passing(reason))) => reason,
                Err(error) => shown(&error),
            };
            self.enter(BridgeState::Retrying(shorten(&reason, 500).into()));
            pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
            sleep(pause / 2).await;
        }
    }
}
