//! The `ctx_` tools, `/ctx`, and the store behind them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

const NOISE: &str = "seq -f '12:00:00 INFO handled request %g' 3000";

fn search(query: &str, mode: &str) -> Part {
    call("ctx_search", json!({ "queries": [query], "mode": mode }))
}

fn outputs(world: &World) -> rusqlite::Connection {
    rusqlite::Connection::open(world.config.join("outputs.sqlite3")).unwrap()
}

#[test]
fn a_script_gives_only_its_stdout_and_is_confined_like_bash() {
    let world = World::new();
    world.file("data.csv", "a,1\nb,2\n").file(".env", "KEY=hidden");
    let run = |language, code| call("ctx_execute", json!({ "language": language, "code": code }));
    let over = |path| {
        call(
            "ctx_execute_file",
            json!({ "path": path, "language": "python", "code": "print(len(FILE_CONTENT.split()))" }),
        )
    };
    let [shell, python, failing, file, secret, escape, unknown] = world.attempt(
        &[],
        [
            run("shell", "echo 'it'\\''s'; echo noise >&2"),
            run("python", "print('a\\'b', 6 * 7)"),
            run("python", "1 / 0"),
            over("data.csv"),
            over(".env"),
            run("shell", "echo x > ~/escaped"),
            run("cobol", "."),
        ],
    );
    assert_eq!([&shell.text, &python.text, &file.text], ["it's", "a'b 42", "2"]);
    failing.fails("ZeroDivisionError");
    secret.fails("holds no secrets");
    assert!(escape.text.contains("home folder of their own") && !world.has("../escaped"));
    unknown.fails("The languages are");
    world.attempt(&["--disallowedTools", "Bash(touch:*)"], [run("shell", "touch made")])[0].fails("rules forbid");
}

#[test]
fn a_batch_stores_its_output_and_answers_queries() {
    let commands = json!([{ "label": "log", "command": NOISE }, { "command": "echo the cache is cold; exit 4" }]);
    let [result] = World::new()
        .calls([call("ctx_batch_execute", json!({ "commands": commands, "queries": ["caches", "request 2718"] }))]);
    assert!(
        result.says("failed with exit code 4").says("the cache is cold").says("handled request 2718").text.len() < 1500
    );
}

#[test]
fn search_stems_finds_substrings_in_any_language_and_counts() {
    let world = World::new();
    world
        .file("docs/a.md", "Connections are pooled.\nLa configuración está aquí.\n数据库连接失败了\nuseEffectOnce()\n")
        .file("docs/.env", "K=pooled");
    let [indexed, _, stem, accents, chinese, inside, regex, hostile] = world.calls([
        call("ctx_index", json!({ "path": "docs" })),
        bash(NOISE),
        search("pooling connection", "words"),
        search("configuracion", "words"),
        search("连接", "words"),
        search("effect", "words"),
        search(r"request 1\d{3}$", "regex"),
        search("\"a\" OR (NEAR *", "words"),
    ]);
    indexed.says("Indexed 1 of 1");
    assert!(!stem.says("1:Connections are pooled.").text.contains("K="));
    accents.says("2:La configuración");
    chinese.says("3:数据库");
    inside.says("4:useEffectOnce");
    regex.says("10 of 1000 matching");
    assert!(!hostile.is_error);

    world.file("docs/a.md", "Sockets are shared.\n");
    assert_eq!(world.cli("ctx search socket --json").document()["hits"][0]["text"], "Sockets are shared.");
    world.cli("ctx stats").prints("Bash");
    world.cli("ctx purge").failed(1, "--yes");
    world.cli("ctx purge --yes").prints("Deleted 2");
    assert!(!world.stores("handled request 2718"));
}

#[test]
fn a_page_is_asked_for_once_per_site_kept_for_a_day_and_not_followed_elsewhere() {
    let fetches = Arc::new(AtomicUsize::new(0));
    let world = World::new();
    let (other, strays) = serve(None, |_| Response::new(200, "other"));
    let counter = fetches.clone();
    let (site, _) = serve(None, move |incoming| match incoming.path.as_str() {
        "/away" => Response::new(302, "").header("location", format!("http://{other}/")),
        "/moved" => Response::new(301, "").header("location", "/page"),
        _ => {
            counter.fetch_add(1, Ordering::SeqCst);
            Response::new(200, "<script>junk()</script><h1>Caf&eacute;</h1><p>Use <b>hooks</b>.</p>")
                .header("content-type", "text/html")
        }
    });
    let fetch = |path| call("ctx_fetch_and_index", json!({ "url": format!("http://{site}{path}") }));
    world.attempt(&[], [fetch("/page")])[0].fails("WebFetch(domain:");
    let allowed = ["--allowedTools", &format!("WebFetch(domain:{site})")];
    let [first, again, away, found] =
        world.attempt(&allowed, [fetch("/page"), fetch("/page#part"), fetch("/away"), search("hook", "words")]);
    assert!(!first.says("# Café\n\nUse **hooks**.").text.contains("junk"));
    again.says("fetched earlier");
    away.fails("another site");
    found.says("**hooks**");
    assert_eq!([&fetches, &strays].map(|count| count.load(Ordering::SeqCst)), [1, 0]);
    outputs(&world).execute("UPDATE sources SET stored = stored - 90000", []).unwrap();
    world.attempt(&allowed, [fetch("/page"), fetch("/moved")])[1].says("Café");
    assert_eq!(fetches.load(Ordering::SeqCst), 3);
}

#[test]
fn output_expires_two_weeks_after_its_conversation_was_last_used() {
    let world = World::new();
    world.calls([bash(NOISE)]);
    let age = |sql: &str| {
        outputs(&world).execute_batch("UPDATE sources SET stored = 1; UPDATE progress SET swept = 1").unwrap();
        rusqlite::Connection::open(world.config.join("provider-state.sqlite3")).unwrap().execute_batch(sql).unwrap();
        world.cli("ctx stats").succeeded().stdout
    };
    assert!(age("").contains("Stored"));
    assert!(!age("UPDATE conversations SET updated_ms = 1").contains("Stored"));
}

#[test]
fn the_reporting_tools_answer_and_a_purge_asks() {
    let world = World::new();
    let nothing = |name| call(name, json!({}));
    let [_, stats, doctor, upgrade, insight, purge] = world.attempt(
        &[],
        [
            bash(&format!("{NOISE} # <b>")),
            nothing("ctx_stats"),
            nothing("ctx_doctor"),
            nothing("ctx_upgrade"),
            nothing("ctx_insight"),
            nothing("ctx_purge"),
        ],
    );
    stats.says("Bash: 1 stored");
    doctor.says("✓ store").says("shell");
    upgrade.says(env!("CARGO_PKG_VERSION"));
    let report = std::fs::read_to_string(insight.text.strip_prefix("Wrote ").unwrap()).unwrap();
    assert!(report.contains("&lt;b&gt;") && !report.contains("<script"));
    purge.fails("");
    let parts = world.cli("context --json").document();
    assert!(parts["parts"]["tool results"].as_u64().unwrap() > 50);
}

#[test]
fn web_fetch_gives_a_page_afresh_a_long_one_by_its_prompt_and_a_pdf_as_text() {
    let visits = std::sync::atomic::AtomicU32::new(0);
    let (address, _) = serve(None, move |request| {
        let filler: String = (0..3000).map(|number| format!("<p>Paragraph {number} of the manual.</p>")).collect();
        let (kind, body) = match request.path.as_str() {
            "/long" => ("text/html", format!("{filler}<p>The timeout is 45 seconds.</p>")),
            "/paper" => ("application/pdf", String::from_utf8(crate::documents::pdf(&["(Abstract) Tj"])).unwrap()),
            _ => ("text/html", format!("<h1>Visit {}</h1>", visits.fetch_add(1, std::sync::atomic::Ordering::SeqCst))),
        };
        Response::new(200, body).header("content-type", kind)
    });
    let fetch = |path: &str| {
        call("WebFetch", json!({ "url": format!("http://{address}{path}"), "prompt": "What is the timeout?" }))
    };
    let world = World::new();
    world.attempt(&[], [fetch("/")])[0].fails("WebFetch(domain:");
    let [first, second, long, paper] =
        world.attempt(&["--allowedTools", "WebFetch"], [fetch("/"), fetch("/"), fetch("/long"), fetch("/paper")]);
    assert_eq!([first.text, second.text], ["# Visit 0", "# Visit 1"]);
    assert!(long.says("Paragraph 1 of").says("The timeout is 45 seconds.").text.len() < 14_000);
    paper.says("[page 1 of 1]\nAbstract");
}

#[test]
fn the_figures_count_excerpts_as_shown_and_each_return_for_more() {
    let world = World::new();
    let batch = json!({ "commands": [{ "command": NOISE }], "queries": ["request 2718"] });
    let [digest, fetched, excerpts, stats] = world.calls([
        bash(NOISE),
        call("Read", json!({ "file_path": "output:1", "offset": 100, "limit": 20 })),
        call("ctx_batch_execute", batch),
        call("ctx_stats", json!({})),
    ]);
    stats.says("Went back: 1 time, for 1 of 2 digests").says("for 4 requests");
    let report = world.cli("ctx stats --json").document();
    let shown = |tool: &str| report["conversation"][tool]["shown"].as_u64().unwrap() as usize;
    let first_line = digest.text.lines().next().unwrap();
    assert_eq!(shown("Bash"), digest.text.len() - first_line.len() - 1 + fetched.text.len());
    assert!((20..excerpts.text.len()).contains(&shown("ctx_batch_execute")));
    assert_eq!(report["figures"]["usage"], world.cli("cost --json").document()["total"]);
    assert_eq!(report["figures"]["steps"].as_array().unwrap().len(), 5);
    world.cli("ctx stats").prints("Read results").prints("Cache hits");
}

#[test]
fn the_model_gets_the_doctors_findings_and_a_way_to_upgrade() {
    let world = World::new();
    world.permissions(json!({ "deny": ["Raed(secrets/**)"] }));
    let [doctor, upgrade] = world.calls([call("ctx_doctor", json!({})), call("ctx_upgrade", json!({}))]);
    for check in world.cli("doctor --json").document().as_array().unwrap() {
        if ["rules", "sandbox", "plugins"].contains(&check["part"].as_str().unwrap()) {
            doctor.says(check["detail"].as_str().unwrap());
        }
    }
    doctor.says("✗ rules").says("Raed");
    upgrade.says("git pull && cargo build --locked");
}
