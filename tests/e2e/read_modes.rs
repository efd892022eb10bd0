//! Reading less than a whole file, and the map of a repository.

use crate::support::*;

fn view(path: &str, mode: &str) -> Part {
    call("Read", json!({ "file_path": path, "mode": mode }))
}

#[test]
fn each_language_has_a_map_and_signatures_without_bodies() {
    let sources = [
        ("a.rs", "use std::fs;\nimpl Cart {\n    pub fn total(&self) -> u32 {\n        body()\n    }\n}\n"),
        ("a.py", "import os\nclass Cart:\n    def total(self):\n        return body()\n"),
        ("a.js", "import os from 'os';\nclass Cart {\n  total() {\n    return body();\n  }\n}\n"),
        ("a.ts", "export class Cart {\n  total(): number {\n    return body();\n  }\n}\n"),
        ("a.go", "package a\ntype Cart struct {\n}\nfunc (c Cart) total() int {\n\treturn body()\n}\n"),
        ("A.java", "class Cart {\n  int total() {\n    return body();\n  }\n}\n"),
        ("a.c", "struct Cart {\n  int n;\n};\nint total(void) {\n  return body();\n}\n"),
    ];
    let world = World::new();
    for (path, text) in sources {
        let [map, signatures] = world.file(path, text).calls([view(path, "map"), view(path, "signatures")]);
        assert!(!map.says("Cart").text.contains("body") && !signatures.says("total(").text.contains("body"), "{path}");
    }
}

#[test]
fn diff_gives_what_changed_and_auto_goes_by_size() {
    let world = World::new();
    let functions =
        |count| (0..count).map(|number| format!("def f{number}():\n    return {number}\n")).collect::<String>();
    world.file("a.py", functions(100)).file("big.py", functions(400));
    let [first, same, _, changed, small, large, range] = world.calls([
        view("a.py", "diff"),
        view("a.py", "diff"),
        edit("a.py", "return 50", "return 0"),
        view("a.py", "diff"),
        view("a.py", "full"),
        view("big.py", "auto"),
        view("big.py", "lines:3-4"),
    ]);
    first.says("return 99");
    same.says("Unchanged");
    assert!(!changed.says("-    return 50\n+    return 0").text.contains("return 99"));
    small.says("return 99");
    assert!(!large.says("def f399").text.contains("return"));
    range.says("3\tdef f1():\n4\t    return 1\n[");
}

#[test]
fn the_map_of_a_repository_puts_what_is_most_used_first_within_its_budget() {
    let world = World::new();
    world.file("src/money.py", "def round_money(amount):\n    return amount\n");
    for number in 0..200 {
        world
            .file(&format!("src/a{number}.py"), format!("def handler_{number}():\n    return round_money({number})\n"));
    }
    let [map] = world.calls([call("Read", json!({ "file_path": ".", "mode": "map", "limit": 200 }))]);
    assert!(map.says("src/money.py").says("def round_money(amount)").text.len() < 1000);
}
