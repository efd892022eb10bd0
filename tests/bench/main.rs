//! Times the real binary through the REPL, `-p`, subcommands and MCP. `docs/performance.md` explains each figure.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;

mod checkpoints;
mod commands;
mod extensions;
mod headless;
mod knowledge;
mod outputs;
mod phones;
mod repl;
mod sessions;
mod soak;
mod teams;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use support::World;

/// A usual project and one ten times as large, each with its number of files.
type Trees = [(usize, World); 2];

/// Arguments choose among the parts.
fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let trees = LazyLock::new(|| [10_000, 100_000].map(|files| (files, tree(files))));
    let parts: [(&str, &dyn Fn()); _] = [
        ("repl", &|| repl::measure(&trees)),
        ("headless", &|| headless::measure(&trees)),
        ("commands", &|| commands::measure(&trees)),
        ("checkpoints", &checkpoints::measure),
        ("knowledge", &knowledge::measure),
        ("outputs", &outputs::measure),
        ("teams", &teams::measure),
        ("extensions", &extensions::measure),
        ("phones", &phones::measure),
        ("sessions", &sessions::measure),
        ("soak", &soak::measure),
    ];
    for (_, measure) in parts.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
    {
        measure();
    }
}

fn tree(files: usize) -> World {
    let tree = World::new();
    for number in 0..files {
        let line = format!("fn handler_{number}(request: Request) -> Response {{ todo!() }}\n");
        tree.file(&format!("packages/p{}/src/m{}/file_{number}.rs", number / 1000, number / 25 % 40), line.repeat(30));
    }
    tree
}

/// A figure of a process's memory. Linux only.
fn status_kib(id: i32, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse().ok()).unwrap()
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn report(figure: &str, samples: impl IntoIterator<Item = Duration>) {
    let mut samples: Vec<_> = samples.into_iter().map(|sample| sample.as_secs_f64() * 1e3).collect();
    samples.sort_by(f64::total_cmp);
    let median = samples[samples.len() / 2];
    let worst = samples[samples.len() - 1];
    println!("{figure:<52} {median:>8.1} ms   worst of {:>3}: {worst:>7.1} ms", samples.len());
}
