//! What runs without asking, for root, for an ordinary user and without namespaces. Headless, a
//! question is a refusal.

use crate::support::*;

const ASK: [&str; 2] = ["--permission-mode", "ask"];

fn refused<const N: usize>(results: [ToolResult; N]) -> [bool; N] {
    results.map(|result| result.text.starts_with("Refused"))
}

#[test]
fn ask_mode_refuses_commands_and_edits_but_not_reading() {
    for world in World::of_each_kind() {
        let calls = [bash("touch m"), write("m", ""), edit("f", "old", "new"), read("f"), bash("grep old f | wc -l")];
        let [ran, wrote, edited, looked, counted] = world.file("f", "old").attempt(&ASK, calls);
        ran.fails("--allowedTools with Bash(touch:*)");
        wrote.fails("--allowedTools with Write");
        edited.fails("--allowedTools with Edit");
        looked.says("old");
        counted.says("1");
        assert!(!world.has("m"));
    }
}

#[test]
fn a_rule_allows_that_command_and_nothing_joined_to_it() {
    for world in World::of_each_kind() {
        let commands = [
            "ls && touch m",
            "ls $(touch m)",
            "ls > m",
            "ls\ntouch m",
            "ls (",
            "mkdirs",
            "ls && git log",
            "mkdir a | ls",
        ];
        let flags = [&ASK[..], &["--allowedTools", "Bash(ls:*) Bash(git log:*),Bash(mkdir *)"]].concat();
        assert_eq!(
            refused(world.attempt(&flags, commands.map(bash))),
            [true, true, true, true, true, true, false, false]
        );
        assert!(!world.has("m") && world.has("a"));
    }
}

#[test]
fn a_denial_wins_over_everything() {
    let world = World::new();
    let flags = [
        "--permission-mode",
        "bypass",
        "--allowedTools",
        "Write,Bash",
        "--disallowedTools",
        "Write,Bash(rm:*),Read(private/**)",
    ];
    let calls = [
        write("m", ""),
        bash("true; env /bin/rm f"),
        read("private/f"),
        call("Grep", json!({ "pattern": "hush" })),
        bash("echo rm; ls"),
    ];
    let [wrote, removed, looked, searched, listed] =
        world.file("f", "").file("private/f", "hush").attempt(&flags, calls);
    for result in [wrote, removed, looked] {
        result.fails("rules forbid");
    }
    searched.says("No matches");
    assert_eq!(listed.text, "rm\nf\nprivate");
    world.attempt(&["--disallowedTools", "Read(private/**)"], [bash("cat private/*")])[0].fails("private");
}

#[test]
fn plan_mode_changes_nothing_whatever_is_allowed() {
    for world in World::of_each_kind() {
        let flags = ["--permission-mode", "plan", "--allowedTools", "Bash,Write,Outside"];
        let [echoed, wrote, escaped, listed] =
            world.attempt(&flags, [bash("echo x > m"), write("m", ""), outside("touch m"), bash("ls -a")]);
        for result in [echoed, wrote, escaped] {
            result.fails("plan mode");
        }
        listed.says("..");
        assert!(!world.has("m"));
    }
}

#[test]
fn paths_are_judged_and_shown_as_they_resolve() {
    for world in World::of_each_kind() {
        world.file("../out/note", "private words");
        std::os::unix::fs::symlink("../out", world.project.join("v")).unwrap();
        let [linked, looked, probed, hook, shown] = world.calls([
            write("v/new.txt", ""),
            read("~/out/note"),
            edit("v/note", "private wards", ""),
            write(".git/hooks/pre-commit", ""),
            bash("cat v/note"),
        ]);
        linked.fails("writes outside the project").fails(world.home.join("out/new.txt").to_str().unwrap());
        looked.fails("reads outside the project");
        assert!(!probed.fails("Refused").text.contains("private words") && !shown.text.contains("private words"));
        hook.fails("can run code");
        for result in world.attempt(&["--allowedTools", "Read(~/out)"], [read("v/note"), bash("grep . v/note")]) {
            result.says("private words");
        }
        world.attempt(&["--add-dir", "../out"], [write("v/a", "1"), bash("cp v/a v/b")]);
        assert_eq!(world.text("v/b"), "1");
    }
}

#[test]
fn a_dotenv_file_reaches_no_request_without_consent() {
    for world in World::of_each_kind() {
        world
            .file(".env", "TOKEN=dummy-secret")
            .file("api/.env.local", "TOKEN=dummy-secret")
            .file(".env.example", "TOKEN=fill-in");
        let results = world.calls([
            read(".env"),
            call("Grep", json!({ "pattern": "TOKEN" })),
            read(".env.example"),
            bash("cat .env.example"),
            bash("cat .env"),
            bash("grep -r TOKEN ."),
            bash("cp api/.env.local a; ln .env b; mv .env c; cat a b c"),
        ]);
        assert!(results.iter().all(|result| !result.text.contains("dummy-secret")), "{results:?}");
        results[0].fails("may hold secrets");
        assert_eq!(
            results[1].text,
            ".env.example:1:TOKEN=fill-in\n[not searched: 2 files that may hold secrets or that rules restrict]"
        );
        results[2].says("fill-in");
        results[3].says("fill-in");
        for result in world.attempt(&["--allowedTools", "Read(.env*)"], [read(".env"), bash("grep . api/.env.local")]) {
            result.says("TOKEN=[secret:");
        }
    }
}

#[test]
fn throwing_work_away_is_asked_about_unless_a_rule_names_that_very_command() {
    let world = World::new();
    world.file("a/f", "").file("b/f", "").file("f", "");
    let commands = ["rm -rf a", "git reset --hard", "git clean -fd", "git stash drop", "rm -r b", "rm f"];
    let results = world.attempt(&["--allowedTools", "Bash,Bash(rm:*),Bash(git:*),Bash(rm -r b)"], commands.map(bash));
    assert_eq!(refused(results), [true, true, true, true, false, false]);
    assert_eq!(["a", "b", "f"].map(|path| world.has(path)), [true, false, false]);
}

#[test]
fn running_outside_is_a_question_of_its_own() {
    let world = World::new();
    world.calls([outside("touch ../m")])[0].fails("Outside(touch ../m)");
    let [joined, alone] = world
        .attempt(&["--allowedTools", "Outside(touch:*)"], [outside("touch ../m; mkdir ../d"), outside("touch ../m")]);
    assert!(joined.is_error && !alone.is_error && world.has("../m") && !world.has("../d"));
}

#[test]
fn what_cannot_be_enforced_is_asked_about() {
    let run = |world: &World, sandbox: &str, folder: &std::path::Path| {
        let service = Service::claude([reply([bash("touch m"), write("n", ""), bash("ls")]), say("Done.")]);
        Running::start(world.command(&service, &["-p", "Go"]).env("CONTEXT_SANDBOX", sandbox).current_dir(folder))
            .wait()
            .succeeded();
        refused::<3>(service.results().try_into().unwrap())
    };
    let world = World::new();
    assert_eq!(run(&world, "off", &world.project), [true, true, false]);
    assert_eq!(run(&world, "", &world.home), [true, true, false]);
    assert_eq!(run(&world, "landlock", &world.project), [false, false, false]);
    world.sh("git init -q");
    assert_eq!(run(&world, "landlock", &world.project), [false, false, false]);
    assert_eq!(run(&world, "", &world.project), [false, false, false]);
}

#[test]
fn a_projects_settings_do_nothing_until_trusted_as_they_stand() {
    for world in World::of_each_kind() {
        let service = Service::claude([]);
        let settings = |more: &str| {
            format!(r#"{{"permissions": {{"allow": ["Outside(touch:*)"{more}], "defaultMode": "bypass"}}}}"#)
        };
        let escapes = || {
            refused(world.attempt(&[], [outside("touch ../marker"), outside("mkdir ../never")]))
                .map(|is_refused| !is_refused)
        };
        world.file(".claude/settings.json", settings(""));
        assert_eq!(escapes(), [false, false]);
        world.run(&service, &["trust"]).failed(1, "Outside(touch:*)");
        assert!(!world.has("../marker"));
        world.run(&service, &["trust", "--yes"]).succeeded();
        assert_eq!(escapes(), [true, false]);
        world.file(".claude/settings.json", settings(r#", "Outside""#));
        assert_eq!(escapes(), [false, false]);
        assert!(world.run(&service, &["permissions"]).stdout.contains("Ignoring .claude/settings.json"));
    }
}

#[test]
fn rules_come_from_the_users_settings_and_from_saved_answers() {
    let world = World::new();
    let service = Service::claude([]);
    world.settings(
        json!({ "permissions": { "defaultMode": "ask", "allow": ["Bash(mkdir:*)"], "ask": ["Bash(ls:*)"] } }),
    );
    world.run(&service, &["permissions", "allow", "Bash(touch:*)"]).succeeded();
    assert_eq!(
        refused(world.attempt(&[], ["mkdir d", "touch m", "cp m n", "ls"].map(bash))),
        [false, false, true, true]
    );
    let listing: Value = serde_json::from_str(&world.run(&service, &["permissions", "--json"]).stdout).unwrap();
    assert_eq!(
        listing["rules"][2],
        json!({ "effect": "allow", "rule": "Bash(touch:*)", "source": "saved for this project" })
    );
    world.run(&service, &["permissions", "remove", "Bash(touch:*)"]).succeeded();
    assert_eq!(refused(world.attempt(&[], [bash("touch m")])), [true]);
    world.run(&service, &["permissions", "allow", "Port(db)"]).failed(1, "needs a port number");
}

#[test]
fn the_repl_asks_for_trust_cycles_modes_and_carries_out_a_plan() {
    let steps =
        [reply([write("f", "early")]), say("I would write f."), reply([write("f", "planned")]), say("Written.")];
    let world = World::new();
    let service = Service::claude(steps);
    world.file(".context/settings.json", r#"{"permissions": {"deny": ["Bash(make:*)"]}}"#);
    let mut repl = Terminal::start(&world.command(&service, &[]), 80, 24);
    assert!(repl.wait_for("Let this project's settings take effect?").contains("Bash(make:*)"));
    repl.press("y").wait_for("Trusted");
    for mode in ["ask", "plan", "default"] {
        repl.press("\x1b[Z").wait_for(&format!("· {mode} mode"));
    }
    repl.send("/plan write \"f\"").wait_idle("Enter carries out this plan");
    assert!(
        !world.has("f") && service.request(0).mentions("write \"f\"") && service.request(0).mentions("[Plan mode]")
    );
    assert!(repl.press(ENTER).wait_idle("Written.").contains("default mode"));
    assert!(world.text("f") == "planned" && service.request(2).mentions("Plan mode is over"));
}

#[test]
fn doctor_says_what_is_enforced_and_how_to_mend_the_rest() {
    let world = World::new();
    let service = Service::claude([]);
    let report = |sandbox| {
        let finished =
            Running::start(world.command(&service, &["doctor"]).env("CONTEXT_SANDBOX", sandbox)).wait().succeeded();
        finished.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let full = report("");
    for words in
        ["✓ config", "✓ store", "✓ sandbox namespaces", "✓ plugins azure, bedrock, claude,", "key in ANTHROPIC_API_KEY"]
    {
        assert!(full.contains(words) && !full.contains(KEY), "{words}: {full}");
    }
    assert!(report("landlock").contains("✗ sandbox guards") && report("off").contains("✗ sandbox none"));
}
