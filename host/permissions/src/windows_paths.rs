//! The ways in which a rule can write a path on Windows.

/// A backslash separates folders there, and so cannot escape anything.
pub fn with_slashes(text: &str) -> String {
    text.replace('\\', "/")
}

/// The `c` of `/c/folder`.
pub fn leading_letter(text: &str) -> Option<&str> {
    matches!(text.as_bytes(), [b'/', letter, b'/', ..] if letter.is_ascii_alphabetic()).then(|| &text[1..2])
}

/// For an absolute path, gives the roots that it starts from and the rest of it. `//c/` is Claude Code's name for `C:\`.
pub fn split_roots(text: &str) -> Option<(Vec<String>, &str)> {
    let drive = |letter: u8| format!(r"{}:\", char::from(letter.to_ascii_uppercase()));
    match *text.as_bytes() {
        [letter, b':', b'/', ..] | [b'/', b'/', letter] | [b'/', b'/', letter, b'/', ..]
            if letter.is_ascii_alphabetic() =>
        {
            Some((vec![drive(letter)], &text[3..]))
        }
        // `//**/` reaches through every drive, and `//*/` stands for each one's top.
        [b'/', b'/', b'*', ..] => {
            Some(((b'A'..=b'Z').map(drive).collect(), text.strip_prefix("//*/").unwrap_or(&text[2..])))
        }
        [b'/', b'/', ..] => {
            let mut parts = text[2..].splitn(3, '/');
            let root = format!(r"\\{}\{}\", parts.next()?, parts.next()?).to_lowercase();
            Some((vec![root], parts.next().unwrap_or_default()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_an_absolute_path_has_its_root() {
        for (written, root, rest) in [
            (r"c:\Keys\**", r"C:\", "Keys/**"),
            ("D:/a", r"D:\", "a"),
            ("//c/Keys/**", r"C:\", "/Keys/**"),
            ("//**/.env", r"A:\", "**/.env"),
            ("//*/Keys", r"A:\", "Keys"),
            (r"\\Server\Share\keys\*", r"\\server\share\", "keys/*"),
        ] {
            let text = with_slashes(written);
            let (roots, found) = split_roots(&text).unwrap();
            assert_eq!((roots[0].as_str(), found), (root, rest), "{written}");
        }
        for relative in ["keys/**", "/keys", "~/keys", "c:"] {
            assert!(split_roots(relative).is_none(), "{relative}");
        }
    }
}
