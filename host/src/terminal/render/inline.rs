//! Emphasis, code and links within one line of Markdown.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::Line;
use super::style::{ACCENT, DIM, PLAIN};

/// Put before a line, this keeps the parser from taking its start for a block, and counts as a space.
const GUARD: &str = "\u{a0}";

pub fn render(source: &str) -> Line {
    if !source.contains(['*', '_', '`', '[', '~', '\\', '<', '&']) {
        return Line::new(PLAIN, source);
    }
    let guarded = format!("{GUARD}{}", source.replace('\r', "␍"));
    let mut line = Line::default();
    let mut open = Vec::new();
    for (event, range) in Parser::new_ext(&guarded, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        let style = open.last().map_or(PLAIN, |(style, _)| *style);
        match event {
            Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
            // In talk about code, this is far more often `__init__` than emphasis.
            Event::Start(Tag::Strong) if guarded[range.clone()].starts_with('_') => {
                line.push(style, "__");
                open.push((style, Line::new(style, "__")));
            }
            Event::Start(Tag::Strong) => open.push((style.bold(), Line::default())),
            Event::Start(Tag::Emphasis) => open.push((style.italic(), Line::default())),
            Event::Start(Tag::Strikethrough) if guarded[range.clone()].starts_with("~~") => {
                open.push((style.strikethrough(), Line::default()))
            }
            Event::Start(Tag::Strikethrough) => {
                line.push(style, "~");
                open.push((style, Line::new(style, "~")));
            }
            // The address is always shown, so a link cannot pass for another.
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                let is_own_text =
                    [format!("<{dest_url}>"), format!("[{dest_url}]({dest_url})")].contains(&guarded[range].to_owned());
                open.push((
                    style.underline(),
                    if is_own_text { Line::default() } else { Line::new(DIM, format!(" ({dest_url})")) },
                ));
            }
            Event::Start(_) => open.push((style, Line::default())),
            Event::End(_) => line = line.join(open.pop().unwrap_or_default().1),
            Event::Code(code) => line.push(super::style::over(style, ACCENT), &code),
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => line.push(style, " "),
            Event::Text(text) | Event::InlineHtml(text) => {
                line.push(style, if range.start == 0 { text.trim_start_matches(GUARD) } else { &text })
            }
            _ => {}
        }
    }
    if source.ends_with(' ') { line.add(PLAIN, " ") } else { line }
}
