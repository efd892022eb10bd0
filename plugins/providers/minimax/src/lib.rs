//! MiniMax's models.

use context_sdk::http::{Api, error_message};
use context_sdk::wire::messages::{self, Thinking};
use context_sdk::{
    Account, Allowance, Error, ErrorKind, ListedModel, ModelInfo, Provider, Renewal, Reply, Request, Value, catalogue,
};

struct MiniMax;

context_sdk::export_provider!(MiniMax);

const MODELS: &str = include_str!("../models.tsv");

impl Provider for MiniMax {
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        catalogue::or_shipped(messages::list_models(account, classify), MODELS)
    }

    fn describe_model(_: &Account, model: &str) -> Result<ModelInfo, Error> {
        Ok(catalogue::describe(MODELS, model))
    }

    fn quota(account: &Account) -> Result<Vec<Allowance>, Error> {
        let answer: Value = Api { base_url: account.origin(), headers: &[], classify }.get("/v1/token_plan/remains")?;
        if answer["base_resp"]["status_code"].as_u64().is_some_and(|code| code != 0) {
            let kind = classify(&answer).unwrap_or(ErrorKind::BadRequest);
            return Err(Error::new(kind, error_message(&answer).unwrap_or("no quota was reported")));
        }
        let models = answer["model_remains"].as_array().into_iter().flatten();
        let windows = [("current_interval", "", "end_time"), ("current_weekly", ", weekly", "weekly_end_time")];
        // The counts beside this share are left alone: they mean "used" in some versions and "left" in others.
        let allowance = |model: &Value, (window, label, end): (&str, &str, &str)| {
            Some(Allowance {
                name: format!("{}{label}", model["model_name"].as_str()?),
                used: Some(1.0 - model[format!("{window}_remaining_percent")].as_f64()? / 100.0),
                detail: String::new(),
                renewal: model[end].as_u64().map(Renewal::UnixMs),
            })
        };
        Ok(models.flat_map(|model| windows.map(|window| allowance(model, window))).flatten().collect())
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        // M2 always thinks. Later models do so only when asked.
        let is_m2 = request.model.starts_with("MiniMax-M2");
        let thinking = (!is_m2).then_some(Thinking::Adaptive { display: None });
        Ok(catalogue::priced(MODELS, &request.model, messages::complete(request, thinking, classify)?))
    }
}

/// On this route the service's own code ends the message, as in "usage limit exceeded (2056)".
fn classify(body: &Value) -> Option<ErrorKind> {
    let message = error_message(body)?;
    let in_message = || message.strip_suffix(')')?.rsplit_once('(')?.1.parse().ok();
    match body["base_resp"]["status_code"].as_u64().or_else(in_message) {
        _ if message.contains("context window exceeds limit") => Some(ErrorKind::ContextOverflow),
        Some(1000 | 1001) => Some(ErrorKind::Overloaded),
        Some(1002) => Some(ErrorKind::RateLimit),
        Some(1004) => Some(ErrorKind::Auth),
        Some(1008 | 1028 | 1030 | 2056 | 2061) => Some(ErrorKind::QuotaSpent),
        _ => messages::classify(body),
    }
}
