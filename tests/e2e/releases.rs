//! What users stored with an earlier release opens whole with today's binary.

use std::fs::File;
use std::path::PathBuf;

use rusqlite::{Connection, params};
use sha2::{Digest, Sha256};

use crate::support::*;

const RELEASES: [&str; 1] = ["0.1.0"];
const OTHER_KEY: &str = "sk-work-fedcba9876543210";
const SERVER_TOKEN: &str = "tracker-token-5521";

/// A home folder at the one path that the archives were recorded at.
struct Home {
    world: World,
    /// It is released after the world has been deleted.
    _lock: File,
}

impl Home {
    fn empty() -> Home {
        let lock = File::create("/tmp/context-release.lock").unwrap();
        lock.lock().unwrap();
        Home { world: World::named("context-release"), _lock: lock }
    }

    /// Unpacks a release's archive as if it had been written just now, by a user of `service`.
    fn of(release: &str, service: &Service) -> Home {
        let home = Home::empty();
        let world = &home.world;
        world.sh(&format!("tar --extract --touch --no-same-owner -f '{}' -C ..", archive(release).display()));
        let project_data = world.config.join("project-data").read_dir().unwrap().next().unwrap().unwrap().path();
        let address = format!("UPDATE provider_profiles SET base_url = '{}/v1'", service.url);
        let changes = [
            (world.config.join("provider-state.sqlite3"), address.as_str()),
            (
                world.config.join("provider-state.sqlite3"),
                "UPDATE conversations SET updated_ms = updated_ms + 1000 * unixepoch() - (SELECT max(updated_ms) FROM conversations)",
            ),
            (world.config.join("outputs.sqlite3"), "UPDATE sources SET stored = unixepoch()"),
            (project_data.join("checkpoints/checkpoints.sqlite3"), "UPDATE turns SET started = unixepoch() - 60"),
        ];
        for (database, statement) in changes {
            assert!(Connection::open(database).unwrap().execute(statement, []).unwrap() > 0, "{statement}");
        }
        home
    }
}

fn archive(release: &str) -> PathBuf {
    in_repository(&format!("tests/releases/{release}.tar.gz"))
}

fn prompt(world: &World, arguments: &[&str]) {
    Running::start(&mut world.bare(&[&["-p"], arguments].concat())).wait().succeeded();
}

fn conversation_titled(world: &World, title: &str) -> String {
    let listing = world.cli("conversations --json").document();
    let found = listing.as_array().unwrap().iter().find(|conversation| conversation["title"] == title);
    found.unwrap_or_else(|| panic!("no {title:?} in {listing}"))["id"].as_str().unwrap().into()
}

#[test]
#[ignore = "it is run once for each release"]
fn record_this_release() {
    let archive = archive(env!("CARGO_PKG_VERSION"));
    assert!(!archive.exists(), "this version is already recorded");
    let home = Home::empty();
    let world = &home.world;
    let hooks =
        json!({ "SessionStart": [{ "hooks": [{ "type": "command", "command": "sh .claude/hooks/start.sh" }] }] });
    let settings = json!({ "permissions": { "allow": ["Outside(echo:*)"] }, "hooks": hooks });
    world
        .settings(json!({ "maxOutputTokens": 5000, "permissions": { "deny": ["Bash(terraform:*)"] } }))
        .file("AGENTS.md", "Never use tabs.")
        .file("cart.py", "total = 1\n")
        .file("old.txt", "kept by a checkpoint\n")
        .file(".gitignore", "*.log\n")
        .file(".context/skills/deploy/SKILL.md", "---\ndescription: Ship it\n---\nTag before pushing.")
        .file(".claude/commands/greet.md", "Greet $ARGUMENTS warmly.")
        .file(".claude/hooks/start.sh", "echo from-the-trusted-hook")
        .file(".claude/settings.json", settings.to_string())
        .sh("git init -q --template=");
    world.committed();

    let team =
        planner(Wire::Messages, plan(&[("backend", &[])]), |request| request.next_of([write("api.py", "login")]));
    let team = team.accepting(OTHER_KEY);
    world.log_in("claude/work", &team, OTHER_KEY).log_in("claude/main", &team, KEY);
    for line in [
        "profile fallback claude/work",
        "trust --yes",
        "permissions allow Outside(pwd)",
        "permissions ask Bash(make:*)",
        "permissions deny Read(./private/**)",
        "memory add Prices are kept in cents",
        "memory add --user Prefers short answers",
        "ctx index AGENTS.md",
        "workspace setup shop claude/main:backend",
    ] {
        world.cli(line).succeeded();
    }
    world.cli("orchestrate shop Login --yes").succeeded();

    let overflow = Response::new(400, Wire::Messages.error("invalid_request_error", "prompt is too long"));
    let log = "for n in $(seq 3000); do echo \"order $n was shipped\"; done; echo 'order 3001 met a walrus'";
    let first = [thinking("A skill covers this."), call("Skill", json!({ "skill": "deploy" })), bash(log)];
    let changes = [edit("cart.py", "1", "2"), write("new.txt", "new\n"), bash("rm old.txt; ln -s cart.py link")];
    let steps = [reply(first), Step::Raw(overflow), say("Shipped."), reply(changes), say("Changed.")];
    let service = Service::claude(steps).with_window(usize::MAX, "The orders were listed.");
    world.log_in("claude/main", &service, KEY);
    prompt(world, &["Ship the orders"]);
    prompt(world, &["Change the cart"]);
    let server = "test \"$TRACKER_TOKEN\" && echo \"$TRACKER_TOKEN\" > ~/token";
    let variable = format!("TRACKER_TOKEN={SERVER_TOKEN}");
    let add = ["mcp", "add", "tracker", "--scope", "user", "--env", &variable, "--", "sh", "-c", server];
    Running::start(&mut world.bare(&add)).wait().succeeded();

    let options = "--owner=0 --group=0 --numeric-owner --exclude=compiled-plugins --exclude=token";
    world.sh(&format!("tar --create --gzip {options} -f '{}' -C .. .context project", archive.display()));
}

#[test]
fn a_compacted_conversation_goes_on_with_its_summary_its_skill_and_its_stored_output() {
    for release in RELEASES {
        let search = call("ctx_search", json!({ "queries": ["walrus"] }));
        let service = Service::claude([reply([search]), say("Done.")]);
        let home = Home::of(release, &service);
        let id = conversation_titled(&home.world, "Ship the orders");
        prompt(&home.world, &["And now?", "--resume", &id]);
        let request = service.request(0);
        for kept in ["Never use tabs.", "The orders were listed.", "Tag before pushing.", "Shipped.", "And now?"] {
            assert!(request.mentions(kept), "{kept}");
        }
        assert_eq!(request.body["max_tokens"], 5000);
        service.results()[0].says("order 3001 met a walrus");
        home.world.cli(&format!("cost {id}")).prints("claude");
        home.world.cli("ctx search tabs").prints("Never use tabs.");
    }
}

#[test]
fn profiles_keep_their_keys_and_servers_their_secrets() {
    for release in RELEASES {
        let service = Service::claude([say("One."), say("Two.")]).accepting(OTHER_KEY);
        let home = Home::of(release, &service);
        prompt(&home.world, &["Go"]);
        prompt(&home.world, &["Go", "--profile", "claude/work"]);
        assert_eq!([0, 1].map(|index| service.request(index).headers["x-api-key"].clone()), [KEY, OTHER_KEY]);
        home.world.cli("profile fallback").prints("claude/work");
        home.world.cli("mcp list");
        assert_eq!(home.world.text("../token").trim(), SERVER_TOKEN);
    }
}

#[test]
fn rules_trust_and_memories_still_apply() {
    for release in RELEASES {
        let calls = [outside("echo trusted"), outside("pwd"), bash("make"), bash("terraform plan"), read("private/a")];
        let service = Service::claude([reply(calls), say("Done."), say("Done.")]);
        let home = Home::of(release, &service);
        prompt(home.world.file("private/a", ""), &["/greet everyone"]);
        let results = service.results();
        results[0].says("trusted");
        results[1].says("project");
        results[2].fails("rules ask about");
        results[3].fails("rules forbid");
        results[4].fails("rules forbid");
        for kept in ["from-the-trusted-hook", "Greet everyone warmly.", "kept in cents", "Prefers short answers"] {
            assert!(service.request(0).mentions(kept), "{kept}");
        }
        prompt(home.world.file(".claude/hooks/start.sh", "echo never-approved"), &["Go"]);
        assert!(!service.request(2).mentions("never-approved"));
    }
}

#[test]
fn a_team_and_its_run_can_be_inspected() {
    for release in RELEASES {
        let home = Home::of(release, &Service::claude([]));
        home.world.cli("team show shop").prints("backend");
        home.world.on_run("show").prints("completed");
        home.world.on_run("messages").prints("Built the backend.").prints("The team is done.");
        assert_eq!(home.world.task_of("backend")["state"], "completed");
    }
}

#[test]
fn a_checkpoint_can_be_undone_and_redone() {
    for release in RELEASES {
        let home = Home::of(release, &Service::claude([]));
        let world = &home.world;
        world.cli("diff").prints("+total = 2");
        world.cli("undo --yes").succeeded();
        assert_eq!([world.text("cart.py"), world.text("old.txt")], ["total = 1\n", "kept by a checkpoint\n"]);
        assert!(!world.has("new.txt") && !world.has("link") && world.has("api.py"));
        world.cli("redo --yes").succeeded();
        assert_eq!([world.text("link"), world.text("new.txt")], ["total = 2\n", "new\n"]);
    }
}

/// The archive's checkpoints are small, so this writes the rest of their format by its description.
#[test]
fn the_first_format_of_checkpoints_restores_large_files_moves_and_a_killed_turn() {
    let world = World::new();
    world.turn("Go", [bash("true > unrelated")]);
    let conversation = conversation_titled(&world, "Go");
    let folder =
        world.config.join("project-data").read_dir().unwrap().next().unwrap().unwrap().path().join("checkpoints");
    world.sh(&format!("cd '{}'; rm -r ./*; mkdir large", folder.display()));
    let db = Connection::open(folder.join("checkpoints.sqlite3")).unwrap();
    db.execute_batch(include_str!("../../host/src/project/checkpoints/schema.sql")).unwrap();
    db.execute_batch(
        "PRAGMA user_version = 1; INSERT INTO turns (started, process) VALUES (unixepoch() - 60, 2147483647)",
    )
    .unwrap();
    db.execute("INSERT INTO prompts VALUES (?, 0, 1)", [conversation]).unwrap();
    let version = |bytes: &[u8]| {
        let hash: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        if bytes.len() > 1 << 20 {
            std::fs::write(folder.join("large").join(&hash), bytes).unwrap();
        } else {
            db.execute("INSERT OR IGNORE INTO contents VALUES (?, ?)", params![hash, bytes]).unwrap();
        }
        Some(format!("644:{hash}"))
    };
    let path = |name: &str| world.project.join(name).into_os_string().into_encoded_bytes();
    let unsaved = Some("unsaved:1700000000.5".to_owned());
    let changes = [
        ("asset", version(&noise(2 << 20)), None),
        ("made/deep/file", None, version(b"made")),
        ("ignored.bin", unsaved.clone(), None),
        ("renamed.bin", None, unsaved),
        ("dev.db-wal", version(b"old log"), version(b"new log")),
    ];
    for (name, before, after) in changes {
        db.execute("INSERT INTO changes VALUES (1, ?, 0, ?, ?, 0)", params![path(name), before, after]).unwrap();
    }
    for (name, content) in [
        ("unrelated", ""),
        ("dev.db", "main"),
        ("dev.db-wal", "new log"),
        ("renamed.bin", "only copy"),
        ("late", "before"),
    ] {
        db.execute("INSERT INTO files VALUES (?, 0, ?)", params![path(name), version(content.as_bytes())]).unwrap();
        world.file(name, content);
    }
    drop(db);
    world.file("made/deep/file", "made").file("late", "changed before the kill").file("later", "made before the kill");

    world.cli("undo --yes").prints("restore dev.db-wal (no checkpoint held it)");
    assert_eq!(world.bytes("asset"), noise(2 << 20));
    assert_eq!(["late", "dev.db-wal", "ignored.bin"].map(|name| world.text(name)), ["before", "new log", "only copy"]);
    assert!(!world.has("made") && !world.has("later") && !world.has("renamed.bin"));
}
