//! Turns in the REPL: approvals, steering, the queue and interrupts.

use crate::support::*;

const BASH: [&str; 2] = ["--allowedTools", "Bash"];

/// A command that runs until the test writes to `gate`.
fn gated(world: &World) -> (Part, impl FnOnce()) {
    let gate = world.project.join("gate");
    (bash("echo so far; cat gate"), {
        assert!(std::process::Command::new("mkfifo").arg(&gate).status().unwrap().success());
        move || std::fs::write(gate, "opened").unwrap()
    })
}

#[test]
fn a_turn_with_an_approval_shows_each_step_once() {
    let world = World::new();
    let todos = json!({ "todos": [{ "content": "Look", "status": "completed" }, { "content": "Fix", "status": "in_progress" }] });
    let service = Service::claude([
        reply([thinking("Look first."), read("sum.py"), call("TodoWrite", todos)]),
        reply([text("The sign is wrong."), edit("sum.py", "a - b", "a + b")]),
        say("Fixed **it**."),
    ]);
    let mut repl = world
        .file("sum.py", "def add(a, b):\n    return a - b\n")
        .repl(&service, &["--model", "claude-haiku-4-5", "--permission-mode", "ask"]);
    repl.send("Fix add").wait_for("This changes a file: sum.py. Go ahead?");
    assert!(world.text("sum.py").contains("a - b"));
    let screen = repl.press("1").wait_idle("Fixed it.");
    let expected = "\
❯ Fix add

Look first.

● Read sum.py · 2 lines
● TodoWrite · 1 of 2 done
  ✓ Look
  → Fix

The sign is wrong.

? Edit sum.py
    1   def add(a, b):
    2 -     return a - b
    2 +     return a + b
● Edit sum.py · +1 -1

Fixed it.

❯
  claude/default · claude-haiku-4-5 · ask mode · ▱▱▱▱▱▱▱▱ 0% of 200k · $0.00";
    assert!(screen.ends_with(expected), "{screen}");
    assert!(world.text("sum.py").contains("a + b") && repl.cell_of("Look first").dim());
    assert!(repl.cell_of("-     return").fgcolor() != repl.cell_of("+     return").fgcolor());
}

#[test]
fn always_covers_that_program_alone_and_no_carries_a_reason() {
    let world = World::new();
    let service = Service::claude([reply([bash("touch a"), bash("touch b"), bash("mkdir m")]), say("Understood.")]);
    let mut repl = world.repl(&service, &["--permission-mode", "ask"]);
    repl.send("Go").wait_for("always allow Bash(touch:*)");
    repl.press("2").wait_for("? Bash mkdir m");
    repl.send("leave m alone").wait_idle("Understood.");
    service.results()[1].says("no output");
    service.results()[2].fails("leave m alone");
    assert!(!world.has("m"));
}

#[test]
fn escape_at_a_question_runs_nothing_and_the_conversation_goes_on() {
    let world = World::new();
    let service = Service::claude([reply([bash("touch m"), bash("touch m")]), say("Fine.")]);
    let mut repl = world.repl(&service, &["--permission-mode", "ask"]);
    repl.send("Go").wait_for("Go ahead?");
    assert!(repl.press(ESC).wait_idle("Interrupted").contains("✗ Bash touch m · The turn was interrupted"));
    repl.send("Never mind").wait_idle("Fine.");
    assert!(!world.has("m") && service.results().len() == 2);
}

#[test]
fn words_being_typed_never_answer_a_question_with_yes() {
    let (step, release) = reply([bash("touch a")]).paced();
    let world = World::new();
    let service = Service::claude([step, reply([bash("touch b")]), say("Done.")]);
    let mut repl = world.repl(&service, &["--permission-mode", "ask"]);
    repl.send("Go").wait_for("Working");
    repl.press("stop").wait_for("❯ stop");
    drop(release);
    repl.wait_for("Go ahead?");
    repl.send(", 1 moment").wait_for("? Bash touch b");
    repl.press("also").press(DOWN).press(UP).press(ENTER);
    assert!(repl.wait_idle("Done.").contains("❯ also\n"));
    service.request(1).results()[0].fails("stop, 1 moment");
    assert_eq!([world.has("a"), world.has("b")], [false, true]);
}

#[test]
fn enter_steers_the_next_step_and_tab_queues_a_follow_up() {
    let world = World::new();
    let (waiting, open_gate) = gated(&world);
    let service = Service::claude([reply([waiting]), say("First done."), say("Second done.")]);
    let mut repl = world.repl(&service, &BASH);
    repl.send("Go").wait_for("  so far\n");
    repl.press("then docs").press(TAB).wait_for("↳ afterwards: then docs");
    repl.press("a slip").press(TAB).wait_for("↳ afterwards: a slip");
    repl.press(UP).wait_for("❯ a slip");
    repl.press(ctrl('c')).wait_gone("a slip");
    repl.send("use tabs").wait_for("↳ next step: use tabs");
    open_gate();
    assert!(!repl.wait_idle("Second done.").contains('↳'));

    let steered = service.request(1);
    let followed = service.request(2);
    assert_eq!(steered.body["messages"][2]["content"][1]["text"], "use tabs");
    assert!(!steered.mentions("then docs") && followed.mentions("then docs") && !followed.mentions("a slip"));
}

#[test]
fn typing_goes_on_while_another_program_holds_the_store() {
    let world = World::new();
    let service = Service::claude([say("First."), say("Second."), say("Third.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send("One").wait_idle("First.");
    let other = rusqlite::Connection::open(world.config.join("provider-state.sqlite3")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    repl.send("Two").wait_for("Working");
    // These completions come from the store.
    repl.press("/resume 0").wait_for("❯ /resume 0");
    repl.press(ctrl('c')).press("Three").wait_for("❯ Three");
    assert_eq!(service.requests().len(), 1);
    drop(other);
    repl.wait_for("Second.");
    repl.send("").wait_idle("Third.");
}

#[test]
fn a_steer_during_the_last_answer_is_still_heard() {
    let (step, release) = say("All done.").paced();
    let world = World::new();
    let service = Service::claude([step, say("Heard.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send("Go").wait_for("Working");
    service.request(0);
    repl.send("one more thing").wait_for("↳ next step");
    drop(release);
    repl.wait_idle("Heard.");
    assert!(service.request(1).mentions("one more thing"));
}

#[test]
fn escape_keeps_the_text_so_far_and_returns_the_queue_to_the_draft() {
    let service = Service::claude([say("So far so good").broken_after("far", Ending::Silent), say("Carrying on.")]);
    let world = World::new();
    let mut repl = world.repl(&service, &[]);
    repl.send("Go").wait_for("So far");
    repl.press("queued").press(TAB).wait_for("↳ afterwards");
    assert!(repl.press(ESC).wait_idle("Interrupted").contains("So far\n\nInterrupted\n\n❯ queued\n"));
    repl.press(ENTER).wait_idle("Carrying on.");
    assert_eq!(service.request(1).body["messages"][1]["content"][0]["text"], "So far ");
}

#[test]
fn ctrl_c_clears_then_interrupts_then_exits() {
    let world = World::new();
    let started = world.fifo("started");
    let released = world.fifo("held");
    let service = Service::claude([reply([bash("exec 3>held; sleep 600 & echo > started; wait")])]);
    let mut repl = world.repl(&service, &BASH);
    repl.send("Go");
    started.recv_timeout(PATIENCE).unwrap();
    repl.press("draft").wait_for("❯ draft");
    assert!(repl.press(ctrl('c')).wait_gone("draft").contains("Esc interrupts"));
    repl.press(ctrl('c')).wait_idle("Interrupted");
    released.recv_timeout(PATIENCE).expect("the command's processes outlived the interrupt");
    repl.press(ctrl('c')).wait_for("Press Ctrl-C again");
    assert_eq!(repl.press(ctrl('c')).exit_status(), 0);
    assert!(repl.is_restored() && repl.everything().contains("To carry on: context --resume"));
}

#[test]
fn a_retry_and_a_failure_are_shown_and_the_prompt_returns() {
    let busy = Response::new(529, Wire::Messages.error("overloaded_error", "Overloaded")).header("retry-after", 0);
    let broke = Response::new(402, Wire::Messages.error("billing_error", "No credit"));
    let world = World::new();
    let service = Service::claude([Step::Raw(busy), Step::Raw(broke), say("Back.")]);
    let mut repl = world.repl(&service, &["Go"]);
    assert!(repl.wait_idle("✗ claude/default: No credit").contains("Overloaded (HTTP 529). Retry 1 of 5"));
    repl.send("Again").wait_idle("Back.");
}

#[test]
fn results_are_one_line_until_expanded() {
    let service = Service::claude([reply([bash("seq 71 73"), bash("echo oops; exit 2")]), say("Done.")]);
    let world = World::new();
    let mut repl = world.repl(&service, &BASH);
    assert!(
        repl.send("Go")
            .wait_idle("Done.")
            .contains("● Bash seq 71 73 · 3 lines\n✗ Bash echo oops; exit 2 · exit code 2 · oops\n")
    );
    repl.press(ctrl('o')).wait_for("oops\n[exit code 2]");
    repl.press(ctrl('o')).wait_for("▾ Bash seq 71 73\n71\n72\n73");
}

#[test]
fn the_bell_rings_for_a_question_and_at_the_end_of_a_long_turn_only() {
    for (seconds, rings) in [(0, 2), (3600, 0)] {
        let world = World::new();
        let service = Service::claude([reply([bash("touch m")]), say("Done.")]);
        let mut repl =
            world.settings(json!({ "bellAfterSeconds": seconds })).repl(&service, &["--permission-mode", "ask"]);
        repl.send("Go").wait_for("Go ahead?");
        repl.press("1").wait_idle("Done.");
        assert_eq!(repl.look(|display| display.raw.iter().filter(|&&byte| byte == 7).count()), rings);
    }
}
