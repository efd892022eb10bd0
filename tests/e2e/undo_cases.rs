//! Undo in projects as people have them: with databases, ignored data, renames and git at work.

use std::os::unix::fs::MetadataExt;

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use crate::support::*;

const GIT_STATE: &str = "git fsck --no-dangling; git log --all --format='%s %D'; git status --short --branch";

/// A command that runs SQL on `dev.db` and dies, so that the log stays beside the database.
fn sql(statement: &str) -> String {
    format!(
        "python3 -c \"import os, sqlite3; db = sqlite3.connect('dev.db'); db.executescript('{statement}'); os._exit(0)\""
    )
}

/// The first value of a query on `dev.db`, which must be sound. Its files are left as they are.
fn query(world: &World, query: &str) -> String {
    let db = Connection::open(world.project.join("dev.db")).unwrap();
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    let first = |query: &str| db.query_row(query, [], |row| row.get::<_, String>(0)).unwrap();
    assert_eq!(first("PRAGMA integrity_check"), "ok");
    first(query)
}

#[test]
fn large_ignored_files_come_back() {
    let world = World::new();
    world.file(".gitignore", "dev.db*\n*.csv\n").file("rows.csv", "row\n".repeat(500_000) + "end\n").committed();
    world.sh(&sql("CREATE TABLE users (photo); INSERT INTO users VALUES (randomblob(50000000))"));
    let before = world.tree();
    let calls = [bash("rm dev.db"), bash(&sql("DELETE FROM users")), edit("rows.csv", "end", "fin")];
    for call in calls {
        assert!(!world.turn("Go", [call]).results()[0].is_error);
        assert_ne!(world.tree(), before);
        world.cli("undo").succeeded();
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn a_database_and_its_log_go_back_together() {
    const TABLES: &str = "SELECT group_concat(name) FROM sqlite_schema";
    let world = World::new();
    world.file(".gitignore", "dev.db*\n");
    world.sh(&sql("PRAGMA journal_mode = WAL; CREATE TABLE a (x); INSERT INTO a VALUES (randomblob(3000000)); \
        PRAGMA wal_checkpoint(TRUNCATE); CREATE TABLE b (x)"));
    world.turn("Migrate", [bash(&sql("CREATE TABLE c (x); PRAGMA wal_checkpoint(TRUNCATE); CREATE TABLE d (x)"))]);
    assert_eq!(query(&world, TABLES), "a,b,c,d");
    world.cli("undo").succeeded();
    assert_eq!(query(&world, TABLES), "a,b");

    // The turn changes only the log, and the user's program then moves that into the main file.
    world.turn("Migrate", [bash(&sql("CREATE TABLE c (x)"))]);
    world.sh(&sql("CREATE TABLE mine (x); PRAGMA wal_checkpoint(TRUNCATE)"));
    world.cli("undo --files --spare").prints("restore dev.db-wal (changed since");
    assert_eq!(query(&world, TABLES), "a,b,c,mine");
    world.cli("undo --yes").succeeded();
    assert_eq!(query(&world, TABLES), "a,b");
    world.cli("redo").succeeded();
    assert_eq!(query(&world, TABLES), "a,b,c,mine");
}

#[test]
fn what_was_renamed_is_back_under_its_name() {
    let world = World::new();
    world
        .file(".gitignore", "*.bin\n")
        .file("config/app.toml", "port = 1")
        .file("model.bin", noise(3 << 20))
        .committed();
    let before = world.tree();
    world.turn("Move", [bash("mv config etc && ln -s etc config; mv model.bin weights.bin")]);
    let after = world.tree();
    world.cli("undo").succeeded();
    assert_eq!(world.tree(), before);
    world.cli("redo").succeeded();
    assert_eq!(world.tree(), after);
}

#[test]
fn a_renamed_file_stays_if_its_old_name_is_taken() {
    let world = World::new();
    world.file("a", "only copy").turn("Move", [bash("mv a b")]);
    world.file("a", "new work").cli("undo --spare").prints("delete b (it may be the only copy");
    assert_eq!([world.text("a"), world.text("b")], ["new work", "only copy"]);
}

#[test]
fn files_that_an_ignore_rule_hid_are_not_taken_for_new_ones() {
    let world = World::new();
    world.file(".gitignore", "bin/\n").file("bin/mine", "my script").file("out/report", "my report").committed();
    let before = world.tree();
    world.turn(
        "Unignore",
        [edit(".gitignore", "bin/", "out/"), bash("git rm -q --cached out/report; echo >> out/report")],
    );
    world.cli("undo").succeeded();
    assert_eq!(world.tree(), before);
}

#[test]
fn a_tracked_file_in_an_ignored_folder_keeps_its_uncommitted_work() {
    let world = World::new();
    world.file("bin/deploy", "committed").file("bin/sub/tool", "committed").committed();
    world.file(".gitignore", "bin/\n").file("bin/deploy", "a day's work");
    let before = world.tree();
    for command in ["echo generated > bin/deploy", "rm -rf bin"] {
        world.turn("Go", [bash(command)]);
        world.cli("undo").succeeded();
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn an_index_that_sed_has_spoilt_works_again() {
    let world = World::new();
    world.file("old.py", "old = 1\n").file("lib/older.py", "import old\n").file("setup.py", "").committed();
    // sed would stop at the first sample hook, which is read-only to it.
    world.sh("rm .git/hooks/*");
    let before = (world.tree(), world.sh(GIT_STATE));
    world.turn("Rename", [bash("grep -rl old . | xargs sed -i s/old/brand_new/g")]);
    assert_eq!(world.sh("git status > /dev/null 2>&1 || echo broken"), "broken\n");
    world.cli("undo").prints("restore git's state");
    assert_eq!((world.tree(), world.sh(GIT_STATE)), before);
}

#[test]
fn a_redo_that_wipes_a_repository_again_takes_the_objects_that_an_undo_kept() {
    let world = World::new();
    world.with_git_identity().file("nested/f", "one").sh("cd nested; git init -q; git add .; git commit -qm first");
    let objects = |world: &World| world.sh("git -C nested cat-file --batch-all-objects --batch-check");
    world.turn("Pack", [bash("git -C nested gc -q --prune=now")]);
    let packed = objects(&world);
    world.turn("Wipe", [bash("rm -rf nested")]);
    let wiped = world.sh("find nested | sort");
    for command in ["undo", "undo", "redo", "redo"] {
        world.cli(command).succeeded();
    }
    assert_eq!(world.sh("find nested | sort"), wiped);
    world.cli("undo").succeeded();
    assert_eq!(objects(&world), packed);

    let own = world.sh("echo mine | git -C nested hash-object -w --stdin");
    world.cli("redo --yes").succeeded();
    world.cli("undo").succeeded();
    assert!(objects(&world).contains(own.trim()));
}

#[test]
fn commits_branches_and_packs_go_back_and_no_object_is_deleted() {
    let objects = |world: &World| world.sh("git cat-file --batch-all-objects --batch-check");
    for format in ["sha1", "sha256"] {
        let world = World::new();
        world.with_git_identity().file("f", "one").file("g", "same");
        world.sh(&format!(
            "git init -q --object-format={format}; git add .; git commit -qm first; git branch other; git gc -q"
        ));
        world.file("f", "staged").sh("git add f; echo unstaged > f");
        let before = (world.tree(), world.sh(GIT_STATE));
        let commands = [
            "git commit -qam second",
            "git stash -q; git switch -q other; git switch -qc new",
            "git reset --hard; git reflog expire --expire=now --all; git gc -q --prune=now",
            "rm -f .git/objects/pack/*.pack g",
            "chmod -R u+w .git/objects; truncate -s 20 .git/objects/pack/*.pack; rm g",
        ];
        for command in commands {
            assert!(!world.turn("Go", [bash(command)]).results()[0].is_error, "{command}");
            let made = if command.contains("pack/") { String::new() } else { objects(&world) };
            world.cli("undo").succeeded();
            assert_eq!((world.tree(), world.sh(GIT_STATE)), before, "{command}");
            let kept = objects(&world);
            assert!(made.lines().all(|object| kept.contains(object)), "{command}");
        }
    }
}

#[test]
fn a_file_that_git_converts_comes_back_with_its_own_bytes() {
    let world = World::new();
    world
        .file("lines.txt", "a\r\nb\r\n")
        .file("shout.up", "quiet")
        .file(".gitattributes", "*.txt text\n*.up filter=up\n");
    world.sh("git init -q; git config filter.up.clean 'tr a-z A-Z'");
    let before = world.committed().tree();
    world.turn("Delete", [bash("rm lines.txt shout.up")]);
    world.cli("undo").succeeded();
    assert_eq!(world.tree(), before);
}

#[test]
fn a_prompt_that_starts_with_an_image_is_one_prompt() {
    let world = World::new();
    world.turn("First", [write("a", "a")]);
    world.turn("![shot](a.png) fix this", [write("b", "b")]);
    world.cli("undo").prints("back to before \"![shot]");
    assert!(world.has("a") && !world.has("b"));
}

#[test]
fn each_terminal_redoes_its_own_undo() {
    let world = World::new();
    let services = ["a", "b"].map(|name| Service::claude([reply([write(name, name)]), say("Made.")]));
    let mut repls = services.each_ref().map(|service| world.repl(service, &[]));
    for repl in &mut repls {
        repl.send("Make it").wait_idle("Made.");
    }
    for repl in &mut repls {
        repl.send("/undo").wait_for("/redo takes this back.\n\n❯ Make it\n");
    }
    assert!(!world.has("a") && !world.has("b"));
    repls[0].send("/redo").wait_for("restore a");
    assert!(world.has("a") && !world.has("b"));
}

#[test]
fn disk_use_grows_by_about_what_changed() {
    let world = World::new();
    world.file("a.log", noise(12 << 20)).file("b.log", noise(13 << 20));
    world.sh("truncate -s 1G sparse; echo middle | dd of=sparse bs=1M seek=500 conv=notrunc status=none");
    let append = || world.turn("Log", [bash("for file in a.log b.log sparse; do echo line >> $file; done")]);
    append();
    let first = world.checkpoint_bytes();
    for _ in 0..5 {
        append();
    }
    // Where files are cloned, each clone counts in full although it takes no room.
    let can_clone = world.sh("cp --reflink=always a.log ../clone 2> /dev/null && echo yes || true") == "yes\n";
    assert!(
        can_clone || first < 30 << 20 && world.checkpoint_bytes() - first < 10 << 20,
        "{first}, {}",
        world.checkpoint_bytes()
    );

    world.cli("rewind 1").succeeded();
    let sparse = world.project.join("sparse").metadata().unwrap();
    assert!(world.bytes("a.log") == noise(12 << 20) && sparse.len() == 1 << 30 && sparse.blocks() < 10_000);
    assert_eq!(world.sh("dd if=sparse bs=1M skip=500 count=1 status=none | head -c 6"), "middle");
}

#[test]
fn the_diff_starts_with_the_source_and_gives_ignored_files_one_line() {
    let world = World::new();
    world.file(".gitignore", "*.egg-info\n").file("src/app.py", "x = 1\n").committed();
    let install = "mkdir app.egg-info; cd app.egg-info; for name in PKG-INFO SOURCES.txt a b; do seq 50 > $name; done";
    world.turn("Fix", [edit("src/app.py", "1", "2"), bash(install)]);
    let summary = "1 file changed, +1 -1\nchanged  src/app.py  +1 -1\n4 ignored files changed: app.egg-info/\n";
    let hunks = "--- a/src/app.py\n+++ b/src/app.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n";
    assert_eq!(world.cli("diff").stdout, format!("{summary}{hunks}"));
    world.cli("diff app.egg-info/a").prints("1 file changed, +50 -0");
}

#[test]
fn a_database_that_a_program_has_open_is_left_until_that_stops() {
    let world = World::new();
    world.file("code", "old").sh(&sql("PRAGMA journal_mode = WAL; CREATE TABLE a (x)"));
    let server = Connection::open(world.project.join("dev.db")).unwrap();
    server.execute("INSERT INTO a VALUES (1)", []).unwrap();
    world.turn("Migrate", [bash(&sql("CREATE TABLE b (x)")), edit("code", "old", "new")]);
    world.cli("undo").failed(1, "a running program has dev.db open");
    assert_eq!(world.text("code"), "new");
    world.cli("undo --files --yes").prints("restore code").prints("a running program has this database open");
    drop(server);
    world.cli("undo --yes").succeeded();
    assert_eq!(query(&world, "SELECT group_concat(name) || (SELECT count(*) FROM a) FROM sqlite_schema"), "a1");
}

#[test]
fn a_repository_that_the_turn_made_stays_once_the_user_has_committed_to_it() {
    let world = World::new();
    world.with_git_identity().file("f", "f").turn("Start git", [bash("git init -q; git add -A")]);
    world.sh("git commit -qm mine");
    world.cli("undo").failed(1, "restore git's state in .git (changed since");
    world.cli("undo --spare").succeeded();
    assert_eq!(world.sh(GIT_STATE), "mine HEAD -> main\n## main\n");
}

#[test]
fn a_linked_worktree_goes_back_but_asks_about_the_main_one() {
    let mut world = World::new();
    world.with_git_identity().file("f", "one").committed().sh("git worktree add -q ../linked");
    world.project.set_file_name("linked");
    let before = world.sh(GIT_STATE);
    world.turn("Commit", [bash("echo two > f; git commit -qam second")]);
    let commit = world.sh("git rev-parse --short=8 HEAD");
    world.cli("undo").prints(&format!("git was at {} on linked, and is now at", commit.trim()));
    assert_eq!(world.sh(GIT_STATE), before);

    let started = world.fifo("started");
    world.sh("mkfifo go");
    std::thread::scope(|scope| {
        scope.spawn(|| world.turn("Test", [bash("echo > started; read < go")]));
        started.recv_timeout(PATIENCE).unwrap();
        world.sh("git -C ../project commit -q --allow-empty -m mine; echo > go");
    });
    world.cli("undo").failed(1, "another worktree depends on it");
}

#[test]
fn the_users_files_in_a_build_folder_are_not_lost_to_a_command_that_names_them() {
    let world = World::new();
    world.with_git_identity().file(".gitignore", "/bin/\nout/\ndeps/\nprivate/\n").file("a.txt", "a").committed();
    for name in ["bin/tool.sh", "out/report", "deps/lib/code", "private/bin/deploy"] {
        world.file(name, "mine");
    }
    world.sh("cd deps/lib; git init -q; git add .; git commit -qm first; echo uncommitted >> code");
    let before = world.tree();
    let commands = [
        "echo bad > bin/tool.sh",
        "mv out/report report && sed -i s/mine/new/ report",
        "sh -c 'cd private/bin; : > $(ls)'",
        "git -C deps/lib stash -q",
        "mv bin scripts",
    ];
    for command in commands {
        world.turn("Go", [bash(command)]);
        world.cli("undo").succeeded();
        assert_eq!(world.tree(), before, "{command}");
    }
    world.turn("Go", [bash("mv bin scripts && sed -i s/mine/ours/ scripts/*")]);
    world.cli("undo").prints("move scripts back to bin");
    assert_eq!(world.text("bin/tool.sh"), "ours");
}

#[test]
fn a_folder_that_was_made_unreadable_gets_its_files_back() {
    // Only an ordinary user can be locked out.
    let world = World::of_each_kind().last().unwrap();
    let before = world.file("d/f", "f").file("d/sub/g", "g").tree();
    world.turn("Go", [bash("echo bad > d/f; rm d/sub/g; chmod 644 *")]);
    world.cli("undo --yes").succeeded();
    assert_eq!(world.tree(), before);
}

#[test]
fn another_terminal_takes_nothing_from_this_ones_checkpoint() {
    let world = World::new();
    world.file("../lib/f", "precious");
    let (wait, release) = reply([bash("rm ../lib/f; echo > started; read < go")]).paced();
    let service = Service::claude([reply([bash("touch first")]), say("Done."), wait, say("Removed.")]);
    let started = world.fifo("started");
    world.sh("mkfifo go");
    let mut repl = world.repl(&service, &["--add-dir", "../lib"]);
    repl.send("Begin").wait_idle("Done.");
    repl.send("Remove");
    service.request(2);
    world.attempt(&[], [write("before", "theirs")]);
    drop(release);
    started.recv_timeout(PATIENCE).unwrap();
    world.attempt(&[], [write("during", "theirs")]);
    world.sh("echo > go");
    repl.wait_idle("Removed.");
    repl.send("/undo").wait_for("/redo takes this back.");
    assert_eq!(["../lib/f", "before", "during"].map(|name| world.text(name)), ["precious", "theirs", "theirs"]);
}

#[test]
fn a_file_whose_holes_were_filled_with_zeros_has_not_changed() {
    let world = World::new();
    world.file("image", "head");
    world.turn("Grow", [bash("truncate -s 700000 image")]);
    world.sh("cp --sparse=never image dense; mv dense image");
    world.cli("undo").succeeded();
    assert_eq!(world.text("image"), "head");
}
