//! Spoils good samples at random, for the tests that fuzz our parsers. `scripts/fuzz` runs more rounds, from another seed.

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

pub struct Mutator(pub fastrand::Rng);

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// `usual` times CONTEXT_FUZZ_FACTOR.
pub fn rounds(usual: usize) -> usize {
    usual * setting("CONTEXT_FUZZ_FACTOR", 1) as usize
}

pub fn seed() -> u64 {
    setting("CONTEXT_FUZZ_SEED", 1)
}

impl Default for Mutator {
    fn default() -> Self {
        Mutator(fastrand::Rng::with_seed(seed()))
    }
}

impl Mutator {
    pub fn spoil(&mut self, sample: &str) -> String {
        let random = &mut self.0;
        let mut text = sample.to_owned();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..12));
            let piece = PIECES[random.usize(..PIECES.len())];
            match random.u8(..10) {
                0 => text.truncate(start),
                1 => text.insert_str(start, &text[start..end].repeat(random.usize(1..200))),
                2 | 3 => text.replace_range(start..end, ""),
                4 | 5 => text.replace_range(start..end, piece),
                _ => text.insert_str(start, piece),
            }
        }
        text
    }
}

#[allow(dead_code, reason = "the host's own tests use it")]
pub fn spoiled<'a>(samples: &'a [&str], usual_rounds: usize) -> impl Iterator<Item = String> + 'a {
    let mut mutator = Mutator::default();
    samples.iter().cycle().take(rounds(usual_rounds)).map(move |sample| mutator.spoil(sample))
}
