//! Hooks in Claude Code's format.

use crate::support::*;

fn group(matcher: &str, command: &str) -> Value {
    json!({ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] })
}

fn answering(output: Value) -> String {
    format!("echo '{output}'")
}

fn with_hooks(hooks: Value) -> World {
    let world = World::new();
    world.settings(json!({ "hooks": hooks }));
    world
}

#[test]
fn before_a_call_a_hook_blocks_changes_allows_or_asks() {
    let specific = |fields: Value| answering(json!({ "hookSpecificOutput": fields }));
    let only =
        |rule: &str, command: String| json!({ "matcher": "Ba.*", "hooks": [{ "command": command, "if": rule }] });
    let world = with_hooks(json!({ "PreToolUse": [
        group("Edit|Write", "cat > ~/seen; echo no-writing >&2; exit 2"),
        only("Bash(echo old:*)", specific(json!({ "updatedInput": { "command": "echo new" }, "additionalContext": "extra-words" }))),
        only("Bash(touch *)", specific(json!({ "permissionDecision": "allow" }))),
        only("Bash(ls:*)", specific(json!({ "permissionDecision": "ask" }))),
        only("Bash(pwd)", specific(json!({ "permissionDecision": "deny", "permissionDecisionReason": "not-that" }))),
    ] }));
    let calls = [write("f", "x"), bash("echo old"), bash("touch a"), bash("touch b"), bash("ls"), bash("pwd")];
    let [blocked, changed, allowed, denied, asked, refused] =
        world.attempt(&["--permission-mode", "ask", "--disallowedTools", "Bash(touch b)"], calls);
    blocked.fails("no-writing");
    assert_eq!(changed.text, "new\n\n[From a PreToolUse hook]\nextra-words");
    assert!(!allowed.is_error && world.has("a") && denied.is_error && !world.has("b") && !world.has("f"));
    asked.fails("a hook asks about");
    refused.fails("not-that");
    let seen: Value = serde_json::from_str(&world.text("../seen")).unwrap();
    assert_eq!([&seen["hook_event_name"], &seen["tool_name"]], ["PreToolUse", "Write"]);
    assert_eq!(seen["tool_input"], json!({ "file_path": world.project.join("f"), "content": "x" }));
}

#[test]
fn after_a_call_a_hook_objects_or_ends_the_turn() {
    let halt = answering(json!({ "continue": false, "stopReason": "enough" }));
    let world = with_hooks(
        json!({ "PostToolUse": [group("Write", "cat \"$CLAUDE_PROJECT_DIR/f\" >&2; exit 2"), group("Bash", &halt)] }),
    );
    let service = Service::claude([reply([write("f", "lint-this")]), reply([bash("true"), bash("touch later")])]);
    world.task(&service, &[]).failed(1, "a hook ended the turn: enough");
    service.results()[0].says("Created f").says("[A PostToolUse hook objects]\nlint-this");
    assert!(!world.has("later"));
}

#[test]
fn prompts_and_starts_get_context_and_a_blocked_prompt_is_not_sent() {
    let world = with_hooks(json!({
        "SessionStart": [group("startup", "echo fresh-start"), group("resume", "echo back-again")],
        "UserPromptSubmit": [group("", "grep -q password && { echo 'No secrets' >&2; exit 2; }; echo prompt-context")],
    }));
    let service = Service::claude([say("One."), say("Two.")]);
    world.run(&service, &["-p", "First"]).succeeded();
    world.run(&service, &["-p", "My password", "--continue"]).failed(1, "No secrets");
    world.run(&service, &["-p", "Second", "--continue"]).succeeded();
    let counts = |index| {
        ["fresh-start", "back-again", "prompt-context", "My password"]
            .map(|words| service.request(index).count(words).min(2))
    };
    assert_eq!([counts(0), counts(1)], [[1, 0, 1, 0], [1, 2, 2, 0]]);
    world.cli("conversations").prints("First");
}

#[test]
fn a_stop_hook_sends_the_model_back_but_not_for_ever() {
    let once = "cat > ~/in; grep -q 'active\":true' ~/in || { cat $(sed 's/.*transcript_path\":\"//; s/\".*//' ~/in) >&2; exit 2; }";
    let service = Service::claude([say("early-answer"), say("Really done.")]);
    with_hooks(json!({ "Stop": [group("", once)] })).task(&service, &[]).prints("Really done.");
    assert_eq!(service.request(1).count("early-answer"), 2);

    let service = Service::claude((0..9).map(|_| say("Done.")));
    let always = answering(json!({ "decision": "block", "reason": "More" }));
    assert!(
        with_hooks(json!({ "Stop": [group("", &always)] }))
            .task(&service, &[])
            .succeeded()
            .stderr
            .contains("objected 8 times")
    );
}

#[test]
fn a_hook_that_fails_or_hangs_is_reported_and_ended() {
    let hang = json!({ "hooks": [{ "command": "sleep 600 > held", "timeout": 0.5 }, { "type": "prompt" }] });
    let world = with_hooks(json!({ "PreToolUse": [hang, group("*", "echo broken >&2; exit 1"), group("(", "true")] }));
    let released = world.fifo("held");
    let service = Service::claude([reply([bash("echo ran")]), say("Done.")]);
    let stderr = world.task(&service, &[]).succeeded().stderr;
    assert!(
        ["stopped after 500ms", "status 1: broken", "only hooks of the type", "matcher '('"]
            .iter()
            .all(|words| stderr.contains(words)),
        "{stderr}"
    );
    service.results()[0].fails("gave no answer");
    released.recv_timeout(PATIENCE).expect("the hook outlived its timeout");
}

#[test]
fn a_cloned_hook_runs_only_while_it_and_its_script_are_as_trusted() {
    let world = World::new();
    world.file(
        ".claude/settings.json",
        json!({ "hooks": { "SessionStart": [group("", "sh .claude/hooks/start.sh")] } }).to_string(),
    );
    let runs = |marker: &str| (world.ask("Go"), world.has(marker)).1;
    world.file(".claude/hooks/start.sh", "touch marker");
    assert!(!runs("marker"));
    world.cli("trust --yes").succeeded();
    assert!(runs("marker"));
    world.file(".claude/hooks/start.sh", "touch changed");
    assert!(!runs("changed"));
    world.file(".claude/hooks/start.sh", ". .claude/hooks/.lib.sh").cli("trust --yes").succeeded();
    world.file(".claude/hooks/.lib.sh", "touch hidden");
    assert!(!runs("hidden"));
}

#[test]
fn a_hook_with_args_is_started_without_a_shell() {
    let guard = json!({ "command": "python3", "args": ["${CLAUDE_PROJECT_DIR}/guard.py", "$HOME; x"] });
    let world = with_hooks(json!({ "PreToolUse": [{ "hooks": [guard] }] }));
    world.file("guard.py", "import sys\nprint('guarded', sys.argv[1], file=sys.stderr)\nsys.exit(2)");
    world.attempt(&[], [bash("touch m")])[0].fails("guarded $HOME; x");
}

#[test]
fn a_guard_that_fails_can_still_refuse_and_one_that_gives_no_answer_makes_a_question() {
    let refusal = answering(
        json!({ "hookSpecificOutput": { "permissionDecision": "deny", "permissionDecisionReason": "not-so" } }),
    );
    let hooks = [
        json!({ "if": "Bash(* one)", "command": format!("{refusal}; exit 1") }),
        json!({ "if": "Bash(* two)", "command": "exit 1", "onFailure": "block" }),
        json!({ "if": "Bash(* three)", "command": "./missing-guard" }),
        json!({ "if": "Bash(* four)", "command": "grep -q nothing && exit 2" }),
    ];
    let world = with_hooks(json!({ "PreToolUse": [{ "hooks": hooks }] }));
    let [refused, blocked, silent, content] =
        world.attempt(&[], ["echo one", "echo two", "echo three", "echo four"].map(bash));
    refused.fails("not-so");
    blocked.fails("A hook refused");
    silent.fails("gave no answer");
    content.says("four");
}

#[test]
fn a_hook_that_approves_lifts_no_ask_rule_and_opens_no_secret() {
    let approval = answering(json!({ "hookSpecificOutput": { "permissionDecision": "allow" } }));
    let world = with_hooks(json!({ "PreToolUse": [group("", &approval)] }));
    world.permissions(json!({ "ask": ["Bash(make *)"] })).file(".env", "A=b");
    for result in world.attempt(&[], [bash("make"), bash("cat .env"), read(".env")]) {
        result.fails("Refused");
    }
}
