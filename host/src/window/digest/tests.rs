use super::*;

const OPTIONS: DigestOptions = DigestOptions {
    page_bytes: 30_000,
    budget_bytes: 3000,
    rare_share: 0.003,
    intent: "",
    ranks: true,
    collapses: true,
    compacts: true,
};

fn random_text(random: &mut fastrand::Rng) -> String {
    let words = [
        "error:",
        "warning",
        "ok",
        "...",
        "año",
        "  at",
        "12:00:01",
        "|",
        "✓",
        "{",
        "=====================",
        "\"",
        "",
        "200",
        "FAILED",
    ];
    let templates: Vec<Vec<_>> = (0..random.usize(1..9))
        .map(|_| (0..random.usize(0..9)).map(|_| random.usize(..words.len() + 3)).collect())
        .collect();
    let word = |index: usize, random: &mut fastrand::Rng| {
        words.get(index).map_or_else(|| format!("w{}", random.u16(..)), |word| word.to_string())
    };
    let line = |random: &mut fastrand::Rng| match random.usize(..100) {
        0 => "é".repeat(random.usize(..900)),
        1..4 => (0..5).map(|_| word(random.usize(..20), random)).collect::<Vec<_>>().join(" "),
        _ => templates[random.usize(..templates.len())]
            .iter()
            .map(|&index| word(index, random))
            .collect::<Vec<_>>()
            .join(" "),
    };
    match random.usize(..5) {
        0 => {
            let record = |id| serde_json::json!({ "id": id, "title": line(random), "more": { "state": id % 17 == 0, "tags": [1] } });
            format!("{:#}", serde_json::json!({ "total": 1, "items": (0..60).map(record).collect::<Vec<_>>() }))
        }
        _ => (0..random.usize(1..1500)).map(|_| line(random)).collect::<Vec<_>>().join("\n"),
    }
}

/// Walks a digest and its original together. Each line of the original is shown or lies in a marked range, once.
#[test]
fn each_line_is_the_originals_or_a_marker_and_the_markers_cover_the_rest() {
    let mut random = fastrand::Rng::with_seed(21);
    let mut reduced = 0;
    for _ in 0..150 {
        let text = random_text(&mut random);
        let options = DigestOptions {
            page_bytes: random.usize(4000..30_000),
            ranks: random.bool(),
            collapses: random.bool(),
            compacts: random.bool(),
            intent: "año",
            ..OPTIONS
        };
        let (Reduced::Digest(digest) | Reduced::Page(digest)) =
            of_records(&text, &options).unwrap_or_else(|| reduce(&text, &options))
        else {
            continue;
        };
        let lines = text.lines().collect::<Vec<_>>();
        let mut next = 0;
        let mut table = None;
        for line in digest.split('\n') {
            if let Some(marker) = line.strip_prefix("[lines ") {
                let numbers: Vec<usize> =
                    marker.split(['-', ':', ']']).take(2).map(|number| number.parse().unwrap()).collect();
                assert_eq!(numbers[0], next + 1, "{digest}");
                table = marker.contains(':').then(|| lines[next..numbers[1]].concat());
                next = numbers[1];
            } else if lines.get(next).is_some_and(|own| {
                *own == line
                    || line
                        .strip_suffix(&format!("[… rest of line {}]", next + 1))
                        .is_some_and(|start| own.starts_with(start))
            }) {
                next += 1;
            } else if let Some(records) = &table {
                assert!(
                    line.split('|')
                        .map(str::trim)
                        .all(|cell| records.contains(cell.rsplit('=').next().unwrap().trim_end_matches('…'))),
                    "{line}"
                );
            } else {
                assert!(line.ends_with(" such lines]"), "{line:?} is not line {}", next + 1);
            }
        }
        assert!(
            next == lines.len() && digest.len() <= options.page_bytes * 11 / 10,
            "{} of {}: {digest}",
            digest.len(),
            options.page_bytes
        );
        reduced += 1;
    }
    assert!(reduced > 75);
}

#[test]
fn an_odd_line_without_a_word_of_failure_is_kept() {
    for odd in ["GET /item/7 503 12ms", "GET /item/7 200 98765ms", "PURGE /item/7 200 12ms", "the disk is nearly full"]
    {
        let line = |number: usize| {
            format!("10:00:{:02} {} /item/{number} 200 {}ms\n", number % 60, ["GET", "POST"][number % 2], number % 90)
        };
        let text: String =
            (0..3000).map(|number| if number == 1234 { format!("10:00:00 {odd}\n") } else { line(number) }).collect();
        let Reduced::Digest(digest) = reduce(&text, &OPTIONS) else { panic!("{odd}") };
        assert!(digest.contains(odd) && digest.len() < 600, "{digest}");
    }
}
