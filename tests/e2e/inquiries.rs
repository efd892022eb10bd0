//! The model's own questions to the user, at each front end.

use crate::support::*;

fn ask(questions: Value) -> Step {
    reply([call("AskUserQuestion", json!({ "questions": questions }))])
}

fn database() -> Value {
    json!({ "question": "Which database?", "header": "Store", "options": [{ "label": "SQLite", "description": "one file" }, { "label": "Postgres" }] })
}

#[test]
fn at_the_terminal_an_answer_is_a_choice_several_or_free_text_and_the_turn_goes_on() {
    let several =
        json!({ "question": "Which systems?", "options": ["Linux", "macOS", "Windows"], "multiSelect": true });
    let retries = json!({ "question": "How many retries?", "options": ["none", "many"] });
    let service =
        Service::claude([ask(json!([database(), several, retries, { "question": "Its name?" }])), say("Noted.")]);
    let world = World::new();
    let mut repl = world.repl(&service, &[]);
    assert!(repl.send("Plan it").wait_for("Which database?").contains("1  SQLite: one file"));
    repl.press("\x1b[B\r").wait_for("Which systems?");
    repl.send("1, 3").wait_for("How many retries?");
    repl.send("2 at most").wait_for("Its name?");
    repl.send("yes").wait_idle("Noted.");
    let result = service.results().remove(0);
    result.says("Which database?\nThe user answered: Postgres").says("answered: Linux, Windows");
    result.says("answered: 2 at most").says("Its name?\nThe user answered: yes");
}

#[test]
fn a_phone_answers_with_a_button_or_a_message() {
    let service = Service::claude([ask(json!([database(), { "question": "Its name?" }])), say("Noted.")]);
    let world = World::new();
    let (repl, bot) = world.paired(&service, &[]);
    let question = bot.write(OWNER, "Plan it").sent.wait_for("2. Postgres");
    bot.press(OWNER, &question.body["reply_markup"]["inline_keyboard"][0][1]["callback_data"])
        .sent
        .wait_for("Its name?");
    bot.write(OWNER, "ledger").sent.wait_for("Noted.");
    repl.wait_idle("Answered from telegram");
    service.results()[0].says("answered: Postgres").says("answered: ledger");
}

#[test]
fn with_nobody_to_ask_the_model_is_told_to_decide() {
    let service = Service::claude([ask(json!([database()])), say("I chose SQLite.")]);
    let result = World::new().task(&service, &["--output-format", "json"]).succeeded().json();
    service.results()[0].says("Nobody can answer");
    assert_eq!(result["result"], "I chose SQLite.");
}
