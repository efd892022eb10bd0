use std::collections::HashSet;

use super::*;

const OPTIONS: DigestOptions = DigestOptions {
    page_bytes: 30_000,
    budget_bytes: 8000,
    rare_share: 0.003,
    intent: "",
    has_failed: false,
    ranks: true,
    collapses: true,
    compacts: true,
};

fn shown(text: &str, options: &DigestOptions) -> String {
    match of_records(text, options).unwrap_or_else(|| reduce(text, options)) {
        Reduced::Whole => text.into(),
        Reduced::Page(shown) | Reduced::Digest(shown) => shown,
    }
}

fn random_text(random: &mut fastrand::Rng) -> String {
    let words =
        "error:|warning|ok|...|año|  at|12:00:01|✓|{|=====================|\"||200|-3.5|FAILED|a.rs:3:4|^^ no|耗时7";
    let words: Vec<_> = words.split('|').collect();
    let templates: Vec<Vec<_>> = (0..random.usize(1..9))
        .map(|_| (0..random.usize(0..9)).map(|_| random.usize(..words.len() + 3)).collect())
        .collect();
    let word = |index: usize, random: &mut fastrand::Rng| {
        words.get(index).map_or_else(|| format!("w{}", random.u16(..)), |word| word.to_string())
    };
    let line = |random: &mut fastrand::Rng| match random.usize(..100) {
        0 => "é".repeat(random.usize(..900)),
        1..4 => (0..5).map(|_| word(random.usize(..20), random)).collect::<Vec<_>>().join(" "),
        _ => {
            let template = &templates[random.usize(..templates.len())];
            template.iter().map(|&index| word(index, random)).collect::<Vec<_>>().join(" ")
        }
    };
    (0..random.usize(1..1500)).map(|_| line(random)).collect::<Vec<_>>().join("\n")
}

/// Walks a digest and its original together.
#[test]
fn each_line_of_the_original_is_shown_or_lies_in_one_marked_gap() {
    let mut random = fastrand::Rng::with_seed(21);
    let mut reduced = 0;
    for _ in 0..80 {
        let text = random_text(&mut random);
        let options = DigestOptions {
            page_bytes: random.usize(4000..30_000),
            has_failed: random.bool(),
            ranks: random.bool(),
            collapses: random.bool(),
            intent: "año",
            ..OPTIONS
        };
        let (Reduced::Digest(digest) | Reduced::Page(digest)) = reduce(&text, &options) else { continue };
        let lines = text.lines().collect::<Vec<_>>();
        let mut next = 0;
        for line in digest.split('\n') {
            let start = line.strip_suffix(&format!("[… rest of line {}]", next + 1));
            if let Some(range) = line.strip_prefix("[lines ") {
                let (first, last) = range.trim_end_matches(']').split_once('-').unwrap();
                assert_eq!(first.parse(), Ok(next + 1), "{digest}");
                next = last.parse().unwrap();
            } else if lines
                .get(next)
                .is_some_and(|own| *own == line || start.is_some_and(|start| own.starts_with(start)))
            {
                next += 1;
            } else {
                assert!(line.starts_with('[') && line.ends_with(']'), "{line:?} is not line {}", next + 1);
            }
        }
        assert_eq!(next, lines.len(), "{digest}");
        assert!(digest.len() <= options.page_bytes * 11 / 10, "{} of {}", digest.len(), options.page_bytes);
        reduced += 1;
    }
    assert!(reduced > 40);
}

#[test]
fn a_line_that_differs_only_in_a_value_is_shown() {
    type Usual = fn(usize) -> String;
    let request: Usual = |n| format!("10:00:{:02} {} /item/{n} 200 {}ms", n % 60, ["GET", "POST"][n % 2], n * 7 % 90);
    let cases: [(Usual, &str); 15] = [
        (request, "10:00:00 GET /item/7 503 12ms"),
        (request, "10:00:00 GET /item/7 200 765ms"),
        (request, "10:00:00 GET /item/7 200 12s"),
        (request, "10:00:00 PURGE /item/7 200 12ms"),
        (request, "10:00:00 the disk is nearly full"),
        (|n| format!("suite {n}: 15 PASSED"), "suite 1234: 12 PASSED, 3 FAILED"),
        (|n| format!("suite {n}: 15 PASSED"), "suite 1234: 12 PASSED"),
        (|n| format!("suite {n}: 15 passed, 0 failed"), "suite 1234: 14 passed, 1 failed"),
        (|n| format!("id={n} status=200 retries=0"), "id=1234 status=200 retries=3"),
        (|n| format!("{n},sensor-{},21.{},ok", n % 5, n * 7 % 10), "1234,sensor-4,-40.0,ok"),
        (|n| format!(r#"{{"at":"10:00:00","job":{n},"done":true}}"#), r#"{"at":"10:00:00","job":1234,"done":false}"#),
        (|n| format!("订单{n}处理完成，耗时{}毫秒", n * 7 % 50), "订单1234处理完成，耗时900毫秒"),
        (
            |n| format!("Auftrag {n} wurde verbucht (Saldo {});", 500 + n * 7 % 99),
            "Auftrag 1234 wurde verbucht (Saldo -3);",
        ),
        (|n| format!("epoch {n} loss={:.4}", 3.0 - n as f64 / 1100.0), "epoch 1234 loss=2.7000"),
        (|n| format!("epoch {n} loss={:.4}", 3.0 - n as f64 / 1100.0), "epoch 1234 loss=nan"),
    ];
    for (usual, odd) in cases {
        let lines: Vec<_> = (0..3000).map(|number| if number == 1234 { odd.into() } else { usual(number) }).collect();
        let digest = shown(&lines.join("\n"), &DigestOptions { budget_bytes: 2000, ..OPTIONS });
        assert!(digest.lines().any(|line| line == odd) && digest.len() < 7000, "{odd}\n{digest}");
    }
}

#[test]
fn lines_of_one_form_are_described_by_the_values_that_they_have() {
    let line = |number: usize| format!("10:00:00 INFO {} took {}ms", ["read", "write"][number % 2], 10 + number % 80);
    let digest = shown(&(0..2000).map(line).collect::<Vec<_>>().join("\n"), &OPTIONS);
    let note = "[2000 lines have this form: 10:00:00 INFO <read ×1000, write ×1000> took <10ms to 89ms>]";
    assert!(digest.contains(note), "{digest}");
}

#[test]
fn every_place_of_a_repeated_error_is_named() {
    type Error = fn(&str, usize) -> String;
    let rustc: Error = |place, number| {
        let found = if number == 55 { "String" } else { "u64" };
        let quoted = "   |\n12 |     let total: u32 = amount;\n   |                      ";
        format!("error[E0308]: mismatched types\n  --> {place}\n{quoted}^^^^^^ expected `u32`, found `{found}`\n\n")
    };
    let one_line: Error =
        |place, number| format!("{place}: error: Argument 1 to \"charge_{number}\" has incompatible type \"str\"\n");
    for (error, errors) in [(rustc, 100), (rustc, 400), (one_line, 400)] {
        let place =
            |number: usize| format!("src/part_{}/{}.rs:{number}:5", number % 7, "abcdefgh".repeat(1 + number % 2));
        let text: String = (0..errors).map(|number| error(&place(number), number)).collect();
        let digest = shown(&text, &OPTIONS);
        for number in 0..errors {
            assert!(digest.contains(&place(number)), "{number} of {errors}\n{digest}");
        }
        assert_eq!(digest.contains("found `String`"), text.contains("found `String`"));
    }
}

#[test]
fn a_finding_is_shown_under_its_own_heading() {
    let paragraph = |number: usize| {
        let complaint =
            if number.is_multiple_of(150) { "(warning): cd may not succeed" } else { "(info): Double quote this" };
        format!("In scripts/run.sh line {number}:\nstep_{number} $a\n^--^ SC2000 {complaint}\n\n")
    };
    let digest = shown(&(1..=400).map(paragraph).collect::<String>(), &DigestOptions { has_failed: true, ..OPTIONS });
    let mut heading = "";
    let mut headings = Vec::new();
    for line in digest.lines() {
        if line.starts_with("In ") {
            heading = line;
        } else if line.starts_with("^--^ SC2000 (warning)") {
            headings.push(heading);
        }
    }
    assert_eq!(headings, ["In scripts/run.sh line 150:", "In scripts/run.sh line 300:"], "{digest}");
}

#[test]
fn a_word_of_failure_counts_only_where_it_reports_one() {
    let cases = [
        ("suite 3: 12 PASSED, 3 FAILED", true),
        ("3 FAILED, 12 PASSED", true),
        ("ok 7 tests, 2 errors", true),
        ("src/a.py:3:1: E501 line too long", true),
        ("make: *** [all] Error 2", true),
        ("java.lang.IllegalStateException: closed", true),
        ("tests/a.py::test_reads[invalid-error] PASSED [ 12%]", false),
        ("  ✓ fails without a token", false),
        ("test result: 15 passed; 0 failed; errors=0", false),
        ("   Compiling src/error.rs with --fail-fast", false),
        ("12 |     Err(error) => panic!()", false),
    ];
    for (line, expected) in cases {
        assert_eq!(signs::is_failure(line), expected, "{line}");
    }
}

#[test]
fn a_long_table_keeps_its_largest_row_and_says_so() {
    let size = |number: usize| if number == 2500 { 9001 } else { number * 37 % 9000 };
    let row = |number: usize| format!("{}\t./{} {number}", size(number), ["a", "my photos", "x y z"][number % 3]);
    let digest = shown(&(0..5000).map(row).collect::<Vec<_>>().join("\n"), &OPTIONS);
    assert!(digest.contains(&format!("{}\n[9001 is the highest in its column]", row(2500))), "{digest}");
}

/// Whatever the records, a value is in the table unless the heading names its field or a marker its row.
#[test]
fn a_table_of_records_names_all_that_it_leaves_out() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..40 {
        let widths: Vec<_> = (0..random.usize(1..12)).map(|_| [3, 8, 40, 400][random.usize(..4)]).collect();
        let mut records = Vec::new();
        for _ in 0..random.usize(5..400) {
            let mut record = serde_json::Map::new();
            for (field, &width) in
                widths.iter().enumerate().filter(|(field, _)| *field < 4 || random.bool()).collect::<Vec<_>>()
            {
                let value: String = (0..width).map(|_| random.lowercase()).collect();
                record.insert(format!("f{field:02}"), value.into());
            }
            records.push(record);
        }
        let table = shown(&format!("{:#}", serde_json::json!({ "total": 1, "items": records })), &OPTIONS);
        let heading = table.lines().find(|line| line.contains(" records as ")).unwrap_or_default();
        let dropped = heading.split_once("Left out: ").map_or("", |(_, names)| names);
        let mut skipped = HashSet::new();
        for range in table.lines().filter_map(|line| line.strip_prefix("[records ")?.strip_suffix(']')) {
            let (first, last) = range.split_once('-').unwrap();
            skipped.extend(first.parse::<usize>().unwrap()..=last.parse().unwrap());
        }
        for (_, record) in (1..).zip(&records).filter(|(number, _)| !skipped.contains(number)) {
            for (name, value) in record {
                assert!(dropped.contains(name) || table.contains(value.as_str().unwrap()), "{name}\n{table}");
            }
        }
        assert!(table.len() <= OPTIONS.page_bytes);
    }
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
    for (program, facts) in FAILURES {
        let output =
            std::fs::read_to_string(format!("{}/../tests/outputs/{program}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let digest = shown(&output, &OPTIONS);
        for fact in facts {
            assert!(digest.contains(fact), "{program} lacks {fact}\n{digest}");
        }
        assert!(digest.len() < output.len() / 2, "{program}\n{digest}");
    }
}

#[test]
fn what_is_said_of_a_column_holds_for_all_of_its_rows() {
    type Row = fn(usize) -> String;
    let cases: [(Row, &str, &str); 9] = [
        (
            |row| format!("10:00:00 ERROR upstream returned {}", [503, 503, 401][row % 3]),
            "503 ×2000, 401 ×1000",
            "to 503",
        ),
        (
            |row| format!("10:00:00 the worker exited with code {}", if row % 10 == 0 { row % 97 } else { 0 }),
            "of which 0 ×27",
            "<*> the",
        ),
        (
            |row| format!("10:00:00 the query took {}{}", row % 800, if row % 30 == 0 { "s" } else { "ms" }),
            "s ×100, ",
            "<*>",
        ),
        (
            |row| {
                format!(
                    "10:00:00 epoch ended with loss={}",
                    if row < 2990 { format!("0.{row:04}") } else { "nan".into() }
                )
            },
            "loss=nan ×10",
            "<*>",
        ),
        (
            |row| format!("{row},\"Lee\",\"{},{:03}\"", row * 7 % 900 + 1, row % 1000),
            "[900,957 is the highest",
            "[999 is",
        ),
        (|row| format!("Konto-{row};{}.{:03},50", row * 7 % 90 + 1, row % 1000), "[90.977,50 is the highest", "[50 is"),
        (|row| format!("package-name-{row} 3.{}", row * 7 % 20), "package-name", "3.9 is the highest"),
        (
            |row| {
                format!(
                    "web-{row} Running {} 5d",
                    if row == 900 { "70 (5m ago)".into() } else { (row * row % 7).to_string() }
                )
            },
            "Running 70 ",
            "[4 is",
        ),
        (
            |row| {
                format!("10:00:00 INFO {}state={}", "key=value ".repeat(65), if row == 900 { "odd" } else { "usual" })
            },
            "[lines 902-",
            "<*>",
        ),
    ];
    for (row, present, absent) in cases {
        let digest = shown(&(0..3000).map(|number| row(number) + "\n").collect::<String>(), &OPTIONS);
        let notes: Vec<_> = digest.lines().filter(|line| line.starts_with('[')).collect();
        assert!(digest.contains(present) && !digest.contains(absent), "{present}: {notes:#?}");
    }
}
