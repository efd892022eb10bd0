//! OpenAI's models.

use context_sdk::wire::responses::{self, Reasoning};
use context_sdk::{Error, ModelInfo, Provider, Reply, Request};

struct OpenAi;

context_sdk::export_provider!(OpenAi);

impl Provider for OpenAi {
    fn list_models(base_url: String) -> Result<Vec<String>, Error> {
        responses::list_models(&base_url)
    }

    /// Goes by the name, as the service's listing gives no limits.
    fn describe_model(_: String, model: String) -> Result<ModelInfo, Error> {
        let (context_window, max_output) = match reasons(&model) {
            true if model.starts_with("gpt-") => (272_000, 64_000),
            true => (200_000, 64_000),
            false => (128_000, 16_384),
        };
        Ok(ModelInfo { context_window, max_output, accepts_images: true })
    }

    fn complete(request: Request) -> Result<Reply, Error> {
        let summarised = reasons(&request.model).then_some(Reasoning { summary: Some("auto") });
        match responses::complete(&request, summarised) {
            // Only verified organisations may ask for summaries.
            Err(error) if summarised.is_some() && error.rejects("summar") => {
                responses::complete(&request, Some(Reasoning { summary: None }))
            }
            result => result,
        }
    }
}

/// The `o` series reasons, and so do GPT-5 and later except in their chat editions.
fn reasons(model: &str) -> bool {
    let version = |prefix| model.strip_prefix(prefix)?.split(['-', '.']).next()?.parse::<u8>().ok();
    version("o").is_some() || version("gpt-").is_some_and(|major| major >= 5) && !model.contains("-chat")
}
