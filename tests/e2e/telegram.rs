//! Setting Telegram up, and its bad days.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use crate::support::*;

#[test]
fn the_wizard_checks_the_token_and_the_bridge_starts_again_with_the_next_repl() {
    let world = World::new();
    let bot = Bot::start();
    let service = Service::claude([say("Hello.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send(&format!("/tele setup --api-url {}", bot.url)).wait_for("@BotFather");
    repl.press(ENTER).wait_for("Step 2 of 3");
    repl.send("not a token").wait_for("looks like 123456789:ABC-def");
    repl.send("1:another_bots_token").wait_for("does not know this token");
    repl.send(TOKEN).wait_for("Step 3 of 3");
    let screen = repl.press(ENTER).wait_for("/start ");
    bot.write(OWNER, screen.lines().find(|line| line.starts_with("/start ")).unwrap());
    repl.wait_for(&format!("paired with {OWNER}"));
    assert!(!repl.everything().contains("bots_token") && !world.stores(TOKEN));
    drop(repl);

    let mut repl = world.repl(&service, &[]);
    repl.wait_for("telegram: online as @coder_bot");
    repl.send("Hi");
    assert_eq!(bot.sent.wait_for("🤖 Hello.").to, OWNER.to_string());
    repl.send("/bot").wait_for("Change the recipient");
    repl.press(ENTER).wait_for("telegram is off");
    assert_eq!(world.cli("telegram status --json").document()["on"], false);
}

#[test]
fn setup_in_a_shell_saves_no_bad_token() {
    let world = World::new();
    let bot = Bot::start();
    let setup = format!("telegram setup --key-stdin --api-url {}", bot.url);
    world.cli_with_input(&setup, "").failed(1, "no key was given");
    let refused = world.cli_with_input(&setup, "1:another_bots_token").failed(1, "does not know this token");
    assert!(!refused.stderr.contains("another_bots_token"));
    world.cli("telegram start").failed(1, "context telegram setup");
    world.cli("telegram setup").failed(1, "--key-stdin");
    world.cli_with_input(&setup, &format!("\u{feff}{TOKEN}\r\n")).prints("/start ");
    world.cli("telegram").prints("on, but no REPL is running it");
    world.cli("telegram allow @someone").failed(1, "can change hands");
    world.cli("telegram unlink --yes").prints("Deleted");
    world.cli("telegram").prints("not set up");
}

#[test]
fn conflicts_rate_limits_and_dropped_connections_lose_nothing() {
    let world = World::new();
    let service = Service::claude([say("The answer."), say("*Plain* after all.")]);
    let (repl, bot) = world.paired(&service, &[]);
    bot.fail("getUpdates", refusal(409, "Conflict: terminated by other getUpdates request", Value::Null));
    repl.wait_for("another program is reading");
    bot.fail("getUpdates", refusal(409, "Conflict: can't use getUpdates method while webhook is active", Value::Null))
        .fail("getUpdates", dropped());
    bot.calls.wait_for("deleteWebhook");
    bot.fail("sendMessage", refusal(429, "Too Many Requests", json!({ "retry_after": 2 })))
        .fail("sendMessage", dropped());
    bot.calls.clear();
    bot.write(OWNER, "A question");
    bot.sent.wait_for("The answer.");
    let tries: Vec<_> = bot.calls.all().into_iter().filter(|call| call.text == "sendMessage").collect();
    assert!(tries.len() == 3 && (tries[1].time - tries[0].time).as_secs() >= 2, "{tries:?}");

    bot.fail("sendMessage", refusal(400, "Bad Request: can't parse entities", Value::Null)).write(OWNER, "Another");
    assert_eq!(bot.sent.wait_for("*Plain* after all.").body["parse_mode"], Value::Null);
    assert_eq!(service.requests().len(), 2);
    bot.fail("getUpdates", refusal(401, "Unauthorized", Value::Null));
    repl.wait_for("telegram: stopped: Telegram does not know this token");
    repl.wait_for("telegram offline");
}

#[test]
fn of_two_terminals_one_has_the_bot_and_the_other_says_so() {
    let world = World::new();
    let service = Service::claude([say("Once.")]);
    let (first, bot) = world.paired(&service, &[]);
    let mut second = world.repl(&service, &[]);
    second.wait_for("another terminal has this bridge");
    world.cli("telegram status").prints("in use by another terminal");
    bot.write(OWNER, "Who answers?");
    first.wait_idle("Once.");
    assert!(!second.everything().contains("Who answers?"));
    let mut first = first;
    assert_eq!(first.send("/exit").exit_status(), 0);
    second.send("/telegram start").wait_for("online as @coder_bot");
}

#[test]
fn legacy_settings_are_imported_once() {
    let telegram = json!({ "token": TOKEN, "allowedUserIds": [12], "primaryChatId": 34, "isRunning": false });
    let whatsapp =
        json!({ "primaryRecipient": "+573001234567", "allowedNumbers": ["+57 310 987 6543"], "running": false });
    let world = World::new();
    world.file(
        "../.context/.config.json",
        format!("\u{feff}{:#}", json!({ "telegramBot": telegram, "whatsappBot": whatsapp })),
    );
    assert_eq!(world.cli("telegram status --json").document()["allowed"], json!(["12", "34"]));
    assert_eq!(world.cli("whatsapp status --json").document()["allowed"], json!(["+573109876543", "+573001234567"]));
    assert!(!world.has("../.context/.config.json") && !world.stores(TOKEN));

    let world = World::new();
    let shared = json!({ "telegramBot": telegram, "theme": "dark" }).to_string();
    world.file("../.context.json", &shared).cli("telegram status").prints("34");
    world.cli("telegram unlink --yes").succeeded();
    world.cli("telegram status").prints("not set up");
    assert_eq!(world.text("../.context.json"), shared);
}

#[test]
fn an_independent_server_pairs_prompts_approves_and_answers() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let script = format!(
        "const server = new (require('{}'))({{ port: {port}, host: '127.0.0.1' }});
         server.on('AddedBotMessage', () => console.log(JSON.stringify(server.storage.botMessages.at(-1).message)));
         server.start().then(() => console.log('{{}}'));
         process.stdin.on('end', () => process.exit()).resume();",
        peer("node_modules/telegram-test-api")
    );
    let mut server =
        Command::new("node").args(["-e", &script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let output = BufReader::new(server.stdout.take().unwrap());
    let sent = ChatLog::default();
    let log = sent.clone();
    std::thread::spawn(move || {
        for message in output.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()) {
            log.add(&message["chat_id"], message["text"].as_str().unwrap_or("ready"), message.clone());
        }
    });
    let as_user = |route: &str, mut body: Value| {
        body["botToken"] = TOKEN.into();
        body["from"] = json!({ "id": 7 });
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let body = body.to_string();
        write!(
            stream,
            "POST /{route} HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    };
    let chat = json!({ "id": 7, "type": "private" });

    sent.wait_for("ready");
    let world = World::new();
    let service = Service::claude([reply([outside("touch approved")]), say("Done.")]);
    let code = world.set_up_telegram(&format!("http://127.0.0.1:{port}"));
    let _repl = world.repl(&service, &[]);
    as_user("sendMessage", json!({ "chat": chat, "text": format!("/start {code}") }));
    sent.wait_for("Paired.");
    as_user("sendMessage", json!({ "chat": chat, "text": "Go" }));
    let yes = sent.wait_for("touch approved").body["reply_markup"]["inline_keyboard"][0][0]["callback_data"].clone();
    as_user("sendCallback", json!({ "message": { "chat": chat }, "data": yes }));
    assert!(sent.wait_for("🤖 Done.").to == "7" && world.has("approved"));
    server.wait().unwrap();
}
