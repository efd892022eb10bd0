//! What MCP servers ask of us, in the current revision of the protocol and in the one before.

use crate::support::*;

fn with(name: &str, server: Value) -> World {
    let world = World::new();
    world.file("../.context/mcp.json", json!({ "mcpServers": { name: server } }).to_string());
    world
}

fn modern() -> World {
    with("trips", json!({ "command": "python3", "args": [in_repository("tests/peers/modern_server.py")] }))
}

fn book() -> Part {
    call("mcp__trips__book", json!({}))
}

#[test]
fn a_current_server_connects_and_its_instructions_arrive_once() {
    let world = modern();
    let service = Service::claude([reply([book()]), reply([bash("true"), book()]), say("Done.")]);
    world.run(&service, &["-p", "Go", "--allowedTools", "mcp__trips"]).succeeded();
    service.results()[0].says(r#""trip": {"action": "cancel"}"#).says(&format!("file://{}", world.project.display()));
    assert_eq!(service.latest().count("[Instructions from the MCP server trips]\nBook early."), 1);
    assert!(world.ask("Hi").mentions("Book early."));
}

#[test]
fn a_form_is_a_question_for_each_field() {
    let world = modern();
    let service = Service::claude([reply([book()]), say("Booked."), reply([book()]), say("Not booked.")]);
    let mut repl = world.repl(&service, &["Go", "--allowedTools", "mcp__trips"]);
    repl.wait_for("The MCP server trips asks: Where to?");
    repl.send("2").wait_for("Give a number, or write leave or decline");
    repl.send("0").wait_for("does not fit");
    repl.send("3").wait_idle("Booked.");
    service.results()[0].says(r#"{"action": "accept", "content": {"city": "Quito", "seats": 3}}"#);
    repl.send("Again").wait_for("Decline the whole request");
    repl.send("3").wait_idle("Not booked.");
    service.results()[1].says(r#""trip": {"action": "decline"}"#);
}

#[test]
fn the_reference_server_gets_roots_and_can_ask() {
    let world = with("all", json!({ "command": peer("node_modules/.bin/mcp-server-everything") }));
    let tool = |name: &str| call(&format!("mcp__all__{name}"), json!({}));
    let [_, roots, asked] = world.attempt(
        &["--allowedTools", "mcp__all"],
        [
            call("mcp__all__echo", json!({ "message": "hi" })),
            tool("get-roots-list"),
            tool("trigger-elicitation-request"),
        ],
    );
    roots.says(&format!("file://{}", world.project.display()));
    asked.says("cancel");
}
