//! Workspaces, agents, teams and policies.

use crate::support::*;

fn with_profiles(profiles: &[&str]) -> World {
    let world = World::new();
    let service = Service::claude([]);
    for profile in profiles {
        _ = world.log_in(profile, &service, KEY);
    }
    world
}

#[test]
fn a_team_is_made_by_hand_and_taken_apart() {
    let world = with_profiles(&["claude/main", "openai/work"]);
    for line in [
        "workspace enable claude",
        "agent create claude frontend-lead main",
        "agent create claude ui-reviewer main",
        "agent set-role claude frontend-lead frontend",
        "agent set-orchestrator claude frontend-lead true",
        "agent set-model claude frontend-lead claude-sonnet-4-6",
        "agent set-capabilities claude frontend-lead React,css",
        "team create core-dev",
        "team orchestrator core-dev claude/frontend-lead",
        "team domain core-dev frontend claude/frontend-lead",
        "team add-member core-dev frontend claude/ui-reviewer reviewer",
        "profile rename claude main personal",
    ] {
        world.cli(line).succeeded();
    }
    let agent = world.cli("agent show claude frontend-lead --json").document();
    assert_eq!(
        json!([agent["profile"], agent["model"], agent["capabilities"]]),
        json!(["personal", "claude-sonnet-4-6", ["css", "react"]])
    );
    world.cli("team show core-dev").prints("claude/ui-reviewer (reviewer)");
    world.cli("workspace show claude").prints("enabled").prints("claude/ui-reviewer");
    world.cli("team domain core-dev docs claude/nobody").failed(1, "there is no agent claude/nobody");
    world.cli("workspace disable claude").succeeded();
    world.cli("orchestrate core-dev Go").failed(1, "/workspace enable claude");
    world.cli("agent remove claude frontend-lead").succeeded();
    world.cli("team show core-dev").prints("unassigned");
    world.cli("profile remove claude personal --yes").succeeded();
    world.cli("workspace enable claude").succeeded();
    world.cli("agent list claude").prints("has lost its profile");
    world.cli("team remove core-dev").succeeded();
    world.cli("team").prints("No teams yet");
}

#[test]
fn the_quick_form_saves_all_or_nothing() {
    let world = with_profiles(&["claude/main", "openai/work"]);
    world.cli("workspace setup core claude/main:frontend openai/gone:backend").failed(1, "no profile openai/gone");
    world
        .cli("workspace setup core orchestrator=docs claude/main:frontend")
        .failed(1, "'docs' is no domain with a lead");
    world.cli("agent").prints("No agents yet");
    world.cli("workspace setup core orchestrator=backend claude/main:frontend openai/work:backend").succeeded();
    let team = world.cli("team show core --json").document();
    assert_eq!(
        json!([team["orchestrator"], team["domains"]["frontend"]["lead"], team["domains"]["docs"]]),
        json!(["openai/backend-lead", "claude/frontend-lead", { "lead": null, "members": {} }])
    );
}

#[test]
fn team_auto_goes_by_each_providers_preference_and_keeps_what_is_there() {
    let world = with_profiles(&["claude/main"]);
    let leads = |team: &str| {
        ["frontend", "backend", "docs", "planning"]
            .map(|domain| world.cli(&format!("team show {team} --json")).document()["domains"][domain]["lead"].clone())
    };
    world.cli("team-auto").prints("--yes");
    world.cli("team-auto --yes").succeeded();
    assert_eq!(leads("default-team")[2], "claude/docs-lead");
    world.log_in("openai/work", &Service::claude([]), KEY).cli("team-auto two").prints("no provider suits it");
    for team in &["two", "default-team"] {
        _ = world.cli(&format!("team-auto {team} --yes")).succeeded();
    }
    assert_eq!(json!(leads("two")), json!(["claude/frontend-lead", "openai/backend-lead", null, null]));
    assert_eq!(leads("default-team")[1], "claude/backend-lead");
}

#[test]
fn the_wizards_lead_to_a_team_with_completion() {
    let world = with_profiles(&["claude/main", "openai/work"]);
    let mut repl = Terminal::start(&world.bare(&[]), 100, 30);
    repl.wait_for("mode · ");
    repl.send("/workspace setup").wait_for("Prepare a provider");
    repl.press(DOWN).press("\r").wait_for("The team's name");
    repl.press("\r").wait_for("Who orchestrates it?");
    repl.press("\r").wait_for("devops");
    repl.send("backend").wait_for("❯ /workspace setup core-dev orchestrator=backend");
    repl.press("op").wait_for("openai/work:");
    repl.press(TAB).press("ba").wait_for("› openai/work:backend");
    repl.press(TAB).send("claude/main:frontend").wait_for("/orchestrate core-dev GOAL");
    repl.send("/workspace orchestrator").wait_for("Which team?");
    repl.press("\r").wait_for("Who coordinates it?");
    repl.press("\r").wait_for("orchestrator  claude/frontend-lead");
    repl.send("/team-auto other").wait_for("Enter applies this");
    repl.press(ESC).wait_gone("Enter applies this");
    assert_eq!(world.cli("team list --json").document().as_array().unwrap().len(), 1);
}

#[test]
fn policies_score_with_reasons_and_never_choose_what_is_disabled() {
    let world = World::new();
    let service = planner(Wire::Messages, plan(&[("backend", &[])]), |_| say(""));
    world.log_in("claude/main", &service, KEY).settings(json!({ "models": { "cheap": { "prices": { "input": 0.1, "output": 0.1 } }, "dear": { "prices": { "input": 20, "output": 90 } } } }));
    for line in [
        "workspace setup t claude/main:backend",
        "agent set-model claude backend-lead dear",
        "agent create claude thrifty main",
        "agent set-model claude thrifty cheap",
        "team add-member t backend claude/thrifty",
        "orchestrate t Go",
    ] {
        world.cli(line).succeeded();
    }
    assert_eq!(world.cli("policy list --json").document().as_array().unwrap().len(), 24);
    let before = world.on_run("tasks --json").stdout;
    world
        .on_run("optimize score:cost")
        .prints("backend: score:cost chooses claude/thrifty")
        .prints("$0.10 per million");
    world
        .on_run("optimize score:capability")
        .prints("backend: score:capability chooses claude/backend-lead")
        .prints("declares backend");
    world.on_run("optimize fallback-only:cost").prints("backend: fallback-only:cost leaves it");
    assert_eq!(world.on_run("tasks --json").stdout, before);

    world.cli("policy create stingy score:capability price=100").prints("price=100");
    world.cli("policy create odd score:cost colour=1").failed(1, "The factors are");
    world.cli("agent disable claude thrifty").succeeded();
    assert!(!world.on_run("optimize stingy").succeeded().stdout.contains("thrifty"));
    world.cli("agent enable claude thrifty").succeeded();
    world.on_run("assign stingy").succeeded();
    assert_eq!(world.task_of("backend")["agent"], "claude/thrifty");
    world.on_run("explain").prints("policy.assign").prints("From claude/backend-lead to claude/thrifty");
    world.cli("policy remove stingy").succeeded();

    world
        .add_plugin(
            &include_str!("../../templates/policy/plugin.toml").replace("my-plugin", "spread"),
            &built("policy-template"),
        )
        .succeeded();
    world.on_run("optimize spread:plain").prints("100% of its quota is left");
}
