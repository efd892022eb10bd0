//! What nearly every session does. The functions that this work calls are the ones to keep together.

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// `traced` turns a command for `context` into one that records its calls.
pub fn everyday(binary: &Path, traced: &dyn Fn(Command) -> Command) {
    let world = World::new();
    let tls = Tls::for_host("localhost");
    world.file("ca.pem", &tls.ca_pem).settings(json!({ "caFile": "ca.pem" }));
    world.file("AGENTS.md", "Run the tests.\n").file(".env", "TOKEN=not-a-real-one\n").file(".gitignore", ".env\n");
    world.file(".claude/skills/release/SKILL.md", "---\ndescription: How to release\n---\nTag it.\n");
    world.file("src/prices.txt", "apples 1\npears 2\n");
    world.committed();
    // The compiler of plugins runs once in a version's life, so it must have run before anything is recorded.
    let warm_up = Service::claude([say("Done.")]);
    let mut compile = with_program(&world.command(&warm_up, &[]), binary, &[]);
    Running::start(compile.args(["-p", "Hello"])).wait().succeeded();

    let flags = ["--allowedTools", "Bash,Edit,Write"];
    for tls in [None, Some(&tls)] {
        let service = Service::start(Wire::Messages, tls, task());
        let command = world.command(&service, &[&["-p", "Change the price."], &flags[..]].concat());
        Running::start(&mut traced(command)).wait().succeeded();
    }

    let service = Service::claude(task());
    let mut repl = Terminal::start(&traced(world.command(&service, &flags)), 80, 24);
    repl.wait_long_for("mode · ");
    repl.send("Change the price.").wait_long_for("finished");
    repl.wait_idle("finished");
    assert_eq!(repl.send("/exit").exit_status(), 0);
}

fn task() -> [Step; 6] {
    [
        reply([thinking("First look."), text("Looking."), call("Glob", json!({ "pattern": "**/*.txt" }))]),
        reply([call("Grep", json!({ "pattern": "pears" })), read("src/prices.txt")]),
        reply([edit("src/prices.txt", "pears 2", "pears 3"), write("notes.txt", "Pears went up.\n")]),
        reply([bash("git diff --stat && cat src/prices.txt")]),
        reply([bash("git checkout -q src && rm notes.txt")]),
        say("The **work** is `done`:\n\n- one thing\n- another\n\nIt is finished."),
    ]
}
