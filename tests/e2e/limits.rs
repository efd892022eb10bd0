//! `/limits`, `/usage` and `/cost`. The quota bodies are written from the services' documentation and clients.

use crate::support::*;

#[test]
fn limits_come_from_each_service_or_from_its_last_reply() {
    let in_two_hours = jiff::Timestamp::now().as_millisecond() + 7_230_000;
    let with_headers = say("Done.").altered(|response| {
        response.headers.extend(
            [
                ("x-ratelimit-limit-tokens", "1000"),
                ("x-ratelimit-remaining-tokens", "750"),
                ("x-ratelimit-reset-tokens", "1h0m20s"),
            ]
            .map(|(name, value)| (name, value.into())),
        );
    });
    let quota =
        json!({ "type": "TOKENS_LIMIT", "unit": 3, "number": 5, "percentage": 40, "nextResetTime": in_two_hours });
    let remains =
        json!({ "model_name": "M3", "current_interval_remaining_percent": 10, "current_interval_usage_count": 1 });
    let services = [
        (
            "openrouter",
            Service::new(Wire::Chat, []).page("/v1/key", json!({ "data": { "limit": 10, "limit_remaining": 3 } })),
        ),
        (
            "zai",
            Service::new(Wire::Chat, [])
                .page("/api/monitor/usage/quota/limit", json!({ "success": true, "data": { "limits": [quota] } })),
        ),
        ("minimax", Service::claude([]).page("/v1/token_plan/remains", json!({ "model_remains": [remains] }))),
        ("claude", Service::claude([])),
        ("openai", Service::new(Wire::Responses, [with_headers])),
    ];
    let world = World::new();
    let local = Service::new(Wire::Ollama, []);
    world.cli(&format!("provider ollama {}", local.url)).succeeded();
    world.cli(&format!("provider ollama profile wrong {}", services[3].1.url)).succeeded();
    for (provider, service) in &services {
        world.log_in(&format!("{provider}/main"), service, KEY);
    }
    world.cli("-p Go").succeeded();
    world
        .cli("limites --full")
        .prints("▰▰▰▰▰▰▰▱▱▱ 70% used · $3.00 left of $10.00")
        .prints("5-hour tokens")
        .prints("40% used · resets in 2 h")
        .prints("▰▰▰▰▰▰▰▰▰▱ 90%")
        .prints("not reported")
        .prints("models installed: 3")
        .prints("no answer: no such route")
        .prints("25% used · 250 of 1000 · resets in 60 min");
    let [own] = &world.cli("usage --json").document().as_array().unwrap().clone()[..] else { panic!() };
    assert_eq!([&own["conversation"]["input"], &own["all_time"]["output"]], [100, 10]);
}

#[test]
fn profiles_are_asked_side_by_side() {
    let world = World::new();
    let meeting = std::sync::Barrier::new(2);
    let (address, _) = serve(None, move |_| {
        meeting.wait();
        Response::new(200, json!({ "models": [] }))
    });
    for name in ["a", "b"] {
        world.cli(&format!("provider ollama profile {name} {address}")).succeeded();
    }
    assert_eq!(world.cli("limits").succeeded().stdout.matches("models installed: 0").count(), 2);
}

#[test]
fn a_price_is_the_users_then_the_listings_and_else_unknown() {
    let world = World::new();
    let service = Service::new(Wire::Chat, (0..3).map(|_| say("Done.")));
    world.log_in("openai-compatible/main", &service, KEY);
    let cost = |flags: &str| {
        world.cli(&format!("-p Go --output-format json {flags}")).succeeded().json()["total_cost_usd"].as_f64()
    };
    let micro = |cost: Option<f64>| cost.map(|dollars| (dollars * 1e6).round());
    assert_eq!(micro(cost("--model alpha")), Some(40.0 * 2.0 + 60.0 + 10.0 * 10.0));
    assert_eq!(cost("--continue --model beta"), None);
    world.settings(json!({ "models": { "alpha": { "prices": { "input": 1, "output": 3 } } } }));
    assert_eq!(micro(cost("--continue --model alpha")), Some(130.0));

    let table = world.cli("cost").succeeded().stdout;
    let rows: Vec<_> = table.lines().skip(2).map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected = [
        "main openai-compatible/main alpha 2 200 60% 20 $0.0004",
        "main openai-compatible/main beta 1 100 60% 10 unknown",
        "total 3 300 60% 30 unknown",
    ];
    assert_eq!(rows, expected);
}
