//! OpenAI's and other makers' models, on Microsoft Azure. A model is named by its deployment.

use context_sdk::http::Api;
use context_sdk::models::gpt;
use context_sdk::wire::{chat, responses};
use context_sdk::{Account, Error, ListedModel, ModelInfo, Provider, Reply, Request};

struct Azure;

context_sdk::export_provider!(Azure);

const MODELS: &str = include_str!("../../openai/models.tsv");
/// These makers' models are served through Chat Completions.
const OTHER_MAKERS: [&str; 7] = ["deepseek", "grok", "kimi", "llama", "stral", "phi-", "cohere"];

impl Provider for Azure {
    /// A key cannot list a resource's deployments, so the user names one.
    fn list_models(_: &Account) -> Result<Vec<ListedModel>, Error> {
        Ok(Vec::new())
    }

    fn describe_model(_: &Account, model: &str) -> Result<ModelInfo, Error> {
        Ok(gpt::describe(MODELS, model))
    }

    fn verify(account: &Account) -> Result<(), Error> {
        responses::list_models(&at_v1(account)).map(drop)
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        let account = at_v1(&request.account);
        let through_chat = || {
            chat::complete_adaptively(
                &Api { base_url: &account.base_url, headers: &[], classify: chat::classify },
                request,
            )
        };
        let name = request.model.to_ascii_lowercase();
        if OTHER_MAKERS.iter().any(|maker| name.contains(maker)) {
            return through_chat();
        }
        match gpt::complete(&account, request, MODELS) {
            // A deployment's name need not say what it is.
            Err(error) if error.rejects("operation is unsupported") || error.rejects("Responses API") => through_chat(),
            result => result,
        }
    }
}

/// People give a resource's bare endpoint, or paste one deployment's route.
fn at_v1(account: &Account) -> Account {
    let resource = account.base_url.split_once("/openai/").map_or(account.base_url.as_str(), |(resource, _)| resource);
    let base_url = match resource.trim_end_matches("/openai") {
        gateway if gateway.ends_with("/v1") => gateway.into(),
        resource => format!("{resource}/openai/v1"),
    };
    Account { base_url, ..account.clone() }
}
