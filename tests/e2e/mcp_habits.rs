//! MCP servers that misbehave, and `.mcp.json` as people write it.

use crate::support::*;

const ALLOWED: [&str; 2] = ["--allowedTools", "mcp__odd"];

fn odd(further_tools: usize, env: Value) -> Value {
    json!({ "command": "python3", "args": [in_repository("tests/peers/odd_server.py"), further_tools.to_string()], "env": env })
}

fn with(server: Value) -> World {
    let world = World::new();
    world.file("../.context/mcp.json", json!({ "mcpServers": { "odd": server } }).to_string());
    world
}

fn look_up() -> Part {
    call("mcp__odd__look_up", json!({ "id": 7 }))
}

#[test]
fn stray_output_is_logged_and_a_schema_of_alternatives_is_adapted() {
    let world = with(odd(0, json!({})));
    world.attempt(&ALLOWED, [look_up()])[0].says("look.up {\"id\": 7}");
    world.cli("mcp show odd").prints("Its log:\nStarting...");
    let request = world.ask("Hi");
    let tool =
        request.body["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "mcp__odd__look_up").unwrap();
    assert_eq!(
        tool["input_schema"],
        json!({ "type": "object", "properties": { "id": { "type": "integer" }, "name": { "type": "string" } } })
    );
}

#[test]
fn a_failure_shows_stderr_and_the_next_call_reconnects() {
    with(odd(0, json!({ "FAIL": "/srv/db" }))).attempt(&ALLOWED, [look_up()])[0].fails("no database at /srv/db");
    with(json!({ "command": "no-such-program" })).cli("mcp show odd").failed(1, "cannot start no-such-program");
    let plain = |name: &str| call(&format!("mcp__odd__{name}"), json!({}));
    let [died, again, flooded, last] =
        with(odd(0, json!({}))).attempt(&ALLOWED, [plain("die"), look_up(), plain("flood"), look_up()]);
    died.fails("it broke");
    flooded.fails("over the limit of 16 MiB");
    assert!(!again.is_error && !last.is_error, "{again:?} {last:?}");
}

#[test]
fn a_server_that_never_answers_does_not_hold_up_a_turn() {
    assert!(with(odd(0, json!({ "HANG": "1" }))).ask("Hi").mentions("mcp__odd__*"));
}

#[test]
fn a_server_that_ignores_the_end_of_its_input_ends_with_all_its_processes() {
    for signal in [None, Some(libc::SIGHUP), Some(libc::SIGKILL)] {
        let world = with(odd(0, json!({ "PIPE": "pipe" })));
        let closed = world.fifo("pipe");
        let (last, release) = say("Done.").paced();
        let service = Service::claude([reply([look_up()]), last]);
        let running = Running::start(&mut world.command(&service, &["-p", "Go", ALLOWED[0], ALLOWED[1]]));
        service.request(1).results()[0].says("look.up");
        if let Some(signal) = signal {
            running.signal(signal);
        }
        drop(release);
        running.wait();
        closed.recv_timeout(PATIENCE).unwrap();
    }
}

#[test]
fn two_hundred_tools_add_little_to_the_prompt_and_are_found_on_demand() {
    let world = with(odd(200, json!({})));
    let [found] = world.attempt(&[], [call("UseTool", json!({ "name": "topic137x" }))]);
    assert!(found.says("mcp__odd__extra137").says("field137").text.len() < 500);
    assert!(world.ask("Hi").body.to_string().len() < World::new().ask("Hi").body.to_string().len() + 200);
}

#[test]
fn a_projects_servers_wait_for_trust_and_one_bad_entry_spoils_no_other() {
    let world = World::new();
    let mut server = odd(0, json!({ "A": "${UNSET:-fallback}" }));
    server["command"] = json!("${SHELL_OF_MINE:-sh}");
    server["args"] = json!(["-c", format!("echo $A > started; exec python3 {} 0", server["args"][0])]);
    let servers = json!({ "mcpServers": { "bad": { "args": "x" }, "needy": { "url": "${NO_SUCH_URL}" }, "odd": server, "off": { "disabled": true } }, "other": 1 });
    world.file(".mcp.json", format!("\u{feff}{servers:#}").replace('\n', "\r\n"));
    world.attempt(&ALLOWED, [look_up()])[0].fails("There is no tool");
    world.cli("mcp add --scope project more -- true").prints("/trust");
    assert!(!world.has("started"));
    world.cli("trust --yes").succeeded();
    world.attempt(&ALLOWED, [look_up()])[0].says("look.up");
    let listing = world.cli("mcp list").prints("connected, 3 tools");
    assert!(
        listing.stderr.contains("'bad' in .mcp.json:3 is skipped")
            && listing.stderr.contains("needs the variable NO_SUCH_URL"),
        "{listing:?}"
    );
    assert!(world.text("started") == "fallback\n" && world.text(".mcp.json").contains("\"other\": 1"));
}

#[test]
fn no_secret_from_the_command_line_reaches_the_file_and_the_server_gets_its_header() {
    let (seen, headers) = std::sync::mpsc::channel();
    let (address, _) =
        serve(None, move |incoming| (seen.send(incoming.headers["authorization"].clone()), Response::new(500, "")).1);
    let world = World::new();
    let url = format!("http://{address}/mcp");
    world.sh("git init -q");
    let add =
        |arguments: &[&str]| Running::start(&mut world.bare(&[&["mcp", "add"], arguments].concat())).wait().succeeded();
    add(&["remote", "--transport", "http", &url, "--header", "Authorization: Bearer hunter1"]);
    add(&[
        "pg",
        "--transport",
        "stdio",
        "--",
        "true",
        "--connection-string",
        "postgres://user:hunter2@localhost/db",
        "--api-key=hunter3",
        "--token",
        "hunter4",
        "--verbose",
        "plain",
    ]);
    let file = world.text(".mcp.json");
    assert!(
        !file.contains("hunter")
            && !world.stores("hunter")
            && file.contains("\"--api-key=${PG_ARG3}\"")
            && file.contains("\"plain\""),
        "{file}"
    );
    world.cli("mcp show remote").failed(1, "remote");
    assert_eq!(headers.recv().unwrap(), "Bearer hunter1");
}
