//! One finding of `context doctor`.

use context_language::{Message, message};
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub struct Check {
    #[serde(serialize_with = "in_english")]
    pub part: Message,
    #[serde(rename = "ok")]
    pub is_well: bool,
    #[serde(serialize_with = "in_english")]
    pub detail: Message,
}

fn in_english<S: Serializer>(text: &Message, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text.english())
}

impl Check {
    pub fn new(part: impl Into<Message>, is_well: bool, detail: impl Into<Message>) -> Check {
        Check { part: part.into(), is_well, detail: detail.into() }
    }

    /// A part that is well if finding out about it has succeeded.
    pub fn of(part: impl Into<Message>, result: anyhow::Result<Message>) -> Check {
        Check::new(part, result.is_ok(), result.unwrap_or_else(|error| message!("{error:#}")))
    }

    pub fn label(&self) -> Message {
        message!("{} {}", if self.is_well { '✓' } else { '✗' }, self.part)
    }
}
