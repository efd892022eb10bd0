//! Whom to allow, as people type it.

use anyhow::Result;
use context_language::ensure;

use crate::plugins::BridgeSpec;

/// Reads a list of users' ids or, where the service goes by those, of phone numbers.
pub fn read_people(spec: &BridgeSpec, typed: &str) -> Result<Vec<String>> {
    if !spec.phone_numbers {
        let ids = typed.split([',', ';', ' ', '\n']).filter(|id| !id.is_empty());
        let check = |id: &str| {
            ensure!(
                !id.starts_with('@'),
                "{id} is a name, which can change hands. Give the user's id, or pair with a code"
            );
            Ok(id.into())
        };
        return ids.map(check).collect();
    }
    let list = typed.replace("(+", "+").replace('+', ",+");
    list.split([',', ';', '\n']).filter(|part| part.contains(char::is_alphanumeric)).map(phone_number).collect()
}

fn phone_number(typed: &str) -> Result<String> {
    // A (0) is dialled only inside the country. Copied numbers bring odd spaces, dashes and direction marks.
    let bare: String = typed.replace("(0)", "").chars().filter(|c| c.is_alphanumeric() || *c == '+').collect();
    let typed = typed.trim();
    let digits = bare.strip_prefix('+').or(bare.strip_prefix("00"));
    ensure!(!bare.contains(char::is_alphabetic), "'{typed}' is not a phone number");
    ensure!(digits.is_some(), "'{typed}' has no country code. Start it with +, as in +57 300 123 4567");
    let digits = digits.unwrap_or_default();
    ensure!(
        (7..=15).contains(&digits.len()) && !digits.starts_with('0') && digits.is_ascii(),
        "'{typed}' is not a whole phone number. Put commas between several"
    );
    Ok(format!("+{digits}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_people_type_them() {
        for typed in
            ["+57 300 123 4567", "+57-300-123-4567", "0057 (300) 123.4567", "\u{202a}+57 (0)300\u{a0}123‑4567\u{202c}"]
        {
            assert_eq!(phone_number(typed).unwrap(), "+573001234567");
        }
        for (typed, cause) in [("300 123 4567", "country code"), ("+57 3", "whole"), ("call me", "not a phone")] {
            assert!(phone_number(typed).unwrap_err().to_string().contains(cause));
        }
    }
}
