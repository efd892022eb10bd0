//! The languages that we have, and which of them is in use.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use tr::{MoTranslator, Translator};

pub const ENGLISH: &str = "en";

struct Language {
    code: &'static str,
    /// The build script says how a catalogue is split.
    parts: [Part; PARTS],
}

struct Part {
    compiled: &'static [u8],
    translator: OnceLock<Option<MoTranslator>>,
}

impl Part {
    const fn new(compiled: &'static [u8]) -> Part {
        Part { compiled, translator: OnceLock::new() }
    }
}

include!(concat!(env!("OUT_DIR"), "/languages.rs"));

/// An index into `LANGUAGES`. One past its end stands for English.
static CHOSEN: AtomicUsize = AtomicUsize::new(usize::MAX);

pub fn codes() -> impl Iterator<Item = &'static str> {
    [ENGLISH].into_iter().chain(LANGUAGES.iter().map(|language| language.code))
}

/// Takes a code or a locale, such as `es` or `es_MX.UTF-8`. A language that we lack means English.
pub fn choose(locale: &str) {
    let code = locale.split(['_', '-', '.', '@']).next().unwrap_or_default();
    let index = LANGUAGES.iter().position(|language| language.code.eq_ignore_ascii_case(code));
    CHOSEN.store(index.unwrap_or(usize::MAX), Ordering::Relaxed);
}

pub fn chosen() -> &'static str {
    LANGUAGES.get(CHOSEN.load(Ordering::Relaxed)).map_or(ENGLISH, |language| language.code)
}

pub(crate) fn is_translating() -> bool {
    CHOSEN.load(Ordering::Relaxed) < LANGUAGES.len()
}

/// The translator that knows this text. There is none for English.
pub(crate) fn translator(english: &str) -> Option<&'static MoTranslator> {
    let part = &LANGUAGES.get(CHOSEN.load(Ordering::Relaxed))?.parts[english.len() % PARTS];
    part.translator.get_or_init(|| MoTranslator::from_vec_u8(part.compiled.into()).ok()).as_ref()
}

/// The translation of a text that is not written at its place of use, such as a command's help. An unknown one stays as it is.
pub fn looked_up(english: &str) -> Cow<'_, str> {
    translator(english).map_or(english.into(), |translator| translator.translate(english, None))
}
