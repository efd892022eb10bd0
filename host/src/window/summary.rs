//! What replaces a conversation's history when it is compacted. Only one part of it is a model's: the user's words,
//! the rules and the skills are carried over as they were.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{snapshot, visible};
use crate::conversation::text::shorten;
use crate::conversation::{Block, Message, Role};
use crate::store::Conversation;

pub fn request(focus: &str, bytes: usize) -> String {
    let focus = if focus.is_empty() { String::new() } else { format!(" The user asks you to attend to: {focus}") };
    format!(
        "The conversation so far is about to be replaced by your summary. The user's requests, the rules and the loaded skills are \
         kept, so do not repeat them. In under {} words, and with no tool calls, write what is done, what you learned (with paths, \
         names and exact errors), what you decided and why, and the next steps.{focus}",
        (bytes / 8).min(1000)
    )
}

/// The history as plain text of at most `bytes`, for when it does not fit as it is. The newest part wins.
pub fn flattened(conversation: &Conversation, bytes: usize) -> String {
    let piece = |(role, block): (Role, &Block)| match block {
        Block::Text { text, .. } => Some(format!("{role:?}: {}", shorten(text, bytes / 16))),
        Block::ToolCall(call) => Some(format!("Call: {} {}", call.name, shorten(&call.arguments, 300))),
        Block::ToolResult(result) => Some(format!("Result: {}", shorten(&result.text, 600))),
        Block::Thinking { .. } | Block::Image(_) => None,
    };
    let blocks =
        visible(conversation).iter().flat_map(|message| message.blocks.iter().map(|block| (message.role, block)));
    let pieces = blocks
        .rev()
        .filter_map(piece)
        .scan(0, |used, piece| (*used += piece.len() + 1, *used <= bytes).1.then_some(piece));
    let mut pieces: Vec<_> = pieces.collect();
    pieces.reverse();
    pieces.join("\n")
}

/// Each piece opens with a line that says what it is. `bytes` is what the window can take in all.
pub fn replacement(messages: &[Arc<Message>], summary: Option<&str>, bytes: usize) -> Vec<String> {
    let mut pieces = vec![format!(
        "[Earlier messages were compacted. The user's requests, oldest first]\n{}",
        requests(messages, bytes / 4)
    )];
    let (mut rules, mut skills, mut room) = (IndexMap::new(), IndexMap::new(), bytes / 6);
    for message in messages.iter().filter(|message| message.cut.is_none()) {
        let results = message
            .results()
            .flat_map(|result| result.notes.iter().chain((result.tool == "Skill").then_some(&result.text)));
        let attached = message.blocks.iter().filter_map(Block::as_text).filter(|_| message.role == Role::User);
        for text in results.map(String::as_str).chain(attached) {
            let label = text.lines().next().unwrap_or_default();
            rules.extend(label.starts_with("[Instructions from ").then_some((label, text)));
            skills.extend(label.starts_with("[Skill ").then_some((label, text)));
        }
    }
    pieces.extend(rules.into_values().map(Into::into));
    for (label, text) in skills.into_iter().rev() {
        let fits = room.checked_sub(text.len()).inspect(|left| room = *left).is_some();
        pieces.push(if fits {
            text.into()
        } else {
            format!("[Left out for lack of room; load it again if you need it: {}", &label[1..])
        });
    }
    pieces.extend(
        Some(snapshot(messages))
            .filter(|state| !state.is_empty())
            .map(|state| format!("[Snapshot of the work, latest first]\n{state}")),
    );
    pieces.extend(summary.map(|summary| format!("[Your summary. Carry on from it]\n{}", shorten(summary, bytes / 8))));
    pieces
}

/// The latest is always whole, and then the first. One that does not fit is named, and can be read.
fn requests(messages: &[Arc<Message>], mut room: usize) -> String {
    let words = |(position, message): (usize, &Arc<Message>)| {
        let mut texts = message.blocks.iter().filter_map(Block::as_text);
        let first = texts.next().filter(|first| message.role == Role::User || first.starts_with("[Handoff "))?;
        let own = [first].into_iter().chain(texts.filter(|text| text.starts_with("[Command ")));
        Some((position, own.collect::<Vec<_>>().join("\n")))
    };
    let mut all: Vec<_> = messages.iter().enumerate().filter_map(words).collect();
    let last = all.len().saturating_sub(1);
    for index in [last, 0].into_iter().take(all.len()).chain((1..last).rev()) {
        let (position, text) = &mut all[index];
        if text.len() > room && index != last {
            *text = if room > 200 {
                format!("{} [the rest: Read result:{position}]", shorten(text, 60))
            } else {
                String::new()
            };
        }
        room = room.saturating_sub(text.len());
    }
    let missing = all.iter().filter(|(_, text)| text.is_empty()).count();
    let lines = all.iter().filter(|(_, text)| !text.is_empty()).map(|(_, text)| format!("> {text}"));
    lines.chain((missing > 0).then(|| format!("({missing} older ones did not fit)"))).collect::<Vec<_>>().join("\n")
}
