//! `--worktree`.

use crate::support::*;

fn repository() -> World {
    let world = World::new();
    world
        .file("web/a", "one")
        .file(".gitignore", "*.db")
        .file(".claude/settings.json", r#"{"env":{"STAGE":"trusted"}}"#);
    world.sh("git init -qb main; git config user.name a; git config user.email a@example.com; git add .; git commit -qm first");
    world
}

#[test]
fn work_stays_in_its_worktree_and_is_taken_up_by_name() {
    let world = repository();
    world.cli("trust --yes").succeeded();
    world.cli("permissions deny Bash(rm:*)").succeeded();
    let [made, removed] = world
        .attempt(&["--worktree", "fix"], [bash("echo $STAGE > b; git add b; git commit -qm second"), bash("rm b")]);
    assert!(!made.is_error && removed.is_error, "{made:?}");
    assert_eq!(world.sh("git show worktree-fix:b; git status --short; git branch --show-current"), "trusted\nmain\n");
    let service = Service::claude([say("Again.")]);
    let finished = world.run(&service, &["-p", "More", "--continue", "-w", "fix"]).prints("Again.");
    assert!(finished.stderr.contains("on the branch worktree-fix") && world.has("../project.worktrees/fix/b"));
}

#[test]
fn only_one_with_no_change_at_all_is_removed() {
    let world = repository();
    let service = Service::claude([reply([bash("pwd")]), say("Done.")]);
    let mut command = world.command(&service, &["-p", "Go", "--worktree"]);
    Running::start(command.current_dir(world.project.join("web"))).wait().succeeded();
    service.results()[0].says("project.worktrees/").says("/web");
    assert_eq!(world.sh("git branch; git worktree list | wc -l; ls .."), "* main\n1\nproject\n");
    world.attempt(&["-w", "data"], [bash("echo x > local.db")]);
    assert!(world.has("../project.worktrees/data/local.db"));
}

#[test]
fn a_mistake_makes_none() {
    World::new().cli("-p Go --worktree").failed(1, "needs a git repository");
    repository().cli("-p Go --worktree ../up").failed(1, "a worktree's name has");
}
