//! A scripted model service. It checks each request as the real one would, and keeps it for the test.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use super::http::{self, Incoming};
use super::routes::{self, Route};
use super::strict::{self, list};
use super::wire::Exchange;
use super::{PATIENCE, Response, Step, Tls, Wire};

pub const KEY: &str = "sk-test-0123456789abcdef";
/// The window of the scripted Ollama's model.
const OLLAMA_WINDOW: u32 = 131_072;

pub struct Service {
    pub wire: Wire,
    pub address: SocketAddr,
    pub url: String,
    connections: Arc<AtomicUsize>,
    shared: Arc<(Mutex<State>, Condvar)>,
}

type Mind = Box<dyn FnMut(&Request) -> Step + Send>;

#[derive(Default)]
struct State {
    steps: VecDeque<Step>,
    requests: Vec<Request>,
    rejections: Vec<String>,
    /// What further paths answer to a request with the key.
    pages: HashMap<&'static str, Value>,
    other_keys: Vec<String>,
    forgets: bool,
    is_lenient: bool,
    /// Writes the next step when the script has none.
    mind: Option<Mind>,
    /// The largest request that it takes, and its answer whenever it is asked for a summary.
    window: Option<(usize, &'static str)>,
}

#[derive(Clone)]
pub struct Request {
    pub body: Arc<Value>,
    pub headers: HashMap<String, String>,
    pub received: Instant,
}

#[derive(Debug)]
pub struct ToolResult {
    pub id: String,
    pub text: String,
    /// Only the Messages and Gemini formats say.
    pub is_error: bool,
}

impl Service {
    pub fn new(wire: Wire, steps: impl IntoIterator<Item = Step>) -> Self {
        Service::start(wire, None, steps)
    }

    /// For agents that work side by side, whose requests come in no fixed order.
    pub fn deciding(wire: Wire, mind: impl FnMut(&Request) -> Step + Send + 'static) -> Self {
        Service::new(wire, []).minding(mind)
    }

    pub fn minding(self, mind: impl FnMut(&Request) -> Step + Send + 'static) -> Self {
        self.shared.0.lock().unwrap().mind = Some(Box::new(mind));
        self
    }

    /// Keeps no request's body beyond the next, for runs that would fill the memory.
    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn forgetful(self) -> Self {
        self.shared.0.lock().unwrap().forgets = true;
        self
    }

    /// Checks no request. A recorded stream's signatures are not ours to verify.
    pub fn lenient(self) -> Self {
        self.shared.0.lock().unwrap().is_lenient = true;
        self
    }

    /// Adds steps to the end of its script.
    pub fn then(&self, steps: impl IntoIterator<Item = Step>) -> &Self {
        self.shared.0.lock().unwrap().steps.extend(steps);
        self
    }

    pub fn claude(steps: impl IntoIterator<Item = Step>) -> Self {
        Service::new(Wire::Messages, steps)
    }

    pub fn start(wire: Wire, tls: Option<&Tls>, steps: impl IntoIterator<Item = Step>) -> Self {
        static ISSUERS: AtomicU16 = AtomicU16::new(0);
        let issuer = ISSUERS.fetch_add(1, Ordering::Relaxed);
        let shared =
            Arc::new((Mutex::new(State { steps: steps.into_iter().collect(), ..State::default() }), Condvar::new()));
        let serving = shared.clone();
        let (address, connections) = http::serve(tls, move |incoming| {
            let response = serving.0.lock().unwrap().answer(wire, issuer, incoming);
            serving.1.notify_all();
            response
        });
        let url =
            if tls.is_some() { format!("https://localhost:{}", address.port()) } else { format!("http://{address}") };
        Service { wire, address, url, connections, shared }
    }

    /// The variables that point `context` at this service.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        match self.wire {
            Wire::Messages => vec![("ANTHROPIC_BASE_URL", self.url.clone()), ("ANTHROPIC_API_KEY", KEY.into())],
            Wire::Responses => vec![("OPENAI_BASE_URL", format!("{}/v1", self.url)), ("OPENAI_API_KEY", KEY.into())],
            Wire::Ollama => vec![("OLLAMA_HOST", self.url.clone())],
            // Its address has no variable, so `World::command` saves that in a profile.
            Wire::Chat => vec![("OPENROUTER_API_KEY", KEY.into())],
            Wire::Gemini => vec![("GOOGLE_GEMINI_BASE_URL", self.url.clone()), ("GEMINI_API_KEY", KEY.into())],
            Wire::Converse => {
                vec![("ANTHROPIC_BEDROCK_BASE_URL", self.url.clone()), ("AWS_BEARER_TOKEN_BEDROCK", KEY.into())]
            }
        }
    }

    pub fn page(self, path: &'static str, body: Value) -> Self {
        self.shared.0.lock().unwrap().pages.insert(path, body);
        self
    }

    /// Rejects a request of more than `bytes`, and writes summaries outside its script.
    pub fn with_window(self, bytes: usize, summary: &'static str) -> Self {
        self.shared.0.lock().unwrap().window = Some((bytes, summary));
        self
    }

    /// Takes this key too.
    pub fn accepting(self, key: &str) -> Self {
        self.shared.0.lock().unwrap().other_keys.push(key.into());
        self
    }

    /// The requests for a reply so far, rejected ones included.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.0.lock().unwrap().requests.clone()
    }

    pub fn latest(&self) -> Request {
        self.shared.0.lock().unwrap().requests.last().cloned().expect("a request")
    }

    /// Waits for the request with this index.
    pub fn request(&self, index: usize) -> Request {
        let state = self.shared.0.lock().unwrap();
        let (state, _) =
            self.shared.1.wait_timeout_while(state, PATIENCE, |state| state.requests.len() <= index).unwrap();
        let found = state.requests.get(index).cloned();
        drop(state);
        found.unwrap_or_else(|| panic!("request {index} never came"))
    }

    /// The tool results in the latest request.
    pub fn results(&self) -> Vec<ToolResult> {
        self.latest().results()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// Rejections that a test does not take fail it when the service is dropped.
    pub fn take_rejections(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.0.lock().unwrap().rejections)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.take_rejections(), [""; 0]);
        }
    }
}

impl State {
    fn answer(&mut self, wire: Wire, issuer: u16, incoming: Incoming) -> Response {
        let received = Instant::now();
        let is_valid = |key: &str| key == KEY || self.other_keys.iter().any(|other| other == key);
        let is_authorised = routes::is_authorised(wire, &incoming, is_valid);
        let refusal = Response::new(401, wire.error("authentication_error", "invalid key"));
        match (wire, incoming.method.as_str(), incoming.path.split('?').next().unwrap()) {
            (.., path) if !is_authorised && (path.ends_with("/models") || self.pages.contains_key(path)) => {
                return refusal;
            }
            (.., path) if self.pages.contains_key(path) => return Response::new(200, &self.pages[path]),
            (Wire::Messages | Wire::Responses | Wire::Chat, "GET", "/v1/models" | "/openai/v1/models") => {
                let pricing = json!({ "prompt": "0.000002", "completion": "0.00001", "input_cache_read": "0.000001" });
                let models =
                    [json!({ "id": "alpha", "context_length": 50_000, "pricing": pricing }), json!({ "id": "beta" })];
                return Response::new(200, json!({ "data": models }));
            }
            (Wire::Ollama, "GET", "/api/tags") => {
                let embedder = json!({ "name": "embedder", "capabilities": ["embedding"] });
                let relayed = json!({ "name": "big-cloud", "remote_host": "https://example.com" });
                return Response::new(200, json!({ "models": [embedder, relayed, { "name": "local" }] }));
            }
            (Wire::Ollama, "POST", "/api/show") => {
                let sees = !String::from_utf8_lossy(&incoming.body).contains("blind");
                let info = json!({ "general.architecture": "llama", "llama.context_length": OLLAMA_WINDOW });
                return Response::new(
                    200,
                    json!({ "capabilities": ["tools", if sees { "vision" } else { "completion" }], "model_info": info }),
                );
            }
            (Wire::Ollama, "POST", "/api/me") if is_authorised => return Response::new(200, "{}"),
            (Wire::Gemini, "GET", "/v1beta/models") => {
                let model = |name: &str, method: &str| json!({ "name": name, "supportedGenerationMethods": [method] });
                let models =
                    [model("models/embedder", "embedContent"), model("models/gemini-3.8-flash", "generateContent")];
                return Response::new(200, json!({ "models": models }));
            }
            _ => {}
        }
        let body = Arc::new(serde_json::from_slice::<Value>(&incoming.body).unwrap_or_default());
        let Some(route) = Route::of(wire, &incoming, &body) else { return Response::new(404, "no such route") };
        self.requests.last_mut().filter(|_| self.forgets).map(|last| std::mem::take(&mut last.body));
        let request = Request { body: body.clone(), headers: incoming.headers, received };
        self.requests.push(request.clone());
        if !is_authorised {
            return refusal;
        }
        let (most, summary) = self.window.unwrap_or((usize::MAX, ""));
        if self.window.is_some() && memchr::memmem::find(&incoming.body, b"replaced by your summary").is_some() {
            self.steps.push_front(super::say(summary));
        }
        self.steps.extend(self.mind.as_mut().zip(self.requests.last()).map(|(mind, request)| mind(request)));
        let fits = if incoming.body.len() <= most { Ok(()) } else { Err(anyhow::anyhow!("prompt is too long")) };
        let next = fits
            .and(if self.is_lenient { Ok(()) } else { strict::check(wire, issuer, &route, &request) })
            .and_then(|()| self.steps.pop_front().ok_or(anyhow::anyhow!("the script has ended")));
        match next {
            Ok(Step::Raw(response)) => response,
            Ok(Step::Reply { parts, stop, alter }) => {
                let chunks = wire.events(
                    &parts,
                    stop,
                    &Exchange { issuer, number: self.requests.len(), request: &body, route: &route },
                );
                let mut response = Response { chunks, ..Response::new(200, "") };
                alter(&mut response);
                response
            }
            Err(reason) => {
                self.rejections.push(reason.to_string());
                Response::new(400, wire.error("invalid_request_error", &reason.to_string()))
            }
        }
    }
}

impl Request {
    /// Whether `text` is anywhere in the request.
    pub fn mentions(&self, text: &str) -> bool {
        self.count(text) > 0
    }

    /// How often `text` is in the request.
    pub fn count(&self, text: &str) -> usize {
        let escaped = Value::from(text).to_string();
        self.body.to_string().matches(&escaped[1..escaped.len() - 1]).count()
    }

    pub fn system(&self) -> &str {
        self.body["system"][0]["text"].as_str().unwrap()
    }

    pub fn results(&self) -> Vec<ToolResult> {
        let messages = list(&self.body["messages"]);
        let blocks = messages.iter().flat_map(|message| list(&message["content"]));
        let result = |item: &Value| {
            if let Some(response) = item["functionResponse"].get("response") {
                let id = item["functionResponse"]["id"].as_str().unwrap_or_default().into();
                let text = response["output"].as_str().or(response["error"].as_str())?.into();
                return Some(ToolResult { id, text, is_error: response["error"].is_string() });
            }
            let item = item.get("toolResult").unwrap_or(item);
            let id =
                ["tool_use_id", "tool_call_id", "call_id", "toolUseId"].iter().find_map(|key| item[key].as_str())?;
            let content = item.get("content").or(item.get("output"))?;
            let text = content.as_str().or(content[0]["text"].as_str())?;
            Some(ToolResult { id: id.into(), text: text.into(), is_error: item["is_error"] == true })
        };
        let gemini_parts = list(&self.body["contents"]).iter().flat_map(|content| list(&content["parts"]));
        messages.iter().chain(blocks).chain(list(&self.body["input"])).chain(gemini_parts).filter_map(result).collect()
    }
}
