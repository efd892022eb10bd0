//! New lines, pictures and vi mode at the prompt, and the lines around a command.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn picture(world: &World, name: &str) -> String {
    let path = world.home.join(name);
    image::RgbImage::new(8, 8).save(&path).unwrap();
    path.display().to_string()
}

#[test]
fn a_terminal_that_tells_keys_apart_gives_shift_enter_and_keeps_the_others() {
    let world = World::new();
    let service = Service::claude([say("Done.")]);
    let mut repl = world.repl(&service, &[]);
    assert!(repl.look(|display| display.wrote("\x1b[>1u")));
    repl.press("gone").wait_for("gone");
    repl.press("\x1b[99;5u").wait_gone("gone");
    repl.press("one\x1b[13;2u").wait_for("one");
    repl.send("two").wait_idle("Done.");
    assert!(service.latest().mentions("one\ntwo"));
    assert_eq!(repl.press("\x1b[100;5u").exit_status(), 0);
    assert!(repl.is_restored());
}

#[test]
fn a_dragged_picture_is_attached_however_its_path_is_written() {
    let world = World::new();
    let path = picture(&world, "my shot.png");
    let forms =
        [path.clone(), format!("'{path}' "), path.replace(' ', "\\ "), format!("file://{}", path.replace(' ', "%20"))];
    let service = Service::claude((1..=5).map(|number| say(&format!("Seen {number}."))));
    let mut repl = world.repl(&service, &[]);
    for (number, form) in (1..).zip(&forms) {
        repl.paste(form).wait_for(&format!("[Image {number}: my shot.png]"));
        repl.send(" what is it").wait_idle(&format!("Seen {number}."));
        assert_eq!(service.latest().count("image/png"), number);
    }
    repl.paste(&path).wait_for("[Image 5");
    repl.press(BACKSPACE).wait_gone("[Image 5");
    repl.send("none").wait_idle("Seen 5.");
    assert_eq!(service.latest().count("image/png"), 4);
}

#[test]
fn ctrl_v_pastes_the_clipboards_picture() {
    let world = World::new();
    // This stands in for the desktop.
    world.file("../bin/wl-paste", "#!/bin/sh\nexec cat ~/copied.png\n");
    std::fs::set_permissions(world.home.join("bin/wl-paste"), PermissionsExt::from_mode(0o755)).unwrap();
    let service = Service::claude([say("Seen.")]);
    let mut command = world.command(&service, &[]);
    let mut repl = Terminal::start(command.env("PATH", format!("{}/bin:/usr/bin:/bin", world.home.display())), 80, 24);
    repl.wait_for("mode · ");
    repl.press(ctrl('v')).wait_for("No picture");
    picture(&world, "copied.png");
    repl.press(ctrl('v')).wait_for("[Image 1: pasted]");
    repl.send(" what is it").wait_idle("Seen.");
    assert_eq!(service.latest().count("image/png"), 1);
}

#[test]
fn vi_mode_edits_recalls_and_still_interrupts() {
    let world = World::new();
    let service = Service::claude([say("Done."), reply([bash("sleep 600")])]);
    let mut repl = world.repl(&service, &[]);
    repl.send("/config editorMode vi").wait_for("is now vi");
    repl.press("one two three").wait_for("three");
    repl.press(ESC).wait_for("❮ one two three");
    repl.press("0wdw").wait_for("❮ one three");
    repl.press("u").wait_for("❮ one two three");
    repl.press("0cwfour").wait_for("❯ four two three");
    repl.press("\x1bAx").wait_for("❯ four two threex");
    repl.press(ESC).wait_for("❮");
    repl.press("x").press(ENTER).wait_idle("Done.");
    assert!(service.latest().mentions("four two three") && !service.latest().mentions("threex"));
    repl.press(ESC).wait_for("❮");
    repl.press("k").wait_for("❮ four two three");
    repl.press(ENTER).wait_for("sleep 600");
    repl.press(ESC).wait_idle("Interrupted");
    assert_eq!(repl.send("/exit").exit_status(), 0);
    assert!(repl.is_restored());
}

#[test]
fn help_fits_one_screen() {
    let service = Service::claude([]);
    let world = World::new();
    let screen = world.repl(&service, &[]).send("/help").wait_for("/help keys");
    assert!(screen.contains("Conversation") && screen.contains("❯ /help"), "{screen}");
}

#[test]
fn a_commands_line_has_its_purpose_and_what_came_of_it() {
    let command = json!({ "command": "printf '3 passed\\nreport saved\\n'", "description": "Run the tests" });
    let service = Service::claude([reply([call("Bash", command)]), say("Done.")]);
    let world = World::new();
    let screen = world.repl(&service, &["Go"]).wait_idle("Done.");
    assert!(screen.contains("● Bash Run the tests · 3 passed\n  $ printf"), "{screen}");
}

#[test]
fn a_refusal_cancels_the_rest_of_its_batch() {
    let service = Service::claude([reply([bash("touch a"), bash("touch b"), read("a")]), say("Done.")]);
    let world = World::new();
    let mut repl = world.repl(&service, &["Go", "--permission-mode", "ask"]);
    repl.wait_for("Choose a number");
    repl.send("no").wait_idle("Done.");
    for result in &service.results()[1..] {
        result.fails("Not run, because the user refused");
    }
}

#[test]
fn backing_out_of_a_wizard_says_what_was_kept() {
    let service = Service::claude([]);
    let world = World::new();
    let mut repl = world.repl(&service, &[]);
    repl.send("/login --provider vertex").wait_for("projects/PROJECT");
    repl.send(&format!("{}/v1/projects/shop/locations/global", service.url)).wait_for("API key for");
    repl.press(ESC).wait_for("This was kept: the address of vertex/default.");
}
