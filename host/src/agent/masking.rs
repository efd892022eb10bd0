//! Keeps secret values out of the history. A message is masked once, as it enters, so later requests stay the same.

use super::Agent;
use crate::conversation::{Attachment, AttachmentKind, Block, Message, Role};

impl Agent {
    pub(super) fn mask(&self, message: &mut Message) {
        // A model's own words must go back to it unchanged, and it was never told a secret.
        if message.issuer.is_some() {
            return;
        }
        let masker = self.workspace.permissions.masker();
        let starts_with_typed_words = message.role == Role::User && !self.is_subagent();
        for (index, block) in message.blocks.iter_mut().enumerate() {
            match block {
                Block::Text { text, .. } if index == 0 && starts_with_typed_words => {
                    let masked = masker.mask_known(text).into_owned();
                    if masked != *text {
                        self.notify(["A secret in your message was masked, so the model does not see it".into()]);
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
        let mut attachments = self.conversation.messages().iter().flat_map(|message| message.attachments());
        attachments.any(|attachment| attachment.kind == AttachmentKind::Masks)
    }
}
