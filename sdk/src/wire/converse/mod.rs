//! Bedrock's Converse API, which serves the models of all its makers.

mod decode;
pub(super) mod encode;

use serde_json::Value;

use crate::event_stream::EventStream;
use crate::http::{Api, error_message, path_segment};
use crate::{Error, ErrorKind, Reply, Request, stream};

pub fn complete(request: &Request) -> Result<Reply, Error> {
    let api = Api { base_url: &request.account.base_url, headers: &[], classify };
    let path = format!("/model/{}/converse-stream", path_segment(&request.model));
    let response = api.post_history(&path, encode::body(request)?)?;
    Ok(stream::read_framed(&response, decode::Events::default(), EventStream::default())?.reply)
}

/// Bedrock's own errors, on any of its routes. In a stream they have a type and no status.
pub fn classify(body: &Value) -> Option<ErrorKind> {
    if error_message(body)?.contains("tokens per day") {
        return Some(ErrorKind::QuotaSpent);
    }
    match body["error"]["type"].as_str() {
        Some("throttlingException") => Some(ErrorKind::RateLimit),
        Some("validationException") => Some(ErrorKind::BadRequest),
        _ => super::messages::classify(body),
    }
}
