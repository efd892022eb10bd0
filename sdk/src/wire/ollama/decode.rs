//! The lines of an `/api/chat` stream.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::framing::Framing;
use crate::http::error_in_stream;
use crate::stream::{Decoder, Draft};
use crate::wire::parse;
use crate::{Block, Error, Stop, Text, ToolCall, Usage};

#[derive(Deserialize, Default)]
#[serde(default)]
struct Line<'a> {
    #[serde(borrow)]
    message: Piece<'a>,
    done: bool,
    done_reason: String,
    prompt_eval_count: u64,
    eval_count: u64,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Piece<'a> {
    #[serde(borrow)]
    content: Cow<'a, str>,
    #[serde(borrow)]
    thinking: Cow<'a, str>,
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(default)]
    id: String,
    #[serde(borrow)]
    function: Function<'a>,
}

#[derive(Deserialize)]
struct Function<'a> {
    name: String,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

pub(super) struct Lines;

impl Decoder for Lines {
    const FRAMING: Framing = Framing::Lines;

    fn event(&mut self, bytes: &[u8], draft: &mut Draft) -> Result<(), Error> {
        let line: Line = parse(bytes)?;
        if line.error.is_some() {
            return Err(error_in_stream(bytes, super::classify));
        }
        let Piece { content, thinking, tool_calls } = line.message;
        draft.show_thinking(&thinking);
        match draft.last_block() {
            _ if thinking.is_empty() => {}
            Some(Block::Thinking(block)) => block.text.push_str(&thinking),
            _ => draft.reply.blocks.push(Block::Thinking(Text { text: thinking.into(), replay: None })),
        }
        draft.show_text(&content);
        match draft.last_block() {
            _ if content.is_empty() => {}
            Some(Block::Text(block)) => block.text.push_str(&content),
            _ => draft.reply.blocks.push(Block::Text(Text { text: content.into(), replay: None })),
        }
        for Call { id, function } in tool_calls.into_iter().flatten() {
            draft.show_call(&function.name);
            let arguments = function.arguments.map_or("{}", RawValue::get).into();
            draft.reply.blocks.push(Block::ToolCall(ToolCall { id, name: function.name, arguments, replay: None }));
        }
        if line.done {
            draft.reply.stop = if line.done_reason == "length" { Stop::Cut } else { Stop::Finished };
            draft.reply.stop_word = line.done_reason;
            draft.reply.usage = Usage { input: line.prompt_eval_count, output: line.eval_count, ..Usage::NONE };
            draft.complete = true;
        }
        Ok(())
    }
}
