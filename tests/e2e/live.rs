//! A real model in a real Ollama. `scripts/test-live` sets both up and runs this.

use std::time::Duration;

use crate::support::*;

#[test]
#[ignore = "needs a running Ollama; use scripts/test-live"]
fn a_real_model_answers_from_a_file_that_it_chose_to_read() {
    ["ollama", "openai-compatible"].into_iter().for_each(answers_from_a_file);
}

fn answers_from_a_file(provider: &str) {
    let host = std::env::var("CONTEXT_LIVE_OLLAMA").expect("CONTEXT_LIVE_OLLAMA names the server");
    let world = World::new();
    world.cli(&format!("provider {provider} http://{host}/v1")).succeeded();
    let code = fastrand::u32(1000..10_000).to_string();
    world.file("notes.txt", format!("The door code is {code}.\n"));
    // A model this small invents a folder for a bare file name.
    let task = &format!("Read the file {}/notes.txt and tell me the door code.", world.project.display());
    let mut command =
        world.bare(&["-p", task, "--model", "smollm2-tools", "--max-turns", "6", "--output-format", "stream-json"]);
    // Among nine tools it picks the wrong one about half the time.
    command.args(["--disallowedTools", "Bash,Edit,Write,Grep,Glob,TodoWrite,UseTool,Agent"]);
    let finished = Running::start(&mut command).wait_up_to(Duration::from_secs(900)).succeeded();

    let events = finished.json_lines();
    for event in events.iter().filter(|event| event["type"] != "text_delta") {
        println!("{event}");
    }
    assert!(
        events
            .iter()
            .any(|event| event["type"] == "tool_result" && event["name"] == "Read" && event["is_error"] == false)
    );
    assert!(finished.json()["result"].as_str().unwrap().contains(&code));
}
