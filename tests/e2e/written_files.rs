//! The files that people write by hand: as Windows saves them, with mistakes, too large, and spoiled at random.

use crate::support::*;

const WORDS: &str = "Revisión del año, según él";

/// Each file's path and text, and a command whose output shows that it was read. Without one, the request shows it.
fn files() -> [(&'static str, String, &'static str); 7] {
    let settings = format!("{{\n  \"permissions\": {{\n    \"deny\": [\"Read({WORDS})\"]\n  }}\n}}\n");
    let servers =
        format!("{{\n  \"mcpServers\": {{\n    \"db\": {{\n      \"command\": \"{WORDS}\"\n    }}\n  }}\n}}\n");
    [
        ("../.context/settings.json", settings.clone(), "permissions"),
        (".context/settings.json", settings, "permissions"),
        (".mcp.json", servers, "mcp list"),
        (
            ".context/profiles/own.toml",
            format!("[profile]\ndescription = \"{WORDS}\"\n\n[budget]\nmax_cost_usd = 2.5\n"),
            "ctx profile show own",
        ),
        (".context/skills/own/SKILL.md", format!("---\nname: own\ndescription: {WORDS}\n---\n# Steps\n"), ""),
        ("AGENTS.md", format!("# Rules\n\n{WORDS}\n"), ""),
        (
            "own/plugin.toml",
            format!("name = \"own\"\ndescription = \"{WORDS}\"\n[policy.modes]\nown = \"\"\n[policy.objectives]\n"),
            "plugin add own --yes",
        ),
    ]
}

/// All that the program says, and the system prompt if it sends one.
fn read_by(command: &str, path: &str, bytes: &[u8], policy: &[u8]) -> (Option<i32>, String) {
    let world = World::new();
    let service = Service::claude([say("Done.")]);
    let trusting = world.file("own/plugin.wasm", policy).file(path, bytes).cli("trust --yes");
    let finished = if command.is_empty() { world.task(&service, &[]) } else { world.slowly(command) };
    let prompt = service.requests().pop().map(|request| request.system().to_owned()).unwrap_or_default();
    let said = format!("{}{}{}{prompt}", trusting.stderr, finished.stderr, finished.stdout);
    (finished.status, said.replace(&*world.home.to_string_lossy(), "~"))
}

#[test]
fn a_file_saved_on_windows_gives_the_same_result() {
    let policy = built("policy-template");
    for (path, text, command) in files() {
        let clean = read_by(command, path, text.as_bytes(), &policy);
        let crlf = text.replace('\n', "\r\n");
        assert!(clean.0 == Some(0) && clean.1.contains(WORDS), "{path}: {clean:?}");
        let marked = format!("\u{feff}{crlf}");
        let wide: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [marked.as_bytes(), &wide, &encoding_rs::WINDOWS_1252.encode(&crlf).0] {
            assert_eq!(read_by(command, path, saved, &policy), clean, "{path}");
        }
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_a_huge_file_with_its_limit() {
    for (path, text, command) in files() {
        let name = path.rsplit('/').next().unwrap();
        let said = read_by(command, path, (text.clone() + &" ".repeat(2 << 20)).as_bytes(), b"").1;
        assert!(said.contains(name) && said.contains("over the limit"), "{path}: {said}");
        if !name.ends_with(".md") {
            let line = text[..text.find(WORDS).unwrap()].lines().count();
            let said = read_by(command, path, text.replace(WORDS, "C:\\Work").as_bytes(), b"").1;
            assert!(
                said.contains(name)
                    && [format!("line {line} "), format!(":{line}:")].iter().any(|place| said.contains(place)),
                "{path}: {said}"
            );
        }
    }
}

#[test]
fn fuzzed_files_are_read_or_refused() {
    let policy = built("policy-template");
    let files = files();
    mutation::check(42, (0..files.len(), mutation::damage()), |(index, damage)| {
        let (path, text, command) = &files[index];
        let spoiled = damage.apply(text);
        let (status, said) = read_by(command, path, spoiled.as_bytes(), &policy);
        assert!(matches!(status, Some(0 | 1)) && !said.contains("panicked"), "{path} as {spoiled:?}: {said}");
    });
}
