//! Chat Completions, with the quirks of the many servers that imitate it.

mod decode;
pub(super) mod encode;
mod inline_thinking;

use serde_json::Value;

use super::listing::Listing;
use super::responses;
use crate::http::{Api, error_message};
use crate::{Error, ErrorKind, ListedModel, Reply, Request, stream};

/// `options` is an object of further fields for the body. Those that are null are left out.
pub fn complete(api: &Api, request: &Request, options: Value) -> Result<Reply, Error> {
    let response = api.post_history("/chat/completions", encode::body(request, options)?)?;
    stream::read_reply(&response, decode::Chunks::new(api.classify))
}

pub fn list_models(api: &Api) -> Result<Vec<ListedModel>, Error> {
    api.get("/models").map(Listing::models)
}

/// The longest answer to ask for, unless that is left to the service.
pub fn max_tokens(request: &Request) -> Option<u32> {
    Some(request.model_info.max_output).filter(|&most| most > 0)
}

pub fn classify(body: &Value) -> Option<ErrorKind> {
    let message = error_message(body)?;
    let overflows = ["greater than the context length", "maximum context length", "exceeds the available context size"];
    if body["error"]["type"] == "exceed_context_size_error" || overflows.iter().any(|words| message.contains(words)) {
        return Some(ErrorKind::ContextOverflow);
    }
    // llama.cpp answers 500 until it is started with this flag.
    message.contains("--jinja").then_some(ErrorKind::BadRequest).or_else(|| responses::classify(body))
}
