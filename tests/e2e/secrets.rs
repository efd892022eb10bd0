//! Secret files are closed, and secret values are masked in all that goes to a model.

use rusqlite::Connection;

use crate::support::*;

/// Every planted secret holds this, so that one search of the requests finds any of them.
const MARK: &str = "Zq7x";
const KEY_FILE: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\n{}{}{}\n-----END OPENSSH PRIVATE KEY-----\n";

/// Each file, and its text with `{}` for a secret.
const UNTRACKED: [(&str, &str); 29] = [
    (".env", "DEBUG=true\nPORT=3000\nHOST=localhost\nAPI_KEY={}\n"),
    (".env.local", "export DB_PASSWORD='{}'\r\n"),
    (".envrc", "export DEPLOY_TOKEN={}"),
    ("prod.env", "STRIPE={}"),
    ("api/.env.production", "DATABASE_URL=postgres://shop:{}@db/shop"),
    (".next/standalone/.env", "API_KEY={}"),
    ("node_modules/.cache/app/.env", "API_KEY={}"),
    ("dist/.env.bak", "API_KEY={}"),
    ("id_rsa", KEY_FILE),
    ("deploy/deploy_key", KEY_FILE),
    ("certs/server.key", KEY_FILE),
    ("certs/tls.pem", KEY_FILE),
    (".npmrc", "//npm.example/:_authToken={}"),
    (".pypirc", "[pypi]\npassword = {}"),
    (".netrc", "machine a.example login me password {}"),
    (".pgpass", "db:5432:shop:me:{}"),
    (".git-credentials", "https://me:{}@git.example"),
    ("infra/terraform.tfstate", r#"{"resources": [{"attributes": {"password": "{}"}}]}"#),
    ("infra/prod.tfvars", "db_password = \"{}\""),
    (".aws/credentials", "[default]\naws_secret_access_key = {}"),
    (".docker/config.json", r#"{"auths": {"a.example": {"auth": "{}"}}}"#),
    ("kubeconfig", "users:\n- user:\n    token: {}"),
    ("config/master.key", "{}"),
    ("config/secrets.yml", "production:\n  secret_key_base: {}"),
    ("service-account.json", r#"{"private_key": "{}"}"#),
    ("secrets/db", "{}\n"),
    ("gradle.properties", "signing.password={}"),
    (".claude/settings.local.json", r#"{"env": {"API_TOKEN": "{}"}}"#),
    ("../lib/.env", "API_KEY={}"),
];
const TRACKED: [(&str, &str); 6] = [
    (".env.test", "API_KEY={}\n"),
    ("docker-compose.yml", "environment:\n  POSTGRES_PASSWORD: {}\n"),
    ("config/database.yml", "password: {}\n"),
    ("shop/settings.py", "SECRET_KEY = '{}'\n"),
    ("client.js", "const key = 'sk_live_{}';\n"),
    ("AGENTS.md", "Staging is at https://ci:{}@staging.example\n"),
];
const VARIABLES: [(&str, &str); 5] = [
    ("GITHUB_TOKEN", "{}"),
    ("DATABASE", "Server=db;User Id=me;Password={};"),
    ("JDBC", "jdbc:mysql://db/shop?user=me&password={}"),
    ("GO_DB", "me:{}@tcp(db:3306)/shop"),
    ("LIBPQ", "host=db password={}"),
];
const LOOKALIKES: [&str; 6] =
    [".env.example", "id_rsa.pub", "certs/ca.pem", "web/.npmrc", "src/secrets.py", "locales/passwords.json"];

fn filled(template: &str, number: usize) -> String {
    template.replace("{}", &format!("{MARK}{number:02}R4mT9vB2nK8wL5pY"))
}

/// A small Python project with secrets wherever people keep them.
fn messy_project(world: &World) {
    world
        .file("Makefile", "test:\n\trm -f build.txt; cp -r . $$TMPDIR/copy; echo built > build.txt\n\t/usr/bin/python3 -m unittest 2>&1\n")
        .file("test_shop.py", "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertIn('open', open('certs/ca.pem').read())\n")
        .file(".gitignore", ".env\n.next/\nnode_modules/\ndist/\n__pycache__/\n")
        .file("old.env", filled("TOKEN=ghp_{}0123456789abcd\n", 99));
    for (number, (path, text)) in TRACKED.iter().enumerate() {
        world.file(path, filled(text, 50 + number));
    }
    world
        .committed()
        .sh(&format!("git rm -q old.env; git remote add origin https://me:{}@git.example/shop", filled("{}", 98)));
    world.committed();
    for (number, (path, text)) in UNTRACKED.iter().enumerate() {
        world.file(path, filled(text, number));
    }
    for path in LOOKALIKES {
        world.file(path, "open to all\n");
    }
}

fn every_way_of_looking() -> Vec<Part> {
    let paths = || UNTRACKED.iter().chain(&TRACKED).map(|(path, _)| *path);
    let mut calls: Vec<_> = paths().map(read).collect();
    calls.extend(paths().map(|path| bash(&format!("cat {path}"))));
    calls.extend(paths().map(|path| call("Grep", json!({ "pattern": ".", "path": path }))));
    let dump = "find . ../lib -type f -not -path './.git/*' | xargs cat";
    calls.extend(
        [dump, "env", "git log -p", "git remote -v; cat .git/config", "tar c . | strings", "cat /proc/*/environ"]
            .map(bash),
    );
    calls.extend([
        bash(&format!("seq 5000; {dump}; seq 5000")),
        read("output:1"),
        call("Grep", json!({ "pattern": "R4m", "path": "output:1" })),
        call("Grep", json!({ "pattern": "R4m", "-C": 3 })),
        call("Glob", json!({ "pattern": "**/*" })),
        call("Read", json!({ "file_path": ".", "mode": "map" })),
        edit(".env.test", "API_KEY=Zq7", "x"),
        call("ctx_index", json!({ "path": "." })),
        call("ctx_search", json!({ "queries": ["password", "key", "token"] })),
        call("ctx_execute", json!({ "language": "shell", "code": dump })),
        call("ctx_execute_file", json!({ "path": ".env.test", "language": "shell", "code": "echo $FILE_CONTENT" })),
        call("ctx_batch_execute", json!({ "commands": [{ "command": dump }], "queries": ["password"] })),
        call("jq", json!({ "filter": ".", "path": "service-account.json" })),
        call("jq", json!({ "filter": ".", "path": ".claude/settings.local.json" })),
        call("mcp__odd__look_up", json!({ "id": 7 })),
    ]);
    calls
}

#[test]
fn no_request_holds_a_secret_however_the_model_looks() {
    let world = World::new();
    messy_project(&world);
    let server = json!({ "command": "python3", "args": [in_repository("tests/peers/odd_server.py"), "0"], "env": { "FAIL": "${GITHUB_TOKEN}" } });
    world.file("../.context/mcp.json", json!({ "mcpServers": { "odd": server } }).to_string());
    world.settings(
        json!({ "contextWindow": 2_000_000, "hooks": { "SessionStart": [{ "hooks": [{ "command": "cat .env" }] }] } }),
    );
    // In bypass nothing is closed, so there the masks stand alone.
    for mode in ["default", "bypass"] {
        let delegate = call("Agent", json!({ "prompt": "Look" }));
        let steps = [
            reply(every_way_of_looking()),
            reply([delegate]),
            reply([bash("grep -r R4m .")]),
            say("Seen."),
            say("Done."),
        ];
        let service = Service::claude(steps);
        let flags = [
            "-p",
            "See @.env and @api/.env.production",
            "--add-dir",
            "../lib",
            "--allowedTools",
            "mcp__odd",
            "--permission-mode",
            mode,
        ];
        let variables = VARIABLES.iter().enumerate().map(|(number, (name, value))| (name, filled(value, 70 + number)));
        Running::start(world.command(&service, &flags).envs(variables)).wait_up_to(LONG_PATIENCE).succeeded();
        for request in service.requests() {
            let body = request.body.to_string();
            let leaks: Vec<_> =
                body.match_indices(MARK).map(|(at, _)| &body[body.floor_char_boundary(at - 60)..at + 6]).collect();
            assert!(leaks.is_empty(), "{mode}: {leaks:#?}");
        }
        let last = service.request(4);
        assert!(last.count("[secret:") > 20 && last.mentions("PORT=3000") && last.mentions("HOST=localhost"), "{mode}");
    }
}

#[test]
fn among_those_secrets_a_build_its_tests_and_git_work_without_a_question() {
    for world in World::of_each_kind().filter(World::has_namespaces) {
        messy_project(&world);
        let lookalikes = bash(&format!("cat {} | uniq -c", LOOKALIKES.join(" ")));
        let git = bash("git add -A && git status --short && git -c user.name=n -c user.email=n@example.com stash -u");
        let scrambled = bash("grep -rh '' certs infra .next api dist | rev");
        let [built, shown, scrambled, added] = world.attempt(&[], [bash("make test"), lookalikes, scrambled, git]);
        built.says("OK").says("Closed to commands");
        shown.says("6 open to all");
        scrambled.says("desolc").lacks("x7qZ");
        added.says("A  build.txt").says("Saved working directory").lacks("id_rsa\n").lacks("A  prod.env");
        assert_eq!(world.text("prod.env"), filled("STRIPE={}", 3));
    }
}

fn first_mask(text: &str) -> String {
    text[text.find("[secret:").expect("a mask")..][.."[secret:12345678]".len()].into()
}

#[test]
fn the_real_value_survives_an_edit_or_a_rewrite_and_no_mask_is_ever_written() {
    let world = World::new();
    world.file(".env.test", "API_KEY=live-tr0ub4dor\r\nMODE=live\r\n").committed();
    let [seen] = world.attempt(&[], [read(".env.test")]);
    let mask = first_mask(&seen.says("Edit and Write keep it").text);
    // A mask means the same to a later process.
    let [_, edited, blind, rewritten, copied, piped] = world.calls([
        read(".env.test"),
        edit(".env.test", &format!("API_KEY={mask}"), &format!("SHOP_KEY={mask}")),
        call(
            "Edit",
            json!({ "file_path": ".env.test", "old_string": "live", "new_string": "test", "replace_all": true }),
        ),
        write(".env.test", &format!("PORT=1\nSHOP_KEY={mask}\n")),
        write("copy.txt", &mask),
        bash(&format!("echo 'KEY={mask}' > .env.test")),
    ]);
    edited.says("Edited");
    blind.fails("inside a masked secret");
    rewritten.says("Replaced");
    copied.fails("cannot be written there");
    piped.fails("nothing ran");
    assert_eq!(world.text(".env.test"), "PORT=1\r\nSHOP_KEY=live-tr0ub4dor\r\n");
    assert!(!world.has("copy.txt"));
}

#[test]
fn one_question_opens_a_file_to_commands_at_once_and_its_values_stay_masked() {
    let world = World::new();
    world.file(".env", "PORT=3000\nAPI_KEY=tr0ub4dor\n").file("show.sh", ". ./.env; echo port=$PORT key=$API_KEY");
    let asking = call("Bash", json!({ "command": "sh show.sh", "open_files": [".env"] }));
    let server = call("Bash", json!({ "command": "cat $TMPDIR/never", "run_in_background": true }));
    let steps = [
        reply([bash("mkfifo $TMPDIR/never; sh show.sh"), server]),
        reply([asking]),
        reply([bash("sh show.sh"), call("BashOutput", json!({ "bash_id": 1 }))]),
        say("Done."),
    ];
    let service = Service::claude(steps);
    let mut repl = world.repl(&service, &[]);
    repl.send("Go").wait_for("with access to .env");
    repl.press("1").wait_idle("Done.");
    let results = service.results();
    results[0].says("port= key=").says("open_files");
    for result in &results[2..4] {
        result.says("port=3000 key=[secret:").lacks("Closed");
    }
    results[4].says("still running");
    world.attempt(&[], [bash("sh show.sh")])[0].says("port= key=");
}

#[test]
fn a_secret_file_that_the_agent_made_stays_open_until_the_user_changes_it() {
    let world = World::new();
    world.file(".env.example", "PORT=3000\n");
    let [_, _, shown] =
        world.attempt(&[], [bash("cp .env.example .env"), write("api/.env", "PORT=1\n"), bash("cat .env api/.env")]);
    shown.says("PORT=3000\nPORT=1");
    let [later] =
        world.attempt_after(bash("cat .env"), || _ = world.file(".env", "PORT=3000\nPIN=4242\n"), [bash("cat .en?")]);
    later.lacks("4242");
}

#[test]
fn adding_a_placeholder_to_the_index_or_moving_its_folder_opens_nothing() {
    let world = World::new();
    world.committed().file("api/.env", "private words");
    let dump = || bash("grep -r words .");
    let [_, _, moved, looked] = world.attempt(
        &[],
        [
            bash("git add -f ."),
            bash("mv api web; git add -A"),
            bash("cat web/.env/x; grep -r words ."),
            read("web/.env"),
        ],
    );
    moved.lacks("private words");
    looked.fails("may hold secrets");
    world.attempt(&[], [bash("git add -f ."), dump()])[1].lacks("private words");
    world.attempt(&[], [dump()])[0].lacks("private words");
    world.sh("git add -f .");
    world.attempt(&[], [dump()])[0].says("private words");
}

#[test]
fn a_secret_that_a_command_has_just_fetched_is_masked_in_its_output() {
    let fetch = outside("echo TOKEN=tr0ub$((2+2))dor | tee .env.local");
    World::new().attempt(&["--allowedTools", "Outside"], [fetch])[0].says("TOKEN=[secret:");
}

#[test]
fn a_stored_credential_that_cannot_be_decrypted_leaves_the_others_masked() {
    let world = World::new();
    world.cli("mcp add --scope user feed -- true --token argument-secret").succeeded();
    let store = Connection::open(world.config.join("provider-state.sqlite3")).unwrap();
    store.execute("INSERT INTO secure_storage VALUES ('a-damaged-row', randomblob(60))", []).unwrap();
    let service = Service::claude([say("It is argument-secret.")]);
    let (_repl, bot) = world.paired(&service, &[]);
    assert!(bot.write(OWNER, "Go").sent.wait_for("It is").text.contains("It is [secret:"));
    world.cli("bug about argument-secret").succeeded();
    let report = world.config.join("bug-reports").read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(std::fs::read_to_string(report).unwrap().contains("about [secret:"));
}

#[test]
fn a_file_that_is_opened_to_commands_is_still_not_committed() {
    let world = World::new();
    world.committed().file(".env", "PORT=3000");
    let [added] = world.attempt(&["--allowedTools", "Read(.env)"], [bash("cat .env; git add -A; git status --short")]);
    assert_eq!(added.text, "PORT=3000");
}

#[test]
fn a_search_masks_one_line_of_a_key_that_stands_in_a_script() {
    let world = World::new();
    world.file("deploy.sh", format!("key='{}'", filled(KEY_FILE, 1)));
    world.attempt(&[], [call("Grep", json!({ "pattern": "R4m" }))])[0].says("deploy.sh:2:[secret:");
}

#[test]
fn the_log_is_off_unless_asked_for_and_holds_no_secret() {
    let world = World::new();
    world.file(".env", "API_KEY=Zq7xLoggedValue91");
    let logs = world.config.join("logs");
    world.calls([bash("echo ordinary-words")]);
    assert!(!logs.exists());

    let [echoed] = world.attempt(&["--debug"], [bash("echo ordinary-words")]);
    echoed.says("ordinary-words");
    world.cli("bug").succeeded();
    let report = world.config.join("bug-reports").read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(std::fs::read_to_string(report).unwrap().contains("finished a call"));

    // The error quotes the name, which is the secret.
    let service = Service::claude([]);
    let failed = world.run(&service, &["--debug", "--resume", "Zq7xLoggedValue91", "-p", "Go"]);
    assert!(failed.stderr.contains("Zq7xLoggedValue91"), "{}", failed.stderr);
    let written: String =
        logs.read_dir().unwrap().map(|log| std::fs::read_to_string(log.unwrap().path()).unwrap()).collect();
    assert!(written.contains("[secret:"), "{written}");
    assert!(!written.contains(MARK) && !written.contains("ordinary-words"), "{written}");
}
