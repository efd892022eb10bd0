//! llama.cpp, vLLM, LM Studio, or any Chat Completions server.

use context_sdk::http::Api;
use context_sdk::wire::chat;
use context_sdk::{Account, Error, ListedModel, ModelInfo, Provider, Reply, Request, catalogue};

struct Compatible;

context_sdk::export_provider!(Compatible);

impl Provider for Compatible {
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        let mut models = chat::list_models(&api(&base_url(account)))?;
        models.retain(|model| !model.id.contains("embed"));
        Ok(models)
    }

    /// For a server whose listing gives no window. With no limit on the answer, it gets the room that is left.
    fn describe_model(account: &Account, model: &str) -> Result<ModelInfo, Error> {
        let known = catalogue::limits(catalogue_for(account), model);
        Ok(ModelInfo {
            max_output: 0,
            ..known.unwrap_or(ModelInfo { context_window: 32_768, max_output: 0, accepts_images: true })
        })
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        let reply = chat::complete_adaptively(&api(&base_url(&request.account)), request)?;
        Ok(if reply.cost.is_some() {
            reply
        } else {
            catalogue::priced(catalogue_for(&request.account), &request.model, reply)
        })
    }
}

/// A local server may run a hosted model's weights, but with a window of its own and at no price.
fn catalogue_for(account: &Account) -> &'static str {
    if account.base_url.starts_with("https://") { include_str!("../models.tsv") } else { "" }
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
