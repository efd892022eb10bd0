//! Claude, at Anthropic, Vertex AI or Bedrock.

use crate::search::{Findings, Query};
use crate::wire::messages::{self, Options, Route, Thinking};
use crate::{Error, ModelInfo, Reply, Request, catalogue, json};

/// The least that the service accepts as a thinking budget, and the most that we give.
const MIN_BUDGET: u32 = 1024;
const MAX_BUDGET: u32 = 16_000;
const MOST_SEARCHES: u32 = 5;
/// In dollars.
const SEARCH_FEE: f64 = 0.01;

/// Anthropic's name for a model such as `us.anthropic.claude-haiku-4-5-20251001-v1:0` or `claude-haiku-4-5@20251001`.
pub fn own_name(model: &str) -> Option<&str> {
    let name = model[model.find("claude-")?..].split('@').next()?;
    Some(
        name.rsplit_once("-v")
            .filter(|(_, revision)| revision.starts_with(char::is_numeric))
            .map_or(name, |(name, _)| name),
    )
}

/// The version in a name such as `claude-sonnet-4-6` or `claude-3-5-haiku-20241022`.
fn generation(model: &str) -> Option<(u8, u8)> {
    let mut numbers = own_name(model)?.split(['-', '.']).filter_map(|part| part.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}

/// Does not ask the service, as that would put a round trip before the first request.
pub fn describe(catalogue: &str, model: &str) -> ModelInfo {
    let max_output = match generation(model) {
        Some(generation) if generation < (3, 5) => 4096,
        Some(generation) if generation < (3, 7) => 8192,
        _ => 32_000,
    };
    let known = own_name(model).and_then(|name| catalogue::limits(catalogue, name));
    known.unwrap_or(ModelInfo { context_window: 200_000, max_output, accepts_images: true })
}

pub fn complete(route: &Route, request: &Request, catalogue: &str) -> Result<Reply, Error> {
    let generation = generation(&request.model);
    let budget_tokens = (request.model_info.max_output / 2).min(MAX_BUDGET);
    let thinking = match generation {
        Some(generation) if generation >= (4, 6) => Some(Thinking::Adaptive { display: Some("summarized") }),
        Some(generation) if generation >= (3, 7) && budget_tokens >= MIN_BUDGET => {
            Some(Thinking::Enabled { budget_tokens })
        }
        _ => None,
    };
    let effort = match (request.effort.as_deref(), generation) {
        (Some("xhigh"), Some((4, 6))) => Some("high"),
        (effort, _) => effort,
    };
    let mut options = Options { thinking, effort, ..Options::default() };
    let reply = loop {
        // The name may have misled us. Every model accepts its own defaults.
        match messages::send(route, request, &options) {
            Err(error) if options.effort.is_some() && error.rejects("effort") => options.effort = None,
            Err(error) if options.thinking.is_some() && error.rejects("thinking") => options.thinking = None,
            result => break result?.reply,
        }
    };
    Ok(catalogue::priced(catalogue, own_name(&request.model).unwrap_or_default(), reply))
}

pub fn search(route: &Route, query: &Query, catalogue: &str) -> Result<Findings, Error> {
    let mut tool = json!({ "type": "web_search_20250305", "name": "web_search", "max_uses": MOST_SEARCHES });
    // The service takes one of the lists, and not both.
    if !query.allowed_domains.is_empty() {
        tool["allowed_domains"] = json!(query.allowed_domains);
    } else if !query.blocked_domains.is_empty() {
        tool["blocked_domains"] = json!(query.blocked_domains);
    }
    let draft = messages::send(route, &query.as_request(), &Options { server_tool: Some(tool), ..Options::default() })?;
    let fees = f64::from(draft.searches) * SEARCH_FEE;
    Ok(Findings::priced(draft, catalogue, own_name(&query.model).unwrap_or_default(), fees))
}
