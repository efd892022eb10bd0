//! Anthropic's Messages API.

mod decode;
pub(super) mod encode;

pub use encode::Thinking;
use serde_json::Value;

use super::listing::Listing;
use crate::event_stream::EventStream;
use crate::http::{Api, Classify, Response, error_message, path_segment};
use crate::stream::{self, Draft};
use crate::{Account, Error, ErrorKind, ListedModel, Reply, Request};

/// Where a request goes, and how that service wants it wrapped.
pub struct Route<'a> {
    api: Api<'a>,
    path: String,
    envelope: Envelope,
    /// Only Bedrock's route has this, so that no other plugin carries the code for its frames.
    read: fn(&Response, decode::Events) -> Result<Draft, Error>,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::wire) enum Envelope {
    Anthropic,
    /// Another service that imitates Anthropic's.
    Compatible,
    Vertex,
    Bedrock,
}

#[derive(Default)]
pub struct Options<'a> {
    pub thinking: Option<Thinking>,
    pub effort: Option<&'a str>,
    /// A tool that the service runs itself.
    pub server_tool: Option<Value>,
}

impl<'a> Route<'a> {
    pub fn anthropic(account: &'a Account) -> Self {
        // A gateway may reject what only Anthropic has.
        let is_own = account.origin() == "https://api.anthropic.com";
        let envelope = if is_own { Envelope::Anthropic } else { Envelope::Compatible };
        Route { api: api(account, classify), path: "/v1/messages".into(), envelope, read: stream::read_draft }
    }

    /// `base_url` ends with the project's location.
    pub fn vertex(base_url: &'a str, model: &str) -> Self {
        let path = format!("/publishers/anthropic/models/{}:streamRawPredict", path_segment(model));
        Route {
            api: Api { base_url, headers: &[], classify },
            path,
            envelope: Envelope::Vertex,
            read: stream::read_draft,
        }
    }

    pub fn bedrock(base_url: &'a str, model: &str) -> Self {
        Route {
            api: Api { base_url, headers: &[], classify: super::converse::classify },
            path: format!("/model/{}/invoke-with-response-stream", path_segment(model)),
            envelope: Envelope::Bedrock,
            read: |response, decoder| stream::read_framed(response, decoder, EventStream::default()),
        }
    }
}

pub fn send(route: &Route, request: &Request, options: &Options) -> Result<Draft, Error> {
    let response = route.api.post_history(&route.path, encode::body(request, options, route.envelope)?)?;
    (route.read)(&response, decode::Events::new(route.api.classify))
}

/// For a service that imitates Anthropic's. `classify` is [`classify`], or a function that knows its further errors.
pub fn complete(request: &Request, thinking: Option<Thinking>, classify: Classify) -> Result<Reply, Error> {
    let route = Route { api: api(&request.account, classify), ..Route::anthropic(&request.account) };
    Ok(send(&route, request, &Options { thinking, effort: request.effort.as_deref(), server_tool: None })?.reply)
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
    if says(&["bound to a different conversation", "cannot be modified", "Invalid `data` in `redacted_thinking`"]) {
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
