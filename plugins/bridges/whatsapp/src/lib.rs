//! A device linked to a WhatsApp account. `whatsapp-rust` speaks the protocol, and the host keeps its keys.

mod backend;
mod files;
mod platform;
mod records;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use context_sdk::bridge::markup::{Dialect, render};
use context_sdk::bridge::{
    Bridge, Delivery, Incoming, News, Order, Trouble, attachments, next_order, race, report, sleep, spawn, topics,
};
use context_sdk::system::uptime_ms;
use platform::Platform;
use whatsapp_rust::async_channel::{Receiver, Sender, unbounded};
use whatsapp_rust::bot::Bot;
use whatsapp_rust::wacore::iq::devices::RemoveCompanionDeviceSpec;
use whatsapp_rust::wacore::proto_helpers::{MessageBuilderExt, MessageExt};
use whatsapp_rust::wacore::store::device::DevicePropsOverride;
use whatsapp_rust::wacore::types::events::{Event, EventHandler, InboundMessage, ServerAck};
use whatsapp_rust::waproto::whatsapp::Message;
use whatsapp_rust::{Client, Jid};

const RETRY_MS: u64 = 2000;
const MOST_TRIES: u32 = 3;
const ACK_PATIENCE: Duration = Duration::from_secs(30);
/// WhatsApp lets a message be changed for 15 minutes.
const EDITABLE_MS: u64 = 14 * 60_000;
const REMEMBERED_IDS: usize = 500;
/// WhatsApp has no way to escape its markers.
const STYLES: Dialect = Dialect {
    bold: ["*", "*"],
    italic: ["_", "_"],
    struck: ["~", "~"],
    code: ["`", "`"],
    block: ["```\n", "\n```"],
    escape: str::to_owned,
};

struct WhatsApp;

context_sdk::export_bridge!(WhatsApp);
context_sdk::provide_getrandom!();

struct Forward(Sender<Arc<Event>>);

impl EventHandler for Forward {
    fn handle_event(&self, event: Arc<Event>) {
        self.0.try_send(event).ok();
    }
}

impl Bridge for WhatsApp {
    async fn run(address: String) -> Result<(), Trouble> {
        let platform = Platform::install(address);
        let (forward, events) = unbounded();
        let bot = Bot::builder()
            .with_backend(backend::Vault)
            .with_transport_factory(platform.clone())
            .with_http_client(platform.clone())
            .with_runtime(platform)
            .with_event_handler(Forward(forward))
            .with_device_props(DevicePropsOverride::new().with_os("Context Code"))
            .skip_history_sync();
        let bot = bot.build().await.map_err(|error| Trouble::Passing(error.to_string()))?;
        let client = bot.client();
        platform::report_failures_to_connect();
        spawn(async move {
            bot.run().await;
        });
        let (acknowledge, acks) = unbounded();
        race(follow(&client, events, acknowledge), obey(&client, acks)).await
    }
}

async fn follow(client: &Arc<Client>, events: Receiver<Arc<Event>>, acks: Sender<ServerAck>) -> Result<(), Trouble> {
    let mut seen = VecDeque::new();
    let lasting = |words: &str| Err(Trouble::Lasting(words.into()));
    while let Ok(event) = events.recv().await {
        match &*event {
            Event::PairingQrCode(qr) => report(&News::Link(qr.code.clone())),
            Event::PairSuccess(_) => report(&News::Offline("the phone is finishing the link".into())),
            Event::Connected(_) => platform::report_online(client.pn().map(|own| number(&own)).unwrap_or_default()),
            Event::ServerAck(ack) if ack.class.as_deref().is_none_or(|class| class == "message") => {
                acks.try_send(ack.clone()).ok();
            }
            Event::Disconnected(end) => report(&News::Offline(format!("the connection ended: {}", end.reason))),
            Event::Messages(batch) => {
                for message in batch.iter() {
                    // A phone sends a message again, under the same id, when it has had no receipt.
                    if !seen.contains(&message.info.id) && take(client, message).await {
                        seen.truncate(REMEMBERED_IDS);
                        seen.push_front(message.info.id.clone());
                    }
                }
            }
            Event::LoggedOut(_) => {
                records::clear().ok();
                return lasting("this device is no longer linked. Link it again");
            }
            Event::PairingQrCodesExhausted(_) => return lasting("no QR code was scanned in time"),
            Event::PairError(failure) => return lasting(&format!("the link failed: {}", failure.error)),
            Event::PairPasskeyRequest(_) => {
                return lasting("this account must link with a passkey, which we cannot do. Use another number");
            }
            Event::StreamReplaced(_) => return lasting("another program has connected as this device"),
            Event::TemporaryBan(ban) => {
                return lasting(&format!("WhatsApp has banned this number for {} h", ban.expire.num_hours()));
            }
            Event::ClientOutdated(_) => return lasting("WhatsApp no longer accepts this client. Upgrade Context Code"),
            Event::ConnectFailure(failure) => {
                let words = format!("WhatsApp refused the connection: {:?}", failure.reason);
                return if failure.reason.should_reconnect() { Err(Trouble::Passing(words)) } else { lasting(&words) };
            }
            _ => {}
        }
    }
    Err(Trouble::Passing("the client stopped".into()))
}

fn number(user: &Jid) -> String {
    format!("+{}", user.user)
}

/// Says whether it was a message for the host.
async fn take(client: &Client, InboundMessage { message, info, .. }: &InboundMessage) -> bool {
    let source = &info.source;
    let content = message.get_base_message();
    let text = message.text_content();
    if source.is_from_me || text.is_none() && !files::has_content(content) {
        return false;
    }
    // An opaque id says nothing of who wrote, so without a number the message is dropped.
    let sender = match [Some(&source.sender), source.sender_alt.as_ref()].into_iter().flatten().find(|id| id.is_pn()) {
        Some(user) => number(user),
        None => match client.get_lid_pn_entry(&source.sender).await {
            Ok(Some(entry)) => format!("+{}", entry.phone_number),
            _ => return false,
        },
    };
    let incoming = Incoming {
        sender,
        text: text.or(message.get_caption()).unwrap_or_default().into(),
        is_group: source.is_group || !(source.chat.is_pn() || source.chat.is_lid()),
        is_backlog: info.is_offline,
        sent_ms: info.timestamp.timestamp_millis().try_into().unwrap_or(0),
    };
    if text.is_some() || incoming.is_group {
        report(&News::Message(incoming));
    } else {
        let attachment = files::attachment(client, content, attachments::size_limit(&incoming.sender)).await;
        attachments::deliver(&incoming, &attachment);
    }
    true
}

/// Outside a code block, WhatsApp would take the `*` of a command for a style, and hide it.
fn verbatim(text: String) -> String {
    if !text.contains(['*', '_', '~', '`']) {
        return text;
    }
    let [open, close] = STYLES.block;
    [open, &text.replace("``", "`\u{200b}`\u{200b}"), close].concat()
}

/// The client only writes a message to its socket. It has gone once the server says so.
async fn delivery(id: &str, acks: &Receiver<ServerAck>) -> Delivery {
    let acknowledged = async {
        while let Ok(ack) = acks.recv().await {
            if ack.id == id {
                return ack.error.map_or(Delivery::Sent, |code| Delivery::Refused(format!("error {code}")));
            }
        }
        Delivery::Later(RETRY_MS)
    };
    let unanswered = async {
        sleep(ACK_PATIENCE).await;
        Delivery::Later(RETRY_MS)
    };
    race(acknowledged, unanswered).await
}

/// A chat's latest message that had a topic.
struct Replaceable {
    topic: u64,
    id: String,
    until_ms: u64,
}

async fn obey(client: &Arc<Client>, acks: Receiver<ServerAck>) -> Result<(), Trouble> {
    let mut failures = 0;
    let mut replaceable: HashMap<String, Replaceable> = HashMap::new();
    while let Order::Send(message) = next_order().await {
        let text = if message.is_markdown { render(&message.text, &STYLES) } else { verbatim(message.text) };
        let to = Jid::pn(message.to.trim_start_matches('+'));
        let topic = topics::current();
        let earlier = replaceable
            .get(&message.to)
            .filter(|earlier| Some(earlier.topic) == topic && uptime_ms() < earlier.until_ms);
        let is_new = earlier.is_none();
        let result = match earlier {
            Some(earlier) => client.edit_message(to, earlier.id.clone(), Message::text(text)).await,
            None => client.send_text(to, text).await.map(|sent| sent.message_id),
        };
        failures = if result.is_err() && client.is_connected() { failures + 1 } else { 0 };
        report(&News::Delivery(match result {
            // The client gives an edit the id of the message that it changes, so its own acknowledgement cannot be told.
            Ok(_) if !is_new => Delivery::Sent,
            Ok(id) => {
                let delivery = delivery(&id, &acks).await;
                if let (Some(topic), Delivery::Sent) = (topic, &delivery) {
                    replaceable.insert(message.to, Replaceable { topic, id, until_ms: uptime_ms() + EDITABLE_MS });
                }
                delivery
            }
            Err(error) if failures > 0 && failures % MOST_TRIES == 0 => Delivery::Refused(error.to_string()),
            Err(_) => Delivery::Later(RETRY_MS),
        }));
    }
    // The client's own `logout` does not say whether the server heard it.
    let Some(own) = client.pn() else { return Ok(()) };
    client.execute(RemoveCompanionDeviceSpec::new(&own)).await.map_err(|error| Trouble::Lasting(error.to_string()))
}
