//! Replaces secrets in text by masks such as `[secret:3fa9c1d2]`, and puts them back when a file is edited.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::shapes;
use crate::values::Secret;

const MASK_START: &str = "[secret:";
const TAG_DIGITS: usize = 8;
const MASK_BYTES: usize = MASK_START.len() + TAG_DIGITS + "]".len();
const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// The base64 of a shorter value could turn up by chance.
const SHORTEST_ENCODED: usize = 9;

/// The same value always gets the same mask, so a model can tell two secrets apart and can keep one in an edit.
#[derive(Default)]
pub struct Masker {
    finder: Option<AhoCorasick>,
    spellings: Vec<Spelling>,
    /// Without it, a mask would let its reader check guesses at a password.
    salt: String,
}

/// One way in which a secret may be written.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Spelling {
    text: String,
    /// How much of the text only identifies the place, and is not masked.
    lead_bytes: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0} is a mask for a secret that this file does not hold")]
pub struct UnknownMask(pub String);

fn spellings(Secret { value, lead }: &Secret) -> Vec<Spelling> {
    if !lead.is_empty() {
        return vec![Spelling { text: format!("{lead}{value}"), lead_bytes: lead.len() }];
    }
    let json = serde_json::Value::from(value.as_str()).to_string();
    let json = &json[1..json.len() - 1];
    let mut texts = vec![
        value.clone(),
        json.into(),
        json.replace('/', "\\/"),
        value.replace(':', "%3A"),
        utf8_percent_encode(value, URL_ESCAPED).to_string(),
    ];
    if value.len() >= SHORTEST_ENCODED {
        // Base64 works in threes, so these are the parts that do not depend on what stands around the value.
        for skipped in 0..3 {
            let bytes = &value.as_bytes()[skipped..];
            texts.push(STANDARD_NO_PAD.encode(&bytes[..bytes.len() / 3 * 3]));
        }
    }
    texts.into_iter().map(|text| Spelling { text, lead_bytes: 0 }).collect()
}

/// The places of the masks in a text.
fn masks(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_mask = |range: &Range<usize>| {
        let tag = text.get(range.clone()).and_then(|mask| mask[MASK_START.len()..].strip_suffix(']'));
        tag.is_some_and(|tag| tag.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    memchr::memmem::find_iter(text.as_bytes(), MASK_START).map(|at| at..at + MASK_BYTES).filter(is_mask)
}

fn replace(text: &str, places: Vec<Range<usize>>, stand_in: impl Fn(&str) -> String) -> Cow<'_, str> {
    if places.is_empty() {
        return text.into();
    }
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for place in places {
        masked += &text[copied..place.start];
        masked += &stand_in(&text[place.clone()]);
        copied = place.end;
    }
    (masked + &text[copied..]).into()
}

pub fn first_mask(text: &str) -> Option<&str> {
    masks(text).next().map(|range| &text[range])
}

impl Masker {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>, salt: &str) -> Masker {
        let mut spellings: Vec<_> = secrets.into_iter().flat_map(spellings).collect();
        spellings.sort();
        spellings.dedup();
        // The table that is quickest to search takes longest to build, which start-up would feel.
        let mut builder = AhoCorasick::builder();
        builder
            .kind(Some(aho_corasick::AhoCorasickKind::ContiguousNFA))
            .match_kind(aho_corasick::MatchKind::LeftmostLongest);
        let finder = builder.build(spellings.iter().map(|spelling| &spelling.text)).ok();
        Masker { finder: finder.filter(|_| !spellings.is_empty()), spellings, salt: salt.into() }
    }

    /// Makes a masker for a few values that are known to be secrets, such as the key of a request that failed. It has
    /// no salt, so it is for [`Masker::blank_out`].
    pub fn of_values<'a>(values: impl IntoIterator<Item = &'a str>) -> Masker {
        let secrets: Vec<_> = values.into_iter().filter_map(Secret::certain).collect();
        Masker::new(&secrets, "")
    }

    /// Masks the secrets that are known, and all that has the shape of one. No line is added or removed.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, self.places(text), |value| self.mask_of(value))
    }

    /// Masks only the secrets that are known. This is for the user's own words, where a new one is meant to be read.
    pub fn mask_known<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, self.known_places(text), |value| self.mask_of(value))
    }

    /// Replaces every known secret by the same words, for a text that nobody will edit.
    pub fn blank_out<'a>(&self, text: &'a str, words: &str) -> Cow<'a, str> {
        replace(text, self.known_places(text), |_| words.into())
    }

    /// As [`Masker::mask`], without a copy if there is nothing to mask.
    pub fn mask_in_place(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    /// Puts back the secrets in what a model wrote for a file whose text is now `original`. Only a secret that the file
    /// already holds comes back, or a model could move one to where it can be read in another form.
    pub fn restore<'a>(&self, written: &'a str, original: &str) -> Result<Cow<'a, str>, UnknownMask> {
        if first_mask(written).is_none() {
            return Ok(written.into());
        }
        let mut meanings: HashMap<String, &str> =
            masks(original).map(|at| (original[at.clone()].into(), &original[at])).collect();
        meanings
            .extend(self.places(original).into_iter().map(|at| (self.mask_of(&original[at.clone()]), &original[at])));
        let mut restored = String::new();
        let mut copied = 0;
        for place in masks(written) {
            let mask = &written[place.clone()];
            restored += &written[copied..place.start];
            restored += meanings.get(mask).ok_or_else(|| UnknownMask(mask.into()))?;
            copied = place.end;
        }
        Ok((restored + &written[copied..]).into())
    }

    /// Whether an edit has left each secret as it was, except for those that the `replaced` text spells out. A short
    /// text may also match inside a secret, where the model cannot see it.
    pub fn survive_edit(&self, before: &str, after: &str, replaced: &str) -> bool {
        let values: HashSet<_> = self.places(before).into_iter().map(|place| &before[place]).collect();
        values.iter().all(|value| replaced.contains(value) || after.contains(value))
    }

    fn known_places(&self, text: &str) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for found in self.finder.iter().flat_map(|finder| finder.find_iter(text)) {
            let lead_bytes = self.spellings[found.pattern()].lead_bytes;
            let place = found.start() + lead_bytes..found.end();
            // A short password is no secret where it is only the start of another word.
            let goes_on = text[place.end..].starts_with(char::is_alphanumeric);
            if lead_bytes == 0 || !goes_on {
                places.push(place);
            }
        }
        places
    }

    /// The places of all secrets, in order. Those that overlap are joined.
    fn places(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = self.known_places(text);
        found.extend(shapes::find(text));
        // A mask can have the shape of a login, and must not be masked in turn.
        let earlier: Vec<_> = if found.is_empty() { Vec::new() } else { masks(text).collect() };
        found.retain(|place| {
            let next = earlier.partition_point(|mask| mask.end <= place.start);
            earlier.get(next).is_none_or(|mask| mask.start >= place.end)
        });
        found.sort_by_key(|place| place.start);
        let mut places: Vec<Range<usize>> = Vec::new();
        for place in found {
            match places.last_mut() {
                Some(last) if place.start < last.end => last.end = last.end.max(place.end),
                _ => places.push(place),
            }
        }
        places
    }

    fn mask_of(&self, value: &str) -> String {
        let digest = Sha256::new().chain_update(&self.salt).chain_update(value).finalize();
        let tag: String = digest.iter().take(TAG_DIGITS / 2).map(|byte| format!("{byte:02x}")).collect();
        format!("{MASK_START}{tag}]")
    }
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;
    use crate::secrets_in_variable;

    const VALUE: &str = "tr0ub4/dor:\"&3xyz";

    fn masker() -> Masker {
        let secrets = [("A_TOKEN", VALUE), ("B_TOKEN", "another-one"), ("PIN_PASSWORD", "x7k")];
        Masker::new(&secrets.map(|(name, value)| secrets_in_variable(name, value)).concat(), "salt")
    }

    #[test]
    fn a_secret_is_masked_in_each_usual_spelling() {
        let masker = masker();
        let encoded = ["", "a", "ab"].map(|start| STANDARD.encode(format!("{start}{VALUE}\n")));
        let spelled = [VALUE, r#"tr0ub4\/dor:\"&3xyz"#, "tr0ub4%2Fdor%3A%22%263xyz"];
        for text in spelled.into_iter().chain(encoded.iter().map(String::as_str)) {
            let masked = masker.mask(text);
            assert!(first_mask(&masked).is_some() && masked.len() <= MASK_BYTES + 8, "{text}: {masked}");
        }
    }

    #[test]
    fn a_short_password_is_masked_only_after_its_name() {
        let masker = masker();
        assert!(!masker.mask("PIN_PASSWORD=x7k\n").contains("x7k"));
        assert_eq!(masker.mask("x7k PIN_PASSWORD=x7kz"), "x7k PIN_PASSWORD=x7kz");
    }

    #[test]
    fn masking_again_changes_nothing() {
        let masked = masker().mask("https://9f8e7d6c5b4a39281706f5e4d3c2b1a0@a.example/1").into_owned();
        assert!(first_mask(&masked).is_some());
        assert_eq!(masker().mask(&masked), masked);
    }

    #[test]
    fn a_mask_is_restored_only_in_a_file_that_holds_its_secret() {
        let masker = masker();
        let mask = masker.mask("another-one").into_owned();
        assert_eq!(masker.restore(&format!("b={mask}"), "a=another-one").unwrap(), "b=another-one");
        assert_eq!(masker.restore(&mask, VALUE), Err(UnknownMask(mask.clone())));
        assert_eq!(masker.restore(&mask, &format!("The docs show {mask}.")).unwrap(), mask);
        assert_ne!(Masker::new(&secrets_in_variable("B_TOKEN", "another-one"), "other").mask("another-one"), mask);
    }

    #[test]
    fn masking_a_fuzzed_text_hides_keeps_lines_and_can_be_undone() {
        let masker = masker();
        let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END", "q8Zr3LmV".repeat(8));
        let sample = format!("a={VALUE}\né another-one https://u:pa55word@h sk-q8Zr3LmV0aT7xK2pW9dY\n{key}");
        crate::mutation::check_spoiled(&[&sample], 3000, |text| {
            let masked = masker.mask(&text);
            assert!(!masked.contains(VALUE) && !masked.contains("another-one"), "{masked:?}");
            assert_eq!(masked.matches('\n').count(), text.matches('\n').count(), "{text:?}");
            assert_eq!(masker.restore(&masked, &text).unwrap(), text);
        });
    }
}
