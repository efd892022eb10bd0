//! A device linked to a WhatsApp account. `whatsapp-rust` speaks the protocol, and the host keeps its keys.

mod backend;
mod platform;
mod records;

use std::sync::Arc;

use context_sdk::bridge::markup::{Dialect, render};
use context_sdk::bridge::{Bridge, Delivery, Incoming, News, Order, Trouble, next_order, race, report, spawn};
use platform::Platform;
use whatsapp_rust::async_channel::{Receiver, Sender, unbounded};
use whatsapp_rust::bot::Bot;
use whatsapp_rust::wacore::proto_helpers::MessageExt;
use whatsapp_rust::wacore::store::device::DevicePropsOverride;
use whatsapp_rust::wacore::types::events::{Event, EventHandler, InboundMessage};
use whatsapp_rust::{Client, Jid};

const RETRY_MS: u64 = 2000;
const MOST_TRIES: u32 = 3;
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
        let (platform, (forward, events)) = (Platform::install(address), unbounded());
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
        race(follow(&client, events), obey(&client)).await
    }
}

async fn follow(client: &Arc<Client>, events: Receiver<Arc<Event>>) -> Result<(), Trouble> {
    let lasting = |words: &str| Err(Trouble::Lasting(words.into()));
    while let Ok(event) = events.recv().await {
        match &*event {
            Event::PairingQrCode(qr) => report(&News::Link(qr.code.clone())),
            Event::PairSuccess(_) => report(&News::Offline("the phone is finishing the link".into())),
            Event::Connected(_) => report(&News::Online(client.pn().map(|own| number(&own)).unwrap_or_default())),
            Event::Disconnected(end) => report(&News::Offline(format!("the connection ended: {}", end.reason))),
            Event::Messages(batch) => {
                for message in batch.iter() {
                    take(client, message).await;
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
                return Err(Trouble::Passing(format!("WhatsApp refused the connection: {:?}", failure.reason)));
            }
            _ => {}
        }
    }
    Err(Trouble::Passing("the client stopped".into()))
}

fn number(user: &Jid) -> String {
    format!("+{}", user.user)
}

async fn take(client: &Client, InboundMessage { message, info, .. }: &InboundMessage) {
    let source = &info.source;
    // Receipts, reactions and key exchanges come this way too.
    let Some(text) = message.text_content().filter(|_| !source.is_from_me) else { return };
    // An opaque id says nothing of who wrote, so without a number the message is dropped.
    let sender = match [Some(&source.sender), source.sender_alt.as_ref()].into_iter().flatten().find(|id| id.is_pn()) {
        Some(user) => number(user),
        None => match client.get_lid_pn_entry(&source.sender).await {
            Ok(Some(entry)) => format!("+{}", entry.phone_number),
            _ => return,
        },
    };
    report(&News::Message(Incoming {
        sender,
        text: text.into(),
        is_group: source.is_group || !(source.chat.is_pn() || source.chat.is_lid()),
        is_backlog: info.is_offline,
        sent_ms: info.timestamp.timestamp_millis().try_into().unwrap_or(0),
    }));
}

async fn obey(client: &Arc<Client>) -> Result<(), Trouble> {
    let mut failures = 0;
    while let Order::Send(message) = next_order().await {
        let text = if message.is_markdown { render(&message.text, &STYLES) } else { message.text };
        let result = client.send_text(Jid::pn(message.to.trim_start_matches('+')), text).await;
        failures = if result.is_err() && client.is_connected() { failures + 1 } else { 0 };
        report(&News::Delivery(match result {
            Ok(_) => Delivery::Sent,
            Err(error) if failures > 0 && failures % MOST_TRIES == 0 => Delivery::Refused(error.to_string()),
            Err(_) => Delivery::Later(RETRY_MS),
        }));
    }
    client.logout().await;
    Ok(())
}
