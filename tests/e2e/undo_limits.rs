//! What happens where checkpoints end: past their budget, on a full disk, and after git has dropped what they used.

use crate::support::*;

const CANNOT_UNDO: &str = "/undo cannot";

#[test]
fn a_file_that_does_not_fit_is_protected_and_changing_it_is_a_question() {
    for world in World::of_each_kind() {
        let huge = "x\n".repeat(1_000_000) + "end\n";
        world.settings(json!({ "checkpointBudgetMegabytes": 2 })).file("data/huge.txt", &huge).file("small", "small");
        let opening = call("Bash", json!({ "command": "sh wipe.sh", "open_files": ["data/huge.txt"] }));
        world.file("wipe.sh", "echo > data/huge.txt");
        let calls = [
            bash("rm data/huge.txt"),
            edit("data/huge.txt", "end", "fin"),
            opening,
            bash("sh wipe.sh"),
            bash("mv data moved"),
        ];
        let [removed, edited, opened, wiped, moved] = world.attempt(&["--allowedTools", "Bash,Edit"], calls);
        for result in [removed, edited, opened] {
            result.fails(CANNOT_UNDO);
        }
        wiped.fails(if world.has_namespaces() {
            "because a change could not be undone: data/huge.txt"
        } else {
            CANNOT_UNDO
        });
        assert!(moved.is_error && world.text("data/huge.txt") == huge);

        let [counted, written] = world.attempt(&[], [bash("wc -l data/huge.txt"), write("new", "fits")]);
        counted.says("1000001");
        assert!(!written.is_error);
    }
}

#[test]
fn nothing_is_deleted_that_may_be_all_that_is_left_of_an_unsaved_file() {
    let world = World::new();
    world.settings(json!({ "checkpointBudgetMegabytes": 2 })).file("huge", vec![b'x'; 2 << 20]);
    let allowed = ["--allowedTools", "Edit(huge)"];
    world.attempt(&allowed, [bash("mv huge renamed")]);
    world.cli("undo").prints("move renamed back to huge");
    world.attempt(&allowed, [bash("gzip huge")]);
    world.cli("undo").prints("restore huge (no checkpoint held it)").prints("delete huge.gz (it may be the only copy");
    assert!(world.has("huge.gz"));
}

#[test]
fn without_a_checkpoint_every_change_is_a_question() {
    let world = World::new();
    world.file("f", "old");
    world.turn("Begin", [bash("true > g")]);
    world.sh("cd ~/.context/project-data/*; rm -r checkpoints; touch checkpoints");
    let service =
        Service::claude([reply([bash("echo new > f"), edit("f", "old", "new"), bash("cat f")]), say("Done.")]);
    assert!(world.task(&service, &[]).stderr.contains("so each is a question"));
    let [command, edited, read] = service.results().try_into().unwrap();
    command.fails(CANNOT_UNDO);
    edited.fails(CANNOT_UNDO);
    read.says("old");
}

#[test]
fn on_a_full_disk_changes_are_questions() {
    for (disk, is_small_file_saved) in [("8m", true), ("64k", false)] {
        let world = World::new();
        world.file("dev.db", noise(10 << 20)).file("small", noise(60_000));
        world.turn("Begin", [bash("true > g")]);
        let service = Service::claude([reply([bash("rm dev.db"), bash("rm small")]), say("Done.")]);
        let script = format!(
            "mount -t tmpfs -o size={disk} none ~/.context/project-data/*/checkpoints; exec {} -p Go",
            env!("CARGO_BIN_EXE_context")
        );
        let variables: String = service.environment().iter().map(|(name, value)| format!("{name}={value} ")).collect();
        world.sh(&format!("{variables} unshare --map-root-user --mount sh -ec '{script}'"));
        service.results()[0].fails(CANNOT_UNDO);
        assert!(world.has("dev.db") && world.has("small") != is_small_file_saved, "{:?}", service.results());
    }
}

#[test]
fn the_oldest_turns_make_room_within_the_budget() {
    let world = World::new();
    world.settings(json!({ "checkpointBudgetMegabytes": 5 }));
    for _ in 0..8 {
        world.turn("Regenerate", [bash("head -c 1000000 /dev/urandom > data")]);
        assert!(world.checkpoint_bytes() < 5_500_000, "{}", world.checkpoint_bytes());
    }
    world.cli("undo").prints("restore data");
    world.cli("rewind 1").prints("a prompt whose checkpoint was dropped");
}

#[test]
fn what_git_holds_is_not_stored_again_and_outlives_gits_copy() {
    let world = World::new();
    world.with_git_identity().file("asset", noise(4 << 20)).file("lost", "only in the first commit").committed();
    world.turn("Delete", [bash("rm lost")]);
    assert!(world.checkpoint_bytes() < 5 << 20, "{}", world.checkpoint_bytes());

    world.sh("git commit -qa --amend -m second; git reflog expire --expire=now --all; git gc -q --prune=now");
    world.sh("touch -d '2 days ago' ~/.context/project-data/*/checkpoints/swept");
    world.turn("Sweep", [bash("touch other")]);
    assert!(world.checkpoint_bytes() < 5 << 20, "{}", world.checkpoint_bytes());
    world.cli("rewind 1").succeeded();
    assert_eq!(world.text("lost"), "only in the first commit");
}

#[test]
fn a_missing_copy_is_reported_and_its_renamed_original_stays() {
    let world = World::new();
    world.file("a", noise(1 << 20)).turn("Move", [bash("mv a b")]);
    world.sh("rm ~/.context/project-data/*/checkpoints/large/*");
    world.cli("undo --yes").prints("restore a (its saved copy is missing)");
    assert_eq!(world.bytes("b"), noise(1 << 20));
}

#[test]
fn a_file_that_outgrows_the_budget_during_a_turn_is_protected_too() {
    let world = World::new();
    world.settings(json!({ "checkpointBudgetMegabytes": 2 }));
    let [removed] =
        world.attempt_after(bash("touch a"), || _ = world.file("big.db", noise(3 << 20)), [bash("rm big.db")]);
    removed.fails(CANNOT_UNDO);
}
