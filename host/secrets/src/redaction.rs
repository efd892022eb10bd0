//! Makes a copy of a tool's settings that still names its mirrors, and holds nothing to log in with.

use std::ops::Range;

use crate::connection_strings::{self, is_random};
use crate::values::{mentions_credential, words_of};
use crate::{assignments, shapes};

/// A mask would be sent to the server as if it were the password, so each secret is left empty. In doubt a value goes.
/// One that only names a variable stays.
pub fn without_secrets(text: &str) -> String {
    let mut ranges: Vec<Range<usize>> = shapes::find(text);
    ranges.extend(connection_strings::credentials(text));
    for found in assignments::find(text) {
        let is_address = found.value.contains("://");
        let is_suspect = mentions_credential(&words_of(found.name)) || is_random(found.value);
        if is_suspect && !is_address {
            let start = found.value.as_ptr().addr() - text.as_ptr().addr();
            ranges.push(start..start + found.value.len());
        }
    }
    let is_harmless =
        |value: &str| ["true", "false"].contains(&value) || value.starts_with("${") && value.ends_with('}');
    ranges.retain(|range| !is_harmless(&text[range.clone()]));
    ranges.sort_by_key(|range| range.start);
    let mut kept = String::new();
    let mut position = 0;
    for range in ranges {
        kept += text.get(position..range.start).unwrap_or_default();
        position = position.max(range.end);
    }
    kept + &text[position..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_stay_and_logins_go() {
        for (text, expected) in [
            (
                "registry=https://npm.example/all/\nsave-exact=true",
                "registry=https://npm.example/all/\nsave-exact=true",
            ),
            ("//npm.example/:_authToken=abc\nalways-auth=true", "//npm.example/:_authToken=\nalways-auth=true"),
            ("//npm.example/:_authToken=${NPM_TOKEN}", "//npm.example/:_authToken=${NPM_TOKEN}"),
            ("index-url = https://me:hunter22@py.example/simple", "index-url = https://me:@py.example/simple"),
            ("npmAuthIdent: \"me:pass\"", "npmAuthIdent: \"\""),
            ("<password>admin</password><id>ours</id>", "<password></password><id>ours</id>"),
        ] {
            assert_eq!(without_secrets(text), expected);
        }
    }
}
