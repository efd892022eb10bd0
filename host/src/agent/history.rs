//! The one way into an agent's conversation. A message is masked once, as it enters, so later requests stay the same.

use std::sync::Arc;

use anyhow::Result;
use context_language::tr;

use super::CurrentModel;
use crate::conversation::{AgentEvent, Attachment, AttachmentKind, Block, Message, Role, Usage};
use crate::providers::Model;
use crate::store::Conversation;
use crate::tools::Workspace;
use crate::window;

pub struct History {
    pub conversation: Conversation,
    /// What has been used since the present turn began.
    pub spent: Usage,
    /// The conversation's own model, while a command has chosen another for one turn.
    pub usual_model: Option<Arc<Model>>,
    model: CurrentModel,
    workspace: Arc<Workspace>,
    calls_since_snapshot: u32,
}

impl History {
    pub fn new(conversation: Conversation, model: CurrentModel, workspace: Arc<Workspace>) -> History {
        History { conversation, spent: Usage::default(), usual_model: None, model, workspace, calls_since_snapshot: 0 }
    }

    pub fn messages(&self) -> &[Arc<Message>] {
        self.conversation.messages()
    }

    pub fn is_of_worker(&self) -> bool {
        self.conversation.parent.is_some()
    }

    /// Stores a message, and only then tells the front ends.
    pub fn record(&mut self, mut message: Message) -> Result<Arc<Message>> {
        self.mask(&mut message);
        let route = self.usual_model.clone().unwrap_or_else(|| self.model.get()).route();
        let message = self.conversation.append(message, &route)?;
        self.spent += message.usage.unwrap_or_default();
        self.workspace.events.send(AgentEvent::Stored(message.clone()));
        Ok(message)
    }

    /// Counts a call, and saves a snapshot of the work so far as often as the context profile says.
    pub fn count_call(&mut self) -> Result<()> {
        self.calls_since_snapshot += 1;
        let interval = self.workspace.reducer.profile.get().autonomy.checkpoint_interval;
        if interval > 0 && self.calls_since_snapshot >= interval {
            self.calls_since_snapshot = 0;
            self.workspace
                .library
                .store
                .save_snapshot(&self.conversation.id, &window::snapshot(self.messages(), &[]))?;
        }
        Ok(())
    }

    fn mask(&self, message: &mut Message) {
        // A model's own words must go back to it unchanged, and it was never told a secret.
        if message.issuer.is_some() {
            return;
        }
        let masker = self.workspace.permissions.masker();
        let starts_with_typed_words = message.role == Role::User && !self.is_of_worker();
        for (index, block) in message.blocks.iter_mut().enumerate() {
            match block {
                Block::Text { text, .. } if index == 0 && starts_with_typed_words => {
                    let masked = masker.mask_known(text).into_owned();
                    if masked != *text {
                        self.workspace
                            .events
                            .notify(tr!("A secret in your message was masked, so the model does not see it"));
                    }
                    *text = masked;
                }
                Block::Text { text, .. } => masker.mask_in_place(text),
                Block::Attachment(attachment) => {
                    for text in attachment.texts_mut() {
                        masker.mask_in_place(text);
                    }
                }
                Block::ToolResult(result) => {
                    for text in result.texts_mut() {
                        masker.mask_in_place(text);
                    }
                    if context_secrets::first_mask(&result.text).is_some() && !self.has_explained_masks() {
                        result.notes.push(Attachment::bare(AttachmentKind::Masks));
                    }
                }
                _ => {}
            }
        }
    }

    fn has_explained_masks(&self) -> bool {
        let mut attachments = self.messages().iter().flat_map(|message| message.attachments());
        attachments.any(|attachment| attachment.kind == AttachmentKind::Masks)
    }
}
