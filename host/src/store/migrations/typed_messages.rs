//! Migration 9 gives stored messages their types. Before it, what a text was showed only in its wording, so this is the one
//! place that reads that wording. It works on plain JSON, and so does not depend on what our types are today.

use rusqlite::{Transaction, params};
use rusqlite_migration::HookResult;
use serde_json::{Value, json};

const OWN_COMMAND_OUTPUT: &str = "[I ran this command myself. Its output:]";

pub fn migrate(db: &Transaction) -> HookResult {
    // A model's reply has nothing to convert.
    let query = r#"SELECT rowid FROM messages WHERE body NOT LIKE '{"role":"assistant"%'"#;
    let rows: Vec<i64> = db.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut read = db.prepare("SELECT body FROM messages WHERE rowid = ?")?;
    let mut write = db.prepare("UPDATE messages SET body = ? WHERE rowid = ?")?;
    for row in rows {
        let body: String = read.query_row([row], |row| row.get(0))?;
        // A damaged message is reported when its conversation is opened.
        let Ok(original @ Value::Object(_)) = serde_json::from_str(&body) else { continue };
        let mut message = original.clone();
        convert_message(&mut message);
        if message != original {
            write.execute(params![message.to_string(), row])?;
        }
    }
    Ok(())
}

fn text_of(block: &Value) -> Option<&str> {
    block.pointer("/text/text")?.as_str()
}

fn convert_message(message: &mut Value) {
    let is_users = message["role"] == "user";
    if is_users && let Some(source) = source_of(&message["blocks"]) {
        message["source"] = source.into();
    }
    // A user's own words come first.
    for block in message["blocks"].as_array_mut().into_iter().flatten().skip(usize::from(is_users)) {
        if let Some(text) = text_of(block) {
            *block = json!({ "attachment": attachment(text) });
        } else if let Some(result) = block.get_mut("tool_result").filter(|result| result.is_object()) {
            convert_result(result);
        }
    }
}

fn source_of(blocks: &Value) -> Option<&'static str> {
    let words = text_of(&blocks[0])?;
    let after_run_id = words.strip_prefix("Run ").and_then(|rest| rest.get(8..));
    if words.starts_with('!') && text_of(&blocks[1]).is_some_and(|text| text.starts_with(OWN_COMMAND_OUTPUT)) {
        Some("own_command")
    } else if after_run_id.is_some_and(|rest| rest.starts_with(" of the team ")) {
        Some("team_run")
    } else {
        words.starts_with("That plan cannot be used").then_some("correction")
    }
}

fn attachment(text: &str) -> Value {
    match text.split_once('\n') {
        Some((heading, body)) => json!({ "kind": kind_of(heading), "heading": heading, "body": body }),
        None => json!({ "kind": kind_of(text), "heading": text }),
    }
}

fn kind_of(heading: &str) -> Value {
    let title = heading.strip_prefix('[').map_or(heading, |rest| rest.strip_suffix(']').unwrap_or(rest));
    let between = |start: &str, end: &str| title.strip_prefix(start)?.strip_suffix(end);
    let fields = [
        ("Instructions from ", "", "instructions", "file"),
        ("Command /", "", "command", "name"),
        ("Output of ", "", "command_output", "command"),
        ("Attached ", "", "mention", "name"),
        ("Not attached: ", "", "failed_mention", "error"),
        ("From a ", " hook", "hook_context", "event"),
        ("A ", " hook objects", "hook_objection", "event"),
        ("A ", " hook says", "hook_objection", "event"),
    ];
    for (start, end, kind, field) in fields {
        if let Some(value) = between(start, end) {
            return json!({ kind: { field: value } });
        }
    }
    if let Some((name, folder)) = between("Skill ", "").and_then(|rest| rest.split_once(", in ")) {
        return json!({ "skill": { "name": name, "folder": folder } });
    }
    if let Some(file) = between("Handoff ", "") {
        return json!({ "handoff": { "file": file, "topic": file.split("-handoff-").next() } });
    }
    if let Some(name) = between("Context profile: ", "") {
        return json!({ "context_profile": { "name": if name == "none" { "" } else { name } } });
    }
    match title {
        "Plan mode" => json!({ "plan_mode": { "is_on": true } }),
        "Plan mode is over" => json!({ "plan_mode": { "is_on": false } }),
        _ if heading == OWN_COMMAND_OUTPUT => json!("own_command_output"),
        _ if title.starts_with("A mask such as") => json!("masks"),
        _ => json!({ "other": { "title": title } }),
    }
}

fn convert_result(result: &mut Value) {
    for note in result.get_mut("notes").and_then(Value::as_array_mut).into_iter().flatten() {
        *note = attachment(note.as_str().unwrap_or_default());
    }
    let text = result["text"].as_str().unwrap_or_default();
    if result["is_error"] == true {
        result["failure"] = failure_of(text);
    } else if result["tool"] == "Skill"
        && let Some(skill) = kind_of(text.lines().next().unwrap_or_default()).get("skill")
    {
        result["detail"] = json!({ "skill": { "name": skill["name"], "lines": text.lines().count() } });
    }
}

fn failure_of(text: &str) -> Value {
    if text.starts_with("The user said no") {
        return json!("refused_by_user");
    }
    let Some(ending) = text.lines().rev().find_map(ending_of) else { return json!("error") };
    let mut lines = text.lines().map(str::trim);
    let last_line = lines.rfind(|line| !line.is_empty() && !line.starts_with('[')).unwrap_or_default();
    json!({ "command": { "ending": ending, "last_line": last_line } })
}

fn ending_of(line: &str) -> Option<Value> {
    let number = |start: &str| line.strip_prefix(start)?.split([' ', ']']).next()?.parse::<i32>().ok();
    let numbered =
        [("[exit code ", "exit_code"), ("[killed by signal ", "signal"), ("[timed out after ", "timeout_ms")];
    let ending = numbered.into_iter().find_map(|(start, kind)| Some(json!({ kind: number(start)? })));
    ending.or((line == "[interrupted by the user]").then(|| json!("interrupted")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::{Attachment, AttachmentKind, CommandEnding, Detail, Failure, Message, Source};

    fn converted(role: &str, blocks: Vec<Value>) -> Message {
        let mut message = json!({ "role": role, "blocks": blocks });
        convert_message(&mut message);
        serde_json::from_value(message).unwrap()
    }

    fn texts(texts: &[&str]) -> Vec<Value> {
        texts.iter().map(|text| json!({ "text": { "text": text, "replay": null } })).collect()
    }

    #[test]
    fn each_attachment_gets_its_kind_and_keeps_its_bytes() {
        let cases = [
            (
                "[Instructions from api/AGENTS.md]\nNo tabs.\n",
                AttachmentKind::Instructions { file: "api/AGENTS.md".into() },
            ),
            (
                "[Skill sql, in .context/skills/sql]\n",
                AttachmentKind::Skill { name: "sql".into(), folder: ".context/skills/sql".into() },
            ),
            ("[Command /fix]\nFix it", AttachmentKind::Command { name: "fix".into() }),
            ("[Attached app/[id].ts]\n1", AttachmentKind::Mention { name: "app/[id].ts".into() }),
            (
                "[Handoff cart-handoff-2]\nx",
                AttachmentKind::Handoff { file: "cart-handoff-2".into(), topic: "cart".into() },
            ),
            ("[Plan mode is over]\nGo.", AttachmentKind::PlanMode { is_on: false }),
            ("[Context profile: none]", AttachmentKind::ContextProfile { name: String::new() }),
            ("[A Stop hook says]\nNot yet", AttachmentKind::HookObjection { event: "Stop".into() }),
            ("[Its plan.md]\n1. a", AttachmentKind::Other { title: "Its plan.md".into() }),
            ("", AttachmentKind::Other { title: String::new() }),
        ];
        for (text, kind) in cases {
            for message in [converted("note", texts(&[text])), converted("user", texts(&["[Plan mode]", text]))] {
                let found: Vec<&Attachment> = message.attachments().collect();
                assert_eq!((found.len(), &found[0].kind, found[0].text()), (1, &kind, text.into()));
            }
        }
    }

    #[test]
    fn each_prompt_gets_its_source() {
        let cases: [(&[&str], Source); 5] = [
            (&["!ls", "[I ran this command myself. Its output:]\na"], Source::OwnCommand),
            (&["![shot](a.png) fix this", "[Attached a.png]\n"], Source::Prompt),
            (&["Run 0a1b2c3d of the team shop: build it"], Source::TeamRun),
            (&["Run the tests of the team page"], Source::Prompt),
            (&["That plan cannot be used: it is empty."], Source::Correction),
        ];
        for (blocks, source) in cases {
            assert_eq!(converted("user", texts(blocks)).source, source, "{blocks:?}");
        }
    }

    #[test]
    fn each_result_gets_its_failure_or_its_skill() {
        let convert = |tool: &str, text: &str, is_error: bool| {
            let result = json!({ "call_id": "1", "tool": tool, "subject": "", "text": text, "is_error": is_error });
            converted("tool", vec![json!({ "tool_result": result })]).results().next().unwrap().clone()
        };
        let command = |ending, line: &str| Failure::Command { ending, last_line: line.into() };
        let cases = [
            ("The user said no: use pnpm", Failure::RefusedByUser),
            ("a.txt does not exist.", Failure::Error),
            (
                "1 failed\n[The sandbox may be the cause]\n[exit code 2]",
                command(CommandEnding::ExitCode(2), "1 failed"),
            ),
            ("[timed out after 500 ms and was killed. Raise timeout]", command(CommandEnding::TimeoutMs(500), "")),
            ("[interrupted by the user]", command(CommandEnding::Interrupted, "")),
        ];
        for (text, failure) in cases {
            assert_eq!(convert("Bash", text, true).failure, Some(failure));
        }
        assert_eq!(convert("Bash", "[exit code 2]", false).failure, None);
        let skill = convert("Skill", "[Skill sql, in skills/sql]\nUse joins.", false);
        assert_eq!(skill.detail, Some(Detail::Skill { name: "sql".into(), lines: 2 }));
    }
}
