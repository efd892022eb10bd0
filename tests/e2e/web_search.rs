//! `WebSearch`. The recordings test what the model services really send.

use crate::support::*;

fn search(arguments: Value) -> Step {
    reply([call("WebSearch", arguments)])
}

#[test]
fn a_providers_own_search_is_a_request_apart_and_is_counted() {
    let world = World::new();
    let service = Service::claude([
        search(json!({ "query": "tide times", "allowed_domains": ["a.example"] })),
        say("At noon."),
        say("Done."),
    ]);
    world.task(&service, &[]).prints("Done.");
    let apart = service.request(1);
    assert!(apart.mentions("tide times") && !apart.mentions("Do the task."));
    assert_eq!(apart.body["tools"][0]["allowed_domains"], json!(["a.example"]));
    service.results()[0].says("At noon.").says("no sources");
    world.cli("cost").prints("main search");
}

#[test]
fn another_provider_needs_a_profile_that_the_user_chose() {
    let result =
        |host: &str| json!({ "title": "Tides", "link": format!("https://{host}/t"), "content": "High\nat noon" });
    let results = json!({ "search_result": [result("www.a.example"), result("b.example")] });
    let searcher = Service::new(Wire::Chat, []).page("/v1/web_search", results);
    let query = || search(json!({ "query": "tides", "blocked_domains": ["b.example"] }));
    let local = Service::new(Wire::Ollama, [query(), say("No."), query(), say("Yes.")]);
    let world = World::new();
    world.connect(Setup::named("zai/main"), &searcher).connect(Setup::named("ollama/main"), &local);
    world.cli("-p Go").prints("No.");
    local.results()[0].says("ollama has no search of its own").says("/config searchProfile");
    world.cli("config searchProfile zai/main").succeeded();
    world.cli("-p Go").prints("Yes.");
    local.results()[0].says("- Tides <https://www.a.example/t> High at noon").lacks("b.example");
    world.cli("cost").prints("zai/main").prints("$0.01");
}

#[test]
fn rules_apply_to_it_and_a_secret_is_not_searched_for() {
    let world = World::new();
    world.attempt(&["--disallowedTools", "WebSearch"], [call("WebSearch", json!({ "query": "a" }))])[0]
        .fails("WebSearch");
    world.permissions(json!({ "ask": ["WebSearch"] }));
    world.attempt(&[], [call("WebSearch", json!({ "query": "a" }))])[0].fails("your rules ask about");

    world.permissions(json!({})).file(".env", "API_TOKEN=hush-hush-12345678\n");
    let service =
        Service::claude([search(json!({ "query": "what is hush-hush-12345678" })), say("Nothing."), say("Done.")]);
    world.task(&service, &[]).succeeded();
    assert!(!service.request(1).mentions("hush-hush-12345678"));
}
