//! Ways to make an [`Error`], and what any service's words say about one.

use crate::bindings::context::plugin::http::Failure;
use crate::{Error, ErrorKind};

/// How services and the gateways before them say that a prompt is too long. It is matched without spaces or underscores.
const OVERFLOW: [&str; 16] = [
    "promptistoolong",
    "prompttoolong",
    "inputistoolong",
    "contextwindowexceeded",
    "contextlengthexceeded",
    "exceedsthecontextwindow",
    "exceedcontextlimit",
    "maximumcontextlength",
    "maximumpromptlength",
    "maximumallowedinputlength",
    "greaterthanthecontextlength",
    "longerthanthemodel",
    "exceedstheavailablecontextsize",
    "exceedsthemaximumnumberoftokens",
    "reducethelengthofthemessages",
    "exceededmodeltokenlimit",
];

/// A rejection with one of these is about the conversation's messages, and not about a setting.
const HISTORY: [&str; 24] = [
    "messages.",
    "messages[",
    "input[",
    "contents[",
    " role",
    "roles ",
    "tool_use",
    "tooluse",
    "tool_result",
    "toolresult",
    "tool result",
    "tool_call",
    "tool call",
    "tool output",
    "function call",
    "function response",
    "content block",
    "thinking block",
    "reasoning_content",
    "signature",
    "this conversation",
    "image",
    "multimodal",
    "vision",
];

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error { kind, message: message.into(), retry_after_ms: None }
    }

    /// Whether the service refused the request in words that include `subject`.
    pub fn rejects(&self, subject: &str) -> bool {
        self.kind == ErrorKind::BadRequest && self.message.contains(subject)
    }

    /// Adds a sentence on what to do about it.
    pub fn advising(self, advice: &str) -> Self {
        Error { message: format!("{}. {advice}", self.message), ..self }
    }

    /// Takes in what the service's words say beyond its codes: an overflow, a fault in the history, or a time to wait.
    pub(crate) fn read_closely(mut self) -> Self {
        let words = self.message.to_ascii_lowercase();
        let compact: String = words.chars().filter(|c| !" _".contains(*c)).collect();
        let is_rejection = self.kind == ErrorKind::BadRequest;
        if (is_rejection || self.kind == ErrorKind::Overloaded) && OVERFLOW.iter().any(|sign| compact.contains(sign)) {
            self.kind = ErrorKind::ContextOverflow;
        } else if is_rejection && HISTORY.iter().any(|sign| words.contains(sign)) {
            self.kind = ErrorKind::StaleReasoning;
        }
        self.retry_after_ms = self.retry_after_ms.or_else(|| stated_delay(&words));
        self
    }
}

/// The wait in words such as "try again in 1m40s" or "retry after 20 seconds", in milliseconds.
fn stated_delay(words: &str) -> Option<u64> {
    let (_, rest) = ["try again in ", "retry in ", "retry after "].iter().find_map(|lead| words.split_once(lead))?;
    let mut parts = rest.split_whitespace().map(|part| part.trim_end_matches(['.', ',']));
    let amount = parts.next()?;
    let unit = if amount.ends_with(|c: char| c.is_ascii_digit()) { parts.next()? } else { "" };
    let unit =
        if unit.starts_with("ms") || unit.starts_with("milli") { "ms" } else { unit.get(..1).unwrap_or_default() };
    crate::rate_limits::milliseconds(&format!("{amount}{unit}"))
}

impl ErrorKind {
    /// What an HTTP status means when the body says nothing more exact.
    pub fn from_status(status: u16) -> Self {
        match status {
            401 | 403 => ErrorKind::Auth,
            402 => ErrorKind::QuotaSpent,
            413 => ErrorKind::ContextOverflow,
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

#[cfg(test)]
mod tests {
    use super::ErrorKind::*;
    use super::*;

    #[test]
    fn a_rejection_is_told_by_its_words() {
        let cases = [
            ("litellm.ContextWindowExceededError: too much", ContextOverflow),
            ("The input token count (9) exceeds the maximum number of tokens allowed (8)", ContextOverflow),
            ("This model's maximum prompt length is 131072", ContextOverflow),
            ("Please reduce the length of the messages or completion", ContextOverflow),
            ("Unexpected role 'user' after role 'tool'", StaleReasoning),
            ("image input is not supported", StaleReasoning),
            ("messages.1.content.0: `thinking` blocks cannot be modified", StaleReasoning),
            ("thinking.type.adaptive is not supported for this model", BadRequest),
            ("The provided model identifier is invalid.", BadRequest),
        ];
        for (words, kind) in cases {
            assert_eq!(Error::new(BadRequest, words).read_closely().kind, kind, "{words}");
        }
    }

    #[test]
    fn a_wait_is_read_as_services_word_it() {
        let cases = [
            ("Please try again in 40s. Visit", Some(40_000)),
            ("try again in 1m2.5s", Some(62_500)),
            ("Please retry in 28ms.", Some(28)),
            ("Please retry after 2 seconds.", Some(2000)),
            ("Try again in 1 hour", Some(3_600_000)),
            ("try again in a while", None),
        ];
        for (words, delay) in cases {
            assert_eq!(Error::new(RateLimit, words).read_closely().retry_after_ms, delay, "{words}");
        }
    }
}
