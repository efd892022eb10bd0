//! Streams and tool calls that are spoiled at random.

use crate::support::mutation::{Mutator, rounds};
use crate::support::*;

#[test]
fn a_spoiled_stream_is_read_or_refused_and_traps_no_plugin() {
    let world = World::new();
    let mut mutator = Mutator::default();
    world.settings(json!({ "maxRetries": 0 }));
    for wire in Wire::ALL.into_iter().cycle().take(rounds(60)) {
        let mut mutator = Mutator(mutator.0.fork());
        let spoiled = reply([thinking("Hm."), text("Two words."), read("a.txt")]).altered(move |response| {
            let chosen = mutator.0.usize(..response.chunks.len());
            response.chunks[chosen] = mutator.spoil(&String::from_utf8_lossy(&response.chunks[chosen])).into();
        });
        let service = Service::new(wire, [spoiled]);
        let finished = world.task(&service, &["--provider", wire.provider(), "--max-turns", "1"]);
        assert!(
            matches!(finished.status, Some(0 | 1)) && !finished.stderr.contains("plugin was stopped"),
            "{finished:?}"
        );
    }
}

fn spoil(value: &mut Value, mutator: &mut Mutator) {
    match value {
        Value::Object(fields) => {
            for field in fields.values_mut() {
                spoil(field, mutator);
            }
        }
        Value::Array(items) => {
            for item in items.iter_mut() {
                spoil(item, mutator);
            }
        }
        _ if mutator.0.bool() => {}
        Value::String(text) => *text = mutator.spoil(text),
        _ => {
            *value =
                mutator.0.choice([json!(0), json!(-1), json!(u64::MAX), json!(1.5), json!("2"), Value::Null]).unwrap()
        }
    }
}

#[test]
fn every_spoiled_call_gets_a_result() {
    let samples = [
        ("Read", json!({ "file_path": "src/a.rs", "offset": 2, "limit": 3 })),
        ("Read", json!({ "file_path": "src/a.rs", "mode": "signatures" })),
        ("Read", json!({ "file_path": "src", "mode": "map", "limit": 100 })),
        ("Read", json!({ "file_path": "output:1", "offset": 10, "limit": 2, "mode": "lines:1-3" })),
        (
            "Edit",
            json!({ "file_path": "src/a.rs", "old_string": "\tlet año = 1;", "new_string": "\tlet año = 1;\r\n\tb();", "replace_all": true }),
        ),
        ("Write", json!({ "file_path": "new/b.py", "content": "def f():\n  pass" })),
        (
            "Grep",
            json!({ "pattern": "a(ñ|n)o\\b", "path": "src", "glob": "*.{rs,py}", "-C": 1, "head_limit": 2, "offset": 0 }),
        ),
        ("Grep", json!({ "pattern": "request 1[0-9]+7$", "path": "output:1", "head_limit": 2 })),
        ("Glob", json!({ "pattern": "src/**/[ab].rs", "offset": 0 })),
        (
            "Bash",
            json!({ "command": "echo \"$(printf '%s' a)\" | cut -c1 && git log -1 2>/dev/null", "intent": "the count" }),
        ),
        ("BashOutput", json!({ "bash_id": 1, "timeout": 1 })),
        ("TodoWrite", json!({ "todos": [{ "content": "One", "status": "pending" }] })),
        ("ctx_search", json!({ "queries": ["request \"17\" AND né*"], "limit": 2 })),
        ("ctx_search", json!({ "queries": ["requ(est)? 1+"], "mode": "regex", "source": "output:1" })),
        ("ctx_index", json!({ "content": "# Title\n```\ncode\n```\nAño", "source": "notes" })),
        ("mem_save", json!({ "title": "Port", "content": "It is 8123.", "topic": "ports" })),
        ("mem_search", json!({ "query": "\"port\" NEAR(a b)" })),
        ("UseTool", json!({ "name": "ctx_stats", "arguments": {} })),
    ];
    let mut mutator = Mutator::default();
    for _ in 0..rounds(3) {
        let spoiled =
            |(name, mut arguments): (&str, Value)| (spoil(&mut arguments, &mut mutator), call(name, arguments)).1;
        let calls: Vec<_> = samples.iter().cloned().cycle().take(108).map(spoiled).collect();
        let world = World::new();
        world.file("src/a.rs", "fn a() {\r\n\tlet año = 1;\r\n}\r\n").settings(json!({ "contextWindow": 10_000_000 }));
        let service = Service::claude([reply([bash("seq -f 'INFO request %g' 3000")]), reply(calls), say("Done.")]);
        let finished = world.task(&service, &[]).succeeded();
        assert!(service.results().len() == 109 && !finished.stderr.contains("panicked"), "{finished:?}");
    }
}
