//! Gemini and Claude, on Google Cloud's Vertex AI.

use context_sdk::models::{claude, gemini};
use context_sdk::search::{Findings, Query, Searcher};
use context_sdk::wire::gemini::api;
use context_sdk::wire::messages::Route;
use context_sdk::{Account, Error, ErrorKind, ListedModel, ModelInfo, Provider, Reply, Request, catalogue};

struct Vertex;

context_sdk::export_provider!(Vertex);
context_sdk::export_searcher!(Vertex);

const CLAUDE_MODELS: &str = include_str!("../../claude/models.tsv");
const GEMINI_MODELS: &str = include_str!("../../gemini/models.tsv");

impl Provider for Vertex {
    /// The service cannot say which models a project has enabled.
    fn list_models(_: &Account) -> Result<Vec<ListedModel>, Error> {
        Ok(catalogue::ids(GEMINI_MODELS).chain(catalogue::ids(CLAUDE_MODELS)).map(ListedModel::named).collect())
    }

    fn describe_model(_: &Account, model: &str) -> Result<ModelInfo, Error> {
        Ok(if is_claude(model) {
            claude::describe(CLAUDE_MODELS, model)
        } else {
            gemini::describe(GEMINI_MODELS, model)
        })
    }

    fn verify(_: &Account) -> Result<(), Error> {
        Err(Error::new(ErrorKind::BadRequest, "Vertex AI has no free request to try it with"))
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        if is_claude(&request.model) {
            claude::complete(&Route::vertex(&request.account.base_url, &request.model), request, CLAUDE_MODELS)
        } else {
            gemini::complete(&api(&googles_models(&request.account)), request, GEMINI_MODELS)
        }
    }
}

impl Searcher for Vertex {
    fn search(query: &Query) -> Result<Findings, Error> {
        if is_claude(&query.model) {
            claude::search(&Route::vertex(&query.account.base_url, &query.model), query, CLAUDE_MODELS)
        } else {
            gemini::search(&api(&googles_models(&query.account)), query, GEMINI_MODELS)
        }
    }
}

fn is_claude(model: &str) -> bool {
    claude::own_name(model).is_some()
}

fn googles_models(account: &Account) -> String {
    format!("{}/publishers/google", account.base_url)
}
