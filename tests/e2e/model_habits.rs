//! Calls as models really make them: loosely spelt, for tools of other agents, or round and round.

use crate::support::*;

#[test]
fn a_call_is_taken_for_what_it_plainly_means() {
    let world = World::new();
    world.file("a.txt", (1..=60).map(|number| format!("line {number}\n")).collect::<String>()).file("b.txt", "x x");
    let [page, edited, found, ran, through_gateway] = world.calls([
        call("read", json!({ "filePath": "a.txt", "offset": "50", "limit": 1.0 })),
        call("EDIT", json!({ "path": "b.txt", "old_str": "x", "newString": "y", "replace_all": "true" })),
        call("Grep", json!({ "query": "line 1", "head_limit": "2", "glob": null, "output_mode": "Content" })),
        call("bash", json!({ "cmd": "echo hi", "timeout": "5000" })),
        call(
            "use_tool",
            json!({ "name": "JQ", "arguments": { "filter": ".a", "input": r#"{"a":"b"}"#, "raw": "true" } }),
        ),
    ]);
    page.says("50\tline 50\n[lines 50-50");
    edited.says("in 2 places");
    found.says("a.txt:10:line 10\n[");
    assert_eq!([ran.text, through_gateway.text.trim().into(), world.text("b.txt")], ["hi", "b", "y y"]);
}

#[test]
fn an_argument_that_we_lack_is_never_dropped_in_silence() {
    let world = World::new();
    world.file("a.txt", "One\n").file("b.md", "one\n");
    let [found, page, elsewhere, explained] = world.calls([
        call("Grep", json!({ "pattern": "one", "case_insensitive": true, "include": "*.txt", "-n": true })),
        call("Read", json!({ "file_path": "a.txt", "view_range": [5, 9] })),
        call("Bash", json!({ "command": "touch made", "workdir": "sub" })),
        call("Bash", json!({ "command": "echo hi", "explanation": "Greets.", "workdir": null })),
    ]);
    assert_eq!([found.text.trim(), &explained.text], ["a.txt:1:One", "hi"]);
    page.says("Read has no such argument: view_range");
    elsewhere.fails("there is no workdir");
    assert!(!world.has("made"));
}

#[test]
fn rules_and_hooks_judge_the_call_that_was_meant() {
    let world = World::new();
    let guard = r#"grep -q '"file_path": *"[^"]*locked' && { echo locked >&2; exit 2; }; true"#;
    world.settings(json!({ "hooks": { "PreToolUse": [{ "matcher": "Write", "hooks": [{ "type": "command", "command": guard }] }] } }));
    let [hooked, denied] = world.attempt(
        &["--disallowedTools", "Bash(touch:*)"],
        [call("write", json!({ "filePath": "locked", "contents": "x" })), call("BASH", json!({ "cmd": "touch made" }))],
    );
    hooked.fails("A hook refused this call: locked");
    denied.fails("rules forbid");
    assert!(!world.has("locked") && !world.has("made"));
}

#[test]
fn an_unknown_tool_points_to_the_right_one() {
    let [file, shell] = World::new().calls([call("read_file", json!({})), call("run_shell_command", json!({}))]);
    file.fails("Did you mean Read? It takes").fails("file_path");
    shell.fails("Did you mean Bash?");
}

#[test]
fn a_model_that_goes_in_circles_is_warned_and_then_stopped() {
    let circles: [fn() -> Vec<Part>; 3] = [
        || vec![edit("a.txt", "absent", "new"), read("a.txt")],
        || vec![bash("git status")],
        || {
            vec![
                edit("a.txt", "old", "new"),
                bash("cat a.txt"),
                edit("a.txt", "new", "old"),
                bash("cat a.txt"),
                bash("ls"),
            ]
        },
    ];
    for circle in circles {
        let world = World::new();
        world.file("a.txt", "old").sh("git init -q");
        let service = Service::claude((0..9).flat_map(|_| circle()).map(|part| reply([part])));
        world.task(&service, &[]).failed(1, "kept repeating");
        assert!(service.requests().len() <= circle().len() * 5);
        assert!(service.requests().last().unwrap().mentions("with nothing new in between"));
    }
}

#[test]
fn honest_polling_goes_on() {
    let waiting = (0..12).map(|_| bash("sleep 0.01; test -f ready"));
    let counting = (0..12).map(|_| bash("echo >> ticks; wc -l < ticks; false"));
    let service = Service::claude(waiting.chain(counting).map(|part| reply([part])).chain([say("Done.")]));
    World::new().task(&service, &[]).succeeded();
    assert!(!service.requests().last().unwrap().mentions("nothing new"));
}

#[test]
fn an_edit_that_breaks_the_syntax_says_so() {
    let world = World::new();
    world
        .file("a.py", "def total(prices):\n    return sum(prices)\n")
        .file("package.json", "{\n  \"name\": \"a\"\n}\n");
    let [broken, still_broken, mended, json, created] = world.calls([
        edit("a.py", "(prices):", "(prices:"),
        edit("a.py", "sum", "max"),
        edit("a.py", "(prices:", "(prices):"),
        edit("package.json", "\"a\"", "\"a\","),
        write("b.rs", "fn main() {\n    let a = 1\n}\n"),
    ]);
    broken.says("syntax error, at or near line 1").says("def total(prices:");
    still_broken.lacks("syntax");
    mended.lacks("syntax");
    json.says("syntax error, at or near line 3");
    created.says("line 2 (`;` is missing): let a = 1");
}
