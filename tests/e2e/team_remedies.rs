//! A run that does not move, and each way out.

use std::sync::mpsc::channel;

use crate::support::*;

fn builder(wire: Wire) -> Service {
    planner(wire, plan(&[("backend", &[]), ("frontend", &[])]), |request| {
        request.next_of([write(&request.domain(), "")])
    })
}

/// The backend's service lets one call through, and then fails like this.
fn with_failing_backend(status: u16, kind: &'static str) -> (World, Service, Service) {
    let failing = Service::deciding(Wire::Responses, move |request| match request.results().len() {
        0 => reply([write("backend", "begun")]),
        _ => Step::Raw(
            Response::new(status, json!({ "error": { "type": kind, "code": kind, "message": kind } }))
                .header("retry-after-ms", 1),
        ),
    });
    let world = World::new();
    let working = builder(Wire::Messages);
    world
        .committed()
        .log_in("openai/work", &failing, KEY)
        .log_in("claude/main", &working, KEY)
        .settings(json!({ "maxRetries": 1 }));
    world.cli("workspace setup t claude/main:frontend openai/work:backend").succeeded();
    (world, working, failing)
}

fn backend_id(world: &World) -> String {
    world.task_of("backend")["id"].as_str().unwrap()[..6].into()
}

#[test]
fn a_run_left_planned_is_resumed_and_a_domain_with_no_agent_is_added_later() {
    let world = World::new();
    let service = planner(Wire::Messages, plan(&[("backend", &[])]), |request| {
        request.next_of([bash("ls > /tmp/l; cp /tmp/l file$(wc -l < /tmp/l)")])
    });
    world.committed().log_in("claude/main", &service, KEY).cli("workspace setup t claude/main:backend").succeeded();
    let mut repl = Terminal::start(&world.bare(&[]), 100, 40);
    repl.wait_for("mode · ");
    repl.send("/orchestrate t Don't stop --policy manual:cost").wait_for("Run this plan?");
    repl.press(ESC).wait_idle("carries on");
    world.cli("run list").prints("planned").prints("Don't stop\n");
    repl.send(&format!("/run resume {}", &world.latest_run()[..4])).wait_idle("To add that work");
    let requests = |line: &str| world.cli(line).stdout.matches("planning ·").count();
    assert_eq!((requests("cost"), requests("cost --all")), (1, 1));
    repl.send("/team").wait_for("claude/backend-lead");
    assert!(!repl.wait_idle("claude/backend-lead").contains("default-team"));
    world.cli("team domain t docs claude/backend-lead").succeeded();
    world.on_run("retry").prints("no agent for frontend, planning");
    assert_eq!(world.text("file1"), "file0\n");
    world.cli(&format!("run task {}", backend_id(&world))).prints("Built the backend.");
}

#[test]
fn a_spent_account_is_left_by_a_new_profile_a_reassignment_or_a_fallback() {
    for remedy in ["profile", "reassign", "fallback"] {
        let (world, working, _failing) = with_failing_backend(429, "usage_limit_reached");
        let spare = builder(Wire::Responses);
        world.cli("orchestrate t Go --yes").failed(1, "backend is failed").failed(1, "usage_limit_reached");
        assert!(!world.has("frontend") && world.cli("run list").stdout.contains("failed"));
        let before = working.requests().len();
        match remedy {
            "profile" => world.log_in("openai/spare", &spare, KEY).on_run("retry"),
            "reassign" => world.cli(&format!("run reassign {} claude/frontend-lead", backend_id(&world))),
            _ => world.on_run(&format!("fallback {} score-with-fallback:resilience", backend_id(&world))),
        }
        .succeeded();
        world.on_run("resume").prints("completed");
        assert!(world.text("backend") == "begun" && world.has("frontend"));
        assert!(
            working.requests()[before..].iter().all(|request| request.domain() != "frontend"),
            "a finished task was repeated"
        );
    }
}

#[test]
fn a_policy_falls_back_from_a_rate_limit_by_itself_but_not_from_a_refused_key() {
    let (world, _working, _failing) = with_failing_backend(429, "rate_limit_exceeded");
    world.cli("orchestrate t Go --yes --policy fallback-only:resilience").prints("Changed 2 files");
    world.on_run("explain").prints("policy.fallback").prints("From openai/backend-lead to claude/frontend-lead");

    let (world, _working, failing) = with_failing_backend(401, "invalid_api_key");
    world.cli("orchestrate t Go --yes --policy fallback-only:resilience").failed(1, "backend is blocked");
    world.on_run("resume").failed(1, "backend is blocked");
    assert_eq!(failing.requests().len(), 2);
    world.on_run("apply").prints("Changed 1 file: frontend");
}

#[test]
fn a_task_is_blocked_until_its_agent_has_a_key() {
    let world = World::new();
    let claude = builder(Wire::Messages);
    let openai = builder(Wire::Responses);
    world.committed().log_in("claude/main", &claude, KEY).cli("provider openai profile work").succeeded();
    world.cli("workspace setup t claude/main:frontend openai/work:backend").succeeded();
    world.cli("orchestrate t Go --yes").failed(1, "openai/work has no key");
    world.log_in("openai/work", &openai, KEY).on_run("resume").prints("Changed 2 files");
}

#[test]
fn another_terminal_can_cancel_a_run_or_a_task_but_not_run_it_too() {
    for cancels_all in [true, false] {
        let (reached, arrivals) = channel();
        let mut is_first = true;
        let service = planner(Wire::Messages, plan(&[("backend", &[])]), move |request| {
            let (step, pace) = request.next_of([write("backend", "")]).paced();
            if request.results().len() == 1 && std::mem::take(&mut is_first) {
                reached.send(pace).unwrap();
            }
            step
        });
        let world = World::new();
        world.committed().log_in("claude/main", &service, KEY).cli("workspace setup t claude/main:backend").succeeded();
        let running = Running::start(&mut world.bare(&["orchestrate", "t", "Go", "--yes"]));
        let _held = arrivals.recv_timeout(PATIENCE).unwrap();
        world.on_run("resume").failed(1, "is being run elsewhere");
        if cancels_all {
            world.on_run("cancel")
        } else {
            world.cli(&format!("run cancel-task {}", backend_id(&world)))
        }
        .succeeded();
        running.wait().failed(1, if cancels_all { "was cancelled" } else { "Cancelled by the user" });
        assert!(!world.has("backend"));
        world.on_run("retry").prints("Changed 1 file");
        assert_eq!(
            service
                .requests()
                .iter()
                .filter(|request| request.domain() == "backend" && request.results().is_empty())
                .count(),
            1
        );
        world.on_run("remove --yes").succeeded();
        world.cli("run").prints("no runs");
    }
}
