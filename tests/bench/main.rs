//! Times the real binary through the REPL and `-p`. `docs/performance.md` explains each figure.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;

mod extensions;
mod headless;
mod knowledge;
mod outputs;
mod repl;
mod teams;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use support::World;

const TREE_FILES: usize = 50_000;

/// Arguments choose among the parts.
fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let tree = LazyLock::new(large_tree);
    let parts: [(&str, &dyn Fn()); _] = [
        ("repl", &|| repl::measure(&tree)),
        ("headless", &|| headless::measure(&tree)),
        ("knowledge", &knowledge::measure),
        ("outputs", &outputs::measure),
        ("teams", &teams::measure),
        ("extensions", &extensions::measure),
    ];
    parts
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
        .for_each(|(_, measure)| measure());
}

fn large_tree() -> World {
    let tree = World::new();
    for number in 0..TREE_FILES {
        let line = format!("fn handler_{number}(request: Request) -> Response {{ todo!() }}\n");
        tree.file(&format!("packages/p{}/src/m{}/file_{number}.rs", number / 1000, number / 25 % 40), line.repeat(30));
    }
    tree
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn report(figure: &str, samples: impl IntoIterator<Item = Duration>) {
    let mut samples: Vec<_> = samples.into_iter().map(|sample| sample.as_secs_f64() * 1e3).collect();
    samples.sort_by(f64::total_cmp);
    let (median, worst) = (samples[samples.len() / 2], samples[samples.len() - 1]);
    println!("{figure:<52} {median:>8.1} ms   worst of {:>3}: {worst:>7.1} ms", samples.len());
}
