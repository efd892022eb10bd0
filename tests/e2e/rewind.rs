//! Checkpoints: taking back what the agent did, and nothing of the user's.

use crate::support::*;

/// One more prompt in the folder's conversation.
fn turn(world: &World, prompt: &str, calls: impl IntoIterator<Item = Part>) -> Service {
    let service = Service::claude([reply(calls), say("Done.")]);
    let is_first = world.run(&service, &["conversations", "--json"]).stdout.trim() == "[]";
    let flags = ["-p", prompt, "--allowedTools", "Bash,Bash(rm -rf:*)", "--continue"];
    world.run(&service, &flags[..if is_first { 4 } else { 5 }]).succeeded();
    service
}

fn context(world: &World, arguments: &[&str]) -> Finished {
    Running::start(&mut world.bare(arguments)).wait()
}

#[test]
fn the_agents_edits_go_back_and_the_users_stay() {
    for world in World::of_each_kind() {
        world.file("a", "a0").file("b", "b0");
        turn(&world, "First", [edit("a", "a0", "a1"), write("new/deep/c", "c")]);
        world.file("b", "b by the user");
        turn(&world, "Second", [edit("a", "a1", "a2")]);
        assert!(
            context(&world, &["diff"]).stdout.starts_with("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a0\n+a2\n--- a/new/deep/c")
        );

        context(&world, &["undo"]).succeeded();
        assert_eq!(world.text("a"), "a1");
        context(&world, &["rewind", "1"]).succeeded();
        assert!(world.text("a") == "a0" && world.text("b") == "b by the user" && !world.has("new"));
        context(&world, &["redo"]).succeeded();
        assert_eq!([world.text("a"), world.text("new/deep/c")], ["a1", "c"]);

        let sent = turn(&world, "Third", [read("a")]).request(0);
        assert!(sent.mentions("First") && !sent.mentions("Second"));
    }
}

#[test]
fn a_file_that_has_changed_since_is_asked_about() {
    for world in World::of_each_kind() {
        world.file("a", "a0").file("b", "b0");
        turn(&world, "Edit", [edit("a", "a0", "a1"), edit("b", "b0", "b1")]);
        world.file("a", "a by the user");
        context(&world, &["undo"]).failed(1, "restore a (changed since the agent changed it)");
        assert_eq!(world.text("b"), "b1");
        context(&world, &["undo", "--files", "--edits-only"]).succeeded();
        assert_eq!([world.text("a"), world.text("b")], ["a by the user", "b0"]);
        context(&world, &["undo", "--yes"]).succeeded();
        assert_eq!(world.text("a"), "a0");
        context(&world, &["redo"]).succeeded();
        assert_eq!(world.text("a"), "a by the user");
    }
}

#[test]
fn what_commands_changed_is_listed_and_comes_back_exactly() {
    let world = World::new();
    world
        .file(".gitignore", "*.local\ntarget/\nhuge\n")
        .file("target/out", "built")
        .file("node_modules/x", "installed");
    world
        .file("notes.local", "small and ignored")
        .file("huge", vec![1; 2 << 20])
        .file("asset", vec![7; 3 << 20])
        .file("d/f", "f");
    world.file("run", "#!/bin/sh").sh("chmod 750 run; ln -s run link");
    turn(
        &world,
        "Wreck",
        [bash(
            "rm -rf d link notes.local huge target node_modules; echo > d; echo >> asset; chmod 600 run; ln -s / root",
        )],
    );

    let asked = context(&world, &["undo"]).failed(1, "restore notes.local (changed by a command").stderr;
    assert!(asked.contains("delete root") && !asked.contains("target") && !asked.contains("node_modules"), "{asked}");
    assert!(
        context(&world, &["undo", "--yes"])
            .succeeded()
            .stdout
            .contains("restore huge (large and ignored, so it was not saved)")
    );
    assert_eq!(
        world.sh("stat -c %a run; readlink link; cat notes.local d/f; echo; ls"),
        "750\nrun\nsmall and ignoredf\nasset\nd\nlink\nnotes.local\nrun\n"
    );
    assert_eq!(world.bytes("asset"), vec![7; 3 << 20]);
}

#[test]
fn git_is_left_alone_unless_it_was_wiped() {
    let world = World::new();
    world.file("../.gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n").file("f", "one");
    world.sh("git init -q; git add f; git commit -qm first; git gc -q; echo staged > g; git add g");
    let index = world.bytes(".git/index");
    turn(&world, "Edit", [edit("f", "one", "two")]);
    context(&world, &["undo"]).succeeded();
    assert_eq!(world.bytes(".git/index"), index);

    turn(&world, "Commit", [bash("echo two > f; git commit -qm second f")]);
    context(&world, &["undo", "--yes"]).succeeded();
    let state = "git fsck --no-dangling; git log --format=%s; git status --short";
    assert_eq!(world.sh(state), "second\nfirst\n M f\nA  g\n");

    turn(&world, "Wipe", [bash("rm -rf .git f")]);
    assert!(!world.has(".git/HEAD"));
    assert!(context(&world, &["undo", "--yes"]).succeeded().stdout.contains("restore the git repository"));
    assert_eq!(world.sh(state), "second\nfirst\n M f\nA  g\n");
}

#[test]
fn a_turn_that_was_killed_can_still_be_taken_back() {
    let world = World::new();
    let started = world.file("f", "old").fifo("started");
    let service = Service::claude([reply([bash("echo new > f; echo > started; sleep 600")])]);
    let running = Running::start(&mut world.command(&service, &["-p", "Go"]));
    started.recv_timeout(PATIENCE).unwrap();
    running.signal(libc::SIGKILL);
    running.wait();
    context(&world, &["undo", "--yes"]).succeeded();
    assert_eq!(world.text("f"), "old");
}

#[test]
fn old_checkpoints_expire_with_their_contents() {
    let world = World::new();
    turn(world.file("f", "first words"), "Old", [edit("f", "first", "second")]);
    let folder =
        world.config.join("project-data").read_dir().unwrap().next().unwrap().unwrap().path().join("checkpoints");
    let db = rusqlite::Connection::open(folder.join("checkpoints.sqlite3")).unwrap();
    db.execute("UPDATE turns SET started = started - 15 * 86400", []).unwrap();
    let yesterday = std::time::SystemTime::now() - std::time::Duration::from_secs(90_000);
    std::fs::File::open(folder.join("swept")).unwrap().set_modified(yesterday).unwrap();
    turn(&world, "New", [edit("f", "second", "third")]);
    let kept = "SELECT group_concat(words) FROM (SELECT CAST(bytes AS TEXT) AS words FROM contents ORDER BY 1)";
    assert_eq!(db.query_row(kept, [], |row| row.get::<_, String>(0)).unwrap(), "second words,third words");
}

#[test]
fn the_repl_picks_a_prompt_asks_about_commands_and_returns_the_words_to_the_draft() {
    let steps = [say("Hello."), reply([write("a", "a"), bash("touch b")]), say("Made."), say("Again.")];
    let (world, service) = (World::new(), Service::claude(steps));
    let mut repl = world.repl(&service, &[]);
    repl.send("Greet").wait_idle("Hello.");
    repl.send("Make files").wait_idle("Made.");
    repl.send("/diff").wait_for("a\n    1 + a");
    repl.send("/rewind").wait_for("› Make files");
    repl.press(ENTER).wait_for("What should go back?");
    assert!(repl.press("b").wait_for("Take these back too?").contains("delete b (changed by a command"));
    repl.press("n").wait_for("/redo takes this back.\n\n❯ Make files\n");
    assert!(!world.has("a") && world.has("b"));
    repl.send(" again").wait_idle("Again.");
    assert!(service.request(3).mentions("Greet") && !service.request(3).mentions("Made."));
}
