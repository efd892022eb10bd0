//! Models hosted by Ollama.

use context_sdk::http::read_json;
use context_sdk::search::{Findings, Query, Searcher};
use context_sdk::wire::ollama;
use context_sdk::{Account, Error, ErrorKind, ListedModel, ModelInfo, Provider, Reply, Request, Value, json};

struct OllamaCloud;

context_sdk::export_provider!(OllamaCloud);
context_sdk::export_searcher!(OllamaCloud);

impl Provider for OllamaCloud {
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        Ok(ollama::list_models(account)?.into_iter().map(|model| ListedModel::named(model.name)).collect())
    }

    fn describe_model(account: &Account, model: &str) -> Result<ModelInfo, Error> {
        let details = match ollama::show(account, model) {
            // If the model is missing, the chat route says so.
            Err(error) if error.kind == ErrorKind::BadRequest => ollama::Details::default(),
            result => result?,
        };
        let context_window = details.context_length().unwrap_or(128_000);
        let accepts_images = details.can("vision") != Some(false);
        Ok(ModelInfo { context_window, max_output: 16_384, accepts_images })
    }

    fn verify(account: &Account) -> Result<(), Error> {
        ollama::api(account).post("/api/me", &json!({})).map(drop)
    }

    /// The service always gives a model its full window.
    fn complete(request: &Request) -> Result<Reply, Error> {
        ollama::complete(request, request.model_info.context_window)
    }
}

impl Searcher for OllamaCloud {
    fn search(query: &Query) -> Result<Findings, Error> {
        let body = json!({ "query": query.text, "max_results": 10 });
        let answer: Value = read_json(&ollama::api(&query.account).post("/api/web_search", &body)?)?;
        Ok(Findings::listed(&answer["results"], Some(0.0)))
    }
}
