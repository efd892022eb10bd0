//! JSON over HTTP, through the host's gate.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use crate::bindings::context::plugin::http::{Body, Failure, Method, Request, Response, send};
pub use crate::bindings::context::plugin::incremental::{self, Splice};
use crate::wire::HistoryBody;
use crate::{Error, ErrorKind};

/// Reads a service's error body. Gives the kind, if the body says more than the status does.
pub type Classify = fn(body: &Value) -> Option<ErrorKind>;

/// One service's endpoint and conventions.
pub struct Api<'a> {
    pub base_url: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub classify: Classify,
}

impl Api<'_> {
    /// Fetches and parses a JSON document.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        read_json(&self.send(Method::Get, path, Vec::new())?)
    }

    /// Posts JSON, and gives the response if it is a success.
    pub fn post(&self, path: &str, body: &impl Serialize) -> Result<Response, Error> {
        self.send(Method::Post, path, serde_json::to_vec(body)?)
    }

    /// Posts a body that holds a conversation's messages. The host adds those that it has left out of the request.
    pub(crate) fn post_history(&self, path: &str, body: HistoryBody) -> Result<Response, Error> {
        self.successful(incremental::send(&self.request(Method::Post, path, body.bytes), body.splice)?)
    }

    fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Response, Error> {
        self.successful(send(&self.request(method, path, body))?)
    }

    fn request(&self, method: Method, path: &str, body: Vec<u8>) -> Request {
        let content_type = (method == Method::Post).then_some(&("content-type", "application/json"));
        let headers = self.headers.iter().chain(content_type).map(|&(name, value)| (name.into(), value.into()));
        Request { method, url: format!("{}{path}", self.base_url), headers: headers.collect(), body }
    }

    fn successful(&self, response: Response) -> Result<Response, Error> {
        if (200..300).contains(&response.status) { Ok(response) } else { Err(self.error_from(&response)) }
    }

    fn error_from(&self, response: &Response) -> Error {
        let bytes = read_all(&response.body).unwrap_or_default();
        let body = error_body(&bytes);
        let mut kind = (self.classify)(&body).unwrap_or(ErrorKind::from_status(response.status));
        match (response.header("x-should-retry"), kind) {
            (Some("true"), ErrorKind::BadRequest) => kind = ErrorKind::Overloaded,
            (Some("false"), ErrorKind::Overloaded) => kind = ErrorKind::BadRequest,
            (Some("false"), ErrorKind::RateLimit) => kind = ErrorKind::QuotaSpent,
            _ => {}
        }
        let words = match error_message(&body) {
            Some(message) => message.to_owned(),
            // A proxy or a wrong address answers with a page, whose markup would tell the user nothing.
            None if response.header("content-type").is_some_and(|kind| kind.starts_with("text/html")) => {
                "the server sent a web page".into()
            }
            None => String::from_utf8_lossy(&bytes).trim().chars().take(300).collect(),
        };
        let message = format!("{words} (HTTP {})", response.status).trim_start().to_owned();
        let error = Error { kind, message, retry_after_ms: response.retry_after_ms };
        // A missing model's name may have any word in it.
        if response.status == 404 && !words.contains("image input") { error } else { error.read_closely() }
    }
}

impl Failure {
    pub fn words(&self) -> &str {
        let (Failure::Refused(words) | Failure::Broken(words) | Failure::Silent(words)) = self;
        words
    }
}

impl Response {
    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }
}

/// The error in an event that arrived after a successful status. An unknown one is worth a retry.
pub fn error_in_stream(event: &[u8], classify: Classify) -> Error {
    let body = error_body(event);
    let message = error_message(&body).unwrap_or("the service reported an error and gave no reason");
    let status = body["error"]["code"].as_u64().filter(|code| (400..600).contains(code));
    let by_status = status.map(|status| ErrorKind::from_status(status as u16));
    Error::new(classify(&body).or(by_status).unwrap_or(ErrorKind::Overloaded), message).read_closely()
}

/// Google puts its error in a list.
fn error_body(bytes: &[u8]) -> Value {
    match serde_json::from_slice(bytes).unwrap_or_default() {
        Value::Array(errors) => errors.into_iter().next().unwrap_or_default(),
        body => body,
    }
}

/// A name as one segment of a path.
pub fn path_segment(name: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~@".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    name.bytes().map(escape).collect()
}

/// The words of an error body, in any of the envelopes that services use.
pub fn error_message(body: &Value) -> Option<&str> {
    // A router's own message is vague, and it quotes the one from upstream.
    let places = [
        "/error/metadata/raw",
        "/error/message",
        "/response/error/message",
        "/error",
        "/message",
        "/Message",
        "/detail",
        "/base_resp/status_msg",
    ];
    places.iter().find_map(|place| body.pointer(place)?.as_str())
}

/// Reads a whole body as one JSON document.
pub fn read_json<T: DeserializeOwned>(response: &Response) -> Result<T, Error> {
    Ok(serde_json::from_slice(&read_all(&response.body)?)?)
}

fn read_all(body: &Body) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = body.read()? {
        bytes.extend(chunk);
    }
    Ok(bytes)
}
