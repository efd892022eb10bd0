//! OpenAI's models.

use context_sdk::models::gpt;
use context_sdk::search::{Findings, Query, Searcher};
use context_sdk::wire::responses;
use context_sdk::{Account, Allowance, Error, ListedModel, ModelInfo, Provider, Reply, Request};

struct OpenAi;

context_sdk::export_provider!(OpenAi);
context_sdk::export_searcher!(OpenAi);

const MODELS: &str = include_str!("../models.tsv");

impl Provider for OpenAi {
    /// The listing is in no order, and includes models for speech, images and embeddings.
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        let mut models = responses::list_models(account)?;
        if !account.signed_in {
            let others = [
                "embedding",
                "whisper",
                "tts",
                "dall-e",
                "image",
                "audio",
                "realtime",
                "moderation",
                "transcribe",
                "sora",
            ];
            models.retain(|model| !others.iter().any(|word| model.id.contains(word)));
            models.sort_by(|a, b| (b.id.starts_with("gpt-"), &b.id).cmp(&(a.id.starts_with("gpt-"), &a.id)));
        }
        Ok(models)
    }

    fn describe_model(_: &Account, model: &str) -> Result<ModelInfo, Error> {
        Ok(gpt::describe(MODELS, model))
    }

    fn quota(account: &Account) -> Result<Vec<Allowance>, Error> {
        let detail = "see https://chatgpt.com/settings/usage".into();
        Ok(account
            .signed_in
            .then(|| Allowance { name: "plan".into(), used: None, detail, renewal: None })
            .into_iter()
            .collect())
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        gpt::complete(&request.account, request, MODELS)
    }
}

impl Searcher for OpenAi {
    fn search(query: &Query) -> Result<Findings, Error> {
        gpt::search(query, MODELS)
    }
}
