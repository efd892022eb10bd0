//! Says what fills a window that has overflowed.

use crate::conversation::{Block, Role};
use crate::store::Conversation;

/// Rough, but enough to show which part is to blame.
const BYTES_PER_TOKEN: usize = 4;

pub fn what_fills(conversation: &Conversation) -> String {
    let heading = &conversation.heading;
    let tools: usize = heading.tools.iter().map(|tool| tool.description.len() + tool.schema.len()).sum();
    let (mut user, mut model, mut results) = (0, 0, 0);
    for message in conversation.messages() {
        let sizes = message.blocks.iter().map(|block| match block {
            Block::Text { text, .. } | Block::Thinking { text, .. } => text.len(),
            Block::ToolCall(call) => call.arguments.len(),
            Block::ToolResult(result) => result.text.len(),
            Block::Image(_) => 0,
        });
        *match message.role {
            Role::User | Role::Note => &mut user,
            Role::Assistant => &mut model,
            Role::Tool => &mut results,
        } += sizes.sum::<usize>();
    }
    let fixed = heading.system_prompt.len() + tools;
    let mut parts =
        [(fixed, "instructions and tools"), (user, "your messages"), (model, "the model's"), (results, "tool results")];
    parts.sort_by_key(|&(bytes, _)| std::cmp::Reverse(bytes));
    let parts =
        parts.iter().filter(|(bytes, _)| *bytes > 0).map(|(bytes, part)| format!("{part} {}", bytes / BYTES_PER_TOKEN));
    format!(
        "The window is full. Roughly, in tokens: {}.\nStart a new conversation, or continue with a model that has a larger window.",
        parts.collect::<Vec<_>>().join(", ")
    )
}
