//! OpenAI's models.

use context_sdk::wire::responses::{self, Reasoning};
use context_sdk::{Account, Allowance, Error, ListedModel, ModelInfo, Provider, Reply, Request, catalogue};

struct OpenAi;

context_sdk::export_provider!(OpenAi);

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
        Ok(match (catalogue::find(MODELS, model), catalogue::describe(MODELS, model)) {
            (Some(_), known) => known,
            (None, _) if reasons(model) => {
                ModelInfo { context_window: 200_000, max_output: 64_000, accepts_images: true }
            }
            (None, cautious) => ModelInfo { accepts_images: true, ..cautious },
        })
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
        let effort = request.effort.as_deref();
        let reasoning =
            |summary| (reasons(&request.model) || effort.is_some()).then_some(Reasoning { effort, summary });
        let reply = match responses::complete(request, reasoning(Some("auto"))) {
            // Only verified organisations may ask for summaries.
            Err(error) if reasoning(None).is_some() && error.rejects("summar") => {
                responses::complete(request, reasoning(None))
            }
            result => result,
        }?;
        // A plan does not charge by the token.
        Ok(if request.account.signed_in {
            Reply { cost: Some(0.0), ..reply }
        } else {
            catalogue::priced(MODELS, &request.model, reply)
        })
    }
}

/// The `o` series reasons, and so do GPT-5 and later except in their chat editions.
fn reasons(model: &str) -> bool {
    let version = |prefix| model.strip_prefix(prefix)?.split(['-', '.']).next()?.parse::<u8>().ok();
    version("o").is_some() || version("gpt-").is_some_and(|major| major >= 5) && !model.contains("-chat")
}
