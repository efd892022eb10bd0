//! Streams that break, stall, mislead or fail. The error bodies here are hand-made, after the services' docs.

use std::time::{Duration, SystemTime};

use crate::support::*;

fn failing(wire: Wire, status: u16, kind: &str, message: &str) -> Response {
    Response::new(status, wire.error(kind, message)).header("retry-after-ms", 1)
}

#[test]
fn the_calls_received_count_and_not_the_stop_reason() {
    let steps = [reply([bash("echo ran")]).stopping("end_turn"), say("Done.").stopping("tool_use")];
    let service = Service::claude(steps);
    assert_eq!(World::new().task(&service, &[]).succeeded().stdout, "Done.\n");
    service.results()[0].says("ran");
}

#[test]
fn a_call_that_is_cut_does_not_run_and_the_model_is_told_to_write_less() {
    let partial = |arguments: &str| Part::Call { id: None, name: "Write".into(), arguments: arguments.into() };
    for (wire, limit) in [(Wire::Messages, "max_tokens"), (Wire::Responses, "max_output_tokens")] {
        let whole = || reply([write("m", &"long ".repeat(40))]);
        let steps = [
            reply([partial(r#"{"file_path":"m","content":"abc"#)]).stopping(limit),
            reply([partial("")]).stopping(limit),
            whole().broken_after("long", Ending::Clean),
            whole().broken_after("long", Ending::Dropped),
            say("Done."),
        ];
        let world = World::new();
        let service = Service::new(wire, steps);
        world.task(&service, &[]).succeeded();
        assert_eq!(service.results().iter().filter(|result| result.text.contains("Write less at a time")).count(), 4);
        assert!(!world.has("m"));
    }
}

#[test]
fn an_answer_that_is_cut_or_declined_is_printed_but_is_a_failure() {
    let service = Service::claude([
        say("Half an").stopping("max_tokens"),
        reply([bash("touch m")]).stopping("refusal"),
        say("Done."),
    ]);
    let world = World::new();
    assert_eq!(world.task(&service, &[]).failed(1, "cut off (max_tokens)").stdout, "Half an\n");
    world.task(&service, &["--continue"]).failed(1, "declined");
    world.task(&service, &["--continue"]).succeeded();
    assert!(!world.has("m"));
}

#[test]
fn a_stream_that_ends_early_is_retried_and_its_text_is_not_kept() {
    for (wire, ending) in Wire::ALL.into_iter().zip([Ending::Clean, Ending::Dropped, Ending::Clean]) {
        let service = Service::new(wire, [say("Lost words").broken_after("Lost", ending), say("Whole.")]);
        let finished = World::new().task(&service, &[]).succeeded();
        assert!(finished.stdout == "Whole.\n" && finished.stderr.contains("Retry 1 of 5"), "{finished:?}");
        assert_eq!(service.request(0).body, service.request(1).body);
    }
}

#[test]
fn silence_ends_in_a_timeout_and_bounded_visible_retries() {
    let service = Service::claude((0..5).map(|_| say("One chunk").broken_after("One", Ending::Silent)));
    let finished = World::new().settings(json!({ "idleTimeoutSeconds": 1, "maxRetries": 1 })).task(&service, &[]);
    finished.failed(1, "sent nothing for 1s. Retry 1 of 1");
    assert_eq!(service.requests().len(), 2);
}

#[test]
fn an_open_socket_after_the_last_event_holds_nothing_up() {
    let service = Service::claude([say("Done.").broken_after("message_stop", Ending::Silent)]);
    assert_eq!(World::new().task(&service, &[]).succeeded().stdout, "Done.\n");
}

#[test]
fn an_interrupt_ends_a_silent_stream_or_a_wait_to_retry() {
    let busy = Response::new(429, "").header("retry-after", 100);
    for step in [say("One chunk").broken_after("One", Ending::Silent), Step::Raw(busy)] {
        let world = World::new();
        let service = Service::claude([step]);
        let running = Running::start(&mut world.command(&service, &["-p", "Go"]));
        service.request(0);
        running.signal(libc::SIGINT);
        running.wait().failed(130, "interrupted");
    }
}

#[test]
fn retries_honour_the_delay_and_are_bounded() {
    let slow = Response::new(429, Wire::Messages.error("rate_limit_error", "Slow down")).header("retry-after", "1.25");
    let busy = (0..9).map(|_| Step::Raw(failing(Wire::Messages, 529, "overloaded_error", "Overloaded")));
    let service = Service::claude([Step::Raw(slow)].into_iter().chain(busy));
    World::new()
        .task(&service, &[])
        .failed(1, "Slow down (HTTP 429). Retry 1 of 5 in 1.2 s")
        .failed(1, "claude/default: Overloaded");
    assert!(service.request(1).received - service.request(0).received >= Duration::from_millis(1250));
    assert_eq!(service.requests().len(), 6);
}

#[test]
fn what_a_retry_cannot_cure_is_shown_and_not_retried() {
    let capped = json!({ "error": { "type": "rate_limit_error", "message": "Monthly cap", "details": { "error_code": "enforced_spend_limit_reached" } } });
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    for (wire, response, words) in [
        (Wire::Messages, Response::new(429, capped), "Monthly cap"),
        (Wire::Messages, Response::new(429, "").header("retry-after", tomorrow), "asks for a wait of 86"),
        (Wire::Messages, failing(Wire::Messages, 500, "api_error", "Fatal").header("x-should-retry", false), "Fatal"),
        (Wire::Messages, Response::new(200, Wire::Messages.error("billing_error", "In a 200")), "In a 200"),
        (Wire::Messages, Response::new(404, "<html>Not here</html>"), "Not here</html> (HTTP 404)"),
        (Wire::Responses, failing(Wire::Responses, 429, "insufficient_quota", "No credit"), "No credit"),
        (Wire::Responses, failing(Wire::Responses, 429, "rate_limit_exceeded", "Request too large for"), "too large"),
        (Wire::Responses, failing(Wire::Responses, 401, "invalid_api_key", "Wrong"), "Check the key in OPENAI_API_KEY"),
        (Wire::Ollama, failing(Wire::Ollama, 404, "", "model 'local' not found"), "ollama pull local"),
    ] {
        let service = Service::new(wire, [Step::Raw(response)]);
        World::new().task(&service, &[]).failed(1, words);
        assert_eq!(service.requests().len(), 1, "{words}");
    }
}

#[test]
fn a_passing_error_inside_a_stream_is_shown_and_retried() {
    for (wire, event) in [
        (Wire::Messages, format!("data: {}\n\n", Wire::Messages.error("overloaded_error", "Busy now"))),
        (
            Wire::Responses,
            format!("data: {}\n\n", json!({ "type": "error", "code": "server_error", "message": "Busy now" })),
        ),
        (Wire::Ollama, format!("{}\n", Wire::Ollama.error("", "Busy now"))),
    ] {
        let broken = say("Some words").altered(|response| response.chunks[2] = event.into());
        let finished = World::new().task(&Service::new(wire, [broken, say("Done.")]), &[]).succeeded();
        assert!(finished.stderr.contains("Busy now. Retry 1"), "{finished:?}");
    }
}

#[test]
fn ollama_gets_a_window_that_holds_the_prompt_or_the_user_gets_an_error() {
    let too_small = Step::Raw(failing(Wire::Ollama, 400, "", "the input length exceeds the context length"));
    let world = World::new();
    let service = Service::new(Wire::Ollama, [say("1"), say("2"), too_small, say("3")]);
    let ask =
        |words| Running::with_input(&mut world.command(&service, &["-p"]), "word ".repeat(words).as_bytes()).wait();
    for words in [5000, 30_000, 1] {
        ask(words).succeeded();
    }
    ask(200_000).failed(1, "would not fit in 131072");
    world.settings(json!({ "contextWindow": 8192 }));
    ask(10_000).failed(1, "would not fit in 8192");
    let windows: Vec<_> = service.requests().iter().map(|request| request.body["options"]["num_ctx"].clone()).collect();
    assert_eq!(windows, [32_768, 65_536, 32_768, 65_536]);
}
