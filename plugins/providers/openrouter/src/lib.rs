//! Many makers' models, through OpenRouter.

use context_sdk::http::Api;
use context_sdk::search::{Findings, Query, Searcher};
use context_sdk::wire::chat;
use context_sdk::{
    Account, Allowance, Error, ErrorKind, ListedModel, ModelInfo, Provider, Reply, Request, Value, json,
};

struct OpenRouter;

context_sdk::export_provider!(OpenRouter);
context_sdk::export_searcher!(OpenRouter);

/// Both are in tokens.
const SHORTEST_USEFUL_ANSWER: u32 = 1024;
const SEARCH_ANSWER_TOKENS: u32 = 8000;

impl Provider for OpenRouter {
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        chat::list_models(&api(account))
    }

    /// For a model that the listing lacks.
    fn describe_model(_: &Account, _: &str) -> Result<ModelInfo, Error> {
        Ok(ModelInfo { context_window: 128_000, max_output: 0, accepts_images: true })
    }

    fn verify(account: &Account) -> Result<(), Error> {
        Self::quota(account).map(drop)
    }

    /// The limit is the key's own cap. The account's balance needs a management key.
    fn quota(account: &Account) -> Result<Vec<Allowance>, Error> {
        let key = api(account).get::<Value>("/key")?["data"].take();
        let (used, detail) = match (key["limit"].as_f64(), key["limit_remaining"].as_f64()) {
            (Some(limit), Some(left)) => {
                let period =
                    key["limit_reset"].as_str().map(|period| format!(", renewed {period}")).unwrap_or_default();
                (
                    Some(if limit > 0.0 { 1.0 - left / limit } else { 1.0 }),
                    format!("${left:.2} left of ${limit:.2}{period}"),
                )
            }
            _ => (None, format!("${:.2} spent; the key has no cap", key["usage"].as_f64().unwrap_or_default())),
        };
        Ok(vec![Allowance { name: "credit".into(), used, detail, renewal: None }])
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        // An alias or a router may lead to Claude, which caches only when asked to.
        let may_be_claude =
            ["anthropic/", "~anthropic/", "openrouter/"].iter().any(|start| request.model.starts_with(start));
        let mut options = json!({
            "max_tokens": chat::max_tokens(request),
            "reasoning": request.effort.as_ref().map(|effort| json!({ "effort": effort })),
            // Keeps a conversation with one host, whose cache it then hits.
            "session_id": request.conversation_id,
            "cache_control": may_be_claude.then(|| json!({ "type": "ephemeral" })),
        });
        let api = api(&request.account);
        let result = chat::complete(&api, request, options.clone()).or_else(|error| {
            options["max_tokens"] = affordable_tokens(&error).ok_or(error)?.into();
            chat::complete(&api, request, options)
        });
        result.map_err(|error| match error.kind {
            // With a delay, credit is only held by requests in flight.
            ErrorKind::QuotaSpent if error.retry_after_ms.is_some() => Error { kind: ErrorKind::RateLimit, ..error },
            _ => error,
        })
    }
}

impl Searcher for OpenRouter {
    fn search(query: &Query) -> Result<Findings, Error> {
        let mut tool = json!({ "type": "openrouter:web_search" });
        if !query.allowed_domains.is_empty() {
            tool["parameters"] = json!({ "allowed_domains": query.allowed_domains });
        }
        let options = json!({ "tools": [tool], "max_tokens": SEARCH_ANSWER_TOKENS });
        chat::send(&api(&query.account), &query.as_request(), options).map(Findings::answered)
    }
}

/// The service checks the credit against the longest answer that the model could give, and says what it would allow.
fn affordable_tokens(error: &Error) -> Option<u32> {
    let (_, rest) = error.message.split_once("can only afford ")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok().filter(|&tokens| tokens >= SHORTEST_USEFUL_ANSWER)
}

fn api(account: &Account) -> Api<'_> {
    Api { base_url: &account.base_url, headers: &[("x-openrouter-title", "Context Code")], classify }
}

/// A 403 is not about the key: it is moderation, or the key's own cap.
fn classify(body: &Value) -> Option<ErrorKind> {
    let is_capped = body["error"]["message"].as_str().is_some_and(|message| message.contains("limit exceeded"));
    let forbidden = if is_capped { ErrorKind::QuotaSpent } else { ErrorKind::BadRequest };
    chat::classify(body).or((body["error"]["code"] == 403).then_some(forbidden))
}
