//! A profile's headers and token command, presets, spent accounts, and slips around keys and names.

use crate::support::*;

#[test]
fn extra_headers_are_sent_and_kept_as_secrets() {
    let world = World::new();
    let service = Service::claude([say("One."), say("Two.")]);
    world.log_in("claude/work", &service, KEY);
    world.cli_with_input("profile header claude work X-Gateway -", "gateway-secret-123\n").prints("sends x-gateway");
    world.cli("profile header claude work Bad(name value").failed(1, "header");
    Running::start(world.bare(&["-p", "Go"]).env("ANTHROPIC_WORKSPACE_ID", "wrkspc_1")).wait().succeeded();
    let headers = service.latest().headers;
    assert_eq!([&headers["x-gateway"], &headers["anthropic-workspace-id"]], ["gateway-secret-123", "wrkspc_1"]);
    assert!(!world.stores("gateway-secret-123"));
    world.cli("profile header claude work x-gateway --remove").prints("no extra headers");
    world.cli("-p Go").succeeded();
    assert!(!service.latest().headers.contains_key("x-gateway"));
}

#[test]
fn a_gateways_token_can_come_from_the_environment() {
    let service = Service::claude([say("Done.")]);
    let world = World::new();
    Running::start(
        world.command(&service, &["-p", "Go"]).env_remove("ANTHROPIC_API_KEY").env("ANTHROPIC_AUTH_TOKEN", KEY),
    )
    .wait()
    .succeeded();
    assert_eq!(service.latest().headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn a_token_command_runs_once_and_again_when_its_token_is_rejected() {
    let world = World::new();
    let expired = Step::Raw(Response::new(401, Wire::Responses.error("unauthorized", "Expired")));
    let service = Service::new(Wire::Responses, [reply([bash("echo short-lived-token-2")]), expired, say("Done.")]);
    let service = (1..=3).fold(service, |service, number| service.accepting(&format!("short-lived-token-{number}")));
    let log_in = |command: &str| {
        let line = ["login", "--provider", "azure", "--base-url", &service.url, "--token-command", command];
        Running::start(&mut world.bare(&line)).wait()
    };
    log_in("echo 'Please run az login' >&2; exit 1").failed(1, "Please run az login");
    log_in("echo >> runs; echo short-lived-token-$(wc -l < runs)").prints("Saved the token command");
    world.cli("-p Go --model gpt-5-mini").prints("Done.");
    let tokens: Vec<_> = service.requests().iter().map(|request| request.headers["authorization"].clone()).collect();
    assert_eq!(tokens, [2, 2, 3].map(|number| format!("Bearer short-lived-token-{number}")));
    assert!(!service.latest().results()[0].text.contains("short-lived-token-2"));
    assert!(!world.has("runs"), "it ran in the project");
}

#[test]
fn a_preset_is_chosen_by_name_and_has_its_own_key_variable() {
    let world = World::new();
    let service = Service::new(Wire::Chat, [say("Done.")]);
    world.cli("-p Go --provider deepseek").failed(1, "DEEPSEEK_API_KEY");
    world.cli(&format!("provider grok {}/v1", service.url)).prints("xai/default");
    Running::start(world.bare(&["-p", "Go"]).env("XAI_API_KEY", KEY)).wait().prints("Done.");
    assert_eq!(service.latest().body["model"], "grok-4.7");
}

#[test]
fn a_cloud_without_a_usual_address_asks_for_one() {
    let world = World::new();
    Running::start(world.bare(&["-p", "Go", "--model", "gpt-5"]).env("AZURE_OPENAI_API_KEY", KEY))
        .wait()
        .failed(1, "your resource's endpoint");
}

#[test]
fn a_spent_account_is_shown_as_spent_and_left_alone() {
    let busy = Response::new(429, Wire::Messages.error("rate_limit_error", "Slow down")).header("retry-after", 3600);
    let first = Service::claude([Step::Raw(busy), say("Back.")]);
    let spare = Service::claude([say("One."), say("Two.")]);
    let world = World::new();
    world
        .log_in("claude/spare", &spare, KEY)
        .log_in("claude/main", &first, KEY)
        .cli("profile fallback claude/spare")
        .succeeded();
    world.cli("-p Go").prints("One.");
    world.cli("-p Go").prints("Two.");
    assert_eq!(first.requests().len(), 1);
    world.cli("limits").prints("100% used").prints("resets in 60 min");
    world.cli("profile use claude/main").succeeded();
    world.cli("-p Go").prints("Back.");
}

#[test]
fn a_dozen_profiles_fit_one_screen_with_the_active_one_first() {
    let world = World::new();
    let service = Service::claude([]);
    for number in 1..=12 {
        world.log_in(&format!("claude/account-{number}"), &service, KEY);
    }
    let shown = world.cli("limits").succeeded().stdout;
    let rows: Vec<_> = shown.lines().filter(|line| line.contains("claude/")).collect();
    assert!(rows.len() == 12 && rows[0].contains("● claude/account-12"), "{shown}");
    assert!(shown.lines().count() <= 20 && shown.lines().all(|line| line.chars().count() <= 80), "{shown}");
}

#[test]
fn a_key_at_the_prompt_is_neither_sent_nor_saved_without_a_question() {
    let pasted = format!("sk-ant-api03-{}", "Qx7".repeat(15));
    let world = World::new();
    let service = Service::claude([say("Noted.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send(&pasted).wait_for("That looks like a key");
    repl.press("n").wait_idle("It was not sent");
    repl.send(&format!("Why does {pasted} fail?")).wait_for("Send the message without the key");
    repl.press("m").wait_idle("Noted.");
    assert!(service.requests().len() == 1 && service.latest().mentions("Why does [a key, left out] fail?"));
    assert!(!world.stores(&pasted));
    for key in
        ["ABSK", "bedrock-api-key-", "AQ.", "ya29.", "xai-", ""].map(|start| format!("{start}{}\n", "Qx7".repeat(25)))
    {
        let finished = Running::with_input(&mut world.command(&service, &[]), key.as_bytes()).wait();
        assert!(finished.stdout.contains("looks like a key"), "{key}");
    }
}

#[test]
fn a_slip_in_a_profiles_name_is_a_question() {
    let world = World::new();
    world.cli("provider claude profile trabajo").succeeded();
    world.cli("provider claude profile trabjo").failed(1, "there is claude/trabajo");
    assert!(!world.cli("profile list").stdout.contains("trabjo"));
    world.cli("provider claude profile trabajo-2").succeeded();
    world.cli("provider claude profile trabjo --yes").succeeded();
}
