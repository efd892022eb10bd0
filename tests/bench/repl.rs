//! The REPL, as seen on a terminal's screen.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::*;
use crate::{Trees, report, timed};

/// A paragraph, a list, a table and some code: about 500 bytes.
const MARKDOWN: &str = "## Section\n\nSome **bold** words and `code`, in a paragraph that is long enough to be wrapped at the \
    width of an ordinary terminal, as [most](https://example.com) are.\n\n- a point\n  - a finer *one*\n\n\
    | Name | Count |\n|---|--:|\n| one | 1 |\n| two | 2 |\n\n```rust\nfn total(prices: &[f64]) -> f64 {\n    \
    // Tax comes later.\n    prices.iter().sum::<f64>() * 1.2\n}\n```\n\n";

pub fn measure(trees: &Trees) {
    let world = World::new();
    let silent = Service::claude([]);
    world.task(&Service::claude([say("Compiled.")]), &[]).succeeded();
    for (place, world) in [("empty folder", &world), ("100,000 files", &trees[1].1)] {
        report(&format!("start to first key shown, {place}"), (0..20).map(|_| first_key(world, &silent, &[])));
    }
    deltas(&world);
    for (kind, unit) in [("Markdown", MARKDOWN), ("one line", "some plain words and **a few bold** ones ")] {
        for kilobytes in [100, 1000] {
            let answer = unit.repeat(kilobytes * 1000 / unit.len()) + "\nFINISHED";
            report(&format!("render {kilobytes} KB, {kind}"), (0..3).map(|_| render(&world, &answer)));
        }
    }
    interrupts(&world);
    [1000, 10_000].into_iter().for_each(resume);
    for (files, tree) in trees {
        mentions(*files, tree);
    }
    let service = Service::claude([say("Done.")]);
    let repl = world.repl(&service, &["Go"]);
    repl.wait_idle("Done.");
    idle(worker_of(&repl), "idle CPU");
}

fn first_key(world: &World, service: &Service, arguments: &[&str]) -> Duration {
    let start = Instant::now();
    let mut repl = world.repl(service, arguments);
    repl.press("x").wait_for("❯ x");
    start.elapsed()
}

/// Each delta is sent as soon as the last one shows, which is the worst moment in a frame.
fn deltas(world: &World) {
    let (step, pace) = reply([Part::Text((0..100).map(|number| format!("<{number}> ")).collect())]).paced();
    let service = Service::claude([step]);
    let repl = world.repl(&service, &["Go"]);
    service.request(0);
    for _ in 0..2 {
        pace.send(()).unwrap();
    }
    let delta = |number| timed(|| drop(pace.send(()).map(|()| repl.wait_for(&format!("<{number}>")))));
    report("delta to screen", (0..100).map(delta));
}

fn render(world: &World, answer: &str) -> Duration {
    let (step, pace) = say(answer).paced();
    let service = Service::claude([step]);
    let repl = world.repl(&service, &["Go"]);
    service.request(0);
    let before = processor_time(worker_of(&repl));
    drop(pace);
    repl.wait_idle("FINISHED");
    processor_time(worker_of(&repl)) - before
}

fn interrupts(world: &World) {
    let stubborn = || reply([bash("trap '' TERM; sleep 600")]);
    let cases: [(&str, &str, &dyn Fn() -> Step); 3] = [
        ("a stream", "Half", &|| say("Half way").broken_after("Half", Ending::Silent)),
        ("a command", "Bash sleep", &|| reply([bash("sleep 600")])),
        ("a command that ignores SIGTERM", "Bash trap", &stubborn),
    ];
    for (what, sign, step) in cases {
        let interrupt = |_| {
            let service = Service::claude([step()]);
            let mut repl = world.repl(&service, &["Go", "--allowedTools", "Bash"]);
            repl.wait_for(sign);
            timed(|| drop(repl.press(ESC).wait_idle("Interrupted")))
        };
        report(&format!("Esc, {what}"), (0..10).map(interrupt));
    }
}

fn resume(messages: usize) {
    let (world, service) = long_conversation(messages);
    report(
        &format!("resume {messages} messages, to first key shown"),
        (0..10).map(|_| {
            let copy = world.run(&service, &["fork"]).stdout;
            first_key(&world, &service, &["--resume", copy.trim()])
        }),
    );
}

/// Real messages, repeated in the store until there are this many. Each thousand takes 1.2 MB.
pub fn long_conversation(messages: usize) -> (World, Service) {
    let world = World::new();
    let service = Service::claude([reply([text(MARKDOWN), bash("seq 1000").with_id("ID")]), say(MARKDOWN)]);
    world.task(&service, &[]).succeeded();
    let store = rusqlite::Connection::open(world.config.join("provider-state.sqlite3")).unwrap();
    let repeat = "WITH RECURSIVE rounds(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM rounds WHERE n < ?)
        INSERT INTO messages SELECT conversation, position + 4 * n, replace(body, '\"ID\"', '\"id' || n || '\"') FROM rounds, messages";
    assert_eq!(store.execute(repeat, [messages as u32 / 4 - 1]).unwrap(), messages - 4);
    (world, service)
}

fn mentions(files: usize, tree: &World) {
    let service = Service::claude([]);
    let at_once = |_| {
        let mut repl = tree.repl(&service, &[]);
        timed(|| drop(repl.press("@file_777.").wait_for("/file_777.rs")))
    };
    report(&format!("@ completion at once after start, {files} files"), (0..5).map(at_once));
    let mut repl = tree.repl(&service, &[]);
    repl.press("@file_1.").wait_for("/file_1.rs");
    let complete = |number: usize| {
        repl.press(ctrl('c')).wait_gone("@");
        timed(|| drop(repl.press(format!("@srcfile{number}rs")).wait_for(&format!("/file_{number}.rs"))))
    };
    report(&format!("@ completion, {files} files"), (files / 5 + 7..files).step_by(files / 25 + 3).map(complete));
}

/// The process that does a REPL's work. The one that was started only waits for it.
pub fn worker_of(repl: &Terminal) -> i32 {
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", repl.id()));
    children.expect("this figure needs Linux").trim().parse().unwrap()
}

pub fn idle(process: i32, figure: &str) {
    let before = processor_time(process);
    let span = Duration::from_secs(5);
    sleep(span);
    println!("{figure:<52} {:>8.3} %", processor_time(process).saturating_sub(before).div_duration_f64(span) * 100.0);
}

/// Over all threads. Linux only.
fn processor_time(process: i32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).expect("this figure needs Linux").flatten();
    let time = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    Duration::from_nanos(threads.filter_map(time).sum())
}
