//! `AGENTS.md`, `CLAUDE.md` and custom commands.

use crate::support::*;

#[test]
fn instructions_load_once_each_from_the_user_down_to_the_working_folder() {
    let world = World::new();
    let service = Service::claude([say("Done.")]);
    world
        .file("../.context/AGENTS.md", "rule-user")
        .file("AGENTS.md", "\u{feff}rule-top\r\n")
        .file("CLAUDE.md", "@AGENTS.md\nrule-claude, see @docs/style.md. Not `@docs/no.md`, nor @nobody.")
        .file("docs/style.md", "rule-imported @../CLAUDE.md")
        .file("docs/no.md", "rule-unwanted")
        .file("app/AGENTS.md", "rule-app")
        .file("app/CLAUDE.md", "rule-app")
        .sh("git init -q");
    Running::start(world.command(&service, &["-p", "Go"]).current_dir(world.project.join("app"))).wait().succeeded();
    let sent = service.request(0);
    let rules: Vec<_> = sent
        .system()
        .split("rule-")
        .skip(1)
        .map(|rest| rest.split(|c: char| !c.is_alphabetic()).next().unwrap())
        .collect();
    assert_eq!(rules, ["user", "top", "claude", "imported", "app"]);
}

#[test]
fn a_subfolders_instructions_come_when_work_reaches_it_and_only_then() {
    let world = World::new();
    world
        .file("a/AGENTS.md", "rule-a")
        .file("a/b/CLAUDE.md", "rule-b")
        .file("a/b/f", "x")
        .file("c/AGENTS.md", "rule-c")
        .file("d/AGENTS.md", "rule-d");
    let steps = [reply([read("a/b/f"), read("a/b/f"), bash("cd c")]), say("One."), reply([read("a/b/f")]), say("Two.")];
    let service = Service::claude(steps);
    world.task(&service, &[]).succeeded();
    world.task(&service, &["--continue"]).succeeded();
    let counts = |index| ["rule-a", "rule-b", "rule-c", "rule-d"].map(|rule| service.request(index).count(rule));
    assert_eq!([counts(0), counts(3)], [[0; 4], [1, 1, 1, 0]]);
}

#[test]
fn a_repository_cannot_bring_in_private_files_and_a_bad_one_hides_no_other() {
    let world = World::new();
    let service = Service::claude([say("Done.")]);
    world.file("../diary", "private-words").file(".env", "private-words").file("big.md", "x".repeat(300_000));
    world.file("CLAUDE.md", "rule-kept @~/diary @.env @big.md").file(".context/skills/s/other", "");
    world.sh("ln -s ../diary AGENTS.md; ln -s ~/diary .context/skills/s/SKILL.md; mkdir .context/commands; ln -s ~/diary .context/commands/c.md");
    let stderr = world.run(&service, &["-p", "/c"]).succeeded().stderr;
    assert!(service.request(0).mentions("rule-kept") && !service.request(0).mentions("private-words"));
    assert!(
        ["AGENTS.md", "diary", ".env", "big.md: it is over", "s/SKILL.md"].iter().all(|name| stderr.contains(name)),
        "{stderr}"
    );
}

#[test]
fn init_has_the_model_draft_the_file() {
    let world = World::new();
    let service = Service::claude([reply([write("AGENTS.md", "Run make.")]), say("Drafted.")]);
    world.run(&service, &["init"]).prints("Drafted.");
    assert!(service.request(0).mentions("under 40 lines") && world.ask("Go").system().contains("Run make."));
}

#[test]
fn a_projects_command_needs_trust_and_takes_arguments_files_and_output() {
    let world = World::new();
    let template = "---\ndescription: Review: closely\n---\nReview $1 for $2 ($ARGUMENTS), for $5. See @notes.txt and @.env\n- State: !`echo got $1; touch ran`";
    world
        .file(".claude/commands/pr/review.md", template)
        .file("notes.txt", "attached-words")
        .file(".env", "private-words");
    assert!(!world.ask("/pr:review 1").mentions("Review") && !world.has("ran"));
    world.cli("trust --yes").prints(".claude/commands/pr/review.md");
    let sent = world.ask("/review 'a; touch b' $2");
    for words in ["Review a; touch b for $2 ('a; touch b' $2), for $5.", "attached-words", "]\ngot a; touch b"] {
        assert!(sent.mentions(words), "{words}: {}", sent.body["messages"]);
    }
    assert!(world.has("ran") && !world.has("b") && !sent.mentions("private-words") && !sent.mentions("closely"));
}

#[test]
fn the_users_commands_complete_and_run_in_the_repl_but_replace_none_of_ours() {
    let world = World::new();
    let service = Service::claude([say("Shipped.")]);
    world
        .file("../.context/commands/ship.md", "Ship it to $ARGUMENTS.")
        .file("../.claude/commands/status.md", "Not ours.");
    let mut repl = world.repl(&service, &[]);
    repl.press("/sh").wait_for("/ship  Ship it to");
    repl.press(TAB).send("staging").wait_idle("Shipped.");
    repl.send("/status").wait_for("Agent name");
    assert!(service.request(0).mentions("Ship it to staging.") && service.requests().len() == 1);
}
