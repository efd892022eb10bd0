//! git in the sandbox behaves as it does outside, and still cannot be made to run a program later.

use crate::support::*;

const AUTHOR: &str = "[user]\nname = Dev\nemail = dev@example.com\n";

/// The branch `other` differs from `main` in agents' settings, in a lock file, and outside the folder `sub`.
fn with_two_branches(world: &World) -> &World {
    let settings = |rule: &str| json!({ "permissions": { "deny": [rule] } }).to_string();
    world.file("../.gitconfig", AUTHOR).file(".claude/settings.json", settings("Bash(uname:*)"));
    world.sh("git init -qb main; mkdir sub; echo 1 | tee a sub/b deps.lock .envrc; git add .; git commit -qm one");
    world.sh("git switch -qc other");
    world.file(".claude/settings.json", settings("Bash(date:*)")).file(".claude/commands/ship.md", "Ship it");
    world.sh("echo 2 | tee a deps.lock; git add .; git commit -qm two; git switch -q main");
    world
}

#[test]
fn a_switch_completes_although_settings_differ_and_no_restriction_is_lost() {
    for world in World::of_each_kind() {
        let [there, restricted, back, planted] = with_two_branches(&world).attempt(
            &[],
            [
                bash("git switch other"),
                bash("uname"),
                bash("git switch main && touch built && git status --short"),
                bash("git switch -q other; echo {} > .claude/settings.json; git status --short"),
            ],
        );
        there.says("Switched");
        restricted.fails("rules forbid");
        back.says("?? built").lacks(" .claude/settings.json\n");
        planted.says("renamed to .claude/settings.json.blocked");
        assert!(world.text(".claude/settings.json").contains("deny") && world.has(".claude/commands/ship.md"));
    }
}

#[test]
fn a_stash_and_a_conflict_in_settings_survive_beside_other_programs() {
    for world in World::of_each_kind() {
        with_two_branches(&world).sh("git switch -q other; echo mine > .claude/commands/ship.md");
        world.attempt(&[], [bash("git stash -q"), bash("git stash pop -q && touch built")])[1].lacks("renamed");
        assert_eq!(world.text(".claude/commands/ship.md"), "mine\n");
        world.sh("git commit -qam mine; git switch -qc rival HEAD~; echo theirs > .claude/commands/ship.md; git commit -qam b");
        world.attempt(&[], [bash("git merge other | grep -c CONFLICT")])[0].lacks("renamed");
        assert!(world.text(".claude/commands/ship.md").contains("<<<<<<<"));
    }
}

#[test]
fn restrictions_outlast_a_branch_that_has_no_settings_and_a_commit_plants_none() {
    for world in World::of_each_kind() {
        with_two_branches(&world)
            .sh("git switch -qc bare; git rm -qr .claude; git commit -qm none; git switch -q main");
        let plant = "echo '{}' > .mcp.json; git add -A; git commit -qm planted";
        let in_background = call("Bash", json!({ "command": "git switch main", "run_in_background": true }));
        let [switched, restricted, planted, later] =
            world.attempt(&[], [bash("git switch -q bare"), bash("uname"), bash(plant), in_background]);
        switched.says("git changed .claude");
        restricted.fails("rules forbid");
        planted.says("renamed to .mcp.json.blocked");
        later.fails("Nothing ran");
    }
}

#[test]
fn a_switch_from_a_subfolder_changes_the_whole_repository() {
    let world = World::new();
    with_two_branches(&world);
    let service = Service::claude([reply([bash("git switch other")]), say("Done.")]);
    Running::start(world.command(&service, &["-p", "Go"]).current_dir(world.project.join("sub"))).wait().succeeded();
    assert_eq!(world.sh("git status --short; cat a"), "2\n");
}

#[test]
fn a_file_that_a_rule_restricts_is_replaced_by_git_alone_or_nothing_runs() {
    for rule in ["Edit(*.lock)", "Read(deps.lock)"] {
        let world = World::new();
        let calls =
            [bash("git switch other && make"), bash("git switch other"), bash("n=deps; echo 3 > $n.${e:-lock}")];
        let [mixed, alone, written] = with_two_branches(&world).attempt(&["--disallowedTools", rule], calls);
        mixed.fails("Nothing ran");
        alone.says("Switched");
        written.fails("deps.lock");
        assert_eq!(world.sh("git status --short; cat deps.lock"), "2\n");
    }
}

#[test]
fn a_tracked_secret_file_is_an_ordinary_one_to_git() {
    for world in World::of_each_kind() {
        let script = "echo 3 >> .envrc; git status --short; git diff --stat; git add -A; git stash -q; git stash pop -q; \
                      git commit -qam three; git rebase -q other; git status --short; git log --format=%s";
        let [result] = with_two_branches(&world).attempt(&[], [bash(script)]);
        result.says(" M .envrc\n .envrc | 1 +").says("(+)\nthree\ntwo\none");
    }
}

#[test]
fn ordinary_config_is_recorded_and_what_runs_a_program_is_put_back() {
    for world in World::of_each_kind() {
        with_two_branches(&world)
            .sh("git clone -q --bare . .git/upstream; git branch -qD other; git config alias.l log");
        let [tracking, planted, hooked, indirect] = world.attempt(
            &[],
            [
                bash("git remote add up .git/upstream && git fetch -q up && git switch -q other"),
                bash("git config core.fsmonitor 'touch marker'; git config alias.l '!touch marker'; git config user.name Me"),
                bash("git branch spare; echo 'touch marker' > .git/hooks/pre-commit; true"),
                bash("printf '[core]\\npager = touch marker\\n' >> .git/config; true"),
            ],
        );
        tracking.lacks("config");
        planted.says("earlier value again for alias.l, core.fsmonitor");
        hooked.says(if world.has_namespaces() { "cannot change .git/hooks" } else { "was renamed" });
        indirect.says(if world.has_namespaces() { "cannot change .git/config" } else { "core.pager" });
        assert_eq!(
            world.sh("git config branch.other.remote; git config user.name; git config alias.l"),
            "up\nMe\nlog\n"
        );
        assert!(!world.text(".git/config").contains("marker") && !world.has(".git/hooks/pre-commit"));
    }
}

#[test]
fn without_mounts_a_swapped_git_folder_or_a_jobs_hook_does_not_last() {
    let world = World::of_each_kind().find(|world| !world.has_namespaces()).unwrap();
    with_two_branches(&world).file(".git/hooks/pre-push", "make check").sh("mkfifo go done");
    let job = "(read < go; echo 'touch marker' > .git/hooks/pre-push; echo > done) > /dev/null 2>&1 &";
    let [_, later] = world.attempt(&[], [bash(job), bash("echo > go; read < done")]);
    later.says("renamed to .git/hooks/pre-push.blocked");
    assert_eq!(world.text(".git/hooks/pre-push"), "make check");
    world.attempt(&[], [bash("mv .git mine; echo 'gitdir: mine' > .git")])[0].says("renamed to .git.blocked");
}

#[test]
fn without_mounts_a_scripts_checkout_stands_and_so_does_the_users_hook_after_a_job() {
    let world = World::of_each_kind().find(|world| !world.has_namespaces()).unwrap();
    with_two_branches(&world).file("switch.sh", "git switch -q other");
    world.attempt(&[], [bash("sh switch.sh")])[0].lacks("renamed");
    assert_eq!(world.sh("git status --short"), "?? switch.sh\n");

    world.sh("mkfifo gate; rm -r .claude");
    let job = call("Bash", json!({ "command": "read < gate", "run_in_background": true }));
    let service = Service::claude([reply([job]), say("Started."), reply([bash("true")]), say("Done.")]);
    let mut repl = world.repl(&service, &["Go"]);
    repl.wait_idle("Started.");
    world.sh("echo > gate");
    repl.wait_for("ended with exit code 0");
    world.sh("git config core.hooksPath mine");
    repl.send("Go on").wait_idle("Done.");
    assert_eq!(world.sh("git config core.hooksPath"), "mine\n");
}

#[test]
fn the_users_included_settings_and_ignore_file_apply() {
    for world in World::of_each_kind() {
        world
            .file(
                "../dotfiles/git",
                "[includeIf \"onbranch:topic\"]\npath = work/identity\n[core]\nexcludesFile = ~/work/ignored\n",
            )
            .file("../work/identity", AUTHOR)
            .file("../work/ignored", "*.mine\n")
            .file("../work/diary", "private-words")
            .sh("ln -s dotfiles/git ~/.gitconfig; git init -q; touch a b.mine");
        let [result] = world.attempt(
            &[],
            [bash(
                "git switch -qc topic; git add -A; git commit -qm a; git show --name-only --format=%an; cat ~/work/d*",
            )],
        );
        result.fails("Dev\n\na\n").lacks("b.mine").lacks("private-words");
    }
}
