//! Reads a streamed reply. A wire format supplies a [`Decoder`]; the rest is the same for all.

use std::borrow::Cow;

use crate::bindings::context::plugin::progress::{self, Delta};
use crate::framing::{Framer, Frames, Framing};
use crate::http::{Failure, Response};
use crate::search::Source;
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
    /// Set by an event that only keeps the connection alive.
    pub is_keep_alive: bool,
    /// The pages that the service's own search has found, and how many searches it has run.
    pub sources: Vec<Source>,
    pub searches: u32,
    /// Deltas that arrived together cross to the host together.
    unshown: Option<Delta>,
}

impl Draft {
    pub(crate) fn new() -> Draft {
        let reply = Reply {
            blocks: Vec::new(),
            stop: Stop::Finished,
            stop_word: String::new(),
            usage: Usage::NONE,
            cost: None,
            refusal: None,
            allowances: Vec::new(),
        };
        Draft {
            reply,
            complete: false,
            inside_call: false,
            is_keep_alive: false,
            sources: Vec::new(),
            searches: 0,
            unshown: None,
        }
    }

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

    pub fn add_sources(&mut self, sources: impl IntoIterator<Item = Source>) {
        for source in sources {
            if self.sources.iter().all(|known| known.url != source.url) {
                self.sources.push(source);
            }
        }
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
pub fn read_reply<D: Decoder>(response: &Response, decoder: D) -> Result<Reply, Error> {
    Ok(read_draft(response, decoder)?.reply)
}

/// The same, with what a search has found.
pub fn read_draft<D: Decoder>(response: &Response, decoder: D) -> Result<Draft, Error> {
    read_framed(response, decoder, Framer::new(D::FRAMING))
}

/// The same, for a service that wraps a format's events in frames of its own.
pub fn read_framed(response: &Response, mut decoder: impl Decoder, mut frames: impl Frames) -> Result<Draft, Error> {
    let mut draft = Draft::new();
    draft.reply.allowances = crate::rate_limits::from_headers(response);
    let mut had_content = true;
    let ended = loop {
        let chunk = match response.body.read() {
            Ok(Some(chunk)) => chunk,
            Ok(None) => break Error::new(ErrorKind::Network, "the reply ended before it was complete"),
            Err(broken @ Failure::Broken(_)) => break broken.into(),
            Err(failure) => return Err(failure.into()),
        };
        let mut has_content = false;
        let fed = frames.feed(&chunk, &mut |event| {
            if !draft.complete {
                decoder.event(&without_lone_surrogates(event), &mut draft)?;
                has_content |= !std::mem::take(&mut draft.is_keep_alive);
            }
            Ok(())
        });
        draft.replace_unshown(None);
        fed?;
        if draft.complete {
            return Ok(draft);
        }
        if !has_content && !frames.is_inside_event() && !progress::keep_alive(std::mem::take(&mut had_content)) {
            return Err(Error::new(ErrorKind::Network, "the service kept the connection open, but sent no reply"));
        }
        had_content |= has_content;
    };
    let remainder = frames.remainder();
    if serde_json::from_slice::<serde::de::IgnoredAny>(&remainder).is_ok() {
        decoder.event(&without_lone_surrogates(&remainder), &mut draft)?;
    }
    if !draft.complete {
        decoder.end(&mut draft);
    }
    draft.replace_unshown(None);
    if !draft.complete && !draft.inside_call {
        return Err(ended);
    }
    if !draft.complete {
        // Something on the way gave up on a long call. The same request would meet the same end.
        draft.reply.stop = Stop::Cut;
    }
    Ok(draft)
}

/// A server that cuts its text between UTF-16 units can send half a character, which a JSON parser rejects.
fn without_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    const ESCAPE_BYTES: usize = 6;
    let unit_at = |at: usize| {
        let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut mended = Cow::Borrowed(json);
    let mut at = 0;
    while let Some(offset) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        match unit_at(at) {
            Some(0xD800..0xDC00) if matches!(unit_at(at + ESCAPE_BYTES), Some(0xDC00..0xE000)) => at += ESCAPE_BYTES,
            Some(0xD800..0xE000) => mended.to_mut()[at..at + ESCAPE_BYTES].copy_from_slice(b"\\ufffd"),
            _ => {}
        }
        at += 2;
    }
    mended
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_half_a_character_is_replaced() {
        let mended = super::without_lone_surrogates(br#""\ud83d\ude00 \ud83d \ude00 \\ud83d \u00e9""#);
        assert_eq!(serde_json::from_slice::<String>(&mended).unwrap(), "😀 \u{fffd} \u{fffd} \\ud83d é");
    }
}
