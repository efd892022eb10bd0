//! `context acp`, with our own checking editor and with two independent clients.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

fn editor(world: &World, service: &Service) -> Editor {
    Editor::start(&mut world.command(service, &["acp"]), json!({}))
}

fn cancel(session: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": session } })
}

fn ask(question: &str) -> Step {
    let options = json!([{ "label": "SQLite" }, { "label": "Postgres" }]);
    reply([call("AskUserQuestion", json!({ "questions": [{ "question": question, "options": options }] }))])
}

#[test]
fn a_turn_streams_its_calls_diffs_and_plan_and_asks_for_consent() {
    let todos = json!({ "todos": [{ "content": "Fix it", "status": "in_progress" }] });
    let service = Service::claude([
        reply([
            thinking("Hm."),
            text("Let me look."),
            call("TodoWrite", todos),
            read("a.txt"),
            edit("a.txt", "two", "2"),
        ]),
        reply([outside("touch allowed").with_id("first")]),
        reply([outside("touch refused"), bash("touch ../escaped")]),
        say("All done."),
    ]);
    let world = World::new();
    world.file("a.txt", "one\ntwo\n");
    let mut editor = editor(&world, &service);
    let session = editor.open(&world.project);
    let question = editor.prompt(&session, "Go").next_message();
    assert_eq!(question["params"]["toolCall"]["toolCallId"], "first");
    let question = editor.choose(&question, "allow_once").next_message();
    assert!(question["params"]["toolCall"].to_string().contains("touch refused"));
    editor.choose(&question, "reject_once").ends_with("end_turn");

    assert!(world.has("allowed") && !world.has("refused"));
    assert_eq!(editor.text_of("agent_message_chunk"), "Let me look.All done.");
    assert_eq!(editor.text_of("agent_thought_chunk"), "Hm.");
    assert_eq!(editor.updates_of("plan")[0]["entries"][0]["status"], "in_progress");
    let path = world.project.join("a.txt");
    let announced = editor.updates_of("tool_call");
    assert_eq!((&announced[1]["kind"], &announced[1]["locations"]), (&json!("read"), &json!([{ "path": path }])));
    let changes = editor.updates_of("tool_call_update");
    let diff = json!([{ "type": "diff", "path": path, "oldText": "one\ntwo\n", "newText": "one\n2\n" }]);
    assert!(changes.iter().any(|change| change["content"] == diff), "{changes:#?}");
    let ended = changes.iter().filter(|change| change["status"] == "completed" || change["status"] == "failed");
    assert_eq!(ended.count(), announced.len());
    assert!(editor.updates_of("usage_update").last().unwrap()["used"].as_u64() > Some(0));

    editor.prompt(&session, "/undo").ends_with("end_turn");
    assert_eq!(world.text("a.txt"), "one\ntwo\n");
}

#[test]
fn a_cancel_ends_a_stream_or_a_question_and_the_conversation_goes_on() {
    let (held, _pace) = say("Never finished.").paced();
    let service =
        Service::claude([held, reply([outside("touch ran")]), say("Still here."), say("Cut").stopping("max_tokens")]);
    let world = World::new();
    let mut editor = editor(&world, &service);
    let session = editor.open(&world.project);
    editor.prompt(&session, "One");
    service.request(0);
    editor.write(cancel(&session));
    let question = editor.ends_with("cancelled").prompt(&session, "Two").next_message();
    editor.write(cancel(&session));
    editor.ends_with("cancelled").choose(&question, "allow_once");
    editor.prompt(&session, "Three").ends_with("end_turn").prompt(&session, "Four").ends_with("max_tokens");
    assert!(!world.has("ran") && editor.text_of("agent_message_chunk").contains("Still here."));
}

#[test]
fn the_models_question_is_a_form_or_else_a_choice() {
    let service = Service::claude([ask("Which?"), say("Fine."), ask("Which now?"), say("Fine.")]);
    let world = World::new();
    let mut plain = editor(&world, &service);
    let session = plain.open(&world.project);
    let question = plain.prompt(&session, "Go").next_message();
    plain.choose(&question, "Postgres").ends_with("end_turn");
    service.results()[0].says("Postgres");

    let mut with_forms =
        Editor::start(&mut world.command(&service, &["acp"]), json!({ "elicitation": { "form": {} } }));
    let session = with_forms.open(&world.project);
    let form = with_forms.prompt(&session, "Go").next_message();
    assert_eq!(form["method"], "elicitation/create");
    with_forms.respond(&form, json!({ "action": "accept", "content": { "answer": "DuckDB" } })).ends_with("end_turn");
    service.results()[0].says("DuckDB");
}

#[test]
fn one_process_serves_two_folders_each_with_its_own_mode_model_and_servers() {
    let service = Service::claude([
        reply([write("made", ""), call("mcp__all__echo", json!({ "message": "hi" }))]),
        say("First."),
        reply([write("made", "")]),
        say("Second."),
    ]);
    let world = World::new();
    world.file("../other/README", "").settings(json!({ "permissions": { "allow": ["mcp__all"] } }));
    let other = world.home.join("other");
    let mut editor = editor(&world, &service);
    let server =
        json!({ "name": "all", "command": peer("node_modules/.bin/mcp-server-everything"), "args": [], "env": [] });
    let opened = editor.call("session/new", json!({ "cwd": other, "mcpServers": [server] }));
    assert_eq!(opened["modes"]["availableModes"].as_array().unwrap().len(), 3);
    let planning = editor.open(&world.project);
    editor.call("session/set_mode", json!({ "sessionId": planning, "modeId": "plan" }));
    let widened =
        editor.request("session/set_mode", json!({ "sessionId": planning, "modeId": "bypass" })).next_message();
    assert_eq!(widened["error"]["code"], -32602);
    let choice = json!({ "sessionId": planning, "configId": "model", "value": "claude-haiku-4-5" });
    assert_eq!(
        editor.call("session/set_config_option", choice)["configOptions"][1]["currentValue"],
        "claude-haiku-4-5"
    );

    editor.prompt(&opened["sessionId"], "Go").ends_with("end_turn");
    service.results()[1].says("Echo: hi");
    editor.prompt(&planning, "Go").ends_with("end_turn");
    assert!(other.join("made").exists() && !world.has("made"));
    assert!(
        service.request(2).body["model"] == "claude-haiku-4-5"
            && service.request(0).body["model"] != "claude-haiku-4-5"
    );
    let commands = editor.updates_of("available_commands_update")[0].to_string();
    assert!(commands.contains("\"orchestrate\"") && !commands.contains("\"exit\""));
}

#[test]
fn pictures_links_and_unsaved_text_reach_the_model_with_secrets_masked() {
    let service = Service::claude([say("Seen.")]);
    let world = World::new();
    world.file("with space.txt", "linked text").file(".env", "API_TOKEN=k3y-9f8e7d6c5b");
    let mut editor = editor(&world, &service);
    let session = editor.open(&world.project);
    let link = url::Url::from_file_path(world.project.join("with space.txt")).unwrap();
    let prompt = json!([
        { "type": "text", "text": "Compare" },
        { "type": "resource_link", "name": "with space.txt", "uri": link.as_str() },
        { "type": "resource", "resource": { "uri": "file:///unsaved.rs", "text": "unsaved text k3y-9f8e7d6c5b" } },
        { "type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(small_picture()) },
    ]);
    editor.request("session/prompt", json!({ "sessionId": session, "prompt": prompt })).ends_with("end_turn");
    let request = service.request(0);
    assert!(["linked text", "unsaved text", "image/png"].iter().all(|words| request.mentions(words)));
    assert!(!request.mentions("k3y-9f8e7d6c5b"));
}

#[test]
fn a_conversation_is_listed_and_loaded_as_it_stands_after_an_undo() {
    let service = Service::claude([reply([write("a", "a\n")]), say("Kept."), say("Taken back."), say("Onwards.")]);
    let world = World::new();
    let mut first = editor(&world, &service);
    let session = first.open(&world.project);
    for prompt in ["First prompt", "Second prompt", "/undo"] {
        first.prompt(&session, prompt).ends_with("end_turn");
    }
    drop(first);

    let mut second = editor(&world, &service);
    for filter in [json!({}), json!({ "cwd": world.project })] {
        assert_eq!(second.call("session/list", filter)["sessions"][0]["title"], "First prompt");
    }
    second.call("session/load", json!({ "sessionId": session, "cwd": world.project, "mcpServers": [] }));
    assert_eq!(
        [second.text_of("user_message_chunk"), second.text_of("agent_message_chunk")],
        ["First prompt", "Kept."]
    );
    assert_eq!(second.updates_of("tool_call_update")[0]["content"][0]["newText"], "a\n");
    second.prompt(&session, "exit").ends_with("end_turn");
    second.prompt(&session, "Third prompt").ends_with("end_turn");
    assert!(service.latest().mentions("Kept.") && !service.latest().mentions("Second prompt"));
    second.call("session/close", json!({ "sessionId": session }));
    world.run(&service, &["--continue"]).succeeded();
}

#[test]
fn a_bad_message_gets_an_error_and_the_next_one_is_served() {
    let world = World::new();
    let mut editor = Editor::start(&mut world.bare(&["acp"]), json!({}));
    editor.write("{not json");
    assert_eq!(editor.next_message()["error"]["code"], -32700);
    for (method, params, code) in [
        ("session/unheard_of", json!({}), -32601),
        ("session/new", json!({ "cwd": 7 }), -32602),
        ("session/new", json!({ "cwd": "relative", "mcpServers": [] }), -32602),
        ("session/new", json!({ "cwd": world.project, "mcpServers": [] }), -32000),
        ("session/prompt", json!({ "sessionId": "none", "prompt": [{ "type": "text", "text": "Hi" }] }), -32002),
        ("session/prompt", json!({ "sessionId": "none", "prompt": [] }), -32602),
    ] {
        assert_eq!(editor.request(method, params).next_message()["error"]["code"], code, "{method}");
    }
}

/// An edit, a call that needs consent, and then an answer that never ends.
fn turn_to_cancel() -> (World, Service, impl Sized) {
    let (held, pace) = say("Never finished.").paced();
    let service =
        Service::claude([reply([read("a.txt"), edit("a.txt", "old", "new")]), reply([outside("touch allowed")]), held]);
    let world = World::new();
    world.file("a.txt", "old\n");
    (world, service, pace)
}

/// A program with the environment that `context` would get.
fn beside(world: &World, service: &Service, program: &str) -> std::process::Command {
    let mut command = with_program(&world.command(service, &[]), peer(program), &[]);
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_context")).parent().unwrap();
    command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    command
}

const PYTHON_CLIENT: &str = r#"
import asyncio, os, signal, acp
class Editor:
    async def session_update(self, session_id, update, **_):
        print(update.model_dump_json())
    async def request_permission(self, options, **_):
        return acp.RequestPermissionResponse(outcome={"outcome": "selected", "optionId": options[0].option_id})
async def main():
    async with acp.spawn_agent_process(Editor(), "context", "acp", env=os.environ) as (agent, _):
        await agent.initialize(protocol_version=1)
        session = (await agent.new_session(cwd=os.getcwd(), mcp_servers=[])).session_id
        cancel = lambda: asyncio.ensure_future(agent.cancel(session_id=session))
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, cancel)
        print((await agent.prompt(session_id=session, prompt=[{"type": "text", "text": "Go"}])).model_dump_json())
asyncio.run(main())
"#;

#[test]
fn the_python_sdk_and_acpx_each_drive_an_edit_a_question_and_a_cancel() {
    let acpx = ["--agent", "context acp", "--approve-all", "--format", "json", "exec", "Go"];
    for (program, arguments) in [("python/bin/python", &["-c", PYTHON_CLIENT][..]), ("node_modules/.bin/acpx", &acpx)] {
        let (world, service, _pace) = turn_to_cancel();
        let client = Running::start(beside(&world, &service, program).args(arguments));
        service.request(2);
        client.signal(libc::SIGINT);
        let finished = client.wait();
        assert!(finished.stdout.contains("\"diff\"") && finished.stdout.contains("\"cancelled\""), "{finished:#?}");
        assert!(world.text("a.txt") == "new\n" && world.has("allowed"));
    }
}

#[test]
fn the_manuals_python_client_works() {
    let page = include_str!("../../docs/editors.md");
    let program = page.split_once("```python\n").unwrap().1.split_once("```").unwrap().0;
    let service = Service::claude([reply([outside("touch ran")]), say("It is a shop.")]);
    let world = World::new();
    Running::start(beside(&world, &service, "python/bin/python").args(["-c", program])).wait().prints("It is a shop.");
    assert!(!world.has("ran"));
}
