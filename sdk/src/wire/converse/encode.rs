//! The body of a Converse request.

use serde_json::{Value, json};

use crate::wire::HistoryBody;
use crate::{Block, Image, Request, Role};

pub(in crate::wire) fn body(request: &Request) -> serde_json::Result<HistoryBody> {
    let mut messages = Vec::new();
    for message in &request.messages {
        let content = message.blocks.iter().filter_map(|block| content_of(block).transpose());
        let content = content.collect::<serde_json::Result<Vec<_>>>()?;
        let role = if message.role == Role::User { "user" } else { "assistant" };
        messages.push(Vec::from_iter((!content.is_empty()).then(|| json!({ "role": role, "content": content }))));
    }
    let mut fields = json!({ "system": [{ "text": request.system }] });
    if request.model_info.max_output > 0 {
        fields["inferenceConfig"] = json!({ "maxTokens": request.model_info.max_output });
    }
    let mut tools = Vec::new();
    for tool in &request.tools {
        let schema = json!({ "json": serde_json::from_str::<Value>(&tool.schema)? });
        tools
            .push(json!({ "toolSpec": { "name": tool.name, "description": tool.description, "inputSchema": schema } }));
    }
    if !tools.is_empty() {
        fields["toolConfig"] = json!({ "tools": tools });
    }
    HistoryBody::new(&fields, "messages", &[], &request.messages, &messages)
}

fn content_of(block: &Block) -> serde_json::Result<Option<Value>> {
    Ok(Some(match block {
        Block::Text(text) => json!({ "text": text.text }),
        Block::Thinking(thinking) => {
            let Some(signature) = &thinking.replay else { return Ok(None) };
            let signature: Value = serde_json::from_str(signature)?;
            json!({ "reasoningContent": { "reasoningText": { "text": thinking.text, "signature": signature } } })
        }
        Block::Image(picture) => image(picture),
        Block::ToolCall(call) => {
            let input: Value = serde_json::from_str(&call.arguments)?;
            json!({ "toolUse": { "toolUseId": call.id, "name": call.name, "input": input } })
        }
        // Only some models accept a `status`, and a failure's text says what it is.
        Block::ToolResult(result) => {
            let content: Vec<_> =
                [json!({ "text": result.text })].into_iter().chain(result.images.iter().map(image)).collect();
            json!({ "toolResult": { "toolUseId": result.call_id, "content": content } })
        }
    }))
}

fn image(image: &Image) -> Value {
    json!({ "image": { "format": image.media_type.trim_start_matches("image/"), "source": { "bytes": image.base64 } } })
}
