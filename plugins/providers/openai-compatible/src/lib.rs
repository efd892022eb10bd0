//! llama.cpp, vLLM, LM Studio, or any Chat Completions server.

use context_sdk::http::Api;
use context_sdk::wire::chat;
use context_sdk::{Account, Error, ListedModel, ModelInfo, Provider, Reply, Request, Value, json};

struct Compatible;

context_sdk::export_provider!(Compatible);

impl Provider for Compatible {
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        let mut models = chat::list_models(&api(&base_url(account)))?;
        models.retain(|model| !model.id.contains("embed"));
        Ok(models)
    }

    /// For a server whose listing gives no window. With no limit on the answer, it gets the room that is left.
    fn describe_model(_: &Account, _: &str) -> Result<ModelInfo, Error> {
        Ok(ModelInfo { context_window: 32_768, max_output: 0, accepts_images: true })
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        let base_url = base_url(&request.account);
        let mut options = json!({
            "max_tokens": chat::max_tokens(request),
            "reasoning_effort": request.effort,
            "stream_options": { "include_usage": true },
        });
        loop {
            match chat::complete(&api(&base_url), request, options.clone()) {
                Err(error) if error.rejects("max_completion_tokens") && !options["max_tokens"].is_null() => {
                    options["max_completion_tokens"] = options["max_tokens"].take();
                }
                Err(error) if error.rejects("stream_options") && !options["stream_options"].is_null() => {
                    options["stream_options"] = Value::Null;
                }
                result => return result,
            }
        }
    }
}

/// People give a bare address, or paste the whole route.
fn base_url(account: &Account) -> String {
    match account.base_url.trim_end_matches("/chat/completions") {
        _ if account.base_url == account.origin() => format!("{}/v1", account.base_url),
        given => given.into(),
    }
}

fn api(base_url: &str) -> Api<'_> {
    Api { base_url, headers: &[], classify: chat::classify }
}
