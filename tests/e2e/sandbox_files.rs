//! What commands find outside the project, and what the model is told when they miss something.

use crate::support::*;

#[test]
fn a_cache_of_the_users_works_offline_and_takes_no_change() {
    for world in World::of_each_kind().filter(World::has_namespaces) {
        world.file("../.gradle/wrapper/dists/gradle", "the distribution").file("../.cache/any,tool/CACHEDIR.TAG", "");
        let change = "cd ~/.gradle/wrapper/dists; cat gradle; touch gradle.lck ~/.cache/any,tool/new; echo evil > gradle; \
                      mkdir -p ~/.newtool/state && ls ~/.cache/any,tool";
        world.attempt(&[], [bash(change)])[0].says("the distributionCACHEDIR.TAG\nnew").lacks("sandbox");
        assert_eq!(world.sh("cd; cat .gradle/wrapper/dists/*; ls .cache/*"), "the distributionCACHEDIR.TAG\n");
        assert!(!world.has("../.newtool"));
        world.attempt(&[], [bash("ls ~/.gradle/wrapper/dists")])[0].says("gradle.lck");
    }
}

#[test]
fn what_a_command_leaves_in_its_home_folder_cannot_mislead_the_next_sandbox() {
    for world in World::of_each_kind().filter(World::has_namespaces) {
        world.file("../Documents/diary", "private-words");
        world.attempt(
            &[],
            [bash("ln -s /outside$HOME/Documents ~/.rustup; touch ~/.npm; ln -s ~/Documents/diary ~/.npmrc")],
        );
        world
            .file("../.rustup/tool", "a toolchain")
            .file("../.npm/_cacache/a", " and a cache")
            .file("../.npmrc", "a=b");
        world.attempt(&[], [bash("cat ~/.rustup/tool ~/.npm/_cacache/a")])[0].says("a toolchain and a cache");
        assert_eq!(world.sh("cat ~/Documents/*"), "private-words");
    }
}

#[test]
fn a_program_on_the_path_runs_although_it_is_a_link_into_a_hidden_folder() {
    for world in World::of_each_kind() {
        world
            .file("../apps/tool-1.0/bin/tool", "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/words\"")
            .file("../apps/tool-1.0/lib/words", "from the library, ")
            .file("../apps/tool-1.0/.env", "KEY=private-words")
            .file("../Documents/lone", "#!/bin/sh\necho alone")
            .file("../Documents/diary", "private-words")
            .sh("cd; chmod +x apps/*/bin/tool Documents/lone; mkdir bin; ln -s ../apps/tool-1.0/bin/tool ../Documents/lone bin");
        let service = Service::claude([reply([bash("tool; lone; cat ~/Documents/d* ~/apps/*/.e*")]), say("Done.")]);
        let search_path = format!("{}/bin:/usr/bin:/bin", world.home.display());
        Running::start(world.command(&service, &["-p", "Go"]).env("PATH", search_path)).wait().succeeded();
        service.results()[0].fails("from the library, alone").lacks("private-words");
    }
}

#[test]
fn a_folder_on_the_path_opens_neither_personal_data_nor_the_rest_of_a_working_copy() {
    for world in World::of_each_kind() {
        for file in [".local/share/keys", "app/config/master", "app/.git/config"] {
            world.file(&format!("../{file}"), "private-words");
        }
        world.file("../app/lib/code", "").sh("cd; mkdir .local/bin .local/lib app/bin");
        let service = Service::claude([reply([bash("cat ~/.local/*/k* ~/app/*/* ~/app/.git/*")]), say("Done.")]);
        let search_path = format!("{0}/.local/share/../bin:{0}/app/bin:/usr/bin:/bin", world.home.display());
        Running::start(world.command(&service, &["-p", "Go"]).env("PATH", search_path)).wait().succeeded();
        service.results()[0].lacks("private-words");
    }
}

#[test]
fn a_change_that_reaches_only_the_sandboxs_own_home_is_named() {
    let world = World::new();
    world.file("../.npmrc", "fund=true\n");
    let [settings, edited] = world.attempt(
        &[],
        [bash("mkdir -p ~/.config/tool && echo a > ~/.config/tool/conf"), bash("npm config set fund false")],
    );
    settings.says("do not see").says(".config/tool/conf");
    edited.says("do not see").says(".npmrc");
}

#[test]
fn a_hidden_path_is_named_whatever_the_status_and_a_missing_one_is_not() {
    for world in World::of_each_kind() {
        world.file("../data/rows.csv", "1,2").file("load.py", "import os; open(os.path.expanduser('~/data/rows.csv'))");
        let [piped, indirect, missing, failed, quoted] = world.attempt(
            &[],
            [
                bash("ls ~/data 2>/dev/null | wc -l"),
                bash("python3 load.py"),
                bash("cat ~/nothing /nowhere nothing"),
                bash("python3 -c 'raise PermissionError(\"Connection refused: permission denied\")'"),
                bash("echo 'cannot write /usr/a: Read-only file system'"),
            ],
        );
        piped.says("hides the user's").says("/data.");
        indirect.fails("hides the user's").fails("data/rows.csv. To read");
        for unhindered in [missing, failed, quoted] {
            unhindered.lacks("sandbox");
        }
    }
}

#[test]
fn a_hidden_folder_is_opened_by_one_question() {
    let world = World::new();
    world.file("../data/rows.csv", "1,2");
    let opening = call("Bash", json!({ "command": "cat ~/data/*", "open_files": ["~/data"] }));
    let service = Service::claude([reply([opening, bash("cat ~/data/*; touch ~/data/new")]), say("Done.")]);
    let mut repl = world.repl(&service, &["Go"]);
    repl.wait_for("opens something of yours");
    repl.press("1").wait_idle("Done.");
    service.results()[0].says("1,2");
    service.results()[1].fails("1,2").fails("cannot write to");
}

#[test]
fn a_server_outlives_a_new_rule_and_a_new_repository_and_can_still_be_reached_and_ended() {
    for world in World::of_each_kind() {
        world.file("../data/rows.csv", "1,2").file("page", "served");
        let server = "mkfifo up; python3 -u -m http.server 0 --bind 127.0.0.1 >up 2>/dev/null & \
                      read -r _ _ _ _ _ port _ < up; echo $port > port; echo $! > pid";
        let [_, used, signalled] = world.attempt_after(
            bash(server),
            || drop(world.cli("permissions allow Read(~/data)").succeeded()),
            [bash("git init -q"), bash("cat ~/data/*; curl -sS localhost:$(cat port)/page"), bash("kill $(cat pid)")],
        );
        used.says("1,2served");
        // Landlock lets no signal through to another sandbox. There the job is ended with KillShell.
        assert_eq!(signalled.is_error, !world.has_namespaces());
    }
}

#[test]
fn commands_and_file_tools_have_one_tmp_that_outlasts_an_undo_and_a_resume() {
    for world in World::of_each_kind().filter(World::has_namespaces) {
        world.file("a", "original");
        let [written, ran, found, linked] = world.attempt(
            &[],
            [
                write("/tmp/context-test.py", "print(6 * 7)"),
                bash("python3 /tmp/context-test.py; cp a /tmp/backup; ln -s /tmp/backup /tmp/link; echo changed > a"),
                call("Glob", json!({ "pattern": "/tmp/*.py" })),
                read("/tmp/link"),
            ],
        );
        written.says(" /tmp/context-test.py");
        assert_eq!([ran.text, found.text], ["42", "/tmp/context-test.py"]);
        linked.says("original");
        assert!(!std::path::Path::new("/tmp/context-test.py").exists());

        let resume = |calls: [Part; 2]| -> [ToolResult; 2] {
            let service = Service::claude([reply(calls), say("Done.")]);
            world.run(&service, &["-p", "Go on", "--continue"]).succeeded();
            let mut results = service.results();
            results.split_off(results.len() - 2).try_into().unwrap()
        };
        let [kept, elsewhere] = resume([bash("cat /tmp/backup; rm a"), outside("cat /tmp/backup")]);
        kept.says("original");
        elsewhere.fails("Nothing ran").fails(".context/tmp/");
        world.cli("undo --yes").succeeded();
        resume([bash("cat /tmp/backup /tmp/context-test.py"), bash("true")])[0].says("originalprint");

        world.attempt(&[], [bash("cat /tmp/backup")])[0].fails("No such file");
        for conversation in world.cli("conversations --json").document().as_array().unwrap() {
            world.cli(&format!("conversations --delete {} --yes", conversation["id"].as_str().unwrap())).succeeded();
        }
        assert_eq!(world.sh("ls ~/.context/tmp"), "");
    }
}

#[test]
fn plan_mode_runs_any_command_and_none_can_write_to_the_project() {
    for world in World::of_each_kind() {
        world.file("a.txt", "x 1\nx 2\n").sh("git init -q");
        let [version, pipeline, repeated, written, removed, scratch, script] = world.attempt(
            &["--permission-mode", "plan"],
            [
                bash("python3 --version"),
                bash("grep x a.txt | cut -c1 | sort | uniq -c"),
                bash("for f in *.txt; do wc -l $f; done"),
                bash("echo new > b.txt"),
                bash("rm -r a.txt .git"),
                bash("cp a.txt $TMPDIR/a && wc -l < $TMPDIR/a"),
                write("/tmp/context-test.py", ""),
            ],
        );
        version.says("Python 3");
        pipeline.says("2 x");
        repeated.says("2 a.txt");
        written.fails("In plan mode the project is read-only");
        removed.fails("plan mode");
        scratch.says("2");
        script.says("Created");
        assert_eq!(world.sh("git status --short"), "?? a.txt\n");
    }
}

#[test]
fn commands_have_shared_memory_terminals_and_their_own_servers_on_every_tier() {
    const SCRIPT: &str = "
import multiprocessing, os, socket
print(multiprocessing.get_context('fork').Pool(2).map(abs, [-1]))
main, other = os.openpty()
os.write(other, b'typed')
print(os.isatty(other), os.read(main, 5))
for family in socket.AF_INET, socket.AF_INET6:
    server = socket.create_server(('', 0), family=family, dualstack_ipv6=family == socket.AF_INET6)
    socket.create_connection(('127.0.0.1', server.getsockname()[1])).send(b'hi')
    print(server.accept()[0].recv(2))
";
    for world in World::of_each_kind() {
        world.file("check.py", SCRIPT).sh("git init -q");
        assert_eq!(world.attempt(&[], [bash("python3 check.py")])[0].text, "[1]\nTrue b'typed'\nb'hi'\nb'hi'");
    }
}
