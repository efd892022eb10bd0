//! Google's `generateContent` API.

mod decode;
pub(super) mod encode;

use serde_json::Value;

use crate::http::{Api, path_segment};
use crate::stream::{self, Draft};
use crate::{Error, ErrorKind, ListedModel, Request};

#[derive(Default)]
pub struct Options {
    /// The request's `thinkingConfig`.
    pub thinking: Option<Value>,
    /// Whether the model rejects a call of its own turn that has no signature.
    pub needs_signatures: bool,
    /// A tool that the service runs itself.
    pub server_tool: Option<Value>,
}

pub fn api(base_url: &str) -> Api<'_> {
    Api { base_url, headers: &[], classify }
}

pub fn send(api: &Api, request: &Request, options: &Options) -> Result<Draft, Error> {
    let model = path_segment(request.model.trim_start_matches("models/"));
    let path = format!("/models/{model}:streamGenerateContent?alt=sse");
    stream::read_draft(&api.post_history(&path, encode::body(request, options)?)?, decode::Events)
}

pub fn list_models(api: &Api) -> Result<Vec<ListedModel>, Error> {
    let listing: Value = api.get("/models?pageSize=1000")?;
    let model = |entry: &Value| {
        entry["supportedGenerationMethods"].as_array()?.iter().find(|method| *method == "generateContent")?;
        let context_window = entry["inputTokenLimit"].as_u64().and_then(|tokens| tokens.try_into().ok());
        Some(ListedModel {
            context_window,
            ..ListedModel::named(entry["name"].as_str()?.trim_start_matches("models/"))
        })
    };
    Ok(listing["models"].as_array().into_iter().flatten().filter_map(model).collect())
}

/// A bad key is a 400 here, and a day's spent quota is a 429 like any other.
pub fn classify(body: &Value) -> Option<ErrorKind> {
    let details = body["error"]["details"].to_string();
    if details.contains("API_KEY_INVALID") {
        Some(ErrorKind::Auth)
    } else {
        details.contains("PerDay").then_some(ErrorKind::QuotaSpent)
    }
}
