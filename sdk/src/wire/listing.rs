//! The model listing that most services share, though each names a model's limits differently.

use serde::Deserialize;
use serde_json::Value;

use crate::{ListedModel, Prices};

#[derive(Deserialize)]
pub(super) struct Listing {
    data: Option<Vec<Value>>,
    /// What a ChatGPT plan gives in place of `data`.
    models: Option<Vec<Value>>,
}

impl Listing {
    /// Those that may serve an agent.
    pub(super) fn models(self) -> Vec<ListedModel> {
        self.data.or(self.models).iter().flatten().filter_map(model).collect()
    }
}

fn model(entry: &Value) -> Option<ListedModel> {
    let has = |place, wanted: &str| Some(entry.pointer(place)?.as_array()?.iter().any(|item| item == wanted));
    if has("/supported_parameters", "tools") == Some(false)
        || entry["visibility"].as_str().is_some_and(|to| to != "list")
    {
        return None;
    }
    let windows = ["/max_input_tokens", "/context_length", "/context_window", "/max_model_len", "/meta/n_ctx"];
    let window = windows.iter().find_map(|place| entry.pointer(place)?.as_u64().filter(|&tokens| tokens > 0));
    let sees = entry.pointer("/capabilities/image_input/supported").and_then(Value::as_bool);
    Some(ListedModel {
        id: entry["id"].as_str().or(entry["slug"].as_str())?.into(),
        context_window: window.and_then(|tokens| tokens.try_into().ok()),
        accepts_images: sees.or(has("/architecture/input_modalities", "image")),
        prices: prices(&entry["pricing"]),
    })
}

/// OpenRouter gives dollars per token, as text. A negative price is one that varies.
fn prices(pricing: &Value) -> Option<Prices> {
    let price = |name: &str| Some(pricing[name].as_str()?.parse::<f64>().ok().filter(|price| *price >= 0.0)? * 1e6);
    let input = price("prompt")?;
    let output = price("completion")?;
    let [cache_read, cache_write] = ["input_cache_read", "input_cache_write"].map(|name| price(name).unwrap_or(input));
    Some(Prices { input, output, cache_read, cache_write })
}
