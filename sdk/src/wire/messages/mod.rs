//! Anthropic's Messages API.

mod decode;
pub(super) mod encode;

pub use encode::Thinking;
use serde_json::Value;

use super::listing::Listing;
use crate::http::{Api, Classify, error_message};
use crate::{Account, Error, ErrorKind, ListedModel, Reply, Request, stream};

/// `classify` is [`classify`], or a function that knows a service's further errors.
pub fn complete(request: &Request, thinking: Option<Thinking>, classify: Classify) -> Result<Reply, Error> {
    let response = api(&request.account, classify).post_history("/v1/messages", encode::body(request, thinking)?)?;
    stream::read_reply(&response, decode::Events::new(classify))
}

pub fn list_models(account: &Account, classify: Classify) -> Result<Vec<ListedModel>, Error> {
    api(account, classify).get("/v1/models?limit=1000").map(Listing::models)
}

fn api(account: &Account, classify: Classify) -> Api<'_> {
    let base_url = account.base_url.strip_suffix("/v1").unwrap_or(&account.base_url);
    Api { base_url, headers: &[("anthropic-version", "2023-06-01")], classify }
}

pub fn classify(body: &Value) -> Option<ErrorKind> {
    let message = error_message(body)?;
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let capped = body["error"]["details"]["error_code"] == "enforced_spend_limit_reached";
    if capped || says(&["credit balance is too low", "API usage limits"]) {
        return Some(ErrorKind::QuotaSpent);
    }
    if says(&["prompt is too long", "exceed context limit"]) {
        return Some(ErrorKind::ContextOverflow);
    }
    if says(&["bound to a different conversation", "Invalid `signature`", "Invalid `data` in `redacted_thinking`"]) {
        return Some(ErrorKind::StaleReasoning);
    }
    match body["error"]["type"].as_str()? {
        "authentication_error" | "permission_error" => Some(ErrorKind::Auth),
        "billing_error" => Some(ErrorKind::QuotaSpent),
        "rate_limit_error" => Some(ErrorKind::RateLimit),
        "request_too_large" => Some(ErrorKind::ContextOverflow),
        "invalid_request_error" | "not_found_error" => Some(ErrorKind::BadRequest),
        _ => None,
    }
}
