//! Writing, adding, updating and removing plugins.

use std::path::Path;
use std::process::Command;

use crate::support::*;

const TOOL: &str = include_str!("../../templates/tool/plugin.toml");

fn count_words() -> Part {
    call("my-plugin", json!({ "path": "a.md" }))
}

/// Runs a task that needs a tool call, through a provider that speaks Chat Completions.
fn chat_through(provider: &str, world: &World) {
    let service = Service::new(Wire::Chat, [reply([text("Looking."), bash("echo $((6 * 7))")]), say("It is 42.")]);
    world.log_in(&format!("{provider}/main"), &service, KEY).cli("provider list").prints(provider);
    assert_eq!(world.slowly("-p Compute").succeeded().stdout, "It is 42.\n");
    assert_eq!(service.results()[0].text, "42");
}

#[test]
fn a_new_rust_provider_builds_outside_the_checkout_installs_and_chats() {
    let world = World::new();
    world.cli("plugin new provider acme-ai").prints("cargo build --release");
    world.cli("plugin add acme-ai").failed(1, "Build it first");
    // Its dependencies are kept between runs.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("new-plugin");
    std::fs::create_dir_all(&target)
        .and(std::os::unix::fs::symlink(target, world.project.join("acme-ai/target")))
        .unwrap();
    let mut build = Command::new(env!("CARGO"));
    Running::start(build.args(["build", "--release"]).current_dir(world.project.join("acme-ai")))
        .wait_up_to(LONG_PATIENCE)
        .succeeded();
    world
        .slowly("plugin add acme-ai")
        .failed(1, "Have the value of ACME_AI_API_KEY sent to https://api.example.com")
        .failed(1, "--yes");
    world.slowly("plugin add acme-ai --yes").prints("Installed acme-ai");
    chat_through("acme-ai", &world);
    world.cli("plugin remove acme-ai --yes").succeeded();
    world.slowly("plugin add acme-ai --yes").succeeded();
    assert!(!world.cli("profile list").succeeded().stdout.contains("main"), "its keys outlived it");
}

#[test]
fn the_python_example_installs_and_chats_through_wasi() {
    let world = World::new();
    let example = in_repository("examples/python-provider");
    world.sh(&format!("cp -r '{}' example", example.display()));
    let mut build = Command::new(peer("python/bin/componentize-py"));
    build.arg("-d").arg(in_repository("wit")).args(["-w", "provider", "componentize", "app", "-o", "plugin.wasm"]);
    Running::start(build.current_dir(world.project.join("example"))).wait_up_to(LONG_PATIENCE).succeeded();
    world.slowly("plugin add example --yes").prints("Installed python-example");
    chat_through("python-example", &world);
}

#[test]
fn an_update_asks_only_for_what_is_new_and_a_plugin_can_be_switched_off() {
    let world = World::new();
    let wasm = built("tool-template");
    world.file("a.md", "one two three").add_plugin(TOOL, &wasm).prints("Read project files that match *.md");
    assert!(world.ask("Hi").mentions("my-plugin"));
    world.calls([count_words()])[0].says("3 words");
    world
        .file("../package/plugin.toml", TOOL.replace("Count the", "Tally the"))
        .cli("plugin add ../package")
        .prints("nothing new");
    world.file("../package/plugin.toml", TOOL.replace("# origins", "origins"));
    assert!(
        !world
            .cli("plugin add ../package")
            .failed(1, "also asks to:\n- Connect to https://api.example.com")
            .stderr
            .contains("Read project")
    );
    assert_eq!(world.cli("plugin show my-plugin --json").document()["grants"].as_array().unwrap().len(), 1);

    world.cli("plugin disable my-plugin").succeeded();
    world.calls([count_words()])[0].fails("There is no tool");
    world.cli("plugin enable my-plugin").succeeded();
    world.calls([count_words()])[0].says("3 words");
    world.cli("plugin remove jq --yes").failed(1, "part of Context Code");
}

#[test]
fn a_packed_plugin_is_added_from_a_url_only_with_its_checksum() {
    let world = World::new();
    world.file("p/plugin.toml", TOOL.replace("my-plugin", "packed")).file("p/plugin.wasm", built("tool-template"));
    let checksum = world.slowly("plugin pack p").succeeded().stdout[..64].to_owned();
    let packed = world.bytes("packed.plugin.wasm");
    let (address, _) = serve(None, move |_| Response { chunks: vec![packed.clone()], ..Response::new(200, "") });
    world.cli(&format!("plugin add http://{address}/p.wasm --yes")).failed(1, "--sha256");
    world
        .cli(&format!("plugin add http://{address}/p.wasm --yes --sha256 {}", "0".repeat(64)))
        .failed(1, "not the one that you gave");
    world.slowly(&format!("plugin add http://{address}/p.wasm --yes --sha256 {checksum}")).prints("Installed packed");
    world.slowly("plugin check packed.plugin.wasm").prints("a valid tool");
}

#[test]
fn a_plugin_that_is_wrong_or_claims_what_is_anothers_is_refused() {
    let world = World::new();
    let wasm = built("tool-template");
    let provider = "name = 'misfit'\ndescription = ''\n[provider]\nbase-url = 'https://example.com'\n";
    for (manifest, complaint) in [
        (provider.into(), "does not fit its kind's world"),
        (
            format!("{provider}base-url-variable = 'ANTHROPIC_API_KEY'"),
            "claims ANTHROPIC_API_KEY, which the claude plugin has",
        ),
        (TOOL.replace("# variables = [\"REGION\"]", "variables = ['OPENAI_API_KEY']"), "claims OPENAI_API_KEY"),
        (TOOL.replace("my-plugin", "jq"), "claims jq"),
        (TOOL.replace("my-plugin", "bash"), "Context Code's own"),
        (TOOL.replace("read =", "raed ="), "plugin.toml:8: unknown field `raed`"),
    ] {
        world.add_plugin(&manifest, &wasm).failed(1, complaint);
    }
    world.add_plugin(TOOL, b"<html>").failed(1, "not WebAssembly");
}

#[test]
fn a_broken_or_altered_plugin_is_named_and_skipped() {
    let world = World::empty();
    world.add_plugin(&format!("\u{feff}{}", TOOL.replace('\n', "\r\n")), &built("tool-template")).succeeded();
    world.sh("cd ../.context; rm -r compiled-plugins; printf X | dd of=$(echo wasm-plugins/*) bs=1 seek=999 conv=notrunc 2>&1");
    world.calls([count_words()])[0].fails("is not what you approved");
    world.sh("rm ../.context/wasm-plugins/*");
    let finished = world.task(&Service::claude([say("Done.")]), &[]).prints("Done.");
    assert!(finished.stderr.contains("The my-plugin plugin is skipped"), "{finished:?}");
    world.cli("plugin list").prints("broken");
}
