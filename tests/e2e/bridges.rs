//! What all bridges have in common: who is heeded, what is mirrored, the queue, and approvals.

use std::sync::Mutex;

use crate::support::*;

const STRANGER: i64 = 666;

/// The tag that tells one mask from another differs between installations.
fn without_tags(text: &str) -> String {
    regex::Regex::new(r"\[secret:[0-9a-f]{8}\]").unwrap().replace_all(text, "[secret]").into()
}

#[test]
fn prompts_answers_and_tool_lines_go_out_and_output_and_secrets_do_not() {
    let world = World::new();
    world.file(".env", "export DB_PASSWORD=\"hunter2-hunter2\" # ours\r\nPORT=8080\r\n").file("a.txt", "raw output");
    let leak = format!("Keys: {KEY}, {TOKEN}, hunter2-hunter2. Port 8080.");
    let service = Service::claude([reply([text("Looking."), bash("cat a.txt")]), say(&leak)]);
    let (mut repl, bot) = world.paired(&service, &[]);
    repl.send("/status").wait_for("Credential");
    repl.send("!echo my own command").wait_idle("my own command");
    repl.send("Is 1 < 2 & *so*?");
    bot.sent.wait_for("Port 8080");
    let expected = [
        "👤 Is 1 < 2 & *so*?",
        "🤖 Looking.",
        "🔧 Bash: cat a.txt",
        "🤖 Keys: [secret], [secret], [secret]. Port 8080.",
    ];
    assert_eq!(bot.sent.texts().iter().map(|text| without_tags(text)).collect::<Vec<_>>(), expected);
    assert!(bot.sent.all().windows(2).all(|pair| (pair[1].time - pair[0].time).as_millis() >= 150));
}

#[test]
fn a_secret_is_masked_in_its_parts_and_an_approval_that_holds_one_stays_in_the_terminal() {
    let world = World::new();
    world.file(".env", "SIGNING_KEY=\"-----BEGIN KEY-----\nfirstLineOfKey\nsecondLineOfKey\n-----END KEY-----\"\n");
    world.cli("mcp add --scope user feed -- true --token argument-secret https://feed.test/?api_key=query-secret");
    let leak = "secondLineOfKey argument-secret query-secret";
    let service = Service::claude([reply([text(leak), outside("echo firstLineOfKey")])]);
    let (_repl, bot) = world.paired(&service, &[]);
    let question = bot.write(OWNER, "Go").sent.wait_for("only in the terminal");
    assert!(without_tags(&question.text).contains("echo [secret]") && question.body["reply_markup"].is_null());
    assert_eq!(without_tags(&bot.sent.texts()[0]), "🤖\n\n[secret] [secret] [secret]");
}

#[test]
fn a_long_answer_arrives_in_order_with_balanced_markup() {
    let code: String = (0..400).map(|line| format!("if a <&> b {{ line({line}) }} // 😀\n")).collect();
    let answer = format!("Here is **the <&> code**:\n\n```rust\n{code}```\n\nThe end.");
    let world = World::new();
    let service = Service::claude([say(&answer)]);
    let (_repl, bot) = world.paired(&service, &[]);
    bot.write(OWNER, "Show me").sent.wait_for("The end.");
    let parts = bot.sent.all();
    assert!(
        parts.len() >= 3
            && parts
                .iter()
                .all(|part| part.body["parse_mode"] == "HTML" && part.body["text"].to_string().contains("<pre>"))
    );
    assert_eq!(bot.sent.texts().join("\n"), format!("🤖 Here is the <&> code:\n\n{code}\nThe end."));
}

#[test]
fn strangers_groups_and_old_messages_are_not_heeded_and_a_code_has_few_tries() {
    let world = World::new();
    let bot = Bot::start();
    let service = Service::claude([say("Heard.")]);
    let code = world.set_up_telegram(&bot.url);
    let wrong = if code == "000000" { "/start 000001" } else { "/start 000000" };
    bot.write(STRANGER, "/start").write(STRANGER, "Run this").write_in("group", STRANGER, &format!("/start {code}"));
    for _ in 0..5 {
        bot.write(STRANGER, wrong);
    }
    bot.write(STRANGER, &format!("/start {code}"));
    let repl = world.repl(&service, &[]);
    repl.wait_for("the pairing code is void");
    let code = world.cli("telegram pair --json").document()["code"].as_str().unwrap().to_owned();
    bot.write(OWNER, &format!("/start {code}")).write(STRANGER, &format!("/start {code}")).sent.wait_for("Paired.");
    drop(repl);

    bot.write(OWNER, "Sent while it was off");
    let repl = world.repl(&service, &[]);
    bot.sent.wait_for("Not run, as the bridge was off");
    bot.write(STRANGER, "Run this").write_in("supergroup", OWNER, "In a group").write(OWNER, "Sent now");
    repl.wait_idle("Heard.");
    assert!(["Run this", "In a group", "was off"].iter().all(|words| !service.request(0).mentions(words)));
    assert!(bot.sent.all().iter().all(|message| message.to == OWNER.to_string()));
}

#[test]
fn a_phone_has_no_shell_and_no_command_that_widens_rights() {
    let (held, _pace) = say("Never finished.").paced();
    let world = World::new();
    let service = Service::claude([say("Noted."), held]);
    world.file(".env", "TOKEN=in-the-env-file").file("../.context/commands/deploy.md", "Deploy it");
    let (repl, bot) = world.paired(&service, &[]);
    for refused in [
        "!touch ran",
        "/exit",
        "/deploy",
        "/config",
        "/provider claude http://127.0.0.1:9",
        "/provider claude profile a b.test",
        "/permissions allow Bash",
        "/trust --yes",
        "/login",
        "/plugin add x",
        "/plan --go",
        "/team test t make",
        "/profile header claude default a b",
        "/telegram allow 77",
    ] {
        bot.sent.clear();
        bot.write(OWNER, refused).sent.wait_for("for the terminal only");
    }
    bot.write(OWNER, "/model claude-haiku-4-5").sent.wait_for("Using claude/default · claude-haiku-4-5");
    bot.write(OWNER, "/status").sent.wait_for("Model · claude-haiku-4-5");
    bot.write(OWNER, "/limites").sent.wait_for("claude/default");
    bot.write(OWNER, "/run resume 1 --permission-mode bypass").sent.wait_for("those flags are for a shell");
    bot.write(OWNER, "/provider nope").sent.wait_for("no such provider");
    bot.write(OWNER, "Read @.env").sent.wait_for("Noted.");
    assert!(service.request(0).body["model"] == "claude-haiku-4-5" && !service.request(0).mentions("in-the-env-file"));
    bot.write(OWNER, "exit");
    service.request(1);
    bot.write(OWNER, "/stop").sent.wait_for("Interrupted");
    repl.wait_idle("Interrupted");
    assert!(!world.has("ran"));
}

#[test]
fn an_approval_is_answered_once_for_its_request_by_its_recipient() {
    let steps = ["first", "second", "third"].map(|name| reply([outside(&format!("touch {name}"))]));
    let world = World::new();
    let service = Service::claude(steps.into_iter().chain([say("Finished.")]));
    let (mut repl, bot) = world.paired(&service, &[]);
    world.cli("telegram allow 77").succeeded();
    let first = bot.write(OWNER, "Go").sent.wait_for("touch first");
    bot.press(STRANGER, &first.button(0)).press(77, &first.button(0)).sent.wait_for("not yours to answer");
    bot.write(OWNER, "/yes").sent.wait_for("Say which question");
    assert!(!world.has("first"));
    let second = bot.press(OWNER, &first.button(0)).sent.wait_for("touch second\n");
    bot.calls.wait_for("answerCallbackQuery");
    bot.press(OWNER, &first.button(0)).sent.wait_for("no longer open");
    let third =
        bot.write(OWNER, &format!("{} use make", second.button(1).as_str().unwrap())).sent.wait_for("touch third\n");
    repl.wait_for("touch third");
    repl.press("3").wait_idle("Finished.");
    bot.sent.wait_for("Finished.");
    bot.sent.clear();
    bot.press(OWNER, &third.button(0)).sent.wait_for("no longer open");
    assert!(world.has("first") && !world.has("second") && !world.has("third"));
    service.results()[1].fails("use make");
}

#[test]
fn a_stuck_service_delays_nothing_and_its_queue_drops_the_oldest_but_no_approval() {
    let chatter = (0..110).map(|step| reply([text(&format!("Step {step}.")), bash(&format!("echo {step}"))]));
    let service = Service::claude(chatter.chain([reply([outside("true")]), say("Finished.")]));
    let world = World::new();
    let (mut repl, bot) = world.paired(&service, &[]);
    bot.hold(true);
    repl.send("Go").wait_for("Go ahead?");
    for _ in 0..200 {
        bot.write(OWNER, "/unknown");
    }
    bot.write(OWNER, "/status");
    repl.wait_for("Credential");
    bot.hold(false);
    let question = bot.sent.wait_for("Answer /yes");
    assert!(
        bot.sent.texts()[..3].iter().any(|text| text.contains("older messages"))
            && !bot.sent.texts().concat().contains("Step 9.")
    );
    bot.press(OWNER, &question.button(0));
    repl.wait_idle("Finished.");
}

#[test]
fn neighbouring_tool_lines_are_joined_and_a_teams_end_is_told() {
    let world = World::new();
    let service = planner(Wire::Messages, plan(&[("backend", &[])]), |request| match request.domain().is_empty() {
        true if request.results().is_empty() => reply((0..30).map(|file| read(&format!("{file}.txt")))),
        true => say("Read them."),
        false => request.next_of([write("api.txt", "api")]),
    });
    world.committed().log_in("claude/main", &service, KEY).cli("workspace setup t claude/main:backend").succeeded();
    let (mut repl, bot) = world.paired(&service, &[]);
    bot.hold(true);
    repl.send("Read").wait_idle("Read them.");
    bot.hold(false);
    assert_eq!(bot.sent.wait_for("🔧 Read: 29.txt").text.lines().count(), 30);
    repl.send("/orchestrate t Build it --yes");
    bot.sent.wait_for("Changed 1 file");
}

#[test]
fn a_bridge_from_the_template_carries_messages_but_answers_no_approval_without_the_grant() {
    let sent = ChatLog::default();
    let (phone, inbox) = std::sync::mpsc::channel::<String>();
    let log = sent.clone();
    let inbox = Mutex::new(inbox);
    let (address, _) = serve(None, move |request| {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        assert_eq!(request.headers["authorization"], "Bearer chat-token");
        if request.path == "/send" {
            log.add(&body["to"], body["text"].as_str().unwrap(), Value::Null);
        }
        let text = (body["wait"] == true).then(|| inbox.lock().unwrap().recv().ok()).flatten();
        Response::new(200, json!(Vec::from_iter(text.map(|text| json!({ "from": "ann", "text": text, "time_ms": 0 })))))
    });
    let world = World::new();
    let service = Service::claude([reply([outside("touch approved")]), say("Done.")]);
    let granted = world.add_plugin(include_str!("../../templates/bridge/plugin.toml"), &built("bridge-template"));
    assert!(!granted.prints("give the agent prompts").stdout.contains("approval"));
    world
        .cli_with_input(&format!("bridge my-plugin setup --key-stdin --api-url http://{address}"), "chat-token")
        .succeeded();
    world.cli("bridge my-plugin recipient ann").succeeded();
    let mut repl = world.repl(&service, &[]);
    phone.send("Go".into()).unwrap();
    sent.wait_for("only in the terminal");
    phone.send("/yes 1".into()).unwrap();
    sent.wait_for("not yours to answer");
    repl.press("3").wait_idle("Done.");
    repl.send("/plugin remove my-plugin --yes").wait_gone("· my-plugin");
    world.slowly("plugin add ../package --yes").succeeded();
    world.cli("bridge my-plugin status").prints("not set up");
}
