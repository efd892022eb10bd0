//! What helps the author of a plugin: calls without a model, logs, panics, keys, and a REPL that stays open.

use crate::support::*;

const TOOL: &str = include_str!("../../templates/tool/plugin.toml");

#[test]
fn a_tool_runs_without_a_model_and_its_log_is_shown() {
    let world = World::new();
    world.file("a.md", "one two three").add_plugin(TOOL, &built("tool-template")).succeeded();
    let finished = world.cli(r#"plugin call my-plugin {"path":"a.md"}"#).succeeded();
    assert!(finished.stdout == "3 words\n" && finished.stderr.contains("log: read 13 bytes of a.md"), "{finished:?}");
    world.cli("plugin call my-plugin").failed(1, "path");
    world.cli("plugin call Bash").failed(1, "no tool plugin 'Bash'");
}

#[test]
fn a_panic_is_told_with_its_place_and_a_key_is_set_without_the_tool_seeing_it() {
    let world = World::new();
    let (address, _) =
        serve(None, |incoming| Response::new(200, incoming.headers.get("x-key").is_some_and(|key| key == KEY)));
    let manifest = format!(
        "name = 'unruly-tool'\ndescription = ''\n[tool]\nschema = '{{\"type\":\"object\"}}'\norigins = ['http://{address}']\n\
         [tool.key]\nheader = 'x-key'\nhelp = 'Ask for one.'"
    );
    world.add_plugin(&manifest, &built("tool-unruly")).succeeded();
    let order =
        |verb: &str| world.cli(&format!(r#"plugin call unruly-tool {{"verb":"{verb}","object":"http://{address}"}}"#));
    order("fetch").failed(1, "context plugin key unruly-tool");
    world.cli_with_input("plugin key unruly-tool --key-stdin", KEY).prints("Saved");
    order("panic").failed(1, "as ordered").failed(1, "src/lib.rs:");
    // The tool gives the answer backwards.
    order("fetch").prints("eurt");
    assert!(!world.stores(KEY));
    world.cli("plugin key unruly-tool --remove").prints("Deleted");
    assert!(!order("fetch").stdout.contains("eurt"));
}

#[test]
fn an_open_repl_sees_a_plugin_that_was_added_elsewhere() {
    let world = World::new();
    let service =
        Service::claude([say("Hello."), reply([call("my-plugin", json!({ "path": "a.md" }))]), say("Counted.")]);
    let mut repl = world.file("a.md", "one two three").repl(&service, &[]);
    repl.send("Hi").wait_idle("Hello.");
    world.add_plugin(TOOL, &built("tool-template")).succeeded();
    repl.send("Count").wait_idle("Counted.");
    service.results()[0].says("3 words");
}

#[test]
fn jq_has_its_everyday_filters_and_names_those_that_it_lacks() {
    let world = World::new();
    let jq = |filter: &str| {
        let arguments = json!({ "filter": filter, "input": r#"["a\"b", 1, null, "c\td"]"#, "raw": true }).to_string();
        Running::start(&mut world.bare(&["plugin", "call", "jq", &arguments])).wait()
    };
    jq("@csv").prints("\"a\"\"b\",1,,\"c\td\"");
    jq("@tsv").prints("a\"b\t1\t\tc\\td");
    jq("map(IN(1, 2))").prints("[false,true,false,false]");
    jq("now").failed(1, "not available");
}
