//! 2,000 steps with 1 MB of output each, in one process.

use std::sync::mpsc::channel;
use std::time::Instant;

use crate::support::*;
use crate::{report, status_kib};

const STEPS: usize = 2000;
const MOST_MIB: u64 = 60;
/// Stored output up to its cap, with its index and the log.
const MOST_DISK_MIB: u64 = 1536;

pub fn measure() {
    let world = World::new();
    let (asked, steps) = channel();
    let mut step = 0;
    let sentence = |number| {
        format!("Paragraph {number} explains, at some length and in plain words, what the reader should do next. ")
    };
    world.file(
        "prose.txt",
        &(0..12_000).map(|number| sentence(number) + if number % 4 == 0 { "\n\n" } else { "" }).collect::<String>()
            [..1_000_000],
    );
    let service = Service::deciding(Wire::Messages, move |request| {
        if request.body["messages"].as_array().unwrap().last().unwrap().to_string().contains("replaced by your summary")
        {
            return say("Much was run.");
        }
        step += 1;
        let next = match step {
            // A log is digested to little, and prose fills a whole page.
            ..=STEPS if step % 2 == 0 => {
                reply([bash(&format!("seq -f '10:00:00 INFO step {step} handled request number %09g in time' 17000"))])
            }
            ..=STEPS => reply([bash(&format!("echo {step}; cat prose.txt"))]),
            _ => say("FINISHED"),
        };
        let asked = asked.clone();
        let received = request.received;
        next.altered(move |_| asked.send((received, Instant::now())).unwrap())
    })
    .forgetful();
    let repl = world.repl(&service, &["Go"]);
    let (_, mut last_reply) = steps.recv().unwrap();
    for quarter in 1..=4 {
        // The time that the service takes to read an ever longer request is not ours.
        let times = (0..STEPS / 4)
            .map(|_| steps.recv_timeout(PATIENCE).unwrap())
            .map(|(received, replied)| received - std::mem::replace(&mut last_reply, replied));
        report(&format!("soak, steps up to {}", quarter * STEPS / 4), times);
        let [now, peak] = ["VmRSS", "VmHWM"].map(|field| status_kib(repl.id(), field) / 1024);
        println!("  memory: {now} MiB, and {peak} MiB at its peak");
    }
    repl.wait_idle("FINISHED");
    print!("{}", world.sh("cd ../.context; du -m *.sqlite3*"));
    let disk: u64 = world.sh("du -sm ../.context | cut -f1").trim().parse().unwrap();
    assert!(status_kib(repl.id(), "VmRSS") / 1024 < MOST_MIB && disk < MOST_DISK_MIB);
}
