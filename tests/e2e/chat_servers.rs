//! The quirks of servers that imitate Chat Completions. The streams are written from their issue trackers.

use crate::support::*;

fn stream(deltas: &[Value]) -> Step {
    let chunks = deltas.iter().map(|delta| json!({ "choices": [{ "delta": delta, "finish_reason": "" }] }));
    let chunks = chunks.chain([json!({ "choices": [{ "delta": null, "finish_reason": "stop" }] })]);
    Step::Raw(Response::new(200, chunks.map(|chunk| format!("data: {chunk}\n\n")).collect::<String>()))
}

fn served(steps: impl IntoIterator<Item = Step>) -> (World, Service) {
    let world = World::new();
    let service = Service::new(Wire::Chat, steps);
    world.log_in("openai-compatible/local", &service, KEY);
    (world, service)
}

#[test]
fn calls_are_told_apart_whatever_their_ids_and_indexes() {
    let fragment = |id: Value, index: Value, name: &str, arguments: Value| json!({ "tool_calls": [{ "id": id, "index": index, "function": { "name": name, "arguments": arguments } }] });
    let null = || Value::Null;
    let echo = |word: &str| json!({ "command": format!("echo {word}") });
    let text = |word| json!(echo(word).to_string());
    for deltas in [
        vec![fragment(json!("x"), json!(0), "Bash", text("a")), fragment(json!("y"), json!(0), "Bash", text("b"))],
        vec![
            fragment(null(), null(), "Bash", echo("a")),
            fragment(json!(""), null(), "Bash", echo("b")),
            json!({ "tool_calls": [{ "id": "z" }] }),
        ],
        vec![
            fragment(json!("x"), json!(0), "Bash", json!("{\"command\":")),
            fragment(json!("y"), json!(1), "Bash", json!("")),
            fragment(null(), json!(0), "", json!("\"echo a\"}")),
            fragment(json!("y"), json!(1), "Bash", text("b")),
        ],
    ] {
        let (world, service) = served([stream(&deltas), say("Done.")]);
        world.cli("-p Go").prints("Done.");
        assert_eq!(service.results().iter().map(|result| &result.text).collect::<Vec<_>>(), ["a", "b"], "{deltas:?}");
    }
}

#[test]
fn reasoning_is_taken_once_and_goes_back_as_it_came() {
    let twice = stream(&[json!({ "reasoning_content": "Once.", "reasoning": "Once." }), json!({ "content": "One." })]);
    let inline = stream(&[json!({ "content": "<thi" }), json!({ "content": "nk>Inline.</think>\n\nTwo." })]);
    let (world, service) = served([twice, inline]);
    world.cli("-p Go").succeeded();
    assert_eq!(world.cli("-p More --continue").stdout, "Two.\n");
    assert_eq!(
        service.request(1).body["messages"][2],
        json!({ "role": "assistant", "content": "One.", "reasoning_content": "Once." })
    );
}

#[test]
fn an_option_that_the_server_refuses_is_left_out() {
    let refusal = |words| Step::Raw(Response::new(400, Wire::Chat.error("invalid_request_error", words)));
    let (world, service) =
        served([refusal("Use max_completion_tokens instead"), refusal("Extra input: stream_options"), say("Done.")]);
    world.settings(json!({ "maxOutputTokens": 99 })).cli("-p Go").prints("Done.");
    let sent = service.request(2).body;
    assert!(sent["max_completion_tokens"] == 99 && sent.get("max_tokens").or(sent.get("stream_options")).is_none());
}

#[test]
fn a_refusal_is_shown_in_the_models_words() {
    let (world, _service) = served([stream(&[json!({ "refusal": "I cannot help." })])]);
    world.cli("-p Go").failed(1, "declined to go on (I cannot help.)");
}
