//! Which part of a conversation is in the window, how large that is, and when clearing some of it pays.

use std::sync::Arc;

use context_language::{Phrase, message, phrase};

use crate::conversation::{Attachment, Block, Cut, Message, Role, ToolResult};
use crate::store::Conversation;

/// Rough, but the service's own count corrects it at each reply.
pub const BYTES_PER_TOKEN: usize = 4;
const BLOCK_BYTES: usize = 60;
const IMAGE_BYTES: usize = 1600 * BYTES_PER_TOKEN;
/// A shorter result is not worth a marker.
const CLEARED_FROM_BYTES: usize = 400;
const MARKER_BYTES: usize = 70;

/// Positions in a conversation.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Bounds {
    pub start: usize,
    pub cleared_before: usize,
    /// The latest cut, before which signatures no longer hold.
    pub unchanged_from: usize,
}

impl Bounds {
    pub fn of(messages: &[Arc<Message>]) -> Bounds {
        let mut bounds = Bounds::default();
        for (position, cut) in
            messages.iter().enumerate().rev().filter_map(|(position, message)| Some((position, message.cut?)))
        {
            bounds.unchanged_from = bounds.unchanged_from.max(position);
            match cut {
                Cut::ResultsBefore(end) => bounds.cleared_before = bounds.cleared_before.max(end),
                Cut::Everything => return Bounds { start: position, ..bounds },
            }
        }
        bounds
    }

    pub fn clears(&self, position: usize, result: &ToolResult) -> bool {
        position < self.cleared_before && clearable_bytes(result) > 0
    }
}

fn clearable_bytes(result: &ToolResult) -> usize {
    let bytes = result.text.len() + result.images.len() * IMAGE_BYTES;
    let is_long = bytes >= CLEARED_FROM_BYTES || result.is_evicted;
    if is_long && !result.is_instruction() { bytes.saturating_sub(MARKER_BYTES).max(1) } else { 0 }
}

/// The messages since the latest summary.
pub fn visible(conversation: &Conversation) -> &[Arc<Message>] {
    &conversation.messages()[Bounds::of(conversation.messages()).start..]
}

fn bytes_of(message: &Message, position: usize, bounds: Bounds) -> usize {
    let size = |block: &Block| match block {
        Block::Thinking { .. } if position < bounds.unchanged_from => 0,
        Block::Text { text, .. } | Block::Thinking { text, .. } => text.len(),
        Block::Attachment(attachment) => attachment.bytes(),
        Block::ToolCall(call) => call.arguments.len(),
        Block::ToolResult(result) => {
            let whole = result.text.len()
                + result.images.len() * IMAGE_BYTES
                + result.notes.iter().map(Attachment::bytes).sum::<usize>();
            whole - if bounds.clears(position, result) { clearable_bytes(result) } else { 0 }
        }
        Block::Image(_) => IMAGE_BYTES,
    };
    message.blocks.iter().map(|block| size(block) + BLOCK_BYTES).sum()
}

/// What fills the window, each part with its tokens.
pub struct Parts(pub [(Phrase, usize); 6]);

impl Parts {
    const INSTRUCTIONS: Phrase = phrase!("instructions");
    pub const TOOL_RESULTS: Phrase = phrase!("tool results");

    /// The service's count gives the total, and our estimate each part's share of it.
    pub fn measured(conversation: &Conversation) -> Parts {
        let estimates = Parts::of(conversation);
        let scale = tokens(conversation) as f64 / estimates.total().max(1) as f64;
        Parts(estimates.0.map(|(name, estimate)| (name, (estimate as f64 * scale) as usize)))
    }

    pub fn of(conversation: &Conversation) -> Parts {
        let heading = &conversation.heading;
        let bounds = Bounds::of(conversation.messages());
        let tools = heading.tools.iter().map(|tool| tool.description.len() + tool.schema.len() + BLOCK_BYTES).sum();
        let mut parts = [
            (Parts::INSTRUCTIONS, heading.system_prompt.len()),
            (phrase!("tools"), tools),
            (phrase!("your messages"), 0),
            (phrase!("the model's"), 0),
            (Parts::TOOL_RESULTS, 0),
            (phrase!("summaries and notes"), 0),
        ];
        for (position, message) in conversation.messages().iter().enumerate().skip(bounds.start) {
            let part = match message.role {
                Role::User => 2,
                Role::Assistant => 3,
                Role::Tool => 4,
                Role::Note => 5,
            };
            parts[part].1 += bytes_of(message, position, bounds);
        }
        Parts(parts.map(|(name, bytes)| (name, bytes / BYTES_PER_TOKEN)))
    }

    pub fn total(&self) -> usize {
        self.0.iter().map(|(_, tokens)| tokens).sum()
    }
}

pub struct ResultSize {
    pub tool: String,
    pub subject: String,
    pub tokens: usize,
}

/// Our estimate for each tool result in the window.
pub fn result_sizes(conversation: &Conversation) -> Vec<ResultSize> {
    let bounds = Bounds::of(conversation.messages());
    let mut sizes = Vec::new();
    for (position, message) in conversation.messages().iter().enumerate().skip(bounds.start) {
        if let Some(ToolResult { tool, subject, .. }) = message.results().next() {
            let tokens = bytes_of(message, position, bounds) / BYTES_PER_TOKEN;
            sizes.push(ResultSize { tool: tool.clone(), subject: subject.clone(), tokens });
        }
    }
    sizes
}

/// The size of the next request: the service's last count and what has come since, or our own estimate if that is more.
pub fn tokens(conversation: &Conversation) -> usize {
    let bounds = Bounds::of(conversation.messages());
    let mut later = 0;
    let mut unchanged = conversation.messages().iter().enumerate().skip(bounds.unchanged_from).rev();
    let counted = unchanged.find_map(|(position, message)| {
        later += bytes_of(message, position, bounds) / 3;
        message.own_usage().map(|usage| (usage.input as usize).saturating_add(later))
    });
    Parts::of(conversation).total().max(counted.unwrap_or(0))
}

pub fn what_fills(conversation: &Conversation) -> context_language::Message {
    let mut parts = Parts::of(conversation).0;
    parts.sort_by_key(|&(_, tokens)| std::cmp::Reverse(tokens));
    let advice = if parts[0].0 == Parts::INSTRUCTIONS {
        phrase!("Shorten AGENTS.md or CLAUDE.md and start a new conversation, or choose a model with a larger window.")
    } else {
        phrase!("Send less, start a new conversation, or choose a model with a larger window.")
    };
    let parts = parts.iter().filter(|(_, tokens)| *tokens > 0).map(|(part, tokens)| message!("{part} {tokens}"));
    let parts = parts.reduce(|earlier, part| message!("{earlier}, {part}")).unwrap_or_default();
    message!("The window is full. Roughly, in tokens: {parts}.\n{advice}")
}

/// What clearing old results would do, in tokens.
pub struct Clearing {
    pub before: usize,
    pub freed: usize,
    /// What follows the first cleared result and stays. The cache must be written again from there.
    pub rewritten: usize,
}

/// The newest results stay, up to `kept` tokens of them, and always those that the model has not seen.
pub fn plan_clearing(messages: &[Arc<Message>], kept: usize) -> Clearing {
    let bounds = Bounds::of(messages);
    let unseen_from = messages.iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0);
    let mut plan = Clearing { before: 0, freed: 0, rewritten: 0 };
    // These count from the end of the history back to the present message.
    let mut clearable_tokens = 0;
    let mut all_tokens = 0;
    for (position, message) in messages.iter().enumerate().skip(bounds.start.max(bounds.cleared_before)).rev() {
        let clearable = message.results().map(clearable_bytes).sum::<usize>() / BYTES_PER_TOKEN;
        clearable_tokens += clearable;
        all_tokens += bytes_of(message, position, bounds) / BYTES_PER_TOKEN;
        if clearable > 0 && clearable_tokens > kept && position < unseen_from {
            plan.before = plan.before.max(position + 1);
            plan.freed += clearable;
            plan.rewritten = all_tokens - plan.freed;
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::super::examples::*;
    use super::*;
    use crate::conversation::SKILL_TOOL;

    /// Clearing a result of this length frees 100 tokens.
    const LONG: usize = 100 * BYTES_PER_TOKEN + MARKER_BYTES;

    #[test]
    fn clearing_takes_old_long_results_that_the_model_has_seen() {
        let long = || result("a", &"x".repeat(LONG));
        let skill = || changed_result("a", &"x".repeat(LONG), |result| result.tool = SKILL_TOOL.into());
        let answer = || reply("ours", [Block::text("Seen")]);
        let cases = [
            ("all that was seen", vec![long(), long(), answer()], 0, (2, 200)),
            ("not the newest", vec![long(), long(), answer()], 100, (1, 100)),
            ("nothing within what is kept", vec![long(), long(), answer()], 200, (0, 0)),
            ("nothing unseen", vec![long(), answer(), long()], 0, (1, 100)),
            ("no short result", vec![result("a", "short"), answer()], 0, (0, 0)),
            ("no skill", vec![skill(), long(), skill(), answer()], 0, (2, 100)),
            ("nothing twice", vec![long(), cut(Cut::ResultsBefore(1)), long(), answer()], 0, (3, 100)),
            ("nothing before a summary", vec![long(), cut(Cut::Everything), answer()], 0, (0, 0)),
        ];
        for (name, history, kept, expected) in cases {
            let plan = plan_clearing(&shared(history), kept);
            assert_eq!((plan.before, plan.freed), expected, "{name}");
        }
    }
}
