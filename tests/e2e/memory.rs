//! Memory across conversations, and the gateway that leads to its tools.

use crate::support::*;

fn save(arguments: Value) -> Part {
    call("UseTool", json!({ "name": "mem_save", "arguments": arguments }))
}

fn search(query: &str) -> Part {
    call("mem_search", json!({ "query": query }))
}

#[test]
fn a_memory_is_found_later_in_its_project_and_the_users_everywhere() {
    let world = World::new();
    world.sh("git init -q; git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m a; git worktree add -q ../linked; mkdir ../other");
    let [described, ..] = world.calls([
        call("UseTool", json!({ "name": "mem_save" })),
        save(json!({ "title": "Queue", "content": "We chose Redis", "topic_key": "queue" })),
        save(json!({ "title": "Queue", "content": "We moved queuing to Postgres <private>hunter2</private>", "topic_key": "queue" })),
        save(json!({ "title": "Tabs", "content": "喜欢制表符", "scope": "user" })),
        call("mem_session_summary", json!({ "content": "## Goal\nMend the login" })),
    ]);
    described.says("topic_key");
    for (folder, is_same_project) in [("project", true), ("linked", true), ("other", false)] {
        let service = Service::claude([
            reply([search("which queues? \"AND (redis"), search("制表"), search("login")]),
            say("Done."),
        ]);
        Running::start(world.command(&service, &["-p", "Go"]).current_dir(world.home.join(folder))).wait().succeeded();
        let first = service.request(0);
        let last = service.request(1);
        assert!(first.system().contains("- Tabs") && !first.mentions("Postgres") && last.mentions("喜欢制表符"));
        assert_eq!(
            [last.mentions("Postgres [private]"), last.mentions("Mend the login")],
            [is_same_project; 2],
            "{folder}"
        );
        assert!(!last.mentions("Redis") && !last.mentions("hunter2"));
    }
}

#[test]
fn the_user_lists_searches_edits_and_forgets() {
    let world = World::new();
    world.cli("memory add Deploy on Fridays").prints("memory 1");
    let other = World::new();
    other.cli("memory add Never push --force --user").succeeded();
    other.cli("memory list --json").prints("\"Never push --force\"").prints("\"scope\": \"user\"");
    world.cli("memory edit 1 Never deploy zebras").succeeded();
    world.cli("memory search deploying").prints("Never deploy zebras");
    world.cli("memory search Fridays").prints("No memory matches");
    let service = Service::claude([]);
    let mut repl = world.repl(&service, &[]);
    repl.send("/memory edit 1").wait_for("Enter accepts");
    repl.send(" twice").wait_for("Saved memory 1");
    repl.send("/exit").exit_status();
    assert_eq!(world.cli("memory --json").document()[0]["content"], "Never deploy zebras twice");
    world.cli("memory forget 1 2").failed(1, "no memory 2");
    std::fs::remove_file(world.config.join("prompt-history")).unwrap();
    world.cli("memory forget 1").prints("Forgot");
    assert!(!world.stores("zebra"));
}

#[test]
fn rules_and_plan_mode_reach_through_the_gateway() {
    let world = World::new();
    let note = || save(json!({ "title": "a", "content": "b" }));
    world.attempt(&["--permission-mode", "plan"], [note()])[0].fails("plan mode");
    world.attempt(&["--disallowedTools", "mem_save"], [note()])[0].fails("forbid");
    world.attempt(
        &["--disallowedTools", "Bash"],
        [call("UseTool", json!({ "name": "Bash", "arguments": { "command": "true" } }))],
    )[0]
    .fails("forbid");
    world.calls([save(json!({ "title": "a", "content": "b".repeat(2001) }))])[0].fails("limit is 2000");
    world.cli("memory").prints("No memories");
}
