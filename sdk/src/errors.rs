//! Ways to make an [`Error`].

use crate::bindings::context::plugin::http::Failure;
use crate::{Error, ErrorKind};

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error { kind, message: message.into(), retry_after_ms: None }
    }

    /// Whether the service refused the request in words that include `subject`.
    pub fn rejects(&self, subject: &str) -> bool {
        self.kind == ErrorKind::BadRequest && self.message.contains(subject)
    }
}

impl ErrorKind {
    /// What an HTTP status means when the body says nothing more exact.
    pub fn from_status(status: u16) -> Self {
        match status {
            401 | 403 => ErrorKind::Auth,
            402 => ErrorKind::QuotaSpent,
            429 => ErrorKind::RateLimit,
            408 | 409 | 500.. => ErrorKind::Overloaded,
            _ => ErrorKind::BadRequest,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(message) => Error::new(ErrorKind::BadRequest, message),
            Failure::Broken(message) | Failure::Silent(message) => Error::new(ErrorKind::Network, message),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Error::new(ErrorKind::BadRequest, format!("the service's reply is not in the expected format: {error}"))
    }
}
