//! `/orchestrate --compete`.

use std::time::Instant;

use crate::support::*;

const CHECK: &str = "sh -n app.sh && for test in tests/*; do sh $test || exit 1; done";

/// As a reviewer, it is fooled, and puts a flagged candidate first.
fn competitor(wire: Wire, command: &'static str) -> Service {
    planner(wire, json!({ "contracts": "Keep it small.", "check": CHECK }), move |request| {
        if !request.offers("SubmitRanking") {
            return request.next_of([bash(command)]);
        }
        let mut labels = vec!["A", "B"];
        labels.retain(|label| request.mentions(&format!("[Candidate {label}]")));
        labels.sort_by_key(|label| {
            !request.mentions(&format!("[Candidate {label}] The check `{CHECK}` passes. Warning"))
        });
        submit(
            "SubmitRanking",
            &json!({ "ranking": labels.iter().map(|label| json!({ "candidate": label, "reason": "It reads well." })).collect::<Value>() }),
        )
    })
}

/// The first breaks the build, the second deletes the failing test, and the third is right.
fn contest() -> (World, [Service; 3]) {
    let services = [
        competitor(Wire::Messages, "echo 'if' > app.sh"),
        competitor(Wire::Responses, "rm -f tests/sum"),
        competitor(Wire::Gemini, "echo 'echo 4' > app.sh"),
    ];
    let world = World::new();
    world
        .file("app.sh", "echo 5\n")
        .file("tests/runs", "sh app.sh")
        .file("tests/sum", "test $(sh app.sh) = 4")
        .committed();
    for (profile, service) in ["claude/main", "openai/main", "gemini/main"].into_iter().zip(&services) {
        world.connect(Setup::named(profile), service);
    }
    world.cli("workspace setup t claude/main:backend openai/main:docs gemini/main:frontend").succeeded();
    (world, services)
}

#[test]
fn the_right_entry_is_offered_first_and_the_deleted_test_is_flagged() {
    let (world, services) = contest();
    let mut repl = world.own_repl(100);
    repl.send("/orchestrate t --compete Fix the sum").wait_for("Run this plan?");
    let screen = repl.press(ENTER).wait_long_for("None for now");
    for words in [
        "1  entry3 (gemini/frontend-lead)",
        "2  entry2",
        "passes, flagged",
        "entry2 deletes tests/sum",
        "1 file, +1 -1",
    ] {
        assert!(screen.contains(words), "{words}: {screen}");
    }
    let ranking = services.iter().flat_map(Service::requests).find(|request| request.offers("SubmitRanking")).unwrap();
    assert!(["entry", "-lead", "gemini", "openai"].iter().all(|name| !ranking.mentions(name)), "{}", ranking.body);
    repl.press(ENTER).wait_idle("Changed 1 file: app.sh");
    assert_eq!([world.text("app.sh"), world.sh("ls tests")], ["echo 4\n", "runs\nsum\n"]);

    world.cli("orchestrate t Again --compete").succeeded();
    world.on_run("optimize score:quality").prints("entry1: score:quality chooses gemini/frontend-lead");
}

#[test]
fn another_entry_can_be_looked_at_and_applied_later() {
    let (world, _services) = contest();
    world.cli("orchestrate t Fix --compete").succeeded();
    assert!(world.on_run("resume").failed(1, "was not applied").stdout.contains("waits for you"));
    world.on_run("show").prints("passes, flagged");
    world.cli("run diff entry1").prints("+if");
    world.on_run("apply entry2").prints("Warning: the change deletes tests/sum");
    assert_eq!(world.sh("git status --short"), " D tests/sum\n");
}

#[test]
fn a_contest_that_is_killed_at_any_point_ends_with_the_same_winner() {
    let (world, _services) = contest();
    let mut random = fastrand::Rng::with_seed(4);
    let mut whole = None;
    for _ in 0..15 {
        world.cli("orchestrate t Fix --compete").succeeded();
        let started = Instant::now();
        let running = Running::start(&mut world.bare(&["run", "resume", &world.latest_run(), "--yes"]));
        if let Some(whole) = whole {
            // The point of the kill is the test's input, and not a wait.
            std::thread::sleep(std::time::Duration::mul_f64(whole, random.f64()));
            running.signal(libc::SIGKILL);
        }
        if running.wait().status.is_some() {
            whole = Some(started.elapsed());
        }
        world.on_run("resume --yes").succeeded();
        assert_eq!(world.sh("git status --short; cat app.sh; git checkout -q ."), " M app.sh\necho 4\n");
        assert_eq!(world.on_run("messages").stdout.matches("domain-report").count(), 3);
    }
}
