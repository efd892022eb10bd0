//! The project is the whole repository and the added folders, wherever we were started.

use crate::support::*;

/// A repository in which we are started in `src`. Paths in the test are relative to that.
fn started_in_src() -> World {
    let mut world = World::new();
    world.with_git_identity().file("README.md", "old\n").file("src/main.py", "main\n").file("docs/guide.md", "guide\n");
    world.committed();
    world.project.push("src");
    world
}

#[test]
fn changes_beyond_the_starting_folder_run_unasked_and_go_back() {
    let world = started_in_src();
    world.file("../../lib/util.py", "util\n");
    let calls = [edit("../README.md", "old", "new"), bash("rm ../docs/guide.md; echo more >> ../../lib/util.py")];
    assert!(world.attempt(&["--add-dir", "../../lib"], calls).iter().all(|result| !result.is_error));
    world.cli("diff").prints("+new").prints("deleted  ../docs/guide.md").prints("lib/util.py").prints("+more");
    world.cli("undo").succeeded();
    let texts = ["../README.md", "../docs/guide.md", "../../lib/util.py"].map(|path| world.text(path));
    assert_eq!(texts, ["old\n", "guide\n", "util\n"]);
}

#[test]
fn the_top_is_guarded_like_the_starting_folder() {
    let world = started_in_src();
    world.file("../.env", "TOKEN=t0ps3cr3t-value-9f8e7d\n").file("../.claude/settings.json", "{}");
    let plant =
        "echo x > ../.claude/settings.json; echo x > ../.git/hooks/pre-commit; echo x > ../.mcp.json; cat ../.e*";
    let [planted, written, beyond] =
        world.attempt(&[], [bash(plant), write("../.mcp.json", "{}"), write("../../x", "x")]);
    planted.lacks("t0ps3cr3t");
    written.fails("changes settings that can run code");
    beyond.fails("writes outside the project");
    assert!(
        world.text("../.claude/settings.json") == "{}"
            && !world.has("../.git/hooks/pre-commit")
            && !world.has("../.mcp.json")
    );
}

#[test]
fn a_repository_of_dotfiles_is_nobodys_project() {
    let world = World::new();
    world.sh("git init -q ..");
    world.attempt(&[], [write("../.profile", "x")])[0].fails("writes outside the project");
}

#[test]
fn a_relative_path_means_the_same_to_the_shell_and_the_file_tools() {
    let world = started_in_src();
    let search = call("Grep", json!({ "pattern": "^(guide|old)", "path": ".." }));
    let calls = [
        bash("cd ../docs"),
        read("guide.md"),
        write("new.md", "new"),
        bash("cat new.md"),
        call("Glob", json!({ "pattern": "*" })),
        search,
    ];
    let [moved, guide, _, shown, listed, found] = world.turn("Go", calls).results().try_into().unwrap();
    moved.says("where every tool's relative paths start");
    guide.says("guide");
    shown.says("new");
    listed.says("guide.md").lacks("docs/");
    found.says("../README.md").lacks("docs/");

    // The model still believes itself in `docs`.
    world.turn("Go on", [write("later.md", "later")]);
    assert!(world.has("../docs/later.md"));
}

#[test]
fn the_model_is_told_the_top_the_branch_and_whether_the_tree_is_dirty() {
    let cases = [
        ("true", "git branch main, clean tree"),
        (
            "git gc -q; touch main.py; echo '*.log' > ../.git/info/exclude; touch a.log; mkdir empty",
            "git branch main, clean tree",
        ),
        ("echo niam > main.py", "git branch main, dirty tree"),
        ("rm ../README.md", "git branch main, dirty tree"),
        ("mkdir -p a/b; touch a/b/new", "git branch main, dirty tree"),
        ("git switch -qc fix/login; touch new; git add new", "git branch fix/login, dirty tree"),
        ("touch new; git add new; git rm -qf new", "git branch main, clean tree"),
        ("git checkout -q --detach", "git, detached at "),
    ];
    for (change, told) in cases {
        let world = started_in_src();
        world.sh(change);
        let top = world.project.parent().unwrap().display();
        let request = world.ask("Hello");
        assert!(request.system().contains(&format!("Project: {top} ({told}")), "{change}: {}", request.system());
        assert!(request.system().contains(&format!("You start in {top}/src")));
    }
}

#[test]
fn in_a_large_repository_the_state_of_the_tree_comes_with_a_later_result() {
    let world = World::new();
    world.sh("seq -f 'file-%g' 2000 | xargs touch");
    world.committed().file("file-1", "changed");
    let has_heard = |request: &Request| request.mentions("[git: dirty tree]");
    let service = Service::deciding(Wire::Messages, move |request| {
        if has_heard(request) {
            say("Done.")
        } else {
            reply([bash(&format!("touch file-{}", request.results().len()))])
        }
    });
    world.run(&service, &["-p", "Go"]).prints("Done.");
    assert!(!service.request(0).system().contains(" tree)"));
}
