//! A bridge to a service where `POST /receive` waits for messages, and `POST /send` sends one.

use context_sdk::bridge::{Bridge, Delivery, Incoming, News, Order, Trouble, next_order, post_json, race, report};
use context_sdk::{from_slice, json};

struct Chat;

context_sdk::export_bridge!(Chat);

#[derive(serde::Deserialize)]
struct Received {
    from: String,
    text: String,
    time_ms: u64,
}

impl Bridge for Chat {
    async fn run(address: String) -> Result<(), Trouble> {
        race(receive(&address), send(&address)).await
    }
}

async fn receive(address: &str) -> Result<(), Trouble> {
    let mut is_backlog = true;
    loop {
        let reply = post_json(format!("{address}/receive"), &json!({ "wait": !is_backlog })).await?;
        if reply.status == 401 {
            return Err(Trouble::Lasting("the token was refused".into()));
        }
        let messages: Vec<Received> = from_slice(&reply.body).map_err(|error| Trouble::Passing(error.to_string()))?;
        for Received { from, text, time_ms } in messages {
            report(&News::Message(Incoming { sender: from, text, is_group: false, is_backlog, sent_ms: time_ms }));
        }
        if std::mem::take(&mut is_backlog) {
            report(&News::Online("the bot".into()));
        }
    }
}

async fn send(address: &str) -> Result<(), Trouble> {
    while let Order::Send(message) = next_order().await {
        let reply = post_json(format!("{address}/send"), &json!({ "to": message.to, "text": message.text })).await?;
        report(&News::Delivery(match reply.status {
            ..300 => Delivery::Sent,
            429 | 500.. => Delivery::Later(reply.retry_after_ms.unwrap_or(1000)),
            status => Delivery::Refused(format!("HTTP {status}")),
        }));
    }
    Ok(())
}
