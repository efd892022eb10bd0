//! The paths at which each service takes a request for a reply, and the headers in which it takes a key.

use serde_json::Value;

use super::{Incoming, Wire};

/// A cloud that serves another maker's format under rules of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cloud {
    Vertex,
    Bedrock,
    Azure,
}

pub struct Route {
    pub cloud: Option<Cloud>,
    /// From the path if it is there, and else from the body.
    pub model: String,
}

pub const VERTEX_PATH: &str = "/v1/projects/demo/locations/global";

fn cloud_of(path: &str) -> Option<Cloud> {
    let starts = [(VERTEX_PATH, Cloud::Vertex), ("/model/", Cloud::Bedrock), ("/openai/v1/", Cloud::Azure)];
    starts.into_iter().find(|(start, _)| path.starts_with(start)).map(|(_, cloud)| cloud)
}

impl Route {
    pub fn of(wire: Wire, incoming: &Incoming, body: &Value) -> Option<Route> {
        let cloud = cloud_of(&incoming.path);
        let path = incoming.path.trim_start_matches(VERTEX_PATH);
        let named_between = |start: &str, end: &str| {
            path.strip_prefix(start)?.strip_suffix(end).filter(|name| !name.contains(['/', ':']))
        };
        let at = |expected: &str| (path == expected).then(|| body["model"].as_str().unwrap_or_default());
        let model = match (wire, cloud) {
            (Wire::Messages, None) => at("/v1/messages").filter(|_| incoming.headers.contains_key("anthropic-version")),
            (Wire::Messages, Some(Cloud::Vertex)) => {
                named_between("/publishers/anthropic/models/", ":streamRawPredict")
            }
            (Wire::Messages, Some(Cloud::Bedrock)) => named_between("/model/", "/invoke-with-response-stream"),
            (Wire::Converse, Some(Cloud::Bedrock)) => named_between("/model/", "/converse-stream"),
            (Wire::Gemini, None) => named_between("/v1beta/models/", ":streamGenerateContent?alt=sse"),
            (Wire::Gemini, Some(Cloud::Vertex)) => {
                named_between("/publishers/google/models/", ":streamGenerateContent?alt=sse")
            }
            (Wire::Responses, None) => at("/v1/responses"),
            (Wire::Responses, Some(Cloud::Azure)) => at("/openai/v1/responses"),
            (Wire::Chat, None) => at("/v1/chat/completions"),
            (Wire::Chat, Some(Cloud::Azure)) => at("/openai/v1/chat/completions"),
            (Wire::Ollama, None) => at("/api/chat"),
            _ => None,
        };
        Some(Route { cloud, model: model.filter(|_| incoming.method == "POST")?.into() })
    }
}

/// A request may have one key, in the service's own header or as a bearer token.
pub fn is_authorised(wire: Wire, incoming: &Incoming, is_valid: impl Fn(&str) -> bool) -> bool {
    let own_header = match (wire, cloud_of(&incoming.path)) {
        (Wire::Messages, None) => "x-api-key",
        (Wire::Gemini, _) => "x-goog-api-key",
        (_, Some(Cloud::Azure)) => "api-key",
        _ => "authorization",
    };
    let names = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
    let given: Vec<_> = names.into_iter().filter_map(|name| Some((name, incoming.headers.get(name)?))).collect();
    match given[..] {
        [] => wire == Wire::Ollama,
        // A proxy in front of Ollama may take a name and a password.
        [("authorization", value)] if wire == Wire::Ollama && value.starts_with("Basic ") => true,
        [("authorization", value)] => value.strip_prefix("Bearer ").is_some_and(is_valid),
        [(name, key)] => name == own_header && is_valid(key),
        _ => false,
    }
}
