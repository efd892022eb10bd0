//! The bytes in which a provider has encoded a conversation's older messages. They are kept between steps, so that a
//! step costs only what is new.

use std::ops::Range;

use bytes::Bytes;
use context_language::message;
use wasmtime::{Result, ensure};

use super::bindings::provider::context::plugin::incremental::Splice;

/// No service takes a request of nearly this length.
const MAX_BODY_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct EncodedHistory {
    /// The latest body. The next is made from it in place, as most of it stays the same.
    body: Bytes,
    /// Where the kept messages stand in that body.
    kept: Range<usize>,
    /// What the plugin has offered to have kept next. A retry of its request must still find only the earlier ones.
    offered: Option<Splice>,
}

impl EncodedHistory {
    /// Puts the kept messages into a body that lacks them.
    pub(super) fn complete_body(&mut self, partial: &[u8], splice: Splice) -> Result<Bytes> {
        let at = splice.at as usize;
        ensure!(
            at.saturating_add(splice.settled_bytes as usize) <= partial.len(),
            message!("its splice lies outside its body")
        );
        ensure!(
            self.kept.len() + partial.len() <= MAX_BODY_BYTES,
            message!("its request is over {} MiB", MAX_BODY_BYTES >> 20)
        );
        let (head, tail) = partial.split_at(at);
        let mut body = Vec::from(std::mem::take(&mut self.body));
        body.truncate(self.kept.end);
        body.splice(..self.kept.start, head.iter().copied());
        self.kept = at..body.len();
        body.extend_from_slice(tail);
        self.body = body.into();
        self.offered = Some(splice);
        Ok(self.body.clone())
    }

    /// How many of the latest request's messages the plugin has settled.
    pub fn offered_messages(&self) -> Option<usize> {
        self.offered.map(|splice| splice.settled_messages as usize)
    }

    /// Closes the latest request. If its offer `is_accepted`, later requests must leave those messages out.
    pub fn settle(&mut self, is_accepted: bool) {
        if let Some(splice) = self.offered.take()
            && is_accepted
        {
            self.kept.end += splice.settled_bytes as usize;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_bytes_return_whatever_happens_to_the_rest_of_the_body() {
        // In each partial body, bars surround the bytes that it settles.
        let steps = [
            ("a first request", "[|a,|b]", true, "[a,b]"),
            ("a declined offer", "[|b,|c]", false, "[a,b,c]"),
            ("a longer head", "long[|b,|c]", true, "long[a,b,c]"),
            ("a shorter head", "[||c]", true, "[a,b,c]"),
        ];
        let mut history = EncodedHistory::default();
        for (name, marked, is_accepted, expected) in steps {
            let parts: Vec<_> = marked.split('|').collect();
            let splice =
                Splice { at: parts[0].len() as u32, settled_messages: 1, settled_bytes: parts[1].len() as u32 };
            for attempt in ["first", "retry"] {
                let body = history.complete_body(parts.concat().as_bytes(), splice).unwrap();
                assert_eq!(body, expected, "{name}, {attempt}");
            }
            history.settle(is_accepted);
        }
        assert!(history.complete_body(b"[]", Splice { at: 1, settled_messages: 1, settled_bytes: 2 }).is_err());
    }
}
