//! The body of an `/api/chat` request.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::wire::{NestedTool, nested_tools, raw};
use crate::{Block, Request, Role};

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    stream: bool,
    /// With these two off, overflow is an error and not a loss of old messages.
    truncate: bool,
    shift: bool,
    options: Options,
    #[serde(skip_serializing_if = "Option::is_none")]
    think: Option<&'a str>,
    tools: Vec<NestedTool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct Options {
    num_ctx: u32,
    num_predict: u32,
}

#[derive(Serialize, Default)]
struct Message<'a> {
    role: &'static str,
    content: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    thinking: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

#[derive(Serialize)]
struct Call<'a> {
    id: &'a str,
    function: Invocation<'a>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    index: usize,
    name: &'a str,
    arguments: &'a RawValue,
}

pub(super) fn body(request: &Request, window: u32) -> serde_json::Result<Body<'_>> {
    let mut messages = vec![Message { role: "system", content: request.system.clone(), ..Message::default() }];
    for source in &request.messages {
        let previous = messages.len() - 1;
        let mut message =
            Message { role: if source.role == Role::User { "user" } else { "assistant" }, ..Message::default() };
        for block in &source.blocks {
            match block {
                Block::Text(text) if message.content.is_empty() => message.content.push_str(&text.text),
                Block::Text(text) => message.content.extend(["\n\n", &text.text]),
                Block::Thinking(thinking) => message.thinking.push_str(&thinking.text),
                Block::Image(image) => message.images.push(&image.base64),
                Block::ToolCall(call) => {
                    let function = Invocation {
                        index: message.tool_calls.len(),
                        name: &call.name,
                        arguments: raw(&call.arguments)?,
                    };
                    message.tool_calls.push(Call { id: &call.id, function });
                }
                Block::ToolResult(result) => {
                    let call = messages[previous].tool_calls.iter().find(|call| call.id == result.call_id);
                    messages.push(Message {
                        role: "tool",
                        content: result.text.clone(),
                        images: result.images.iter().map(|image| image.base64.as_str()).collect(),
                        tool_name: call.map(|call| call.function.name),
                        tool_call_id: Some(&result.call_id),
                        ..Message::default()
                    });
                }
            }
        }
        if !(message.content.is_empty() && message.images.is_empty() && message.tool_calls.is_empty()) {
            messages.push(message);
        }
    }
    Ok(Body {
        model: &request.model,
        stream: true,
        truncate: false,
        shift: false,
        options: Options { num_ctx: window, num_predict: request.model_info.max_output },
        think: request.effort.as_deref(),
        tools: nested_tools(&request.tools)?,
        messages,
    })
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
                "a result is named after its call",
                vec![assistant([thinking(None), call(None)]), user([result_with_image()])],
                json!([
                   system,
                   { "role": "assistant", "content": "", "thinking": "Hm", "tool_calls": [
                       { "id": "c1", "function": { "index": 0, "name": "Read", "arguments": { "path": "a" } } },
                   ] },
                   { "role": "tool", "content": "See", "images": ["AAAA"], "tool_name": "Read", "tool_call_id": "c1" },
                ]),
            ),
        ];
        check_encodings(cases, "messages", |request| serde_json::to_vec(&body(request, 1000).unwrap()).unwrap());
    }
}
