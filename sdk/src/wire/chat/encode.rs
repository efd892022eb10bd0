//! The body of a Chat Completions request.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::quirks::Quirks;
use crate::wire::gemini::encode::FOREIGN_SIGNATURE;
use crate::wire::{HistoryBody, NestedTool, data_url, nested_tools};
use crate::{Block, Image, Request, Role};

/// How a message's reasoning goes back: as it came.
#[derive(Serialize, Deserialize)]
pub(super) enum Kept {
    /// Its text, in the field of this name.
    Field(String),
    Details(Vec<Value>),
}

#[derive(Serialize)]
struct Fields<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<NestedTool<'a>>,
}

#[derive(Serialize, Default)]
struct Message<'a> {
    role: &'static str,
    content: Value,
    #[serde(flatten)]
    reasoning: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(in crate::wire) fn body(request: &Request, options: Value) -> serde_json::Result<HistoryBody> {
    let system = Message { role: "system", content: request.system.as_str().into(), ..Message::default() };
    let quirks = Quirks::of(&request.model);
    let messages =
        request.messages.iter().map(|message| messages_for(message, quirks)).collect::<serde_json::Result<Vec<_>>>()?;
    let mut options = if let Value::Object(options) = options { options } else { Map::new() };
    options.retain(|_, value| !value.is_null());
    let fields = Fields { model: &request.model, stream: true, options, tools: nested_tools(&request.tools)? };
    HistoryBody::new(&fields, "messages", &[system], &request.messages, &messages)
}

/// Each tool result is a message of its own here.
fn messages_for(source: &crate::Message, quirks: Quirks) -> serde_json::Result<Vec<Message<'_>>> {
    let mut messages = Vec::new();
    let mut message =
        Message { role: if source.role == Role::User { "user" } else { "assistant" }, ..Message::default() };
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in &source.blocks {
        match block {
            Block::Text(text) => texts.push(text.text.as_str()),
            Block::Image(image) => images.push(image),
            Block::Thinking(thinking) => {
                message.reasoning.extend(thinking.replay.as_deref().map(serde_json::from_str).transpose()?.map(
                    |kept| match kept {
                        Kept::Field(name) => (name, thinking.text.as_str().into()),
                        Kept::Details(details) => ("reasoning_details".into(), details.into()),
                    },
                ));
            }
            Block::ToolCall(call) => message.tool_calls.push(Call {
                id: quirks.call_id(&call.id),
                function: Invocation { name: &call.name, arguments: &call.arguments },
                extra_content: call.replay.as_deref().map(serde_json::from_str).transpose()?,
            }),
            Block::ToolResult(result) => {
                // A tool's message holds only text, so its images follow as the user's.
                images.extend(&result.images);
                let content = result.text.as_str().into();
                let tool_call_id = Some(quirks.call_id(&result.call_id));
                messages.push(Message { role: "tool", content, tool_call_id, ..Message::default() });
            }
        }
    }
    if !(texts.is_empty() && images.is_empty() && message.tool_calls.is_empty()) {
        if source.role == Role::Assistant {
            add_placeholders(&mut message, quirks);
        } else if quirks.is_mistral && !messages.is_empty() {
            messages.push(Message { role: "assistant", content: "I have the results.".into(), ..Message::default() });
        }
        messages.push(Message { content: content(texts.join("\n\n"), &images), ..message });
    }
    Ok(messages)
}

/// Stands in for reasoning that has been cleared, or that another model did.
fn add_placeholders(message: &mut Message, quirks: Quirks) {
    if quirks.needs_reasoning && message.reasoning.is_empty() {
        message.reasoning.insert("reasoning_content".into(), "".into());
    }
    if let Some(call) = message.tool_calls.first_mut().filter(|_| quirks.needs_signatures) {
        call.extra_content.get_or_insert_with(|| json!({ "google": { "thought_signature": FOREIGN_SIGNATURE } }));
    }
}

/// Plain text wherever possible, as some servers take nothing else.
fn content(text: String, images: &[&Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let text = (!text.is_empty()).then(|| json!({ "type": "text", "text": text }));
    let images = images.iter().map(|image| json!({ "type": "image_url", "image_url": { "url": data_url(image) } }));
    text.into_iter().chain(images).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::body;
    use crate::wire::examples::*;

    #[test]
    fn messages_take_the_form_that_the_service_expects() {
        let system = json!({ "role": "system", "content": "Rules" });
        let cases = [
            (
                "texts are joined",
                vec![user([text("1"), text("2")])],
                json!([system, { "role": "user", "content": "1\n\n2" }]),
            ),
            (
                "reasoning goes back in the field that it came in",
                vec![assistant([thinking(Some(r#"{"Field":"reasoning_content"}"#)), call(None)])],
                json!([system, { "role": "assistant", "content": "", "reasoning_content": "Hm", "tool_calls": [
    { "type": "function", "id": "c1", "function": { "name": "Read", "arguments": r#"{"path":"a"}"# } },
 ] }]),
            ),
            ("reasoning alone is no message", vec![assistant([thinking(None)])], json!([system])),
            (
                "a result's images follow it as the user's",
                vec![user([result_with_image()])],
                json!([
                   system,
                   { "role": "tool", "tool_call_id": "c1", "content": "See" },
                   { "role": "user", "content": [
                       { "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } },
                   ] },
                ]),
            ),
        ];
        check_encodings(cases, "messages", |request| body(request, json!({})).unwrap().bytes);
    }
}
