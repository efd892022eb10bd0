//! One bridge at work: it keeps the plugin running, paces what goes out, and knows the true state.

use std::fs::{File, TryLockError};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::queue::{Item, OutgoingKind, OutgoingQueue};
use super::split::split;
use super::{BridgeEvent, BridgePlugin, BridgeSettings};
use crate::agent::Engine;
use crate::config::ConfigDir;
use crate::conversation::lock;
use crate::conversation::text::shorten;
use crate::plugins::exchange::{Button, Delivery, News, Order};
use crate::plugins::{Trouble, Wires};

pub const ELSEWHERE: &str = "another terminal has this bridge. Stop it there first";
pub const TERMINAL_ONLY: &str = "This can be answered only in the terminal.";
/// How soon we notice that another process has switched the bridge off.
const SETTINGS_CHECK: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const DELIVERY_PATIENCE: Duration = Duration::from_secs(180);
const LONGEST_DELAY_MS: u64 = 24 * 3_600_000;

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
        match self {
            BridgeState::Off => write!(formatter, "off"),
            BridgeState::Elsewhere => write!(formatter, "in use by another terminal"),
            BridgeState::Compiling => write!(formatter, "compiling its plugin"),
            BridgeState::Connecting => write!(formatter, "connecting"),
            BridgeState::Linking(_) => write!(formatter, "not linked"),
            BridgeState::Online(account) if account.is_empty() => write!(formatter, "online"),
            BridgeState::Online(account) => write!(formatter, "online as {account}"),
            BridgeState::Retrying(reason) => write!(formatter, "offline and retrying: {reason}"),
            BridgeState::Stopped(reason) => write!(formatter, "stopped: {reason}"),
        }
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
    state: watch::Sender<BridgeState>,
    queue: Mutex<OutgoingQueue>,
    queued: Notify,
    unlinking: Notify,
    claim: Mutex<Option<File>>,
}

/// Only one process may run a bridge. It does so for as long as this file is open.
pub fn claim(config: &ConfigDir, name: &str) -> Result<File> {
    let path = config.path().join(format!("bridge-{name}.lock"));
    let file = File::options()
        .append(true)
        .create(true)
        .open(&path)
        .with_context(|| format!("cannot open {}", path.display()))?;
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
        matches!(*self.state.borrow(), BridgeState::Off | BridgeState::Stopped(_))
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

    pub fn notify(&self, words: impl std::fmt::Display) {
        self.bridge_events
            .get()
            .map(|bridge_events| bridge_events.try_send(BridgeEvent::Notice(format!("{}: {words}", self.name()))));
    }

    fn enter(&self, state: BridgeState) {
        let before = self.state.send_replace(state.clone());
        match state {
            _ if std::mem::discriminant(&before) == std::mem::discriminant(&state) => {}
            BridgeState::Connecting => {}
            BridgeState::Linking(_) => self.notify(format!("not linked. /{} link shows the QR code", self.name())),
            state => self.notify(state),
        }
    }

    async fn supervise(self: Arc<Self>) {
        let end = self.keep_running().await.unwrap_or_else(|error| BridgeState::Stopped(format!("{error:#}")));
        lock(&self.claim).take();
        self.enter(end);
    }

    async fn keep_running(&self) -> Result<BridgeState> {
        let services = &self.engine.services;
        let mut pause = FIRST_PAUSE;
        services.plugins.compile_bridge(&self.plugin).await?;
        self.enter(BridgeState::Connecting);
        loop {
            let began = Instant::now();
            let (order, orders) = mpsc::channel(2);
            let (news, inbox) = mpsc::channel(16);
            let run = services.plugins.call_bridge(
                &self.plugin,
                self.settings()?.access(),
                &services.http,
                Some(Wires { orders, news }),
            );
            let (ended, carries_on) = tokio::join!(run, self.attend(order, inbox));
            let reason = match ended {
                _ if !carries_on? => return Ok(BridgeState::Off),
                Ok(Ok(())) => return Ok(BridgeState::Off),
                Ok(Err(Trouble::Lasting(reason))) => bail!("{}", shorten(&reason, 500)),
                Ok(Err(Trouble::Passing(reason))) => reason,
                Err(error) => format!("{error:#}"),
            };
            self.enter(BridgeState::Retrying(shorten(&reason, 500).into()));
            pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
            sleep(pause / 2).await;
        }
    }

    /// Serves one run of the plugin, which ends when this does. Says whether the bridge is still wanted.
    async fn attend(&self, orders: mpsc::Sender<Order>, mut inbox: mpsc::Receiver<News>) -> Result<bool> {
        let spacing = Duration::from_millis(self.plugin.manifest.spec.spacing_ms);
        let started = Timestamp::now();
        let mut sending = None::<Item>;
        let mut due = Instant::now();
        let mut last_refusal = String::new();
        loop {
            let is_online = matches!(*self.state.borrow(), BridgeState::Online(_));
            let has_work = sending.is_some() || is_online && !lock(&self.queue).is_empty();
            let news = tokio::select! {
                            news = inbox.recv() => news,
                            () = self.queued.notified() => continue,
                            () = sleep(SETTINGS_CHECK) => match self.bridge_events.get() {
                                Some(_) if !self.settings()?.is_on => return Ok(false),
                                _ => continue,
                            },
                            () = self.unlinking.notified(), if is_online && sending.is_none() => {
                                orders.try_send(Order::Unlink).ok();
                                continue;
                            }
                            () = sleep_until(due), if has_work => {
                                if sending.is_none() {
                                    let settings = self.settings()?;
                                    if !settings.is_on {
                                        return Ok(false);
                                    }
                                    sending = lock(&self.queue).pop().filter(|item| settings.allowed.contains(&item.message.to));
                                    if let Some(item) = &sending {
            drop(orders.try_send(Order::Send(item.message.clone())));
            }
                                    due = Instant::now() + if sending.is_some() { DELIVERY_PATIENCE } else { Duration::ZERO };
                                    continue;
                                }
                                None
                            }
                        };
            match news {
                None => {
                    if let Some(item) = sending {
                        lock(&self.queue).put_back(item);
                    }
                    return Ok(true);
                }
                Some(News::Online(account)) => {
                    let account = shorten(&account, 100).into_owned();
                    BridgeSettings::change(&self.engine.host.store, self.name(), |settings| {
                        settings.account = Some(account.clone())
                    })?;
                    self.enter(BridgeState::Online(account));
                }
                Some(News::Offline(reason)) => self.enter(BridgeState::Retrying(shorten(&reason, 500).into())),
                Some(News::Link(code)) => self.enter(BridgeState::Linking(code)),
                Some(News::Message(message)) if self.bridge_events.get().is_none() => {
                    if !message.is_group && self.settings()?.allowed.contains(&message.sender) {
                        self.post(
                            OutgoingKind::Plain,
                            &message.sender,
                            "Not run, as the bridge was being set up.",
                            Vec::new(),
                        );
                    }
                }
                Some(News::Message(message)) => match self.settings()? {
                    settings if settings.is_on => self.receive(message, &settings, started).await?,
                    _ => return Ok(false),
                },
                Some(News::Delivery(delivery)) => {
                    let Some(item) = sending.take() else { continue };
                    due = Instant::now() + spacing;
                    match delivery {
                        Delivery::Sent => last_refusal.clear(),
                        Delivery::Later(delay) => {
                            due = due.max(Instant::now() + Duration::from_millis(delay.min(LONGEST_DELAY_MS)));
                            lock(&self.queue).put_back(item);
                        }
                        Delivery::Refused(reason) => {
                            // The buttons must not follow a question that has a hole in it.
                            if matches!(item.kind, OutgoingKind::Question(_)) {
                                lock(&self.queue).drop_questions();
                                let note =
                                    format!("❓ The agent has a question that could not be sent. {TERMINAL_ONLY}");
                                self.post(OutgoingKind::Plain, &item.message.to, &note, Vec::new());
                            }
                            if reason != last_refusal {
                                self.notify(format!("a message was refused: {}", shorten(&reason, 500)));
                                last_refusal = reason;
                            }
                        }
                    }
                }
            }
        }
    }
}
