//! A request that has failed, before it is explained to the user.

use context_language::Message;

use crate::plugins::chat::{self, ErrorKind};

/// The same as a plugin's error, except that our own reasons exist in the person's language too.
pub struct Failure {
    pub kind: ErrorKind,
    pub reason: Message,
    pub retry_after_ms: Option<u64>,
}

impl Failure {
    pub fn new(kind: ErrorKind, reason: Message) -> Self {
        Failure { kind, reason, retry_after_ms: None }
    }
}

impl From<chat::Error> for Failure {
    fn from(chat::Error { kind, message, retry_after_ms }: chat::Error) -> Self {
        Failure { kind, reason: message.into(), retry_after_ms }
    }
}
