//! Streams and tool calls that are spoiled at random.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::mutation::{check, damage};
use crate::support::*;

#[test]
fn a_spoiled_stream_is_read_or_refused_and_traps_no_plugin() {
    let world = World::new();
    world.settings(json!({ "maxRetries": 0 }));
    check(60, (select(Wire::ALL.to_vec()), any::<Index>(), damage()), |(wire, chosen, damage)| {
        let spoiled = reply([thinking("Hm."), text("Two words."), read("a.txt")]).altered(move |response| {
            let chunk = chosen.get_mut(&mut response.chunks);
            *chunk = damage.apply(&String::from_utf8_lossy(chunk)).into();
        });
        let service = Service::new(wire, [spoiled]);
        let finished = world.task(&service, &["--provider", wire.provider(), "--max-turns", "1"]);
        assert!(
            matches!(finished.status, Some(0 | 1)) && !finished.stderr.contains("plugin was stopped"),
            "{finished:?}"
        );
    });
}

/// Keeps the shape of a call's arguments, and spoils about half of their values.
fn spoiled_arguments(value: &Value) -> BoxedStrategy<Value> {
    let spoiled = match value.clone() {
        Value::Object(fields) => {
            let values: Vec<_> = fields.values().map(spoiled_arguments).collect();
            return values.prop_map(move |values| fields.keys().cloned().zip(values).collect()).boxed();
        }
        Value::Array(items) => {
            return items.iter().map(spoiled_arguments).collect::<Vec<_>>().prop_map(Value::Array).boxed();
        }
        Value::String(text) => damage().prop_map(move |damage| damage.apply(&text).into()).boxed(),
        _ => select(vec![json!(0), json!(-1), json!(u64::MAX), json!(1.5), json!("2"), Value::Null]).boxed(),
    };
    prop_oneof![Just(value.clone()), spoiled].boxed()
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
    let spoiled_call = |(name, arguments): &(&'static str, Value)| (Just(*name), spoiled_arguments(arguments));
    check(3, samples.iter().cycle().take(108).map(spoiled_call).collect::<Vec<_>>(), |calls| {
        let calls: Vec<_> = calls.into_iter().map(|(name, arguments)| call(name, arguments)).collect();
        let world = World::new();
        world.file("src/a.rs", "fn a() {\r\n\tlet año = 1;\r\n}\r\n").settings(json!({ "contextWindow": 10_000_000 }));
        let service = Service::claude([reply([bash("seq -f 'INFO request %g' 3000")]), reply(calls), say("Done.")]);
        let finished = world.task(&service, &[]).succeeded();
        assert!(service.results().len() == 109 && !finished.stderr.contains("panicked"), "{finished:?}");
    });
}
