//! What is left out of a history that a service has rejected, so that the conversation can go on.

use context_language::tr;

use crate::conversation::{Block, Message, Role};
use crate::plugins::chat;
use crate::store::{Conversation, Repair};

use super::measure::Bounds;

/// Each loses more than the one before.
#[derive(Clone, Copy)]
pub enum Remedy {
    DropReasoning,
    DropImages,
    /// Everything so far becomes one message of plain text, which any service takes.
    Transcribe,
}

impl Remedy {
    pub const ALL: [Remedy; 3] = [Remedy::DropReasoning, Remedy::DropImages, Remedy::Transcribe];

    /// Applies it to the messages so far, unless that would change nothing. Says whether it did.
    pub fn apply(self, conversation: &mut Conversation) -> anyhow::Result<bool> {
        let bounds = Bounds::of(conversation.messages());
        let Repair { images_from, transcribed_before } = conversation.repair;
        let since =
            |position: usize| conversation.messages()[position.max(bounds.start).min(conversation.len())..].iter();
        let helps = match self {
            Remedy::DropReasoning => {
                since(conversation.replay_from().max(bounds.unchanged_from)).any(|message| has_replay(message))
            }
            Remedy::DropImages => since(images_from).any(|message| message.images().next().is_some()),
            Remedy::Transcribe => since(transcribed_before).any(|message| message.role == Role::Assistant),
        };
        match self {
            _ if !helps => {}
            Remedy::DropReasoning => conversation.abandon_reasoning()?,
            Remedy::DropImages => conversation.repair.images_from = conversation.len(),
            Remedy::Transcribe => conversation.repair.transcribed_before = conversation.len(),
        }
        Ok(helps)
    }

    /// For the user. Dropped reasoning changes nothing that they would see.
    pub fn notice(self) -> Option<String> {
        match self {
            Remedy::DropReasoning => None,
            Remedy::DropImages => {
                Some(tr!("The service rejected the conversation, so it was sent again without its images"))
            }
            Remedy::Transcribe => {
                Some(tr!("The service rejected the conversation, so it was sent again as plain text"))
            }
        }
    }
}

fn has_replay(message: &Message) -> bool {
    message.blocks.iter().any(|block| match block {
        Block::Thinking { .. } => true,
        Block::Text { replay, .. } => replay.is_some(),
        Block::ToolCall(call) => call.replay.is_some(),
        _ => false,
    })
}

/// A block as words of the user's that tell what happened.
pub(super) fn transcribed(block: chat::Block, role: Role) -> Option<chat::Block> {
    let text = match block {
        chat::Block::Text(text) if role == Role::Assistant => format!("[You wrote]\n{}", text.text),
        chat::Block::Text(text) if role == Role::User => format!("[I wrote]\n{}", text.text),
        chat::Block::Text(text) => text.text,
        chat::Block::ToolCall(call) => format!("[You called the tool {} with {}]", call.name, call.arguments),
        chat::Block::ToolResult(result) => format!("[Its result]\n{}", result.text),
        chat::Block::Thinking(_) | chat::Block::Image(_) => return None,
    };
    Some(chat::Block::Text(chat::Text { text, replay: None }))
}
