//! What a run claims and applies: results, checks, reviews, cost, and the last step.

use crate::support::*;

fn backend_plan(check: &str) -> Value {
    checked_plan(check, &[("backend", &[])])
}

fn one_agent(check: &str, work: impl FnMut(&Request) -> Step + Send + 'static) -> (World, Service) {
    let service = planner(Wire::Messages, backend_plan(check), work);
    let world = World::new();
    world.file("app", "sound\n").with_team(&service, &["backend"]);
    (world, service)
}

#[test]
fn work_that_its_agent_calls_broken_is_not_applied_and_the_conversation_hears_why() {
    for uses_the_tool in [true, false] {
        let (world, _service) = one_agent("", move |request| match request.results().len() {
            0 => reply([bash("echo broken > app")]),
            _ if uses_the_tool => finish("failed", "I could not finish."),
            _ => say("I could not finish."),
        });
        world.cli("orchestrate t Go --yes").failed(1, "backend is failed");
        assert_eq!(world.text("app"), "sound\n");
        world.cli("export -").prints("backend is failed");
    }
}

#[test]
fn a_result_does_not_count_beside_a_call_that_failed() {
    let (world, _service) = one_agent("true", |request| match request.results().len() {
        0 => reply([
            bash("echo broken > app; false"),
            call("FinishTask", json!({ "status": "done", "summary": "Fine." })),
        ]),
        _ => finish("failed", "It was not fine."),
    });
    world.cli("orchestrate t Go --yes").failed(1, "It was not fine");
}

#[test]
fn unchecked_work_is_shown_and_needs_a_yes() {
    let (world, _service) = one_agent("", |request| request.next_of([bash("echo changed > app")]));
    world.cli("orchestrate t Go").prints("none, so the work will need your yes").prints("The run is planned");
    let shown = world.on_run("resume").failed(1, "was not applied").stdout;
    assert!(shown.contains("-sound\n+changed") && shown.contains("waits for you"), "{shown}");
    world.cli("run diff").prints("+changed");
    assert_eq!(world.text("app"), "sound\n");
    let mut repl = world.own_repl(100);
    repl.send(&format!("/run resume {}", world.latest_run())).wait_for("Apply this change?");
    repl.send("yes").wait_idle("No check was run");
    assert_eq!(world.text("app"), "changed\n");
}

#[test]
fn a_failure_from_before_the_run_is_told_from_a_new_one() {
    let check = "echo FAILED old_test after $RANDOM ms; grep -q broken app && echo FAILED new_test; false";
    let (world, service) = one_agent(check, |request| request.next_of([bash("echo better > app")]));
    let finished = world.cli("orchestrate t Go --yes").failed(1, "was not applied");
    assert!(finished.stdout.contains("in the same way as before the run") && finished.stdout.contains("waits for you"));
    assert!(
        world.text("app") == "sound\n" && !service.requests().iter().any(|request| request.mentions("Mend the cause"))
    );
    world.on_run("apply").prints("Changed 1 file");

    let (world, _service) = one_agent(check, |request| request.next_of([bash("echo broken > app")]));
    let failed = world.cli("orchestrate t Go --yes").failed(1, "FAILED new_test");
    assert!(failed.stdout.contains("now has new failures too"), "{}", failed.stdout);
    assert_eq!((failed.stdout + &failed.stderr).lines().filter(|line| *line == "FAILED new_test").count(), 1);
}

#[test]
fn the_report_says_that_the_check_was_mended_and_how_it_ended() {
    let (world, service) =
        one_agent("! grep broken app", |request| match (&*request.domain(), request.results().len()) {
            ("", 0) => reply([bash("echo mended > app")]),
            ("", _) => finish("done", "Put the word right."),
            _ => request.next_of([bash("echo broken > app")]),
        });
    world
        .cli("orchestrate t Go --yes")
        .prints("worked on it: Put the word right.")
        .prints("`! grep broken app` passes");
    assert_eq!(world.text("app"), "mended\n");
    assert!(service.requests().iter().all(|request| !request.mentions("Plan mode") && !request.mentions("to approve")));
}

#[test]
fn another_provider_reviews_the_work_and_its_findings_get_one_round_of_fixes() {
    let reviewer = Service::deciding(Wire::Responses, |_| {
        submit("SubmitReview", &json!({ "findings": [{ "place": "app:1", "problem": "It lacks a guard." }] }))
    });
    let (world, _service) = one_agent("test -s app", |request| match request.mentions("app:1: It lacks a guard.") {
        true => request.next_of([bash("echo guard >> app")]),
        false => request.next_of([bash("echo feature > app")]),
    });
    world.log_in("openai/work", &reviewer, KEY).cli("agent create openai critic").succeeded();
    world.cli("team domain t docs openai/critic").succeeded();
    world.cli("orchestrate t Go --yes").prints("Reviewed by openai/critic: 1 finding").prints("answer to the review");
    assert!(world.text("app") == "feature\nguard\n" && reviewer.latest().mentions("+feature"));
    world.cli("team review t off").succeeded();
    world.cli("orchestrate t Go --yes").succeeded();
    assert_eq!((world.text("app"), reviewer.requests().len()), ("feature\n".into(), 1));
}

#[test]
fn a_policy_never_chooses_an_agent_from_outside_the_team() {
    let (world, _service) = one_agent("true", |request| request.next_of([write("new", "")]));
    for line in ["agent create claude cheap", "agent set-model claude cheap claude-haiku-4-5"] {
        world.cli(line).succeeded();
    }
    world.cli("orchestrate t Go --policy score:cost").succeeded();
    assert_eq!(world.task_of("backend")["agent"], "claude/backend-lead");
    assert!(!world.on_run("optimize score:cost").prints("Score").stdout.contains("cheap"));
}

#[test]
fn a_run_stops_at_its_budget_and_has_one_cost_everywhere() {
    let (world, service) =
        one_agent("true", |request| request.next_of((0..6).map(|number| write(&format!("f{number}"), ""))));
    // Each scripted request has 100 tokens in and 10 out, which makes 11 cents.
    world.settings(json!({ "models": { "alpha": { "prices": { "input": 1000, "output": 1000, "cacheRead": 1000, "cacheWrite": 1000 } } } }));
    world.cli("agent set-model claude backend-lead alpha").succeeded();
    let mut repl = world.own_repl(100);
    repl.send("/orchestrate t Go --budget $0.30 --yes").wait_idle("--budget DOLLARS");
    assert_eq!(service.requests().len(), 3);
    repl.wait_until("the status line's cost", |display| display.screen().trim_end().ends_with("$0.33"));
    repl.send(&format!("/run resume {} --budget 5", world.latest_run())).wait_idle("The run has cost $0.99");
    repl.wait_until("the status line's cost", |display| display.screen().trim_end().ends_with("$0.99"));
    world.on_run("show").prints("$0.99");
    world.cli("cost").prints("$0.99");
}

#[test]
fn a_kill_while_a_run_is_applied_leaves_all_of_it() {
    let (world, _service) =
        one_agent("true", |request| request.next_of([bash("for n in $(seq 1000 1400); do echo $n > f$n; done")]));
    let running = Running::start(&mut world.bare(&["orchestrate", "t", "Go", "--yes"]));
    let deadline = std::time::Instant::now() + PATIENCE;
    while !world.has("f1000") {
        assert!(std::time::Instant::now() < deadline);
        std::thread::yield_now();
    }
    running.signal(libc::SIGKILL);
    running.wait();
    // The lock is free once the changes are finished.
    assert_eq!(
        world.sh("for lock in ../.context/runs/*/applying.lock; do flock $lock true; done; ls f1* | wc -l"),
        "401\n"
    );
    world.on_run("resume").prints("completed");
}

#[test]
fn a_file_that_cannot_be_written_leaves_the_others_as_they_were() {
    let (world, _service) = one_agent("true", |request| request.next_of([bash("echo new > app; echo new > last")]));
    world.file("last", "old").sh("chmod a-w last");
    world.cli("orchestrate t Go --yes").failed(1, "nothing was applied");
    assert_eq!([world.text("app"), world.text("last")], ["sound\n", "old"]);
}

#[test]
fn a_yes_in_advance_does_not_cover_a_deleted_test() {
    let (world, _service) = one_agent("true", |request| request.next_of([bash("rm tests/sum_test.py")]));
    world.file("tests/sum_test.py", "def test_sum(): assert 1 + 1 == 2");
    let finished = world.cli("orchestrate t Go --yes").failed(1, "was not applied");
    assert!(finished.stderr.contains("tests/sum_test.py") && world.has("tests/sum_test.py"));
}
