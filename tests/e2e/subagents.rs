//! The `Agent` tool.

use crate::support::*;

fn agent(prompt: &str) -> Part {
    call("Agent", json!({ "description": "look around", "prompt": prompt }))
}

#[test]
fn a_subagent_starts_fresh_with_rules_not_bodies_and_returns_only_its_conclusion() {
    let world = World::new();
    world.file("AGENTS.md", "project-rule").file("f", "file-words");
    world.file(
        ".context/skills/migrations/SKILL.md",
        "Database migrations.\n\nbody-words\n## Compact Rules\n- DO: compact-rule",
    );
    world.file(".context/skills/css/SKILL.md", "Styling.\n## Compact Rules\n- DO: unrelated-rule");
    let steps = [
        reply([agent("Check the migration in f")]),
        reply([read("f"), agent("Nested")]),
        say("The conclusion."),
        say("Done."),
    ];
    let service = Service::claude(steps);
    let result = world.run(&service, &["-p", "parent-words", "--output-format", "json"]).succeeded().json();

    let briefing = service.request(1);
    let parent = service.request(3);
    assert!(briefing.mentions("compact-rule") && briefing.system().contains("project-rule"));
    assert!(!["parent-words", "body-words", "unrelated-rule"].iter().any(|words| briefing.mentions(words)));
    service.request(2).results()[1].fails("There is no tool 'Agent'");
    assert!(parent.results()[0].text == "The conclusion." && !parent.mentions("file-words"));
    assert_eq!(result["usage"]["input_tokens"], 400);
    world.cli("cost").prints("look around");
    assert_eq!(world.cli("conversations --json").document().as_array().unwrap().len(), 1);
}

#[test]
fn subagents_work_side_by_side_show_progress_and_are_undone_with_their_turn() {
    let world = World::new();
    world.sh("mkfifo meeting");
    let (first, release) = say("One.").paced();
    let steps = [
        reply([agent("A"), agent("B")]),
        reply([bash("echo met > meeting")]),
        reply([bash("cat meeting > made")]),
        first,
        say("Two."),
        say("Done."),
    ];
    let service = Service::claude(steps);
    let mut repl = world.repl(&service, &["Go"]);
    service.request(4);
    repl.wait_for("◦ look around · 1 step · 110 tokens · $");
    drop(release);
    assert_eq!(repl.wait_idle("Done.").matches("● Agent look around · 2 steps · 220 tokens · $").count(), 2);
    assert_eq!(world.text("made"), "met\n");
    repl.send("/undo --yes").wait_for("Done:");
    assert!(!world.has("made"));
}

#[test]
fn a_subagent_has_no_more_rights_than_its_parent() {
    for (flags, words) in [
        (["--permission-mode", "plan"], "plan mode"),
        (["--permission-mode", "ask"], "needs the user's approval"),
        (["--disallowedTools", "Bash,Write"], "forbid"),
    ] {
        let world = World::new();
        let service = Service::claude([
            reply([agent("Write")]),
            reply([bash("echo x > f"), write("g", "")]),
            say("No."),
            say("Done."),
        ]);
        world.run(&service, &[&["-p", "Go"], &flags[..]].concat()).succeeded();
        assert!(
            service.request(2).results().iter().all(|result| result.fails(words).is_error)
                && !world.has("f")
                && !world.has("g")
        );
    }
    let world = World::new();
    world.file("deep/.env", "private-words");
    let service = Service::claude([reply([agent("Look")]), reply([bash("cat deep/.env")]), say("No."), say("Done.")]);
    world.run(&service, &["-p", "Go"]).succeeded();
    assert!(!service.request(2).mentions("private-words"));
}

#[test]
fn questions_from_subagents_come_one_at_a_time_and_esc_stops_them_all() {
    let steps = [
        reply([agent("A"), agent("B")]),
        reply([bash("echo >> f; sleep 600")]),
        reply([bash("echo >> f; sleep 600")]),
        say("Later."),
    ];
    let world = World::new();
    let service = Service::claude(steps);
    let mut repl = world.repl(&service, &["Go", "--permission-mode", "ask"]);
    service.request(2);
    repl.wait_for("Go ahead?");
    repl.press("1").wait_until("a second question", |display| display.screen().matches("? Bash").count() == 2);
    repl.press(ESC).wait_idle("Interrupted");
    repl.send("Again").wait_idle("Later.");
    assert!(service.results().iter().all(|result| result.text.contains("was interrupted")));
}

#[test]
fn an_agent_name_selects_another_profile() {
    let delegate = |name: &str| call("Agent", json!({ "prompt": "Look", "agent": name, "model": "beta" }));
    let main = Service::claude([reply([delegate("scout"), delegate("nobody")]), say("Done.")]);
    let other = Service::new(Wire::Chat, [say("Seen.")]);
    let world = World::new();
    world
        .log_in("zai/cheap", &other, KEY)
        .log_in("claude/main", &main, KEY)
        .cli("profile agent zai cheap scout")
        .succeeded();
    world.cli("-p Go").succeeded();
    assert!(main.request(0).system().contains("scout") && other.request(0).body["model"] == "beta");
    main.results()[0].says("Seen.");
    main.results()[1].fails("choose one of: claude-main, scout");
}
