//! Anthropic's Claude models.

use context_sdk::wire::messages::{self, Thinking};
use context_sdk::{Account, Error, ListedModel, ModelInfo, Provider, Reply, Request, catalogue};

struct Claude;

context_sdk::export_provider!(Claude);

const MODELS: &str = include_str!("../models.tsv");
/// The least that the service accepts as a thinking budget.
const MIN_BUDGET: u32 = 1024;

impl Provider for Claude {
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        messages::list_models(account, messages::classify)
    }

    /// Does not ask the service, as that would put a round trip before the first request.
    fn describe_model(_: &Account, model: &str) -> Result<ModelInfo, Error> {
        let context_window = catalogue::find(MODELS, model).map_or(200_000, |entry| entry.context_window);
        let max_output = match generation(model) {
            Some(generation) if generation < (3, 5) => 4096,
            Some(generation) if generation < (3, 7) => 8192,
            _ => 32_000,
        };
        Ok(ModelInfo { context_window, max_output, accepts_images: true })
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        let budget_tokens = request.model_info.max_output / 2;
        let thinking = match generation(&request.model) {
            Some(generation) if generation >= (4, 6) => Some(Thinking::Adaptive { display: "summarized" }),
            Some(generation) if generation >= (3, 7) && budget_tokens >= MIN_BUDGET => {
                Some(Thinking::Enabled { budget_tokens })
            }
            _ => None,
        };
        let reply = match messages::complete(request, thinking, messages::classify) {
            // The name misled us. Every model accepts its own default.
            Err(error) if thinking.is_some() && error.rejects("thinking") => {
                messages::complete(request, None, messages::classify)
            }
            result => result,
        }?;
        Ok(catalogue::priced(MODELS, &request.model, reply))
    }
}

/// The version in a name such as `claude-sonnet-4-6` or `claude-3-5-haiku-20241022`.
fn generation(model: &str) -> Option<(u8, u8)> {
    let (_, name) = model.split_once("claude-")?;
    let mut numbers = name.split(['-', '.', '@']).filter_map(|part| part.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}
