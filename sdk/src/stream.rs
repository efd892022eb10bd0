//! Reads a streamed reply. A wire format supplies a [`Decoder`]; the rest is the same for all.

use crate::bindings::context::plugin::progress::{self, Delta};
use crate::framing::{Framer, Framing};
use crate::http::{Failure, Response};
use crate::{Block, Error, ErrorKind, Reply, Stop, Usage};

/// Turns one wire format's events into a reply.
pub trait Decoder {
    const FRAMING: Framing;

    fn event(&mut self, event: &[u8], draft: &mut Draft) -> Result<(), Error>;

    /// Called if the stream ends without its terminal event.
    fn end(&mut self, _draft: &mut Draft) {}
}

/// The reply so far.
pub struct Draft {
    pub reply: Reply,
    /// Set by the format's terminal event. Without one, a stream has failed.
    pub complete: bool,
    /// Whether the last block is a call whose arguments are still arriving.
    pub inside_call: bool,
    /// Deltas that arrived together cross to the host together.
    unshown: Option<Delta>,
}

impl Draft {
    pub fn show_text(&mut self, text: &str) {
        match &mut self.unshown {
            Some(Delta::Text(unshown)) => unshown.push_str(text),
            _ if text.is_empty() => {}
            _ => self.replace_unshown(Some(Delta::Text(text.into()))),
        }
    }

    pub fn show_thinking(&mut self, text: &str) {
        match &mut self.unshown {
            Some(Delta::Thinking(unshown)) => unshown.push_str(text),
            _ if text.is_empty() => {}
            _ => self.replace_unshown(Some(Delta::Thinking(text.into()))),
        }
    }

    pub fn show_call(&mut self, tool: &str) {
        self.replace_unshown(Some(Delta::ToolCall(tool.into())));
    }

    pub fn last_block(&mut self) -> Option<&mut Block> {
        self.reply.blocks.last_mut()
    }

    fn replace_unshown(&mut self, next: Option<Delta>) {
        if let Some(delta) = std::mem::replace(&mut self.unshown, next) {
            progress::emit(&delta);
        }
    }
}

/// Reads a response up to its terminal event, showing progress on the way.
pub fn read_reply<D: Decoder>(response: &Response, mut decoder: D) -> Result<Reply, Error> {
    let reply = Reply {
        blocks: Vec::new(),
        stop: Stop::Finished,
        stop_word: String::new(),
        usage: Usage::NONE,
        cost: None,
        refusal: None,
        allowances: crate::rate_limits::from_headers(response),
    };
    let mut draft = Draft { reply, complete: false, inside_call: false, unshown: None };
    let mut framer = Framer::new(D::FRAMING);
    let ended = loop {
        let chunk = match response.body.read() {
            Ok(Some(chunk)) => chunk,
            Ok(None) => break Error::new(ErrorKind::Network, "the reply ended before it was complete"),
            Err(broken @ Failure::Broken(_)) => break broken.into(),
            Err(failure) => return Err(failure.into()),
        };
        let fed =
            framer.feed(&chunk, &mut |event| if draft.complete { Ok(()) } else { decoder.event(event, &mut draft) });
        draft.replace_unshown(None);
        fed?;
        if draft.complete {
            return Ok(draft.reply);
        }
    };
    let remainder = framer.remainder();
    if serde_json::from_slice::<serde::de::IgnoredAny>(&remainder).is_ok() {
        decoder.event(&remainder, &mut draft)?;
    }
    if !draft.complete {
        decoder.end(&mut draft);
    }
    draft.replace_unshown(None);
    if draft.complete {
        Ok(draft.reply)
    } else if draft.inside_call {
        // Something on the way gave up on a long call. The same request would meet the same end.
        Ok(Reply { stop: Stop::Cut, ..draft.reply })
    } else {
        Err(ended)
    }
}
