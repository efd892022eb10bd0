//! `jq` and `javascript`, which need nothing installed.

use crate::support::*;

#[test]
fn jq_queries_files_and_stored_output() {
    let world = World::new();
    let items: Value = (0..600).map(|id| json!({ "id": id, "name": format!("año {id}") })).collect();
    world
        .file("items.json", format!("\u{feff}{items:#}"))
        .file("events.jsonl", "{\"n\":1}\r\n{\"n\":2}\r\n")
        .file(".env", "{}");
    let jq = |filter: &str, path: &str| {
        call("jq", json!({ "filter": filter, "path": path, "raw": true, "slurp": path.ends_with('l') }))
    };
    let [_, stored, file, lines, unknown, broken, secret] = world.calls([
        bash("cat items.json"),
        jq("map(.id) | add", "output:1"),
        jq(".[] | select(.name | test(\"o 7$\")) | .name", "items.json"),
        jq("map(.n) | {total: add}", "events.jsonl"),
        jq("lenght", "items.json"),
        jq(".[", "items.json"),
        jq(".", ".env"),
    ]);
    assert_eq!([&stored.text, &file.text, &lines.text], ["179700\n", "año 7\n", "{\"total\":3}\n"]);
    unknown.fails("lenght");
    broken.fails("does not parse");
    secret.fails("not granted");
}

#[test]
fn javascript_serves_ctx_execute_where_there_is_no_sandbox() {
    let world = World::new();
    world.file("log", "a,1\r\n".repeat(50_000));
    let script = |code: &str| call("ctx_execute", json!({ "language": "javascript", "code": code }));
    let calls = [
        call(
            "ctx_execute_file",
            json!({ "language": "js", "path": "log", "code": "console.log(FILE_CONTENT.split(/\\r?\\n/).length, new Set('aab'))" }),
        ),
        script(
            "const fs = require('fs'); console.log(await Promise.resolve(fs.readFileSync('log').split('\\n')[0].trim()), findFiles('*'), Date.now() > 1e12, Math.random() < 1)",
        ),
        script("console.log('before'); null.x"),
        script("require('child_process')"),
        script("(function f() { f() })()"),
    ];
    let service = Service::claude([reply(calls), say("Done.")]);
    Running::start(world.command(&service, &["-p", "Go"]).env("CONTEXT_SANDBOX", "off")).wait().succeeded();
    let [file, modern, thrown, node, recursive] = service.results().try_into().unwrap();
    assert_eq!([&file.text, &modern.text], ["50001 [\"a\",\"b\"]\n", "a,1 [\"log\"] true true\n"]);
    thrown.fails("before\nTypeError");
    node.fails("This is not Node");
    assert!(recursive.is_error);
}
