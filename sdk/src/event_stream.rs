//! AWS's binary framing of a stream. A frame has its length, the length of its headers, a checksum of those, the headers,
//! a payload of JSON, and a checksum of all that.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::framing::Frames;
use crate::{Error, ErrorKind};

const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;
/// The type of a header whose value is text.
const STRING: u8 = 7;

/// Gives each frame as an event of JSON. A `chunk` is the model's own event, a failure is `{"error": …}`, and any other
/// is an object whose one field is named after the frame's type.
#[derive(Default)]
pub struct EventStream {
    pending: Vec<u8>,
}

impl Frames for EventStream {
    fn feed(&mut self, chunk: &[u8], on_event: &mut impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        self.pending.extend_from_slice(chunk);
        let mut rest = &self.pending[..];
        while let Some(prelude) = rest.get(..PRELUDE_BYTES) {
            let length = number(verified(prelude)?);
            let Some((frame, later)) = rest.split_at_checked(length) else { break };
            on_event(&event(frame).ok_or_else(damaged)?)?;
            rest = later;
        }
        let used = self.pending.len() - rest.len();
        self.pending.drain(..used);
        Ok(())
    }

    fn is_inside_event(&self) -> bool {
        !self.pending.is_empty()
    }

    fn remainder(self) -> Vec<u8> {
        Vec::new()
    }
}

fn damaged() -> Error {
    Error::new(ErrorKind::Network, "a frame of the reply is damaged")
}

fn number(bytes: &[u8]) -> usize {
    bytes.first_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes) as usize)
}

/// What comes before a closing checksum.
fn verified(bytes: &[u8]) -> Result<&[u8], Error> {
    let (content, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>().ok_or_else(damaged)?;
    if crc32fast::hash(content) == u32::from_be_bytes(*checksum) { Ok(content) } else { Err(damaged()) }
}

fn event(frame: &[u8]) -> Option<Vec<u8>> {
    let (prelude, rest) = verified(frame).ok()?.split_at_checked(PRELUDE_BYTES)?;
    let (headers, payload) = rest.split_at_checked(number(&prelude[4..]))?;
    let payload: Value = serde_json::from_slice(payload).unwrap_or_default();
    let event = match header(headers, ":event-type") {
        Some("chunk") => return BASE64_STANDARD.decode(payload["bytes"].as_str()?).ok(),
        Some(kind) => json!({ kind: payload }),
        None => {
            let kind = header(headers, ":exception-type").or(header(headers, ":error-code"));
            let message = payload["message"].as_str().or(header(headers, ":error-message"));
            json!({ "error": { "type": kind, "message": message.or(kind) } })
        }
    };
    Some(event.to_string().into_bytes())
}

fn header<'a>(mut headers: &'a [u8], wanted: &str) -> Option<&'a str> {
    loop {
        let (&length, rest) = headers.split_first()?;
        let (name, rest) = rest.split_at_checked(length.into())?;
        let (&[STRING, high, low], rest) = rest.split_first_chunk()? else { return None };
        let (value, rest) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        if name == wanted.as_bytes() {
            return str::from_utf8(value).ok();
        }
        headers = rest;
    }
}
