//! A provider that speaks Chat Completions. `context_sdk::wire` has the other formats.

use context_sdk::http::Api;
use context_sdk::wire::chat;
use context_sdk::{Account, Error, ListedModel, ModelInfo, Provider, Reply, Request, json};

struct Service;

context_sdk::export_provider!(Service);

impl Provider for Service {
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        chat::list_models(&api(account))
    }

    fn describe_model(_: &Account, _model: &str) -> Result<ModelInfo, Error> {
        Ok(ModelInfo { context_window: 128_000, max_output: 8192, accepts_images: false })
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        let options = json!({ "max_tokens": chat::max_tokens(request), "stream_options": { "include_usage": true } });
        chat::complete(&api(&request.account), request, options)
    }
}

fn api(account: &Account) -> Api<'_> {
    Api { base_url: &account.base_url, headers: &[], classify: chat::classify }
}
