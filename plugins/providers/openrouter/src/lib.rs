//! Many makers' models, through OpenRouter.

use context_sdk::http::Api;
use context_sdk::wire::chat;
use context_sdk::{
    Account, Allowance, Error, ErrorKind, ListedModel, ModelInfo, Provider, Reply, Request, Value, json,
};

struct OpenRouter;

context_sdk::export_provider!(OpenRouter);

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
        let options = json!({
            "max_tokens": chat::max_tokens(request),
            "reasoning": request.effort.as_ref().map(|effort| json!({ "effort": effort })),
            // Keeps a conversation with one host, whose cache it then hits.
            "session_id": request.conversation_id,
            "cache_control": request.model.starts_with("anthropic/").then(|| json!({ "type": "ephemeral" })),
        });
        chat::complete(&api(&request.account), request, options).map_err(|error| match error.kind {
            // With a delay, credit is only held by requests in flight.
            ErrorKind::QuotaSpent if error.retry_after_ms.is_some() => Error { kind: ErrorKind::RateLimit, ..error },
            _ => error,
        })
    }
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
