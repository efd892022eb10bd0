//! MCP against independent servers, and an independent client against ours.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::*;

fn everything() -> String {
    peer("node_modules/@modelcontextprotocol/server-everything/dist/index.js")
}

struct Listening(Child, String);

impl Listening {
    /// It would listen on every interface, at a fixed port.
    fn start(transport: &str) -> Self {
        let on_loopback = "data:text/javascript,import net from 'net'; const listen = net.Server.prototype.listen; \
            net.Server.prototype.listen = function () { return listen.call(this, 0, '127.0.0.1', () => console.log('port', this.address().port)) }";
        let mut node = Command::new("node");
        node.env_clear().env("PATH", std::env::var("PATH").unwrap()).args([
            "--import",
            on_loopback,
            &everything(),
            transport,
        ]);
        let mut child = node.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| line.strip_prefix("port ").map(str::to_owned)).unwrap();
        std::thread::spawn(move || lines.count());
        Listening(child, format!("http://127.0.0.1:{port}"))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.kill().and(self.0.wait()).unwrap();
    }
}

fn uses_tools_resources_and_prompts(world: &World) {
    let calls = [
        call("UseTool", json!({ "name": "sum" })),
        call("UseTool", json!({ "name": "mcp__all__get-sum", "arguments": { "a": 40, "b": 2 } })),
        call("mcp__all__get-sum", json!({ "a": "x" })),
        call("ListMcpResources", json!({ "server": "all" })),
        call("ReadMcpResource", json!({ "server": "all", "uri": "demo://resource/dynamic/text/7" })),
        call("mcp__all__get-tiny-image", json!({})),
    ];
    let service = Service::claude([reply(calls), say("Done.")]);
    world
        .run(
            &service,
            &["-p", "/mcp__all__args-prompt 'San José' Costa Rica", "--allowedTools", "mcp__all,ReadMcpResource"],
        )
        .succeeded();
    let [found, sum, invalid, listed, read, _] = service.results().try_into().unwrap();
    found.says("mcp__all__get-sum: ").says("\"properties\"");
    sum.says("42");
    invalid.fails("");
    listed.says("demo://resource/");
    read.says("Resource 7");
    assert!(service.request(0).mentions("San José, Costa Rica") && service.request(1).mentions("image/png"));
}

#[test]
fn everything_over_stdio() {
    let world = World::new();
    world.sh("git init -q");
    world
        .cli(&format!("mcp add all -e API_TOKEN=hunter2-hunter2 -- node {}", everything()))
        .prints("API_TOKEN went to the secure store");
    assert!(world.text(".mcp.json").contains("\"API_TOKEN\": \"${API_TOKEN}\"") && !world.stores("hunter2"));
    uses_tools_resources_and_prompts(&world);
    let [variables] = world.attempt(&["--allowedTools", "mcp__all__*"], [call("mcp__all__get-env", json!({}))]);
    assert!(!variables.says("\"API_TOKEN\": \"[secret:").text.contains("ANTHROPIC_API_KEY"));

    let service = Service::claude([say("Read it.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send("See @all:demo://resource/dynamic/text/3.").wait_idle("Read it.");
    assert!(service.request(0).mentions("Resource 3"));
    repl.send("/mcp").wait_for("connected, ");
    repl.press("\r").wait_for("Reconnect");
    repl.press("s").wait_for("/mcp__all__simple-prompt");
    repl.send("/mcp remove all").wait_for("Removed all");
    assert!(!world.text(".mcp.json").contains("node"));
}

#[test]
fn everything_over_streamable_http_and_sse() {
    for (mode, transport, path) in [("streamableHttp", "http", "mcp"), ("sse", "sse", "sse")] {
        let world = World::new();
        let server = Listening::start(mode);
        world.cli(&format!("mcp add --transport {transport} all {}/{path}", server.1)).prints("mcp.json");
        uses_tools_resources_and_prompts(&world);
        drop(server);
        assert_eq!(world.cli("mcp list --json").document()[0]["connected"], false);
    }
}

#[test]
fn sqlite_is_asked_about_until_a_rule_allows_it_and_is_listed_once_known() {
    let world = World::new();
    world
        .cli(&format!("mcp add sqlite-local -- {} --db-path ./data/app.sqlite", peer("python/bin/mcp-server-sqlite")))
        .succeeded();
    let query = |tool: &str, sql: &str| call(&format!("mcp__sqlite-local__{tool}"), json!({ "query": sql }));
    let calls = [
        query("create_table", "CREATE TABLE t (a)"),
        query("write_query", "INSERT INTO t VALUES (1)"),
        query("read_query", "SELECT count(*) AS n FROM t"),
    ];
    let [created, refused, counted] =
        world.attempt(&["--allowedTools", "mcp__sqlite-local__create_table,mcp__sqlite-local__read_query"], calls);
    assert!(!created.is_error && world.has("data/app.sqlite"));
    refused.fails("--allowedTools with mcp__sqlite-local__write_query");
    counted.says("'n': 0");
    assert!(world.ask("Hi").mentions("mcp__sqlite-local__list_tables"));
    world.attempt(
        &["--permission-mode", "plan", "--allowedTools", "mcp__sqlite-local"],
        [query("write_query", "DELETE FROM t")],
    )[0]
    .fails("plan mode");
}

#[test]
fn the_official_client_drives_our_server_under_the_sandbox() {
    let world = World::new();
    world.file("a.py", "def f():\n    return 1\n").file("app/.env", "KEY=hidden");
    let shell = |code: &str| json!(["ctx_execute", { "language": "shell", "code": code }]);
    let calls = json!([
        shell("seq -f '12:00:00 INFO request %g' 3000"),
        ["ctx_search", { "queries": ["request 2718"] }],
        ["Read", { "file_path": "a.py", "mode": "signatures" }],
        ["mem_save", { "title": "Port", "content": "It is 8123." }],
        shell("cat app/.env; echo x > ~/escaped"),
        ["Read", { "file_path": "app/.env" }],
    ]);
    world.file("../calls", calls.to_string());
    let client = in_repository("tests/peers/client.py");
    let binary = env!("CARGO_BIN_EXE_context");
    let report: Value = serde_json::from_str(&world.sh(&format!(
        "'{}' '{}' \"$(cat ../calls)\" '{binary}' mcp serve",
        peer("python/bin/python"),
        client.display()
    )))
    .unwrap();
    let results: Vec<(bool, String)> = serde_json::from_value(report["results"].clone()).unwrap();
    let expected = [
        (false, "[Digest of output:1"),
        (false, "2718:12:00:00"),
        (false, "def f()"),
        (false, ""),
        (true, "may hold secrets to commands"),
        (true, "approval"),
    ];
    assert!(
        results.iter().zip(expected).all(|((failed, text), (fails, words))| *failed == fails
            && text.contains(words)
            && !text.contains("=hidden")),
        "{results:#?}"
    );
    assert!(report["tools"].as_array().unwrap().contains(&json!("ctx_fetch_and_index")) && !world.has("../escaped"));
    world.cli("memory search port").prints("Port");
}
