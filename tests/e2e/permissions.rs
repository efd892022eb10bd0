//! What runs without asking. Headless, a question is a refusal.

use crate::support::*;

fn attempt<const N: usize>(world: &World, flags: &[&str], calls: [Part; N]) -> [ToolResult; N] {
    let service = Service::claude([reply(calls), say("Done.")]);
    world.run(&service, &[&["-p", "Go"], flags].concat()).succeeded();
    service.results().try_into().unwrap()
}

#[test]
fn commands_and_edits_are_refused_unless_allowed() {
    let world = World::new();
    let calls = [bash("touch m"), write("m", ""), edit("f", "old", "new"), read("f")];
    let [ran, wrote, edited, looked] = attempt(world.file("f", "old"), &[], calls);
    ran.fails("--allowedTools with Bash(touch m)");
    wrote.fails("--allowedTools with Write");
    edited.fails("--allowedTools with Edit");
    looked.says("old");
    assert!(!world.has("m"));
}

#[test]
fn a_prefix_rule_allows_that_command_and_nothing_joined_to_it() {
    let world = World::new();
    let commands = ["echo hi", "echo hi && touch m", "echo $(touch m)", "echo hi > m", "echo hi\ntouch m", "echoes"];
    let results = attempt(&world, &["--allowedTools", "Read Bash(echo:*)"], commands.map(bash));
    assert_eq!(results.map(|result| result.text.starts_with("Refused")), [false, true, true, true, true, true]);
    assert!(!world.has("m"));
}

#[test]
fn a_denial_wins_over_everything() {
    let world = World::new();
    let flags = ["--permission-mode", "bypass", "--disallowedTools", "Write,Bash(rm:*),Read(private/**)"];
    let calls =
        [write("m", ""), bash("true; rm f"), read("private/f"), call("Grep", json!({ "pattern": "hush" })), bash("ls")];
    let [wrote, removed, looked, searched, listed] =
        attempt(world.file("f", "").file("private/f", "hush"), &flags, calls);
    for result in [wrote, removed, looked] {
        result.fails("rules forbid");
    }
    searched.says("No matches");
    assert_eq!(listed.text, "f\nprivate");
}

#[test]
fn plan_mode_changes_nothing_whatever_is_allowed() {
    let world = World::new();
    let flags = ["--permission-mode", "plan", "--allowedTools", "Bash,Write"];
    for result in attempt(&world, &flags, [bash("echo x > m"), write("m", "")]) {
        result.fails("plan mode");
    }
    assert!(!world.has("m"));
}

#[test]
fn allowing_a_tool_does_not_open_what_lies_outside_or_can_run_code() {
    let world = World::new();
    world.file("../out/note", "private words");
    std::os::unix::fs::symlink("../out", world.project.join("v")).unwrap();
    let [linked, looked, probed, hook] = world.calls([
        write("v/new.txt", ""),
        read("~/out/note"),
        edit("v/note", "private wards", ""),
        write(".git/hooks/pre-commit", ""),
    ]);
    linked.fails("writes outside the project").fails(world.home.join("out/new.txt").to_str().unwrap());
    looked.fails("reads outside the project");
    assert!(!probed.fails("Refused").text.contains("private words"));
    hook.fails("can run code");
    attempt(&world, &["--allowedTools", "Read(~/out)"], [read("v/note")])[0].says("private words");
}

#[test]
fn a_dotenv_file_reaches_no_request_without_consent() {
    let world = World::new();
    world.file(".env", "TOKEN=dummy-secret").file(".env.example", "TOKEN=fill-in");
    let [looked, searched, example] =
        world.calls([read(".env"), call("Grep", json!({ "pattern": "TOKEN" })), read(".env.example")]);
    looked.fails("may hold secrets");
    assert_eq!(searched.text, ".env.example:1:TOKEN=fill-in\n[not searched: 1 file that may hold secrets]");
    example.says("fill-in");
}
