//! Models served by Ollama.

use context_sdk::wire::ollama;
use context_sdk::{Account, Allowance, Block, Error, ErrorKind, ListedModel, ModelInfo, Provider, Reply, Request};

struct Ollama;

context_sdk::export_provider!(Ollama);

/// The window that a conversation starts in. A larger one costs memory, so it waits until needed.
const FIRST_WINDOW: u32 = 32_768;
/// Tokens kept free for the answer when choosing a window.
const ANSWER_ROOM: u32 = 4096;

impl Provider for Ollama {
    /// Models that stay on this machine and call tools come first.
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        let mut models = ollama::list_models(account)?;
        models.retain(|model| model.details.can("completion") != Some(false));
        models.sort_by_key(|model| (model.remote_host.is_some(), model.details.can("tools") == Some(false)));
        Ok(models.into_iter().map(|model| ListedModel::named(model.name)).collect())
    }

    fn describe_model(account: &Account, model: &str) -> Result<ModelInfo, Error> {
        let details = match ollama::show(account, model) {
            // A proxy may offer only the chat route. If the model is missing, that route says so.
            Err(error) if error.kind == ErrorKind::BadRequest => ollama::Details::default(),
            result => result?,
        };
        let context_window = details.context_length().unwrap_or(FIRST_WINDOW);
        Ok(ModelInfo { context_window, max_output: 16_384, accepts_images: details.can("vision") != Some(false) })
    }

    fn quota(account: &Account) -> Result<Vec<Allowance>, Error> {
        let detail = format!("no limit; models installed: {}", ollama::list_models(account)?.len());
        Ok(vec![Allowance { name: "local".into(), used: None, detail, renewal: None }])
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        let bytes = prompt_bytes(request);
        let largest = request.model_info.context_window;
        // Old servers ignore `truncate`, so what plainly cannot fit is refused here.
        if bytes / 5 > largest as usize {
            let message = format!("the prompt is about {} tokens, and the window holds {largest}", bytes / 4);
            return Err(Error::new(ErrorKind::ContextOverflow, message));
        }
        // Each change of window reloads the model, so it grows by doubling.
        let tokens = u32::try_from(request.known_tokens.max(bytes as u64 / 3)).unwrap_or(u32::MAX);
        let wanted = tokens.saturating_add(ANSWER_ROOM).checked_next_power_of_two().unwrap_or(u32::MAX);
        let mut window = wanted.max(FIRST_WINDOW).min(largest);
        loop {
            match ollama::complete(request, window) {
                Err(error) if error.kind == ErrorKind::ContextOverflow && window < largest => {
                    window = window.saturating_mul(2).min(largest);
                }
                Err(error) if error.rejects("not found") => {
                    let message = format!("{}. Fetch it with `ollama pull {}`", error.message, request.model);
                    return Err(Error { message, ..error });
                }
                // Ollama does not charge by the token.
                result => return result.map(|reply| Reply { cost: Some(0.0), ..reply }),
            }
        }
    }
}

fn prompt_bytes(request: &Request) -> usize {
    let tools = request.tools.iter().map(|tool| tool.description.len() + tool.schema.len());
    let blocks = request.messages.iter().flat_map(|message| &message.blocks).map(|block| match block {
        Block::Text(text) => text.text.len(),
        Block::ToolCall(call) => call.arguments.len(),
        Block::ToolResult(result) => result.text.len(),
        // Templates leave out old reasoning, and an image's cost does not follow its size.
        Block::Thinking(_) | Block::Image(_) => 0,
    });
    request.system.len() + tools.chain(blocks).sum::<usize>()
}
