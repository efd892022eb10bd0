//! Typing, pasting, completing and recalling.

use crate::support::*;

fn said(service: &Service, index: usize) -> Value {
    service.request(index).body["messages"].as_array().unwrap().last().unwrap()["content"].clone()
}

#[test]
fn a_paste_of_5000_lines_is_one_draft_and_nothing_is_sent() {
    let pasted: String = (0..5000).map(|number| format!("/exit @secret {number}\té\n")).collect();
    for is_marked in [true, false] {
        let world = World::new();
        let service = Service::claude([say("Read.")]);
        let mut repl = world.file("secret", "hush").repl(&service, &[]);
        let as_sent = pasted.replace('\n', "\r");
        if is_marked { repl.paste(&as_sent) } else { repl.press(&as_sent) }.wait_for("❯ [Paste 1: 5000 lines]\n");
        assert!(service.requests().is_empty());
        repl.send("why?").wait_idle("Read.");
        assert_eq!(said(&service, 0)[0]["text"], format!("{pasted}why?"));
        assert!(!service.request(0).mentions("hush"));
    }
}

#[test]
fn backspace_removes_a_paste_whole() {
    let world = World::new();
    let service = Service::claude([]);
    let mut repl = world.repl(&service, &[]);
    repl.press("see ").paste(&"line\n".repeat(50)).wait_for("see [Paste 1");
    assert!(repl.press(BACKSPACE).wait_gone("Paste").contains("❯ see\n"));
}

#[test]
fn altgr_and_wide_characters_are_text_with_the_cursor_in_the_right_cell() {
    let world = World::new();
    let service = Service::claude([say("Done.")]);
    let mut repl = world.repl(&service, &[]);
    let cursor_at = |repl: &Terminal, place: (u16, u16)| {
        repl.wait_until(&format!("the cursor at {place:?}"), |display| {
            display.parser.screen().cursor_position() == place
        })
    };
    // Some terminals report AltGr as Ctrl with Alt, in this form.
    repl.press("a\x1b[64;7u\x1b[35;7u\x1b[123;7u\x1b[8364;7u@#{€Ñ日本e\u{301}").wait_for("❯ a@#{€@#{€Ñ日本e\u{301}");
    cursor_at(&repl, (2, 17));
    cursor_at(repl.press(LEFT.repeat(2)), (2, 14));
    cursor_at(repl.press(BACKSPACE), (2, 12));
    // A wide character never straddles the edge.
    cursor_at(repl.press("語".repeat(35)), (3, 6));
    repl.press(ENTER).wait_idle("Done.");
    assert_eq!(said(&service, 0)[0]["text"], format!("a@#{{€@#{{€Ñ{}本e\u{301}", "語".repeat(35)));
}

#[test]
fn a_draft_can_have_many_lines() {
    let world = World::new();
    let service = Service::claude([say("Done.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send("one\\").wait_until("a second line", |display| display.parser.screen().cursor_position() == (3, 2));
    repl.press("two\x1b\rthree\nfour").press(UP).press("!").wait_for("❯ one\n  two\n  thre!e\n  four\n");
    repl.press(ENTER).wait_idle("Done.");
    assert_eq!(said(&service, 0)[0]["text"], "one\ntwo\nthre!e\nfour");
}

#[test]
fn the_users_editor_gets_the_draft_and_the_keyboard() {
    let world = World::new();
    let service = Service::claude([]);
    world.file("editor", "echo editing; read -r more; printf ' %s\\r\\n' \"$more\" >> \"$2\"; [ \"$more\" != fail ]");
    let mut repl = Terminal::start(world.command(&service, &[]).env("EDITOR", "sh editor --wait"), 80, 24);
    repl.wait_for("❯");
    repl.press("start").press(ctrl('g')).wait_for("editing");
    repl.send("finish").wait_for("❯ start finish\n");
    repl.press(ctrl('g')).wait_for("finish\nediting");
    assert!(repl.send("fail").wait_for("the draft is unchanged").contains("❯ start finish\n"));
}

#[test]
fn history_outlives_the_process_and_can_be_searched() {
    let world = World::new();
    let service = Service::claude([say("One."), say("Two.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send("rename the parser").wait_idle("One.");
    repl.send("add tests").wait_idle("Two.");
    drop(repl);

    let mut repl = world.repl(&service, &[]);
    repl.press("mine").press(UP).wait_for("❯ add tests");
    repl.press(DOWN).wait_for("❯ mine");
    repl.press(ctrl('r')).wait_for("Earlier prompts");
    repl.press("rnpars").wait_gone("add tests");
    repl.press(ENTER).wait_for("❯ rename the parser");
}

#[test]
fn a_mention_completes_fuzzily_and_attaches_files_and_images() {
    let world = World::new();
    let service = Service::claude([say("Seen.")]);
    world
        .file("src/billing/invoice.rs", "fn total() {}")
        .file(".gitignore", "out/")
        .file("out/invoice.o", "")
        .file("a.txt", "plain");
    image::RgbImage::new(3, 3).save(world.project.join("my shot.png")).unwrap();
    let mut repl = world.repl(&service, &[]);
    assert!(!repl.press("Compare @invc").wait_for("› src/billing/invoice.rs").contains("invoice.o"));
    repl.press(TAB).press("with @shot").wait_for("› my shot.png");
    repl.press(ENTER).wait_for("❯ Compare @src/billing/invoice.rs with @\"my shot.png\"\n");
    assert!(repl.send("and @a.txt, not @nobody or me@a.txt").wait_idle("Seen.").contains("  Attached my shot.png"));

    let blocks = said(&service, 0);
    assert_eq!(blocks[1]["text"], "[Attached src/billing/invoice.rs]\n1\tfn total() {}\n");
    assert_eq!(blocks[3]["source"]["media_type"], "image/png");
    assert_eq!((&blocks[4]["text"], &blocks[5]), (&json!("[Attached a.txt]\n1\tplain\n"), &Value::Null));
}

#[test]
fn the_users_own_command_runs_unasked_and_the_model_sees_it_next_turn() {
    let world = World::new();
    let service = Service::claude([say("Noted.")]);
    let mut repl = world.repl(&service, &[]);
    repl.send("!echo $((6 * 7))").wait_idle("❯ !echo $((6 * 7))\n42\n");
    assert!(service.requests().is_empty());
    repl.send("/usr/bin is where?").wait_idle("Noted.");
    assert!(service.request(0).mentions("Its output:]\n42") && service.request(0).mentions("/usr/bin is where?"));
}

#[test]
fn commands_and_their_arguments_complete_with_descriptions() {
    let world = World::new();
    let service = Service::claude([]);
    let mut repl = world.repl(&service, &[]);
    repl.press("/con").wait_for("  /config         Show or change settings");
    repl.press(DOWN).press(DOWN).press(TAB).wait_for("How often a failed request is sent again");
    repl.press("--").wait_for("--unset");
    repl.press(ESC).wait_gone("--unset");
    repl.press(ctrl('c')).press("/profile use cl").wait_for("› claude  Anthropic's Claude models");
    repl.press(TAB).wait_for("› default");
    repl.press(ctrl('c')).send("/exprot").wait_for("there is no command /exprot. Did you mean /export?");
    repl.send("/hel").wait_for("/help keys");
    repl.send("/help keys").wait_for("Search earlier prompts");
    assert!(service.requests().is_empty());
}
