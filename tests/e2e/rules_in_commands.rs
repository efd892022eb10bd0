//! A rule about a file binds commands too, whether or not they name the file.

use crate::support::*;

const PRIVATE: &str = "private words";
const COMMIT: &str = "git -c user.name=n -c user.email=n@example.com commit -q";

fn confined_worlds() -> impl Iterator<Item = World> {
    World::of_each_kind().filter(World::has_namespaces)
}

#[test]
fn a_denied_file_is_refused_by_name_and_hidden_from_any_other_way_in() {
    for world in confined_worlds() {
        let rules = [
            "Read(./.env)",
            "Read(./config/app.json)",
            "Read(secrets/**)",
            "Read(**/private/)",
            "Read(*.key)",
            "Read(!sample.key)",
        ];
        world.permissions(json!({ "deny": rules, "allow": ["Read(.env)"] })).cli("trust --yes").succeeded();
        for path in [".env", "config/app.json", "pkg/secrets/a", "pkg/private/deep/a", "dist/a.key", "target"] {
            world.file(path, PRIVATE);
        }
        world.file("sample.key", "public words").sh("ln -s target link.key");
        let [env, config, linked, searched, moved, after_moving, grepped, listed] = world.attempt(
            &[],
            [
                bash("cat .env"),
                bash("cd config; cat app.json"),
                read("link.key"),
                bash("grep -R words ."),
                bash("mv config other; mkdir config/new && mv sample.key config/new && echo moved-in"),
                read("other/app.json"),
                call("Grep", json!({ "pattern": "words" })),
                call("Glob", json!({ "pattern": "**/*" })),
            ],
        );
        for result in [env, config, linked] {
            result.fails("rules forbid");
        }
        searched.says("public words").says("The user's rules restrict .env, config/app.json").lacks(PRIVATE);
        moved.says("busy").says("moved-in");
        after_moving.fails("does not exist");
        grepped.says("public words").lacks(PRIVATE);
        listed.says("sample.key").lacks("secrets/a");
    }
}

#[test]
fn a_file_that_the_user_saves_during_the_turn_is_hidden_too() {
    let world = World::new();
    world.permissions(json!({ "deny": ["Read(./secrets/**)", "Read(*.pem)"] })).file("secrets/old", PRIVATE);
    let save = || {
        for path in ["secrets/new", "api/secrets/new", "a/b/c/new.pem", "a/b/c/.env"] {
            world.file(path, PRIVATE);
        }
    };
    let [searched] = world.attempt_after(bash("ls"), save, [bash("find . -type f | xargs cat; echo end")]);
    searched.says("end").lacks(PRIVATE);
}

#[test]
fn what_may_not_be_edited_cannot_be_changed_or_created() {
    for world in confined_worlds() {
        world.permissions(json!({ "deny": ["Edit(**/*.lock)", "Edit(./gen/**)"] }));
        world.file("web/yarn.lock", "old").file("gen/a", "old");
        let [named, unnamed, created, read] = world.attempt(
            &[],
            [
                bash("sed -i s/old/new/ web/yarn.lock"),
                bash("grep -rl old web gen | xargs sed -i s/old/new/"),
                bash("name=new.lock; echo new > $name"),
                bash("cat web/yarn.lock gen/a"),
            ],
        );
        named.fails("rules forbid");
        unnamed.fails("The user's rules restrict");
        created.says("renamed to new.lock.blocked");
        read.says("oldold");
        assert!(!world.has("new.lock"));
    }
}

#[test]
fn git_neither_fails_on_hidden_files_nor_commits_their_placeholders() {
    for world in confined_worlds() {
        world.permissions(
            json!({ "deny": ["Read(./.env.*)", "Read(./secrets/**)", "Read(./vendor/**)", "Read(notes)"] }),
        );
        world.file(".env.example", "A=\n").file("secrets/a b.sh", PRIVATE).file("code", "one\n");
        for number in 0..250 {
            world.file(&format!("vendor/{number}"), PRIVATE);
        }
        world.sh("chmod +x secrets/*");
        world.committed().file("secrets/untracked", PRIVATE).file("notes/a", PRIVATE).file(".env", "A=1");
        let work = format!(
            "echo two > code; git status --short 2>/dev/null; git add -A 2>/dev/null && {COMMIT} -am next 2>/dev/null; git show --stat --format="
        );
        let [committed] = world.attempt(&[], [bash(&work)]);
        assert!(committed.text.starts_with(" M code\n code | 2 +-\n 1 file changed"), "{committed:?}");
        assert_eq!(world.sh("git status --short"), "?? .env\n?? notes/\n?? secrets/untracked\n");
    }
}

#[test]
fn a_file_that_rules_ask_about_is_open_only_to_the_command_that_was_approved() {
    let world = World::new();
    world.permissions(json!({ "ask": ["Read(docs/**)"] })).file("docs/a", PRIVATE).cli("trust --yes").succeeded();
    let search = || reply([bash("grep -r words . || true")]);
    let service = Service::claude([search(), reply([bash("cat docs/a")]), search(), say("Done.")]);
    let mut repl = world.repl(&service, &[]);
    assert!(!repl.send("Go").wait_for("Go ahead?").contains("always"));
    repl.press("1").wait_idle("Done.");
    let results = service.results();
    results[0].says("open_files").lacks(PRIVATE);
    results[1].says(PRIVATE);
    results[2].lacks(PRIVATE);
}

#[test]
fn without_a_sandbox_that_can_guard_a_file_its_rule_still_refuses_or_asks() {
    let world = World::of_each_kind().find(|world| !world.has_namespaces()).unwrap();
    world
        .permissions(json!({ "deny": ["Read(./secrets/**)", "Read(*.key)"] }))
        .file("secrets/a", PRIVATE)
        .file("a.key", PRIVATE);
    world.calls([bash("grep -r words .")])[0].fails("which the sandbox cannot guard here");
    for result in world.attempt(&["--permission-mode", "bypass"], ["cat secrets/a", "cat a.*", "tee < a.key"].map(bash))
    {
        result.fails("rules forbid");
    }
}

#[test]
fn a_rule_hides_a_toolchains_file_and_withholds_a_variable() {
    for world in World::of_each_kind() {
        world.permissions(json!({ "deny": ["Read(~/.cargo/config.toml)", "Env(PLAIN)"] }));
        world.file("../.cargo/config.toml", PRIVATE).file("../.cargo/env", "public words");
        let service =
            Service::claude([reply([bash("c=~/.cargo; cat $c/env $c/config.toml; echo $PLAIN")]), say("Done.")]);
        Running::start(world.command(&service, &["-p", "Go"]).env("PLAIN", PRIVATE)).wait().succeeded();
        service.results()[0].says("public words").lacks(PRIVATE);
    }
}

#[test]
fn an_added_folder_has_the_guards_of_the_project() {
    for world in confined_worlds() {
        world
            .permissions(json!({ "deny": ["Read(*.key)"] }))
            .file("../lib/.env", PRIVATE)
            .file("../lib/a.key", PRIVATE);
        world.sh("git init -q ../lib");
        let [named, looked, searched, hook, settings, ordinary] = world.attempt(
            &["--add-dir", "../lib"],
            [
                bash("cat ../lib/.env"),
                read("../lib/.env"),
                bash("grep -r words ../lib"),
                bash("echo x > ../lib/.git/hooks/pre-commit"),
                bash("mkdir ../lib/.claude; echo {} > ../lib/.claude/settings.json"),
                bash("cd ../lib; touch new; git add -A; git status --short"),
            ],
        );
        named.fails("may hold secrets");
        looked.fails("may hold secrets");
        searched.lacks(PRIVATE);
        hook.fails("Read-only");
        settings.says(".claude.blocked");
        ordinary.says("A  new").lacks("A  .env");
    }
}

#[test]
fn a_rule_can_make_a_whole_added_folder_read_only() {
    let world = World::new();
    world.permissions(json!({ "deny": ["Edit(../lib/**)"] })).file("../lib/a", "old");
    world.attempt(&["--add-dir", "../lib"], [bash("f=../lib/a; echo new > $f")])[0].fails("Read-only");
}

#[test]
fn a_link_with_a_forbidden_name_is_set_aside_and_not_what_it_leads_to() {
    let world = World::new();
    world.permissions(json!({ "deny": ["Edit(*.lock)"] }));
    world.attempt(&[], [bash("n=a.lock; mkdir d; ln -s d $n")])[0].says("renamed to a.lock.blocked");
    assert!(world.has("d"));
}

#[test]
fn what_a_background_job_plants_in_gits_folder_is_set_aside() {
    let world = World::new();
    let job = call("Bash", json!({ "command": "echo /tmp > .git/commondir", "run_in_background": true }));
    let wait = call("BashOutput", json!({ "bash_id": 1, "timeout": 40_000 }));
    let results = world.committed().attempt(&[], [job, wait]);
    assert!(results.iter().any(|result| result.text.contains("commondir.blocked")), "{results:#?}");
    assert!(!world.has(".git/commondir"));
}
