//! The whole product from a phone: commands, teams, files, and bridges with no terminal.

use crate::support::*;

fn start_in_background(world: &World, bot: &Bot) -> String {
    world.set_up_telegram(&bot.url);
    let printed = world.cli("telegram start --background").prints("To pair your phone").stdout;
    bot.write(OWNER, printed.lines().nth(1).unwrap()).sent.wait_for("Paired.");
    printed.lines().last().unwrap().into()
}

#[test]
fn a_team_is_run_from_a_phone_with_no_terminal_and_a_repl_then_attaches() {
    let (held, pace) = finish("done", "Built it on Postgres.").paced();
    let mut held = Some(held);
    let service = planner(Wire::Messages, plan(&[("backend", &[])]), move |request| match request.results().len() {
        0 => reply([call(
            "AskUserQuestion",
            json!({ "questions": [{ "question": "Which store?", "options": [{ "label": "SQLite" }, { "label": "Postgres" }] }] }),
        )]),
        1 => reply([write("api.txt", &request.results()[0].text)]),
        _ => held.take().unwrap(),
    });
    let world = World::new();
    let _stopper = world.stopper();
    let bot = Bot::start();
    world.file("notes.txt", "private notes").with_team(&service, &["backend"]);
    let id = start_in_background(&world, &bot);

    let approval = bot.write(OWNER, "/orchestrate t Build it as in @notes.txt").sent.wait_for("❓");
    bot.sent.wait_for("Build the backend.");
    assert!(!service.request(0).mentions("private notes"));
    assert!(world.attach(&service, &id).wait_for("Run this plan?").contains("Build the backend."));
    let question = bot.press(OWNER, &approval.button(0)).sent.wait_for("Which store?");
    assert!(question.text.starts_with("❓ backend · claude/backend-lead asks:"), "{}", question.text);
    let status = bot.write(OWNER, "/status").sent.wait_for("Now: waiting for your answer");
    assert!(status.text.contains(world.project.to_str().unwrap()));
    bot.sent.wait_for("backend-lead: waiting for you");
    bot.press(OWNER, &question.button(1));
    drop(pace);
    bot.sent.wait_for("Changed 1 file");
    bot.edited.wait_for("backend-lead: finished");
    assert_eq!(bot.sent.texts().iter().filter(|text| text.starts_with("📋")).count(), 1);
    assert!(world.text("api.txt").contains("Postgres"));

    bot.write(OWNER, "/run list").sent.wait_for("completed · ");
    bot.write(OWNER, "/diff").sent.wait_for("+++ b/api.txt");
    let mut repl = world.attach(&service, &id);
    assert!(repl.wait_for("Built it on Postgres.").contains("telegram"));
    bot.write(OWNER, "/undo");
    repl.wait_for("Conversation ");
    assert!(!world.has("api.txt"));
    repl.send("/detach").wait_for("Running in the background");
    world.cli("stop --all").prints("Stopped 1");
    bot.sent.wait_for("has closed");
}

#[test]
fn a_bridge_that_another_process_stops_tells_the_phone_and_its_conversation_ends() {
    let world = World::new();
    let _stopper = world.stopper();
    let bot = Bot::start();
    let service = Service::claude([]);
    world.log_in("claude/main", &service, KEY);
    start_in_background(&world, &bot);
    let process = world.running()[0]["process"].take();
    world.cli("telegram start --background").failed(1, "context ps");
    world.cli("telegram stop").succeeded();
    bot.sent.wait_for("switched off");
    wait_for_end_of(&process);
}

#[test]
fn another_open_repl_takes_over_a_bridge_that_is_left() {
    let service = Service::claude([say("Heard in the second.")]);
    let world = World::new();
    let (mut first, bot) = world.paired(&service, &[]);
    let second = world.repl(&service, &[]);
    second.wait_for("another terminal has this bridge");
    first.send("/exit");
    bot.sent.wait_for("has closed");
    bot.sent.wait_for("You are now in the conversation in");
    bot.write(OWNER, "Hello").sent.wait_for("Heard in the second.");
    second.wait_idle("Heard in the second.");
}

#[test]
fn a_picker_does_not_hold_the_phone_up_and_its_choice_waits_for_the_phones_turn() {
    let (held, pace) = say("Second answer.").paced();
    let service = Service::claude([say("First answer."), held, say("Third answer.")]);
    let world = World::new();
    let (mut repl, bot) = world.paired(&service, &[]);
    repl.send("First").wait_idle("First answer.");
    repl.send("/clear").wait_for("New conversation");
    repl.send("/resume").wait_for("Enter");
    bot.write(OWNER, "Second");
    service.request(1);
    repl.press(ENTER).wait_for("Waiting for what the phone has started");
    drop(pace);
    bot.sent.wait_for("Second answer.");
    bot.sent.wait_for("Now in conversation");

    // An undo that was chosen before the phone's turn would take that turn back too.
    repl.send("/rewind").wait_for("Enter");
    bot.write(OWNER, "Third").sent.wait_for("Third answer.");
    repl.wait_for("Nothing was taken back");
    assert!(service.latest().mentions("First answer.") && !service.latest().mentions("Second"));
}

#[test]
fn photos_and_documents_reach_the_model_and_anything_else_gets_a_reply() {
    let service =
        Service::deciding(Wire::Messages, |request| match request.body.to_string().split("Attached /tmp/").nth(2) {
            Some(rest) if request.results().is_empty() => {
                reply([bash(&format!("wc -c /tmp/{}", rest.split(']').next().unwrap()))])
            }
            Some(_) => say("Read it."),
            None => say("Seen it."),
        });
    let world = World::new();
    let (_repl, bot) = world.paired(&service, &[]);
    bot.keep_file("large", small_picture()).keep_file("notes", b"the document's text".into());
    bot.send_media(666, json!({ "document": { "file_id": "of-a-stranger" } }));
    bot.send_media(
        OWNER,
        json!({ "caption": "/what is this", "photo": [{ "file_id": "small" }, { "file_id": "large" }] }),
    );
    bot.sent.wait_for("Seen it.");
    assert!(service.latest().mentions("/what is this") && service.latest().mentions("image/png"));
    bot.send_media(OWNER, json!({ "document": { "file_id": "notes", "file_name": "../../notes.txt" } }))
        .sent
        .wait_for("Read it.");
    assert!(service.latest().mentions("the document's text"));
    service.results()[0].says("19 /tmp/received-");

    for (content, answer) in [
        (json!({ "voice": { "file_id": "voice" } }), "no voice notes"),
        (json!({ "document": { "file_id": "huge", "file_size": 11 << 20 } }), "limit of 10 MiB"),
        (json!({ "document": { "file_id": "gone" } }), "could not be fetched"),
    ] {
        bot.send_media(OWNER, content).sent.wait_for(answer);
    }
    let fetched = bot.calls.all().into_iter().filter(|call| call.text == "getFile");
    assert_eq!(fetched.map(|call| call.body["file_id"].clone()).collect::<Vec<_>>(), ["large", "notes", "gone"]);
}

#[test]
fn a_diff_of_a_secret_file_stays_in_the_terminal() {
    let service =
        Service::claude([reply([write("api/.env", "TOKEN=new-v4lue-9f8e7d"), write("a.txt", "plain")]), say("Done.")]);
    let world = World::new();
    let (mut repl, bot) = world.paired(&service, &["--permission-mode", "bypass"]);
    repl.send("Go").wait_idle("Done.");
    let diff = bot.write(OWNER, "/diff").sent.wait_for("+plain").text;
    assert!(diff.contains("api/.env may hold secrets") && !diff.contains("TOKEN"), "{diff}");
}

#[test]
fn a_question_with_a_refused_part_gets_no_buttons() {
    let long = format!("echo {}", "word ".repeat(1000));
    let service = Service::claude([reply([outside(&long)])]);
    let world = World::new();
    let (repl, bot) = world.paired(&service, &[]);
    bot.fail("sendMessage", refusal(400, "Bad Request: no", Value::Null)).write(OWNER, "Go");
    bot.sent.wait_for("could not be sent");
    repl.wait_for("Go ahead?");
    bot.write(OWNER, "/status").sent.wait_for("Model");
    assert!(bot.sent.all().iter().all(|message| message.body["reply_markup"].is_null()));
}

#[test]
fn everyone_who_wrote_in_a_turn_gets_its_answer() {
    let (held, pace) = reply([bash("true")]).paced();
    let service = Service::claude([held, say("For all of you.")]);
    let world = World::new();
    let (repl, bot) = world.paired(&service, &[]);
    world.cli("telegram allow 77 88 99").succeeded();
    bot.write(77, "First");
    service.request(0);
    bot.write(88, "Second");
    repl.wait_for("next step: Second");
    drop(pace);
    repl.wait_idle("For all of you.");
    bot.write(99, "/help").sent.wait_for("/orchestrate");
    let answers = bot.sent.all().into_iter().filter(|message| message.text.contains("For all of you."));
    assert_eq!(answers.map(|message| message.to).collect::<Vec<_>>(), [&OWNER.to_string(), "77", "88"]);
}
