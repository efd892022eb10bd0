//! The events of a Messages stream.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::encode::Seal;
use crate::framing::Framing;
use crate::http::{Classify, error_in_stream};
use crate::search::Source;
use crate::stream::{Decoder, Draft};
use crate::wire::{items, parse};
use crate::{Block, Error, Stop, Text, ToolCall, Usage};

// Flat structs, because a tagged enum would buffer every event before reading it.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    index: usize,
    #[serde(borrow)]
    delta: Delta<'a>,
    content_block: Option<Box<Opening<'a>>>,
    message: Option<Box<Started>>,
    usage: Option<Box<Counts>>,
    error: Option<&'a RawValue>,
    /// How MiniMax may report a failure.
    base_resp: Option<&'a RawValue>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow, alias = "thinking", alias = "partial_json")]
    text: Cow<'a, str>,
    signature: Option<String>,
    stop_reason: Option<String>,
    stop_details: Option<Box<StopDetails>>,
}

#[derive(Deserialize)]
struct StopDetails {
    category: Option<String>,
    explanation: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Opening<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    id: String,
    name: String,
    input: Option<&'a RawValue>,
    #[serde(alias = "thinking")]
    text: String,
    signature: Option<String>,
    data: String,
    /// The results of a search.
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Started {
    usage: Option<Box<Counts>>,
}

#[derive(Deserialize, Default)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

/// A block that has started and not stopped.
struct Open {
    index: usize,
    position: usize,
    signature: String,
    /// Some gateways put a call's arguments in its opening event and send no deltas.
    opening_input: String,
}

pub(super) struct Events {
    classify: Classify,
    open: Vec<Open>,
    uncached_input: u64,
}

impl Decoder for Events {
    const FRAMING: Framing = Framing::Sse;

    fn event(&mut self, bytes: &[u8], draft: &mut Draft) -> Result<(), Error> {
        let event: Event = parse(bytes)?;
        match event.kind {
            "content_block_delta" => self.extend(event.index, event.delta, draft),
            "content_block_start" => self.start(event.index, *event.content_block.unwrap_or_default(), draft)?,
            "content_block_stop" => self.stop(event.index, draft)?,
            "message_start" => self.count(event.message.and_then(|message| message.usage), &mut draft.reply.usage),
            "message_delta" => {
                self.count(event.usage, &mut draft.reply.usage);
                if let Some(details) = event.delta.stop_details {
                    draft.reply.refusal = details.explanation.or(details.category);
                }
                if let Some(reason) = event.delta.stop_reason {
                    draft.reply.stop = match reason.as_str() {
                        "max_tokens" | "model_context_window_exceeded" => Stop::Cut,
                        "refusal" => Stop::Refused,
                        _ => Stop::Finished,
                    };
                    draft.reply.stop_word = reason;
                }
            }
            "ping" => draft.is_keep_alive = true,
            "message_stop" => draft.complete = true,
            _ if event.error.is_some() || event.kind.is_empty() && event.base_resp.is_some() => {
                return Err(error_in_stream(bytes, self.classify));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    pub(super) fn new(classify: Classify) -> Self {
        Events { classify, open: Vec::new(), uncached_input: 0 }
    }

    fn start(&mut self, index: usize, opening: Opening, draft: &mut Draft) -> Result<(), Error> {
        let block = match opening.kind {
            "text" => {
                draft.show_text(&opening.text);
                Block::Text(Text { text: opening.text, replay: None })
            }
            "thinking" => {
                draft.show_thinking(&opening.text);
                Block::Thinking(Text { text: opening.text, replay: None })
            }
            "redacted_thinking" => {
                let replay = Some(serde_json::to_string(&Seal::Redacted(opening.data))?);
                Block::Thinking(Text { text: String::new(), replay })
            }
            "tool_use" => {
                draft.show_call(&opening.name);
                draft.inside_call = true;
                Block::ToolCall(ToolCall { id: opening.id, name: opening.name, arguments: String::new(), replay: None })
            }
            "web_search_tool_result" => {
                let results: Value = serde_json::from_str(opening.content.map_or("null", RawValue::get))?;
                // A search that has failed has an object here, and is not charged.
                draft.searches += u32::from(results.is_array());
                draft.add_sources(items(&results).filter_map(Source::read));
                return Ok(());
            }
            _ => return Ok(()),
        };
        let opening_input = opening.input.map(RawValue::get).filter(|input| *input != "{}").unwrap_or_default().into();
        let signature = opening.signature.unwrap_or_default();
        self.open.push(Open { index, position: draft.reply.blocks.len(), signature, opening_input });
        draft.reply.blocks.push(block);
        Ok(())
    }

    fn extend(&mut self, index: usize, delta: Delta, draft: &mut Draft) {
        let Some(open) = self.open.iter_mut().rfind(|open| open.index == index) else { return };
        match &mut draft.reply.blocks[open.position] {
            Block::Text(text) => {
                text.text.push_str(&delta.text);
                draft.show_text(&delta.text);
            }
            Block::Thinking(thinking) => {
                thinking.text.push_str(&delta.text);
                open.signature.extend(delta.signature);
                draft.show_thinking(&delta.text);
            }
            Block::ToolCall(call) => call.arguments.push_str(&delta.text),
            Block::Image(_) | Block::ToolResult(_) => {}
        }
    }

    fn stop(&mut self, index: usize, draft: &mut Draft) -> Result<(), Error> {
        let Some(found) = self.open.iter().position(|open| open.index == index) else { return Ok(()) };
        let open = self.open.swap_remove(found);
        draft.inside_call = false;
        match &mut draft.reply.blocks[open.position] {
            Block::Thinking(thinking) if !open.signature.is_empty() => {
                thinking.replay = Some(serde_json::to_string(&Seal::Signature(open.signature))?);
            }
            Block::ToolCall(call) if call.arguments.is_empty() => call.arguments = open.opening_input,
            _ => {}
        }
        Ok(())
    }

    /// Counts are cumulative, and the service's own input count leaves out cached tokens.
    fn count(&mut self, counts: Option<Box<Counts>>, usage: &mut Usage) {
        let counts = counts.unwrap_or_default();
        self.uncached_input = counts.input_tokens.unwrap_or(self.uncached_input);
        usage.output = counts.output_tokens.unwrap_or(usage.output);
        usage.cache_read = counts.cache_read_input_tokens.unwrap_or(usage.cache_read);
        usage.cache_write = counts.cache_creation_input_tokens.unwrap_or(usage.cache_write);
        usage.input = self.uncached_input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
    }
}
