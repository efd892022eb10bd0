//! Ollama's native API. Its `/v1` route cannot set the window, and cuts long prompts in silence.

mod decode;
mod encode;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::http::{Api, error_message, read_json};
use crate::{Account, Error, ErrorKind, Reply, Request, stream};

/// What a server knows of one of its models.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Details {
    /// Old servers do not say.
    capabilities: Option<Vec<String>>,
    model_info: Map<String, Value>,
}

impl Details {
    pub fn can(&self, capability: &str) -> Option<bool> {
        self.capabilities.as_ref().map(|all| all.iter().any(|each| each == capability))
    }

    /// The longest window that the model supports.
    pub fn context_length(&self) -> Option<u32> {
        let architecture = self.model_info.get("general.architecture").and_then(Value::as_str).unwrap_or_default();
        let key = format!("{architecture}.context_length");
        let (_, length) = self.model_info.iter().find(|(name, _)| name.ends_with(&key))?;
        length.as_u64()?.try_into().ok()
    }
}

/// A model that a server has.
#[derive(Deserialize)]
pub struct Installed {
    pub name: String,
    /// Set when the server relays this model's requests elsewhere.
    pub remote_host: Option<String>,
    #[serde(flatten)]
    pub details: Details,
}

/// Asks for a reply in a window of `window` tokens. A prompt that does not fit is an error.
pub fn complete(request: &Request, window: u32) -> Result<Reply, Error> {
    let body = api(&request.account).post("/api/chat", &encode::body(request, window)?)?;
    stream::read_reply(&body, decode::Lines)
}

pub fn list_models(account: &Account) -> Result<Vec<Installed>, Error> {
    #[derive(Deserialize)]
    struct Tags {
        models: Vec<Installed>,
    }
    api(account).get("/api/tags").map(|tags: Tags| tags.models)
}

pub fn show(account: &Account, model: &str) -> Result<Details, Error> {
    read_json(&api(account).post("/api/show", &json!({ "model": model }))?)
}

pub fn api(account: &Account) -> Api<'_> {
    let base_url = account.base_url.as_str();
    let base_url = ["/v1", "/api"].iter().find_map(|route| base_url.strip_suffix(route)).unwrap_or(base_url);
    Api { base_url, headers: &[], classify }
}

fn classify(body: &Value) -> Option<ErrorKind> {
    let message = error_message(body)?;
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    if says(&["context length", "context size"]) {
        Some(ErrorKind::ContextOverflow)
    } else if says(&["usage limit"]) {
        Some(ErrorKind::QuotaSpent)
    } else {
        says(&["requires more system memory", "does not support"]).then_some(ErrorKind::BadRequest)
    }
}
