//! `.session/`: notes and handoffs.

use crate::support::*;

#[test]
fn notes_stay_out_of_git_and_unfinished_work_is_offered() {
    let world = World::new();
    world.sh("git init -q");
    world.calls([
        write(".session/port/plan.md", "# Plan\nPort the parser"),
        write(".session/port/progress.md", "Lexer ported\n"),
    ]);
    world.file(".session/old/plan.md", "Finished").file(".session/old/progress.md", "- **Status:** done\n");
    assert_eq!(world.sh("git status --short"), "");

    let service = Service::claude([say("Resumed."), say("Restarted.")]);
    let start = || Terminal::start(&world.command(&service, &[]), 80, 24);
    let mut repl = start();
    assert!(!repl.wait_for("Resume port   Port the parser").contains("old"));
    repl.press(ENTER).wait_idle("Resumed.");
    assert!(service.request(0).mentions("Lexer ported"));

    world.run(&service, &["notes", "restart"]).prints("Restarted.");
    assert!(
        service.request(1).mentions("Port the parser")
            && !service.request(1).mentions("Lexer ported")
            && !world.has(".session/port")
    );
    world.file(".session/a/b/plan.md", "Another");
    let mut repl = start();
    repl.wait_for("Abort a/b");
    repl.send("abort").wait_for("Moved its notes to .session/.archive/");
    assert_eq!(world.sh("cat .session/.archive/*/progress.md .session/.archive/*a-b/plan.md"), "Lexer ported\nAnother");
    world.cli("notes").prints("no unfinished work");
}

#[test]
fn a_handoff_is_numbered_in_the_main_checkout_and_its_successor_starts_small() {
    let world = World::new();
    world.sh("git init -q; git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m a; git worktree add -q ../linked");
    let steps = [
        reply([bash("echo bulky-output")]),
        say("Halfway."),
        say("## 0. First task\nfinish-the-lexer"),
        say("Carrying on."),
        say("## 0. First task\nMore"),
    ];
    let service = Service::claude(steps);
    let mut repl =
        Terminal::start(world.command(&service, &["Port the parser"]).current_dir(world.home.join("linked")), 80, 24);
    repl.wait_idle("Halfway.");
    repl.send("/handoff").wait_for("❯ Carry on from the handoff.");
    repl.press(ENTER).wait_idle("Carrying on.");
    let writer = service.request(2);
    let successor = service.request(3);
    assert!(
        writer.mentions("bulky-output")
            && successor.mentions("finish-the-lexer")
            && !successor.mentions("bulky-output")
    );
    assert_eq!(world.text(".session/handoffs/port-the-parser-handoff-01.md").matches("## ").count(), 10);
    repl.send("/handoff").wait_for("Handoff port-the-parser-handoff-02");
    assert_eq!(world.sh("git status --short; ls -A ../linked"), ".git\n");
}
