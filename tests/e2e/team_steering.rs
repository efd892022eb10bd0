//! The user's part in a run: the conversation before it, words at the plan and during the work, and decisions.

use std::sync::mpsc::channel;

use crate::support::*;

#[test]
fn the_planner_has_the_conversation_and_words_at_the_plan_revise_it() {
    let service = Service::deciding(Wire::Messages, |request| match () {
        () if request.mentions("only the docs") && request.offers("SubmitPlan") => {
            submit("SubmitPlan", &plan(&[("docs", &[])]))
        }
        () if request.offers("SubmitPlan") => submit("SubmitPlan", &plan(&[("backend", &[])])),
        () if request.offers("SubmitReview") => submit("SubmitReview", &json!({ "findings": [] })),
        () if request.offers("FinishTask") => request.next_of([write(&request.domain(), "")]),
        () => say("Understood."),
    });
    let world = World::new();
    let mut repl = world.file("README.md", "readme-words").with_team(&service, &["backend", "docs"]).own_repl(100);
    repl.send("We will use cookies").wait_idle("Understood.");
    repl.send("/orchestrate t Add a login as in @README.md").wait_for("Run this plan?");
    assert!(service.latest().mentions("We will use cookies") && service.latest().mentions("readme-words"));
    repl.send("Do only the docs").wait_for("Build the docs.");
    repl.wait_for("Run this plan?");
    repl.press(ENTER).wait_idle("Changed 1 file: docs");
    repl.send("What happened?");
    repl.wait_until("a second answer", |display| {
        display.screen().rsplit("What happened?").next().unwrap().contains("Understood.")
    });
    assert!(service.latest().mentions("Built the docs."));
}

#[test]
fn words_during_a_run_reach_the_right_agent_even_one_that_has_finished() {
    let (reached, arrivals) = channel();
    let service = planner(Wire::Messages, plan(&[("backend", &[]), ("frontend", &[])]), move |request| {
        match (&*request.domain(), request.results().len()) {
            _ if request.offers("RelayMessage") => submit(
                "RelayMessage",
                &json!({ "reply": "Will do.", "messages": [{ "to": "frontend", "text": "Use blue." }] }),
            ),
            ("frontend", _) if request.mentions("make it blue") => {
                request.next_of([write("page", "red\n"), edit("page", "red", "blue")])
            }
            ("frontend", _) => request.next_of([write("page", "red\n")]),
            (_, 1) => {
                let (step, pace) = reply([bash("true")]).paced();
                reached.send(pace).unwrap();
                step
            }
            _ if request.mentions("port 81") => {
                request.next_of([write("api", "80"), bash("true"), write("port", "81")])
            }
            _ => request.next_of([write("api", "80"), bash("true")]),
        }
    });
    let world = World::new();
    let mut repl = world.with_team(&service, &["backend", "frontend"]).own_repl(60);
    repl.send("/orchestrate t Go --yes").wait_for("frontend-lead completed");
    let held = arrivals.recv_timeout(PATIENCE).unwrap();
    repl.send("/run diff backend").wait_for("+ 80");
    repl.send("/run watch backend").wait_for("● Write api");
    repl.press(ESC).wait_gone("Following backend");
    repl.send("@backend use port 81").wait_for("❯ @backend use port 81");
    repl.send("Oh, and make it blue").wait_for("Passed on to frontend");
    drop(held);
    repl.wait_idle("Changed 3 files");
    assert_eq!([world.text("page"), world.text("port")], ["blue\n", "81"]);
    assert!(
        service.requests().iter().all(|request| request.domain() != "backend" || !request.mentions("make it blue"))
    );
    repl.send("/undo").wait_for("/redo takes this back");
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn a_members_decision_goes_to_the_user_now_or_later() {
    let service = planner(Wire::Messages, plan(&[("backend", &[])]), |request| {
        match ["redis", "sqlite"].into_iter().find(|name| request.mentions(&format!("The user says:\n{name}"))) {
            Some(name) => request.next_of([write(name, "")]),
            None => submit(
                "FinishTask",
                &json!({ "status": "needs_decision", "summary": "Which store?", "options": ["redis", "sqlite"] }),
            ),
        }
    });
    let world = World::new();
    world
        .with_team(&service, &["backend"])
        .cli("orchestrate t Go --yes")
        .failed(1, "Which store?")
        .failed(1, "/run tell backend");
    world.cli("run tell backend redis").prints("after /run resume");
    world.on_run("resume").prints("Changed 1 file: redis");

    let mut repl = world.own_repl(60);
    let screen = repl.send("/orchestrate t Go --yes").wait_for("2  sqlite");
    assert!(screen.contains("claude/backend-lead asks:") && screen.contains("Waiting for you"), "{screen}");
    repl.send("2").wait_idle("Changed 1 file: sqlite");
}

#[test]
fn a_person_in_a_shell_is_asked_about_the_plan() {
    let service = planner(Wire::Messages, plan(&[("backend", &[])]), |request| request.next_of([write("api", "")]));
    let world = World::new();
    let mut shell =
        Terminal::start(&world.with_team(&service, &["backend"]).bare(&["orchestrate", "t", "Go"]), 100, 40);
    shell.wait_for("Run this plan?");
    shell.wait_for("write your own answer");
    shell.press(ENTER).wait_for("Changed 1 file");
    assert_eq!(shell.exit_status(), 0);
}
