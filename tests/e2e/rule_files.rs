//! Restrictions apply from every settings file, without trust, and none is dropped in silence.

use crate::support::*;

fn denying(rule: &str) -> String {
    json!({ "permissions": { "deny": [rule], "allow": ["Outside"] } }).to_string()
}

#[test]
fn deny_rules_apply_from_every_file_and_allow_rules_from_none_that_is_untrusted() {
    let world = World::new();
    world
        .file("../.claude/settings.json", denying("Bash(echo home)"))
        .file(".claude/settings.json", denying("Read(./api/top.txt)"))
        .file(".claude/settings.local.json", denying("Bash(echo local*)"))
        .file("api/.context/settings.json", denying("Bash(* own)"))
        .file("../lib/.claude/settings.json", denying("Read(/private/**)"))
        .file("../lib/private/a", "")
        .file("api/top.txt", "")
        .committed();
    let calls =
        [bash("echo home"), read("top.txt"), bash("echo locally"), bash("echo own"), read("../../lib/private/a")];
    let service = Service::claude([reply(calls), reply([outside("true")]), say("Done.")]);
    let mut command = world.command(&service, &["-p", "Go", "--add-dir", "../../lib"]);
    Running::start(command.current_dir(world.project.join("api"))).wait().succeeded();
    let mut results = service.results();
    results.pop().unwrap().fails("runs outside the sandbox");
    for result in results {
        result.fails("rules forbid");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn managed_settings_restrict_and_can_disable_bypass() {
    let world = World::new();
    world
        .file("../etc/claude-code/managed-settings.json", denying("Read(a.txt)"))
        .file(
            "../etc/claude-code/managed-settings.d/1.json",
            r#"{"permissions": {"disableBypassPermissionsMode": "disable"}}"#,
        )
        .file("a.txt", "");
    let service = Service::claude([reply([read("a.txt")]), say("Done.")]);
    // The test's own folder stands in for /etc, in a mount namespace of its own.
    let run = |flags: &str| {
        let variables = service.environment().into_iter().map(|(name, value)| format!("{name}={value} "));
        let context = format!("{}{} -p Go {flags}", variables.collect::<String>(), env!("CARGO_BIN_EXE_context"));
        world.sh(&format!("unshare -rm sh -c 'mount --bind ../etc /etc; {context}' 2>&1 || true"))
    };
    assert!(run("--permission-mode bypass").contains("1.json disables the bypass mode"));
    assert!(run("").contains("Done."));
    service.results()[0].fails("rules forbid");
}

#[test]
fn mistakes_are_named_at_the_start_and_the_other_rules_hold() {
    let world = World::new();
    let settings = r#"{
        // A comment, as people write them.
        "permissions": {
            "allow": ["Bash()", "mcp__my.server__x", "Outside(pwd)"],
            "deny": ["Bash(echo one", "Bsah(rm *)", "Bash(echo two)", "WebSearch"],
            "Ask": ["Bash(echo three)"],
        }
    }"#;
    world.file(".claude/settings.json", format!("\u{feff}{}", settings.replace('\n', "\r\n")));
    world.file(".claude/settings.local.json", "<<<<<<< HEAD").cli("trust --yes").succeeded();
    let service = Service::claude([reply([bash("echo two"), bash("echo three"), outside("pwd")]), say("Done.")]);
    let stderr = world.run(&service, &["-p", "Go"]).succeeded().stderr;
    for words in
        ["'Bash()'", "'Bash(echo one'", "no tool 'Bsah'", "\"Ask\" should be", "settings.local.json cannot be read"]
    {
        assert_eq!(stderr.matches(words).count(), 1, "{words}: {stderr}");
    }
    assert!(!stderr.contains("WebSearch") && !stderr.contains("my.server"), "{stderr}");
    service.results()[0].fails("rules forbid");
    service.results()[1].fails("rules ask about").lacks("--allowedTools");
    service.results()[2].says("project");
    world.repl(&Service::claude([]), &[]).wait_for("Bsah(rm *) does nothing");
}

#[test]
fn what_cannot_be_enforced_is_named() {
    let world = World::new();
    world.settings(
        json!({ "permissions": { "deny": ["Read(//**/*.pem)", "Read(~/.ssh/**)"] }, "deniedMcpServers": ["a"] }),
    );
    let warnings = |flags: &[&str]| world.task(&Service::claude([say("Done.")]), flags).succeeded().stderr;
    let usual = warnings(&[]);
    assert!(
        usual.contains("Read(//**/*.pem) stops only") && usual.contains("deniedMcpServers") && !usual.contains(".ssh"),
        "{usual}"
    );
    assert!(warnings(&["--permission-mode", "bypass"]).contains("Bypass mode has no sandbox"));
}

#[test]
fn a_change_to_the_rules_applies_to_the_next_call() {
    let world = World::new();
    world.permissions(json!({ "deny": ["Bash(echo lifted)"] })).file("a.txt", "private words");
    world.file(".context/settings.json", denying("Bash(echo kept)"));
    let change = || {
        world.permissions(json!({ "deny": ["Read(a.txt)"] })).file(".context/settings.json", "{\"permissions\": [");
        world.cli("permissions deny Bash(pwd)").succeeded();
    };
    let calls = [read("a.txt"), bash("pwd"), bash("echo kept"), bash("echo lifted"), bash("grep -r words .")];
    let [looked, saved, kept, lifted, searched] = world.attempt_after(bash("cat a.txt > /dev/null"), change, calls);
    for result in [looked, saved, kept] {
        result.fails("rules forbid");
    }
    lifted.says("lifted");
    searched.lacks("private words");
}

#[test]
fn a_mode_that_restricts_needs_no_trust() {
    for mode in ["dontAsk", "manual"] {
        let world = World::new();
        world.permissions(json!({ "defaultMode": mode })).attempt(&[], [write("f", "")])[0].fails("Refused");
    }
}

#[test]
fn a_rule_for_a_family_a_subagent_or_a_skill_covers_it() {
    let world = World::new();
    world.file(".context/skills/deploy/SKILL.md", "---\ndescription: Ship it\n---\nTag first.");
    world.file(".context/skills/review/SKILL.md", "---\ndescription: Look it over\n---\nRead first.");
    world.permissions(json!({ "deny": ["Edit", "Read", "Task", "Skill(deploy)"] }));
    let calls = [
        write("f", ""),
        call("Grep", json!({ "pattern": "Tag" })),
        call("Agent", json!({ "prompt": "Look" })),
        call("Skill", json!({ "skill": "deploy" })),
    ];
    for result in world.attempt(&[], calls) {
        result.fails("rules forbid");
    }
    let request = world.ask("Go");
    let tools: Vec<_> = request.body["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect();
    assert_eq!(tools, ["Bash", "TodoWrite", "WebFetch", "AskUserQuestion", "Skill", "UseTool"]);
    assert!(request.mentions("Look it over") && !request.mentions("Ship it"));
}

#[test]
fn one_slash_means_the_project_to_claude_codes_files() {
    let world = World::new();
    world.permissions(json!({ "allow": ["Edit(/src/**)", format!("Edit({}/out/**)", world.home.display())] }));
    world.cli("trust --yes").succeeded();
    let [inside, absolute] = world.attempt(&["--permission-mode", "ask"], [write("src/a", ""), write("../out/a", "")]);
    inside.says("Created");
    absolute.fails("writes outside");
}

#[test]
fn several_rules_where_one_was_expected_all_hold() {
    let world = World::new();
    for name in ["a", "b", "c", "d"] {
        world.file(name, "private");
    }
    world.cli("permissions deny Read(a) Read(b)").prints("deny Read(b)");
    world.permissions(json!({ "deny": ["Read(c), Read(d)"] }));
    for result in world.attempt(&[], ["a", "b", "c", "d"].map(read)) {
        result.fails("rule").lacks("private");
    }
}
