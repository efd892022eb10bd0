//! Serves one run of a bridge's plugin: it hands over what waits, one message at a time, and takes in the news.

use std::time::Duration;

use anyhow::Result;
use context_language::tr;
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::channel::{Channel, TERMINAL_ONLY};
use super::queue::{Item, OutgoingKind};
use super::{BridgeSettings, BridgeState};
use crate::conversation::lock;
use crate::conversation::text::shorten;
use crate::plugins::Report;
use crate::plugins::exchange::{Delivery, News, Order};

/// How soon we notice that another process has switched the bridge off.
pub const SETTINGS_CHECK: Duration = Duration::from_secs(2);
const DELIVERY_PATIENCE: Duration = Duration::from_secs(180);
const LONGEST_DELAY_MS: u64 = 24 * 3_600_000;
const LONGEST_REASON: usize = 500;

type Orders = mpsc::Sender<(Order, Option<u64>)>;

struct Run<'a> {
    channel: &'a Channel,
    orders: Orders,
    started: Timestamp,
    /// The message whose delivery has not been reported.
    sending: Option<Item>,
    /// When the next message may go, or when that delivery is overdue.
    due: Instant,
    last_refusal: String,
}

/// The plugin's run ends when this does. Says whether the bridge is still wanted.
pub async fn attend(channel: &Channel, orders: Orders, mut reports: mpsc::Receiver<Report>) -> Result<bool> {
    let mut run = Run {
        channel,
        orders,
        started: Timestamp::now(),
        sending: None,
        due: Instant::now(),
        last_refusal: String::new(),
    };
    loop {
        let is_online = matches!(*channel.state.borrow(), BridgeState::Online(_));
        let has_work = run.sending.is_some() || is_online && !lock(&channel.queue).is_empty();
        if channel.closes_at.get().is_some_and(|deadline| !has_work || *deadline <= Instant::now()) {
            return Ok(false);
        }
        tokio::select! {
            report = reports.recv() => match report {
                Some(report) => run.take(report).await?,
                None => break,
            },
            () = channel.queued.notified() => {}
            () = sleep(SETTINGS_CHECK) => drop(run.settings()?),
            () = channel.unlinking.notified(), if is_online && run.sending.is_none() => {
                run.orders.try_send((Order::Unlink, None)).ok();
            }
            () = sleep_until(run.due), if has_work => match run.sending {
                Some(_) => break,
                None => run.send_next()?,
            },
        }
    }
    if let Some(item) = run.sending {
        lock(&channel.queue).put_back(item);
    }
    Ok(channel.closes_at.get().is_none())
}

impl Run<'_> {
    /// Reads the settings, and starts to close the bridge if another process has switched it off.
    fn settings(&self) -> Result<BridgeSettings> {
        let settings = self.channel.settings()?;
        if !settings.is_on && self.channel.bridge_events.get().is_some() {
            self.channel.begin_switching_off();
        }
        Ok(settings)
    }

    fn send_next(&mut self) -> Result<()> {
        let settings = self.settings()?;
        self.sending = lock(&self.channel.queue).pop().filter(|item| settings.allowed.contains(&item.message.to));
        if let Some(item) = &self.sending {
            self.orders.try_send((Order::Send(item.message.clone()), item.topic())).ok();
            self.due = Instant::now() + DELIVERY_PATIENCE;
        }
        Ok(())
    }

    async fn take(&mut self, Report { news, attachment }: Report) -> Result<()> {
        let channel = self.channel;
        match news {
            News::Online(account) => {
                let account = shorten(&account, 100).into_owned();
                BridgeSettings::change(&channel.engine.host.store, channel.name(), |settings| {
                    settings.account = Some(account.clone())
                })?;
                channel.enter(BridgeState::Online(account));
            }
            News::Offline(reason) => channel.enter(BridgeState::Retrying(shorten(&reason, LONGEST_REASON).into())),
            News::Link(code) => channel.enter(BridgeState::Linking(code)),
            News::Message(message) => channel.receive(message, attachment, &self.settings()?, self.started).await?,
            News::Delivery(delivery) => self.settle(delivery),
        }
        Ok(())
    }

    fn settle(&mut self, delivery: Delivery) {
        let channel = self.channel;
        let Some(item) = self.sending.take() else { return };
        self.due = Instant::now() + Duration::from_millis(channel.plugin.manifest.spec.spacing_ms);
        match delivery {
            Delivery::Sent => self.last_refusal.clear(),
            Delivery::Later(delay) => {
                self.due = self.due.max(Instant::now() + Duration::from_millis(delay.min(LONGEST_DELAY_MS)));
                lock(&channel.queue).put_back(item);
            }
            Delivery::Refused(reason) => {
                // The buttons must not follow a question that has a hole in it.
                if matches!(item.kind, OutgoingKind::Question(_)) {
                    lock(&channel.queue).drop_questions();
                    let note = tr!("❓ The agent has a question that could not be sent. {TERMINAL_ONLY}");
                    channel.post(OutgoingKind::Plain, &item.message.to, &note, Vec::new());
                }
                if reason != self.last_refusal {
                    channel.notify(tr!("a message was refused: {}", shorten(&reason, LONGEST_REASON)));
                    self.last_refusal = reason;
                }
            }
        }
    }
}
