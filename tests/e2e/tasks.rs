//! Whole tasks, through each provider.

use crate::support::*;

#[test]
fn a_failing_program_is_found_read_fixed_and_checked() {
    for wire in Wire::ALL {
        let world = World::new();
        world.file("lib/sum.sh", "sum() {\n  echo $(($1 - $2))\n}\n");
        world.file("test.sh", ". lib/sum.sh\n[ \"$(sum 2 3)\" = 5 ] && echo PASS || { echo 'FAIL: sum'; exit 1; }\n");
        let service = Service::new(
            wire,
            [
                reply([thinking("Reproduce it first."), text("Running the test."), bash("sh test.sh")]),
                reply([call("Grep", json!({ "pattern": r"sum\(\)" }))]),
                reply([thinking(""), read("lib/sum.sh")]),
                reply([thinking("It subtracts."), edit("lib/sum.sh", "$1 - $2", "$1 + $2"), bash("sh test.sh")]),
                say("Fixed lib/sum.sh:2."),
            ],
        );

        assert_eq!(world.task(&service, &[]).succeeded().stdout, "Fixed lib/sum.sh:2.\n");
        let results: Vec<_> = service.results().into_iter().map(|result| result.text).collect();
        let listing = "1\tsum() {\n2\t  echo $(($1 - $2))\n3\t}\n";
        assert_eq!(
            results,
            ["FAIL: sum\n[exit code 1]", "lib/sum.sh:1:sum() {\n", listing, "Edited lib/sum.sh at line 2.", "PASS"]
        );
        assert_eq!(world.text("lib/sum.sh"), "sum() {\n  echo $(($1 + $2))\n}\n");
        assert!(service.request(4).mentions("Reproduce it first."), "{wire:?} did not get its thinking back");
        assert_eq!(service.connections(), 1, "{wire:?} did not reuse its connection");
    }
}

#[test]
fn results_keep_call_order_and_a_read_sees_the_write_before_it() {
    let world = World::new();
    world.file("slow", "line\n".repeat(300_000)).file("quick", "old");
    let last_line = call("Read", json!({ "file_path": "slow", "offset": 300_000 }));
    let service =
        Service::claude([reply([last_line, read("quick"), write("quick", "new"), read("quick")]), say("Done.")]);
    world.task(&service, &[]).succeeded();
    let results: Vec<_> = service.results().into_iter().map(|result| result.text).collect();
    assert_eq!(results, ["300000\tline\n", "1\told\n", "Replaced quick (1 line).", "1\tnew\n"]);
}

#[test]
fn cache_marks_cover_the_system_prompt_the_previous_request_and_the_newest_block() {
    let service = Service::claude([reply([bash("true")]), reply([bash("true"), bash("true")]), say("Done.")]);
    World::new().task(&service, &[]).succeeded();
    let body = service.request(2).body;
    let marked = ["/system/0", "/messages/2/content/0", "/messages/4/content/1"];
    assert!(marked.iter().all(|block| body.pointer(block).unwrap()["cache_control"]["type"] == "ephemeral"), "{body}");
    assert_eq!(body.to_string().matches("cache_control").count(), marked.len());
}

#[test]
fn responses_items_go_back_as_they_came_under_one_cache_key() {
    let service =
        Service::new(Wire::Responses, [reply([thinking("Hm."), text("Looking."), bash("true")]), say("Done.")]);
    World::new().task(&service, &[]).succeeded();
    let first = service.request(0).body;
    let second = service.request(1).body;
    assert_eq!(second["input"][1]["summary"], json!([{ "type": "summary_text", "text": "Hm." }]));
    assert_eq!(second["input"][2]["phase"], "commentary");
    assert!(first["prompt_cache_key"].is_string() && first["prompt_cache_key"] == second["prompt_cache_key"]);
}

#[test]
fn each_model_is_asked_to_think_in_the_way_it_accepts() {
    let world = World::new();
    for (wire, model, place, expected) in [
        (Wire::Messages, "claude-opus-5-6", "/thinking/type", json!("adaptive")),
        (Wire::Messages, "claude-haiku-4-5-20251001", "/thinking/type", json!("enabled")),
        (Wire::Messages, "claude-sonnet-4-20250514", "/thinking/type", json!("enabled")),
        (Wire::Messages, "claude-3-5-haiku-20241022", "/thinking", Value::Null),
        (Wire::Responses, "gpt-5.5", "/reasoning/summary", json!("auto")),
        (Wire::Responses, "gpt-4o", "/reasoning", Value::Null),
    ] {
        let service = Service::new(wire, [say("Done.")]);
        world.task(&service, &["--model", model]).succeeded();
        assert_eq!(service.request(0).body.pointer(place).cloned().unwrap_or_default(), expected, "{model}");
    }
}

#[test]
fn a_refused_thinking_option_is_dropped() {
    for (wire, complaint, option) in [
        (Wire::Messages, "adaptive thinking is not supported on this model", "\"thinking\":"),
        (Wire::Responses, "Your organization must be verified to generate reasoning summaries", "\"summary\":"),
    ] {
        let refusal = Response::new(400, wire.error("invalid_request_error", complaint));
        let service = Service::new(wire, [Step::Raw(refusal), say("Done.")]);
        World::new().task(&service, &[]).succeeded();
        assert_eq!([0, 1].map(|index| service.request(index).body.to_string().contains(option)), [true, false]);
    }
}

#[test]
fn the_fixed_prompt_is_at_most_6_kb() {
    let service = Service::claude([say("Done.")]);
    World::new().task(&service, &[]).succeeded();
    let request = service.request(0).body.to_string();
    assert!(request.len() <= 6000, "{}: {request}", request.len());
}

#[test]
fn a_malformed_call_is_told_how_to_succeed() {
    let raw = |arguments: &str| Part::Call { id: None, name: "Read".into(), arguments: arguments.into() };
    let todos =
        json!({ "todos": [{ "content": "Look", "status": "completed" }, { "content": "Fix", "status": "pending" }] });
    let [unknown, missing, broken, listed, planned] = World::new().calls([
        call("read file!", json!({})),
        raw(""),
        raw(r#"{"a": "\ud83d is half"}"#),
        raw("[1]"),
        call("TodoWrite", todos),
    ]);
    unknown.fails("The tools are: Bash, Read, Edit");
    missing.fails("missing field `file_path`").fails(r#""required":["file_path"]"#);
    broken.fails("not valid JSON");
    listed.fails("must be a JSON object");
    planned.says("1 of 2 done");
}

#[test]
fn a_model_that_repeats_one_failing_call_is_warned_and_then_stopped() {
    let service = Service::claude((0..20).map(|_| reply([read("missing")])));
    World::new().task(&service, &[]).failed(1, "kept repeating one Read call");
    assert_eq!(service.requests().len(), 5);
    service.results()[2].fails("has failed 3 times");
}

#[test]
fn a_test_that_keeps_failing_between_edits_is_not_a_repeat() {
    let rounds =
        (0..7).flat_map(|round| [reply([write("f", &round.to_string()), bash("false")]), reply([bash("false")])]);
    let service = Service::claude(rounds.chain([say("Done.")]));
    assert_eq!(World::new().task(&service, &[]).succeeded().stdout, "Done.\n");
}
