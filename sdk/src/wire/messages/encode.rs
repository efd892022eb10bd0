//! The body of a Messages request.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Envelope, Options};
use crate::wire::{HistoryBody, raw};
use crate::{Block, Image, Request, Role};

/// The tools whose arguments can be a whole file.
const LONG_WRITERS: [&str; 2] = ["Write", "Edit"];

/// How a model is asked to think. Each model accepts only some of these.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Thinking {
    Adaptive {
        #[serde(skip_serializing_if = "Option::is_none")]
        display: Option<&'static str>,
    },
    Enabled {
        budget_tokens: u32,
    },
}

/// What must go back with a thinking block.
#[derive(Serialize, Deserialize)]
pub(super) enum Seal {
    Signature(String),
    Redacted(String),
}

#[derive(Serialize)]
struct Fields<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    max_tokens: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Thinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    system: [Marked<'a>; 1],
}

#[derive(Serialize)]
struct OutputConfig<'a> {
    effort: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Tool<'a> {
    Own {
        name: &'a str,
        description: &'a str,
        input_schema: &'a RawValue,
        /// Without it the service holds back a long argument until it is whole.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        eager_input_streaming: bool,
    },
    Server(&'a serde_json::Value),
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheMark>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CacheMark {
    Ephemeral,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text {
        text: &'a str,
    },
    Thinking {
        thinking: &'a str,
        signature: String,
    },
    RedactedThinking {
        data: String,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Output<'a>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(&'a str),
    Parts(Vec<Content<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

pub(in crate::wire) fn body(
    request: &Request,
    options: &Options,
    envelope: Envelope,
) -> serde_json::Result<HistoryBody> {
    let mut messages = Vec::with_capacity(request.messages.len());
    for message in &request.messages {
        let mut content = Vec::with_capacity(message.blocks.len());
        for block in &message.blocks {
            content.extend(content_of(block)?.map(|content| Marked { content, cache_control: None }));
        }
        let role = if message.role == Role::User { "user" } else { "assistant" };
        messages.push(if content.is_empty() { Vec::new() } else { vec![Message { role, content }] });
    }
    // A mark looks back only 20 blocks, so the end of the previous request is marked as well.
    for message in messages.iter_mut().flatten().rev().filter(|message| message.role == "user").take(2) {
        if let Some(last) = message.content.last_mut() {
            last.cache_control = Some(CacheMark::Ephemeral);
        }
    }
    let tools = request.tools.iter().map(|tool| {
        let eager_input_streaming = envelope == Envelope::Anthropic && LONG_WRITERS.contains(&tool.name.as_str());
        let input_schema = raw(&tool.schema)?;
        Ok(Tool::Own { name: &tool.name, description: &tool.description, input_schema, eager_input_streaming })
    });
    let tools = tools.chain(options.server_tool.iter().map(|tool| Ok(Tool::Server(tool))));
    // These two name the model in the path, and the version in the body.
    let anthropic_version = match envelope {
        Envelope::Vertex => Some("vertex-2023-10-16"),
        Envelope::Bedrock => Some("bedrock-2023-05-31"),
        Envelope::Anthropic | Envelope::Compatible => None,
    };
    let fields = Fields {
        anthropic_version,
        model: anthropic_version.is_none().then_some(&request.model),
        max_tokens: request.model_info.max_output,
        stream: envelope != Envelope::Bedrock,
        thinking: options.thinking,
        output_config: options.effort.map(|effort| OutputConfig { effort }),
        tools: tools.collect::<serde_json::Result<_>>()?,
        system: [Marked {
            content: Content::Text { text: &request.system },
            cache_control: Some(CacheMark::Ephemeral),
        }],
    };
    HistoryBody::new(&fields, "messages", &[], &request.messages, &messages)
}

fn content_of(block: &Block) -> serde_json::Result<Option<Content<'_>>> {
    Ok(Some(match block {
        // The service rejects a text block that is blank.
        Block::Text(text) if text.text.trim().is_empty() => return Ok(None),
        Block::Text(text) => Content::Text { text: &text.text },
        Block::Thinking(thinking) => match thinking.replay.as_deref().map(serde_json::from_str).transpose()? {
            Some(Seal::Signature(signature)) => Content::Thinking { thinking: &thinking.text, signature },
            Some(Seal::Redacted(data)) => Content::RedactedThinking { data },
            None => return Ok(None),
        },
        Block::Image(picture) => image(picture),
        Block::ToolCall(call) => Content::ToolUse { id: &call.id, name: &call.name, input: raw(&call.arguments)? },
        Block::ToolResult(result) => {
            let content = if result.images.is_empty() {
                Output::Text(&result.text)
            } else {
                let text = Content::Text { text: &result.text };
                Output::Parts([text].into_iter().chain(result.images.iter().map(image)).collect())
            };
            // The service rejects an error that holds anything but text.
            let is_error = result.is_error && result.images.is_empty();
            Content::ToolResult { tool_use_id: &result.call_id, content, is_error }
        }
    }))
}

fn image(image: &Image) -> Content<'_> {
    Content::Image { source: Source { media_type: &image.media_type, data: &image.base64 } }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Envelope, Options, body};
    use crate::wire::examples::*;

    #[test]
    fn messages_take_the_form_that_the_service_expects() {
        let mark = json!({ "type": "ephemeral" });
        let cases = [
            (
                "only the last two of the user's messages are marked for the cache",
                vec![user([text("1")]), user([text("2")]), user([text("3"), text("4")])],
                json!([
                   { "role": "user", "content": [{ "type": "text", "text": "1" }] },
                   { "role": "user", "content": [{ "type": "text", "text": "2", "cache_control": mark }] },
                   { "role": "user", "content": [
                       { "type": "text", "text": "3" },
                       { "type": "text", "text": "4", "cache_control": mark },
                   ] },
                ]),
            ),
            ("blank text and unsigned thinking are left out", vec![assistant([thinking(None), text(" ")])], json!([])),
            (
                "thinking goes back with its seal",
                vec![assistant([
                    thinking(Some(r#"{"Signature":"s"}"#)),
                    thinking(Some(r#"{"Redacted":"r"}"#)),
                    call(None),
                ])],
                json!([{ "role": "assistant", "content": [
    { "type": "thinking", "thinking": "Hm", "signature": "s" },
    { "type": "redacted_thinking", "data": "r" },
    { "type": "tool_use", "id": "c1", "name": "Read", "input": { "path": "a" } },
 ] }]),
            ),
            (
                "results carry their failure and their images",
                vec![user([failure(), result_with_image()])],
                json!([{ "role": "user", "content": [
    { "type": "tool_result", "tool_use_id": "c1", "content": "No", "is_error": true },
    { "type": "tool_result", "tool_use_id": "c1", "cache_control": mark, "content": [
        { "type": "text", "text": "See" },
        { "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AAAA" } },
    ] },
 ] }]),
            ),
        ];
        check_encodings(cases, "messages", |request| {
            body(request, &Options::default(), Envelope::Compatible).unwrap().bytes
        });
    }
}
