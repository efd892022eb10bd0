//! The body of a Responses request.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::wire::{HistoryBody, calls_of, data_url, raw};
use crate::{Block, Image, Message, Request, Role, ToolCall};

/// A ChatGPT plan accepts function tools only inside one of these.
const NAMESPACE: &str = "agent";

const PATCH_TOOL: &str = "apply_patch";

/// What to ask of a model that reasons.
#[derive(Clone, Copy, Serialize)]
pub struct Reasoning<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<&'a str>,
    /// `auto` streams a summary. Some accounts may not ask for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<&'static str>,
}

/// The parts of an output item that must go back with it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Kept {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted_content: Option<String>,
}

#[derive(Serialize)]
struct Fields<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    prompt_cache_key: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning<'a>>,
    include: &'static [&'static str],
    tools: Vec<Tool<'a>>,
    instructions: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Tool<'a> {
    Function {
        name: &'a str,
        description: &'a str,
        parameters: &'a RawValue,
        /// Left out, this lets the server treat optional parameters as required.
        strict: bool,
    },
    Namespace {
        name: &'static str,
        description: &'static str,
        tools: Vec<Tool<'a>>,
    },
    /// It takes plain text, which spares the model from escaping a patch as JSON.
    Custom {
        name: &'a str,
        description: &'a str,
        format: Grammar,
    },
    #[serde(untagged)]
    Server(serde_json::Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "grammar")]
struct Grammar {
    syntax: &'static str,
    definition: &'static str,
}

/// The arguments that stand for a custom tool's text.
#[derive(Serialize, Deserialize)]
pub(super) struct Freeform {
    pub input: String,
}

#[derive(Serialize)]
struct Item<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(flatten)]
    kept: Kept,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Message { role: &'static str, content: Vec<Part<'a>> },
    Reasoning,
    FunctionCall { call_id: &'a str, name: &'a str, arguments: &'a str },
    FunctionCallOutput { call_id: &'a str, output: Output<'a> },
    CustomToolCall { call_id: &'a str, name: &'a str, input: String },
    CustomToolCallOutput { call_id: &'a str, output: Output<'a> },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: &'a str },
    OutputText { text: &'a str, annotations: [(); 0] },
    InputImage { image_url: String },
}

pub(in crate::wire) fn body<'a>(
    request: &'a Request,
    reasoning: Option<Reasoning<'a>>,
    server_tool: Option<serde_json::Value>,
) -> serde_json::Result<HistoryBody> {
    let takes_patches = request.tools.iter().any(|tool| tool.name == PATCH_TOOL);
    let mut input = Vec::new();
    let mut previous = None;
    for message in &request.messages {
        input.push(items_of(message, previous.replace(message), takes_patches)?);
    }
    let tools = request.tools.iter().map(|tool| {
        if tool.name == PATCH_TOOL {
            let format = Grammar { syntax: "lark", definition: include_str!("apply_patch.lark") };
            return Ok(Tool::Custom { name: &tool.name, description: &tool.description, format });
        }
        Ok(Tool::Function {
            name: &tool.name,
            description: &tool.description,
            parameters: raw(&tool.schema)?,
            strict: false,
        })
    });
    let mut tools: Vec<_> = tools.collect::<serde_json::Result<_>>()?;
    if request.account.signed_in && !tools.is_empty() {
        tools = vec![Tool::Namespace { name: NAMESPACE, description: "The coding agent's tools.", tools }];
        let is_call =
            |item: &&mut Item| matches!(item.content, Content::FunctionCall { .. } | Content::CustomToolCall { .. });
        for call in input.iter_mut().flatten().filter(is_call) {
            call.kept.namespace.get_or_insert_with(|| NAMESPACE.into());
        }
    }
    tools.extend(server_tool.map(Tool::Server));
    let fields = Fields {
        model: &request.model,
        stream: true,
        store: false,
        prompt_cache_key: &request.conversation_id,
        max_output_tokens: Some(request.model_info.max_output).filter(|&most| most > 0 && !request.account.signed_in),
        reasoning,
        include: if reasoning.is_some() { &["reasoning.encrypted_content"] } else { &[] },
        tools,
        instructions: &request.system,
    };
    HistoryBody::new(&fields, "input", &[], &request.messages, &input)
}

/// The text of a call that goes back as a custom tool's.
fn patch_of(call: &ToolCall, takes_patches: bool) -> Option<String> {
    if !takes_patches || call.name != PATCH_TOOL {
        return None;
    }
    serde_json::from_str(&call.arguments).ok().map(|Freeform { input }| input)
}

/// A result has the form of its call, which is in the `previous` message.
fn items_of<'a>(
    message: &'a Message,
    previous: Option<&Message>,
    takes_patches: bool,
) -> serde_json::Result<Vec<Item<'a>>> {
    let mut items = Vec::new();
    // An item that keeps its id must come with the reasoning that led to it.
    let lost_reasoning = message.blocks.iter().any(|block| matches!(block, Block::Thinking(t) if t.replay.is_none()));
    let mut user_parts = Vec::new();
    for block in &message.blocks {
        let (content, replay) = match block {
            Block::Text(text) if message.role == Role::User => {
                user_parts.push(Part::InputText { text: &text.text });
                continue;
            }
            Block::Image(picture) => {
                user_parts.push(image(picture));
                continue;
            }
            Block::Thinking(_) if lost_reasoning => continue,
            Block::Thinking(thinking) => (Content::Reasoning, &thinking.replay),
            Block::Text(text) => {
                let content = vec![Part::OutputText { text: &text.text, annotations: [] }];
                (Content::Message { role: "assistant", content }, &text.replay)
            }
            Block::ToolCall(call) if let Some(input) = patch_of(call, takes_patches) => {
                (Content::CustomToolCall { call_id: &call.id, name: &call.name, input }, &call.replay)
            }
            Block::ToolCall(call) => (
                Content::FunctionCall { call_id: &call.id, name: &call.name, arguments: &call.arguments },
                &call.replay,
            ),
            Block::ToolResult(result) => {
                let output = if result.images.is_empty() {
                    Output::Text(&result.text)
                } else {
                    let text = Part::InputText { text: &result.text };
                    Output::Parts([text].into_iter().chain(result.images.iter().map(image)).collect())
                };
                let call_id = &result.call_id;
                let call = previous.into_iter().flat_map(calls_of).find(|call| call.id == *call_id);
                match call.and_then(|call| patch_of(call, takes_patches)) {
                    Some(_) => (Content::CustomToolCallOutput { call_id, output }, &None),
                    None => (Content::FunctionCallOutput { call_id, output }, &None),
                }
            }
        };
        let mut kept: Kept = replay.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
        kept.id.take_if(|_| lost_reasoning);
        items.push(Item { content, kept });
    }
    if !user_parts.is_empty() {
        items.push(Item { content: Content::Message { role: "user", content: user_parts }, kept: Kept::default() });
    }
    Ok(items)
}

fn image(image: &Image) -> Part<'_> {
    Part::InputImage { image_url: data_url(image) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::body;
    use crate::wire::examples::*;

    #[test]
    fn messages_take_the_form_that_the_service_expects() {
        let arguments = r#"{"path":"a"}"#;
        let cases = [
            (
                "results come before the user's words",
                vec![user([failure(), text("On")])],
                json!([
                   { "type": "function_call_output", "call_id": "c1", "output": "No" },
                   { "type": "message", "role": "user", "content": [{ "type": "input_text", "text": "On" }] },
                ]),
            ),
            (
                "a call keeps its id beside its reasoning",
                vec![assistant([
                    thinking(Some(r#"{"id":"r1","encrypted_content":"e"}"#)),
                    call(Some(r#"{"id":"f1"}"#)),
                ])],
                json!([
                   { "type": "reasoning", "id": "r1", "encrypted_content": "e" },
                   { "type": "function_call", "id": "f1", "call_id": "c1", "name": "Read", "arguments": arguments },
                ]),
            ),
            (
                "a call loses its id with its reasoning",
                vec![assistant([thinking(None), call(Some(r#"{"id":"f1"}"#))])],
                json!([{ "type": "function_call", "call_id": "c1", "name": "Read", "arguments": arguments }]),
            ),
            (
                "a result holds its images",
                vec![user([result_with_image()])],
                json!([{ "type": "function_call_output", "call_id": "c1", "output": [
    { "type": "input_text", "text": "See" },
    { "type": "input_image", "image_url": "data:image/png;base64,AAAA" },
 ] }]),
            ),
        ];
        check_encodings(cases, "input", |request| body(request, None, None).unwrap().bytes);
    }
}
