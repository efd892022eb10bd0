//! Renders a scripted reply as each service would stream it. The shapes follow real recordings.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::Part;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Messages,
    Responses,
    Ollama,
    Chat,
}

/// What makes one reply's ids and signatures its own.
pub struct Exchange<'a> {
    /// Tells one service's signatures from another's.
    pub issuer: u16,
    pub number: usize,
    pub request: &'a Value,
}

pub fn seal(content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// A Messages signature covers the system prompt, the tools and every earlier message.
pub fn signature(issuer: u16, request: &Value, earlier: &[Value], thinking: &str) -> String {
    let prefix = json!([request["system"], request["tools"], earlier]).to_string();
    let prefix = prefix.replace(r#""cache_control":{"type":"ephemeral"},"#, "");
    format!("{}.{}", seal((issuer, thinking)), seal(prefix))
}

impl Wire {
    pub const ALL: [Wire; 4] = [Wire::Messages, Wire::Responses, Wire::Ollama, Wire::Chat];

    /// The provider that `World::command` sets up for it.
    pub fn provider(self) -> &'static str {
        match self {
            Wire::Messages => "claude",
            Wire::Responses => "openai",
            Wire::Ollama => "ollama",
            Wire::Chat => "openrouter",
        }
    }

    pub fn events(self, parts: &[Part], stop: Option<&str>, exchange: &Exchange) -> Vec<Vec<u8>> {
        let sse = |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()).into_bytes();
        match self {
            Wire::Messages => messages(parts, stop, exchange).into_iter().map(sse).collect(),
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
        Part::Thinking(words) => {
            let piece = |text| json!({ "reasoning": text, "reasoning_details": [{ "type": "reasoning.text", "index": 0, "text": text }] });
            let signature = json!({ "type": "reasoning.text", "index": 0, "signature": seal((exchange.issuer, words.as_str())) });
            halves(words).map(piece).into_iter().chain([json!({ "reasoning_details": [signature] })]).collect()
        }
        Part::Call { id, name, arguments } => {
            let [first, second] = halves(arguments);
            let opening = json!({ "index": index, "id": exchange.call_id(id, index), "function": { "name": name, "arguments": first } });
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
