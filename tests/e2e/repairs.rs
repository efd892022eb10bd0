//! Rejections and odd streams that must not stop a conversation. The bodies are written from services' documentation and
//! issue trackers.

use crate::support::*;

fn served(profile: &str, steps: impl IntoIterator<Item = Step>) -> (World, Service) {
    let setup = Setup::named(profile);
    let world = World::new();
    let service = Service::new(setup.wire, steps);
    world.connect(setup, &service);
    (world, service)
}

fn rejection(wire: Wire, words: &str) -> Step {
    Step::Raw(Response::new(400, wire.error("invalid_request_error", words)))
}

fn raw(stream: &str) -> Step {
    Step::Raw(Response::new(200, stream))
}

#[test]
fn a_server_that_takes_no_images_gets_the_conversation_without_them() {
    let (world, service) = served("openai-compatible/main", []);
    let mut script = vec![say("Again."), say("Done."), reply([read("a.png")])];
    let service = service.minding(move |request| match request.mentions("image_url") {
        true => rejection(Wire::Chat, "image input is not supported"),
        false => script.pop().unwrap(),
    });
    image::RgbImage::new(8, 8).save(world.project.join("a.png")).unwrap();
    assert!(world.cli("-p Go").prints("Done.").stderr.contains("without its images"));
    world.cli("-p More --continue").prints("Again.");

    let service = {
        drop(service);
        Service::new(Wire::Chat, [reply([read("a.png")]), say("Done.")])
    };
    world.connect(Setup::named("openai-compatible/main"), &service);
    world.settings(json!({ "models": { "beta": { "acceptsImages": false } } })).cli("-p Go").prints("Done.");
    assert!(!service.latest().mentions("image_url"));
}

#[test]
fn a_rule_about_history_that_we_do_not_know_is_met_with_a_transcript() {
    let (world, service) = served("openai-compatible/main", []);
    let mut script = vec![say("Done."), reply([bash("echo $((6 * 7))")])];
    let service = service.minding(move |request| match request.results().is_empty() {
        true => script.pop().unwrap(),
        false => rejection(Wire::Chat, "Conversation roles must alternate user/assistant"),
    });
    assert!(world.cli("-p Go").prints("Done.").stderr.contains("as plain text"));
    assert!(service.latest().mentions("[Its result]\n42"));
}

#[test]
fn a_rejection_that_no_repair_helps_is_reported_and_leaves_the_history_whole() {
    let refusals = (0..2).map(|_| rejection(Wire::Chat, "messages[0]: the system role is not allowed"));
    let (world, service) = served("openai-compatible/main", [reply([bash("echo kept")])].into_iter().chain(refusals));
    world.cli("-p Go").failed(1, "the system role is not allowed");
    service.then([say("Done.")]);
    world.cli("-p More --continue").prints("Done.");
    assert_eq!(service.results()[0].text, "kept");
}

#[test]
fn an_overflow_in_a_gateways_words_makes_room() {
    let overflow = rejection(Wire::Chat, "litellm.ContextWindowExceededError: too much");
    let (world, service) = served("openai-compatible/main", [reply([bash("true")]), overflow, say("Done.")]);
    let service = service.with_window(usize::MAX, "The gist.");
    world.cli("-p Go").prints("Done.");
    assert!(service.latest().mentions("The gist."));
}

#[test]
fn content_in_parts_and_a_lone_surrogate_are_shown() {
    let chunk = |delta: &str| format!("data: {{\"choices\":[{{\"delta\":{delta}}}]}}\n\n");
    let parts =
        r#"{"content":[{"type":"thinking","thinking":[{"type":"text","text":"Hm."}]},{"type":"text","text":"One "}]}"#;
    let end = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n";
    let stream = [&chunk(parts), &chunk(r#"{"content":"\ud83d two"}"#), end].concat();
    let (world, _service) = served("mistral/main", [raw(&stream)]);
    assert_eq!(world.cli("-p Go").succeeded().stdout, "One \u{fffd} two\n");
}

#[test]
fn a_stream_of_pings_alone_times_out() {
    let (address, _) = serve(None, |_| {
        let (beat, pace) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            while beat.send(()).is_ok() {
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
        });
        let chunks = vec![b"event: ping\ndata: {\"type\":\"ping\"}\n\n".to_vec(); 10_000];
        Response { chunks, pace: Some(pace), ..Response::new(200, "") }
    });
    let world = World::new();
    world.settings(json!({ "idleTimeoutSeconds": 1, "maxRetries": 0 }));
    let mut command = world.bare(&["-p", "Go"]);
    command.env("ANTHROPIC_BASE_URL", format!("http://{address}")).env("ANTHROPIC_API_KEY", KEY);
    Running::start(&mut command).wait().failed(1, "keep");
}

#[test]
fn a_failure_inside_a_stream_is_retried_only_if_that_can_help() {
    let failed = |code: &str, message: &str| {
        let event = json!({ "type": "response.failed", "response": { "error": { "code": code, "message": message } } });
        raw(&format!("data: {event}\n\n"))
    };
    for (code, message, advice) in [
        ("bio_policy", "Not allowed", "Not allowed"),
        ("workplace_individual_usage_limit_exceeded", "Spent", "Check the account's credit"),
        ("rate_limit_exceeded", "Please try again in 1h.", "try again in 1h"),
    ] {
        let (world, service) = served("openai/main", [failed(code, message)]);
        world.cli("-p Go").failed(1, advice);
        assert_eq!(service.requests().len(), 1, "{code}");
    }

    let throttled = bedrock_frame(":exception-type", "throttlingException", &json!({ "message": "Try again in 1ms." }));
    for profile in ["bedrock/claude", "bedrock/nova"] {
        let first = Step::Raw(Response { chunks: vec![throttled.clone()], ..Response::new(200, "") });
        let damaged = say("Lost.").altered(|response| response.chunks[1][20] ^= 1);
        let (world, _service) = served(profile, [first, damaged, say("Done.")]);
        assert_eq!(world.cli("-p Go").succeeded().stdout, "Done.\n");
    }
}

#[test]
fn what_came_before_a_refusal_is_not_sent_again() {
    for (profile, word) in [("claude/main", "refusal"), ("gemini/main", "SAFETY"), ("bedrock/nova", "content_filtered")]
    {
        let (world, service) = served(profile, [say("Half of it").stopping(word), say("Done.")]);
        world.cli("-p Go").failed(1, "declined to go on");
        world.cli("-p Other --continue").prints("Done.");
        assert!(!service.latest().mentions("Half of it"), "{profile}");
    }
}

#[test]
fn each_service_gets_the_options_that_it_needs() {
    let sent = |profile: &str, flags: &str| {
        let (world, service) = served(profile, [say("Done.")]);
        world.cli(&format!("-p Go{flags}")).succeeded();
        service.latest().body
    };
    assert_eq!(sent("claude/main", "")["max_tokens"], 64_000);
    assert_eq!(sent("minimax/main", "")["thinking"]["type"], "adaptive");
    assert_eq!(sent("zai/main", "")["tool_stream"], true);
    assert_eq!(sent("openai/main", "")["reasoning"]["effort"], "medium");
    for model in ["openrouter/auto", "~anthropic/claude-sonnet-latest"] {
        assert!(sent("openrouter/main", &format!(" --model {model}")).to_string().contains("cache_control"), "{model}");
    }
    // A model that is newer than the catalogue has its family's limits.
    assert_eq!(sent("claude/main", " --model claude-sonnet-9")["max_tokens"], 64_000);
}

#[test]
fn with_little_credit_openrouter_is_asked_for_a_shorter_answer() {
    let error =
        json!({ "error": { "code": 402, "message": "You requested up to 64000 tokens, but can only afford 5000." } });
    let (world, service) = served("openrouter/main", [Step::Raw(Response::new(402, error)), say("Done.")]);
    world.cli("-p Go").prints("Done.");
    assert!(service.latest().body["max_tokens"].as_u64().is_some_and(|most| most <= 5000));
}
