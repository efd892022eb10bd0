//! Gemini, at Google AI or Vertex AI.

use crate::http::Api;
use crate::search::{Findings, Query};
use crate::wire::gemini::{self, Options};
use crate::{Error, ModelInfo, Reply, Request, Value, catalogue, json};

/// In dollars. Gemini 2 charges by the request, and later models by the search.
const REQUEST_FEE: f64 = 0.035;
const SEARCH_FEE: f64 = 0.014;

/// `None` for a name without a version, which stands for a recent model.
fn major_version(model: &str) -> Option<u8> {
    model.strip_prefix("gemini-")?.split(['-', '.']).next()?.parse().ok()
}

pub fn describe(catalogue: &str, model: &str) -> ModelInfo {
    let unknown = ModelInfo { context_window: 128_000, max_output: 8192, accepts_images: true };
    catalogue::limits(catalogue, model).unwrap_or(unknown)
}

/// Gemini 2 takes a budget of tokens, and later models a level.
fn thinking(model: &str, effort: Option<&str>) -> Value {
    match effort {
        None => json!({ "includeThoughts": true }),
        Some(effort) if major_version(model) == Some(2) => {
            let budgets = [("minimal", 512), ("low", 2048), ("medium", 8192)];
            let budget = budgets.iter().find(|(name, _)| *name == effort).map_or(24_576, |(_, budget)| *budget);
            json!({ "includeThoughts": true, "thinkingBudget": budget })
        }
        Some(effort) => json!({ "includeThoughts": true, "thinkingLevel": effort.to_ascii_uppercase() }),
    }
}

/// `api` leads to where `/models` is.
pub fn complete(api: &Api, request: &Request, catalogue: &str) -> Result<Reply, Error> {
    let mut options = Options {
        thinking: Some(thinking(&request.model, request.effort.as_deref())),
        needs_signatures: major_version(&request.model).is_none_or(|major| major >= 3),
        server_tool: None,
    };
    let reply = loop {
        match gemini::send(api, request, &options) {
            Err(error) if options.thinking.is_some() && error.rejects("hinking") => options.thinking = None,
            result => break result?.reply,
        }
    };
    Ok(catalogue::priced(catalogue, &request.model, reply))
}

pub fn search(api: &Api, query: &Query, catalogue: &str) -> Result<Findings, Error> {
    let options = Options { server_tool: Some(json!({ "googleSearch": {} })), ..Options::default() };
    let draft = gemini::send(api, &query.as_request(), &options)?;
    let fees = match major_version(&query.model) {
        Some(2) => f64::from(draft.searches.min(1)) * REQUEST_FEE,
        _ => f64::from(draft.searches) * SEARCH_FEE,
    };
    Ok(Findings::priced(draft, catalogue, &query.model, fees))
}
