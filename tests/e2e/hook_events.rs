//! The hooks around questions, failures, subagents and the end of a session.

use crate::support::*;

fn with_hook(event: &str, matcher: &str, command: &str) -> World {
    let world = World::new();
    world.settings(
        json!({ "hooks": { event: [{ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }] } }),
    );
    world
}

fn answering(fields: Value) -> String {
    format!("cat > ~/seen; echo '{}'", json!({ "hookSpecificOutput": fields }))
}

fn seen(world: &World) -> Value {
    serde_json::from_str(&world.text("../seen")).unwrap()
}

#[test]
fn a_hook_answers_a_question_but_opens_no_secret() {
    let decide = |decision: Value| with_hook("PermissionRequest", "", &answering(json!({ "decision": decision })));
    let asking = ["--permission-mode", "ask"];
    let world = decide(json!({ "behavior": "allow" }));
    world.file(".env", "TOKEN=hush-hush-12345678\n");
    let [secret, touched, listed] = world.attempt(&asking, [read(".env"), bash("touch a"), bash("ls")]);
    assert!(secret.is_error && !touched.is_error && !listed.is_error);
    assert_eq!(seen(&world)["tool_input"]["command"], "touch a", "only a question runs it");
    decide(json!({ "behavior": "deny", "message": "not-today" })).attempt(&asking, [bash("touch a")])[0]
        .fails("not-today");
    let rewriting = decide(json!({ "behavior": "allow", "updatedInput": { "command": "true" } }));
    rewriting.attempt(&asking, [bash("touch a")])[0].fails("nobody can be asked");
}

#[test]
fn a_failure_has_its_hook_and_a_refusal_has_none() {
    let world = with_hook("PostToolUseFailure", "Bash", &answering(json!({ "additionalContext": "try-again" })));
    let [failed, passed, denied] =
        world.attempt(&["--disallowedTools", "Bash(rm:*)"], [bash("echo boom; false"), bash("true"), bash("rm a")]);
    failed.fails("try-again");
    passed.lacks("try-again");
    denied.lacks("try-again");
    assert!(seen(&world)["error"].as_str().unwrap().contains("boom"));
}

#[test]
fn a_subagent_starts_with_its_hooks_words() {
    let world = with_hook("SubagentStart", "Explore", &answering(json!({ "additionalContext": "look-closely" })));
    let delegate = |kind: &str| reply([call("Agent", json!({ "prompt": "Go", "subagent_type": kind }))]);
    let service =
        Service::claude([delegate("Explore"), say("One."), delegate("general-purpose"), say("Two."), say("Done.")]);
    world.task(&service, &[]).succeeded();
    assert_eq!([1, 2, 3].map(|index| service.request(index).mentions("look-closely")), [true, false, false]);
    assert_eq!(seen(&world)["agent_type"], "Explore");
}

#[test]
fn the_end_of_a_session_is_told_with_its_reason() {
    let world = with_hook("SessionEnd", "", r#"grep -o '"reason":"[a-z_]*' | cut -c11- >> ~/reasons"#);
    let service = Service::claude([say("One.")]);
    world.task(&service, &[]).succeeded();
    let mut repl = world.repl(&service, &[]);
    repl.send("/clear").wait_for("New conversation");
    assert_eq!(repl.send("/exit").exit_status(), 0);
    assert_eq!(world.text("../reasons"), "other\nclear\nprompt_input_exit\n");
}

#[test]
fn a_question_that_stays_open_is_a_notification() {
    let world = with_hook("Notification", "permission_prompt", "cat > told");
    let told = world.fifo("told");
    let service = Service::claude([reply([bash("touch a")])]);
    let _repl = world.repl(&service, &["Go", "--permission-mode", "ask"]);
    assert!(told.recv_timeout(PATIENCE).unwrap().contains("needs your permission to use Bash"));
}
