//! What a turn's first change waits for, and how long `/diff` and `/undo` take.

use std::time::{Duration, Instant};

use crate::support::*;
use crate::{report, timed, tree};

const COMMIT: &str = "git init -q; git add .; git -c gc.auto=0 commit -qm all; git repack -adq";
const RUNS: usize = 3;

pub fn measure() {
    for files in [5000, 50_000] {
        let world = tree(files);
        first_changes(&format!("{files} files, no git"), &world);
        world.with_git_identity().sh(COMMIT);
        first_changes(&format!("{files} files in git"), &world);
        report("  git status, the same", (0..RUNS).map(|_| timed(|| drop(world.sh("git status")))));
        undoing("one file", &world, "echo x >> packages/p0/src/m0/file_0.rs");
        undoing("1,000 deleted files", &world, "rm -rf packages/p1");
    }
    let world = tree(100);
    world.with_git_identity().file(".gitignore", "*.bin\n").sh(COMMIT);
    world.sh("head -c 1000000000 /dev/urandom > data.bin");
    first_changes("a 1 GB ignored file", &world);
    undoing("deleting that file", &world, "rm data.bin");
}

fn first_changes(project: &str, world: &World) {
    let first_ever = |_| {
        world.sh("rm -rf ~/.context/project-data; sync");
        first_change(world)
    };
    report(&format!("first change ever, {project}"), (0..RUNS).map(first_ever));
    report("  a later turn's first change", (0..RUNS).map(|_| first_change(world)));
}

/// From the start of the process until the model hears the result. This model answers at once, so nothing is hidden
/// behind its thinking.
fn first_change(world: &World) -> Duration {
    let service = Service::claude([reply([bash("echo x >> note")]), say("Done.")]);
    let start = Instant::now();
    world.task(&service, &[]).succeeded();
    assert!(!service.results()[0].is_error);
    service.request(1).received - start
}

fn undoing(change: &str, world: &World, command: &str) {
    let mut diffs = Vec::new();
    let mut undos = Vec::new();
    for _ in 0..RUNS {
        world.turn("Go", [bash(command)]);
        diffs.push(timed(|| drop(world.cli("diff").prints("changed"))));
        undos.push(timed(|| drop(world.cli("undo").prints("Done:"))));
    }
    report(&format!("  diff after {change}"), diffs);
    report(&format!("  undo after {change}"), undos);
}
