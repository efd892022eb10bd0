//! Sends what the host gives, as HTML where it is Markdown.

use std::collections::HashMap;

use context_sdk::bridge::markup::{Dialect, render};
use context_sdk::bridge::{Delivery, News, Order, Outgoing, Trouble, next_order, report, topics};
use serde_json::{Value, json};

use crate::api::{Api, Refusal};

const RETRY_MS: u64 = 1000;
const HTML: Dialect = Dialect {
    bold: ["<b>", "</b>"],
    italic: ["<i>", "</i>"],
    struck: ["<s>", "</s>"],
    code: ["<code>", "</code>"],
    block: ["<pre>", "</pre>"],
    escape: |text| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
};

pub async fn obey(api: &Api) -> Result<(), Trouble> {
    // For each chat, the topic and the id of its latest message that had a topic.
    let mut replaceable: HashMap<String, (u64, Value)> = HashMap::new();
    while let Order::Send(message) = next_order().await {
        let topic = topics::current();
        let earlier = replaceable.get(&message.to).filter(|(known, _)| Some(*known) == topic);
        let result = match earlier {
            Some((_, id)) => replace(api, &message, id).await,
            None => send(api, &message).await,
        };
        if let Some((topic, id)) = topic.zip(result.as_ref().ok()) {
            replaceable.insert(message.to, (topic, id.clone()));
        }
        report(&News::Delivery(match result {
            Ok(_) => Delivery::Sent,
            Err(Refusal { status: 0 | 429 | 500.., retry_after_ms, .. }) => {
                Delivery::Later(retry_after_ms.unwrap_or(RETRY_MS))
            }
            Err(refusal) => Delivery::Refused(refusal.reason),
        }));
    }
    Ok(())
}

/// Gives the message's id.
async fn send(api: &Api, message: &Outgoing) -> Result<Value, Refusal> {
    let mut result = api.call("sendMessage", parameters(message, message.is_markdown)).await;
    if message.is_markdown && matches!(result, Err(Refusal { status: 400, .. })) {
        result = api.call("sendMessage", parameters(message, false)).await;
    }
    result.map(|sent| sent["message_id"].clone())
}

/// Gives the id of the message that now has the text. That is a new one if the user has deleted the old.
async fn replace(api: &Api, message: &Outgoing, id: &Value) -> Result<Value, Refusal> {
    let mut change = parameters(message, message.is_markdown);
    change["message_id"] = id.clone();
    match api.call("editMessageText", change).await {
        Err(Refusal { status: 400, reason, .. }) if reason.contains("not modified") => Ok(id.clone()),
        Err(Refusal { status: 400, .. }) => send(api, message).await,
        changed => changed.map(|_| id.clone()),
    }
}

fn parameters(message: &Outgoing, as_html: bool) -> Value {
    let mut parameters = json!({
        // A private chat has its user's id.
        "chat_id": message.to.parse::<i64>().map_or_else(|_| json!(message.to), Value::from),
        "text": if as_html { render(&message.text, &HTML) } else { message.text.clone() },
        // A preview would have Telegram fetch any address that the model writes.
        "link_preview_options": { "is_disabled": true },
    });
    if as_html {
        parameters["parse_mode"] = "HTML".into();
    }
    if !message.buttons.is_empty() {
        let row: Vec<_> = message
            .buttons
            .iter()
            .map(|button| json!({ "text": button.label, "callback_data": button.text }))
            .collect();
        parameters["reply_markup"] = json!({ "inline_keyboard": [row] });
    }
    parameters
}
