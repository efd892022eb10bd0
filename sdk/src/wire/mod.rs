//! Each wire format, written once for all the services that speak it.

pub mod messages;
pub mod ollama;
pub mod responses;

use serde::Deserialize;
use serde_json::value::RawValue;

/// JSON text, to be placed in a request as it is.
fn raw(json: &str) -> serde_json::Result<&RawValue> {
    serde_json::from_str(json)
}

/// Parses an event. Checking its UTF-8 in one go is quicker than string by string.
fn parse<'a, T: Deserialize<'a>>(event: &'a [u8]) -> serde_json::Result<T> {
    serde_json::from_str(str::from_utf8(event).map_err(serde::de::Error::custom)?)
}

/// The model listing that Anthropic and OpenAI share.
#[derive(Deserialize)]
struct Listing {
    data: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
}

impl Listing {
    fn ids(self) -> Vec<String> {
        self.data.into_iter().map(|model| model.id).collect()
    }
}
