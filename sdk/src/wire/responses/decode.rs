//! The events of a Responses stream.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::encode::{Freeform, Kept};
use crate::framing::Framing;
use crate::http::error_in_stream;
use crate::search::Source;
use crate::stream::{Decoder, Draft};
use crate::wire::{items, parse};
use crate::{Block, Error, Stop, Text, ToolCall, Usage};

#[derive(Deserialize, Default)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    output_index: usize,
    summary_index: usize,
    #[serde(borrow)]
    delta: Cow<'a, str>,
    item: Option<Value>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Default)]
pub(super) struct Events {
    /// The output index of each block of the draft.
    indexes: Vec<usize>,
}

impl Decoder for Events {
    const FRAMING: Framing = Framing::Sse;

    fn event(&mut self, bytes: &[u8], draft: &mut Draft) -> Result<(), Error> {
        let event: Event = parse(bytes)?;
        let position = self.indexes.iter().rposition(|&index| index == event.output_index);
        match event.kind.strip_prefix("response.").unwrap_or(event.kind) {
            "output_text.delta" | "refusal.delta" => draft.show_text(&event.delta),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => draft.show_thinking(&event.delta),
            "reasoning_summary_part.added" if event.summary_index > 0 => draft.show_thinking("\n\n"),
            "function_call_arguments.delta" => {
                if let Some(Block::ToolCall(call)) = position.map(|position| &mut draft.reply.blocks[position]) {
                    call.arguments.push_str(&event.delta);
                }
            }
            // The turn is built from items, because the final response's own list can be empty.
            stage @ ("output_item.added" | "output_item.done") => {
                let item = event.item.unwrap_or_default();
                if stage == "output_item.done" {
                    draft.searches += u32::from(item["type"] == "web_search_call");
                    let annotations = items(&item["content"]).flat_map(|part| items(&part["annotations"]));
                    draft.add_sources(annotations.filter_map(Source::read));
                }
                let Some(mut block) = block_of(item)? else { return Ok(()) };
                // Half a patch must not pass for a whole call.
                if let (Block::ToolCall(call), "output_item.added") = (&mut block, stage) {
                    call.arguments.clear();
                }
                draft.inside_call = false;
                if let (Block::ToolCall(call), "output_item.added") = (&block, stage) {
                    draft.show_call(&call.name);
                    draft.inside_call = true;
                }
                match position.filter(|_| stage == "output_item.done") {
                    Some(position) => draft.reply.blocks[position] = block,
                    None => {
                        self.indexes.push(event.output_index);
                        draft.reply.blocks.push(block);
                    }
                }
            }
            "keepalive" => draft.is_keep_alive = true,
            "completed" | "incomplete" => {
                finish(&serde_json::from_str(event.response.map_or("{}", RawValue::get))?, draft)
            }
            "failed" | "error" => return Err(error_in_stream(bytes, super::classify)),
            _ if event.error.is_some() => return Err(error_in_stream(bytes, super::classify)),
            _ => {}
        }
        Ok(())
    }
}

fn block_of(item: Value) -> serde_json::Result<Option<Block>> {
    let field = |name: &str| item[name].as_str().unwrap_or_default().to_owned();
    let parts = |name: &str| {
        let parts = item[name].as_array().into_iter().flatten();
        parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect::<Vec<_>>()
    };
    let mut kept = Kept::deserialize(&item)?;
    if item["type"] == "reasoning" {
        kept.summary.get_or_insert(Value::Array(Vec::new()));
    }
    let replay = Some(serde_json::to_string(&kept)?);
    Ok(match item["type"].as_str() {
        Some("message") => Some(Block::Text(Text { text: parts("content").concat(), replay })),
        Some("reasoning") => Some(Block::Thinking(Text {
            text: [parts("summary"), parts("content")].concat().join("\n\n"),
            // The service stores nothing for us, so an id alone would refer to nothing.
            replay: replay.filter(|_| kept.encrypted_content.is_some()),
        })),
        Some("function_call") => Some(Block::ToolCall(ToolCall {
            id: field("call_id"),
            name: field("name"),
            arguments: field("arguments"),
            replay,
        })),
        Some("custom_tool_call") => {
            let arguments = serde_json::to_string(&Freeform { input: field("input") })?;
            Some(Block::ToolCall(ToolCall { id: field("call_id"), name: field("name"), arguments, replay }))
        }
        // The service's built-in form of that tool. It goes back as a function's call, under no id.
        Some("apply_patch_call") => {
            let arguments = item["operation"].to_string();
            Some(Block::ToolCall(ToolCall {
                id: field("call_id"),
                name: "apply_patch".into(),
                arguments,
                replay: None,
            }))
        }
        _ => None,
    })
}

fn finish(response: &Value, draft: &mut Draft) {
    let count = |place: &str| response["usage"].pointer(place).and_then(Value::as_u64).unwrap_or(0);
    draft.reply.usage = Usage {
        input: count("/input_tokens"),
        output: count("/output_tokens"),
        cache_read: count("/input_tokens_details/cached_tokens"),
        cache_write: count("/input_tokens_details/cache_write_tokens"),
    };
    let reason = response["incomplete_details"]["reason"].as_str();
    let word = reason.or(response["status"].as_str()).unwrap_or("completed");
    draft.reply.stop = match word {
        "completed" => Stop::Finished,
        "content_filter" => Stop::Refused,
        _ => Stop::Cut,
    };
    draft.reply.stop_word = word.into();
    draft.complete = true;
}
