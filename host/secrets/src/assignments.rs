//! Finds names with their values in any of the formats that settings are written in: dotenv, INI, TOML, YAML, JSON,
//! XML and simple source code. One loose reading serves them all, as a missed value matters and a spare one does not.

pub struct Assignment<'a> {
    pub name: &'a str,
    /// The name and all that stands between it and the value.
    pub lead: &'a str,
    pub value: &'a str,
    pub is_quoted: bool,
}

/// A longer value is a document, and not a secret. The limit also keeps the work in step with the text's length.
const MAX_VALUE_BYTES: usize = 16 * 1024;
const MAX_BARE_BYTES: usize = 2048;
const QUOTES: [char; 3] = ['"', '\'', '`'];

impl<'a> Assignment<'a> {
    /// In source code only a quoted text is a value. It may be the default at the end of a call, as in
    /// `env("NAME", "default")`.
    pub fn literal(self) -> Option<Assignment<'a>> {
        if self.is_quoted {
            return Some(self);
        }
        let last_argument = self.value.rsplit_once(", ")?.1.trim_start_matches("default=");
        let quote = last_argument.chars().next().filter(|sign| QUOTES.contains(sign))?;
        Some(Assignment { value: quoted(&last_argument[1..], quote)?, lead: "", is_quoted: true, ..self })
    }
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

pub fn find(text: &str) -> impl Iterator<Item = Assignment<'_>> {
    text.match_indices(['=', ':', '>', ',']).filter_map(|(at, _)| at_separator(text, at))
}

fn at_separator(text: &str, at: usize) -> Option<Assignment<'_>> {
    let before = &text[..at];
    let after = &text[at + 1..];
    let separator = text.as_bytes()[at];
    let unquoted = before.trim_end_matches([' ', '\t']).trim_end_matches(']').trim_end_matches(QUOTES);
    let name_start = unquoted.trim_end_matches(is_name_character).len();
    let name = &unquoted[name_start..];
    let is_assignment = match separator {
        b'>' => unquoted[..name_start].ends_with('<'),
        // PHP writes `define('DB_PASSWORD', 'value')`.
        b',' => unquoted[..name_start].trim_end_matches(QUOTES).trim_end().ends_with("define("),
        b':' => !after.starts_with("//"),
        _ => !after.starts_with('='),
    };
    if name.is_empty() || !is_assignment {
        return None;
    }
    let rest = after.trim_start_matches('>').trim_start_matches([' ', '\t']);
    let opening = unquoted[..name_start].chars().next_back().unwrap_or(' ');
    let is_name_quoted = before[unquoted.len()..].starts_with(QUOTES);
    let (value, is_quoted) = match rest.chars().next()? {
        quote if QUOTES.contains(&quote) => (quoted(&rest[1..], quote)?, true),
        // This is a parameter of a connection string, which is read as a whole.
        _ if ";&?".contains(opening) => return None,
        _ if separator == b'>' => (bare(rest, "<"), true),
        '-' if unquoted[..name_start].ends_with("${") => (bare(&rest[1..], "}"), false),
        _ if is_name_quoted => (bare(rest, ",}]"), false),
        _ if QUOTES.contains(&opening) => (bare(rest, &opening.to_string()), false),
        _ => (bare(rest, ""), false),
    };
    let value_start = value.as_ptr().addr() - text.as_ptr().addr();
    Some(Assignment { name, lead: &text[name_start..value_start], value, is_quoted })
}

/// The text up to the closing quote. It may run over several lines.
fn quoted(text: &str, quote: char) -> Option<&str> {
    let text = &text[..text.floor_char_boundary(MAX_VALUE_BYTES)];
    let mut is_escaped = false;
    let end = text.find(|c| {
        let closes = c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        closes
    });
    Some(&text[..end?])
}

/// The rest of the line up to any of `enders`, without a comment.
fn bare<'a>(text: &'a str, enders: &str) -> &'a str {
    let text = &text[..text.floor_char_boundary(MAX_BARE_BYTES)];
    let line = text.split(|c| c == '\n' || c == '\r' || enders.contains(c)).next().unwrap_or(text);
    line.split(" #").next().unwrap_or(line).trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_text_gives_only_parts_of_itself() {
        let samples =
            ["export KEY = \"é b\" # c", "A=b # c\r\n'k' => 'v',", "<a>b</a> define('A', 'b')", "{\"a\": \"b\\\"\"}"];
        crate::mutation::check_spoiled(&samples, 3000, |text| {
            for Assignment { lead, value, .. } in find(&text) {
                assert!(text.contains(&format!("{lead}{value}")), "{text:?}");
            }
        });
    }
}
