//! Turns a search's words into terms for the full-text index, and finds them again in a line.
//!
//! The index knows English inflections and ignores accents. A Spanish word is searched for in each of its usual forms.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::conversation::text::is_filler;

const MOST_WORDS: usize = 32;
const SHORTEST_STEM: usize = 3;
/// Of nouns, adjectives and verbs. The longest come first.
const SPANISH_ENDINGS: &str = "amientos imientos amiento imiento aciones iciones adoras adores ieron acion icion adora iendo \
    ador ados adas idos idas ando aron amos emos imos ado ada ido ida ar er ir an en os as es o a e";

pub struct SearchWord {
    /// In lower case, and without accents.
    word: String,
}

/// Lower case, without accents.
fn folded(text: &str) -> String {
    text.nfd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_lowercase).collect()
}

pub fn search_words(query: &str) -> Vec<SearchWord> {
    let query: String = query.to_lowercase().nfc().collect();
    let all: Vec<_> =
        query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(MOST_WORDS).collect();
    let has_substance = all.iter().any(|word| !is_filler(word));
    let kept = all.into_iter().filter(|word| !has_substance || !is_filler(word));
    // Only Latin letters lose their accents in the index.
    kept.map(|word| SearchWord { word: Some(folded(word)).filter(|plain| plain.is_ascii()).unwrap_or(word.into()) })
        .collect()
}

impl SearchWord {
    fn spanish_stem(&self) -> Option<&str> {
        let mut stems = SPANISH_ENDINGS.split(' ').filter_map(|ending| self.word.strip_suffix(ending));
        stems.find(|stem| stem.len() >= SHORTEST_STEM && stem.bytes().all(|byte| byte.is_ascii_alphabetic()))
    }

    /// An FTS5 expression. Each form is quoted, so that none is taken for syntax.
    pub fn expression(&self) -> String {
        let mut forms = vec![format!("\"{}\"", self.word)];
        if let Some(stem) = self.spanish_stem() {
            forms.extend(SPANISH_ENDINGS.split(' ').map(|ending| format!("\"{stem}{ending}\"")));
        }
        format!("({})", forms.join(" OR "))
    }

    /// What all of its forms start with. The index cannot say where it found a word, so lines are found by this.
    fn start(&self) -> &str {
        let word = &self.word;
        let is_inflected = word.len() > 4 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let english = &word[..if is_inflected { (word.len() - 3).max(4) } else { word.len() }];
        self.spanish_stem().filter(|stem| stem.len() < english.len()).unwrap_or(english)
    }
}

/// How well a line matches, and roughly where its first word is. A word as it was typed counts for more than another form.
pub fn score_line(line: &str, words: &[SearchWord]) -> (usize, usize) {
    let lower = line.to_lowercase();
    let plain = if lower.is_ascii() { String::new() } else { folded(line) };
    let find = |text: &str| lower.find(text).or_else(|| plain.find(text));
    let mut score = 0;
    let mut first = None;
    for word in words {
        if let Some(place) = find(word.start()) {
            score += 2 + usize::from(find(&word.word).is_some());
            first.get_or_insert(place);
        }
    }
    (score, first.unwrap_or(0))
}

/// The line of a text that matches a search best, if any does.
pub fn matching_line<'a>(text: &'a str, query: &str) -> Option<&'a str> {
    let words = search_words(query);
    let scored = text.lines().rev().map(|line| (score_line(line, &words).0, line));
    scored.filter(|(score, _)| *score > 0).max_by_key(|(score, _)| *score).map(|(_, line)| line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_of_a_word_share_a_stem() {
        for forms in [
            ["validación", "Validar", "validaciones", "validando"],
            ["pago", "pagos", "pagar", "pagó"],
            ["configuración", "configurar", "configuradas", "configurador"],
        ] {
            let stems = forms.map(|form| search_words(form)[0].spanish_stem().map(str::to_owned));
            assert!(stems[0].is_some() && stems.iter().all(|stem| *stem == stems[0]), "{stems:?}");
        }
    }
}
