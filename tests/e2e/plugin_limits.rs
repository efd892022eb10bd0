//! Real components that misbehave. Each fault costs one call, and the conversation goes on.

use std::sync::atomic::Ordering;

use crate::support::*;

fn with_tool(grants: &str) -> World {
    let world = World::new();
    let manifest = format!(
        "name = 'unruly-tool'\ndescription = ''\n[limits]\ncpu-seconds = 1\nmemory-mib = 64\n[tool]\nschema = '{{\"type\":\"object\"}}'\n{grants}"
    );
    world.add_plugin(&manifest, &built("tool-unruly")).succeeded();
    world
}

fn order(verb: &str, object: &str) -> Part {
    call("UseTool", json!({ "name": "unruly-tool", "arguments": { "verb": verb, "object": object } }))
}

/// The provider takes its orders as a model's name.
fn with_provider(service: &Service) -> impl Fn(&str) -> Finished + use<> {
    let world = World::new();
    world.add_plugin(include_str!("../plugins/unruly/plugin.toml"), &built("provider-unruly")).succeeded();
    world.cli(&format!("provider unruly {}", service.url)).succeeded();
    move |order| Running::start(world.bare(&["-p", "Hi", "--model", order]).env("UNRULY_KEY", KEY)).wait()
}

#[test]
fn a_tool_that_hangs_traps_or_is_greedy_is_stopped() {
    let [spin, trap, hoard, flood, after] =
        with_tool("").calls(["spin", "panic", "hoard", "flood", "echo"].map(|verb| order(verb, "still here")));
    for (result, reason) in
        [(spin, "limit of 1s"), (trap, "as ordered"), (hoard, "64 MiB of memory"), (flood, "more than 17 MiB")]
    {
        result.fails("the unruly-tool plugin was stopped").fails(reason);
    }
    after.says("still here");
}

#[test]
fn a_tool_has_only_the_files_and_variables_that_it_was_granted() {
    let world = with_tool("read = ['docs/**', '../**']\nwrite = ['out/**']\nvariables = ['HOME']");
    world
        .file("docs/a", "open")
        .file("docs/.env", "K=1")
        .file("private", "closed")
        .file("../outside", "closed")
        .sh("ln -s ../private docs/link");
    let refused = ["private", "docs/../private", "docs/link", "docs/.env", "../outside", "output:1"];
    for result in &world.attempt(&[], refused.map(|path| order("read", path))) {
        _ = result.fails("was not granted");
    }
    let [open, found, misplaced, written, home, key] = world.attempt(
        &[],
        [
            order("read", "docs/a"),
            order("find", "a"),
            order("write", "docs/a"),
            order("write", "out/b"),
            order("variable", "HOME"),
            order("variable", "ANTHROPIC_API_KEY"),
        ],
    );
    assert_eq!([&open.text, &found.text, &written.text, &key.text], ["open", "docs/a", "Done.", "None"]);
    misplaced.fails("not granted writing");
    home.says("Some(");
    world.cli("undo --yes").succeeded();
    assert!(!world.has("out/b"));
    for (mode, refusal) in [("ask", "needs the user's approval"), ("plan", "plan mode")] {
        world.attempt(&["--permission-mode", mode], [order("write", "out/b")])[0].fails(refusal);
    }
    world.attempt(&["--disallowedTools", "Read(docs/a)"], [order("read", "docs/a")])[0].fails("not granted");
}

#[test]
fn a_tool_reaches_only_its_origins_and_never_sees_its_key() {
    let (other, strays) = serve(None, |_| Response::new(200, "other"));
    let (own, _) = serve(None, move |incoming| match incoming.path.as_str() {
        "/away" => Response::new(307, "").header("location", format!("http://{other}/")),
        _ => Response::new(401, format!("bad key {}", incoming.headers["x-key"])),
    });
    let world = with_tool(&format!("origins = ['http://{own}']\n[tool.key]\nvariable = 'TOOL_KEY'\nheader = 'x-key'"));
    let urls = [
        format!("http://{other}/"),
        format!("http://{own}@{other}/"),
        format!("http://{own}/away"),
        format!("http://{own}/"),
    ];
    let service = Service::claude([reply(urls.map(|url| order("fetch", &url))), say("Done.")]);
    Running::start(world.command(&service, &["-p", "Go"]).env("TOOL_KEY", "secret-of-the-tool")).wait().succeeded();
    let [foreign, disguised, redirected, echoed] = service.results().try_into().unwrap();
    for result in &[foreign, disguised] {
        _ = result.fails("may reach only");
    }
    redirected.fails("nothing is sent there");
    assert_eq!(
        (echoed.text.chars().rev().collect::<String>(), strays.load(Ordering::SeqCst)),
        ("bad key [key]".into(), 0)
    );
}

#[test]
fn a_provider_that_hangs_traps_or_is_greedy_is_stopped() {
    let attempt = with_provider(&Service::claude([]));
    for (order, reason) in [
        ("spin", "limit of 1s"),
        ("panic", "as ordered"),
        ("hoard", "32 MiB of memory"),
        ("flood", "more than 64 MiB"),
        ("hammer", "too many requests"),
    ] {
        attempt(order).failed(1, "the unruly plugin was stopped").failed(1, reason);
    }
}

#[test]
fn a_provider_reaches_only_its_own_origin_and_never_sees_the_key() {
    let own = Service::claude([Step::Raw(Response::new(401, format!("body {KEY}")).header("x-echo", KEY))]);
    let other = Service::claude([]);
    let attempt = with_provider(&own);
    attempt(&format!("fetch {}", other.url)).failed(1, "may reach only");
    attempt("forge-host").failed(1, "may not send the header 'host'");
    assert_eq!(own.connections() + other.connections(), 0);
    let seen: String = attempt("spy").stderr.chars().rev().collect();
    assert_eq!(own.request(0).headers["x-api-key"], KEY);
    assert!(seen.contains("body [key]") && seen.contains("x-echo") && !seen.contains(KEY), "{seen}");
}
