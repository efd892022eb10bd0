//! An edit changes the bytes asked for, and nothing else about the file.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

#[track_caller]
fn check(before: impl AsRef<[u8]>, old: &str, new: &str, after: impl AsRef<[u8]>) {
    let world = World::new();
    let [result] = world.file("f", before).calls([edit("f", old, new)]);
    result.says("Edited f");
    assert_eq!(world.bytes("f").escape_ascii().to_string(), after.as_ref().escape_ascii().to_string());
}

#[track_caller]
fn check_refused(before: impl AsRef<[u8]>, old: &str, new: &str, words: &str) {
    let world = World::new();
    let [result] = world.file("f", &before).calls([edit("f", old, new)]);
    result.fails(words);
    assert_eq!(world.bytes("f"), before.as_ref());
}

#[test]
fn line_endings_do_not_affect_a_match_and_new_lines_follow_their_neighbours() {
    check("a\r\nb\r\nc", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc");
    check("a\r\nb\r\nc", "c", "c\nd", "a\r\nb\r\nc\r\nd");
    check("a\r\nb\r\n", "\nb", "", "a\r\n");
    check("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n");
    check("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nb\nX\nY\nd", "a\r\nb\nX\r\nY\r\nd\n");
}

#[test]
fn a_byte_order_mark_is_never_seen_and_is_kept_once() {
    let world = World::new();
    let [seen, ..] = world.file("f", "\u{feff}one\r\ntwo\r\n").calls([read("f"), edit("f", "one", "1")]);
    assert_eq!((seen.text.as_str(), world.text("f").as_str()), ("1\tone\n2\ttwo\n", "\u{feff}1\r\ntwo\r\n"));
    for content in ["new\n", "\u{feff}new\n"] {
        world.calls([read("f"), write("f", content)]);
        assert_eq!(world.text("f"), "\u{feff}new\r\n");
    }
}

#[test]
fn indentation_of_the_other_kind_matches_when_unique_and_is_converted() {
    check(
        "if a {\n\tif b {\n\t\tgo()\n\t}\n}\n",
        "    if b {\n        go()",
        "    if c {\n        go()\n        stop()",
        "if a {\n\tif c {\n\t\tgo()\n\t\tstop()\n\t}\n}\n",
    );
    check("f:\n\tone\n", "f:\n  one", "f:\n  one\n  two", "f:\n\tone\n\ttwo\n");
    check("def f():\n    pass\n", "\tpass", "\treturn", "def f():\n    return\n");
}

#[test]
fn a_miss_shows_the_nearest_real_lines() {
    check_refused("a {\n\tgo()\n}\nb {\n\tgo()\n}\n", "    go()", "    stop()", "2\t\tgo()");
    check_refused("a {\n\tgo()\n\t\tgo()\n}\n", "    go()", "    stop()", "not found");
    check_refused("\t\treturn 1\n", "    return 1", "    if y:\n        return 2", "1\t\t\treturn 1");
    let long = format!("{}let total = price * count;\n{0}", "let other = 1;\n".repeat(50));
    check_refused(long, "let total = price*count;", "", "51\tlet total = price * count;");
}

#[test]
fn other_encodings_are_read_as_text_and_written_back_unchanged() {
    let world = World::new();
    let [seen, ..] = world.file("f", b"x=1\n// a\xF1o\n").calls([read("f"), edit("f", "x=1", "x='é'")]);
    seen.says("// año");
    assert_eq!(world.bytes("f"), b"x='\xE9'\n// a\xF1o\n");
    check_refused(b"x=1\n// a\xF1o\n", "x=1", "x='日'", "windows-1252, which cannot hold '日'");
    check(b"\xFF\xFEa\0\r\0\n\0b\0", "a\nb", "é\nb", b"\xFF\xFE\xE9\0\r\0\n\0b\0");
    check(b"\xEF\xBB\xBFa \xFF", "a", "b", b"\xEF\xBB\xBFb \xFF");
    check_refused(b"\xFF\xFEa\0\0\xD8", "a", "b", "not valid UTF-16LE");
}

#[test]
fn text_that_occurs_twice_is_replaced_only_on_request() {
    check_refused("x\ny\nx\n", "x", "z", "lines 1, 3");
    check_refused("aaa", "aa", "b", "more than once");
    let world = World::new();
    let all = json!({ "file_path": "f", "old_string": "x", "new_string": "$0\\1", "replace_all": true });
    world.file("f", "x\ny\nx\n").calls([call("Edit", all)])[0].says("2 places");
    assert_eq!(world.text("f"), "$0\\1\ny\n$0\\1\n");
}

#[test]
fn a_file_is_never_overwritten_unseen() {
    let world = World::new();
    let [_, unread, _, _, stale, edited, still_stale] = world.file("f", "first\n").calls([
        edit("f", "first", "one"),
        write("f", "blind"),
        read("f"),
        bash("echo saved >> f"),
        write("f", "stale"),
        edit("f", "one", "1"),
        write("f", "stale still"),
    ]);
    unread.fails("Read it first");
    stale.fails("has changed since you read it");
    edited.says("also changed elsewhere");
    still_stale.fails("has changed since you read it");
    assert_eq!(world.text("f"), "1\nsaved\n");
}

#[test]
fn mode_links_and_attributes_survive() {
    let world = World::new();
    let path = |name| world.project.join(name);
    world.file("script", "old").file("linked", "old and long").file("frozen", "old");
    fs::set_permissions(path("script"), Permissions::from_mode(0o751)).unwrap();
    fs::set_permissions(path("frozen"), Permissions::from_mode(0o444)).unwrap();
    let has_attributes = xattr::set(path("script"), "user.note", b"kept").is_ok();
    symlink("script", path("alias")).and(fs::hard_link(path("linked"), path("twin"))).unwrap();

    let [.., frozen] =
        world.calls([edit("alias", "old", "new"), edit("linked", "old and long", "new"), edit("frozen", "old", "new")]);
    frozen.fails("read-only");
    assert_eq!([world.text("script"), world.text("twin"), world.text("frozen")], ["new", "new", "old"]);
    assert!(path("alias").is_symlink());
    assert_eq!(path("script").metadata().unwrap().permissions().mode() & 0o777, 0o751);
    assert!(!has_attributes || xattr::get(path("script"), "user.note").unwrap() == Some(b"kept".into()));
    assert_eq!(fs::read_dir(&world.project).unwrap().count(), 5, "a draft was left behind");
}

#[test]
fn write_creates_folders_and_keeps_the_content_exact() {
    let world = World::new();
    let [created, folder] = world.calls([write("a/b/c.txt", "one\r\ntwo\nno newline"), write("a", "x")]);
    created.says("Created a/b/c.txt (3 lines)");
    folder.fails("is a folder");
    assert_eq!(world.text("a/b/c.txt"), "one\r\ntwo\nno newline");
}
