//! The store and the compile cache, shared between processes.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rusqlite::Connection;

use crate::support::*;

const STORE: &str = "provider-state.sqlite3";

#[test]
fn sixteen_processes_start_at_once_on_an_empty_folder() {
    let world = World::empty();
    let service = Service::claude((0..16).map(|_| say("Done.")));
    let all: Vec<_> = (0..16).map(|_| Running::start(&mut world.command(&service, &["-p", "Go"]))).collect();
    for running in all {
        assert_eq!(running.wait_up_to(4 * PATIENCE).succeeded().stderr, "");
    }
    let store = Connection::open(world.config.join(STORE)).unwrap();
    let number = |query| store.query_row(query, [], |row| row.get::<_, u32>(0)).unwrap();
    assert_eq!([number("SELECT count(*) FROM conversations"), number("SELECT count(*) FROM messages")], [16, 32]);
    for path in [world.config.clone(), world.config.join(STORE)] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "others can read {path:?}");
    }
}

#[test]
fn a_conversation_is_open_in_one_process_at_a_time() {
    // Opening and closing the lock file would free the lock.
    let search = call("Grep", json!({ "pattern": "x", "path": "~" }));
    let (slow, go_on) = say("First.").paced();
    let world = World::new();
    let service = Service::claude([reply([search]), slow, say("Second.")]);
    let first = Running::start(&mut world.command(&service, &["-p", "Go", "--permission-mode", "bypass"]));
    service.request(1);
    world.task(&service, &["--continue"]).failed(1, "open in another process");
    drop(go_on);
    first.wait().succeeded();
    world.task(&service, &["--continue"]).succeeded();
}

#[test]
fn a_store_from_another_program_or_a_newer_version_is_left_alone() {
    for (setup, words) in [
        ("CREATE TABLE theirs (x)", "another program wrote it"),
        ("PRAGMA application_id = 0x43747843; PRAGMA user_version = 999", "a newer Context Code wrote it"),
    ] {
        let world = World::new();
        let path = world.config.join(STORE);
        Connection::open(&path).unwrap().execute_batch(setup).unwrap();
        let before = fs::read(&path).unwrap();
        world.task(&Service::claude([]), &[]).failed(1, words);
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}

#[test]
fn a_plugin_is_compiled_once_on_first_use_and_again_if_the_cache_is_damaged() {
    let world = World::empty();
    let service = Service::claude((0..3).map(|_| say("Done.")));
    let cache = world.config.join("compiled-plugins");
    let entry_after_a_run = || {
        world.task(&service, &[]).succeeded();
        let path = cache.join("claude").read_dir().unwrap().next().unwrap().unwrap().path();
        (path.metadata().unwrap().ino(), path)
    };
    let (first, path) = entry_after_a_run();
    assert_eq!(cache.read_dir().unwrap().count(), 1, "an unused plugin was compiled");
    assert_eq!(entry_after_a_run().0, first);
    let mut damaged = fs::read(&path).unwrap();
    damaged[20_000..30_000].fill(0xCC);
    fs::write(&path, &damaged).unwrap();
    entry_after_a_run();
    assert!(fs::read(&path).unwrap() != damaged);
}

#[test]
fn the_config_folder_can_be_moved() {
    let world = World::new();
    let service = Service::claude([say("One."), say("Two.")]);
    world.settings(json!({ "maxOutputTokens": 5000 }));
    let run = |variables: &[(&str, &std::path::Path)]| {
        let mut command = world.command(&service, &["-p", "Go"]);
        Running::start(command.env("HOME", &world.project).envs(variables.iter().copied())).wait().succeeded();
    };
    run(&[("CLAUDE_CONFIG_DIR", &world.config)]);
    run(&[("CLAUDE_CONFIG_DIR", &world.project), ("CONTEXT_CONFIG_DIR", &world.config)]);
    assert_eq!([0, 1].map(|index| service.request(index).body["max_tokens"] == 5000), [true, true]);
    assert!(!world.has(".context") && !world.has(STORE));
}
