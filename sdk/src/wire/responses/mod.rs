//! OpenAI's Responses API, used without server-side storage.

mod decode;
mod encode;

pub use encode::Reasoning;
use serde_json::Value;

use super::Listing;
use crate::http::{Api, error_message};
use crate::{Error, ErrorKind, Reply, Request, stream};

/// `reasoning` is for models that reason; the others reject it.
pub fn complete(request: &Request, reasoning: Option<Reasoning>) -> Result<Reply, Error> {
    let body = api(&request.base_url).post("/responses", &encode::body(request, reasoning)?)?;
    stream::read_reply(&body, decode::Events::default())
}

pub fn list_models(base_url: &str) -> Result<Vec<String>, Error> {
    api(base_url).get("/models").map(Listing::ids)
}

fn api(base_url: &str) -> Api<'_> {
    Api { base_url, headers: &[], classify }
}

fn classify(body: &Value) -> Option<ErrorKind> {
    if error_message(body)?.contains("without its required") {
        return Some(ErrorKind::StaleReasoning);
    }
    // This 429 means that one request is over the account's whole allowance for a minute.
    if error_message(body)?.starts_with("Request too large") {
        return Some(ErrorKind::QuotaSpent);
    }
    let places = ["/error/code", "/response/error/code", "/code", "/error/type"];
    places.iter().find_map(|place| match body.pointer(place)?.as_str()? {
        "insufficient_quota"
        | "credit_balance_exhausted"
        | "organization_spend_limit_exceeded"
        | "project_spend_limit_exceeded"
        | "organization_usage_limit_exceeded"
        | "usage_limit_reached"
        | "usage_not_included" => Some(ErrorKind::QuotaSpent),
        "rate_limit_exceeded" => Some(ErrorKind::RateLimit),
        "context_length_exceeded" => Some(ErrorKind::ContextOverflow),
        "invalid_api_key" => Some(ErrorKind::Auth),
        "invalid_encrypted_content" => Some(ErrorKind::StaleReasoning),
        "server_is_overloaded" | "slow_down" | "server_error" => Some(ErrorKind::Overloaded),
        "model_not_found" | "invalid_prompt" | "invalid_image" => Some(ErrorKind::BadRequest),
        // A rejected key has this type too, so over HTTP the status decides.
        "invalid_request_error" if body["type"] == "error" => Some(ErrorKind::BadRequest),
        _ => None,
    })
}
