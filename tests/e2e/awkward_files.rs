//! Files as people really have them.

use crate::support::*;

#[test]
fn a_name_that_only_looks_right_leads_to_the_real_one() {
    let world = World::new();
    world.file("cafe\u{301}/Shot 9.41\u{202f}AM.txt", "seen");
    let [missed] = world.calls([read("café/Shot 9.41 AM.txt")]);
    let offered: String =
        serde_json::from_str(missed.fails("only looks the same").text.split_once("JSON it is ").unwrap().1).unwrap();
    world.calls([read(&offered)])[0].says("seen");
}

#[test]
fn a_stray_byte_leaves_a_file_utf8_and_survives_an_edit() {
    let around = |middle: &[u8], end: &[u8]| ["año ".as_bytes(), middle, b" old", end].concat();
    for (before, after) in [
        (around(b"\xff", b"\n"), ["año ".as_bytes(), b"\xff", " niño\n".as_bytes()].concat()),
        (around(b"x", b" \xe2\x82"), ["año x niño".as_bytes(), b" \xe2\x82"].concat()),
    ] {
        let world = World::new();
        let [shown, _] = world.file("a.txt", before).calls([read("a.txt"), edit("a.txt", "old", "niño")]);
        shown.says("año");
        assert_eq!(world.bytes("a.txt"), after);
    }
}

#[test]
fn our_own_settings_keep_a_stray_byte_too() {
    let world = World::new();
    let file = world.config.join("settings.json");
    let note = ["\"año ".as_bytes(), b"\xff\""].concat();
    std::fs::create_dir_all(&world.config).unwrap();
    std::fs::write(&file, [br#"{"note":"#, &note[..], b"}"].concat()).unwrap();
    world.cli("config maxRetries 3").succeeded();
    let saved = std::fs::read(file).unwrap();
    assert!(saved.windows(note.len()).any(|part| part == note), "{}", saved.escape_ascii());
}

#[test]
fn grep_finds_what_read_shows_and_names_what_it_could_not_search() {
    let world = World::new();
    world.file("old.txt", b"Die Gr\xf6\xdfe der T\xfcr ist ge\xe4ndert\n").file("new.txt", "Größe\n");
    world.file("closed.txt", "Größe").file("closed/a.txt", "Größe").sh("chmod 000 closed.txt closed");
    let search = |pattern| call("Grep", json!({ "pattern": pattern }));
    let [word, wildcard] = world.calls([search("Größe"), search("Gr..e")]);
    world.sh("chmod 755 closed");
    for result in [word, wildcard] {
        result.says("old.txt:1:Die Größe der Tür").says("new.txt:1:Größe");
        // The superuser can read anything.
        if !result.text.contains("closed.txt:1:") {
            result.says("could not be read: closed.txt, closed/]");
        }
    }
}

#[test]
fn a_skill_loads_whatever_its_line_ends_and_capitals() {
    let world = World::new();
    world.file(".context/skills/a/SKILL.md", "---\rname: a\rdescription: Ships the app\r---\rTag it first.\r");
    world.file(".context/skills/b/SKILL.md", "---\nName: b\nDescription: Cleans the data\n---\nBack it up first.\n");
    let request = world.ask("Go");
    assert!(request.system().contains("Ships the app") && request.system().contains("Cleans the data"));
    assert!(!request.system().contains("first."));
}

#[test]
fn a_map_lists_what_commonjs_exports() {
    let source = "function add(a, b) {\n  return a + b;\n}\nexports.sub = function (a, b) {\n  return a - b;\n};\nmodule.exports = {\n  add,\n};\n";
    let [map] = World::new().file("a.js", source).calls([call("Read", json!({ "file_path": "a.js", "mode": "map" }))]);
    map.says("4\texports.sub = function (a, b)").says("7\tmodule.exports = {\n8\t  add,").lacks("return");
}

#[test]
fn an_export_is_harmless_to_print_and_to_render() {
    let world = World::new();
    let answer = "\u{1b}]0;title\u{7}<script>alert(1)</script>\n\n[go](javascript:alert(1)) ![x](https://a.test/x) `<b>` [docs](https://a.test)\n\n```";
    let service = Service::claude([reply([text(answer), bash("echo '<img src=x onerror=alert(1)>'")]), say("Done.")]);
    world.task(&service, &[]).succeeded();
    world.cli("export out.md").succeeded();
    let exported = world.text("out.md");
    assert!(!exported.contains(['\u{1b}', '\u{7}']) && exported.contains("`<b>` [docs](https://a.test)"), "{exported}");
    for event in pulldown_cmark::Parser::new(&exported) {
        use pulldown_cmark::{Event, Tag};
        let is_script =
            matches!(&event, Event::Start(Tag::Link { dest_url, .. }) if dest_url.starts_with("javascript"));
        assert!(
            !is_script && !matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. })),
            "{exported}"
        );
    }
}
