//! Slash commands, and the same commands from a shell.

use crate::support::*;

fn titles(world: &World, service: &Service) -> Vec<String> {
    let listing: Value =
        serde_json::from_str(&world.run(service, &["conversations", "--json"]).succeeded().stdout).unwrap();
    listing.as_array().unwrap().iter().map(|entry| entry["title"].as_str().unwrap().into()).collect()
}

#[test]
fn resume_searches_deletes_and_takes_up_a_conversation() {
    let world = World::new();
    let service = Service::claude(["Parser **fixed**.", "Docs written.", "Gone.", "Again."].map(say));
    for task in ["Fix the parser", "Write the docs", "Scratch work"] {
        world.run(&service, &["-p", task]).succeeded();
    }
    let mut repl = world.repl(&service, &[]);
    assert!(repl.send("/resume").wait_for("› Scratch work").contains("Fix the parser  just now"));
    repl.press(ctrl('d')).wait_for("Delete \"Scratch work\" for good?");
    repl.press("y").wait_for("› Write the docs");
    repl.press("pars").wait_gone("Write the docs");
    repl.press(ENTER).wait_for("❯ Fix the parser\n\nParser fixed.");
    repl.send("And more").wait_idle("Again.");
    assert!(service.request(3).mentions("Parser **fixed**.") && !service.request(3).mentions("docs"));
    assert_eq!(titles(&world, &service), ["Fix the parser", "Write the docs"]);
}

#[test]
fn continue_shows_the_end_of_a_long_conversation() {
    let steps = (0..20).map(|number| reply([bash(&format!("echo step{number}"))]));
    let world = World::new();
    let service = Service::claude(steps.chain([say("Finished.")]));
    world.task(&service, &[]).succeeded();
    let mut repl = world.repl(&service, &["--continue"]);
    assert!(repl.wait_for("● Bash echo step19 · step19\n\nFinished.").contains("… 12 earlier messages"));
    repl.press(ctrl('o')).wait_for("▾ Bash echo step19");
}

#[test]
fn fork_and_clear_leave_the_original_as_it_was() {
    let service = Service::claude([
        reply([thinking("Signed."), text("Base.")]),
        say("In the fork."),
        say("Fresh."),
        say("Original."),
    ]);
    let world = World::new();
    let mut repl = world.repl(&service, &[]);
    repl.send("Start").wait_idle("Base.");
    let screen = repl.send("/fork").wait_for("returns to the original");
    let original = &screen.split("This is a copy. /resume ").nth(1).unwrap()[..8];
    repl.send("Branch").wait_idle("In the fork.");
    repl.send("/clear").wait_for("New conversation");
    repl.send("Other").wait_idle("Fresh.");
    repl.send(&format!("/resume {original}")).wait_for(&format!("Conversation {original}, 2 messages"));
    repl.send("Trunk").wait_idle("Original.");
    let knows = |index| ["Signed.", "Branch"].map(|words| service.request(index).mentions(words));
    assert_eq!([1, 2, 3].map(knows), [[true, true], [false, false], [true, false]]);
}

#[test]
fn a_command_that_changes_the_conversation_waits_for_the_turn() {
    let (step, release) = say("Slow.").paced();
    let world = World::new();
    let service = Service::claude([step]);
    let mut repl = world.repl(&service, &["Go"]);
    service.request(0);
    repl.send("/clear").wait_for("↳ afterwards: /clear");
    repl.send("/help export").wait_for("Usage: /export");
    drop(release);
    repl.wait_idle("Slow.\n\n❯ /clear\n\nNew conversation");
}

#[test]
fn export_writes_markdown_and_asks_before_replacing() {
    let world = World::new();
    let service = Service::claude([reply([bash("echo '```'")]), say("It is **done**.")]);
    world.file("out.md", "mine").task(&service, &[]).succeeded();
    world.run(&service, &["export", "out.md"]).failed(1, "Replace out.md? If so, add --yes");
    let mut repl = world.repl(&service, &["--continue"]);
    repl.send("/export out.md").wait_for("Replace out.md?");
    repl.press(ENTER).wait_gone("Replace out.md?");
    assert_eq!(world.text("out.md"), "mine");
    repl.send("/export out.md").wait_for("Replace out.md?");
    repl.press("y").wait_for("Wrote out.md.");
    let expected = "# Do the task.\n\n## User\n\nDo the task.\n\n## Assistant\n\n````text\nBash: echo '```'\n```\n````\n\nIt is **done**.\n";
    assert_eq!([world.text("out.md"), world.run(&service, &["export", "-"]).succeeded().stdout], [expected; 2]);
}

#[test]
fn config_changes_one_key_and_takes_effect_at_once() {
    let world = World::new();
    let service = Service::claude([say("Done.")]);
    let mut repl = world.file("../.context/settings.json", "{\"zeta\": [1,  2], \"bell\": true}").repl(&service, &[]);
    repl.send("/config").wait_for("Change a setting");
    repl.press("bell").wait_for("bell: true");
    repl.press(ctrl('u')).send("maxOutput").wait_for("(empty for the default)");
    repl.send("5000").wait_for("maxOutputTokens is now 5000.");
    repl.send("/model other-model").wait_for("claude/default · other-model");
    repl.send("Go").wait_idle("Done.");
    assert_eq!(
        [&service.request(0).body["model"], &service.request(0).body["max_tokens"]],
        [&json!("other-model"), &json!(5000)]
    );

    world.run(&service, &["config", "maxRetries", "many"]).failed(1, "maxRetries cannot be 'many'");
    world.run(&service, &["config", "bell", "--unset"]).succeeded();
    assert_eq!(world.run(&service, &["config", "maxOutputTokens"]).stdout, "5000\n");
    let expected = "{\n  \"zeta\": [1,  2],\n  \"maxOutputTokens\": 5000\n}\n";
    assert_eq!(world.text("../.context/settings.json"), expected);
    let borrowed =
        Running::start(world.bare(&["config", "bell", "false"]).env("CLAUDE_CONFIG_DIR", &world.config)).wait();
    borrowed.failed(1, "belongs to another program");
}

#[test]
fn a_bug_report_is_local_and_holds_no_secrets_paths_or_conversation() {
    let failure = Response::new(400, Wire::Messages.error("invalid_request_error", "Odd request"));
    let world = World::new();
    let service = Service::claude([Step::Raw(failure)]);
    let mut repl = world.repl(&service, &["Confidential plans"]);
    repl.wait_idle("Odd request");
    repl.send(&format!("/bug it's failing with {KEY} in {}", world.project.display())).wait_for("Nothing was sent");
    let report =
        std::fs::read_to_string(world.config.join("bug-reports").read_dir().unwrap().next().unwrap().unwrap().path())
            .unwrap();
    assert!(
        ["it's failing with [secret:", "] in [project]", "Odd request", "0 User: text of 18 bytes"]
            .iter()
            .all(|words| report.contains(words)),
        "{report}"
    );
    assert!(!report.contains("Confidential") && service.requests().len() == 1);
}

#[test]
fn conversations_are_forked_and_deleted_from_a_shell() {
    let world = World::new();
    let service = Service::claude([say("Done.")]);
    world.run(&service, &["-p", "Private words"]).succeeded();
    let copy = world.run(&service, &["fork"]).succeeded().stdout;
    world.run(&service, &["conversations", "--delete", copy.trim()]).failed(1, "add --yes");
    assert_eq!(titles(&world, &service).len(), 2);
    for line in world.run(&service, &["conversations"]).succeeded().stdout.lines().skip(2) {
        world.run(&service, &["conversations", "--delete", &line[..8], "--yes"]).succeeded();
    }
    for entry in world.config.read_dir().unwrap().flatten().filter(|entry| entry.path().is_file()) {
        assert!(!String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).contains("Private words"), "{entry:?}");
    }
}

#[test]
fn shell_completions_come_from_the_same_definitions_and_a_slip_is_not_sent_to_a_model() {
    let world = World::new();
    let service = Service::claude([say("As a prompt.")]);
    world.file("completions", world.run(&service, &["completions", "bash"]).succeeded().stdout);
    let script = ". ./completions; COMP_WORDS=(context config maxR); COMP_CWORD=2; _context context maxR config; echo ${COMPREPLY[@]}";
    let completed =
        std::process::Command::new("bash").args(["-c", script]).current_dir(&world.project).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&completed.stdout), "maxRetries\n");
    world.run(&service, &["confg"]).failed(2, "did you mean `context config`?");
    assert_eq!(world.run(&service, &["-p", "help"]).succeeded().stdout, "As a prompt.\n");
}
