//! What the model gets of a long output, and how it reaches the rest.

use crate::support::*;

fn recorded(program: &str) -> String {
    std::fs::read_to_string(in_repository(&format!("tests/outputs/{program}.txt"))).unwrap()
}

/// Each program, and what a reader needs of each of its failures.
const FAILURES: [(&str, &[&str]); 12] = [
    ("cargo-test", &["total is off", "left: 4", "the index is 3", "InvalidDigit", "src/lib.rs:204", "3 failed"]),
    ("rustc", &["expected `u32`, found `&str`", "missing_helper", "cannot add `{float}` to `u8`", "src/lib.rs:53"]),
    ("gcc", &["undeclared_total", "storage size of", "expected identifier", "order.c:23"]),
    ("javac", &["String cannot be converted to int", "missingHelper", "int cannot be converted to String", "3 errors"]),
    ("pytest", &["{'b': 2} != {'b': 3}", "KeyError: 'sku'", "'12,5'", "test_shop.py:176", "3 failed"]),
    ("unittest", &["41 != 42", "KeyError: 'sku'", "'12,5'", "line 120", "failures=1, errors=2"]),
    ("jest", &["Expected: 42", "Received: 41", "reading 'price'", "Expected value: 9", "3 failed"]),
    ("node-test", &["41 !== 42", "reading 'price'", "JSON", "# fail 3"]),
    ("go-test", &["got 41, want 42", "stock went negative", "assignment to entry in nil map", "shop_test.go:307"]),
    ("pip", &["No matching distribution found for ledger>=9", "(from adds-coupon)"]),
    (
        "python-log",
        &[
            "no such table: ledger",
            "JSONDecodeError",
            "KeyError: 'sku'",
            "order 333 has no article",
            "replica database",
        ],
    ),
    (
        "java-log",
        &[
            "price list is unreadable",
            "Caused by: java.lang.NumberFormatException",
            "Index 2 out of bounds",
            "App.java:2",
        ],
    ),
];

#[test]
fn every_failure_in_real_output_survives_a_digest_of_under_half_its_size() {
    let world = World::new();
    for (program, facts) in FAILURES {
        let output = recorded(program);
        let [result] = world.file("out", &output).calls([bash("cat out; exit 3")]);
        println!("{program}: {} of {}", result.text.len(), output.len());
        result.fails("[Digest of output:").fails("[exit code 3]");
        for fact in facts {
            _ = result.fails(fact);
        }
        assert!(result.text.len() < output.len() / 2, "{program}: {}", result.text);
    }
}

#[test]
fn every_gap_can_be_fetched_and_the_pieces_make_the_whole() {
    let world = World::new();
    let output = recorded("python-log");
    let [digest] = world.file("out", &output).calls([bash("cat out")]);
    let range = |line: &str| {
        let (first, last) = line.strip_prefix("[lines ")?.strip_suffix(']')?.split_once('-')?;
        Some((first.parse::<usize>().unwrap(), last.parse::<usize>().unwrap()))
    };
    let fetch =
        |(first, last)| call("Read", json!({ "file_path": "output:1", "offset": first, "limit": last + 1 - first }));
    let service = Service::claude([reply(digest.text.lines().filter_map(range).map(fetch)), say("Done.")]);
    world.task(&service, &["--continue"]).succeeded();
    let mut gaps = service.results().into_iter().skip(1);
    let mut whole = String::new();
    for line in digest.text.lines().skip(1).filter(|line| !line.ends_with("such lines]")) {
        match range(line) {
            Some(_) => {
                for (_, line) in gaps.next().unwrap().text.lines().filter_map(|line| line.split_once('\t')) {
                    whole.extend([line, "\n"]);
                }
            }
            None => whole.extend([line, "\n"]),
        }
    }
    assert_eq!(whole.trim_end(), output.trim_end());
}

#[test]
fn code_prose_diffs_hits_and_lists_are_not_digested() {
    let world = World::new();
    world.file("code", include_str!("support/world.rs")).file("prose", include_str!("../../docs/providers.md"));
    world.file("small", &recorded("pytest")[..4000]);
    let commands = [
        "cat code",
        "cat prose",
        "cat small",
        "diff -u /dev/null code | cat",
        "grep -Hn e code",
        "seq -f src/file%g.rs 900",
    ];
    for (result, command) in world.calls(commands.map(bash)).iter().zip(commands) {
        let expected = world.sh(command);
        assert_eq!(
            result.text.lines().skip(2).collect::<Vec<_>>(),
            expected.lines().skip(2).collect::<Vec<_>>(),
            "{command}"
        );
    }
    let [paged, rest] = world.calls([
        bash("seq -f src/file%g.rs 9000"),
        call("Grep", json!({ "pattern": "file500\\d", "path": "output:1" })),
    ]);
    paged.says("[Part of output:1").says("src/file1000.rs\nsrc/file1001.rs").says("file9000.rs");
    rest.says("5009:src/file5009.rs").says("10 matching");
}

#[test]
fn a_list_of_records_gives_one_line_for_each() {
    let world = World::new();
    let pod = |id| json!({ "metadata": { "name": format!("web-{id}") }, "notes": "long ".repeat(90), "status": { "phase": if id == 31 { "Evicted" } else { "Running" } } });
    world.file("pods", json!({ "items": (0..50).map(pod).collect::<Vec<_>>() }).to_string());
    world.sh("git init -q; for n in $(seq 60); do git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m \"Step $n\" -m 'Some reasons.'; done");
    let [pods, commits] = world.calls([bash("cat pods"), bash("git log")]);
    assert!(pods.says("50 records").says("web-31 | Evicted").says("web-49").text.len() < 1500);
    assert_eq!(commits.says("60 commits").text.matches(" Step ").count(), 60);
}
