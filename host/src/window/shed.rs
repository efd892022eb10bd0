//! Keeps a long conversation's memory level. What has left the window stays whole in the store, and only a trace of it stays here.

use super::measure::Bounds;
use crate::conversation::{Block, Detail, Message, ToolResult};
use crate::store::Conversation;

/// Of each end of a result, which is what a snapshot reads. Both together are still long enough to count as cleared.
const KEPT_BYTES: usize = 300;

pub fn shed(conversation: &mut Conversation) {
    let bounds = Bounds::of(conversation.messages());
    conversation.lighten(|position, message| {
        let is_gone = position < bounds.start || message.results().any(|result| bounds.clears(position, result));
        if !is_gone || !message.blocks.iter().any(is_heavy) {
            return None;
        }
        Some(Message {
            blocks: message.blocks.iter().filter_map(trace).collect(),
            issuer: message.issuer.clone(),
            ..*message
        })
    });
}

fn is_heavy(block: &Block) -> bool {
    match block {
        // A skill and the user's words outlast a compaction.
        Block::ToolResult(result) => {
            result.tool != "Skill" && result.text.len() > 3 * KEPT_BYTES || !result.images.is_empty()
        }
        Block::Text { .. } => false,
        Block::ToolCall(call) => call.arguments.len() > 3 * KEPT_BYTES,
        Block::Image(_) | Block::Thinking { .. } => true,
    }
}

fn trace(block: &Block) -> Option<Block> {
    let mut block = block.clone();
    let is_heavy = is_heavy(&block);
    match &mut block {
        Block::Image(_) | Block::Thinking { .. } => return None,
        Block::ToolCall(call) if is_heavy => call.arguments = "{}".into(),
        Block::ToolResult(ToolResult { text, images, detail, .. }) if is_heavy => {
            let (start, end) =
                (text.ceil_char_boundary(KEPT_BYTES), text.floor_char_boundary(text.len().saturating_sub(KEPT_BYTES)));
            *text = format!("{}\n…\n{}", &text[..start], &text[end..]);
            *text += &" ".repeat((2 * KEPT_BYTES).saturating_sub(text.len()));
            *images = Vec::new();
            if let Some(Detail::Diff(diff)) = detail {
                *diff = String::new();
            }
        }
        _ => {}
    }
    Some(block)
}
