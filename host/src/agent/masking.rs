//! Keeps secret values out of the history. A message is masked once, as it enters, so later requests stay the same.

use super::Agent;
use crate::conversation::{Block, Detail, Message, Role};

const EXPLANATION: &str = "[A mask such as [secret:…] hides a value from you. The real value is still in its place, and \
                           Edit and Write keep it there if you leave the mask as it is]";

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
                Block::ToolResult(result) => {
                    let shown = match &mut result.detail {
                        Some(Detail::Diff(text) | Detail::Summary(text)) => Some(text),
                        _ => None,
                    };
                    for text in result.notes.iter_mut().chain([&mut result.text]).chain(shown) {
                        masker.mask_in_place(text);
                    }
                    if context_secrets::first_mask(&result.text).is_some() && !self.has_explained_masks() {
                        result.notes.push(EXPLANATION.into());
                    }
                }
                _ => {}
            }
        }
    }

    fn has_explained_masks(&self) -> bool {
        let mut results = self.conversation.messages().iter().flat_map(|message| message.results());
        results.any(|result| result.notes.iter().any(|note| note == EXPLANATION))
    }
}
