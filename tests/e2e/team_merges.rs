//! Conflicts, the user's edits during a run, and the team's test command.

use crate::support::*;

fn with_team(service: &Service) -> World {
    let world = World::new();
    world.file("shared", "title\n1\n2\n3\nend\n").committed().log_in("claude/main", service, KEY);
    world.cli("workspace setup t claude/main:backend claude/main:frontend").succeeded();
    world
}

/// Both domains rewrite the title, and the orchestrator makes these calls about it.
fn quarrel(mending: fn() -> Vec<Part>) -> Service {
    planner(Wire::Messages, plan(&[("backend", &[]), ("frontend", &[])]), move |request| match &*request.domain() {
        "" => request.next_of(mending()),
        domain => request.next_of([edit("shared", "title", domain)]),
    })
}

#[test]
fn the_orchestrator_resolves_a_conflict() {
    let service = quarrel(|| vec![bash("sed -i '/^[<=>]\\{7\\}/d' shared")]);
    let world = with_team(&service);
    world.cli("orchestrate t Go --yes").succeeded();
    assert_eq!(world.text("shared"), "backend\nfrontend\n1\n2\n3\nend\n");
    world.on_run("messages").prints("merge.conflict");
}

#[test]
fn a_conflict_that_the_orchestrator_leaves_goes_to_the_user() {
    let service = quarrel(Vec::new);
    let world = with_team(&service);
    let complaint = world.cli("orchestrate t Go --yes").failed(1, "conflict in shared").stderr;
    world.on_run("resume").failed(1, "conflict in shared");
    assert_eq!(world.sh("git status --short"), "");
    let place = complaint.split("Mend that in ").nth(1).unwrap().split(',').next().unwrap();
    world.file(&format!("{place}/shared"), "both\n").on_run("resume").prints("completed");
    assert_eq!(world.text("shared"), "both\n");
}

#[test]
fn what_the_user_edits_during_a_run_survives_it_and_its_undo() {
    for (edited, expected) in [
        ("title\n1\n2\n3\nmine\n", "backend\n1\n2\n3\nmine\n"),
        ("mine\n1\n2\n3\nend\n", "backend\nmine\n1\n2\n3\nend\n"),
    ] {
        let (project, told) = std::sync::mpsc::channel::<std::path::PathBuf>();
        let service = planner(Wire::Messages, plan(&[("backend", &[])]), move |request| match &*request.domain() {
            "" => request.next_of([bash("sed -i '/^[<=>]\\{7\\}/d' shared")]),
            domain => {
                for project in told.try_iter() {
                    for name in &["shared", "other"] {
                        std::fs::write(project.join(name), edited).unwrap();
                    }
                }
                request.next_of([edit("shared", "title", domain)])
            }
        });
        let world = with_team(&service);
        project.send(world.project.clone()).unwrap();
        world.cli("orchestrate t Go --yes").prints("Changed 1 file");
        assert_eq!(world.text("shared"), expected);
        world.cli("undo").succeeded();
        assert_eq!([world.text("shared"), world.text("other")], [edited; 2]);
    }
}

#[test]
fn an_ignored_file_of_the_users_is_never_overwritten() {
    let service = planner(Wire::Messages, plan(&[("backend", &[])]), |request| {
        request.next_of([bash(": > .gitignore; echo theirs > notes")])
    });
    let world = with_team(&service);
    world
        .file(".gitignore", "notes\n")
        .file("notes", "mine")
        .cli("orchestrate t Go --yes")
        .failed(1, "would overwrite notes");
    assert_eq!([world.text("notes"), world.text(".gitignore")], ["mine", "notes\n"]);
}

#[test]
fn the_test_command_gates_the_work_and_the_orchestrator_gets_one_try() {
    for mends in [true, false] {
        let service = planner(Wire::Messages, plan(&[("backend", &[])]), move |request| match &*request.domain() {
            "" => request.next_of(mends.then(|| write("fixed", ""))),
            _ => request.next_of([write("built", "")]),
        });
        let world = with_team(&service);
        world.cli("team test t ls built fixed && touch litter").succeeded();
        let finished = world.cli("orchestrate t Go --yes");
        if !mends {
            finished.failed(1, "was not applied");
            assert!(!world.has("built"));
            world.on_run("apply").succeeded();
        }
        assert_eq!([world.has("built"), world.has("fixed"), world.has("litter")], [true, mends, false]);
    }
}

#[test]
fn a_member_has_no_more_rights_than_the_user_gives() {
    let service = planner(Wire::Messages, plan(&[("backend", &[])]), |request| {
        request.next_of([
            write("~/project/direct", ""),
            read("~/.context/settings.json"),
            bash("cat ~/project/.env ../../../provider-state.key"),
            bash("curl x"),
            write("kept", ""),
        ])
    });
    let world = with_team(&service);
    world.file(".env", "K=hidden").settings(json!({})).cli("permissions deny Bash(curl:*)").succeeded();
    world.cli("orchestrate t Go --yes").prints("Changed 1 file: kept");
    let results = service.requests().into_iter().rfind(|request| request.domain() == "backend").unwrap().results();
    assert!(results[..4].iter().all(|result| result.is_error && !result.text.contains("hidden")), "{results:#?}");
}
