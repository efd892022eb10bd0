//! The paths that the user names with `@`.

/// Each `@path` or `@"path with spaces"` that starts a word.
pub fn mentions(text: &str) -> Vec<String> {
    let starts_word =
        |&(at, _): &(usize, &str)| text[..at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '(');
    let paths =
        text.match_indices('@').filter(starts_word).filter_map(|(at, _)| match text[at + 1..].strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => text[at + 1..].split(char::is_whitespace).next(),
        });
    paths.map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_mentions_are_parts_of_their_text() {
        crate::mutation::check_spoiled(&["See @a/é.rs, (@\"b c\") and a@b @"], 3000, |text| {
            assert!(mentions(&text).iter().all(|path| text.contains(path)));
        });
    }
}
