//! The body of a Gemini request.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Options;
use crate::wire::{HistoryBody, calls_of};
use crate::{Block, Image, Message, Request, Role};

/// What Google documents as the signature of a call that another model has made.
pub(in crate::wire) const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";

/// What must go back with a part.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Kept {
    pub signature: Option<String>,
    /// Whether the service gave the call its id. One that gives none may not accept any.
    pub has_id: bool,
}

fn kept(replay: &Option<String>) -> serde_json::Result<Kept> {
    Ok(replay.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
}

pub(in crate::wire) fn body(request: &Request, options: &Options) -> serde_json::Result<HistoryBody> {
    let mut contents = Vec::new();
    let mut previous = None;
    for message in &request.messages {
        let parts = parts_of(message, previous.replace(message), options)?;
        let role = if message.role == Role::User { "user" } else { "model" };
        contents.push(Vec::from_iter((!parts.is_empty()).then(|| json!({ "role": role, "parts": parts }))));
    }
    let mut fields = json!({ "systemInstruction": { "parts": [{ "text": request.system }] }, "generationConfig": {} });
    if request.model_info.max_output > 0 {
        fields["generationConfig"]["maxOutputTokens"] = request.model_info.max_output.into();
    }
    if let Some(thinking) = &options.thinking {
        fields["generationConfig"]["thinkingConfig"] = thinking.clone();
    }
    let mut declarations = Vec::new();
    for tool in &request.tools {
        let mut schema = serde_json::from_str(&tool.schema)?;
        replace_constants(&mut schema);
        declarations
            .push(json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": schema }));
    }
    let functions = (!declarations.is_empty()).then(|| json!({ "functionDeclarations": declarations }));
    let tools: Vec<_> = functions.into_iter().chain(options.server_tool.clone()).collect();
    if !tools.is_empty() {
        fields["tools"] = tools.into();
    }
    HistoryBody::new(&fields, "contents", &[], &request.messages, &contents)
}

/// The service ignores `const`, and heeds a list of one.
fn replace_constants(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            // An object here is the schema of a property that is named so.
            if fields.get("const").is_some_and(|value| !value.is_object()) {
                let constant = fields.remove("const");
                fields.insert("enum".into(), json!([constant]));
            }
            for value in fields.values_mut() {
                replace_constants(value);
            }
        }
        Value::Array(items) => {
            for item in items {
                replace_constants(item);
            }
        }
        _ => {}
    }
}

/// A result must name its function, which only the `previous` message knows.
fn parts_of(message: &Message, previous: Option<&Message>, options: &Options) -> serde_json::Result<Vec<Value>> {
    let mut parts = Vec::new();
    // These follow all the results.
    let mut images = Vec::new();
    let mut is_first_call = true;
    for block in &message.blocks {
        let (mut part, signature) = match block {
            Block::Text(text) => (json!({ "text": text.text }), kept(&text.replay)?.signature),
            // A summary of thoughts is only worth its tokens if it carries a signature.
            Block::Thinking(text) if text.replay.is_none() => continue,
            Block::Thinking(text) => (json!({ "text": text.text, "thought": true }), kept(&text.replay)?.signature),
            Block::Image(picture) => (image(picture), None),
            Block::ToolCall(call) => {
                let Kept { signature, has_id } = kept(&call.replay)?;
                let mut function =
                    json!({ "name": call.name, "args": serde_json::from_str::<Value>(&call.arguments)? });
                if has_id {
                    function["id"] = call.id.as_str().into();
                }
                let needs_one = std::mem::take(&mut is_first_call) && options.needs_signatures;
                (json!({ "functionCall": function }), signature.or(needs_one.then(|| FOREIGN_SIGNATURE.into())))
            }
            Block::ToolResult(result) => {
                let Some(call) = previous.into_iter().flat_map(calls_of).find(|call| call.id == result.call_id) else {
                    continue;
                };
                let outcome = if result.is_error { "error" } else { "output" };
                let mut function = json!({ "name": call.name, "response": { outcome: result.text } });
                if kept(&call.replay)?.has_id {
                    function["id"] = call.id.as_str().into();
                }
                images.extend(result.images.iter().map(image));
                (json!({ "functionResponse": function }), None)
            }
        };
        if let Some(signature) = signature {
            part["thoughtSignature"] = signature.into();
        }
        parts.push(part);
    }
    parts.extend(images);
    Ok(parts)
}

fn image(image: &Image) -> Value {
    json!({ "inlineData": { "mimeType": image.media_type, "data": image.base64 } })
}
