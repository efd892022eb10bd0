//! `/handoff`: the model writes down what its successor needs, and a clean conversation starts from that.

use anyhow::Result;
use context_language::{Context, ensure, tr};
use tokio_util::sync::CancellationToken;

use super::model_client::SideRequest;
use super::{Agent, End};
use crate::conversation::{Attachment, AttachmentKind, Message, Role};

const REQUEST: &str = include_str!("handoff.md");

/// Up to four words, in lower case, that are safe in a file's name.
fn slug(words: &str) -> String {
    let words = words.to_lowercase();
    let words: Vec<_> =
        words.split(|c: char| !c.is_alphanumeric()).filter(|word| (1..=40).contains(&word.len())).take(4).collect();
    if words.is_empty() { "session".into() } else { words.join("-") }
}

impl Agent {
    pub(super) async fn hand_off(&mut self, name: Option<String>, cancel: &CancellationToken) -> Result<End> {
        let messages = self.history.messages();
        ensure!(messages.iter().any(|message| message.role == Role::Assistant), "there is nothing to hand off yet");
        // A successor's handoff carries on its predecessor's numbers.
        let inherited =
            messages.iter().flat_map(|message| message.attachments()).find_map(|attachment| match &attachment.kind {
                AttachmentKind::Handoff { topic, .. } => Some(topic.as_str()),
                _ => None,
            });
        let first_words = messages.iter().find_map(|message| message.typed_words());
        let name = slug(name.as_deref().or(inherited).or(first_words).unwrap_or_default());
        let request = SideRequest::After(REQUEST.into());
        let writing = self.client.send_side_request(&mut self.history, &request);
        let Some(written) = cancel.run_until_cancelled(writing).await else { return Ok(End::Interrupted) };
        let mut text = written?.context("the model did not write the handoff. Try again, or choose another model")?;
        // A gap should show as one.
        for heading in REQUEST.lines().filter(|line| line.starts_with("## ")) {
            if !text.contains(&heading[..5]) {
                text += &format!("\n\n{heading}\nnone: the model left this out.");
            }
        }
        let path = self.workspace.library.save_handoff(&name, &format!("{text}\n"))?;
        self.workspace.events.notify(tr!("Wrote {}", self.workspace.project.display(&path)));
        let file = path.file_stem().unwrap_or_default().to_string_lossy().into();
        let body = format!("You take over from an earlier conversation, which left this.\n\n{text}");
        let note = Message::note([Attachment::new(AttachmentKind::Handoff { file, topic: name }, body)]);
        let mut successor = self.engine.new_conversation(None, &self.workspace.events)?;
        successor.append(note, &self.client.model.get().route())?;
        Ok(End::HandedOff(successor.id))
    }
}
