//! Dependencies in a team's worktrees.

use crate::support::*;

#[test]
fn what_a_member_installs_reaches_later_tasks_the_check_and_at_last_the_user() {
    for world in World::of_each_kind() {
        let install = "cd node_modules; mkdir added; echo new > added/index.js; echo 2 > old/version; rm gone/index.js; rmdir gone; echo 2 > .lock";
        let look = "cd node_modules; cat added/index.js old/version kept/index.js .lock; ls";
        let check = "grep -q new node_modules/added/index.js && test ! -e node_modules/gone/index.js && test -e tool/node_modules/own";
        let users_files = world.project.join("node_modules");
        let order = checked_plan(check, &[("backend", &[]), ("frontend", &["backend"])]);
        let service = planner(Wire::Messages, order, move |request| match &*request.domain() {
            "backend" => request.next_of([
                write("package.json", "{}"),
                bash("mkdir -p tool/node_modules; touch tool/node_modules/own"),
                bash(install),
            ]),
            _ => {
                assert!(
                    !users_files.join("added").exists()
                        && std::fs::read(users_files.join("old/version")).unwrap() == b"1\n"
                );
                request.next_of([bash(look)])
            }
        });
        for name in ["old/version", "gone/index.js", "kept/index.js", ".lock"] {
            world.file(&format!("node_modules/{name}"), "1\n");
        }
        world.file(".gitignore", "node_modules/\n").with_team(&service, &["backend", "frontend"]);
        world
            .cli("orchestrate t Go --yes --allowedTools Bash")
            .prints("Updated the packages in node_modules, tool/node_modules");
        let later = service.requests().into_iter().rfind(|request| request.domain() == "frontend").unwrap();
        later.results()[0].says("new\n2\n1\n2\nadded\nkept\nold");
        assert_eq!(world.sh(look), "new\n2\n1\n2\nadded\nkept\nold\n");
        world.cli("undo").succeeded();
        assert_eq!(
            world.sh("cd node_modules; cat gone/index.js old/version; ls added/* 2>/dev/null || true"),
            "1\n1\n"
        );
    }
}

#[test]
fn an_editable_python_install_and_its_scripts_use_the_worktrees_code() {
    for world in World::of_each_kind() {
        let service =
            planner(Wire::Messages, checked_plan(".venv/bin/show | grep new", &[("backend", &[])]), |request| {
                let add_script =
                    "printf '#!%s/.venv/bin/python\\nprint(7)' $PWD > .venv/bin/added; chmod +x .venv/bin/added";
                request.next_of([bash("echo 'WORD = \"new\"' > src/shop.py"), bash(add_script)])
            });
        world.file("src/shop.py", "WORD = 'old'").file(".gitignore", ".venv/\n__pycache__/\n").sh(
            "/usr/bin/python3 -m venv --without-pip .venv; echo $PWD/src > $(echo .venv/lib/*/site-packages)/shop.pth
            printf '#!%s/.venv/bin/python\\nimport shop; print(shop.WORD)' $PWD > .venv/bin/show; chmod +x .venv/bin/show",
        );
        world.with_team(&service, &["backend"]).cli("orchestrate t Go --yes --allowedTools Bash").prints("passes");
        assert_eq!(world.sh(".venv/bin/show; .venv/bin/added; grep -rlI /runs/ .venv || true"), "new\n7\n");
    }
}
