//! Several front ends on one session. No flag attaches one late yet, so these tests hold the session in their own process.

use context_code::session::{
    Answer, Client, ConfigDir, Dialogs, Event, Operation, Options, Output, Question, Response, Session, Start,
    TurnEnding, open_engine,
};
use context_permissions::PermissionMode;

use crate::support::*;

/// Runs `front_ends` against a session in the world's project. In this mode no sandbox is started, and a write is a question.
fn with_session(world: &World, service: &Service, front_ends: impl AsyncFnOnce(Client)) {
    world.log_in("claude/main", service, KEY);
    let mut options = Options {
        folder: Some(world.project.clone()),
        config: Some(ConfigDir::at(world.config.clone())),
        ..Options::default()
    };
    options.permissions.mode = Some(PermissionMode::Ask);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut session = Session::new(open_engine(options).unwrap(), &Start::New).await.unwrap();
        let client = session.attach(Dialogs::Shown);
        session.run_until(async { Ok(tokio::time::timeout(PATIENCE, front_ends(client)).await?) }).await.unwrap();
    });
}

/// Sends an operation as it would arrive over a socket.
async fn send(client: &Client, operation: Operation) {
    let carried = serde_json::from_str(&serde_json::to_string(&operation).unwrap()).unwrap();
    client.send(carried).await.unwrap();
}

async fn submit(client: &Client, text: &str, is_follow_up: bool) {
    send(client, Operation::Submit { entry: text.to_owned().into(), is_follow_up }).await;
}

/// Reads events, as they would arrive over a socket, until `find` picks something out of one.
async fn until<T>(client: &mut Client, mut find: impl FnMut(Event) -> Option<T>) -> T {
    loop {
        let carried = serde_json::to_string(&client.next().await.unwrap()).unwrap();
        if let Some(found) = find(serde_json::from_str(&carried).unwrap()) {
            return found;
        }
    }
}

macro_rules! next {
    ($client:expr, $pattern:pat => $found:expr) => {
        until(&mut $client, |event| if let $pattern = event { Some($found) } else { None }).await
    };
}

#[test]
fn every_front_end_sees_a_question_and_the_first_answer_counts() {
    let world = World::new();
    let service = Service::claude([reply([write("a", "a")]), reply([write("b", "b")]), say("Done.")]);
    with_session(&world, &service, async |mut first| {
        let mut second = first.doorway().attach(Dialogs::NotShown).await.unwrap();
        submit(&first, "Write two files", false).await;

        let (question, subject) =
            next!(first, Event::Asked { id, question, .. } => (id, subject_of(&question).to_owned()));
        assert_eq!((next!(second, Event::Asked { id, .. } => id), subject.as_str()), (question, "a"));
        send(&second, Operation::Answer { question, answer: Answer::Once, phone: None }).await;
        send(&first, Operation::Answer { question, answer: Answer::No(None), phone: None }).await;
        let (answer, author) = next!(first, Event::Answered { answer, .. } => answer.unwrap());
        assert_eq!((answer, author.client), (Answer::Once, second.id));

        // An answer to the old question must not count for the new one.
        let later = next!(second, Event::Asked { id, .. } => id);
        send(&second, Operation::Answer { question, answer: Answer::Once, phone: None }).await;
        send(&first, Operation::Answer { question: later, answer: Answer::No(Some("Not b".into())), phone: None })
            .await;
        assert_eq!(next!(second, Event::TurnEnded { result, .. } => result.answer), "Done.");
    });
    assert!(world.has("a") && !world.has("b"));
    service.results()[1].fails("The user said no: Not b");
}

#[test]
fn a_late_front_end_catches_up_and_can_answer() {
    let world = World::new();
    let service =
        Service::claude([say("Hello."), reply([text("Writing."), write("a", "a")]), say("Done."), say("Bye.")]);
    with_session(&world, &service, async |mut first| {
        submit(&first, "Greet", false).await;
        next!(first, Event::TurnEnded { .. } => ());
        submit(&first, "Write", false).await;
        submit(&first, "Afterwards", true).await;
        let running = next!(first, Event::TurnStarted { turn, .. } => turn);
        next!(first, Event::Asked { .. } => ());

        let mut late = first.doorway().attach(Dialogs::NotShown).await.unwrap();
        let history: Vec<_> =
            next!(late, Event::Opened { messages, .. } => messages.iter().map(|message| message.text()).collect());
        assert_eq!(history, ["Greet", "Hello.", "Write", "Writing."]);
        assert_eq!(next!(late, Event::TurnStarted { turn, .. } => turn), running);
        let question = next!(late, Event::Asked { id, .. } => id);
        assert_eq!(next!(late, Event::QueueChanged(queue) => queue.follow_ups), ["Afterwards"]);

        send(&late, Operation::Answer { question, answer: Answer::Once, phone: None }).await;
        assert_eq!(next!(late, Event::TurnEnded { turn, result } => (turn, result.answer)), (running, "Done.".into()));
        assert_eq!(next!(late, Event::Stored { author, .. } => author.unwrap().client), first.id);
        assert_eq!(next!(late, Event::TurnEnded { result, .. } => result.answer), "Bye.");
    });
    assert!(world.has("a"));
}

#[test]
fn an_interrupt_withdraws_the_question_and_returns_the_queue_to_its_authors() {
    let world = World::new();
    with_session(&world, &Service::claude([reply([write("a", "a")])]), async |mut first| {
        let second = first.doorway().attach(Dialogs::NotShown).await.unwrap();
        submit(&first, "Write", false).await;
        next!(first, Event::Asked { .. } => ());
        submit(&second, "And then this", true).await;
        send(&first, Operation::Unqueue).await;
        send(&second, Operation::Interrupt).await;
        assert!(next!(first, Event::Answered { answer, .. } => answer.is_none()));
        assert_eq!(next!(first, Event::TurnEnded { result, .. } => result.ending), TurnEnding::Interrupted);
        let returned = next!(first, Event::Returned { entry, author } => (entry.text, author.client));
        assert_eq!(returned, ("And then this".into(), second.id));
    });
    assert!(!world.has("a"));
}

#[test]
fn a_commands_dialog_can_be_answered_from_another_front_end() {
    let world = World::new();
    with_session(&world, &Service::claude([say("Hello.")]), async |mut first| {
        submit(&first, "Greet", false).await;
        next!(first, Event::TurnEnded { .. } => ());
        submit(&first, "/rewind --conversation", false).await;
        let dialog = next!(first, Event::DialogOpened { id, .. } => id);
        // A choice that was not offered backs out.
        send(&first, Operation::Respond { dialog, response: Some(Response::Chosen(7)) }).await;
        assert_eq!(next!(first, Event::DialogClosed { id } => id), dialog);

        submit(&first, "/rewind --conversation", false).await;
        let mut late = first.doorway().attach(Dialogs::Shown).await.unwrap();
        let dialog = next!(late, Event::DialogOpened { id, .. } => id);
        send(&late, Operation::Respond { dialog, response: Some(Response::Chosen(0)) }).await;
        assert_eq!(next!(first, Event::Opened { length, .. } => length), 0);
        let said = next!(first, Event::Output { output: Output::Text(text), .. } => text);
        assert_eq!(said, "The conversation is back to before \"Greet\".");
    });
}

#[test]
fn a_steer_that_a_hook_blocks_does_not_lend_its_author_to_the_next() {
    let world = World::new();
    let hook = json!({ "type": "command", "command": "! grep -q Forbidden || exit 2" });
    world.settings(json!({ "hooks": { "UserPromptSubmit": [{ "hooks": [hook] }] } }));
    with_session(&world, &Service::claude([reply([write("a", "a")]), say("Done.")]), async |mut first| {
        let second = first.doorway().attach(Dialogs::NotShown).await.unwrap();
        submit(&first, "Write", false).await;
        let question = next!(first, Event::Asked { id, .. } => id);
        submit(&second, "Forbidden", false).await;
        submit(&first, "Allowed", false).await;
        send(&first, Operation::Answer { question, answer: Answer::Once, phone: None }).await;
        let steer = next!(first, Event::Stored { message, author: Some(author) } => (message.text(), author.client));
        assert_eq!(steer, ("Allowed".into(), first.id));
        next!(first, Event::TurnEnded { .. } => ());
    });
}

fn subject_of(question: &Question) -> &str {
    let Question::Consent(question) = question else { panic!("{question:?}") };
    &question.subject
}
