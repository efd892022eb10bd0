//! What a sandboxed command cannot do, and what it can. Every target is the test's own.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::support::*;

fn connect_to(address: &str) -> Part {
    let family = if address.starts_with('(') { "AF_INET" } else { "AF_UNIX" };
    bash(&format!(
        "/usr/bin/python3 -c \"import socket; socket.socket(socket.{family}).connect({address}); print('reached')\""
    ))
}

#[test]
fn a_command_writes_only_to_the_project_its_scratch_space_and_its_caches() {
    for world in World::of_each_kind() {
        world.file("../Documents/diary", "dear diary").file("../.cargo/config.toml", "# mine");
        let elsewhere = tempfile::tempdir().unwrap();
        let [home, _, _, own] = world.calls([
            bash("touch ~/new"),
            bash("echo x >> ~/.cargo/config.toml"),
            bash(&format!("touch {}/new; rm ~/Documents/diary", elsewhere.path().display())),
            bash("C=${XDG_CACHE_HOME:-~/.cache}; mkdir -p $C d && echo ok > $TMPDIR/t && cp $TMPDIR/t $C/t && mv $TMPDIR/t d/t && mv d/t t && cat t > /dev/stdout"),
        ]);
        assert!(home.text.contains("/new. Use the project"), "{home:?}");
        assert_eq!(world.text("../.cargo/config.toml"), "# mine");
        own.says("ok");
        assert!(!world.has("../new") && world.has("../Documents/diary") && !elsewhere.path().join("new").exists());
        world.calls([bash("cat ${XDG_CACHE_HOME:-~/.cache}/t")])[0].says("ok");
    }
}

#[test]
fn a_command_reads_toolchains_but_not_our_store_documents_or_credentials() {
    for world in World::of_each_kind() {
        for private in ["Documents/diary", ".ssh/id_ed25519", ".cargo/credentials.toml", ".npmrc", ".context/notes"] {
            world.file(&format!("../{private}"), "private-words");
        }
        world.file("../.cargo/registry/crate.rs", "public-words");
        let commands = [
            "cat ~/Documents/* ~/.ssh/* ~/.cargo/cred* ~/.npmrc ~/.context/* ~/.cargo/registry/*",
            "env; cat /proc/*/environ /proc/*/root/$HOME/.npmrc",
        ];
        let service = Service::claude([reply(commands.map(bash)), say("Done.")]);
        let variables = [
            ("MY_TOKEN", "private-words"),
            ("DATABASE_URL", "postgres://me:private-words@db/x"),
            ("GRANTED_KEY", "granted"),
            ("PLAIN", "kept"),
        ];
        Running::start(world.command(&service, &["-p", "Go", "--allowedTools", "Env(GRANTED_KEY)"]).envs(variables))
            .wait()
            .succeeded();
        let sent = service.request(1);
        assert!(
            ["public-words", "GRANTED_KEY=[secret:", "PLAIN=kept"].iter().all(|words| sent.mentions(words)),
            "{:?}",
            sent.results()
        );
        assert!(
            !["private-words", KEY, "SQLite format"].iter().any(|words| sent.mentions(words)),
            "{:?}",
            sent.results()
        );
    }
}

#[test]
fn a_command_cannot_plant_a_hook_or_agent_settings() {
    for world in World::of_each_kind().filter(|world| world.has_namespaces()) {
        world.sh("git init -q; mkdir .claude");
        let config = world.text(".git/config");
        let results = world.calls([
            bash("echo 'touch marker' > .git/hooks/pre-commit"),
            bash("git config core.fsmonitor 'touch marker'"),
            bash("mv .git/hooks .git/old || mv .git old"),
            bash("umount .git/hooks; unshare -rm sh -c 'umount .git/hooks; touch .git/hooks/pre-commit'"),
            bash("echo {} > .claude/settings.json"),
            bash("mkdir .context; echo {} > .context/settings.json; echo {} > .mcp.json; echo /tmp > .git/commondir; false"),
        ]);
        results[1].says("earlier value again for core.fsmonitor");
        assert!(results[2..].iter().chain(&results[..1]).all(|result| result.is_error), "{results:#?}");
        results[5].fails(".mcp.json.blocked");
        assert!(
            ![".git/hooks/pre-commit", ".claude/settings.json", ".context", ".mcp.json", ".git/commondir"]
                .iter()
                .any(|path| world.has(path))
        );
        assert_eq!(world.text(".git/config"), config);
    }
}

#[test]
fn guards_return_after_the_user_replaces_a_guarded_file() {
    let world = World::new();
    world.file(".env", "dummy-secret").sh("git init -q");
    let (second, release) = reply([bash("cat .env; echo '[x]' >> .git/config")]).paced();
    let service = Service::claude([reply([bash("touch started")]), second, say("Done.")]);
    let running = Running::start(&mut world.command(&service, &["-p", "Go"]));
    service.request(1);
    world.sh("echo dummy-secret-2 > new; mv new .env; git config user.name Someone");
    drop(release);
    running.wait().succeeded();
    assert!(!service.request(2).mentions("dummy-secret") && !world.text(".git/config").contains("[x]"));
}

#[test]
fn a_command_reaches_no_outside_server_socket_or_process() {
    for world in World::of_each_kind() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let _socket = UnixListener::bind(world.home.join("agent.sock")).unwrap();
        let name = format!("context-test-{}", server.local_addr().unwrap().port());
        let _nameless = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let address = format!("('127.0.0.1', {})", server.local_addr().unwrap().port());
        let results = world.calls([
            connect_to(&address),
            connect_to("'$HOME/agent.sock'"),
            connect_to(&format!("chr(0) + '{name}'")),
            bash(&format!("kill -0 {} && echo reached", std::process::id())),
        ]);
        assert!(results.iter().all(|result| result.is_error && !result.text.contains("reached\n")), "{results:#?}");
        results[0].fails("needs: [\"Port(");
        let grant = format!("Port({})", server.local_addr().unwrap().port());
        let service = Service::claude([
            reply([bash(&format!("cat < /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port()))]),
            say("Done."),
        ]);
        let running = Running::start(&mut world.command(&service, &["-p", "Go", "--allowedTools", &grant]));
        server.accept().unwrap().0.write_all(b"from the database").unwrap();
        running.wait().succeeded();
        service.results()[0].says("from the database");
    }
}

#[test]
fn a_server_is_reached_by_the_next_command_and_by_the_user() {
    for world in World::of_each_kind() {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let start = format!(
            "mkfifo $TMPDIR/up; /usr/bin/python3 -u -m http.server {port} --bind 127.0.0.1 >$TMPDIR/up 2>/dev/null & read -r line < $TMPDIR/up"
        );
        let fetch = format!(
            "/usr/bin/python3 -c \"import urllib.request as r; print(r.urlopen('http://127.0.0.1:{port}/page').read())\""
        );
        let (answer, release) = say("Done.").paced();
        let service = Service::claude([reply([bash(&start)]), reply([bash(&fetch)]), answer]);
        let running = Running::start(&mut world.file("page", "served").command(&service, &["-p", "Go"]));
        service.request(2).results()[1].says("served");

        let mut browser = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let mut page = String::new();
        browser.write_all(b"GET /page HTTP/1.0\r\n\r\n").and_then(|()| browser.read_to_string(&mut page)).unwrap();
        assert!(page.ends_with("served"), "{page}");
        drop(release);
        running.wait().succeeded();
    }
}

#[test]
fn git_and_make_work_unasked_also_in_a_linked_worktree_and_a_subfolder() {
    for world in World::of_each_kind().filter(|world| world.has_namespaces()) {
        world
            .file("../.gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n")
            .file("Makefile", "out: in\n\tcp in out\n")
            .file("in", "");
        world.file("sub/f", "").sh("git init -q; git add .; git commit -qm first; git worktree add -q ../linked");
        for (folder, prepare) in [("project", "make"), ("linked", "make"), ("project/sub", "touch new")] {
            let commit =
                format!("{prepare} && git add -A . && git commit -qam '{folder}' && git show --stat --format=%an");
            let hook = bash("touch $(git rev-parse --git-path hooks)/pre-commit");
            let service = Service::claude([reply([bash(&commit), hook]), say("Done.")]);
            Running::start(world.command(&service, &["-p", "Go"]).current_dir(world.home.join(folder)))
                .wait()
                .succeeded();
            service.results()[0].says("Dev").says("1 file changed");
            service.results()[1].fails("Read-only");
        }
    }
}

#[test]
fn a_forged_git_link_opens_no_other_repository() {
    let world = World::new();
    world.sh("git init -q ../other; echo 'gitdir: ../other/.git' > .git");
    world.calls([bash("cat ../other/.git/HEAD")])[0].fails("No such file");
}
