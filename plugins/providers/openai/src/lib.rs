//! OpenAI's models.

use context_sdk::wire::responses::{self, Reasoning};
use context_sdk::{Error, ModelInfo, Provider, Reply, Request, catalogue};

struct OpenAi;

context_sdk::export_provider!(OpenAi);

const MODELS: &str = include_str!("../models.tsv");

impl Provider for OpenAi {
    fn list_models(base_url: String) -> Result<Vec<String>, Error> {
        responses::list_models(&base_url)
    }

    /// The service's own listing gives no limits.
    fn describe_model(_: String, model: String) -> Result<ModelInfo, Error> {
        let entry = catalogue::find(MODELS, &model);
        let (context_window, max_output) = match &entry {
            Some(entry) => (entry.context_window, entry.max_output.min(entry.context_window / 2).min(64_000)),
            None if reasons(&model) => (200_000, 64_000),
            None => (128_000, 16_384),
        };
        Ok(ModelInfo { context_window, max_output, accepts_images: entry.is_none_or(|entry| entry.accepts_images) })
    }

    fn complete(request: Request) -> Result<Reply, Error> {
        let summarised = reasons(&request.model).then_some(Reasoning { summary: Some("auto") });
        let reply = match responses::complete(&request, summarised) {
            // Only verified organisations may ask for summaries.
            Err(error) if summarised.is_some() && error.rejects("summar") => {
                responses::complete(&request, Some(Reasoning { summary: None }))
            }
            result => result,
        }?;
        Ok(Reply { cost: catalogue::find(MODELS, &request.model).and_then(|entry| entry.cost(&reply.usage)), ..reply })
    }
}

/// The `o` series reasons, and so do GPT-5 and later except in their chat editions.
fn reasons(model: &str) -> bool {
    let version = |prefix| model.strip_prefix(prefix)?.split(['-', '.']).next()?.parse::<u8>().ok();
    version("o").is_some() || version("gpt-").is_some_and(|major| major >= 5) && !model.contains("-chat")
}
