//! Replays streams recorded from the real services. `CONTEXT_RECORDINGS` names their folder.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::support::*;

#[test]
fn recordings_give_their_expected_results_however_they_are_split() {
    let Some(root) = std::env::var_os("CONTEXT_RECORDINGS") else {
        // Written directly, as the test runner would swallow `eprintln!`.
        return writeln!(std::io::stderr(), "skipped the recordings: CONTEXT_RECORDINGS is not set").unwrap();
    };
    for (folder, wire, provider) in [
        ("anthropic", Wire::Messages, "claude"),
        ("openai-responses", Wire::Responses, "openai"),
        ("ollama", Wire::Ollama, "ollama"),
        ("openrouter", Wire::Chat, "openrouter"),
        ("zai", Wire::Chat, "zai"),
        ("openai-chat", Wire::Chat, "openai-compatible"),
        ("llamacpp", Wire::Chat, "openai-compatible"),
        // Recorded on its Chat Completions route.
        ("minimax", Wire::Chat, "openai-compatible"),
    ] {
        let world = World::new();
        let run = |service: &Service| {
            world.cli(&format!("provider {provider} {}/v1", service.url)).succeeded();
            if wire != Wire::Ollama {
                world.cli_with_input("login --key-stdin", KEY).succeeded();
            }
            world.settings(json!({ "maxRetries": 1 })).cli("-p Go --max-turns 1 --output-format stream-json")
        };
        let files = fs::read_dir(Path::new(&root).join(folder)).unwrap().map(|entry| entry.unwrap().path());
        let files: Vec<_> = files.filter(|path| !path.to_string_lossy().ends_with(".expect.json")).collect();
        assert!(!files.is_empty(), "{folder} has no recordings");
        for path in files {
            if path.to_string_lossy().ends_with(".error.json") {
                check_error(run, wire, &path)
            } else {
                check_stream(run, wire, &path)
            }
        }
    }
}

fn check_stream(run: impl Fn(&Service) -> Finished, wire: Wire, path: &Path) {
    let bytes = fs::read(path).unwrap();
    let mut expected: Value = serde_json::from_slice(&fs::read(path.with_extension("expect.json")).unwrap()).unwrap();
    expected.as_object_mut().unwrap().remove("format");
    let mut random = fastrand::Rng::with_seed(bytes.len() as u64);
    for longest in [1, 3, 17, 200, 5000, usize::MAX] {
        let mut chunks = Vec::new();
        let mut rest = &bytes[..];
        while let Some(chunk) =
            rest.split_off(..random.usize(1..=longest).min(rest.len())).filter(|chunk| !chunk.is_empty())
        {
            chunks.push(chunk.to_vec());
        }
        let service = Service::new(wire, [Step::Raw(Response { chunks, ..Response::new(200, "") })]);
        let events = run(&service).json_lines();
        let result = events.last().unwrap();
        if let Some(message) = expected["error"]["message"].as_str() {
            assert!(result["error"].as_str().unwrap().contains(message), "{path:?}: {result}");
            assert_eq!(service.requests().len(), 1, "{path:?} was retried");
            continue;
        }
        let of_type = |kind: &'static str| events.iter().filter(move |event| event["type"] == kind);
        let joined = |kind| of_type(kind).map(|event| event["text"].as_str().unwrap()).collect::<String>();
        let message = of_type("assistant").next().unwrap_or_else(|| panic!("{path:?}: {result}"));
        let usage = ["input", "output", "cache_read", "cache_write"]
            .map(|name| (name, message["usage"][format!("{name}_tokens")].clone()));
        let actual = json!({
            "text": joined("text_delta"),
            "reasoning": joined("thinking_delta"),
            "tool_calls": message["tool_calls"],
            "stop": result["stop_reason"],
            "usage": Value::from_iter(usage),
            "error": null,
        });
        assert_eq!(actual, expected, "{path:?} in chunks of up to {longest}");
        assert_eq!([&message["text"], &message["thinking"]], [&expected["text"], &expected["reasoning"]], "{path:?}");
    }
}

/// The file's name starts with the HTTP status.
fn check_error(run: impl Fn(&Service) -> Finished, wire: Wire, path: &Path) {
    let body = fs::read_to_string(path).unwrap();
    let status = path.file_name().unwrap().to_str().unwrap()[..3].parse().unwrap();
    let parsed: Value = serde_json::from_str(&body).unwrap();
    let message = ["/error/metadata/raw", "/error/message", "/detail"]
        .iter()
        .find_map(|place| parsed.pointer(place)?.as_str())
        .unwrap();
    let service = Service::new(wire, [0, 1].map(|_| Step::Raw(Response::new(status, &body))));
    let finished = run(&service).failed(1, message);
    assert_eq!(finished.stderr.contains("Log in with"), status == 401, "{path:?}");
    assert_eq!(
        service.requests().len(),
        if status == 429 || message.contains("'reasoning'") { 2 } else { 1 },
        "{path:?}"
    );
}
