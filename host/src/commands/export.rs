//! `/export`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use context_language::{Context as _, message, phrase, tr};
use pulldown_cmark::{Event, Parser, Tag};
use url::Url;

use super::{Context, View};
use crate::conversation::text::printable;
use crate::conversation::{Block, Detail, Message, Role, Todo, ToolResult};
use crate::project::files;

const MOST_PASSES: usize = 5;

#[derive(Args)]
pub struct Export {
    /// Where to write it, or - to print it [default: conversation-ID.md]
    #[arg(value_name = "FILE")]
    file: Option<String>,
    /// The conversation [default: the current or latest one]
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Replace an existing file without asking
    #[arg(long)]
    yes: bool,
}

impl Export {
    pub fn run(self, context: &Context) -> Result<View> {
        let summary = context.conversation(self.conversation.as_deref())?;
        let document = markdown(&summary.title, &context.engine.host.store.messages_of(&summary)?);
        if self.file.as_deref() == Some("-") {
            return Ok(View::text(document));
        }
        let mut path = context.engine.project.resolve(self.file.as_deref().unwrap_or("."));
        if path.is_dir() {
            path.push(format!("conversation-{}.md", summary.short_id()));
        }
        let shown = context.engine.project.display(&path);
        context.confirm(self.yes || !path.exists(), tr!("Replace {shown}?"), move |_| {
            files::write(&path, document.as_bytes()).with_context(|| message!("cannot write {shown}"))?;
            Ok(View::text(tr!("Wrote {shown}.")))
        })
    }
}

fn markdown(title: &str, messages: &[Arc<Message>]) -> String {
    let mut sections = vec![format!("# {title}")];
    let mut speaker = None;
    for message in messages {
        let name = if message.role == Role::User { phrase!("User") } else { phrase!("Assistant") };
        if speaker.replace(name) != Some(name) {
            sections.push(format!("## {}", name.shown()));
        }
        sections.extend(message.blocks.iter().filter_map(|block| match block {
            Block::Attachment(attachment) => Some(fenced("text", &attachment.text())),
            Block::Text { text, .. } => Some(text.trim_end().into()),
            Block::ToolResult(result) => Some(call(result)),
            Block::Thinking { .. } | Block::Image(_) | Block::ToolCall(_) => None,
        }));
    }
    harmless(printable(&sections.join("\n\n")).into_owned()) + "\n"
}

/// Escapes whatever a viewer would run or load: HTML, pictures, and links that are not to a page or a file. The whole
/// document is parsed, as a fence that one message leaves open changes the meaning of all that follows.
fn harmless(mut document: String) -> String {
    // Escaping a block of HTML can bring further Markdown to life.
    for _ in 0..MOST_PASSES {
        let mut signs = BTreeSet::new();
        for (event, place) in Parser::new(&document).into_offset_iter() {
            match event {
                Event::Html(_) | Event::InlineHtml(_) => {
                    signs.extend(document[place.clone()].match_indices('<').map(|(offset, _)| place.start + offset));
                }
                Event::Start(Tag::Image { .. }) => signs.extend([place.start]),
                Event::Start(Tag::Link { dest_url, .. }) if !is_plain_address(&dest_url) => signs.extend([place.start]),
                _ => {}
            }
        }
        if signs.is_empty() {
            return document;
        }
        let mut escaped = String::with_capacity(document.len());
        for (offset, character) in document.char_indices() {
            match character {
                '<' if signs.contains(&offset) => escaped += "&lt;",
                _ if signs.contains(&offset) => escaped += &format!("&#{};", u32::from(character)),
                _ => escaped.push(character),
            }
        }
        document = escaped;
    }
    fenced("text", &document)
}

fn is_plain_address(address: &str) -> bool {
    Url::parse(address).map_or(true, |url| matches!(url.scheme(), "http" | "https" | "mailto"))
}

fn call(result: &ToolResult) -> String {
    let ToolResult { tool, subject, .. } = result;
    let heading = if result.is_error() { tr!("{tool} (failed): {subject}") } else { format!("{tool}: {subject}") };
    match &result.detail {
        Some(Detail::Diff(diff)) => fenced("diff", &format!("{heading}\n{diff}")),
        Some(Detail::Todos(todos)) => {
            let item = |todo: &Todo| format!("- [{}] {}", if todo.is_done() { 'x' } else { ' ' }, todo.content);
            todos.iter().map(item).collect::<Vec<_>>().join("\n")
        }
        _ => fenced("text", &format!("{heading}\n{}", result.text)),
    }
}

/// A code block whose fence is longer than any run of backticks inside it.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}
