//! OpenAI's Responses API, used without server-side storage.

mod decode;
pub(super) mod encode;

pub use encode::Reasoning;
use serde_json::Value;

use super::listing::Listing;
use crate::http::{Api, error_message};
use crate::stream::{self, Draft};
use crate::{Account, Error, ErrorKind, ListedModel, Reply, Request};

/// `reasoning` is for models that reason; the others reject it.
pub fn complete(request: &Request, reasoning: Option<Reasoning>) -> Result<Reply, Error> {
    Ok(send(&request.account, request, reasoning, None)?.reply)
}

/// The same at another account's address, and perhaps with a tool that the service runs itself.
pub fn send(
    account: &Account,
    request: &Request,
    reasoning: Option<Reasoning>,
    server_tool: Option<Value>,
) -> Result<Draft, Error> {
    // A ChatGPT plan keeps a conversation with its cache by this header, and not by the key in the body.
    let api = Api { headers: &[("session-id", &request.conversation_id)], ..api(account) };
    let response = api.post_history("/responses", encode::body(request, reasoning, server_tool)?)?;
    stream::read_draft(&response, decode::Events::default())
}

pub fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
    api(account).get("/models").map(Listing::models)
}

fn api(account: &Account) -> Api<'_> {
    Api { base_url: &account.base_url, headers: &[], classify }
}

/// OpenAI's errors, which other services imitate.
pub(super) fn classify(body: &Value) -> Option<ErrorKind> {
    if error_message(body)?.contains("without its required") {
        return Some(ErrorKind::StaleReasoning);
    }
    // This 429 means that one request is over the account's whole allowance for a minute.
    if error_message(body)?.starts_with("Request too large") {
        return Some(ErrorKind::QuotaSpent);
    }
    let places = ["/error/code", "/response/error/code", "/code", "/error/type", "/response/error/type"];
    places.iter().find_map(|place| match body.pointer(place)?.as_str()? {
        "insufficient_quota"
        | "credit_balance_exhausted"
        | "organization_spend_limit_exceeded"
        | "project_spend_limit_exceeded"
        | "usage_limit_reached"
        | "usage_not_included" => Some(ErrorKind::QuotaSpent),
        "rate_limit_exceeded" => Some(ErrorKind::RateLimit),
        "context_length_exceeded" => Some(ErrorKind::ContextOverflow),
        "invalid_api_key" | "subscription_sharing_invalid_user" | "subscription_sharing_user_not_eligible" => {
            Some(ErrorKind::Auth)
        }
        "invalid_encrypted_content" => Some(ErrorKind::StaleReasoning),
        "server_is_overloaded" | "slow_down" | "server_error" => Some(ErrorKind::Overloaded),
        "model_not_found"
        | "invalid_prompt"
        | "content_filter"
        | "subscription_sharing_unsupported_capability"
        | "subscription_sharing_route_not_supported" => Some(ErrorKind::BadRequest),
        // A rejected key has this type too, so over HTTP the status decides.
        "invalid_request_error" if body["type"] == "error" => Some(ErrorKind::BadRequest),
        code if code.ends_with("usage_limit_exceeded") => Some(ErrorKind::QuotaSpent),
        code if code.contains("image") => Some(ErrorKind::StaleReasoning),
        code if code.contains("policy") || code.contains("data_residency") => Some(ErrorKind::BadRequest),
        _ => None,
    })
}
