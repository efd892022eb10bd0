//! Keeps a long conversation's memory level. What has left the window stays whole in the store, and only a trace of it stays here.

use super::measure::Bounds;
use crate::conversation::{Block, Detail, Message, ToolResult};
use crate::store::Conversation;

/// This much stays of each end of a result, which is what a snapshot reads.
const KEPT_BYTES: usize = 300;

pub fn evict(conversation: &mut Conversation) {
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
            !result.is_instruction() && result.text.len() > 3 * KEPT_BYTES || !result.images.is_empty()
        }
        Block::Text { .. } | Block::Attachment(_) => false,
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
        Block::ToolResult(ToolResult { text, images, detail, is_evicted, .. }) if is_heavy => {
            let start = text.ceil_char_boundary(KEPT_BYTES);
            let end = text.floor_char_boundary(text.len().saturating_sub(KEPT_BYTES));
            *text = format!("{}\n…\n{}", &text[..start], &text[end..]);
            *is_evicted = true;
            *images = Vec::new();
            if let Some(Detail::Diff(diff)) = detail {
                *diff = String::new();
            }
        }
        _ => {}
    }
    Some(block)
}
