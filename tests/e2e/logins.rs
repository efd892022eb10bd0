//! Keys: how they are given, stored, lost and imported.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rusqlite::Connection;

use crate::support::*;

const MASTER_KEY: &str = "provider-state.key";
const LEGACY: &str = "../.context/.credentials.json";

fn store(world: &World) -> Connection {
    Connection::open(world.config.join("provider-state.sqlite3")).unwrap()
}

#[test]
fn a_typed_key_is_hidden_checked_and_kept_out_of_history() {
    let world = World::new();
    let service = Service::claude([say("Done.")]).accepting("sk-ant-api03-typed");
    let mut repl = world.repl(&service, &[]);
    repl.send("/login -p personal").wait_for("Anthropic's terms");
    repl.send("sk-ant-oat01-subscription").wait_for("that is not an API key");
    repl.send("sk-ant-api03-wrong").wait_for("rejected the key");
    repl.paste("sk-ant-api03-typed\n").wait_for("••••••••••••••••••");
    repl.press(ENTER).wait_for("  claude/personal · ");
    repl.send("Go").wait_idle("Done.");
    assert_eq!(service.request(0).headers["x-api-key"], "sk-ant-api03-typed");
    assert!(!repl.look(|display| display.wrote("sk-ant-")));

    repl.send("/login sk-ant-api03-misplaced").wait_for("no such provider");
    repl.send("/logout").wait_for("It now uses the key in ANTHROPIC_API_KEY");
    assert!(!world.stores("sk-ant-"));
}

#[test]
fn a_piped_key_is_read_as_people_copy_it() {
    let world = World::new();
    let service = Service::new(Wire::Chat, (0..3).map(|_| say("Done.")));
    for piped in [format!("\u{feff}{KEY}\r\n"), format!("export ZAI_API_KEY=\"{KEY}\"\n"), format!("Bearer {KEY}")] {
        world.log_in("zai/main", &service, &piped).cli("-p Go").prints("Done.");
    }
    for (piped, words) in [("\n", "no key"), ("two words", "no key has"), ("a-wrong-key", "rejected the key")] {
        world.cli_with_input("login --key-stdin", piped).failed(1, words);
    }
    world.cli("login").failed(1, "--key-stdin");
    world.cli("status").prints("stored key");
}

#[test]
fn a_rejected_login_leaves_the_old_key_with_its_old_address() {
    let world = World::new();
    let usual = Service::claude([say("Done.")]);
    let mistaken = Service::claude([]);
    world.log_in("claude/main", &usual, KEY);
    let login = format!("login --base-url {} --key-stdin", mistaken.url);
    world.cli_with_input(&login, "sk-ant-api03-wrong").failed(1, "rejected the key");
    world.cli("-p Go").prints("Done.");
}

#[test]
fn secrets_have_fresh_nonces_and_open_only_in_their_own_row() {
    let world = World::new();
    let service = Service::claude([]);
    world.log_in("claude/a", &service, KEY).log_in("claude/b", &service, KEY);
    let nonces =
        store(&world).query_row("SELECT count(DISTINCT substr(value, 1, 12)) FROM secure_storage", [], |row| {
            row.get::<_, u32>(0)
        });
    assert!(nonces == Ok(2) && !world.stores(KEY));
    assert_eq!(world.config.join(MASTER_KEY).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    store(&world)
        .execute("UPDATE secure_storage SET value = (SELECT value FROM secure_storage WHERE key = 'profile/1')", [])
        .unwrap();
    world.cli("-p Go --profile b").failed(1, "does not open this credential");
}

#[test]
fn a_lost_master_key_is_reported_and_destroys_nothing() {
    let world = World::new();
    let service = Service::claude([say("One."), say("Two.")]);
    let path = world.config.join(MASTER_KEY);
    let aside = world.home.join("backup");
    world.log_in("claude/a", &service, KEY);
    fs::rename(&path, &aside).unwrap();
    world.cli("-p Go").failed(1, "Nothing was deleted");
    world.cli_with_input("login --key-stdin", KEY).failed(1, "is missing or damaged");
    fs::write(&path, [7; 32]).unwrap();
    world.cli_with_input("login --key-stdin", KEY).failed(1, "does not open the stored credentials");
    fs::rename(&aside, &path).unwrap();
    world.cli("-p Go").prints("One.");

    fs::remove_file(&path).unwrap();
    world.cli("logout --all").prints("Logged out of claude/a");
    world.log_in("claude/a", &service, KEY).cli("-p Go").prints("Two.");
}

#[test]
fn sixteen_logins_at_once_share_one_master_key() {
    let world = World::new();
    let service = Service::claude([]);
    let login = |number| world.log_in(&format!("claude/p{number}"), &service, KEY);
    std::thread::scope(|scope| (0..16).for_each(|number| drop(scope.spawn(move || login(number)))));
    let profiles = world.cli("profile list --json").document();
    assert_eq!(profiles.as_array().unwrap().iter().filter(|profile| profile["connected"] == true).count(), 16);
}

#[test]
fn a_legacy_file_is_imported_once_and_deleted_only_if_nothing_is_left() {
    let world = World::new();
    let service = Service::new(Wire::Chat, [say("Done.")]);
    let keys = json!({ "providerApiKeys": { "zai/main": { "apiKey": KEY, "baseUrl": format!("{}/v1", service.url) } }, "other": "sk-or-v1-0123456789" });
    world.file(LEGACY, format!("\u{feff}{keys}"));
    let first = world.cli("-p Go --profile main").prints("Done.");
    assert!(first.stderr.contains("as openrouter/other") && !world.has(LEGACY) && !world.stores(KEY), "{first:?}");

    let mixed = json!({ "claudeAiOauth": { "accessToken": "sk-ant-oat01-abcdefgh" }, "anthropicApiKey": "sk-ant-oat01-abcdefgh", "MINIMAX_API_KEY": "a-minimax-key" });
    let mixed = mixed.to_string();
    world.file(LEGACY, &mixed);
    assert_eq!(world.cli("status --json").document()["migrated"], false);
    for _ in 0..2 {
        let report = world
            .cli("profile migrate")
            .prints("as minimax/imported.")
            .prints("claudeAiOauth.accessToken, anthropicApiKey");
        assert!(!report.stdout.contains("sk-ant") && world.text(LEGACY) == mixed);
    }
    assert!(!world.cli("profile list").stdout.contains("claude/"));
}

#[test]
fn nothing_is_imported_from_another_programs_folder() {
    let world = World::new();
    world.file(LEGACY, json!({ "key": "sk-ant-api03-0123456789" }).to_string());
    Running::start(world.bare(&["profile", "migrate"]).env("CLAUDE_CONFIG_DIR", &world.config))
        .wait()
        .prints("Nothing is imported");
    assert!(world.has(LEGACY) && !world.config.join(MASTER_KEY).exists());
}
