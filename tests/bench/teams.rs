//! 32 agents at once, against a model that takes 200 ms.

use std::sync::mpsc::{TryRecvError, channel};
use std::thread;
use std::time::Duration;

use crate::support::*;
use crate::{report, timed};

const AGENTS: usize = 32;
const CALLS: usize = 20;
const THINKING: Duration = Duration::from_millis(200);

/// A process and its descendants, each page counted once.
fn memory_kib(id: u32) -> u64 {
    let own = std::fs::read_to_string(format!("/proc/{id}/smaps_rollup")).unwrap_or_default();
    let own = own
        .lines()
        .find_map(|line| line.strip_prefix("Pss:")?.trim().trim_end_matches(" kB").parse().ok())
        .unwrap_or(0);
    let threads = std::fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    own + children.split_whitespace().map(|child| memory_kib(child.parse().unwrap())).sum::<u64>()
}

pub fn measure() {
    let domains: Vec<_> = (0..AGENTS).map(|number| format!("part{number}")).collect();
    let tasks: Vec<(&str, &[&str])> = domains.iter().map(|domain| (domain.as_str(), &[][..])).collect();
    let service = planner(Wire::Messages, plan(&tasks), |request| {
        let file = format!("{}.txt", request.domain());
        let calls = (1..CALLS).map(|number| {
            [write(&file, &format!("step {number}")), read(&file), bash(&format!("wc {file}"))]
                .into_iter()
                .nth((number - 1) % 3)
                .unwrap()
        });
        let (step, pace) = request.next_of(calls).paced();
        thread::spawn(move || (thread::sleep(THINKING), drop(pace)));
        step
    });
    let world = World::new();
    for number in 0..100 {
        _ = world.file(&format!("src/file{number}.rs"), "fn main() {}\n".repeat(100));
    }
    world.committed().log_in("claude/main", &service, KEY).settings(json!({ "teamLimitPerProfile": AGENTS }));
    world
        .cli(&format!(
            "workspace setup t {}",
            domains.iter().map(|domain| format!("claude/main:{domain}")).collect::<Vec<_>>().join(" ")
        ))
        .succeeded();
    let run = |watch: &mut dyn FnMut(&Running)| {
        let running = Running::start(&mut world.bare(&["orchestrate", "t", "Go", "--yes"]));
        watch(&running);
        running.wait().prints("Changed 32 files");
    };
    let clean = || world.sh("git clean -qf");
    report(
        "32 agents, 20 calls of 200 ms each (4,000 ms at best)",
        (0..3).map(|_| (timed(|| run(&mut |_| {})), clean()).0),
    );
    // Looking costs time, so memory has a run of its own.
    let (stop, stopped) = channel::<()>();
    let mut sampler = None;
    let mut stopped = Some(stopped);
    run(&mut |running| {
        let id = running.id as u32;
        let stopped = stopped.take().unwrap();
        let samples = std::iter::repeat_with(move || (thread::sleep(Duration::from_millis(200)), memory_kib(id)).1);
        sampler =
            Some(thread::spawn(move || samples.take_while(|_| stopped.try_recv() == Err(TryRecvError::Empty)).max()));
    });
    drop(stop);
    println!("their peak memory, sandboxes included: {} MiB", sampler.unwrap().join().unwrap().unwrap() / 1024);

    let mut store = rusqlite::Connection::open(world.config.join("provider-state.sqlite3")).unwrap();
    let filling = store.transaction().unwrap();
    let copy = "INSERT INTO orchestration_runs SELECT lower(hex(randomblob(16))), directory, team, goal, policy, state, contracts, NULL, NULL, 0, details FROM orchestration_runs LIMIT 1";
    for _ in 0..1000 {
        _ = filling.execute(copy, []).unwrap();
    }
    filling.commit().unwrap();
    let show = format!("run show {}", world.latest_run());
    for (figure, line) in [
        ("run list, 1,000 runs", "run list"),
        ("run list --json, 1,000 runs", "run list --json"),
        ("run show, 32 tasks", &show),
    ] {
        report(figure, (0..7).map(|_| timed(|| drop(world.cli(line).succeeded()))));
    }
}
