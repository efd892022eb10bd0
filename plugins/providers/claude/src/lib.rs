//! Anthropic's Claude models.

use context_sdk::models::claude;
use context_sdk::search::{Findings, Query, Searcher};
use context_sdk::wire::messages::{self, Route};
use context_sdk::{Account, Error, ErrorKind, ListedModel, ModelInfo, Provider, Reply, Request};

struct Claude;

context_sdk::export_provider!(Claude);
context_sdk::export_searcher!(Claude);

const MODELS: &str = include_str!("../models.tsv");

impl Provider for Claude {
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        messages::list_models(account, messages::classify).map_err(with_advice)
    }

    fn describe_model(_: &Account, model: &str) -> Result<ModelInfo, Error> {
        Ok(claude::describe(MODELS, model))
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        claude::complete(&Route::anthropic(&request.account), request, MODELS).map_err(with_advice)
    }
}

impl Searcher for Claude {
    fn search(query: &Query) -> Result<Findings, Error> {
        claude::search(&Route::anthropic(&query.account), query, MODELS)
    }
}

/// The service tells the user to send a header, which they cannot do by themselves.
fn with_advice(error: Error) -> Error {
    if !error.rejects("anthropic-workspace-id") {
        return error;
    }
    let advice = "Set ANTHROPIC_WORKSPACE_ID to your workspace's id, or make a key that is scoped to a workspace";
    Error { kind: ErrorKind::Auth, ..error.advising(advice) }
}
