//! The file tools and undo, on what is particular to NTFS.

use std::fs::{self, File};

use crate::support::*;

#[test]
fn searches_show_paths_with_forward_slashes_and_leave_out_secrets() {
    let world = World::new();
    world.file("src/deep/a.rs", "needle").file("src/.env", "TOKEN=needle-9f8a7b6c5d4e");
    let [globbed, found] = world
        .calls(&[], [call("Glob", json!({ "pattern": "src/**/*.rs" })), call("Grep", json!({ "pattern": "needle" }))]);
    globbed.says("src/deep/a.rs");
    found.says("src/deep/a.rs").lacks("TOKEN");
}

#[test]
fn a_file_in_another_letter_case_is_the_same_file() {
    let world = World::new();
    world.file("Src/Main.rs", "one");
    world.calls(ALLOWED, [read("src/main.rs"), edit("SRC/MAIN.RS", "one", "two")]);
    let names: Vec<_> = world.project.join("Src").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, ["Main.rs"]);
    assert_eq!(world.text("Src/Main.rs"), "two");
}

#[test]
fn a_file_that_is_open_elsewhere_can_be_edited() {
    let world = World::new();
    world.file("a.txt", "one");
    let _open = File::open(world.project.join("a.txt")).unwrap();
    world.calls(ALLOWED, [read("a.txt"), edit("a.txt", "one", "two")]);
    assert_eq!(world.text("a.txt"), "two");
}

#[test]
fn undo_brings_back_a_deleted_folder_and_a_read_only_file() {
    let world = World::new();
    world.file("docs/deep/a.txt", "kept").file("locked.txt", "fixed");
    let mut permissions = world.project.join("locked.txt").metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(world.project.join("locked.txt"), permissions).unwrap();
    world.file("clear.cmd", "@rmdir /s /q docs\r\n@attrib -r locked.txt\r\n@del locked.txt\r\n");
    world.calls(BYPASS, [bash("exec cmd //c .\\\\clear.cmd")]);
    assert!(!world.has("docs") && !world.has("locked.txt"));
    world.cli(&["undo", "--yes"]).succeeded();
    assert_eq!(world.text("docs/deep/a.txt"), "kept");
    assert!(world.project.join("locked.txt").metadata().unwrap().permissions().readonly());
}

#[test]
fn commands_and_instructions_in_subfolders_are_found() {
    let world = World::new();
    world.file(".claude/commands/git/tidy.md", "Tidy the history of $ARGUMENTS").file("CLAUDE.md", r"@docs\style.md");
    world.file("docs/style.md", "Use tabs.");
    Running::start(&mut world.bare(&["trust", "--yes"])).wait().succeeded();
    let service = Service::claude([say("Done.")]);
    Running::with_input(world.bare(&[]).envs(service.environment()), b"/git:tidy main\r\n").wait().succeeded();
    assert!(service.request(0).mentions("Tidy the history of main"));
    assert!(service.request(0).system().contains("Use tabs."));
}
