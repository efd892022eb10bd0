//! History stays valid through interruptions, resumes and changes of provider.

use crate::support::*;

#[test]
fn continue_and_resume_carry_on_with_the_same_prompt_and_model() {
    let world = World::new();
    let service =
        Service::claude([reply([thinking("Signed."), text("First.")]), say("Second."), say("Third."), say("Fourth.")]);
    let first = world.run(&service, &["-p", "One", "--model", "chosen", "--output-format", "json"]).succeeded().json();
    world.run(&service, &["-p", "Other"]).succeeded();
    // A new conversation would now be told that this is a repository, and would lack a tool.
    world.file(".git/HEAD", "");
    world
        .run(
            &service,
            &["-p", "Again", "--resume", &first["session_id"].as_str().unwrap()[..8], "--disallowedTools", "Bash"],
        )
        .succeeded();
    world.run(&service, &["-p", "More", "--continue"]).succeeded();

    let opening = service.request(0).body;
    let last = service.request(3);
    assert!(["system", "tools", "model"].iter().all(|part| opening[part] == last.body[part]));
    assert!(["One", "Signed.", "First.", "Again", "Third.", "More"].iter().all(|words| last.mentions(words)));
    assert!(!last.mentions("Second."));
}

#[test]
fn a_history_that_was_encoded_step_by_step_is_the_same_as_one_encoded_whole() {
    for wire in Wire::ALL {
        let world = World::new();
        world.file("long.txt", "words ".repeat(100));
        world
            .file(".context/profiles/own.toml", "[read]\nprefer_cache = true")
            .settings(json!({ "contextProfile": "own" }));
        // The reads after the first are repeats, which refer to a message that is no longer encoded.
        let read = |number: usize| call("Read", json!({ "file_path": "long.txt", "limit": 10 + number }));
        let step = |number| reply([thinking("Hm."), text(&format!("Step {number}.")), read(number)]);
        let service = Service::new(wire, (0..7).map(step).chain([say("Done."), say("Again.")]));
        world.task(&service, &["--provider", wire.provider()]).succeeded();
        world.task(&service, &["--continue"]).succeeded();

        let history_of = |index| {
            let body = service.request(index).body;
            let mut list = body.get("messages").unwrap_or(&body["input"]).clone();
            list.sort_all_objects();
            list.to_string().trim_end_matches(']').replace(r#""cache_control":{"type":"ephemeral"},"#, "")
        };
        assert!(history_of(8).starts_with(&history_of(7)), "{wire:?}:\n{}\n{}", history_of(7), history_of(8));
        assert_eq!(service.request(7).count("Unchanged"), 6, "{wire:?}");
    }
}

#[test]
fn a_conversation_belongs_to_its_folder() {
    let world = World::new();
    let service = Service::claude([say("Done.")]);
    let id = world.task(&service, &["--output-format", "json"]).succeeded().json()["session_id"].clone();
    let elsewhere = |flags: &[&str]| {
        Running::start(world.command(&service, &["-p", "Go"]).args(flags).current_dir(&world.home)).wait()
    };
    elsewhere(&["--continue"]).failed(1, "no conversation to continue");
    elsewhere(&["--resume", id.as_str().unwrap()]).failed(1, "Resume it from there");
}

#[test]
fn every_call_has_one_result_after_an_interrupt_or_a_kill() {
    for (wire, signal) in Wire::ALL.into_iter().flat_map(|wire| [(wire, libc::SIGINT), (wire, libc::SIGKILL)]) {
        let world = World::new();
        let started = world.fifo("started");
        let released = world.fifo("held");
        let calls =
            [thinking("Three."), bash("echo quick"), bash("exec 3>held; echo > started; sleep 600"), bash("touch m")];
        let service = Service::new(wire, [reply(calls), say("Done.")]);
        let running = Running::start(&mut world.command(&service, &["-p", "Go", "--allowedTools", "Bash"]));
        started.recv_timeout(PATIENCE).unwrap();
        running.signal(signal);
        assert_eq!(running.wait().status, (signal == libc::SIGINT).then_some(130));
        released.recv_timeout(PATIENCE).expect("the command outlived the interrupt");

        world.task(&service, &["--continue"]).succeeded();
        let [quick, slow, last] = &service.results()[..] else { panic!("{:?}", service.results()) };
        assert!(quick.text == "quick" && slow.text.contains("interrupted") && last.text.contains("interrupted"));
        assert!(!world.has("m"));
    }
}

#[test]
fn a_repeated_empty_or_odd_call_id_still_pairs_with_its_result_on_any_provider() {
    let world = World::new();
    let calls = [("call_1", "a"), ("call_1", "b"), ("", "c"), ("functions.Bash:0", "d")];
    let steps = calls.map(|(id, word)| reply([bash(&format!("echo {word}")).with_id(id)]));
    let first = Service::new(Wire::Ollama, steps.into_iter().chain([say("Done.")]));
    world.task(&first, &[]).succeeded();

    let second = Service::claude([say("Done.")]);
    world.task(&second, &["--continue", "--provider", "claude"]).succeeded();
    let body = second.request(0).body;
    for (index, result) in second.results().iter().enumerate() {
        let call = &body["messages"][2 * index + 1]["content"][0];
        assert_eq!(
            (&call["id"], &call["input"]["command"]),
            (&json!(result.id), &json!(format!("echo {}", result.text)))
        );
    }
    assert_eq!(second.results().len(), calls.len());
}

#[test]
fn a_conversation_moves_between_any_two_accounts_without_their_reasoning() {
    for (from, to) in Wire::ALL.into_iter().flat_map(|from| Wire::ALL.map(|to| (from, to))) {
        let world = World::new();
        let first = Service::new(from, [reply([thinking("Private."), bash("echo kept")]), say("Back.")]);
        world.task(&first, &["--max-turns", "1"]).failed(1, "--max-turns");
        let second = Service::new(to, [reply([thinking("Other."), text("Done.")])]);
        world.task(&second, &["--continue", "--provider", to.provider()]).succeeded();
        assert!(!second.request(0).mentions("Private.") && second.results()[0].text == "kept", "{from:?} to {to:?}");
        world.task(&first, &["--continue", "--provider", from.provider()]).succeeded();
        assert!(first.request(1).mentions("Private.") && !first.request(1).mentions("Other."));
    }
}

#[test]
fn rejected_reasoning_is_dropped_for_good() {
    let refusal = Wire::Messages.error("invalid_request_error", "messages.1: bound to a different conversation");
    let signed = reply([thinking("Signed."), bash("true")]);
    let world = World::new();
    let service = Service::claude([signed, Step::Raw(Response::new(400, refusal)), say("One."), say("Two.")]);
    world.task(&service, &[]).succeeded();
    world.task(&service, &["--continue"]).succeeded();
    assert_eq!([1, 2, 3].map(|index| service.request(index).mentions("Signed.")), [true, false, false]);
}

#[test]
fn an_empty_reply_or_one_of_thinking_alone_leaves_a_valid_history() {
    for wire in Wire::ALL {
        let world = World::new();
        let service = Service::new(wire, [reply([thinking("Hm.")]), reply([thinking("Hm."), text(" ")]), say("Done.")]);
        world.task(&service, &[]).failed(1, "empty");
        world.task(&service, &["--continue"]).failed(1, "empty");
        assert_eq!(world.task(&service, &["--continue"]).succeeded().stdout, "Done.\n");
    }
}

#[test]
fn an_overflow_stops_at_once_and_says_what_fills_the_window() {
    let overflow = Wire::Messages.error("invalid_request_error", "prompt is too long: 11000 tokens > 8000 maximum");
    let service = Service::claude([Step::Raw(Response::new(400, overflow))]);
    World::new().run(&service, &["-p", &"word ".repeat(8000)]).failed(1, "in tokens: your messages 100");
    assert_eq!(service.requests().len(), 1);
}

#[test]
fn one_conversation_passes_through_every_ordered_pair_of_formats() {
    let route = [0, 0, 1, 0, 2, 0, 3, 1, 1, 2, 1, 3, 2, 2, 3, 3, 0];
    assert_eq!(route.windows(2).collect::<std::collections::HashSet<_>>().len(), Wire::ALL.len().pow(2));
    let step = |number| reply([thinking("Private."), text("Running."), bash(&format!("echo {number}")), read("none")]);
    let world = World::new();
    let services = Wire::ALL.map(|wire| Service::new(wire, route.iter().map(step)));
    for (hop, service) in route.iter().map(|&index| &services[index]).enumerate() {
        let resume = if hop > 0 { &["--continue"][..] } else { &[] };
        world
            .task(service, &[&["--max-turns", "1", "--provider", service.wire.provider()], resume].concat())
            .failed(1, "--max-turns");
        assert_eq!(service.results().len(), 2 * hop);
    }
}
