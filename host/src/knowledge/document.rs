//! Markdown with frontmatter. People write frontmatter that is not valid YAML, such as
//! `description: Use when: deploying`, so it is read key by key, and no line can spoil another.

pub struct Document<'a> {
    frontmatter: &'a str,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Self {
        let opened = text
            .trim_start()
            .strip_prefix("---")
            .and_then(|rest| rest.trim_start_matches([' ', '\t']).strip_prefix('\n'));
        let mut end = 0;
        for line in opened.unwrap_or_default().split_inclusive('\n') {
            if let (Some(rest), "---" | "...") = (opened, line.trim_end()) {
                return Document { frontmatter: &rest[..end], body: rest[end + line.len()..].trim() };
            }
            end += line.len();
        }
        Document { frontmatter: "", body: text.trim() }
    }

    /// A key's own text, unless that only announces a block, and then the lines under it.
    fn lines(&self, key: &str) -> Option<(&'a str, Vec<&'a str>)> {
        let mut lines = self.frontmatter.lines();
        let is_key = |name: &str| name.trim_end().replace('_', "-").eq_ignore_ascii_case(&key.replace('_', "-"));
        let (_, first) = lines.find_map(|line| line.split_once(':').filter(|(name, _)| is_key(name)))?;
        let first = first.trim();
        let is_block = first.starts_with(['|', '>']) && first.len() <= 3;
        let under = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t', '-'])).map(str::trim);
        Some((if is_block { "" } else { first }, under.filter(|line| !line.is_empty()).collect()))
    }

    /// A value, on one line.
    pub fn text(&self, key: &str) -> Option<String> {
        let (first, rest) = self.lines(key)?;
        Some(unquoted([first].into_iter().chain(rest).collect::<Vec<_>>().join(" ").trim()))
            .filter(|text| !text.is_empty())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.text(key)?.split_whitespace().next()?.to_lowercase().parse().ok()
    }

    /// A list in either of YAML's forms, or a block with one item a line.
    pub fn list(&self, key: &str) -> Vec<String> {
        let Some((first, rest)) = self.lines(key) else { return Vec::new() };
        if let Some(flow) = self.text(key).as_deref().and_then(|text| text.strip_prefix('[')?.strip_suffix(']')) {
            return split_at_commas(flow);
        }
        let is_dashed = rest.iter().find(|line| !line.starts_with('#')).is_some_and(|line| line.starts_with("- "));
        let mut items: Vec<String> = Vec::new();
        for line in
            [first].into_iter().chain(rest).filter(|line| !line.is_empty() && !(is_dashed && line.starts_with('#')))
        {
            match (line.strip_prefix("- "), items.last_mut()) {
                (None, Some(last)) if is_dashed => *last += &format!(" {line}"),
                (item, _) => items.push(item.unwrap_or(line).into()),
            }
        }
        items.iter().map(|item| unquoted(item)).collect()
    }

    /// A list of names, rules or globs, which may also be one text with commas.
    pub fn items(&self, key: &str) -> Vec<String> {
        self.list(key).iter().flat_map(|item| split_at_commas(without_comment(item))).collect()
    }

    /// A value that is one word.
    pub fn word(&self, key: &str) -> Option<String> {
        Some(unquoted(self.text(key)?.split_whitespace().next()?))
    }

    /// The keys that have a value, in lower case and with hyphens.
    pub fn keys(&self) -> Vec<String> {
        let names = self.frontmatter.lines().filter_map(|line| Some(line.split_once(':')?.0));
        let names = names
            .filter(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)));
        names.filter(|name| self.text(name).is_some()).map(|name| name.to_lowercase().replace('_', "-")).collect()
    }

    /// The `description`, or else the first paragraph, or else the first heading.
    pub fn description(&self) -> String {
        self.text("description").unwrap_or_else(|| {
            let lines = self.body.lines().map(str::trim).skip_while(|line| line.is_empty() || line.starts_with('#'));
            let paragraph: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let heading = self.body.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']);
            if paragraph.is_empty() { heading.into() } else { paragraph.join(" ") }
        })
    }
}

fn without_comment(value: &str) -> &str {
    if value.starts_with('#') { "" } else { value.split(" #").next().unwrap_or(value) }
}

/// A comma within quotes or brackets is part of its item.
fn split_at_commas(text: &str) -> Vec<String> {
    let mut quote = None;
    let mut depth = 0;
    let is_separator = |c| {
        quote = if quote == Some(c) { None } else { quote.or(Some(c).filter(|c| "\"'".contains(*c))) };
        depth += i32::from(quote.is_none() && "({".contains(c)) - i32::from(quote.is_none() && ")}".contains(c));
        c == ',' && quote.is_none() && depth <= 0
    };
    text.split(is_separator).map(|item| unquoted(item.trim())).filter(|item| !item.is_empty()).collect()
}

fn unquoted(value: &str) -> String {
    let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    let double = || within('"').map(|inner| serde_json::from_str(value).unwrap_or(inner.into()));
    within('\'').map(|inner| inner.replace("''", "'")).or_else(double).unwrap_or(value.into())
}

/// Each line, and whether it is part of a fenced code block.
pub fn with_fences(text: &str) -> impl Iterator<Item = (&str, bool)> {
    let mut is_open = false;
    text.lines().map(move |line| {
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        is_open ^= is_fence;
        (line, is_open || is_fence)
    })
}

/// The paths after each `@` that starts a word, outside code.
pub fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let prose = with_fences(text).filter(|(_, is_code)| !is_code).flat_map(|(line, _)| line.split('`').step_by(2));
    let words = prose.flat_map(str::split_whitespace).filter_map(|word| word.trim_start_matches('(').strip_prefix('@'));
    words.map(|path| path.trim_end_matches(['.', ',', ';', ':', ')', '!', '?'])).filter(|path| !path.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_in_each_form_that_people_write() {
        for written in ["a: b, c", "\"a: b, c\"", "'a: b, c'", ">-\n  a: b,\n  c", "|\n  a: b,\n\n  c", "a: b,\n  c"] {
            let text = format!("---\ndescriptions: no\ndescription: {written}\nname: x\n---\nBody");
            assert_eq!(Document::parse(&text).description(), "a: b, c", "{written}");
        }
        for written in ["[\"a, b\", c]", "\n  - a,\n    b\n  - \"c\"", "\n- a, b\n- c", "|\n  a, b\n  c"] {
            assert_eq!(
                Document::parse(&format!("---\nrules: {written}\nname: x\n---")).list("rules"),
                ["a, b", "c"],
                "{written}"
            );
        }
    }

    #[test]
    fn items_are_split_only_between_them() {
        let forms = [
            "*.{a,b}, Bash(c, d)",
            "\"*.{a,b}, Bash(c, d)\"",
            "[*.{a,b}, \"Bash(c, d)\"]",
            "\n  - \"*.{a,b}\" # sources\n  - Bash(c, d)",
            "\n  # sources\n  - '*.{a,b}'\n  - Bash(c, d)",
        ];
        for written in forms {
            let text = format!("---\npaths: {written}\nname: x\n---");
            assert_eq!(Document::parse(&text).items("paths"), ["*.{a,b}", "Bash(c, d)"], "{written}");
        }
    }

    #[test]
    fn no_text_causes_a_panic() {
        let pieces = ["---", "\n", "k", ":", " ", "\"", "'", "[", "]", "é", "|", "- ", "@", "`"];
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let text: String =
                ["---\nk:"].into_iter().chain((0..12).map(|_| pieces[random.usize(..pieces.len())])).collect();
            let document = Document::parse(&text);
            assert!(
                document.list("k").concat().len() + mentions(&text).count() <= text.len()
                    && text.contains(document.body)
            );
        }
    }
}
