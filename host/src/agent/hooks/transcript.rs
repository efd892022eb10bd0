//! The conversation as a file for hooks to read, in the shape of Claude Code's transcripts.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::conversation::{Block, Message, Role};

pub fn write(messages: &[Arc<Message>]) -> Result<NamedTempFile> {
    let mut file = BufWriter::new(tempfile::Builder::new().prefix("context-").suffix(".jsonl").tempfile()?);
    for message in messages {
        let role = if message.role == Role::Assistant { "assistant" } else { "user" };
        let content: Value = message.blocks.iter().filter_map(block).collect();
        writeln!(file, "{}", json!({ "type": role, "message": { "role": role, "content": content } }))?;
    }
    Ok(file.into_inner().map_err(|error| error.into_error())?)
}

fn block(block: &Block) -> Option<Value> {
    Some(match block {
        Block::Text { text, .. } => json!({ "type": "text", "text": text }),
        Block::Attachment(attachment) => json!({ "type": "text", "text": attachment.text() }),
        Block::ToolCall(call) => {
            json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": serde_json::from_str::<Value>(&call.arguments).ok() })
        }
        Block::ToolResult(result) => {
            json!({ "type": "tool_result", "tool_use_id": result.call_id, "content": result.text, "is_error": result.is_error() })
        }
        Block::Thinking { .. } | Block::Image(_) => return None,
    })
}
