//! The chunks of a Chat Completions stream.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::encode::Kept;
use super::inline_thinking::Splitter;
use crate::framing::Framing;
use crate::http::{Classify, error_in_stream};
use crate::search::Source;
use crate::stream::{Decoder, Draft};
use crate::wire::{items, parse};
use crate::{Block, Error, ErrorKind, Stop, Text, ToolCall, Usage};

// Every field is optional, because some server sends null for each of them.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
    native_finish_reason: Option<String>,
}

#[derive(Deserialize, Default)]
struct Delta {
    /// Text, or a list of parts.
    content: Option<Value>,
    annotations: Option<Vec<Value>>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_text: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<Value>>,
}

pub(super) struct Chunks {
    classify: Classify,
    splitter: Splitter,
    thinking: String,
    /// The field that the reasoning came in.
    field: Option<&'static str>,
    details: Vec<Value>,
    text: String,
    /// Each with the index that the server gave it.
    calls: Vec<(Option<u64>, ToolCall)>,
}

impl Decoder for Chunks {
    const FRAMING: Framing = Framing::Sse;

    fn event(&mut self, bytes: &[u8], draft: &mut Draft) -> Result<(), Error> {
        if bytes.trim_ascii() == b"[DONE]" {
            self.finish(draft);
            return Ok(());
        }
        let chunk: Chunk = parse(bytes)?;
        if chunk.error.is_some() {
            return Err(error_in_stream(bytes, self.classify));
        }
        if let Some(usage) = chunk.usage {
            let count = |place| usage.pointer(place).and_then(Value::as_u64).unwrap_or(0);
            draft.reply.usage = Usage {
                input: count("/prompt_tokens"),
                output: count("/completion_tokens"),
                cache_read: count("/prompt_tokens_details/cached_tokens")
                    .max(count("/prompt_cache_hit_tokens"))
                    .max(count("/cached_tokens")),
                cache_write: count("/prompt_tokens_details/cache_write_tokens"),
            };
            draft.reply.cost = usage["cost"].as_f64();
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        self.extend(choice.delta.unwrap_or_default(), draft);
        let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) else { return Ok(()) };
        draft.reply.stop = match (reason.as_str(), choice.native_finish_reason.as_deref()) {
            ("model_context_window_exceeded", _) if self.text.is_empty() => {
                return Err(Error::new(ErrorKind::ContextOverflow, "the prompt does not fit the model's window"));
            }
            ("error" | "network_error", _) => {
                return Err(Error::new(ErrorKind::Overloaded, "the model failed in mid-reply"));
            }
            ("length" | "model_context_window_exceeded", _) | (_, Some("length")) => Stop::Cut,
            ("content_filter" | "sensitive", _) => Stop::Refused,
            _ if draft.reply.refusal.is_some() => Stop::Refused,
            _ => Stop::Finished,
        };
        draft.reply.stop_word = reason;
        Ok(())
    }

    /// Some servers never send `[DONE]`.
    fn end(&mut self, draft: &mut Draft) {
        let is_cut_call = |(_, call): &(_, ToolCall)| serde_json::from_str::<IgnoredAny>(&call.arguments).is_err();
        if !draft.reply.stop_word.is_empty() {
            self.finish(draft);
        } else if self.calls.last().is_some_and(is_cut_call) {
            draft.reply.stop = Stop::Cut;
            self.finish(draft);
        }
    }
}

impl Chunks {
    pub(super) fn new(classify: Classify) -> Self {
        Chunks {
            classify,
            splitter: Default::default(),
            thinking: Default::default(),
            field: Default::default(),
            details: Default::default(),
            text: Default::default(),
            calls: Default::default(),
        }
    }

    fn extend(&mut self, delta: Delta, draft: &mut Draft) {
        let fields = [
            ("reasoning_content", delta.reasoning_content),
            ("reasoning", delta.reasoning),
            ("reasoning_text", delta.reasoning_text),
        ];
        // A server that sends even empty reasoning wants that field back.
        if fields[0].1.is_some() {
            self.field.get_or_insert(fields[0].0);
        }
        // A server may send the same words in two of them.
        if let Some((field, piece)) =
            fields.into_iter().find_map(|(field, piece)| Some((field, piece.filter(|piece| !piece.is_empty())?)))
        {
            self.field = Some(field);
            self.write((piece, String::new()), draft);
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.add_detail(detail);
        }
        let content = delta.content.unwrap_or_default();
        for part in content.as_array().map_or(std::slice::from_ref(&content), Vec::as_slice) {
            let thoughts = items(&part["thinking"]).filter_map(|thought| thought["text"].as_str());
            self.write((thoughts.chain(part["thinking"].as_str()).collect(), String::new()), draft);
            if let Some(text) = part.as_str().or(part["text"].as_str()) {
                let pieces = self.splitter.feed(text);
                self.write(pieces, draft);
            }
        }
        draft.add_sources(delta.annotations.iter().flatten().filter_map(|note| Source::read(&note["url_citation"])));
        if let Some(words) = delta.refusal.filter(|words| !words.is_empty()) {
            draft.reply.refusal.get_or_insert_default().push_str(&words);
        }
        for fragment in delta.tool_calls.iter().flatten() {
            self.add_fragment(fragment, draft);
        }
    }

    fn write(&mut self, (thinking, text): (String, String), draft: &mut Draft) {
        draft.show_thinking(&thinking);
        draft.show_text(&text);
        self.thinking += &thinking;
        self.text += &text;
    }

    /// A detail's text comes in pieces, and its signature in one more. Encrypted ones come whole.
    fn add_detail(&mut self, detail: Value) {
        let continues = |last: &&mut Value| {
            last["type"] == detail["type"]
                && last["index"] == detail["index"]
                && detail["type"] != "reasoning.encrypted"
        };
        match (self.details.last_mut().filter(continues).and_then(Value::as_object_mut), detail) {
            (Some(last), Value::Object(fields)) => {
                for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null() && *value != "") {
                    match (last.get_mut(&name), value) {
                        (Some(Value::String(so_far)), Value::String(piece)) if name == "text" || name == "summary" => {
                            *so_far += &piece
                        }
                        (_, value) => drop(last.insert(name, value)),
                    }
                }
            }
            (_, detail) => self.details.push(detail),
        }
    }

    /// Indexes may be missing or all 0, so a new id counts first, then the index, then the latest call.
    fn add_fragment(&mut self, fragment: &Value, draft: &mut Draft) {
        let id = fragment["id"].as_str().unwrap_or_default();
        let index = fragment["index"].as_u64();
        let name = fragment["function"]["name"].as_str().unwrap_or_default();
        let fits = |(own, call): &(Option<u64>, ToolCall)| {
            (id.is_empty() || call.id == id) && (index.is_none() || own.is_none() || *own == index)
        };
        // Some servers name the tool in every fragment, and parsing all the arguments each time would be quadratic.
        let is_whole = |call: &ToolCall| {
            call.arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok()
        };
        let brings_arguments = !fragment["function"]["arguments"].is_null() && fragment["function"]["arguments"] != "";
        let starts_another = |call: &ToolCall| !name.is_empty() && brings_arguments && is_whole(call);
        let position = self.calls.iter().rposition(fits).filter(|&position| !starts_another(&self.calls[position].1));
        let position = position.unwrap_or_else(|| {
            self.calls
                .push((index, ToolCall { id: id.into(), name: String::new(), arguments: String::new(), replay: None }));
            self.calls.len() - 1
        });
        let call = &mut self.calls[position].1;
        if call.name.is_empty() && !name.is_empty() {
            call.name = name.into();
            draft.show_call(name);
        }
        match &fragment["function"]["arguments"] {
            Value::Null => {}
            Value::String(piece) => call.arguments += piece,
            object => call.arguments = object.to_string(),
        }
        // Gemini signs a call here, and wants that back.
        call.replay = fragment.get("extra_content").map(Value::to_string).or(call.replay.take());
    }

    fn finish(&mut self, draft: &mut Draft) {
        let pieces = self.splitter.finish();
        self.write(pieces, draft);
        let details = Some(std::mem::take(&mut self.details)).filter(|details| !details.is_empty());
        let kept = details.map(Kept::Details).or(self.field.map(|field| Kept::Field(field.into())));
        let thinking = Text {
            text: std::mem::take(&mut self.thinking),
            replay: kept.and_then(|kept| serde_json::to_string(&kept).ok()),
        };
        let text = Text { text: std::mem::take(&mut self.text), replay: None };
        let blocks = &mut draft.reply.blocks;
        blocks.extend((!thinking.text.is_empty() || thinking.replay.is_some()).then_some(Block::Thinking(thinking)));
        blocks.extend((!text.text.is_empty()).then_some(Block::Text(text)));
        blocks.extend(
            self.calls.drain(..).filter(|(_, call)| !call.name.is_empty()).map(|(_, call)| Block::ToolCall(call)),
        );
        draft.complete = true;
    }
}
