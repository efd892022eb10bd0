//! The events of a Converse stream. The count of tokens comes after the message has stopped.

use serde_json::{Value, json};

use crate::framing::Framing;
use crate::http::error_in_stream;
use crate::stream::{Decoder, Draft};
use crate::wire::parse;
use crate::{Block, Error, Stop, Text, ToolCall, Usage};

#[derive(Default)]
pub(super) struct Events {
    /// The service's index of the last block. Only a call's block is announced before its deltas.
    open: Option<Value>,
}

impl Decoder for Events {
    const FRAMING: Framing = Framing::Lines;

    fn event(&mut self, bytes: &[u8], draft: &mut Draft) -> Result<(), Error> {
        let event: Value = parse(bytes)?;
        let Some((kind, content)) = event.as_object().and_then(|fields| fields.iter().next()) else { return Ok(()) };
        match kind.as_str() {
            "contentBlockStart" if content["start"]["toolUse"].is_object() => {
                let field = |name: &str| content["start"]["toolUse"][name].as_str().unwrap_or_default().to_owned();
                let call =
                    ToolCall { id: field("toolUseId"), name: field("name"), arguments: String::new(), replay: None };
                draft.show_call(&call.name);
                draft.inside_call = true;
                draft.reply.blocks.push(Block::ToolCall(call));
                self.open = Some(content["contentBlockIndex"].clone());
            }
            "contentBlockDelta" => self.extend(&content["contentBlockIndex"], &content["delta"], draft),
            "contentBlockStop" => draft.inside_call = false,
            "messageStop" => {
                let reason = content["stopReason"].as_str().unwrap_or("end_turn");
                draft.reply.stop = match reason {
                    "max_tokens" | "model_context_window_exceeded" => Stop::Cut,
                    "content_filtered" | "guardrail_intervened" => Stop::Refused,
                    _ => Stop::Finished,
                };
                draft.reply.stop_word = reason.into();
            }
            "metadata" => {
                let count = |name: &str| content["usage"][name].as_u64().unwrap_or(0);
                let cache_read = count("cacheReadInputTokens");
                let cache_write = count("cacheWriteInputTokens");
                let input = count("inputTokens").saturating_add(cache_read).saturating_add(cache_write);
                draft.reply.usage = Usage { input, output: count("outputTokens"), cache_read, cache_write };
                self.end(draft);
            }
            "error" => return Err(error_in_stream(bytes, super::classify)),
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, draft: &mut Draft) {
        draft.complete = !draft.reply.stop_word.is_empty();
    }
}

impl Events {
    fn extend(&mut self, index: &Value, delta: &Value, draft: &mut Draft) {
        let reasoning = &delta["reasoningContent"];
        if self.open.replace(index.clone()).as_ref() != Some(index) {
            let empty = Text { text: String::new(), replay: None };
            draft.reply.blocks.push(if reasoning.is_object() { Block::Thinking(empty) } else { Block::Text(empty) });
        }
        let text = delta["text"].as_str().unwrap_or_default();
        let thought = reasoning["text"].as_str().unwrap_or_default();
        draft.show_text(text);
        draft.show_thinking(thought);
        match draft.last_block() {
            Some(Block::Text(last)) => last.text += text,
            Some(Block::Thinking(last)) => {
                last.text += thought;
                if let Some(signature) = reasoning["signature"].as_str() {
                    last.replay = Some(json!(signature).to_string());
                }
            }
            Some(Block::ToolCall(call)) => call.arguments += delta["toolUse"]["input"].as_str().unwrap_or_default(),
            _ => {}
        }
    }
}
