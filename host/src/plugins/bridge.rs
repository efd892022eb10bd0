//! Calls into a bridge component, and the requests and sockets that it has open.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context_language::message;
use futures_util::{SinkExt, StreamExt, future};
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::Message;
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::HasSelf;
use wasmtime::{ensure, format_err};

use super::attachments::{self, Attachment};
use super::bindings::bridge::context::plugin::{topics, vault};
use super::bindings::bridge::{Bridge, BridgePre};
use super::bindings::http::{Failure, Request};
use super::call::{Linked, PluginCall};
use super::exchange::{self, Event, Frame, Incoming, News, Order, Reply, Ticket};
use super::gate::MAX_MESSAGE;
use super::vault::Vault;
use super::{BridgeSpec, Gate, Key, Plugin, Plugins, Trouble};
use crate::net::Http;

const MAX_OPEN: usize = 64;
const MAX_SENT_FRAME: usize = 256 << 10;
const QUEUED_FRAMES: usize = 1024;
/// Longer than a long poll.
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);

/// What the user has set up for a bridge.
#[derive(Clone)]
pub struct BridgeAccess {
    /// Replaces all of the manifest's origins.
    pub address: Option<String>,
    pub key: Option<String>,
}

/// The host's ends of one run.
pub struct Wires {
    /// Each comes with its topic.
    pub orders: mpsc::Receiver<(Order, Option<u64>)>,
    pub reports: mpsc::Sender<Report>,
    pub size_limit: SizeLimit,
}

/// Gives the most bytes that a file from a sender may have.
pub type SizeLimit = Arc<dyn Fn(&str) -> u64 + Send + Sync>;

pub struct Report {
    pub news: News,
    /// Only a message has one.
    pub attachment: Option<Attachment>,
}

pub(super) struct BridgeCall {
    wires: Wires,
    /// That of the latest order.
    topic: Option<u64>,
    gates: Vec<Arc<Gate>>,
    /// A key that is only being checked has none.
    vault: Option<Vault>,
    open: HashMap<Ticket, Open>,
    latest: Ticket,
    events: (mpsc::Sender<Event>, mpsc::Receiver<Event>),
}

struct Open {
    _task: AbortOnDropHandle<()>,
    /// `None` for a request, and for a socket that is being closed.
    frames: Option<mpsc::Sender<Frame>>,
}

impl Plugins {
    pub(super) async fn link_bridge<Spec>(
        &self,
        plugin: &Plugin<Spec>,
    ) -> Result<Arc<Linked<BridgePre<PluginCall<BridgeCall>>>>> {
        self.linked(plugin, |linker| Bridge::add_to_linker::<_, HasSelf<_>>(linker, |call| call), BridgePre::new).await
    }

    pub async fn compile_bridge(&self, plugin: &Plugin<BridgeSpec>) -> Result<()> {
        self.link_bridge(plugin).await.map(drop)
    }

    /// Runs a bridge until it ends. Without wires, it only checks its key.
    pub async fn call_bridge(
        &self,
        plugin: &Plugin<BridgeSpec>,
        BridgeAccess { address, key }: BridgeAccess,
        http: &Arc<Http>,
        wires: Option<Wires>,
    ) -> Result<Result<(), Trouble>> {
        let spec = &plugin.manifest.spec;
        let runs = wires.is_some();
        let mut key = spec.key.as_ref().zip(key).map(|(rule, secret)| Key::new(rule, secret)).transpose()?;
        let gate = |origin: &String| Ok(Arc::new(Gate::new(http.clone(), origin.parse()?, key.take(), IDLE_TIMEOUT)));
        let gates = address
            .as_ref()
            .map_or(&spec.origins[..], std::slice::from_ref)
            .iter()
            .map(gate)
            .collect::<Result<Vec<_>>>()?;
        let address = gates.first().map(|gate| gate.base_url().to_owned()).unwrap_or_default();
        let (_no_orders, orders) = mpsc::channel(1);
        let running = BridgeCall {
            wires: wires.unwrap_or(Wires { orders, reports: mpsc::channel(1).0, size_limit: Arc::new(|_| 0) }),
            topic: None,
            gates: gates.clone(),
            vault: runs.then(|| Vault::open(&self.store, &plugin.manifest.name)).transpose()?,
            open: HashMap::new(),
            latest: 0,
            events: mpsc::channel(1),
        };
        let linked = self.link_bridge(plugin).await?;
        let call = linked.run(running, (gates, u32::MAX), async |world, store| {
            let instance = world.instantiate_async(&mut *store).await?;
            let messenger = instance.context_plugin_messenger();
            if runs { messenger.call_run(store, &address).await } else { messenger.call_verify(store, &address).await }
        });
        call.await
    }
}

impl BridgeCall {
    /// `work` gives its last event.
    fn start<Work: Future<Output = Event> + Send + 'static>(
        &mut self,
        frames: Option<mpsc::Sender<Frame>>,
        work: impl FnOnce(Ticket, Vec<Arc<Gate>>, mpsc::Sender<Event>) -> Work,
    ) -> wasmtime::Result<Ticket> {
        ensure!(self.open.len() < MAX_OPEN, message!("it had more than {MAX_OPEN} requests and sockets open"));
        self.latest = self.latest.wrapping_add(1);
        let work = work(self.latest, self.gates.clone(), self.events.0.clone());
        let events = self.events.0.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move { drop(events.send(work.await).await) }));
        self.open.insert(self.latest, Open { _task: task, frames });
        Ok(self.latest)
    }

    async fn next(&mut self, timeout: Option<Duration>) -> wasmtime::Result<Option<Event>> {
        let timer = future::OptionFuture::from(timeout.map(tokio::time::sleep));
        let event = tokio::select! {
            order = self.wires.orders.recv() => {
                let (order, topic) = order.ok_or_else(|| format_err!(message!("it never said whether a message was sent")))?;
                self.topic = topic;
                Event::Order(order)
            }
            Some(event) = self.events.1.recv() => event,
            Some(()) = timer => return Ok(None),
        };
        if let Event::Replied((ticket, _)) | Event::Closed((ticket, _)) = &event {
            self.open.remove(ticket);
        }
        Ok(Some(event))
    }
}

async fn whole_reply(gates: &[Arc<Gate>], mut request: Request) -> Result<Reply, Failure> {
    let outgoing = std::mem::take(&mut request.body);
    let (head, mut rest) = Gate::among(gates, &request.url)?.send(&request, outgoing.into()).await?;
    let mut body = Vec::new();
    while let Some(chunk) = rest.read().await? {
        body.extend(chunk);
        if body.len() > MAX_MESSAGE {
            return Err(Failure::Refused(format!("the reply is longer than the limit of {} MiB", MAX_MESSAGE >> 20)));
        }
    }
    Ok(Reply { status: head.status, retry_after_ms: head.retry_after_ms, body })
}

async fn carry_frames(
    gate: &Gate,
    (url, headers): (&str, &[(String, String)]),
    (ticket, events): (Ticket, mpsc::Sender<Event>),
    mut outgoing: mpsc::Receiver<Frame>,
) -> Result<(), Failure> {
    let (mut sink, mut stream) = gate.connect(url, headers).await?.split();
    events.send(Event::Opened(ticket)).await.ok();
    let sending = async {
        while let Some(frame) = outgoing.recv().await {
            sink.send(match frame {
                Frame::Text(text) => Message::text(text),
                Frame::Binary(bytes) => Message::binary(bytes),
            })
            .await?;
        }
        sink.close().await
    };
    let receiving = async {
        while let Some(message) = stream.next().await {
            let frame = match message? {
                Message::Text(text) => Frame::Text(text.as_str().into()),
                Message::Binary(bytes) => Frame::Binary(bytes.into()),
                _ => continue,
            };
            events.send(Event::Received((ticket, frame))).await.ok();
        }
        Ok(())
    };
    let ended = tokio::select! { ended = sending => ended, ended = receiving => ended };
    ended.map_err(|error| gate.broke(&error))
}

impl exchange::Host for PluginCall<BridgeCall> {
    async fn next(&mut self, timeout_ms: Option<u64>) -> wasmtime::Result<Option<Event>> {
        self.meter.rest(self.own.next(timeout_ms.map(Duration::from_millis))).await
    }

    async fn fetch(&mut self, request: Request) -> wasmtime::Result<Ticket> {
        self.own
            .start(None, |ticket, gates, _| async move { Event::Replied((ticket, whole_reply(&gates, request).await)) })
    }

    async fn connect(&mut self, url: String, headers: Vec<(String, String)>) -> wasmtime::Result<Ticket> {
        let (frames, outgoing) = mpsc::channel(QUEUED_FRAMES);
        self.own.start(Some(frames), |ticket, gates, events| async move {
            let carry =
                async { carry_frames(Gate::among(&gates, &url)?, (&url, &headers), (ticket, events), outgoing).await };
            Event::Closed((ticket, carry.await.err()))
        })
    }

    async fn transmit(&mut self, socket: Ticket, frame: Frame) -> wasmtime::Result<()> {
        let length = match &frame {
            Frame::Text(text) => text.len(),
            Frame::Binary(bytes) => bytes.len(),
        };
        ensure!(length <= MAX_SENT_FRAME, message!("it sent a frame of more than {} KiB", MAX_SENT_FRAME >> 10));
        let frames = self.own.open.get(&socket).and_then(|open| open.frames.as_ref());
        let is_full =
            frames.is_some_and(|frames| matches!(frames.try_send(frame), Err(mpsc::error::TrySendError::Full(_))));
        ensure!(!is_full, message!("its server has left {QUEUED_FRAMES} frames unread"));
        Ok(())
    }

    async fn close(&mut self, ticket: Ticket) -> wasmtime::Result<()> {
        // A socket first sends what it has queued.
        if self.own.open.get_mut(&ticket).is_some_and(|open| open.frames.take().is_none()) {
            self.own.open.remove(&ticket);
        }
        Ok(())
    }

    async fn report(&mut self, news: News) -> wasmtime::Result<()> {
        self.meter.rest(self.own.wires.reports.send(Report { news, attachment: None })).await.ok();
        Ok(())
    }
}

impl attachments::Host for PluginCall<BridgeCall> {
    async fn size_limit(&mut self, sender: String) -> wasmtime::Result<u64> {
        Ok((self.own.wires.size_limit)(&sender))
    }

    async fn deliver(&mut self, message: Incoming, attachment: Attachment) -> wasmtime::Result<()> {
        let report = Report { news: News::Message(message), attachment: Some(attachment) };
        self.meter.rest(self.own.wires.reports.send(report)).await.ok();
        Ok(())
    }
}

impl topics::Host for PluginCall<BridgeCall> {
    async fn current(&mut self) -> wasmtime::Result<Option<u64>> {
        Ok(self.own.topic)
    }
}

impl vault::Host for PluginCall<BridgeCall> {
    async fn get(&mut self, key: String) -> wasmtime::Result<Option<Vec<u8>>> {
        Ok(self.own.vault.as_ref().and_then(|vault| vault.get(&key)))
    }

    async fn keys(&mut self, prefix: String) -> wasmtime::Result<Vec<String>> {
        Ok(self.own.vault.as_ref().map(|vault| vault.keys(prefix)).unwrap_or_default())
    }

    async fn put(&mut self, changes: Vec<(String, Option<Vec<u8>>)>) -> wasmtime::Result<Result<(), String>> {
        let Some(vault) = &mut self.own.vault else { return Ok(Err("the vault is closed during `verify`".into())) };
        Ok(self.meter.wait(vault.put(changes)).await.map_err(|error| format!("{error:#}")))
    }
}
