//! Chat Completions, with the quirks of the many servers that imitate it.

mod decode;
pub(super) mod encode;
mod inline_thinking;
mod quirks;

use serde_json::{Value, json};

use super::listing::Listing;
use super::responses;
use crate::http::{Api, error_message};
use crate::stream::{self, Draft};
use crate::{Error, ErrorKind, ListedModel, Reply, Request};

/// `options` is an object of further fields for the body. Those that are null are left out.
pub fn complete(api: &Api, request: &Request, options: Value) -> Result<Reply, Error> {
    Ok(send(api, request, options)?.reply)
}

/// The same, with what a search has found.
pub fn send(api: &Api, request: &Request, options: Value) -> Result<Draft, Error> {
    let response = api.post_history("/chat/completions", encode::body(request, options)?)?;
    stream::read_draft(&response, decode::Chunks::new(api.classify))
}

/// Asks with the usual options, and again without any that the server rejects.
pub fn complete_adaptively(api: &Api, request: &Request) -> Result<Reply, Error> {
    let mut options = json!({
        "max_tokens": max_tokens(request),
        "reasoning_effort": request.effort,
        "stream_options": { "include_usage": true },
    });
    loop {
        match complete(api, request, options.clone()) {
            Err(error) if error.rejects("max_completion_tokens") && !options["max_tokens"].is_null() => {
                options["max_completion_tokens"] = options["max_tokens"].take();
            }
            Err(error) if error.rejects("stream_options") && !options["stream_options"].is_null() => {
                options["stream_options"] = Value::Null;
            }
            result => return result,
        }
    }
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
    if body["error"]["type"] == "exceed_context_size_error" {
        return Some(ErrorKind::ContextOverflow);
    }
    // llama.cpp answers 500 until it is started with this flag.
    message
        .contains("--jinja")
        .then_some(ErrorKind::BadRequest)
        .or_else(|| responses::classify(body))
        .or_else(|| super::gemini::classify(body))
}
