//! `-p`: start-up with and without TLS, and tools on large inputs.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::*;
use crate::{Trees, report, timed};

pub fn measure(trees: &Trees) {
    let world = World::new();
    let tls = Tls::for_host("localhost");
    world.file("ca.pem", &tls.ca_pem).settings(json!({ "caFile": "ca.pem" }));
    for (scheme, tls) in [("HTTP", None), ("HTTPS", Some(&tls))] {
        let service = Service::start(Wire::Messages, tls, (0..20).map(|_| say("Done.")));
        report(
            &format!("start to request, {scheme}"),
            (0..20).map(|index| start_to_request(&world, &service, &[], index)),
        );
    }
    for messages in [1000, 10_000] {
        let (long, _) = crate::repl::long_conversation(messages);
        let service = Service::claude((0..5).map(|_| say("Done.")));
        long.settings(json!({ "contextWindow": 10_000_000 }));
        report(
            &format!("start to request, {messages} messages"),
            (0..5).map(|index| start_to_request(&long, &service, &["--continue"], index)),
        );
    }

    let log: String = (0..1_500_000)
        .map(|number| format!("2027-01-02 12:00:00 INFO worker handled request number {number:010}\n"))
        .collect();
    world.file("big.log", &log).file("big.txt", &log[..1_000_000]).file("small.txt", &log[..5000]);
    steps("Bash echo", &world, |_| bash("echo step"));
    steps("Bash, 10 MB of output", &world, |_| bash("head -c 10000000 big.log"));
    steps("Bash, 100 MB of output", &world, |_| bash("cat big.log"));
    steps("Read, 5 KB", &world, |_| read("small.txt"));
    steps("Read, 20 lines from the end of 100 MB", &world, |_| {
        call("Read", json!({ "file_path": "big.log", "offset": 1_499_981 }))
    });
    for (size, file) in [("5 KB", "small.txt"), ("1 MB", "big.txt")] {
        steps(&format!("Edit, {size}"), &world, |number| edit(file, &format!("{:010}", number + 9), "changed"));
    }
    for (files, tree) in trees {
        in_tree(*files, tree);
    }
}

fn in_tree(files: usize, tree: &World) {
    // Until a project's first checkpoint is whole, it shares the processor with whatever else is timed.
    first_edit(tree);
    for (what, pattern) in [("one match", "handler_3133\\b"), ("every line", "Request")] {
        steps(&format!("Grep, {files} files, {what}"), tree, |_| call("Grep", json!({ "pattern": pattern })));
        ripgrep(tree, &["--line-number", pattern]);
    }
    steps(&format!("Glob, {files} files"), tree, |_| call("Glob", json!({ "pattern": "**/*.rs" })));
    ripgrep(tree, &["--files", "--glob", "**/*.rs"]);
    steps(&format!("Bash echo, {files} files"), tree, |_| bash("echo step"));
}

pub fn start_to_request(world: &World, service: &Service, flags: &[&str], index: usize) -> Duration {
    let start = Instant::now();
    world.task(service, flags).succeeded();
    service.request(index).received - start
}

/// From one request to the next, which includes the scripted service's own checks.
pub fn steps(figure: &str, world: &World, call: impl Fn(usize) -> Part) {
    // A fifth identical call would end the turn, as a model that goes in circles.
    let service = Service::claude((0..4).map(|number| reply([call(number)])).chain([say("Done.")]));
    world.task(&service, &[]).succeeded();
    assert!(service.results().iter().all(|result| !result.is_error), "{figure} failed");
    report(figure, service.requests().windows(2).map(|pair| pair[1].received - pair[0].received));
}

fn ripgrep(tree: &World, arguments: &[&str]) {
    let mut command = Command::new("rg");
    command.args(arguments).arg("--hidden").arg(".").current_dir(&tree.project).stdout(Stdio::null());
    if command.status().is_ok() {
        report("  ripgrep, the same", (0..7).map(|_| timed(|| assert!(command.status().unwrap().success()))));
    }
}

/// A turn's first edit waits for its checkpoint.
fn first_edit(tree: &World) {
    tree.task(&Service::claude([reply([write("note", "")]), say("Done.")]), &[]).succeeded();
}
