//! Real projects, with real dependencies, in the sandbox. These download packages, so they run on request.

use std::process::Command;

use crate::support::*;

/// Prepares the project as its user would, with their own home folder, and has the model run `check` unasked.
fn passes_unasked(world: &World, prepare: &str, check: &str, sign: &str) {
    assert!(Command::new("sh").args(["-ec", prepare]).current_dir(&world.project).status().unwrap().success());
    let service = Service::claude([reply([bash(check)]), say("Done.")]);
    let mut command = world.command(&service, &["-p", "Go"]);
    let own =
        ["HOME", "CARGO_HOME", "RUSTUP_HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    Running::start(command.envs(own).env("CONTEXT_CONFIG_DIR", &world.config)).wait().succeeded();
    service.results()[0].says(sign);
}

#[test]
#[ignore = "downloads packages"]
fn cargo_test() {
    let world = World::new();
    world
        .file("Cargo.toml", "[package]\nname = 'demo'\nedition = '2024'\n[dependencies]\nitoa = '1'\n")
        .file("src/lib.rs", "#[test] fn formats() { assert_eq!(itoa::Buffer::new().format(7), \"7\"); }");
    passes_unasked(&world, "git init -q; cargo fetch -q", "cargo test", "1 passed");
}

#[test]
#[ignore = "downloads packages"]
fn pytest_in_a_virtual_environment() {
    let world = World::new();
    world.file("test_demo.py", "import six\ndef test_six(tmp_path): (tmp_path / 'f').write_text(six.u('x'))\n");
    let prepare = "git init -q; python3 -m venv .venv; .venv/bin/pip install -q pytest six";
    passes_unasked(&world, prepare, ". .venv/bin/activate && pytest", "1 passed");
}

#[test]
#[ignore = "downloads packages"]
fn npm_test() {
    let world = World::new();
    world
        .file("package.json", json!({ "scripts": { "test": "mocha" } }).to_string())
        .file("test/demo.js", "it('knows a number', () => require('assert')(require('is-number')(7)))");
    passes_unasked(&world, "git init -q; npm install --silent mocha@10 is-number", "npm test", "1 passing");
}
