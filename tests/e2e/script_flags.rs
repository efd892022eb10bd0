//! The flags with which a script shapes a task.

use crate::support::*;

const SCHEMA: &str = r#"{"type":"object","properties":{"count":{"type":"integer","minimum":1}},"required":["count"]}"#;

#[test]
fn a_system_prompt_replaces_ours_or_adds_to_it_and_cannot_change_later() {
    let service = Service::claude((0..3).map(|_| say("Arr.")));
    let world = World::new();
    world.file("AGENTS.md", "Use tabs.");
    world.task(&service, &["--append-system-prompt", "- Talk like a pirate."]).succeeded();
    let usual = service.request(0).system().to_owned();
    assert!(usual.ends_with("- Talk like a pirate."));
    for more in [&[][..], &["--continue"]] {
        world.task(&service, &[&["--system-prompt", "You are a parrot."], more].concat()).succeeded();
        let own = service.latest().system().to_owned();
        assert!(own.starts_with("You are a parrot.") && own.contains("Use tabs.") && !own.contains(&usual[..40]));
    }
    world.task(&service, &["--continue", "--system-prompt", "You are a crow."]).failed(1, "keeps the system prompt");
}

#[test]
fn an_answer_that_misses_its_schema_is_asked_for_again() {
    let service = Service::claude([
        submit("StructuredOutput", &json!({ "count": 0 })),
        submit("StructuredOutput", &json!({ "count": 3 })),
    ]);
    let world = World::new();
    let result = world.task(&service, &["--json-schema", SCHEMA, "--output-format", "json"]).document();
    assert_eq!(result["structured_output"], json!({ "count": 3 }));
    service.results()[0].fails("#/count: 0 is less than the minimum");

    service.then((0..3).map(|_| say("There are three.")));
    assert_eq!(world.task(&service, &["--json-schema", SCHEMA]).failed(1, "in 3 tries").stdout, "");
}

#[test]
fn a_schema_may_be_a_file_may_describe_a_list_and_may_join_an_earlier_conversation() {
    let world = World::new();
    world.file("list.json", r##"{"type":"array","items":{"$ref":"#/$defs/name"},"$defs":{"name":{"type":"string"}}}"##);
    let through_gateway = json!({ "name": "StructuredOutput", "arguments": { "answer": ["a", "b"] } });
    let service = Service::claude([say("Hello."), submit("UseTool", &through_gateway)]);
    world.task(&service, &[]).succeeded();
    assert_eq!(
        world.task(&service, &["--continue", "--json-schema", "list.json"]).succeeded().stdout,
        "[\"a\",\"b\"]\n"
    );
    assert!(service.latest().mentions("StructuredOutput"));
    for (bad, cause) in [(r#"{"type":7}"#, "not a JSON Schema"), ("{oops", "line 1"), ("missing.json", "nor a file")] {
        world.task(&service, &["--json-schema", bad]).failed(2, cause);
    }
}

#[test]
fn a_budget_counts_subagents_and_only_what_this_run_spends() {
    let service = Service::deciding(Wire::Messages, |request| match request.system().contains("You are a subagent") {
        true => reply([bash(&format!("echo {}", request.results().len()))]),
        false if request.mentions("Enough") => say("Done."),
        false => reply([call("Agent", json!({ "description": "Dig", "prompt": "Dig on" }))]),
    });
    let world = World::new();
    let result =
        world.task(&service, &["--max-budget-usd", "0.001", "--output-format", "json"]).failed(1, "budget").json();
    assert_eq!(result["subtype"], "error_max_budget_usd");
    assert!((2..10).contains(&service.requests().len()), "{result}");
    world.run(&service, &["-p", "Enough", "--continue", "--max-budget-usd", "0.001"]).prints("Done.");
}

#[test]
fn servers_from_a_flag_are_used_for_that_run_alone() {
    let servers =
        json!({ "mcpServers": { "all": { "command": peer("node_modules/.bin/mcp-server-everything") } } }).to_string();
    let world = World::new();
    let echo = || [call("mcp__all__echo", json!({ "message": "hi" }))];
    world.file("servers.json", &servers);
    for config in [&servers, "servers.json"] {
        world.attempt(&["--mcp-config", config, "--allowedTools", "mcp__all"], echo())[0].says("Echo: hi");
    }
    assert!(world.attempt(&["--allowedTools", "mcp__all"], echo())[0].is_error);
    world.cli("-p Go --mcp-config {}").failed(2, "no server");
}
