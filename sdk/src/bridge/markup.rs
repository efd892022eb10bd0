//! From Markdown to the few styles that a messenger has.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// What opens and closes each style.
pub struct Dialect {
    pub bold: [&'static str; 2],
    pub italic: [&'static str; 2],
    pub struck: [&'static str; 2],
    pub code: [&'static str; 2],
    pub block: [&'static str; 2],
    pub escape: fn(&str) -> String,
}

/// Whatever is opened is closed. A link's target is written out, so that it cannot pass for another.
pub fn render(markdown: &str, dialect: &Dialect) -> String {
    let mut writer = Writer { dialect, text: String::new(), closers: Vec::new(), lists: Vec::new() };
    let mut events =
        Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES).into_offset_iter();
    while let Some((event, range)) = events.next() {
        match event {
            // Only a fixed-width font keeps columns in line.
            Event::Start(Tag::Table(_)) => {
                writer.part();
                writer.enclose(dialect.block, markdown[range].trim_end());
                events.find(|(event, _)| *event == Event::End(TagEnd::Table));
            }
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) if markdown[range.start..].starts_with('<') => {
                writer.closers.push(String::new())
            }
            Event::Start(tag) => writer.open(tag),
            Event::End(tag) => writer.close(tag),
            Event::Code(code) => writer.enclose(dialect.code, &code),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => writer.text += &(dialect.escape)(&text),
            Event::SoftBreak | Event::HardBreak => writer.text.push('\n'),
            Event::Rule => {
                writer.part();
                writer.text += "———";
            }
            _ => {}
        }
    }
    writer.text.trim_end().into()
}

struct Writer<'a> {
    dialect: &'a Dialect,
    text: String,
    /// One for each tag that is open.
    closers: Vec<String>,
    /// The next number of each list that is open, if it has numbers.
    lists: Vec<Option<u64>>,
}

impl Writer<'_> {
    fn enclose(&mut self, [open, close]: [&str; 2], text: &str) {
        self.text.extend([open, &(self.dialect.escape)(text), close]);
    }

    /// Starts a block, unless a bullet or a quotation mark has just done so.
    fn part(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\u{a0}') {
            self.text.truncate(self.text.trim_end_matches('\n').len());
            self.text += if self.lists.is_empty() { "\n\n" } else { "\n" };
        }
    }

    fn open(&mut self, tag: Tag) {
        if matches!(tag, Tag::Paragraph | Tag::Heading { .. } | Tag::CodeBlock(_) | Tag::HtmlBlock | Tag::BlockQuote(_))
        {
            self.part();
        }
        let [open, close] = match tag {
            Tag::Strong | Tag::Heading { .. } => self.dialect.bold,
            Tag::Emphasis => self.dialect.italic,
            Tag::Strikethrough => self.dialect.struck,
            Tag::CodeBlock(_) => self.dialect.block,
            Tag::BlockQuote(_) => ["│\u{a0}", ""],
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                return self.closers.push(format!(" ({})", (self.dialect.escape)(&dest_url)));
            }
            Tag::List(first) => {
                self.part();
                self.lists.push(first);
                ["", ""]
            }
            Tag::Item => {
                self.start_item();
                ["", ""]
            }
            _ => ["", ""],
        };
        self.text += open;
        self.closers.push(close.into());
    }

    fn start_item(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text += &"  ".repeat(self.lists.len().clamp(1, 6) - 1);
        match self.lists.last_mut() {
            Some(Some(number)) => self.text += &format!("{}.\u{a0}", std::mem::replace(number, *number + 1)),
            _ => self.text += "•\u{a0}",
        }
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::CodeBlock if self.text.ends_with('\n') => drop(self.text.pop()),
            _ => {}
        }
        self.text.extend(self.closers.pop());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAGS: Dialect = Dialect {
        bold: ["<b>", "</b>"],
        italic: ["<i>", "</i>"],
        struck: ["<s>", "</s>"],
        code: ["<c>", "</c>"],
        block: ["<p>", "</p>"],
        escape: |text| text.replace('<', "&lt;"),
    };

    #[test]
    fn blocks_and_styles_are_kept_and_text_stays_text() {
        let markdown = "# Title\nSome **bold** `a<b` <u>\n\n1. one\n   - [here](https://x.test)\n2. two\n\n```rust\nVec<u8>\n```\n\
                        |a|b|\n|-|-|\n|1|2|";
        let expected = "<b>Title</b>\n\nSome <b>bold</b> <c>a&lt;b</c> &lt;u>\n\n1. one\n  • here (https://x.test)\n2. two\n\n\
                        <p>Vec&lt;u8></p>\n\n<p>|a|b|\n|-|-|\n|1|2|</p>";
        assert_eq!(render(markdown, &TAGS).replace('\u{a0}', " "), expected);
    }

    #[test]
    fn any_text_gives_balanced_tags() {
        let pieces = [
            "*", "**", "_", "`", "```", "~~", "\n", "\n\n", "- ", "1. ", "> ", "[", "](", ")", "<", "|", "-|-", "é",
            " ",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let markdown: String = (0..30).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let rendered = render(&markdown, &TAGS);
            let mut open = Vec::new();
            for tag in rendered.split('<').skip(1) {
                match tag.strip_prefix('/') {
                    Some(name) => assert_eq!(open.pop(), Some(&name[..1]), "{markdown:?}"),
                    None => open.push(&tag[..1]),
                }
            }
            assert!(open.is_empty(), "{markdown:?}");
        }
    }
}
