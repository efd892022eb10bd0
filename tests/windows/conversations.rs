//! Whole tasks, what is stored of them, and conversations in the background.

use crate::support::*;

#[test]
fn a_task_is_done_resumed_and_undone() {
    let world = World::new();
    world.file("src/cart.py", "def total(a, b):\r\n    return a + b\r\n").file("notes.txt", "old");
    let [shown, edited, ran] = world.calls(
        ALLOWED,
        [
            read(r"src\cart.py"),
            edit("src/cart.py", "def total(a, b):\n    return a + b", "def total(a, b):\n    return a - b"),
            bash("echo made >made.txt; echo new >notes.txt; echo finished"),
        ],
    );
    shown.says("return a + b");
    assert!(!edited.is_error, "{edited:?}");
    ran.says("finished");
    assert_eq!(world.text("src/cart.py"), "def total(a, b):\r\n    return a - b\r\n");

    let service = Service::claude([say("Yes.")]);
    world.start(&service, &["-p", "Did it work?", "--continue"]).wait().prints("Yes.");
    assert!(service.request(0).mentions("finished"));
    assert!(service.request(0).system().contains("Git Bash"));

    world.cli(&["diff"]).prints("src/cart.py");
    for _turn in 0..2 {
        world.cli(&["undo", "--yes"]).succeeded();
    }
    assert_eq!(world.text("src/cart.py"), "def total(a, b):\r\n    return a + b\r\n");
    assert_eq!(world.text("notes.txt"), "old");
    assert!(!world.has("made.txt"));
}

#[test]
fn with_no_sandbox_a_change_needs_a_yes() {
    let world = World::new();
    let [written, ran, looked] = world.calls(&[], [write("a.txt", "1"), bash("echo 1 >b.txt"), bash("echo harmless")]);
    assert!(written.is_error && ran.is_error && !world.has("a.txt") && !world.has("b.txt"));
    looked.says("harmless");
    // It compiles every plugin, which takes long in a debug build.
    Running::start(&mut world.bare(&["doctor"])).wait_up_to(10 * PATIENCE).prints("there is no sandbox on Windows yet");
}

#[test]
fn a_key_is_stored_under_a_protected_master_key() {
    let world = World::new();
    let service = Service::claude([say("Hello.")]);
    let address = format!("{}/v1", service.url);
    let mut login = world.bare(&["login", "--profile", "claude/work", "--base-url", &address, "--key-stdin"]);
    Running::with_input(&mut login, KEY.as_bytes()).wait().succeeded();
    world.cli(&["-p", "Hi"]).prints("Hello.");
    // The key itself has 32 bytes, and DPAPI's wrapping has many more.
    assert!(std::fs::read(world.home.join(".context/provider-state.key")).unwrap().len() > 100);
}

#[test]
fn a_conversation_goes_on_in_the_background_until_it_is_stopped() {
    let world = World::new();
    let (slow, _release) = say("Still here.").paced();
    let service = Service::claude([slow]);
    let started = world.start(&service, &["--background", "Think"]).wait().succeeded();
    let id = started.stdout.trim();
    service.request(0);
    world.cli(&["ps"]).prints(id);
    assert_eq!(world.start(&service, &["-p", "Hi", "--resume", id]).wait().status, Some(1), "it should be locked");
    world.cli(&["stop", id]).prints("Stopped 1");
    world.cli(&["ps"]).prints("Nothing is running");
}

#[test]
fn a_plugin_and_a_server_that_is_a_cmd_file_are_called() {
    let world = World::new();
    world.file("data.json", r#"{"answer": 42}"#);
    let binary = std::path::absolute(BINARY).unwrap();
    world.file("../bin/inner.cmd", format!("@\"{}\" mcp %1\r\n", binary.display()));
    let path = format!("{};{}", world.home.join("bin").display(), std::env::var("PATH").unwrap());
    world.cli(&["mcp", "add", "inner", "--env", &format!("PATH={path}"), "--", "inner", "serve"]).succeeded();
    let [queried, served] = world.calls(
        BYPASS,
        [
            call("jq", json!({ "filter": ".answer", "path": "data.json" })),
            call("mcp__inner__Read", json!({ "file_path": "data.json" })),
        ],
    );
    queried.says("42");
    served.says("answer");
}
