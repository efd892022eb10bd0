//! The events of a Gemini stream. Each is a piece of the whole response, and none marks the end.

use serde_json::Value;

use super::encode::Kept;
use crate::framing::Framing;
use crate::http::error_in_stream;
use crate::search::Source;
use crate::stream::{Decoder, Draft};
use crate::wire::{items, parse};
use crate::{Block, Error, ErrorKind, Stop, Text, ToolCall, Usage};

pub(super) struct Events;

impl Decoder for Events {
    const FRAMING: Framing = Framing::Sse;

    fn event(&mut self, bytes: &[u8], draft: &mut Draft) -> Result<(), Error> {
        let event: Value = parse(bytes)?;
        if !event["error"].is_null() {
            return Err(error_in_stream(bytes, super::classify));
        }
        let candidate = &event["candidates"][0];
        for part in items(&candidate["content"]["parts"]) {
            add_part(part, draft)?;
        }
        let grounding = &candidate["groundingMetadata"];
        draft.add_sources(items(&grounding["groundingChunks"]).filter_map(|chunk| Source::read(&chunk["web"])));
        draft.searches = draft.searches.max(items(&grounding["webSearchQueries"]).count() as u32);
        if event["usageMetadata"]["promptTokenCount"].is_u64() {
            let count = |name: &str| event["usageMetadata"][name].as_u64().unwrap_or(0);
            draft.reply.usage = Usage {
                input: count("promptTokenCount"),
                output: count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount")),
                cache_read: count("cachedContentTokenCount"),
                cache_write: 0,
            };
        }
        let Some(reason) = candidate["finishReason"].as_str().or(event["promptFeedback"]["blockReason"].as_str())
        else {
            return Ok(());
        };
        draft.reply.stop = match reason {
            "STOP" => Stop::Finished,
            "MAX_TOKENS" => Stop::Cut,
            // The same request usually succeeds the next time.
            "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" | "MALFORMED_RESPONSE" => {
                return Err(Error::new(ErrorKind::Overloaded, format!("the model's reply was not usable ({reason})")));
            }
            "MISSING_THOUGHT_SIGNATURE" => return Err(Error::new(ErrorKind::StaleReasoning, reason)),
            _ => {
                draft.reply.refusal = candidate["finishMessage"].as_str().map(Into::into);
                Stop::Refused
            }
        };
        draft.reply.stop_word = reason.into();
        Ok(())
    }

    fn end(&mut self, draft: &mut Draft) {
        draft.complete = !draft.reply.stop_word.is_empty();
    }
}

/// A signature can be on any part, even an empty one, and must go back with the text that it closed.
fn add_part(part: &Value, draft: &mut Draft) -> Result<(), Error> {
    let call = &part["functionCall"];
    let kept = Kept { signature: part["thoughtSignature"].as_str().map(Into::into), has_id: call["id"].is_string() };
    let replay = (kept.signature.is_some() || kept.has_id).then(|| serde_json::to_string(&kept)).transpose()?;
    if let Some(name) = call["name"].as_str() {
        draft.show_call(name);
        let arguments = if call["args"].is_object() { call["args"].to_string() } else { "{}".into() };
        let id = call["id"].as_str().unwrap_or_default().into();
        draft.reply.blocks.push(Block::ToolCall(ToolCall { id, name: name.into(), arguments, replay }));
        return Ok(());
    }
    let piece = part["text"].as_str().unwrap_or_default();
    let is_thought = part["thought"] == true;
    if is_thought {
        draft.show_thinking(piece);
    } else {
        draft.show_text(piece);
    }
    match (draft.last_block(), is_thought) {
        (Some(Block::Text(last)), false) | (Some(Block::Thinking(last)), true)
            if last.replay.is_none() || replay.is_none() =>
        {
            last.text += piece;
            last.replay = last.replay.take().or(replay);
        }
        _ if piece.is_empty() && replay.is_none() => {}
        _ => {
            let text = Text { text: piece.into(), replay };
            draft.reply.blocks.push(if is_thought { Block::Thinking(text) } else { Block::Text(text) });
        }
    }
    Ok(())
}
