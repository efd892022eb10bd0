//! Checkpoints: taking back what the agent did, and nothing of the user's.

use crate::support::*;

#[test]
fn the_agents_edits_go_back_and_the_users_stay() {
    for world in World::of_each_kind() {
        world.file("a", "a0").file("b", "b0");
        world.turn("First", [edit("a", "a0", "a1"), write("new/deep/c", "c")]);
        world.file("b", "b by the user");
        world.turn("Second", [edit("a", "a1", "a2")]);
        let summary = "2 files changed, +2 -1\nchanged  a           +1 -1\nadded    new/deep/c  +1 -0\n";
        world.cli("diff").prints(&format!("{summary}--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a0\n+a2\n--- a/new/deep/c"));

        world.cli("undo").succeeded();
        assert_eq!(world.text("a"), "a1");
        world.cli("rewind 1").succeeded();
        assert!(world.text("a") == "a0" && world.text("b") == "b by the user" && !world.has("new"));
        world.cli("redo").succeeded();
        assert_eq!([world.text("a"), world.text("new/deep/c")], ["a1", "c"]);

        let sent = world.turn("Third", [read("a")]).request(0);
        assert!(sent.mentions("First") && !sent.mentions("Second"));
    }
}

#[test]
fn a_file_that_has_changed_since_is_asked_about() {
    for world in World::of_each_kind() {
        world.file("a", "a0").file("b", "b0");
        world.turn("Edit", [edit("a", "a0", "a1"), edit("b", "b0", "b1")]);
        world.file("a", "a by the user");
        world.cli("undo").failed(1, "restore a (changed since the agent changed it)");
        assert_eq!(world.text("b"), "b1");
        world.cli("undo --files --edits-only").succeeded();
        assert_eq!([world.text("a"), world.text("b")], ["a by the user", "b0"]);
        world.cli("undo --yes").succeeded();
        assert_eq!(world.text("a"), "a0");
        world.cli("redo").succeeded();
        assert_eq!(world.text("a"), "a by the user");
    }
}

#[test]
fn what_commands_changed_comes_back_exactly_and_unasked() {
    for world in World::of_each_kind() {
        world.file(".gitignore", "*.local\ntarget/\n").file("target/out", "built").file("notes.local", "ignored");
        world.file("asset", noise(3 << 20)).file("d/f", "f").file("run", "#!/bin/sh").file("sealed/f", "f");
        world.sh("chmod 750 run; ln -s run link; mkdir -m 700 empty; chmod 555 sealed; ln run twin; ln -s d to-d");
        let before = world.tree();
        let wreck = "rm -rf d link notes.local empty to-d; echo > d; mkdir link; echo >> asset; chmod 600 run; \
            ln -s / root; echo >> twin; chmod 755 sealed; rm sealed/f; chmod 500 sealed; mkdir -p new/__pycache__; \
            touch new/__pycache__/x.pyc";
        world.turn("Wreck", [bash(wreck)]);
        let after = world.tree();
        assert!(!world.cli("undo").prints("delete root").stdout.contains("Not done"));
        assert_eq!(world.tree(), before);
        assert_eq!(world.sh("stat -c %h run"), "2\n");
        world.cli("redo").succeeded();
        assert_eq!(world.tree(), after);
        world.sh("chmod -R u+w .");
    }
}

#[test]
fn dependencies_are_not_saved_but_follow_a_folder_that_moves_back() {
    let world = World::new();
    world.file("web/app.js", "app").file("web/node_modules/a/index.js", "a").file("api/node_modules/b/index.js", "b");
    world.turn("Tidy", [bash("mv web frontend; mv api/node_modules/b copy-of-b; rm -rf api/node_modules")]);
    world
        .cli("undo")
        .prints("move frontend/node_modules back to web/node_modules")
        .prints("restore api/node_modules/ (dependencies and build output are not saved")
        .prints("delete copy-of-b/index.js (it was moved in from a place that checkpoints do not cover)");
    assert_eq!([world.text("web/node_modules/a/index.js"), world.text("copy-of-b/index.js")], ["a", "b"]);
    assert!(!world.has("frontend"));
    world.cli("redo").succeeded();
    assert!(world.has("frontend/node_modules/a/index.js") && !world.has("web"));

    world.turn("Prune", [bash("rm -rf frontend/node_modules/a")]);
    world.cli("undo").prints("restore frontend/node_modules/a/ (dependencies and build output are not saved");
}

/// Files' times lag behind the clock by up to a tick. A save that soon after a call would seem to be part of it.
fn wait_for_file_clock() {
    let now = std::time::SystemTime::now();
    while tempfile::tempfile().unwrap().metadata().unwrap().modified().unwrap() <= now {
        std::thread::yield_now();
    }
}

#[test]
fn what_the_user_saves_during_a_turn_is_spared() {
    for world in World::of_each_kind().take(2) {
        world.file("agent", "0").file("user", "0").file("both", "0").file("user-first", "0").file("gone", "0");
        let meanwhile = || {
            wait_for_file_clock();
            world.file("user", "mine").file("both", "mine").file("user-first", "mine").file("notes/new", "mine");
            world.sh("rm gone");
        };
        world.attempt_after(bash("echo 1 > agent; echo 1 > both"), meanwhile, [bash("echo 2 >> user-first")]);
        let asked = world.cli("undo").failed(1, "restore both (changed while the agent").stderr;
        assert_eq!(asked.lines().filter(|line| line.starts_with("  ")).count(), 1, "{asked}");
        world.cli("undo --spare").succeeded();
        assert_eq!(
            ["agent", "user", "both", "user-first", "notes/new"].map(|name| world.text(name)),
            ["0", "mine", "mine", "mine", "mine"]
        );
        assert!(!world.has("gone"));
    }
}

#[test]
fn edits_only_leaves_what_commands_and_hooks_did() {
    let world = World::new();
    let format = json!([{ "matcher": "Write", "hooks": [{ "type": "command", "command": "echo formatted >> b" }] }]);
    world.settings(json!({ "hooks": { "PostToolUse": format } })).file("a", "a0").file("node_modules/x", "x0");
    world.turn("Work", [edit("a", "a0", "a1"), edit("node_modules/x", "x0", "x1"), write("b", "b\n"), bash("touch c")]);
    world.cli("undo --files --edits-only").prints("delete c (not changed by a file tool alone)");
    assert_eq!(["a", "node_modules/x", "b"].map(|name| world.text(name)), ["a0", "x0", "b\nformatted\n"]);
    world.cli("undo").succeeded();
    assert!(!world.has("b") && !world.has("c"));
}

#[test]
fn a_job_that_outlives_its_turn_can_be_taken_back() {
    let job = call("Bash", json!({ "command": "sh later.sh", "run_in_background": true }));
    for call in [job, bash("setsid sh later.sh > /dev/null 2>&1 < /dev/null &")] {
        let world = World::new();
        let service = Service::claude([reply([call]), say("Started.")]);
        let done = world.file("data", "precious").file("later.sh", "read _ < go; rm data; echo > done").fifo("done");
        world.sh("mkfifo go");
        let mut repl = world.repl(&service, &[]);
        repl.send("Start it").wait_idle("Started.");
        world.sh("echo > go");
        done.recv_timeout(PATIENCE).unwrap();
        repl.send("/undo").wait_for("restore data (changed while the agent");
        repl.press("y").wait_for("/redo takes this back.");
        assert_eq!(world.text("data"), "precious");
    }
}

#[test]
fn git_is_touched_only_where_the_turn_touched_it() {
    let world = World::new();
    world.with_git_identity().file("f", "one");
    world.sh("git init -q; git add f; git commit -qm first; git gc -q; echo staged > g; git add g");
    let index = world.bytes(".git/index");
    world.turn("Edit", [edit("f", "one", "two")]);
    world.cli("undo").succeeded();
    assert_eq!(world.bytes(".git/index"), index);

    world.turn("Commit", [bash("echo two > f; git commit -qm second f")]);
    world.sh("git commit -qm 'by the user'");
    world.cli("undo").failed(1, "restore git's state in .git (changed since the agent changed it)");
    world.cli("undo --spare").succeeded();
    let state = "git fsck --no-dangling; git log --format=%s; git status --short";
    assert_eq!(world.sh(state), "by the user\nsecond\nfirst\n M f\n");

    world.turn("Wipe", [bash("rm -rf .git f g")]);
    assert!(!world.has(".git/HEAD"));
    world.cli("undo").prints("restore git's state in .git");
    assert_eq!(world.sh(state), "by the user\nsecond\nfirst\n M f\n");
}

#[test]
fn a_push_and_a_command_outside_the_sandbox_are_named() {
    let world = World::new();
    world.with_git_identity().file("f", "one").committed();
    world.sh("git init -q --bare ../remote; git remote add origin ../remote; git push -q origin HEAD:main");
    let calls =
        [bash("echo two > f; git commit -qam second"), outside("git push -q origin HEAD:main"), outside("touch ../x")];
    world.attempt(&["--allowedTools", "Outside"], calls);
    world
        .cli("undo")
        .prints("whatever `git push -q origin HEAD:main` pushed, which the remote still has")
        .prints("whatever `touch ../x` did beyond the project");
    assert_eq!(world.sh("git log -1 --format=%s HEAD; git log -1 --format=%s origin/main"), "first\nsecond\n");
}

#[test]
fn undos_are_redone_in_reverse_order() {
    let world = World::new();
    for number in ["1", "2", "3"] {
        world.turn(number, [bash(&format!("echo {number} > f"))]);
    }
    for (command, expected) in [("undo", "2\n"), ("undo", "1\n"), ("redo", "2\n"), ("redo", "3\n")] {
        world.cli(command).succeeded();
        assert_eq!(world.text("f"), expected);
    }
    world.cli("redo").failed(1, "there is no rewind to take back");

    world.cli("undo").succeeded();
    world.file("f", "mine").cli("redo --yes").succeeded();
    world.cli("redo").succeeded();
    assert_eq!(world.text("f"), "mine");
}

#[test]
fn an_undo_that_was_killed_can_be_finished_or_reversed() {
    for command in ["undo", "redo"] {
        let world = World::new();
        world.file("a", "a0").file("m", noise(8 << 20)).file("z", "z0");
        let before = world.tree();
        world.turn("Change", [bash("echo a1 > a; rm m; mkdir m; touch m/inner new; echo z1 > z")]);
        let after = world.tree();
        // The limit on a file's size kills the process in the middle of `m`.
        world.sh(&format!("ulimit -c 0; ulimit -f 4096; ! {} undo", env!("CARGO_BIN_EXE_context")));
        assert_eq!([world.text("a"), world.text("z")], ["a0", "z1\n"]);

        world.cli(command).prints("An undo was cut short");
        assert_eq!(world.tree(), if command == "undo" { before } else { after.clone() });
        if command == "undo" {
            world.cli("undo").failed(1, "there is nothing to undo");
            world.cli("redo").succeeded();
            assert_eq!(world.tree(), after);
        }
    }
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
    world.cli("undo --yes").succeeded();
    assert_eq!(world.text("f"), "old");
}

#[test]
fn old_checkpoints_expire_with_their_contents() {
    let world = World::new();
    world.file("f", "first words").turn("Old", [edit("f", "first", "second")]);
    let folder =
        world.config.join("project-data").read_dir().unwrap().next().unwrap().unwrap().path().join("checkpoints");
    let db = rusqlite::Connection::open(folder.join("checkpoints.sqlite3")).unwrap();
    db.execute("UPDATE turns SET started = started - 15 * 86400", []).unwrap();
    let yesterday = std::time::SystemTime::now() - std::time::Duration::from_secs(90_000);
    std::fs::File::open(folder.join("swept")).unwrap().set_modified(yesterday).unwrap();
    world.turn("New", [edit("f", "second", "third")]);
    let kept = "SELECT group_concat(words) FROM (SELECT CAST(bytes AS TEXT) AS words FROM contents ORDER BY 1)";
    assert_eq!(db.query_row(kept, [], |row| row.get::<_, String>(0)).unwrap(), "second words,third words");
    world.cli("rewind 1").prints("a prompt whose checkpoint was dropped");
}

#[test]
fn the_repl_picks_a_prompt_asks_about_the_users_work_and_returns_the_words_to_the_draft() {
    let steps = [say("Hello."), reply([write("a", "a"), bash("touch b")]), say("Made."), say("Again.")];
    let world = World::new();
    let service = Service::claude(steps);
    let mut repl = world.repl(&service, &[]);
    repl.send("Greet").wait_idle("Hello.");
    repl.send("Make files").wait_idle("Made.");
    repl.send("/diff").wait_for("a\n    1 + a");
    world.file("b", "mine");
    repl.send("/rewind").wait_for("› Make files");
    repl.press(ENTER).wait_for("What should go back?");
    assert!(repl.press("b").wait_for("Take these back too?").contains("delete b (changed since"));
    repl.press("n").wait_for("/redo takes this back.\n\n❯ Make files\n");
    assert!(!world.has("a") && world.has("b"));
    repl.send(" again").wait_idle("Again.");
    assert!(service.request(3).mentions("Greet") && !service.request(3).mentions("Made."));
}

#[test]
fn a_long_diff_comes_a_page_at_a_time() {
    let service = Service::claude([reply([bash("seq -f 'line %g' 100 > long; echo last > short")]), say("Made.")]);
    let world = World::new();
    let mut repl = world.repl(&service, &[]);
    repl.send("Make files").wait_idle("Made.");
    let first = repl.send("/diff").wait_for("Enter shows more (2 files left)");
    assert!(first.contains("60 + line 60") && !first.contains("line 61"), "{first}");
    assert!(repl.press(ENTER).wait_for("1 + last").contains("100 + line 100"));
}

#[test]
fn the_model_hears_once_of_files_that_went_back_without_the_conversation() {
    let world = World::new();
    world.file("a", "a0").turn("Edit", [edit("a", "a0", "a1")]);
    world.cli("undo --files").succeeded();
    let told = "An undo or a redo changed these files since you saw them]\na";
    assert_eq!(world.turn("Again", [read("a")]).request(0).count(told), 1);
    assert_eq!(world.turn("Once more", [read("a")]).request(0).count(told), 1);
}

#[test]
fn a_redo_asks_before_it_leaves_newer_prompts_behind() {
    let world = World::new();
    world.turn("First", [write("a", "a")]);
    world.cli("undo").succeeded();
    world.turn("Second", [write("b", "b")]);
    world.cli("redo").failed(1, "You have sent 1 prompt since that undo");
    assert!(!world.has("a"));
    world.cli("undo").succeeded();
    world.cli("redo").prints("restore b");
    world.cli("redo --spare").prints("restore a");
}

#[test]
fn the_repl_offers_to_stop_a_job_that_has_a_database_open() {
    let world = World::new();
    let connect = "import sqlite3; db = sqlite3.connect('dev.db'); db.execute('PRAGMA journal_mode = WAL')";
    world.sh(&format!("python3 -c \"{connect}; db.execute('CREATE TABLE a (x)'); db.close()\"; mkfifo ready"));
    let before = world.bytes("dev.db");
    let serve = format!(
        "{connect}; db.execute('CREATE TABLE b (x)'); open('ready', 'w').close(); import signal; signal.pause()"
    );
    let start = bash(&format!("python3 -c \"{serve}\" & cat ready"));
    let service = Service::claude([reply([start]), say("Serving.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send("Serve").wait_idle("Serving.");
    repl.send("/undo").wait_for("Stop the agent's background jobs");
    repl.press("y").wait_for("/redo takes this back.");
    assert!(world.bytes("dev.db") == before && !world.has("dev.db-wal"));
}
