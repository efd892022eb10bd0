//! Going on with another account when one is spent. The error bodies are written from the services' documentation.

use crate::support::*;

fn failure(status: u16, body: Value) -> Step {
    Step::Raw(Response::new(status, body).header("retry-after-ms", 1))
}

fn no_credit() -> Step {
    failure(400, Wire::Messages.error("invalid_request_error", "Your credit balance is too low"))
}

#[test]
fn the_chain_is_followed_visibly_and_the_conversation_stays_where_it_ends() {
    let first = Service::claude([reply([thinking("Private."), bash("echo kept")]), no_credit()]);
    let second = Service::new(
        Wire::Chat,
        (0..2).map(|_| failure(429, json!({ "error": { "code": "1302", "message": "Busy" } }))),
    );
    let third = Service::new(Wire::Responses, [say("Done."), say("Still here.")]);
    let world = World::new();
    world
        .log_in("zai/b", &second, KEY)
        .log_in("openai/c", &third, KEY)
        .log_in("claude/a", &first, KEY)
        .settings(json!({ "maxRetries": 1 }));
    world.cli("provider minimax profile keyless").succeeded();
    world.cli("profile fallback claude/a minimax/keyless zai/b openai/c").prints("zai/b, then openai/c");

    let events = world.cli("-p Go --profile a --output-format stream-json").succeeded().json_lines();
    let moves: Vec<_> = events.iter().filter(|event| event["type"] == "failover").map(|event| &event["to"]).collect();
    assert_eq!(moves, ["zai/b", "openai/c"]);
    assert!(third.results()[0].text == "kept" && !third.request(0).mentions("Private."));
    world.cli("-p More --continue").prints("Still here.");
    assert_eq!([&first, &second, &third].map(|service| service.requests().len()), [2, 2, 2]);
}

#[test]
fn nothing_moves_without_a_chain_or_after_an_authentication_error() {
    let first = Service::claude([
        no_credit(),
        failure(401, Wire::Messages.error("authentication_error", "Revoked")),
        no_credit(),
    ]);
    let spare = Service::claude([no_credit()]);
    let world = World::new();
    world.log_in("claude/spare", &spare, KEY).log_in("claude/a", &first, KEY);
    world.cli("-p Go").failed(1, "/profile fallback");
    world.cli("profile fallback claude/spare claude/a").succeeded();
    world.cli("-p Go").failed(1, "Revoked");
    assert_eq!((first.requests().len(), spare.requests().len()), (2, 0));
    world.cli("-p Go").failed(1, "Falling back to claude/spare").failed(1, "claude/spare: Your credit");
    world.cli("profile fallback clear").prints("No fallback");
}

#[test]
fn the_repl_shows_the_move_and_its_status_line_follows() {
    let first = Service::claude([no_credit()]);
    let spare = Service::claude([say("Done.")]);
    let world = World::new();
    world.log_in("claude/spare", &spare, KEY).cli("profile fallback claude/spare").succeeded();
    let screen = world.repl(&first, &["Go", "--profile", "claude/default"]).wait_idle("Done.");
    assert!(screen.contains("Falling back to claude/spare") && screen.contains("  claude/spare · "), "{screen}");
}

#[test]
fn each_service_has_its_own_signs_of_a_spent_quota() {
    for (provider, wire, step) in [
        ("zai", Wire::Chat, failure(429, json!({ "error": { "code": "1113", "message": "Insufficient balance" } }))),
        (
            "minimax",
            Wire::Messages,
            failure(429, Wire::Messages.error("rate_limit_error", "usage limit exceeded (2056)")),
        ),
        (
            "minimax",
            Wire::Messages,
            failure(200, json!({ "base_resp": { "status_code": 1008, "status_msg": "insufficient balance" } })),
        ),
        (
            "openrouter",
            Wire::Chat,
            Step::Raw(Response::new(402, json!({ "error": { "code": 402, "message": "No credits" } }))),
        ),
        (
            "openai",
            Wire::Responses,
            failure(429, Wire::Responses.error("subscription_sharing_usage_limit_exceeded", "Spent")),
        ),
    ] {
        let world = World::new();
        let service = Service::new(wire, [step]);
        world.log_in(&format!("{provider}/a"), &service, KEY).cli("-p Go").failed(1, "Check the account's credit");
        assert_eq!(service.requests().len(), 1, "{provider}");
    }
}
