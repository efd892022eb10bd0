//! The REPL with Telegram on.

use std::time::Instant;

use crate::repl::{idle, worker_of};
use crate::support::*;
use crate::{report, status_kib};

pub fn measure() {
    let world = World::new();
    let service = Service::claude((0..10).map(|number| say(&format!("Answer {number}."))));
    let (repl, bot) = world.paired(&service, &[]);
    let exchange = |number| {
        // Or the spacing between messages would be measured.
        std::thread::sleep(std::time::Duration::from_millis(200));
        let start = Instant::now();
        bot.write(OWNER, "A question").sent.wait_for(&format!("Answer {number}.")).time - start
    };
    report("Telegram, from a prompt to its answer", (0..10).map(exchange));
    idle(worker_of(&repl), "idle CPU, Telegram on");
    println!("memory, Telegram on: {} MiB", status_kib(worker_of(&repl), "VmHWM") / 1024);
}
