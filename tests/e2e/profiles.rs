//! `/provider`, `/profile`, `/model` and `/status`.

use crate::support::*;

fn status(world: &World, fields: &[&str]) -> Vec<String> {
    let status = world.cli("status --json").document();
    fields.iter().map(|field| status[field].as_str().unwrap_or("-").to_owned()).collect()
}

#[test]
fn a_profile_keeps_its_own_address_model_and_agent_name() {
    let world = World::new();
    let state = || status(&world, &["provider", "profile", "base_url", "model", "agent_name"]).join(" ");
    world.cli("provider zai profile main").prints("Using zai/main");
    world.cli("provider ollama profile local").succeeded();
    world.cli("provider ollama http://localhost:9/v1").prints("ollama/local is at http://localhost:9/v1");
    assert_eq!(state(), "ollama local http://localhost:9/v1 - ollama-local");
    world.cli("profile rename ollama local gpu-lab").succeeded();
    world.cli("profile model ollama gpu-lab llama3.2").succeeded();
    world.cli("profile agent ollama gpu-lab ollama-lab").succeeded();
    world.cli("provider zai").succeeded();
    assert_eq!(state(), "zai main https://api.z.ai/api/paas/v4 glm-5.4 zai-main");
    world.cli("profile use ollama gpu-lab").succeeded();
    assert_eq!(state(), "ollama gpu-lab http://localhost:9/v1 llama3.2 ollama-lab");
    world.cli("profile current").prints("gpu-lab");
    world.cli("profile model ollama gpu-lab clear").succeeded();
    world.cli("provider ollama clear").succeeded();
    assert_eq!(state(), "ollama gpu-lab http://127.0.0.1:11434 - ollama-lab");

    world
        .cli("provider list")
        .prints("● ollama/gpu-lab")
        .prints("○ zai/main")
        .prints("disconnected")
        .prints("○ minimax");
    assert_eq!(world.cli("profile").stdout, world.cli("profile list").prints("ollama-lab").stdout);
    world.cli("profile remove all").failed(1, "add --yes");
    world.cli("profile remove ollama gpu-lab").prints("Removed ollama/gpu-lab");
    world.cli("provider claude profile personal").succeeded();
    world.cli("profile remove all --yes").prints("claude/personal, zai/main");
    assert!(
        world.cli("profile list --json").document().as_array().unwrap().iter().all(|profile| profile["saved"] == false)
    );
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let world = World::new();
    world.cli("provider zai profile a").succeeded();
    world.cli("provider zai profile b").succeeded();
    let before = world.cli("profile list --json").document();
    for (line, words) in [
        ("provider zay", "no such provider"),
        ("provider zai main", "`profile NAME`"),
        ("provider zai profile a/b", "letters, digits"),
        ("provider zai ftp://example.com", "http://"),
        ("provider zai https://me:word@example.com", "must not hold a login"),
        ("profile use zai c", "no profile zai/c"),
        ("profile rename zai a b", "exists already"),
        ("profile agent zai a zai-b", "zai/b has that agent name"),
        ("profile fallback zai/a zai/c", "no profile zai/c"),
        ("model glm-5 --effort huge", "default, none, low, high, max"),
    ] {
        world.cli(line).failed(1, words);
    }
    assert_eq!(world.cli("profile list --json").document(), before);
    let warns = || world.cli("provider zai https://api.z.ai/api/coding/paas/v4").stderr.contains("Coding Plan");
    assert_eq!([warns(), warns()], [true, false]);
}

#[test]
fn a_rename_keeps_the_key_and_the_conversations_and_removal_deletes_the_key() {
    let world = World::new();
    let service = Service::claude([say("One."), say("Two.")]);
    world.log_in("claude/old", &service, KEY).cli("-p First").succeeded();
    world.cli("profile rename claude old new").succeeded();
    world.cli("provider zai profile other").succeeded();
    world.cli("-p Second --continue").prints("Two.");
    world.cli("cost").prints("claude/new");
    world.cli("profile remove claude new").succeeded();
    let store = rusqlite::Connection::open(world.config.join("provider-state.sqlite3")).unwrap();
    assert_eq!(store.query_row("SELECT count(*) FROM secure_storage", [], |row| row.get::<_, u32>(0)), Ok(0));
    world.cli("-p Third --continue").failed(1, "claude/default has no key");
}

#[test]
fn two_terminals_keep_their_own_profiles_and_a_switch_keeps_the_history() {
    let personal = Service::claude([reply([thinking("Private."), text("From personal.")]), say("Still personal.")]);
    let work = Service::claude([say("From work."), say("Moved.")]).accepting("work-key-0123");
    let world = World::new();
    world.log_in("claude/work", &work, "work-key-0123").log_in("claude/personal", &personal, KEY);
    let [mut first, mut second] = [0, 1].map(|_| Terminal::start(&world.bare(&[]), 100, 30));
    first.wait_for("claude/personal");
    second.wait_for("claude/personal");
    second.send("/provider claude profile work").wait_for("  claude/work · ");
    second.send("Hello").wait_idle("From work.");
    first.send("/clear").wait_for("New conversation");
    first.send("Remember me").wait_idle("From personal.");
    first.send("Again").wait_idle("Still personal.");
    first.send("/profile use claude work").wait_for("  claude/work · ");
    first.send("And now").wait_idle("Moved.");
    let moved = work.request(1);
    assert!(
        moved.mentions("Remember me") && !moved.mentions("Private.") && moved.headers["x-api-key"] == "work-key-0123"
    );
}

#[test]
fn the_model_and_its_effort_are_picked_from_the_live_list() {
    let world = World::new();
    let service = Service::claude([say("One."), say("Two.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send("/model").wait_for("50k · $2.00 in, $10.00 out");
    repl.send("alph").wait_for("Reasoning effort");
    repl.send("low").wait_for("  claude/default · alpha (low)");
    repl.send("Go").wait_idle("0% of 50k");
    let sent = service.request(0).body;
    assert_eq!([&sent["model"], &sent["output_config"]["effort"]], ["alpha", "low"]);
    repl.press("/model b").wait_for("› beta");
    world.task(&service, &["--model", "beta"]).succeeded();
    assert!(service.request(1).body["output_config"].is_null());
    world.run(&service, &["model", "list"]).prints("alpha").prints("beta");
}

#[test]
fn each_hosted_provider_completes_a_task_with_its_own_options() {
    for (provider, wire, place, expected) in [
        ("openrouter", Wire::Chat, "/reasoning/effort", json!("high")),
        ("zai", Wire::Chat, "/thinking/clear_thinking", json!(false)),
        ("openai-compatible", Wire::Chat, "/reasoning_effort", json!("high")),
        ("openai", Wire::Responses, "/reasoning/effort", json!("high")),
        ("ollama-cloud", Wire::Ollama, "/think", json!("high")),
        ("minimax", Wire::Messages, "/max_tokens", json!(16_384)),
    ] {
        let world = World::new();
        let service = Service::new(wire, [reply([thinking("Hm."), bash("echo hi")]), say("Done.")]);
        world.log_in(&format!("{provider}/main"), &service, KEY);
        world.cli(if provider == "minimax" { "model beta" } else { "model beta --effort high" }).succeeded();
        world.cli("-p Go").prints("Done.");
        let last = service.request(1);
        assert_eq!(last.body.pointer(place), Some(&expected), "{provider}");
        assert!(
            last.mentions("Hm.") && last.results()[0].text == "hi" && last.headers["authorization"].ends_with(KEY),
            "{provider}"
        );
    }
}

#[test]
fn the_first_run_is_guided_to_a_working_prompt() {
    let world = World::new();
    let command = world.bare(&[]);
    let mut repl = Terminal::start(&command, 80, 24);
    repl.wait_for("Choose a provider");
    repl.send("compatible").wait_for("The server's address");
    repl.press(ESC).exit_status();
    assert!(repl.is_restored());

    let server = Service::new(Wire::Chat, [say("It works.")]);
    let mut repl = Terminal::start(&command, 80, 24);
    repl.wait_for("Choose a provider");
    repl.send("compatible").wait_for("The server's address");
    repl.press(ctrl('u')).send(&server.address.to_string()).wait_for("API key for openai-compatible/default");
    repl.send("a-wrong-key").wait_for("rejected the key");
    repl.wait_for("API key for");
    repl.send(KEY).wait_for("Choose a model");
    repl.send("beta").wait_for("openai-compatible/default · beta · default mode");
    repl.send("Hello").wait_idle("It works.");
    assert!(!repl.look(|display| display.wrote(KEY)));
}
