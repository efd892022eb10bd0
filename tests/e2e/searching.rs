//! Grep and Glob.

use crate::support::*;

fn tree() -> World {
    let world = World::new();
    world.file(".gitignore", "build/\n").file("build/out.rs", "needle").file(".git/config", "needle");
    world
        .file("src/b.rs", "one\r\nneedle\r\nthree\r\n")
        .file("src/deep/a.ts", "Needle")
        .file(".github/ci.yml", "needle");
    world.file("blob.bin", b"\0needle");
    world
}

fn grep(arguments: Value) -> Part {
    call("Grep", arguments)
}

fn glob(pattern: &str) -> Part {
    call("Glob", json!({ "pattern": pattern }))
}

#[test]
fn grep_honours_ignore_files_and_its_options() {
    let results = tree().calls([
        grep(json!({ "pattern": "needle$" })),
        grep(json!({ "pattern": "needle", "glob": "*.rs", "-C": 1 })),
        grep(json!({ "pattern": "needle", "-i": true, "path": "src", "output_mode": "files_with_matches" })),
        grep(json!({ "pattern": "needle", "path": "build", "output_mode": "count" })),
        grep(json!({ "pattern": "one\\s+needle", "multiline": true, "type": "rust" })),
    ]);
    let expected = [
        ".github/ci.yml:1:needle\nsrc/b.rs:2:needle\n",
        "src/b.rs-1-one\nsrc/b.rs:2:needle\nsrc/b.rs-3-three\n",
        "src/b.rs\nsrc/deep/a.ts\n",
        "build/out.rs:1\n",
        "src/b.rs:1:one\nsrc/b.rs:2:needle\n",
    ];
    assert_eq!(results.map(|result| result.text), expected);
}

#[test]
fn grep_pages_in_path_order_and_counts_everything() {
    let world = World::new();
    for number in 0..150 {
        world.file(&format!("{number:03}.txt"), "hit\nhit\nhit\n");
    }
    let [first, last] =
        world.calls([grep(json!({ "pattern": "hit" })), grep(json!({ "pattern": "hit", "offset": 448 }))]);
    assert!(first.text.starts_with("000.txt:1:hit\n"));
    first.says("066.txt:2:hit\n[450 lines in 150 files match. Narrow the search, or continue with offset 200]");
    assert_eq!(last.text, "149.txt:2:hit\n149.txt:3:hit\n");
}

#[test]
fn grep_shows_the_match_within_a_long_line_and_explains_a_bad_pattern() {
    let world = World::new();
    world.file("min.js", format!("{0}needle{0}", "é".repeat(50_000))).file("old.txt", b"needle del a\xF1o");
    let [long, bad, none] =
        world.calls(["needle", "call(", "absent"].map(|pattern| grep(json!({ "pattern": pattern }))));
    assert!(long.says("éneedleé").says("needle del año").text.len() < 1000);
    bad.fails("Escape literal");
    none.says("No matches");
}

#[test]
fn what_is_named_is_found_whatever_it_looks_like() {
    let world = tree();
    world.file(".gitignore", "dist/*").file("dist/x.js", "needle").file("app/[id]/page.tsx", "");
    let results = world.calls([
        glob("dist/*"),
        glob("app/[id]/*.tsx"),
        glob("*.tsx, *.yml"),
        grep(json!({ "pattern": "needle", "path": "blob.bin", "output_mode": "count" })),
    ]);
    let expected = ["dist/x.js", "app/[id]/page.tsx", ".github/ci.yml\napp/[id]/page.tsx", "blob.bin:1\n"];
    assert_eq!(results.map(|result| result.text), expected);
}

#[test]
fn glob_lists_what_is_not_ignored() {
    let world = tree();
    let absolute = format!("{}/src/**/*.ts", world.project.display());
    let results = world.calls(["*.rs", "src/*", "**/*.{ts,yml}", "build/*.rs", &absolute].map(glob));
    let expected = ["src/b.rs", "src/b.rs", ".github/ci.yml\nsrc/deep/a.ts", "build/out.rs", "src/deep/a.ts"];
    assert_eq!(results.map(|result| result.text), expected);
    let [none, bad, outside] = world.calls(["*.go", "[a", "../*"].map(glob));
    none.says("No files match");
    bad.fails("write a glob such as");
    outside.fails("outside the project");
}
