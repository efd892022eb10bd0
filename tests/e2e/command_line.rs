//! `-p`: its input, formats, exit statuses, and what it does with nothing configured.

use crate::support::*;

#[test]
fn piped_input_follows_the_prompt_or_stands_alone() {
    let world = World::new();
    let service = Service::claude([say("One."), say("Two.")]);
    Running::with_input(&mut world.command(&service, &["-p", "Explain:"]), b"\xEF\xBB\xBFa log").wait().succeeded();
    Running::with_input(&mut world.command(&service, &["-p"]), b"el a\xF1o pasado").wait().succeeded();
    let said = |index| service.request(index).body["messages"][0]["content"][0]["text"].clone();
    assert_eq!([said(0), said(1)], ["Explain:\n\na log", "el año pasado"]);
}

#[test]
fn piped_input_that_is_binary_or_too_long_is_refused() {
    let world = World::new();
    let service = Service::claude([]);
    let piping = |input: &[u8]| Running::with_input(&mut world.command(&service, &["-p", "Look"]), input).wait();
    piping(b"\x7fELF\0\0").failed(1, "not text");
    piping(&vec![b'a'; 17 << 20]).failed(1, "over 16 MiB");
}

#[test]
fn json_gives_the_answer_and_the_usage_of_the_whole_turn() {
    let service = Service::claude([reply([text("First."), bash("true")]), say("Done.")]);
    let finished =
        World::new().task(&service, &["--output-format", "json", "--model", "claude-sonnet-4-6"]).succeeded();
    let [result] = &finished.json_lines()[..] else { panic!("{finished:?}") };
    assert_eq!([&result["subtype"], &result["result"], &result["stop_reason"]], ["success", "Done.", "end_turn"]);
    assert_eq!(result["num_turns"], 2);
    let usage = json!({ "input_tokens": 200, "output_tokens": 20, "cache_read_tokens": 120, "cache_write_tokens": 0 });
    assert_eq!(result["usage"], usage);
    let dollars = (80.0 * 3.0 + 120.0 * 0.3 + 20.0 * 15.0) / 1e6;
    assert!((result["total_cost_usd"].as_f64().unwrap() - dollars).abs() < 1e-9, "{result}");
}

#[test]
fn stream_json_gives_each_event_in_order() {
    let service = Service::claude([reply([thinking("Hm."), bash("echo hi")]), say("Done.")]);
    let events = World::new().task(&service, &["--output-format", "stream-json"]).succeeded().json_lines();
    let kinds: Vec<_> = events.iter().map(|event| &event["type"]).collect();
    assert_eq!(kinds, ["start", "thinking_delta", "assistant", "tool_result", "text_delta", "assistant", "result"]);
    assert_eq!(events[2]["tool_calls"][0]["arguments"], json!({ "command": "echo hi" }));
    assert_eq!(events[3]["text"], "hi");
}

#[test]
fn a_failure_before_the_turn_is_json_too() {
    let finished = World::new().task(&Service::claude([]), &["--output-format", "json", "--resume", "nope"]);
    assert_eq!(finished.failed(1, "no conversation has the id 'nope'").json()["is_error"], true);
}

#[test]
fn max_turns_stops_the_task_with_its_calls_answered() {
    let world = World::new();
    let service = Service::claude([reply([bash("echo 1")]), reply([bash("echo 2")]), say("Done.")]);
    let result = world.task(&service, &["--max-turns", "2", "--output-format", "json"]).failed(1, "--max-turns").json();
    assert_eq!(result["subtype"], "error_max_turns");
    world.task(&service, &["--continue"]).succeeded();
    service.results()[1].says("2");
}

#[test]
fn misuse_exits_with_2_and_says_what_is_right() {
    let world = World::new();
    let service = Service::claude([]);
    for (arguments, words) in [
        (&["-p"][..], "needs a task"),
        (&["fix", "the", "bug"], "Put the prompt in quotes"),
        (&["--model", "x", "config"], "comes before any flag"),
        (&["-p", "x", "--provider", "clod"], "claude, minimax, ollama"),
        (&["-p", "x", "--profile", "work"], "no profile 'work'"),
        (&["-p", "x", "--output-format", "yaml"], "stream-json"),
        (&["-p", "x", "--allowedTools", "Bash(git"], "not a rule"),
        (&["-p", "x", "--continue", "--resume", "1"], "cannot be used with"),
        (&["-p", "x", "--max-turns", "0"], "--max-turns"),
    ] {
        world.run(&service, arguments).failed(2, words);
    }
}

#[test]
fn with_nothing_set_up_three_lines_say_what_to_do() {
    let world = World::new();
    let not_ollama = Service::claude([]);
    let finished = Running::start(world.bare(&["-p", "Hi"]).env("OLLAMA_HOST", &not_ollama.url)).wait();
    let stderr = finished.failed(1, "ANTHROPIC_API_KEY").stderr;
    assert!(stderr.lines().count() == 3 && stderr.contains("ollama"), "{stderr}");
    Running::start(&mut world.bare(&["-p", "Hi", "--provider", "openai"])).wait().failed(1, "Set OPENAI_API_KEY");
}

#[test]
fn a_running_ollama_is_found_and_its_local_chat_model_is_used() {
    let world = World::new();
    let service = Service::new(Wire::Ollama, [say("One."), say("Two.")]);
    for address in [service.address.to_string(), format!("{}/v1/", service.url)] {
        Running::start(world.bare(&["-p", "Hi"]).env("OLLAMA_HOST", address)).wait().succeeded();
    }
    assert_eq!([0, 1].map(|index| service.request(index).body["model"].clone()), ["local", "local"]);
}

#[test]
fn a_key_that_may_be_for_another_program_does_not_take_work_off_this_machine() {
    let world = World::new();
    let local = Service::new(Wire::Ollama, [say("Local.")]);
    let hosted = Service::new(Wire::Gemini, [say("Hosted.")]);
    Running::start(world.command(&local, &["-p", "Hi"]).envs(hosted.environment())).wait().prints("Local.");
    let mut asked_for = world.command(&local, &["-p", "Hi", "--provider", "gemini"]);
    Running::start(asked_for.envs(hosted.environment())).wait().prints("Hosted.");
}

#[test]
fn a_model_name_chooses_between_two_keys() {
    let claude = Service::claude([]);
    let openai = Service::new(Wire::Responses, [say("From OpenAI.")]);
    let world = World::new();
    let finished =
        Running::start(world.command(&claude, &["-p", "Hi", "--model", "gpt-5.5"]).envs(openai.environment())).wait();
    assert_eq!(finished.succeeded().stdout, "From OpenAI.\n");
}

#[test]
fn settings_are_read_as_windows_saves_them_and_a_mistake_names_its_line() {
    let world = World::new();
    let service = Service::claude([say("Done.")]);
    world.file("../.context/settings.json", "\u{feff}{\r\n\"maxOutputTokens\": 5000,\r\n\"other\": 1\r\n}\r\n");
    world.task(&service, &[]).succeeded();
    assert_eq!(service.request(0).body["max_tokens"], 5000);
    world.file("../.context/settings.json", "{\n\"maxRetries\": \"many\"\n}");
    world.task(&service, &[]).failed(1, "settings.json").failed(1, "line 2");
}

#[test]
fn escape_sequences_in_an_answer_are_printed_harmlessly() {
    let service = Service::claude([say("\x1b]0;title\x07\u{9b}2Jok")]);
    assert_eq!(World::new().task(&service, &[]).succeeded().stdout, "␛]0;title␇\u{fffd}2Jok\n");
}
