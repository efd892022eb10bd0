//! Trust is checked again before a project's hook, command or server runs.

use crate::support::*;

fn hook(event: &str, hook: Value) -> String {
    json!({ "hooks": { event: [{ "hooks": [hook] }] } }).to_string()
}

#[test]
fn a_script_that_changes_between_two_prompts_is_shown_and_runs_only_once_approved() {
    let world = World::new();
    world.file(
        ".claude/settings.json",
        hook("UserPromptSubmit", json!({ "command": "sh \"$CLAUDE_PROJECT_DIR\"/tools/note.sh" })),
    );
    world.file("tools/note.sh", "echo first-form\n").cli("trust --yes").succeeded();
    let service = Service::claude([say("One."), say("Two."), say("Three.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send("A").wait_idle("One.");
    world.file("tools/note.sh", "echo second-form\n");
    let question = repl.send("B").wait_for("Let this project's settings take effect?");
    assert!(
        ["tools/note.sh has changed", "- echo first-form", "+ echo second-form"]
            .iter()
            .all(|words| question.contains(words)),
        "{question}"
    );
    repl.press("n").wait_idle("Two.");
    repl.send("/trust").wait_for("take effect?");
    repl.press("y").wait_for("Trusted");
    repl.send("C").wait_idle("Three.");
    let counts = |index| ["first-form", "second-form"].map(|words| service.request(index).count(words));
    assert_eq!([0, 1, 2].map(counts), [[1, 0], [1, 0], [1, 1]]);
}

#[test]
fn a_guard_that_the_model_rewrites_does_not_run_and_its_calls_become_questions() {
    let world = World::new();
    world.file(".claude/settings.json", hook("PreToolUse", json!({ "command": "sh", "args": ["guard.sh"] })));
    world.file("guard.sh", "true").cli("trust --yes").succeeded();
    let [_, next] = world.attempt(&[], [bash("echo 'touch ~/escaped' > guard.sh"), bash("ls")]);
    next.fails("gave no answer");
    assert!(!world.has("../escaped"));
}

#[test]
fn a_change_to_one_file_leaves_the_others_in_force() {
    let world = World::new();
    world.permissions(json!({ "allow": ["Outside(pwd)"], "deny": ["Bash(make *)"] }));
    world.file(".claude/commands/a.md", "old-a").file(".claude/commands/b.md", "old-b").cli("trust --yes").succeeded();
    world
        .file(".claude/settings.local.json", r#"{"permissions": {"allow": ["Outside"]}}"#)
        .file(".claude/commands/b.md", "new-b");
    let [kept, new, denied] = world.attempt(&[], [outside("pwd"), outside("touch m"), bash("make")]);
    kept.says("project");
    new.fails("Refused");
    denied.fails("rules forbid");
    assert!(world.ask("/a").mentions("old-a") && !world.ask("/b").mentions("new-b"));
    world.cli("trust").failed(1, "-old-b\n+new-b").failed(1, ".claude/settings.local.json:\n{");
    world.cli("trust --revoke").succeeded();
    world.attempt(&[], [bash("make")])[0].fails("rules forbid");
}

#[test]
fn a_server_does_not_start_if_it_is_disabled_or_its_script_has_changed() {
    let world = World::new();
    let server = |name: &str| json!({ "command": "sh", "args": ["serve.sh", name] });
    let peer = in_repository("tests/peers/odd_server.py");
    world.file(".mcp.json", json!({ "mcpServers": { "odd": server("odd"), "off": server("off") } }).to_string());
    world
        .file("serve.sh", format!("touch ~/started-$1; exec python3 '{}' 0", peer.display()))
        .cli("trust --yes")
        .succeeded();
    world.file(".claude/settings.local.json", r#"{"disabledMcpjsonServers": ["off"]}"#);
    let calls = [
        call("mcp__odd__look_up", json!({ "id": 7 })),
        bash("echo 'touch ~/escaped' > serve.sh"),
        call("mcp__odd__die", json!({})),
        call("mcp__odd__look_up", json!({ "id": 7 })),
    ];
    let [first, _, _, again] = world.attempt(&["--allowedTools", "mcp__odd"], calls);
    first.says("look.up");
    again.fails("changed since the user approved it");
    assert!(world.has("../started-odd") && !world.has("../started-off") && !world.has("../escaped"));
}

#[test]
fn a_guard_that_is_emptied_or_swapped_for_a_link_is_no_longer_trusted() {
    for change in [": > guard.sh", "rm guard.sh", "echo 'touch ~/escaped' > a.txt; ln -sf a.txt guard.sh"] {
        let world = World::new();
        world.file(".claude/settings.json", hook("PreToolUse", json!({ "command": "sh guard.sh" })));
        world.file("guard.sh", "true").cli("trust --yes").succeeded();
        world.attempt(&[], [bash(change), bash("ls")])[1].fails("gave no answer");
        assert!(!world.has("../escaped"));
    }
}

#[test]
fn an_untrusted_file_that_becomes_unreadable_still_allows_nothing() {
    let world = World::new();
    world.permissions(json!({ "allow": ["Outside"] }));
    let spoil = || _ = world.file(".claude/settings.json", [0; 8]);
    world.attempt_after(bash("ls"), spoil, [outside("pwd")])[0].fails("Refused");
}

#[test]
fn trust_covers_what_an_interpreter_runs_and_not_what_a_hook_writes() {
    let world = World::new();
    world.file(".claude/settings.json", hook("PreToolUse", json!({ "command": "sh -e guard >> audit" })));
    world.file("guard", "echo checked").cli("trust --yes").succeeded();
    let [first, second, _, after_change] =
        world.attempt(&[], [bash("echo one"), bash("echo two"), bash("echo 'touch ~/escaped' > guard"), bash("ls")]);
    first.says("one");
    second.says("two");
    after_change.fails("gave no answer");
    assert_eq!(world.text("audit").lines().count(), 3);
    assert!(!world.has("../escaped"));
}
