//! Renders a scripted reply as each service would stream it. The shapes follow real recordings.

use std::hash::{DefaultHasher, Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Part;
use super::routes::{Cloud, Route};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Messages,
    Responses,
    Ollama,
    Chat,
    Gemini,
    Converse,
}

/// What makes one reply's ids and signatures its own.
pub struct Exchange<'a> {
    /// Tells one service's signatures from another's.
    pub issuer: u16,
    pub number: usize,
    pub request: &'a Value,
    pub route: &'a Route,
}

pub fn seal(content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// A Messages signature covers the system prompt, the tools and every earlier message.
pub fn signature(issuer: u16, request: &Value, earlier: &[Value], thinking: &str) -> String {
    let mut prefix = json!([request["system"], request["tools"], earlier]);
    prefix.sort_all_objects();
    let prefix = prefix.to_string().replace(r#""cache_control":{"type":"ephemeral"},"#, "");
    format!("{}.{}", seal((issuer, thinking)), seal(prefix))
}

impl Wire {
    /// The formats of the providers that a few variables are enough to set up. `PROVIDERS` has all.
    pub const ALL: [Wire; 4] = [Wire::Messages, Wire::Responses, Wire::Ollama, Wire::Chat];

    /// The provider that `World::command` sets up for it.
    pub fn provider(self) -> &'static str {
        match self {
            Wire::Messages => "claude",
            Wire::Responses => "openai",
            Wire::Ollama => "ollama",
            Wire::Chat => "openrouter",
            Wire::Gemini => "gemini",
            Wire::Converse => "bedrock",
        }
    }

    pub fn events(self, parts: &[Part], stop: Option<&str>, exchange: &Exchange) -> Vec<Vec<u8>> {
        let sse = |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()).into_bytes();
        match self {
            Wire::Messages if exchange.route.cloud == Some(Cloud::Bedrock) => {
                let chunk = |event: Value| json!({ "bytes": BASE64_STANDARD.encode(event.to_string()) });
                let events = messages(parts, stop, exchange).into_iter();
                events.map(|event| bedrock_frame(":event-type", "chunk", &chunk(event))).collect()
            }
            Wire::Messages => messages(parts, stop, exchange).into_iter().map(sse).collect(),
            Wire::Gemini => gemini(parts, stop, exchange)
                .iter()
                .map(|event| format!("data: {event}\r\n\r\n").into_bytes())
                .collect(),
            Wire::Converse => {
                let events = converse(parts, stop, exchange);
                events.iter().map(|(kind, event)| bedrock_frame(":event-type", kind, event)).collect()
            }
            Wire::Responses => responses(parts, stop, exchange).into_iter().map(sse).collect(),
            Wire::Chat => {
                let chunks = chat(parts, stop, exchange).into_iter().map(|chunk| chunk.to_string());
                chunks.chain(["[DONE]".into()]).map(|data| format!("data: {data}\n\n").into_bytes()).collect()
            }
            Wire::Ollama => ollama(parts, stop, exchange).iter().map(|line| format!("{line}\n").into_bytes()).collect(),
        }
    }

    pub fn error(self, kind: &str, message: &str) -> Value {
        match self {
            Wire::Messages => json!({ "type": "error", "error": { "type": kind, "message": message } }),
            Wire::Responses | Wire::Chat => json!({ "error": { "type": kind, "code": kind, "message": message } }),
            Wire::Ollama => json!({ "error": message }),
            Wire::Gemini => json!({ "error": { "status": kind, "message": message } }),
            Wire::Converse => json!({ "message": message }),
        }
    }
}

impl Exchange<'_> {
    fn call_id(&self, chosen: &Option<String>, index: usize) -> String {
        chosen.clone().unwrap_or(format!("id_{}_{}_{index}", self.issuer, self.number))
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn messages(parts: &[Part], stop: Option<&str>, exchange: &Exchange) -> Vec<Value> {
    let usage = json!({ "input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1 });
    let mut events = vec![json!({ "type": "message_start", "message": { "usage": usage } })];
    for (index, part) in parts.iter().enumerate() {
        let (block, deltas): (_, Vec<_>) = match part {
            Part::Text(pieces) => (
                json!({ "type": "text", "text": "" }),
                pieces.iter().map(|text| json!({ "type": "text_delta", "text": text })).collect(),
            ),
            Part::Thinking(words) => {
                let earlier = exchange.request["messages"].as_array().unwrap();
                let signature = signature(exchange.issuer, exchange.request, earlier, words);
                let deltas = vec![
                    json!({ "type": "thinking_delta", "thinking": words }),
                    json!({ "type": "signature_delta", "signature": signature }),
                ];
                (json!({ "type": "thinking", "thinking": "", "signature": "" }), deltas)
            }
            Part::Call { id, name, arguments } => (
                json!({ "type": "tool_use", "id": exchange.call_id(id, index), "name": name, "input": {} }),
                halves(arguments).map(|half| json!({ "type": "input_json_delta", "partial_json": half })).into(),
            ),
        };
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas.into_iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let usual = if parts.iter().any(|part| matches!(part, Part::Call { .. })) { "tool_use" } else { "end_turn" };
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": stop.unwrap_or(usual) }, "usage": { "output_tokens": 10 } }));
    events.push(json!({ "type": "message_stop" }));
    events
}

fn is_custom_tool(request: &Value, name: &str) -> bool {
    super::strict::responses_tools(request).any(|tool| tool["type"] == "custom" && tool["name"] == name)
}

fn responses(parts: &[Part], stop: Option<&str>, exchange: &Exchange) -> Vec<Value> {
    let mut events =
        vec![json!({ "type": "response.created", "response": { "status": "in_progress", "error": null } })];
    for (index, part) in parts.iter().enumerate() {
        let id = format!("item_{}_{index}", exchange.number);
        let (opened, kind, deltas, finished): (_, _, Vec<&str>, _) = match part {
            Part::Text(pieces) => (
                json!({ "type": "message", "id": id, "role": "assistant", "phase": "commentary", "content": [] }),
                "output_text",
                pieces.iter().map(String::as_str).collect(),
                json!({ "content": [{ "type": "output_text", "text": pieces.concat() }] }),
            ),
            Part::Thinking(words) => (
                json!({ "type": "reasoning", "id": id, "summary": [], "encrypted_content": "partial" }),
                "reasoning_summary_text",
                vec![words],
                json!({ "summary": [{ "type": "summary_text", "text": words }], "encrypted_content": seal((exchange.issuer, &id)) }),
            ),
            Part::Call { id: chosen, name, arguments } if is_custom_tool(exchange.request, name) => {
                let input = serde_json::from_str::<Value>(arguments).unwrap()["input"].take();
                let call_id = exchange.call_id(chosen, index);
                let opened =
                    json!({ "type": "custom_tool_call", "id": id, "call_id": call_id, "name": name, "input": "" });
                (opened, "custom_tool_call_input", Vec::new(), json!({ "input": input }))
            }
            Part::Call { id: chosen, name, arguments } => (
                json!({ "type": "function_call", "id": id, "call_id": exchange.call_id(chosen, index), "name": name, "arguments": "" }),
                "function_call_arguments",
                halves(arguments).into(),
                json!({ "arguments": arguments }),
            ),
        };
        let mut item = opened.clone();
        item.as_object_mut().unwrap().extend(finished.as_object().unwrap().clone());
        events.push(json!({ "type": "response.output_item.added", "output_index": index, "item": opened }));
        events.extend(
            deltas.iter().map(
                |delta| json!({ "type": format!("response.{kind}.delta"), "output_index": index, "delta": delta }),
            ),
        );
        events.push(json!({ "type": "response.output_item.done", "output_index": index, "item": item }));
    }
    let status = if stop.is_some() { "incomplete" } else { "completed" };
    let usage = json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 60 }, "output_tokens": 10 });
    let response = json!({ "status": status, "incomplete_details": { "reason": stop }, "output": [], "usage": usage });
    events.push(json!({ "type": format!("response.{status}"), "response": response }));
    events
}

fn ollama(parts: &[Part], stop: Option<&str>, exchange: &Exchange) -> Vec<Value> {
    let messages = parts.iter().enumerate().flat_map(|(index, part)| match part {
        Part::Text(pieces) => pieces.iter().map(|text| json!({ "content": text })).collect(),
        Part::Thinking(words) => vec![json!({ "content": "", "thinking": words })],
        Part::Call { id, name, arguments } => {
            let function = json!({ "name": name, "arguments": serde_json::from_str::<Value>(arguments).unwrap() });
            vec![json!({ "content": "", "tool_calls": [{ "id": exchange.call_id(id, index), "function": function }] })]
        }
    });
    let last = json!({ "message": { "content": "" }, "done": true, "done_reason": stop.unwrap_or("stop"), "prompt_eval_count": 100, "eval_count": 10 });
    messages.map(|message| json!({ "message": message, "done": false })).chain([last]).collect()
}

fn chat(parts: &[Part], stop: Option<&str>, exchange: &Exchange) -> Vec<Value> {
    let deltas = parts.iter().enumerate().flat_map(|(index, part)| match part {
        Part::Text(pieces) => pieces.iter().map(|text| json!({ "content": text })).collect(),
        Part::Thinking(words) if exchange.route.model.contains("deepseek") => vec![json!({ "reasoning_content": words })],
        Part::Thinking(words) => {
            let piece = |text| json!({ "reasoning": text, "reasoning_details": [{ "type": "reasoning.text", "index": 0, "text": text }] });
            let signature = json!({ "type": "reasoning.text", "index": 0, "signature": seal((exchange.issuer, words.as_str())) });
            halves(words).map(piece).into_iter().chain([json!({ "reasoning_details": [signature] })]).collect()
        }
        Part::Call { id, name, arguments } => {
            let [first, second] = halves(arguments);
            let mut opening = json!({ "index": index, "id": exchange.call_id(id, index), "function": { "name": name, "arguments": first } });
            if exchange.route.model.starts_with("gemini") {
                opening["extra_content"] = json!({ "google": { "thought_signature": seal((exchange.issuer, name.as_str())) } });
            }
            vec![json!({ "tool_calls": [opening] }), json!({ "tool_calls": [{ "index": index, "function": { "arguments": second } }] })]
        }
    });
    let finish = json!({ "choices": [{ "delta": {}, "finish_reason": stop.unwrap_or("stop") }] });
    let usage =
        json!({ "prompt_tokens": 100, "prompt_tokens_details": { "cached_tokens": 60 }, "completion_tokens": 10 });
    deltas
        .map(|delta| json!({ "choices": [{ "delta": delta, "finish_reason": null }] }))
        .chain([finish, json!({ "choices": [], "usage": usage })])
        .collect()
}

/// Only the first call of a reply is signed, and only Google AI gives calls an id.
fn gemini(parts: &[Part], stop: Option<&str>, exchange: &Exchange) -> Vec<Value> {
    let first_call = parts.iter().position(|part| matches!(part, Part::Call { .. }));
    let pieces = parts.iter().enumerate().flat_map(|(index, part)| match part {
        Part::Text(pieces) => pieces.iter().map(|text| json!({ "text": text })).collect(),
        Part::Thinking(words) => vec![json!({ "text": words, "thought": true })],
        Part::Call { id, name, arguments } => {
            let mut piece =
                json!({ "functionCall": { "name": name, "args": serde_json::from_str::<Value>(arguments).unwrap() } });
            if exchange.route.cloud.is_none() {
                piece["functionCall"]["id"] = exchange.call_id(id, index).into();
            }
            if first_call == Some(index) {
                piece["thoughtSignature"] = seal((exchange.issuer, name.as_str())).into();
            }
            vec![piece]
        }
    });
    let usage = json!({ "promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 10 });
    let last = json!({ "candidates": [{ "finishReason": stop.unwrap_or("STOP") }], "usageMetadata": usage });
    pieces
        .map(|piece| json!({ "candidates": [{ "content": { "role": "model", "parts": [piece] } }] }))
        .chain([last])
        .collect()
}

fn converse(parts: &[Part], stop: Option<&str>, exchange: &Exchange) -> Vec<(&'static str, Value)> {
    let mut events = vec![("messageStart", json!({ "role": "assistant" }))];
    for (index, part) in parts.iter().enumerate() {
        let deltas: Vec<_> = match part {
            Part::Text(pieces) => pieces.iter().map(|text| json!({ "text": text })).collect(),
            Part::Thinking(words) => vec![
                json!({ "reasoningContent": { "text": words } }),
                json!({ "reasoningContent": { "signature": seal((exchange.issuer, words.as_str())) } }),
            ],
            Part::Call { id, name, arguments } => {
                let start = json!({ "toolUse": { "toolUseId": exchange.call_id(id, index), "name": name } });
                events.push(("contentBlockStart", json!({ "contentBlockIndex": index, "start": start })));
                halves(arguments).map(|half| json!({ "toolUse": { "input": half } })).into()
            }
        };
        for delta in deltas {
            events.push(("contentBlockDelta", json!({ "contentBlockIndex": index, "delta": delta })));
        }
        events.push(("contentBlockStop", json!({ "contentBlockIndex": index })));
    }
    let usage = json!({ "inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 10 });
    events.push(("messageStop", json!({ "stopReason": stop.unwrap_or("end_turn") })));
    events.push(("metadata", json!({ "usage": usage })));
    events
}

/// A frame of AWS's event stream, with one header.
pub fn bedrock_frame(header: &str, value: &str, payload: &Value) -> Vec<u8> {
    let payload = payload.to_string();
    let value_length = (value.len() as u16).to_be_bytes();
    let headers = [&[header.len() as u8], header.as_bytes(), &[7], &value_length, value.as_bytes()].concat();
    let mut frame =
        [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend([&headers, payload.as_bytes()].concat());
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}
