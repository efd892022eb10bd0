//! Text that exists in English and in the person's language, and displays in whichever its reader needs.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::{self, Display, Formatter};

use tr::Translator;

use crate::catalogue::{is_translating, looked_up, translator};
use crate::template::{Values, fill};

thread_local! {
    /// Whether the text that is being put together on this thread is for a person.
    static IS_FOR_PERSON: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Message {
    english: String,
    translated: Option<String>,
}

/// A message with no placeholders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Phrase(&'static str);

fn with_reader(is_for_person: bool, write: impl FnOnce() -> String) -> String {
    let outer = IS_FOR_PERSON.replace(is_for_person);
    let text = write();
    IS_FOR_PERSON.set(outer);
    text
}

/// A value as a person should read it. An error comes with its causes.
pub fn shown(value: impl Display) -> String {
    with_reader(true, || format!("{value:#}"))
}

pub fn for_person(template: &str, values: &Values) -> String {
    with_reader(true, || fill(&looked_up(template), values))
}

pub fn both(template: &str, values: &Values) -> Message {
    Message {
        english: with_reader(false, || fill(template, values)),
        translated: is_translating().then(|| for_person(template, values)),
    }
}

/// "1 line", "2 lines". The catalogue has `{count} line` with its plural forms.
pub fn counted(count: usize, noun: &'static str) -> Message {
    let singular = format!("{{count}} {noun}");
    let plural = format!("{singular}s");
    let values: &Values = &[("count", &count)];
    let translate =
        |translator: &tr::MoTranslator| fill(&translator.ntranslate(count as u64, &singular, &plural, None), values);
    Message {
        english: fill(if count == 1 { &singular } else { &plural }, values),
        translated: translator(&singular).map(translate),
    }
}

impl Message {
    /// For a text that is not written at its place of use, such as a manifest's.
    pub fn looked_up(english: &str) -> Message {
        Message { english: english.into(), translated: is_translating().then(|| looked_up(english).into()) }
    }

    pub fn english(&self) -> &str {
        &self.english
    }

    pub fn shown(&self) -> String {
        self.translated.as_ref().unwrap_or(&self.english).clone()
    }
}

impl Phrase {
    #[doc(hidden)]
    pub const fn new(english: &'static str) -> Phrase {
        Phrase(english)
    }

    pub const fn english(self) -> &'static str {
        self.0
    }

    pub fn shown(self) -> String {
        looked_up(self.0).into()
    }
}

impl Display for Message {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.pad(self.translated.as_ref().filter(|_| IS_FOR_PERSON.get()).unwrap_or(&self.english))
    }
}

impl Display for Phrase {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.pad(&if IS_FOR_PERSON.get() { looked_up(self.0) } else { Cow::Borrowed(self.0) })
    }
}

impl std::error::Error for Message {}

impl From<Phrase> for Message {
    fn from(phrase: Phrase) -> Message {
        Message { english: phrase.0.into(), translated: is_translating().then(|| phrase.shown()) }
    }
}

/// For text that is not ours to translate, such as a path or a service's own words.
impl From<String> for Message {
    fn from(text: String) -> Message {
        Message { english: text, translated: None }
    }
}
