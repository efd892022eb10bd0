//! Replays streams recorded from the real services. `CONTEXT_RECORDINGS` names their folder.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

/// How a recording's path starts, and the profile that replays it. The first match counts.
const REPLAYERS: [(&str, &str); 21] = [
    ("anthropic/", "claude/main"),
    ("openai-responses/", "openai/main"),
    ("openai-custom-tool/", "openai/main"),
    ("ollama/", "ollama/main"),
    ("openrouter/", "openrouter/main"),
    ("zai/", "zai/main"),
    ("openai-chat/", "openai-compatible/main"),
    ("llamacpp/", "openai-compatible/main"),
    // It was recorded on the Chat Completions route.
    ("minimax/", "openai-compatible/main"),
    ("gemini/", "gemini/main"),
    ("vertex/claude", "vertex/claude"),
    ("vertex/gemini", "vertex/gemini"),
    ("bedrock/converse", "bedrock/nova"),
    ("bedrock/", "bedrock/claude"),
    ("azure/chat", "azure/grok"),
    ("azure/", "azure/gpt"),
    ("web-search/anthropic", "claude/main"),
    ("web-search/gemini", "gemini/main"),
    ("web-search/openai", "openai/main"),
    ("web-search/openrouter", "openrouter/main"),
    ("web-search/", "no profile is known for this service"),
];

struct Recording {
    path: PathBuf,
    /// From the top of the recordings.
    name: String,
}

fn recordings() -> Vec<Recording> {
    let root = PathBuf::from(std::env::var_os("CONTEXT_RECORDINGS").expect("CONTEXT_RECORDINGS"));
    let folders = fs::read_dir(&root).unwrap().filter_map(|entry| entry.unwrap().path().read_dir().ok());
    let paths = folders.flatten().map(|entry| entry.unwrap().path());
    paths.map(|path| Recording { name: path.strip_prefix(&root).unwrap().to_str().unwrap().into(), path }).collect()
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

impl Recording {
    fn is_stream(&self) -> bool {
        !self.name.ends_with(".json")
    }

    fn is_search(&self) -> bool {
        self.name.starts_with("web-search/")
    }

    /// A world, and the service that its active profile has.
    fn stage(&self) -> (World, Service) {
        let replayer = REPLAYERS.iter().find(|(start, _)| self.name.starts_with(start));
        let setup = Setup::named(replayer.unwrap_or_else(|| panic!("nothing replays {}", self.name)).1);
        let world = World::new();
        let service = Service::new(setup.wire, []).lenient();
        world.connect(setup, &service).settings(json!({ "maxRetries": 1 }));
        (world, service)
    }

    /// The stream, cut at random into chunks of up to `longest` bytes.
    fn split(&self, longest: usize) -> Step {
        let bytes = fs::read(&self.path).unwrap();
        let mut random = fastrand::Rng::with_seed(bytes.len() as u64);
        let mut chunks = Vec::new();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            chunks.push(rest.split_off(..random.usize(1..=longest).min(rest.len())).unwrap().to_vec());
        }
        Step::Raw(Response { chunks, ..Response::new(200, "") })
    }
}

/// Fails if there is no such recording.
fn check_each(is_wanted: impl Fn(&Recording) -> bool, check: impl Fn(&Recording)) {
    let wanted: Vec<_> = recordings().into_iter().filter(is_wanted).collect();
    assert!(!wanted.is_empty());
    for recording in &wanted {
        println!("{}", recording.name);
        check(recording);
    }
}

#[test]
#[ignore = "needs CONTEXT_RECORDINGS"]
fn streams_give_their_expected_results_however_they_are_split() {
    check_each(|recording| recording.is_stream() && !recording.is_search(), check_stream);
}

#[test]
#[ignore = "needs CONTEXT_RECORDINGS"]
fn searches_give_their_text_and_sources_however_they_are_split() {
    check_each(|recording| recording.is_stream() && recording.is_search(), check_search);
}

#[test]
#[ignore = "needs CONTEXT_RECORDINGS"]
fn errors_are_shown_and_retried_as_they_deserve() {
    check_each(|recording| recording.name.ends_with(".error.json"), check_error);
}

#[test]
#[ignore = "needs CONTEXT_RECORDINGS"]
fn the_request_after_a_stream_agrees_with_one_that_the_service_accepted() {
    check_each(
        |recording| recording.is_stream() && recording.path.with_extension("request.json").exists(),
        check_follow_up,
    );
}

#[test]
#[ignore = "needs CONTEXT_RECORDINGS"]
fn a_patchs_result_has_the_form_of_a_recorded_custom_tools() {
    check_each(
        |recording| recording.name.ends_with("custom-tool-output.request.json"),
        |recording| {
            let (world, service) = recording.stage();
            service.then([reply([patch("*** Add File: a\n+b")]), say("Done.")]);
            world.cli("-p Go").succeeded();
            let mut ours = list(&service.latest().body["input"]).last().unwrap().clone();
            let accepted = &read_json(&recording.path)["input"][0];
            ours["call_id"] = accepted["call_id"].clone();
            assert_eq!(essentials(&ours), essentials(accepted));
        },
    );
}

fn check_stream(recording: &Recording) {
    let (world, service) = recording.stage();
    let mut expected = read_json(&recording.path.with_extension("expect.json"));
    expected.as_object_mut().unwrap().remove("format");
    for (index, longest) in [1, 3, 17, 200, 5000, usize::MAX].into_iter().enumerate() {
        service.then([recording.split(longest)]);
        let events = world.cli("-p Go --max-turns 1 --output-format stream-json").json_lines();
        let result = events.last().unwrap();
        if let Some(message) = expected["error"]["message"].as_str() {
            assert!(result["error"].as_str().unwrap().contains(message), "{result}");
            assert_eq!(service.requests().len(), index + 1, "it was retried");
            continue;
        }
        let of_type = |kind: &'static str| events.iter().filter(move |event| event["type"] == kind);
        let joined = |kind| of_type(kind).map(|event| event["text"].as_str().unwrap()).collect::<String>();
        let message = of_type("assistant").next().unwrap_or_else(|| panic!("{result}"));
        let usage = ["input", "output", "cache_read", "cache_write"]
            .map(|name| (name, message["usage"][format!("{name}_tokens")].clone()));
        let calls = list(&message["tool_calls"]).iter().enumerate();
        let actual = json!({
            "text": joined("text_delta"),
            "reasoning": joined("thinking_delta"),
            "tool_calls": calls.map(|(index, call)| as_recorded(call, &expected["tool_calls"][index])).collect::<Value>(),
            "stop": result["stop_reason"],
            "usage": Value::from_iter(usage),
            "error": null,
        });
        assert_eq!(actual, expected, "in chunks of up to {longest}");
        assert_eq!([&message["text"], &message["thinking"]], [&expected["text"], &expected["reasoning"]]);
    }
}

/// We give every call an id, and keep a custom tool's text as the argument `input`.
fn as_recorded(call: &Value, expected: &Value) -> Value {
    let mut call = call.clone();
    if expected["id"].is_null() {
        assert!(call["id"].take().as_str().is_some_and(|id| !id.is_empty()));
    }
    if expected["raw_arguments"].is_string() && call["arguments"].is_object() {
        call["raw_arguments"] = call["arguments"].take()["input"].take();
    }
    call
}

fn check_search(recording: &Recording) {
    let (world, service) = recording.stage();
    let expected = read_json(&recording.path.with_extension("expect.json"));
    for longest in [3, 200, usize::MAX] {
        service.then([
            reply([call("WebSearch", json!({ "query": "weather" }))]),
            recording.split(longest),
            say("Done."),
        ]);
        let result = world.cli("-p Go --output-format json").succeeded().json();
        let report = service.results().remove(0);
        report.says(expected["text"].as_str().unwrap().trim());
        let sources = list(&expected["sources"]);
        for source in sources.iter().take(30) {
            report.says(&format!("<{}>", source.as_str().unwrap()));
        }
        if sources.len() > 30 {
            report.says(&format!("[and {} more]", sources.len() - 30));
        }
        // The two scripted replies have 10 tokens each.
        assert_eq!(result["usage"]["output_tokens"], expected["usage"]["output"].as_u64().unwrap() + 20);
    }
}

/// The file's name starts with the HTTP status.
fn check_error(recording: &Recording) {
    let (world, service) = recording.stage();
    let status = recording.path.file_name().unwrap().to_str().unwrap()[..3].parse().unwrap();
    let body = read_json(&recording.path);
    let places = ["/error/metadata/raw", "/error/message", "/detail", "/message"];
    let message = places.iter().find_map(|place| body.pointer(place)?.as_str()).unwrap();
    service.then([0, 1].map(|_| Step::Raw(Response::new(status, &body))));
    let finished = world.cli("-p Go").failed(1, message);
    assert_eq!(finished.stderr.contains("Log in with"), status == 401 || recording.name.contains("bad-key"));
    assert_eq!(service.requests().len(), if status == 429 { 2 } else { 1 });
}

/// Compares what the model said and how its calls were answered. The prompts and the tools are another program's.
fn check_follow_up(recording: &Recording) {
    let (world, service) = recording.stage();
    service.then([recording.split(200), say("Done.")]);
    world.cli("-p Go").prints("Done.");
    let ours = service.latest().body;
    let accepted = read_json(&recording.path.with_extension("request.json"));
    for field in ["stream", "store", "anthropic_version", "model"] {
        assert_eq!(ours[field], accepted[field], "{field}");
    }
    let exchange = |body: &Value| -> Vec<Value> {
        let history = ["contents", "messages", "input"].iter().find_map(|name| body.get(name)).unwrap();
        let after_prompt =
            list(history).iter().skip_while(|item| item["role"] == "user" || item["role"] == "developer");
        after_prompt.map(essentials).collect()
    };
    assert_eq!(exchange(&ours), exchange(&accepted));
}

/// Leaves out what a tool answered, and fields that are optional.
fn essentials(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(essentials).collect(),
        Value::Object(fields) => {
            let mut fields = fields.clone();
            if fields.contains_key("tool_use_id") || fields.contains_key("toolUseId") {
                fields.remove("content");
            }
            if fields.contains_key("call_id") {
                fields.remove("id");
            }
            fields.retain(|name, _| {
                !["response", "output", "status", "is_error", "cache_control"].contains(&name.as_str())
            });
            fields.iter().map(|(name, value)| (name.clone(), essentials(value))).collect()
        }
        _ => value.clone(),
    }
}
