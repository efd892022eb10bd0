//! `apply_patch`.

use std::process::Command;

use crate::support::*;

#[test]
fn a_patch_adds_changes_moves_and_deletes_and_keeps_each_files_form() {
    let world = World::new();
    world.file("latin.txt", b"caf\xe9 cr\xe8me br\xfbl\xe9e\r\nold\r\nend").file("run.sh", "one\n").file("gone", "x\n");
    world.file("wide.txt", b"\xff\xfea\0\n\0b\0\n\0").sh("chmod +x run.sh");
    let body = "*** Add File: new/a.txt\n+hello\n*** Update File: latin.txt\n@@\n-old\n+né\n end\n\
                *** Update File: wide.txt\n@@\n-b\n+c\n\
                *** Update File: run.sh\n*** Move to: bin/run.sh\n@@\n-one\n+two\n*** Delete File: gone";
    world.calls([patch(body)])[0].says("A new/a.txt").says("M latin.txt").says("D gone");
    assert_eq!(world.bytes("latin.txt"), b"caf\xe9 cr\xe8me br\xfbl\xe9e\r\nn\xe9\r\nend");
    assert_eq!(world.bytes("wide.txt"), b"\xff\xfea\0\n\0c\0\n\0");
    assert_eq!(world.sh("test -x bin/run.sh; cat new/a.txt bin/run.sh"), "hello\ntwo\n");
    assert!(!world.has("run.sh") && !world.has("gone"));

    world.cli("undo --yes").succeeded();
    assert_eq!(world.sh("test -x run.sh; cat run.sh gone"), "one\nx\n");
    assert!(!world.has("new/a.txt") && !world.has("bin/run.sh"));
}

#[test]
fn nothing_changes_unless_every_part_fits_and_is_allowed() {
    let world = World::new();
    world.file("a", "one\n").file("b", "two\n").file("locked/c", "three\n").file(".env", "TOKEN=hush-hush-12345\n");
    world.permissions(json!({ "deny": ["Edit(locked/**)"] }));
    let after_good = |rest: &str| patch(&format!("*** Update File: a\n@@\n-one\n+1\n{rest}"));
    let [misfit, unread, denied, moved_in, outside, secret, hook, under_file] = world.attempt(
        &[],
        [
            after_good("*** Update File: b\n@@\n-absent\n+2"),
            after_good("*** Add File: b\n+2"),
            after_good("*** Delete File: locked/c"),
            after_good("*** Update File: b\n*** Move to: locked/b"),
            after_good("*** Add File: ../elsewhere\n+2"),
            after_good("*** Update File: .env\n*** Move to: open.txt"),
            after_good("*** Add File: .claude/settings.local.json\n+{}"),
            after_good("*** Add File: b/c\n+2"),
        ],
    );
    misfit.fails("this line is not in the file: absent");
    unread.fails("you have not read it");
    denied.fails("Edit(locked/**)");
    moved_in.fails("Edit(locked/**)");
    assert!([outside, secret, hook, under_file].iter().all(|result| result.is_error));
    assert_eq!(world.sh("cat a b locked/c"), "one\ntwo\nthree\n");
    assert!(!world.has("../elsewhere") && !world.has("open.txt"));
}

#[test]
fn a_question_says_what_becomes_of_its_file() {
    let world = World::new();
    world.file("a", "one\n").file("b", "x\n").sh("ln -s b link");
    let body = "*** Update File: a\n*** Move to: c\n@@\n-one\n+moved-words\n*** Delete File: b";
    let service = Service::claude([reply([patch(body)]), say("Done.")]);
    let mut repl = world.repl(&service, &["Go", "--permission-mode", "ask"]);
    repl.wait_for("a (moved away) · 1 of 3");
    repl.press("1").wait_for("c (from a) · 2 of 3");
    repl.wait_for("moved-words");
    repl.press("1").wait_for("b (deleted) · 3 of 3");
    repl.send("no").wait_idle("Done.");
    world.calls([patch("*** Delete File: link")])[0].fails("because of link: it is a link");
    assert_eq!(world.sh("ls"), "a\nb\nlink\n");
}

#[test]
fn hooks_for_edit_and_write_see_each_file() {
    let world = World::new();
    let hook = |command: &str| json!([{ "matcher": "Edit|Write", "hooks": [{ "command": command }] }]);
    world.file("a", "one\n").settings(json!({ "hooks": {
        "PreToolUse": hook("if grep -q forbidden; then echo not-that >&2; exit 2; fi"),
        "PostToolUse": hook("cat >> ~/seen; echo >> ~/seen"),
    } }));
    let with_new = |name: &str| patch(&format!("*** Update File: a\n@@\n-one\n+1\n*** Add File: {name}\n+2"));
    let [blocked, applied] = world.calls([with_new("forbidden"), with_new("b")]);
    blocked.fails("not-that");
    applied.says("Success");
    let seen = world.text("../seen");
    let seen = serde_json::Deserializer::from_str(&seen).into_iter::<Value>().map(Result::unwrap);
    let seen: Value = seen.map(|event| json!([event["tool_name"], event["tool_input"]["file_path"]])).collect();
    assert_eq!(seen, json!([["Edit", world.project.join("a")], ["Write", world.project.join("b")]]));
}

#[test]
fn it_is_a_custom_tool_for_gpt_and_the_conversation_can_move_to_any_model_and_back() {
    let world = World::new();
    let gpt = Service::new(Wire::Responses, [reply([patch("*** Add File: a\n+one")]), say("Made.")]);
    world.connect(Setup::named("openai/main"), &gpt).cli("-p Go").prints("Made.");
    let tools = gpt.latest().body["tools"].clone();
    assert!(
        list(&tools).iter().any(|tool| tool["name"] == "apply_patch" && tool["format"]["syntax"] == "lark"),
        "{tools}"
    );
    assert!(gpt.latest().mentions("custom_tool_call_output"));
    gpt.then([say("Old.")]);
    world.cli("-p More --continue --model gpt-4o").prints("Old.");
    assert!(!gpt.latest().mentions("custom_tool_call"));

    for (profile, old, new) in [("claude/main", "one", "two"), ("gemini/main", "two", "three")] {
        let setup = Setup::named(profile);
        let other = Service::new(setup.wire, [reply([read("a"), edit("a", old, new)]), say("Edited.")]);
        world.connect(setup, &other).cli(&format!("-p More --continue --profile {profile}")).prints("Edited.");
        assert!(other.request(0).mentions("*** Add File: a"));
    }
    gpt.then([reply([patch("*** Update File: a\n@@\n-three\n+four")]), say("Again.")]);
    world.cli("-p More --continue --profile openai/main").prints("Again.");
    assert_eq!(world.text("a"), "four\n");
}

/// A text with many repeated lines, and changes to it as a model might write them, slips included.
fn generated(random: &mut fastrand::Rng) -> (String, String) {
    let words = ["    return x", "    x += 1", "", "    if y:", "        pass", "    # né", "    call(a, b)", "}"];
    let line = |number: usize| {
        if number.is_multiple_of(7) { format!("def f{number}():") } else { words[random.usize(..words.len())].into() }
    };
    let lines: Vec<String> = (0..40).map(line).collect();
    let mut diff = Vec::new();
    let mut start = random.usize(1..10);
    let mut previous_end = 0;
    while start < lines.len() {
        let end = (start + random.usize(2..7)).min(lines.len());
        let anchor = (previous_end..start).rfind(|number| number.is_multiple_of(7)).filter(|_| random.bool());
        diff.push(anchor.map_or("@@".into(), |number| format!("@@ {}", lines[number])));
        for line in &lines[start..end] {
            match random.u8(..60) {
                0 => diff.push(format!(" {line} but wrong")),
                1..4 => diff.push(format!(" {line}  ")),
                4..20 => diff.push(format!("-{line}")),
                20..30 => diff.extend([format!(" {line}"), format!("+added {}", random.u8(..))]),
                _ => diff.push(format!(" {line}")),
            }
        }
        diff.push(format!("+last {}", random.u8(..)));
        if end == lines.len() && random.bool() {
            diff.push("*** End of File".into());
        }
        previous_end = end;
        start = end + random.usize(..12);
    }
    (lines.join("\n") + "\n", diff.join("\n"))
}

const REFERENCE: &str = "
import json, runpy, sys
apply_diff = runpy.run_path(sys.argv[1])['apply_diff']
def attempt(text, diff):
    try:
        return apply_diff(text, diff)
    except ValueError:
        return None
print(json.dumps([attempt(*case) for case in json.load(sys.stdin)]))
";

#[test]
fn it_agrees_with_the_implementation_in_openai_agents() {
    let mut random = fastrand::Rng::with_seed(1);
    let cases: Vec<_> = (0..400).map(|_| generated(&mut random)).collect();
    let mut python = Command::new(peer("python/bin/python"));
    python.args(["-c", REFERENCE, &peer("openai-agents/agents/apply_diff.py")]);
    let expected = Running::with_input(&mut python, json!(cases).to_string().as_bytes()).wait().document();

    let world = World::new();
    let mut calls = Vec::new();
    for (number, (text, diff)) in cases.iter().enumerate() {
        world.file(&number.to_string(), text);
        calls.push(patch(&format!("*** Update File: {number}\n{diff}")));
    }
    let service = Service::claude([reply(calls), say("Done.")]);
    world.task(&service, &[]).succeeded();
    for (number, ((text, diff), result)) in cases.iter().zip(service.results()).enumerate() {
        let expected = expected[number].as_str();
        assert_eq!(result.is_error, expected.is_none(), "{}\n{text}\n{diff}", result.text);
        assert_eq!(world.text(&number.to_string()), expected.unwrap_or(text), "\n{text}\n{diff}");
    }
    let refused = list(&expected).iter().filter(|text| text.is_null()).count();
    assert!((20..200).contains(&refused), "{refused}");
}
