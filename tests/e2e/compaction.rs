//! Long conversations: clearing old results, and summaries.

use std::time::Duration;

use crate::support::*;

fn overflow() -> Step {
    Step::Raw(Response::new(
        400,
        Wire::Messages.error("invalid_request_error", "prompt is too long: 9000 tokens > 8000 maximum"),
    ))
}

#[test]
fn instructions_that_fill_the_window_stop_the_turn_and_are_named() {
    let world = World::new();
    world
        .settings(json!({ "contextWindow": 8000 }))
        .file("AGENTS.md", "Keep every function short and plain.\n".repeat(1100));
    world.task(&Service::claude([]), &[]).failed(1, "in tokens: instructions 10").failed(1, "Shorten AGENTS.md");
}

#[test]
fn after_an_overflow_the_model_has_the_request_the_rules_the_skills_and_a_snapshot() {
    let world = World::new();
    world.file("AGENTS.md", "Never use tabs.").file("web/AGENTS.md", "Prefer signals.").file("web/a", "old");
    world.file(".context/skills/deploy/SKILL.md", "---\ndescription: Ship it\n---\nTag before pushing.");
    let todos = json!({ "todos": [{ "content": "Paint Y", "status": "pending" }] });
    let work = reply([
        call("Skill", json!({ "name": "deploy" })),
        read("web/a"),
        write("x.rs", "bulky text"),
        call("TodoWrite", todos),
        bash("echo boom; exit 1"),
    ]);
    let service = Service::claude([work, overflow(), say("Done.")]).with_window(usize::MAX, "Did X.");
    world.run(&service, &["-p", "Do X, then Y, and last of all Z."]).succeeded();
    let next = service.requests().pop().unwrap();
    for kept in [
        "Do X, then Y, and last of all Z.",
        "Never use tabs.",
        "Prefer signals.",
        "Tag before pushing.",
        "Did X.",
        "Open tasks: Paint Y",
        "Files changed: x.rs",
        "-> boom",
    ] {
        assert!(next.mentions(kept), "{kept}: {}", next.body);
    }
    assert!(!next.mentions("bulky text"));
}

#[test]
fn a_service_that_always_overflows_causes_no_loop() {
    let service = Service::claude([reply([bash("true")]), overflow(), overflow()]).with_window(usize::MAX, "Did it.");
    World::new().task(&service, &[]).failed(1, "The window is full");
}

#[test]
fn a_thousand_steps_fit_a_window_of_32k_and_the_cache_is_rarely_broken() {
    let world = World::new();
    world.settings(json!({ "contextWindow": 32_000 })).file("code.rs", include_str!("support/script.rs"));
    let step = |number: usize| match number % 10 {
        0 => reply([thinking("Look again."), read("code.rs")]),
        1 => reply([bash(&format!("seq -f '12:00:00 INFO step {number} line %g' 400"))]),
        _ => reply([text("Next step."), bash(&format!("seq {number} {}", number + 150))]),
    };
    let service = Service::claude((0..1000).map(step).chain([say("Done.")])).with_window(32_000 * 4, "Many steps ran.");
    Running::start(&mut world.command(&service, &["-p", "Run all the steps."]))
        .wait_up_to(Duration::from_secs(600))
        .succeeded();
    let requests = service.requests();
    assert!(requests.iter().all(|request| request.mentions("Run all the steps.")));
    let cleared = |request: &Request| request.count("[Cleared to make room");
    let breaks = requests.windows(2).filter(|pair| cleared(&pair[0]) != cleared(&pair[1])).count();
    assert!((1..50).contains(&breaks), "{breaks}");
}

#[test]
fn a_cleared_result_can_be_read_again_and_is_never_called_unchanged() {
    let world = World::new();
    world.settings(json!({ "contextWindow": 16_000, "contextProfile": "exploration" }));
    for number in 0..8 {
        _ = world.file(&format!("f{number}"), format!("line of file {number}\n").repeat(400));
    }
    let whole = |number: usize| call("Read", json!({ "file_path": format!("f{number}"), "mode": "diff" }));
    let service = Service::claude((0..8).map(|number| reply([whole(number)])).chain([
        reply([whole(0)]),
        reply([read("result:2")]),
        say("Done."),
    ]));
    world.task(&service, &[]).succeeded();
    let results = service.results();
    results[0].says("Read result:2");
    service.request(9).results()[8].says("400\tline of file 0");
    results[9].says("line of file 0");
}

#[test]
fn compact_takes_a_focus_and_a_hook_can_stop_it() {
    let world = World::new();
    let service = Service::claude([say("A long answer."), say("Next.")]).with_window(usize::MAX, "The gist.");
    let mut repl = world.repl(&service, &[]);
    repl.send("/compact").wait_for("nothing to compact");
    repl.send("First").wait_idle("A long answer.");
    repl.send("/compact the schema").wait_idle("Compacted the conversation");
    repl.send("/context").wait_for("summaries and notes");
    repl.send("Second").wait_idle("Next.");
    assert!(service.request(1).mentions("attend to: the schema"));
    assert!(service.request(2).mentions("The gist.") && !service.request(2).mentions("A long answer."));

    world.settings(json!({ "hooks": { "PreCompact": [{ "matcher": "manual", "hooks": [{ "command": "echo not-now >&2; exit 2" }] }] } }));
    let service = Service::claude([say("Hello.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send("First").wait_idle("Hello.");
    repl.send("/compact").wait_for("not-now");
}

#[test]
fn the_snapshot_names_files_that_commands_changed_and_no_error_that_was_fixed() {
    let world = World::new();
    world.file("check.sh", "grep -q fixed f1 || { echo cart is broken; exit 1; }");
    let steps = [
        bash("sh check.sh"),
        edit("check.sh", "absent", "new"),
        edit("check.sh", "broken", "wrong"),
        bash("for n in 1 2 3 4 5; do echo fixed > f$n; done"),
        bash("sh ./check.sh && echo fine"),
    ];
    let service = Service::claude(steps.map(|step| reply([step])).into_iter().chain([say("Fixed."), say("Ready.")]));
    let service = service.with_window(usize::MAX, "Did it.");
    let mut repl = world.repl(&service, &[]);
    repl.send("Fix it").wait_idle("Fixed.");
    repl.send("/compact").wait_idle("ompacted");
    repl.send("Next").wait_idle("Ready.");
    let next = service.requests().pop().unwrap();
    assert!(
        next.mentions("Files changed: check.sh; f1; f2; f3; f4; f5") && !next.mentions("Latest errors"),
        "{}",
        next.body
    );
}
