//! Strategies that spoil good samples, for the property tests of our parsers. A failure is shrunk to the fewest and
//! smallest edits. `scripts/fuzz` runs more rounds, from another seed.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

const PIECES: [&str; 36] = [
    "\"",
    "'",
    "`",
    "\\",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    "$",
    "*",
    ":",
    ",",
    "=",
    "/",
    "-",
    "#",
    "@",
    " ",
    "\n",
    "\r\n",
    "\0",
    "é",
    "İ",
    "😀",
    "\u{feff}",
    "\u{a0}",
    "\u{1b}[",
    "0",
    "-1",
    "1e999",
    "18446744073709551615",
    "null",
    "```",
    "..",
];

/// A few edits that can be made to any text.
#[derive(Clone, Debug)]
pub struct Damage(Vec<Edit>);

#[derive(Clone, Debug)]
struct Edit {
    start: Index,
    length: usize,
    kind: EditKind,
}

#[derive(Clone, Debug)]
enum EditKind {
    Insert(&'static str),
    Replace(&'static str),
    Delete,
    Repeat(usize),
    Truncate,
}

impl Damage {
    pub fn apply(&self, sample: &str) -> String {
        let mut text = sample.to_owned();
        for edit in &self.0 {
            let start = text.floor_char_boundary(edit.start.index(text.len() + 1));
            let end = text.floor_char_boundary(start + edit.length);
            match edit.kind {
                EditKind::Insert(piece) => text.insert_str(start, piece),
                EditKind::Replace(piece) => text.replace_range(start..end, piece),
                EditKind::Delete => text.replace_range(start..end, ""),
                EditKind::Repeat(times) => text.insert_str(start, &text[start..end].repeat(times)),
                EditKind::Truncate => text.truncate(start),
            }
        }
        text
    }
}

pub fn damage() -> impl Strategy<Value = Damage> {
    let kind = prop_oneof![
        4 => select(&PIECES[..]).prop_map(EditKind::Insert),
        2 => select(&PIECES[..]).prop_map(EditKind::Replace),
        2 => Just(EditKind::Delete),
        1 => (1..200usize).prop_map(EditKind::Repeat),
        1 => Just(EditKind::Truncate),
    ];
    let edit = (any::<Index>(), 0..12usize, kind).prop_map(|(start, length, kind)| Edit { start, length, kind });
    prop::collection::vec(edit, 1..4).prop_map(Damage)
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// Gives `usual` times CONTEXT_FUZZ_FACTOR.
pub fn rounds(usual: usize) -> usize {
    usual * setting("CONTEXT_FUZZ_FACTOR", 1) as usize
}

pub fn seed() -> u64 {
    setting("CONTEXT_FUZZ_SEED", 1)
}

/// Runs `test` on values from a strategy. It fails by panicking.
pub fn check<S: Strategy>(usual_rounds: usize, strategy: S, test: impl Fn(S::Value)) {
    let config = ProptestConfig {
        cases: rounds(usual_rounds) as u32,
        rng_seed: RngSeed::Fixed(seed()),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let result = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
}

#[allow(dead_code, reason = "only the unit tests use it, and the end-to-end tests share this file")]
pub fn check_spoiled(samples: &[&str], usual_rounds: usize, test: impl Fn(String)) {
    let samples: Vec<String> = samples.iter().map(|&sample| sample.into()).collect();
    check(usual_rounds, (select(samples), damage()).prop_map(|(sample, damage)| damage.apply(&sample)), test);
}
