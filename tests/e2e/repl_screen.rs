//! The REPL's manners toward the terminal.

use crate::support::*;

#[test]
fn each_line_appears_once_while_the_width_changes_and_scrollback_is_kept() {
    let halves = |number| [format!("line-{number:03} {}", "word ".repeat(9)), format!("end-{number:03}\n")];
    let (step, pace) = reply([Part::Text((0..200).flat_map(halves).collect())]).paced();
    let world = World::new();
    let service = Service::claude([step]);
    let mut repl = world.repl(&service, &[]);
    repl.send("Go").wait_for("Working");
    repl.press("a draft");
    // Two events open the reply. Each round then stops in the middle of a line.
    for _ in 0..3 {
        pace.send(()).unwrap();
    }
    for round in 0..20 {
        repl.wait_for(&format!("line-{:03}", round * 10));
        for _ in 0..20 {
            pace.send(()).unwrap();
        }
        repl.resize([40, 100, 62, 80][round % 4], 24);
    }
    drop(pace);
    repl.wait_idle("end-199");

    let everything = repl.everything();
    let seen: Vec<_> = everything.split_whitespace().filter(|word| word.starts_with("line-")).collect();
    assert_eq!(seen, (0..200).map(|number| format!("line-{number:03}")).collect::<Vec<_>>());
    assert!(
        everything.starts_with("Context Code")
            && everything.matches("a draft").count() == 1
            && !everything.contains("Working")
    );
    assert!(
        repl.look(|display| !["\x1b[2J", "\x1b[3J", "\x1b[?1049h", "\x1b[?1000h"]
            .iter()
            .any(|code| display.wrote(code)))
    );
}

#[test]
fn escape_sequences_are_shown_and_never_executed() {
    const HOSTILE: &str = "\x1b]0;owned\x07\x1b[2J\u{9b}2J";
    let world = World::new();
    world.file("f", HOSTILE).file(&format!("name{HOSTILE}"), "");
    let answer = format!("{HOSTILE} &#27;[2J\n```sh\n{HOSTILE}\n```\n| {HOSTILE} |\n|-|\nEnd.");
    let service = Service::claude([
        reply([
            thinking(HOSTILE),
            read("f"),
            call(HOSTILE, json!({})),
            write("f", "\x1b[2J"),
            bash(&format!("touch '{HOSTILE}'")),
        ]),
        say(&answer),
    ]);
    let mut repl = world.repl(&service, &["--permission-mode", "ask"]);
    repl.press("@name").wait_for("› name␛]0;owned");
    repl.press(ctrl('c')).paste(HOSTILE).press(ENTER).wait_for("This changes a file");
    repl.press("1").wait_for("This runs a command");
    repl.press("1").wait_idle("End.");
    repl.press(ctrl('o').repeat(4)).wait_for("▾ Read f\n1       ␛]0;owned␇␛[2J");
    repl.send("/conversations").wait_for("Title");
    assert!(repl.look(|display| !["\x1b]", "\x1b[2J", "\u{9b}"].iter().any(|code| display.wrote(code))));
}

#[test]
fn a_resumed_conversation_shows_earlier_code_plainly_and_highlights_the_latest() {
    let world = World::new();
    let long_answer = format!("```rust\nconst EARLY: u8 = 1;\n```\n{}", "Some words. ".repeat(300));
    let service = Service::claude([
        reply([text("```rust\nstatic FIRST: u8 = 1;\n```"), bash("true")]),
        reply([text(&long_answer), bash("true")]),
        say("```rust\nlet last = 2;\n```"),
    ]);
    world.task(&service, &[]).succeeded();
    let repl = Terminal::start(&world.command(&service, &["--continue"]), 100, 100);
    repl.wait_idle("let last = 2;");
    let colours = ["static FIRST", "const EARLY", "let last"].map(|text| repl.cell_of(text).fgcolor());
    assert_eq!(colours, [vt100::Color::Default, vt100::Color::Idx(5), vt100::Color::Idx(5)]);
}

#[test]
fn code_is_highlighted_in_the_terminals_own_colours_unless_no_color_is_set() {
    for no_color in ["", "1"] {
        let world = World::new();
        let service = Service::claude([say("# Title\n```rust\nlet name = \"text\";\n```\n")]);
        let repl = Terminal::start(world.command(&service, &["Go"]).env("NO_COLOR", no_color), 80, 24);
        repl.wait_idle("\"text\";\n```\n\n❯");
        let colours = ["let", "name", "\"text"].map(|text| repl.cell_of(text).fgcolor());
        let palette = [vt100::Color::Idx(5), vt100::Color::Default, vt100::Color::Idx(2)];
        assert_eq!(colours, if no_color.is_empty() { palette } else { [vt100::Color::Default; 3] });
        assert!(repl.cell_of("Title").bold());
        assert_eq!(
            repl.look(|display| (31..=36).any(|colour| display.wrote(&format!("\x1b[{colour}m")))),
            no_color.is_empty()
        );
    }
}

#[test]
fn a_tiny_window_still_works() {
    for (columns, rows) in [(20, 5), (3, 2)] {
        let world = World::new();
        let service = Service::claude([reply([text("| a | b |\n|-|-|\n| one | 日本 |"), write("f", "x")]), say("OK")]);
        let mut repl = Terminal::start(&world.command(&service, &["Go", "--permission-mode", "ask"]), columns, rows);
        repl.wait_until("the question", |display| display.wrote("? "));
        repl.press("1");
        service.request(1);
        repl.resize(80, 24);
        repl.wait_idle("mode · ");
        assert_eq!(repl.press(ctrl('d')).exit_status(), 0);
        assert_eq!(world.text("f"), "x");
    }
}

#[test]
fn a_signal_restores_the_terminal_and_ends_the_running_command() {
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        let world = World::new();
        let started = world.fifo("started");
        let released = world.fifo("held");
        let service = Service::claude([reply([bash("exec 3>held; echo > started; sleep 600")])]);
        let mut repl = world.repl(&service, &["Go", "--allowedTools", "Bash"]);
        started.recv_timeout(PATIENCE).unwrap();
        assert!(!repl.is_restored());
        // SAFETY: kill has no memory preconditions.
        unsafe { libc::kill(repl.id(), signal) };
        assert_eq!(repl.exit_status(), 128 + signal as u32);
        assert!(repl.is_restored());
        released.recv_timeout(PATIENCE).expect("the command outlived the program");
    }
}

#[test]
fn ctrl_z_gives_the_shell_a_sane_terminal_and_fg_brings_the_draft_back() {
    let world = World::new();
    let service = Service::claude([]);
    let context = world.command(&service, &[]);
    let script = "\"$0\"; echo stopped; read -r line; fg";
    let shell = with_program(&context, "sh", &["-mc", script, context.get_program().to_str().unwrap()]);
    let mut repl = Terminal::start(&shell, 80, 24);
    repl.wait_for("mode · ");
    repl.press("my draft").press(ctrl('z')).wait_for("stopped");
    assert!(repl.is_restored());
    // Raw mode was entered at the start, and not again on the way to stopping.
    assert_eq!(repl.look(|display| display.times_written("\x1b[?2004h")), 1);
    repl.press(ENTER).wait_for("❯ my draft");
    repl.press(LEFT).press("f").wait_for("❯ my drafft");
}

#[test]
fn piped_input_gets_plain_lines_and_cannot_answer_a_question() {
    let world = World::new();
    let service = Service::claude([reply([text("Trying."), bash("touch m")]), say("One."), say("Two.")]);
    let finished = Running::with_input(
        &mut world.command(&service, &["--permission-mode", "ask"]),
        b"First\r\ny\n\n!echo hi\n/nope\n",
    )
    .wait();
    let lines: Vec<_> = finished.stdout.lines().collect();
    assert!(lines[1].starts_with("✗ Bash touch m · Refused") && !world.has("m"), "{finished:?}");
    assert_eq!([lines[0], lines[2], lines[3], lines[4]], ["Trying.", "One.", "Two.", "hi"]);
    assert!(lines[5].starts_with("Error: there is no command /nope") && finished.status == Some(1));
}

#[test]
fn a_dumb_terminal_gets_plain_lines_and_questions() {
    let world = World::new();
    let service = Service::claude([reply([bash("touch m")]), say("Done.")]);
    let mut repl = Terminal::start(world.command(&service, &["--permission-mode", "ask"]).env("TERM", "dumb"), 80, 24);
    repl.wait_for(">");
    repl.send("Go").wait_for("Go ahead? [y]es");
    repl.send("y").wait_for("Done.\n>");
    assert_eq!(repl.send("/exit").exit_status(), 0);
    assert!(world.has("m") && !repl.look(|display| display.wrote(ESC)));
}
