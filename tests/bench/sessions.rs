//! Conversations that have no terminal of their own: in the background, and in an editor.

use std::sync::mpsc::channel;
use std::time::Instant;

use crate::repl::{idle, long_conversation};
use crate::support::*;
use crate::{report, status_kib, timed};

pub fn measure() {
    for messages in [100, 1000] {
        background(messages);
    }
    editor();
}

fn background(messages: usize) {
    let (world, service) = long_conversation(messages);
    let _stopper = world.stopper();
    service.then([reply([outside("true")])]);
    let id = world.run(&service, &["--background", "Go", "--continue"]).succeeded().stdout.trim().to_owned();
    let attach = |_| {
        let start = Instant::now();
        // A long transcript pushes the banner, which `World::attach` waits for, off the screen.
        let repl = Terminal::start(&world.command(&service, &["attach", &id]), 100, 40);
        repl.wait_for("Go ahead?");
        start.elapsed()
    };
    // The first one also waits for the question to be asked.
    attach(0);
    report(&format!("attach, to its open question, {messages} messages"), (0..10).map(attach));
    report("ps", (0..10).map(|_| timed(|| drop(world.running()))));
    let process = world.running()[0]["process"].as_i64().unwrap() as i32;
    idle(process, "idle CPU, in the background");
    println!("memory, in the background: {} MiB", status_kib(process, "VmRSS") / 1024);
}

fn editor() {
    let (arrival, arrivals) = channel();
    let service = Service::deciding(Wire::Messages, move |_| {
        arrival.send(Instant::now()).unwrap();
        say("Done.")
    });
    let world = World::new();
    world.task(&service, &[]).succeeded();
    arrivals.recv().unwrap();
    let mut editor = Editor::unchecked(&mut world.command(&service, &["acp"]));
    editor.call("initialize", json!({ "protocolVersion": 1 }));
    let mut sessions = Vec::new();
    report("ACP, a new session", (0..10).map(|_| timed(|| sessions.push(editor.open(&world.project)))));
    for label in ["ACP, a session's first prompt to the provider", "ACP, a later prompt to the provider"] {
        let prompt = |session| {
            let start = Instant::now();
            editor.prompt(session, "Go").ends_with("end_turn");
            arrivals.recv().unwrap() - start
        };
        report(label, sessions.iter().map(prompt));
    }
}
