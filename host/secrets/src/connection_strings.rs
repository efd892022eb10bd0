//! Finds the passwords and tokens inside an address or a connection string.

use std::ops::Range;

use crate::values::names_credential;

/// A part of a URL's path that is this long and random is a key.
const PATH_KEY_BYTES: usize = 32;
/// In a webhook's address, a shorter part is one too.
const HOOK_KEY_BYTES: usize = 12;
const MAX_LOGIN_BYTES: usize = 512;

/// Where each stands in `text`.
pub fn credentials(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (at, _) in text.match_indices("://") {
        found.extend(in_url_login(text, at + "://".len()));
    }
    if text.contains("://") {
        found.extend(in_url_path(text));
    }
    if !text.contains("://") || text.starts_with("jdbc:") {
        found.extend(in_bare_login(text));
    }
    found.extend(in_parameters(text));
    found.extend(after_options(text));
    for scheme in ["Bearer ", "Basic "] {
        let start = text.find(scheme).map(|at| at + scheme.len());
        found.extend(start.map(|start| start..end_of(text, start, " \"'")));
    }
    found.retain(|range| !range.is_empty());
    found
}

fn end_of(text: &str, start: usize, enders: &str) -> usize {
    text[start..].find(|c: char| c.is_control() || enders.contains(c)).map_or(text.len(), |length| start + length)
}

/// The password in `scheme://user:password@host`, or a token that stands in place of the user. `start` is just after
/// the slashes.
pub fn in_url_login(text: &str, start: usize) -> Option<Range<usize>> {
    let bounded = &text[..text.floor_char_boundary(start + MAX_LOGIN_BYTES)];
    let rest = &text[start..end_of(bounded, start, " \"'`<>")];
    // People leave `/`, `#` and `@` unescaped in passwords, so the login runs to the last `@` before the host's end.
    let first_at = rest.find('@')?;
    let host_end = rest[first_at..].find(['/', '?', ',']).map_or(rest.len(), |length| first_at + length);
    let login = &rest[..rest[..host_end].rfind('@')?];
    match login.split_once(':') {
        Some((user, password)) => {
            let is_port = password.split(['/', '?', '#']).next().is_some_and(|port| port.parse::<u16>().is_ok())
                && password.contains(['/', '?', '#']);
            (!user.contains(['/', '?']) && !is_port).then(|| start + user.len() + 1..start + login.len())
        }
        None => (is_random(login) && !login.contains('/')).then(|| start..start + login.len()),
    }
}

fn in_url_path(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_hook = text.contains("hook");
    let segments = text.match_indices('/').map(|(at, _)| at + 1..end_of(text, at + 1, "/?# \"'"));
    segments.filter(move |range| {
        let segment = &text[range.clone()];
        let is_key_like = segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            && segment.contains(|c: char| c.is_ascii_digit());
        // Elsewhere a long part may be the id of a commit or of a record.
        let is_id = [36, 40, 64].contains(&segment.len());
        is_key_like
            && if is_hook {
                segment.len() >= HOOK_KEY_BYTES
            } else {
                segment.len() >= PATH_KEY_BYTES && is_random(segment) && !is_id
            }
    })
}

/// Go's `user:password@tcp(host)/db` and Oracle's `user/password@host`.
fn in_bare_login(text: &str) -> Option<Range<usize>> {
    let start =
        text.strip_prefix("jdbc:oracle:").and_then(|rest| rest.find(':')).map_or(0, |at| "jdbc:oracle:".len() + at + 1);
    let (login, host) = text[start..].rsplit_once('@')?;
    let (user, password) = login.split_once([':', '/'])?;
    let is_user = !user.is_empty() && user.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let is_server = host.contains([':', '/', '(']) || login.contains(':') && user != "mailto";
    let is_image = host.starts_with("sha256:");
    let is_login = is_user && user != "jdbc" && !password.contains(' ') && is_server && !is_image;
    is_login.then(|| start + user.len() + 1..start + login.len())
}

/// `Password=…;` of ADO.NET and ODBC, `password=…` of libpq, JDBC and queries, and `"password":"…"` of JSON.
fn in_parameters(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(['=', ':']).filter_map(|(at, separator)| {
        let before = text[..at].trim_end();
        if separator == ":" && !before.ends_with(['"', '\'']) {
            return None;
        }
        let before = before.trim_end_matches(['"', '\'']);
        let name_start = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_-.".contains(c)).len();
        let name = &before[name_start..];
        let is_lookup_key = name == "key" && separator == ":";
        if is_lookup_key || !(names_credential(name) || name.eq_ignore_ascii_case("pwd") || name == "sig") {
            return None;
        }
        let start = text.len() - text[at + 1..].trim_start().len();
        Some(match text[start..].chars().next()? {
            '{' => start + 1..end_of(text, start + 1, "}"),
            quote @ ('"' | '\'') => start + 1..end_of(text, start + 1, &quote.to_string()),
            _ if before[..name_start].ends_with(['?', '&']) => start..end_of(text, start, "&# \"'"),
            _ if text.contains(';') => start..end_of(text, start, ";"),
            _ if before[..name_start].ends_with(',') => start..end_of(text, start, ","),
            _ => start..end_of(text, start, " "),
        })
    })
}

/// The word after an option such as `--password` in a command line.
fn after_options(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(" --").filter_map(|(at, _)| {
        let end = end_of(text, at + 1, " =");
        let is_password =
            text[end..].starts_with(' ') && !text[end + 1..].starts_with('-') && names_credential(&text[at..end]);
        is_password.then(|| end + 1..end_of(text, end + 1, " \"'"))
    })
}

/// Whether a text looks generated: long, of a key's alphabet, and changing often between letters and digits or cases.
pub fn is_random(text: &str) -> bool {
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let signs: Vec<_> = text.bytes().filter(u8::is_ascii_alphanumeric).map(class).collect();
    let changes = signs.windows(2).filter(|pair| pair[0] != pair[1]).count();
    text.len() >= 20
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte))
        && text.contains(|c: char| c.is_ascii_digit())
        && changes * 10 >= text.len() * 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_found_in_every_common_syntax() {
        for text in [
            "postgres://me:tr0ub4dor@db:5432/app",
            "redis://:tr0ub4dor@cache",
            "mongodb://me:tr0ub4dor@a:1,b:2/app?ssl=true",
            "jdbc:postgresql://db/app?user=me&password=tr0ub4dor&ssl=true",
            "jdbc:sqlserver://db;user=me;password=tr0ub4dor;encrypt=true",
            "jdbc:oracle:thin:me/tr0ub4dor@//db:1521/app",
            "me/tr0ub4dor@db:1521/app",
            "me:tr0ub4dor@tcp(db:3306)/app",
            "Server=db;User Id=me;Password=tr0ub4dor;",
            "Driver={x};Uid=me; Pwd = {tr0ub4dor}",
            "AccountName=a;AccountKey=tr0ub4dor;EndpointSuffix=b",
            "host=db user=me password='tr0ub4dor' dbname=app",
            "host=db password=tr0ub4dor",
            "cache:6380,password=tr0ub4dor,ssl=True",
            "mysql:host=db;password=tr0ub4dor",
            "-Xmx1g -Ddb.password=tr0ub4dor -Da=b",
            r#"{"host":"db","password":"tr0ub4dor"}"#,
            "Authorization: Bearer tr0ub4dor",
        ] {
            let found: Vec<_> = credentials(text).into_iter().map(|range| &text[range]).collect();
            assert_eq!(found, ["tr0ub4dor"], "{text}");
        }
        let odd = "postgres://me:a/b#c@d@db/app";
        assert_eq!(&odd[credentials(odd).remove(0)], "a/b#c@d");
    }

    #[test]
    fn an_ordinary_address_has_none() {
        for text in [
            "postgres://me@db:5432/app",
            "http://localhost:3000/users/@me",
            "https://example.com/a:b@c",
            "git@example.com:me/app.git",
            "ssh://git@example.com:22/app",
            "mailto:dev@example.com",
            "library/node@sha256:abc",
            "/usr/bin:/opt/node@20/bin",
            "Server=db;Trusted_Connection=True",
            "di=01;34:ln=01;36",
        ] {
            assert!(credentials(text).is_empty(), "{text}");
        }
    }

    #[test]
    fn a_fuzzed_string_gives_only_ranges_of_itself() {
        let samples = ["jdbc:oracle:thin:é/p@//db?password='é'", "x://u:é@h/hook/aaaaaaaaaaaaaaaaaaaaaaaa1;Pwd={é}"];
        crate::mutation::check_spoiled(&samples, 3000, |text| {
            assert!(credentials(&text).into_iter().all(|range| text.get(range).is_some()), "{text:?}");
        });
    }
}
