//! Each wire format, written once for all the services that speak it.

pub mod chat;
pub mod converse;
#[cfg(test)]
mod examples;
pub mod gemini;
mod history_body;
mod listing;
pub mod messages;
pub mod ollama;
pub mod responses;

pub(crate) use history_body::HistoryBody;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// JSON text, to be placed in a request as it is.
fn raw(json: &str) -> serde_json::Result<&RawValue> {
    serde_json::from_str(json)
}

/// Parses an event. Checking its UTF-8 in one go is quicker than string by string.
fn parse<'a, T: Deserialize<'a>>(event: &'a [u8]) -> serde_json::Result<T> {
    serde_json::from_str(str::from_utf8(event).map_err(serde::de::Error::custom)?)
}

/// The items of what should be a list.
fn items(list: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    list.as_array().into_iter().flatten()
}

fn calls_of(message: &crate::Message) -> impl Iterator<Item = &crate::ToolCall> {
    message.blocks.iter().filter_map(|block| match block {
        crate::Block::ToolCall(call) => Some(call),
        _ => None,
    })
}

fn data_url(image: &crate::Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// A tool, as Chat Completions and Ollama describe one.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct NestedTool<'a> {
    function: Definition<'a>,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
}

fn nested_tools(tools: &[crate::Tool]) -> serde_json::Result<Vec<NestedTool<'_>>> {
    let nested = tools.iter().map(|tool| {
        let function = Definition { name: &tool.name, description: &tool.description, parameters: raw(&tool.schema)? };
        Ok(NestedTool { function })
    });
    nested.collect()
}
