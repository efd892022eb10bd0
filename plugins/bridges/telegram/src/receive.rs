//! Takes updates from Telegram, and keeps the host told of the connection.

use std::time::Duration;

use context_sdk::bridge::{Incoming, News, Trouble, attachments, report, sleep, spawn};
use context_sdk::system::uptime_ms;
use serde_json::{Value, json};

use crate::api::{Api, Refusal};
use crate::files;

/// Within the host's patience with a silent server.
const POLL_SECONDS: u64 = 25;
const BATCH: usize = 100;
/// For a server that answers at once when it has nothing.
const SHORTEST_POLL_MS: u64 = 250;
const FIRST_PAUSE_MS: u64 = 500;
const LONGEST_PAUSE_MS: u64 = 60_000;

struct Poller<'a> {
    api: &'a Api,
    account: Option<String>,
    /// Asking with it confirms all earlier updates.
    offset: i64,
    is_backlog: bool,
    is_online: bool,
    pause_ms: u64,
}

pub async fn poll(api: &Api) -> Result<(), Trouble> {
    let mut poller =
        Poller { api, account: None, offset: 0, is_backlog: true, is_online: false, pause_ms: FIRST_PAUSE_MS };
    loop {
        let Err(refusal) = poller.round().await else { continue };
        let pause = refusal.retry_after_ms.unwrap_or(poller.pause_ms);
        let reason = match refusal.status {
            401 | 404 => return Err(refusal.into()),
            409 if refusal.reason.contains("webhook") => {
                api.call("deleteWebhook", json!({})).await.ok();
                "the bot had a webhook, which is being removed".into()
            }
            409 => "another program is reading this bot's messages. Stop it, or use another bot".into(),
            _ => refusal.reason,
        };
        report(&News::Offline(reason));
        poller.is_online = false;
        poller.pause_ms = (poller.pause_ms * 2).min(LONGEST_PAUSE_MS);
        sleep(Duration::from_millis(pause)).await;
    }
}

impl Poller<'_> {
    async fn round(&mut self) -> Result<(), Refusal> {
        if self.account.is_none() {
            let bot = self.api.call("getMe", json!({})).await?;
            self.account = Some(bot["username"].as_str().map(|name| format!("@{name}")).unwrap_or_default());
        }
        // A poll that does not wait shows at once that the connection is back.
        let waits = self.is_online && !self.is_backlog;
        let asked = uptime_ms();
        let question = json!({
            "offset": self.offset, "limit": BATCH, "timeout": if waits { POLL_SECONDS } else { 0 },
            "allowed_updates": ["message", "callback_query"],
        });
        let updates = self.api.call("getUpdates", question).await?;
        let updates = updates.as_array().map_or(&[][..], Vec::as_slice);
        for update in updates {
            self.offset = update["update_id"].as_i64().map_or(self.offset, |id| id.saturating_add(1));
            self.take(update).await;
        }
        self.is_backlog &= updates.len() == BATCH;
        if !self.is_backlog && !std::mem::replace(&mut self.is_online, true) {
            report(&News::Online(self.account.clone().unwrap_or_default()));
        }
        if waits {
            self.pause_ms = FIRST_PAUSE_MS;
        }
        if waits && updates.is_empty() {
            sleep(Duration::from_millis((asked + SHORTEST_POLL_MS).saturating_sub(uptime_ms()))).await;
        }
        Ok(())
    }

    async fn take(&self, update: &Value) {
        let message = &update["message"];
        let press = &update["callback_query"];
        let (from, chat, text) = if press.is_object() {
            // Until this is answered, the button spins.
            let api = self.api.clone();
            let answer = json!({ "callback_query_id": press["id"] });
            spawn(async move { drop(api.call("answerCallbackQuery", answer).await) });
            (&press["from"], &press["message"]["chat"], &press["data"])
        } else {
            (&message["from"], &message["chat"], &message["text"])
        };
        let Some(sender) = from["id"].as_i64() else { return };
        let incoming = Incoming {
            sender: sender.to_string(),
            text: text.as_str().or(message["caption"].as_str()).unwrap_or_default().into(),
            is_group: chat["type"].as_str().is_some_and(|kind| kind != "private"),
            is_backlog: self.is_backlog,
            sent_ms: message["date"].as_u64().unwrap_or(0).saturating_mul(1000),
        };
        if text.is_string() || incoming.is_group {
            return report(&News::Message(incoming));
        }
        let attachment = files::attachment(self.api, message, attachments::size_limit(&incoming.sender)).await;
        attachments::deliver(&incoming, &attachment);
    }
}
