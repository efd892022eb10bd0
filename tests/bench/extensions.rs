//! Plugins and MCP.

use crate::headless::{start_to_request, steps};
use crate::report;
use crate::support::*;

pub fn measure() {
    let world = World::new();
    let wasm = built("tool-unruly");
    let start = |figure: &str| {
        let service = Service::claude((0..30).map(|_| say("Done.")));
        report(figure, (0..30).map(|index| start_to_request(&world, &service, &[], index)));
        service.request(0).body.to_string().len()
    };
    start("start to request, no added plugins");
    for number in 0..50 {
        let manifest =
            include_str!("../../templates/tool/plugin.toml").replace("my-plugin", &format!("bench-{number}"));
        world.add_plugin(&manifest, &wasm).succeeded();
    }
    let without = start("start to request, 50 added plugins");
    // Many calls in one reply, so that the model's part of a step drops out.
    for (figure, name) in
        [("100 calls of a built-in tool that does nothing", "ctx_upgrade"), ("100 calls of a plugin tool", "bench-7")]
    {
        let hundred =
            || reply((0..100).map(|number| call(name, json!({ "verb": "echo", "object": number.to_string() }))));
        let runs = (0..7).map(|_| {
            let service = Service::claude([hundred(), hundred(), say("Done.")]);
            world.task(&service, &[]).succeeded();
            service.request(2).received - service.request(1).received
        });
        report(figure, runs);
    }
    let items: Value =
        (0..100_000).map(|id| json!({ "id": id, "name": format!("item {id}"), "tags": ["a", "b"] })).collect();
    world.file("big.json", format!("{items:#}")).file("small.json", "[{\"id\":1}]");
    for (size, path) in [("10 B", "small.json"), ("9 MB", "big.json")] {
        steps(&format!("jq, {size}"), &world, |_| call("jq", json!({ "filter": "map(.id) | add", "path": path })));
        let code = "console.log(JSON.parse(FILE_CONTENT).reduce((sum, item) => sum + item.id, 0))";
        steps(&format!("javascript, {size}"), &world, |_| call("javascript", json!({ "code": code, "path": path })));
    }

    world
        .cli(&format!("mcp add odd -- python3 {} 200", in_repository("tests/peers/odd_server.py").display()))
        .succeeded();
    world.settings(json!({ "permissions": { "allow": ["mcp__odd"] } }));
    steps("MCP call, stdio", &world, |number| call("mcp__odd__extra1", json!({ "n": number })));
    println!(
        "200 MCP tools add {} bytes to the prompt",
        start("start to request, and an MCP server with 200 tools") - without
    );
}
