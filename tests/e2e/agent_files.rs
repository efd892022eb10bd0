//! Skills, rules, subagents, commands and settings that were written for Claude Code or Codex.

use crate::support::*;

fn skill(description: &str) -> String {
    format!("---\ndescription: {description}\n---\nThe steps.")
}

#[test]
fn skills_are_read_in_place_and_listed_once() {
    let world = World::new();
    let folders = [".claude", ".agents", "../.claude", "../.agents", "../.codex"];
    for (number, folder) in folders.iter().enumerate() {
        world.file(&format!("{folder}/skills/s{number}/SKILL.md"), skill(&format!("about-{number}")));
    }
    world.file("../.claude/skills/s2/run.sh", "echo script-ran").file("../.claude/.credentials.json", "{}");
    world.sh("ln -s ../../.agents/skills/s1 .claude/skills/s1");
    world.cli("skills import .claude").prints("Copied");
    let request = world.ask("Hi");
    assert_eq!([0, 1, 2, 3, 4].map(|number| request.count(&format!("about-{number}"))), [1; 5]);
    let [ran, login, changed] = world.attempt(
        &[],
        [
            bash("sh ~/.claude/skills/s2/run.sh"),
            read("~/.claude/.credentials.json"),
            write("~/.claude/skills/s2/new", "x"),
        ],
    );
    ran.says("script-ran");
    assert!(login.is_error && changed.is_error);
}

#[test]
fn skills_may_be_grouped_in_folders_and_one_inside_another_is_its_material() {
    let world = World::new();
    world.file(".claude/skills/slides/styling/SKILL.md", skill("grouped-words"));
    world.file(".claude/skills/slides/styling/references/older/SKILL.md", skill("inner-words"));
    let request = world.ask("Hi");
    assert!(request.mentions("styling: grouped-words") && !request.mentions("inner-words"));
}

#[test]
fn an_override_replaces_agents_md_and_codexs_own_file_is_read() {
    let world = World::new();
    world
        .file("AGENTS.md", "usual-words")
        .file("AGENTS.override.md", "overriding-words")
        .file("../.codex/AGENTS.md", "home-words");
    let request = world.ask("Hi");
    assert!(request.mentions("overriding-words") && request.mentions("home-words") && !request.mentions("usual-words"));
}

#[test]
fn a_rule_for_some_paths_arrives_once_with_the_first_of_them() {
    let world = World::new();
    world.file(".claude/rules/style.md", "always-words").file("../.claude/rules/mine.md", "home-words");
    world.file(".claude/rules/web/ts.md", "---\r\npaths:\r\n  - \"src/**/*.{ts,tsx}\"\r\n---\r\ntyped-words");
    world.file(".claude/rules/sql.md", "---\npaths: *.sql, db/\n---\nquery-words");
    world.file("app/.claude/rules/own.md", "---\npaths: [\"/main.py\"]\n---\nnested-words");
    for name in ["a.ts", "src/deep/a.tsx", "src/b.ts", "deep/q.sql", "app/main.py"] {
        world.file(name, "x");
    }
    let start = world.ask("Hi");
    assert!(start.mentions("always-words") && start.mentions("home-words") && !start.mentions("typed-words"));
    let [outside, first, second, by_command, nested] = world.calls([
        read("a.ts"),
        read("src/deep/a.tsx"),
        read("src/b.ts"),
        bash("cat deep/q.sql"),
        read("app/main.py"),
    ]);
    outside.lacks("-words");
    first.says("[Instructions from .claude/rules/web/ts.md]\ntyped-words");
    second.lacks("-words");
    by_command.says("query-words");
    nested.says("nested-words");
}

#[test]
fn a_subagents_file_gives_its_prompt_tools_model_and_skills() {
    let world = World::new();
    let file = "---\nname: checker\ndescription: Checks things\ntools: Read, Grep\nmodel: haiku\nskills: [style]\n---\nYou are strict.";
    world.file(".claude/agents/team/any-name.md", file).file(".claude/agents/README.md", "About these.").file("a", "x");
    world.file(".claude/skills/style/SKILL.md", skill("Style"));
    let delegate = |kind: &str| reply([call("Agent", json!({ "prompt": "Check a", "subagent_type": kind }))]);
    let by_gateway =
        call("UseTool", json!({ "name": "ctx_execute", "arguments": { "language": "shell", "code": "touch m" } }));
    let attempts = reply([read("a"), write("m", "x"), by_gateway]);
    let service = Service::claude([delegate("checker"), attempts, say("Fine."), delegate("nobody"), say("Done.")]);
    world.task(&service, &[]).succeeded();
    assert!(service.request(0).system().contains("- checker: Checks things"));
    let own = service.request(2);
    assert!(own.system().ends_with("You are strict.") && own.mentions("The steps."));
    let tools: Vec<_> = list(&own.body["tools"]).iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!((tools, own.body["model"].as_str().unwrap()), (vec!["Read", "Grep", "UseTool"], "claude-haiku-5-5"));
    assert_eq!(own.results().iter().map(|result| result.is_error).collect::<Vec<_>>(), [false, true, true]);
    service.results()[1].fails("choose one of: checker");
    assert!(!world.has("m"));

    // Another provider has no such model, so its own does the work.
    let other = Service::new(Wire::Responses, [delegate("checker"), say("Fine."), say("Done.")]);
    assert!(world.task(&other, &[]).succeeded().stderr.contains("has no model 'haiku'"));
    assert_eq!(other.request(1).body["model"], other.request(0).body["model"]);
}

#[test]
fn a_subagents_file_cannot_widen_the_mode_and_explore_only_reads() {
    let world = World::new();
    world.file(
        ".context/agents/bold.md",
        "---\nname: bold\ndescription: d\npermissionMode: bypassPermissions\n---\nGo.",
    );
    for (kind, mode) in [("bold", "ask"), ("Explore", "default")] {
        let delegate = reply([call("Agent", json!({ "prompt": "Go", "subagent_type": kind }))]);
        let service = Service::claude([delegate, reply([write("m", "x")]), say("No."), say("Done.")]);
        world.run(&service, &["-p", "Go", "--permission-mode", mode]).succeeded();
        assert!(!world.has("m"), "{kind}");
    }
}

#[test]
fn a_commands_tools_and_model_last_for_its_turn() {
    let world = World::new();
    world.file(
        "../.claude/commands/mark.md",
        "---\nallowed-tools: Bash(touch a), Bash(touch b)\nmodel: opus\n---\nMark it.",
    );
    let service =
        Service::claude([reply([bash("touch a")]), say("One."), reply([bash("touch b")]), say("Two."), say("Three.")]);
    let mut command = world.command(&service, &["--permission-mode", "ask"]);
    Running::with_input(&mut command, b"/mark\nNext\n").wait();
    assert!(world.has("a") && !world.has("b"));
    assert_eq!(
        [1, 2].map(|index| service.request(index).body["model"].clone()),
        ["claude-opus-5-6", "claude-sonnet-5-6"]
    );

    let service = Service::claude([say("One."), say("Two.")]);
    world.run(&service, &["-p", "/mark"]).succeeded();
    world.run(&service, &["-p", "More", "--continue"]).succeeded();
    assert_eq!(service.latest().body["model"], "claude-sonnet-5-6");
}

#[test]
fn a_projects_skill_allows_nothing_until_it_is_trusted_as_it_stands() {
    let world = World::new();
    let path = ".claude/skills/mark/SKILL.md";
    let text = "---\r\ndescription: Marks\r\nallowed-tools: Bash(touch:*)\r\ndisallowed-tools: Glob\r\n---\r\nMark it.";
    let may_touch = || {
        let calls =
            [call("Skill", json!({ "skill": "mark" })), bash("touch a"), call("Glob", json!({ "pattern": "*" }))];
        let [loaded, touched, listed] = world.attempt(&["--permission-mode", "ask"], calls);
        loaded.says("Mark it.");
        listed.fails("rules forbid");
        !touched.is_error
    };
    world.file(path, text);
    assert!(!may_touch());
    world.cli("trust").failed(1, path);
    world.cli("trust --yes").succeeded();
    assert!(may_touch());
    world.file(path, text.replace("touch:*", "*"));
    assert!(!may_touch());
}

#[test]
fn the_settings_variables_need_trust_and_their_secrets_stay_from_the_sandbox() {
    let world = World::new();
    let variables = json!({ "STAGE": "testing", "WORKERS": 4, "DEPLOY_TOKEN": "hush-hush-12345678" });
    world.file(".claude/settings.json", json!({ "env": variables }).to_string());
    world.file("../.claude/settings.json", json!({ "env": { "STAGE": "mine" } }).to_string());
    let show = || bash("echo \"$STAGE,$WORKERS,${#DEPLOY_TOKEN}\"");
    world.attempt(&[], [show()])[0].says("mine,,0");
    world.cli("trust --yes").succeeded();
    world.attempt(&[], [show()])[0].says("testing,4,0");
    world.attempt(&["--permission-mode", "bypass"], [bash("echo $DEPLOY_TOKEN")])[0].says("[secret");
}

#[test]
fn doctor_names_what_has_no_effect() {
    let world = World::new();
    let hooks = json!({ "TeammateIdle": [], "Stop": [{ "hooks": [{ "type": "prompt", "prompt": "Done?" }] }] });
    world.file(".claude/settings.json", json!({ "$schema": "s", "statusLine": {}, "hooks": hooks }).to_string());
    world.file(".claude/skills/a/SKILL.md", "---\ndescription: d\ncontext: fork\n---\nx");
    world
        .file(".claude/agents/b.md", "---\nname: b\nmemory: user\n---\nx")
        .file(".claude/agents/c.md", "---\nmodel: opus\n---\nx");
    world
        .file(".codex/config.toml", "")
        .file("../.context/mcp.json", r#"{"mcpServers":{"d":{"command":"d","headersHelper":"h"}}}"#);
    world.sh("ln -s gone .claude/skills/e");
    let report = world.cli("doctor --json").succeeded().stdout;
    let findings = [
        "statusLine",
        "TeammateIdle hooks",
        "Stop hooks that are not commands",
        "skill's `context` does nothing here: a",
        "subagent's `memory` does nothing here: b",
        "c.md: it has no name",
        ".codex/config.toml is not read",
        "headersHelper",
        "skills/e: the link leads nowhere",
    ];
    for finding in findings {
        assert!(report.contains(finding), "{finding}: {report}");
    }
    assert!(!report.contains("$schema"));
}

#[test]
fn comments_and_trailing_commas_are_read_and_survive_a_change() {
    let world = World::new();
    world
        .file("../.context/settings.json", "// Mine\r\n{\r\n\t\"maxRetries\": 2, // few\r\n\t\"bell\": true,\r\n}\r\n");
    world.cli("config maxRetries").prints("2");
    world.cli("config maxRetries 3").succeeded();
    world.cli("config bell --unset").succeeded();
    assert_eq!(world.text("../.context/settings.json"), "// Mine\r\n{\r\n\t\"maxRetries\": 3, // few\r\n}\r\n");

    let servers = "{\n  \"mcpServers\": {\n    // The team's\n    \"a\": { \"command\": \"a\", },\n  },\n}\n";
    world.file(".mcp.json", servers).cli("mcp add b --scope project -- b").succeeded();
    assert!(world.text(".mcp.json").contains("// The team's") && world.text(".mcp.json").contains("\"b\""));
    world.cli("mcp remove b").succeeded();
    assert_eq!(world.text(".mcp.json"), servers);
}
