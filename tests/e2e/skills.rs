//! Skills: little up front, the rest on demand.

use crate::support::*;

fn skill(name: &str) -> Part {
    call("Skill", json!({ "skill": name }))
}

#[test]
fn only_name_and_description_are_sent_until_a_skill_or_its_file_is_used() {
    let world = World::new();
    assert!(!world.ask("Go").mentions("Skill"));
    world
        .file(
            "../.context/skills/deploy/SKILL.md",
            "---\nname: deploy\ndescription: Ship to production\n---\nbody-words. See references/a.md",
        )
        .file("../.context/skills/deploy/references/a.md", "reference-words")
        .file(
            ".context/skills/manual/SKILL.md",
            "---\ndescription: Only by hand\ndisable-model-invocation: true\n---\nmanual-words $ARGUMENTS",
        );
    let file = |path: &str| call("Skill", json!({ "skill": "deploy", "file": path }));
    let opened = [
        skill("deploy"),
        file("references/a.md"),
        read("~/.context/skills/deploy/references/a.md"),
        file("../../settings.json"),
        skill("manual"),
    ];
    let service = Service::claude([reply([skill("deploy")]), reply(opened), say("Done.")]);
    world.run(&service, &["-p", "Go"]).succeeded();
    assert!(
        service.request(0).system().contains("- deploy: Ship to production") && !service.request(0).mentions("by hand")
    );
    let counts =
        |index| ["body-words", "reference-words", "manual-words"].map(|words| service.request(index).count(words));
    assert_eq!([counts(0), counts(1), counts(2)], [[0, 0, 0], [1, 0, 0], [1, 2, 0]]);
    service.results()[4].fails("not one of this skill's files");
    assert!(world.ask("/manual now").mentions("manual-words now"));
}

#[test]
fn skills_load_as_people_write_them_and_a_bad_one_is_named() {
    let world = World::new();
    for (folder, text) in [
        ("a-colon", &b"---\nname: a-colon\ndescription: Use when: deploying\n---\nBody"[..]),
        ("b-nameless", b"---\ndescription: >\n  Folded\n  lines\n---\nBody"),
        ("c-bare", b"# Title\n\nFirst\nparagraph.\n\nSecond."),
        ("d-windows", b"\xEF\xBB\xBF---\r\nname: d-windows\r\ndescription: \"Saved: there\"\r\n---\r\nBody"),
        ("e-binary", b"\0\0\0"),
        ("f-latin", b"Para el a\xF1o que viene"),
    ] {
        world.file(&format!(".context/skills/{folder}/SKILL.md"), text);
    }
    world.file("../.context/skills/c-bare/SKILL.md", "Shadowed.");
    let listing = world.cli("skills --json");
    assert!(listing.stderr.contains("e-binary/SKILL.md: it is not text"), "{listing:?}");
    let descriptions: Vec<_> =
        listing.document().as_array().unwrap().iter().map(|skill| skill["description"].clone()).collect();
    assert_eq!(
        descriptions,
        ["Use when: deploying", "Folded lines", "First paragraph.", "Saved: there", "Para el año que viene"]
    );
    assert!(world.ask("Go").system().contains("- b-nameless: Folded lines\n- c-bare:"));
}

#[test]
fn a_large_collection_keeps_to_its_share_and_is_searchable() {
    let world = World::new();
    let bare = world.ask("Go").system().len();
    for number in 0..500 {
        let subject = if number == 499 { "Kubernetes deployments" } else { "ordinary chores" };
        world.file(
            &format!(".context/skills/s{number:03}/SKILL.md"),
            format!("Handles {subject}. {}", "More words. ".repeat(30)),
        );
    }
    let system = world.ask("Go").system().to_owned();
    assert!(system.len() < bare + 6200 && system.contains("more skills: search") && !system.contains("Kubernetes"));
    let [found, loaded] =
        world.calls([call("Skill", json!({ "query": "how to deploy on kubernetes" })), skill("s499")]);
    assert!(found.text.starts_with("s499: ") && loaded.text.contains("Kubernetes"));
}

#[test]
fn import_copies_whole_folders_and_overwrites_nothing() {
    let world = World::new();
    world
        .file(".claude/skills/a/SKILL.md", "From Claude.")
        .file(".claude/skills/a/scripts/run", "true")
        .file(".codex/skills/b/SKILL.md", "From Codex.")
        .file(".agents/skills/a/SKILL.md", "From agents.")
        .file("../.claude/skills/mine/SKILL.md", "The user's.")
        .sh("chmod +x .claude/skills/a/scripts/run");
    world.cli("skills").prints("From Claude.").prints("From Codex.").prints("The user's.");
    world.cli("skills import .claude").prints("Copied .claude/skills/a");
    assert!(!world.has(".context/skills/b"));
    world.cli("skills import").prints("Copied .codex/skills/b").prints("Skipped .agents/skills/a");
    world.cli("skills import --user").succeeded();
    assert_eq!(
        world.sh(".context/skills/a/scripts/run; cat .context/skills/*/SKILL.md ~/.context/skills/*/*"),
        "From Claude.From Codex.The user's."
    );
}

#[test]
fn the_registry_takes_written_rules_whole_scrapes_the_rest_and_goes_stale() {
    let world = World::new();
    let many = |word: &str| (0..20).map(|number| format!("- {word} {number}\n")).collect::<String>();
    world
        .file(".context/skills/a/SKILL.md", format!("---\ndescription: First. Second.\ncompact_rules:\n{}---\n## Compact Rules\n- ignored", many("DO: a")))
        .file(".context/skills/b/SKILL.md", format!("B.\n- ignored\n## Standards\n{}  goes on\n## Other\n- ignored\n\n**Read full SKILL.md when**: in doubt", many("DO NOT: b")))
        .file(".context/skills/c/SKILL.md", format!("C.\n```\n- ignored\n```\n{}", many("c")));
    world.cli("skills registry --check").failed(1, "stale");
    world.cli("skills registry").succeeded();
    let registry = world.text(".context/skills/REGISTRY.md");
    for words in [
        "## a\nPurpose: First.\n",
        "- DO: a 19\n",
        "- DO NOT: b 19 goes on\nRead the full skill when: in doubt",
        "## c (low confidence",
        "- c 14\n(Truncated: 5 more",
    ] {
        assert!(registry.contains(words) && !registry.contains("ignored"), "{words}: {registry}");
    }
    world.cli("skills registry --check").prints("up to date");
    world.file(".context/skills/c/SKILL.md", "Changed.").cli("skills registry --check").failed(1, "stale");
}
