//! Catches a key that is typed or pasted at the ordinary prompt, as happens when someone means to log in.

use anyhow::Result;
use context_language::{bail, tr};
use context_secrets::Masker;

use crate::agent::{Engine, Work};
use crate::commands::{Form, Response, View};
use crate::conversation::Input;

/// A shorter word only starts as a key does.
const SHORTEST_KEY: usize = 20;
const SHORTEST_UNMARKED_KEY: usize = 32;

/// The text with its new keys masked, if it has any. Secrets that we know are masked later, without a question.
pub(super) fn masked(text: &str, engine: &Engine) -> Option<String> {
    let known = engine.permissions.masker();
    let providers = engine.host.providers();
    let rules = || providers.manifests().filter_map(|manifest| manifest.spec.key.as_ref());
    let text = known.mask_known(text);
    let is_key = |word: &&str| {
        let starts_as_one =
            rules().any(|rule| rule.starts.iter().chain(&rule.refused).any(|start| word.starts_with(start)));
        // Some services' keys have no mark. One that is the whole message is still unlike any word.
        let is_alone = *word == text.trim() && is_unmarked_key(word);
        word.len() >= SHORTEST_KEY && (starts_as_one || is_alone || !word.contains("://") && known.mask(word) != *word)
    };
    let keys: Vec<_> = text.split(|c: char| c.is_whitespace() || "\"'=".contains(c)).filter(is_key).collect();
    (!keys.is_empty()).then(|| Masker::of_values(keys).blank_out(&text, "[a key, left out]").into_owned())
}

/// A commit's id has no capitals, and a long name in code has few digits.
fn is_unmarked_key(word: &str) -> bool {
    let often = |is_kind: fn(&u8) -> bool| word.bytes().filter(is_kind).count() >= 3;
    let kinds = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
    word.len() >= SHORTEST_UNMARKED_KEY
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && kinds.into_iter().all(often)
}

pub(super) fn question(input: Input, masked: String, can_ask: bool) -> Result<View> {
    if !can_ask {
        bail!("that looks like a key, so it was not sent. To log in, use `context login --key-stdin`");
    }
    let options = vec![
        ('n', tr!("Do not send it. To log in, use /login")),
        ('m', tr!("Send the message without the key")),
        ('s', tr!("Send it as it is")),
    ];
    let form =
        Form::Options { question: tr!("That looks like a key. It would go to the model, and be saved."), options };
    Ok(View::dialog(form, move |_, response| {
        Ok(match response {
            Response::Key('s') => View::Work(Work::Prompt(input)),
            Response::Key('m') => View::Work(Work::Prompt(Input { text: masked, ..input })),
            _ => View::text(tr!("It was not sent.")),
        })
    }))
}
