//! Google's Gemini models.

use context_sdk::models::gemini;
use context_sdk::search::{Findings, Query, Searcher};
use context_sdk::wire::gemini as wire;
use context_sdk::{Account, Error, ListedModel, ModelInfo, Provider, Reply, Request};

struct Gemini;

context_sdk::export_provider!(Gemini);
context_sdk::export_searcher!(Gemini);

const MODELS: &str = include_str!("../models.tsv");

impl Provider for Gemini {
    /// The listing has the oldest first, and includes models for speech and images.
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        let mut models = wire::list_models(&wire::api(&base_url(account)))?;
        models.retain(|model| !["tts", "image", "audio", "robotics"].iter().any(|word| model.id.contains(word)));
        models.reverse();
        Ok(models)
    }

    fn describe_model(_: &Account, model: &str) -> Result<ModelInfo, Error> {
        Ok(gemini::describe(MODELS, model))
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        gemini::complete(&wire::api(&base_url(&request.account)), request, MODELS)
    }
}

impl Searcher for Gemini {
    fn search(query: &Query) -> Result<Findings, Error> {
        gemini::search(&wire::api(&base_url(&query.account)), query, MODELS)
    }
}

/// Google's own tools take an address without the version.
fn base_url(account: &Account) -> String {
    let has_version = account.base_url.rsplit('/').next().is_some_and(|last| last.starts_with("v1"));
    if has_version { account.base_url.clone() } else { format!("{}/v1beta", account.base_url) }
}
