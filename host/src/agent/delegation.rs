//! Work that a layer above does in a conversation's name, such as a team's run. It is one prompt to `/undo`, and the
//! model hears how it went.

use anyhow::Result;
use context_language::shown;
use futures_util::future::BoxFuture;

use super::{Agent, Control, End, Outcome};
use crate::access::Access;
use crate::conversation::text::shorten;
use crate::conversation::{AgentEvent, Attachment, AttachmentKind, Block, Cut, Image, Input, Message, Role, Source};
use crate::window;
use tokio_util::sync::CancellationToken;

const UNFINISHED: &str = "That did not finish";
const BACKGROUND_BYTES: usize = 60_000;
const MOST_IMAGES: usize = 4;

/// What a team is told of the conversation that starts it.
pub struct Background {
    pub text: String,
    pub images: Vec<Image>,
}

/// How it ended, and its report.
pub type DelegationResult = (End, String);

pub struct Delegation {
    /// A team's run, or a review.
    pub source: Source,
    /// It stands in the conversation as the user's words.
    pub title: String,
    /// The paths to attach to those words.
    pub mentions: Vec<String>,
    #[allow(clippy::type_complexity, reason = "a boxed async closure has no shorter name")]
    pub work: Box<dyn for<'a> FnOnce(&'a mut Agent, &'a Control) -> BoxFuture<'a, Result<DelegationResult>> + Send>,
}

impl Agent {
    pub(super) async fn run_delegation(
        &mut self,
        delegation: Delegation,
        control: &Control,
        outcome: &mut Outcome,
    ) -> Result<End> {
        let mut blocks = vec![Block::text(delegation.title)];
        blocks.extend(self.mentioned_files(&delegation.mentions, &control.cancel).await);
        self.history.record(Message { source: delegation.source, ..Message::new(Role::User, blocks) })?;
        let before = self.client.total_spending()?;
        let (end, report) =
            (delegation.work)(self, control).await.unwrap_or_else(|error| (End::Failed(error), String::new()));
        let mut usage = Some(self.client.total_spending()?.since(before));
        if !report.is_empty() {
            outcome.answer.clone_from(&report);
            self.workspace.events.send(AgentEvent::TextDelta(report.clone()));
            self.history
                .record(Message { usage: usage.take(), ..Message::new(Role::Assistant, vec![Block::text(report)]) })?;
        }
        let ending = match &end {
            End::Failed(error) => Attachment::titled(UNFINISHED, format!("{error:#}")),
            _ if usage.is_some() => Attachment::notice(UNFINISHED),
            _ => return Ok(end),
        };
        self.history.record(Message { usage, ..Message::note([ending]) })?;
        Ok(end)
    }

    /// Stores what the user has said to a team at work. Gives it with its attachments, unless a hook has refused it.
    pub async fn record_words_to_team(&mut self, input: Input, cancel: &CancellationToken) -> Result<Option<String>> {
        if let Err(refusal) = self.runner.hooks.before_prompt(&input.text, &self.history.conversation, cancel).await {
            self.workspace.events.send(AgentEvent::SteerBlocked(shown(&refusal)));
            return Ok(None);
        }
        let mut blocks = vec![Block::text(input.text)];
        blocks.extend(input.attachments.into_iter().map(Block::Attachment));
        blocks.extend(self.mentioned_files(&input.mentions, cancel).await);
        blocks.extend(self.received_files(input.uploads, cancel).await);
        let message = self.history.record(Message { source: Source::ToTeam, ..Message::new(Role::User, blocks) })?;
        Ok(Some(message.text()))
    }

    /// The latest of what the user and the model have said, with what the user attached. Tools' results are left out.
    pub fn background(&self) -> Background {
        let mut parts = Vec::new();
        let mut images = Vec::new();
        let mut room = BACKGROUND_BYTES;
        for message in window::visible(&self.history.conversation).iter().rev() {
            let speaker = match message.role {
                Role::User => "User",
                Role::Assistant => "Assistant",
                Role::Note if message.cut == Some(Cut::Everything) => "Summary",
                Role::Note | Role::Tool => continue,
            };
            let shared = message.blocks.iter().filter_map(|block| match block {
                // A team's agents get their own.
                Block::Attachment(Attachment {
                    kind: AttachmentKind::PlanMode { .. } | AttachmentKind::Instructions { .. },
                    ..
                }) => None,
                Block::Attachment(attachment) => Some(attachment.text()),
                _ => block.as_text().map(Into::into),
            });
            let text = shared.collect::<Vec<_>>().join("\n\n");
            if room == 0 {
                parts.push("[Earlier messages are left out]".into());
                break;
            }
            if !text.is_empty() {
                parts.push(format!("{speaker}: {}", shorten(&text, room)));
            }
            room = room.saturating_sub(text.len());
            images.extend(message.images().take(MOST_IMAGES - images.len()).cloned());
        }
        parts.reverse();
        Background { text: parts.join("\n\n"), images }
    }

    /// Takes the checkpoint now. What the user changed before this is not the delegated work's to take back.
    pub async fn begin_changes(&mut self) {
        self.runner.checkpoint.start(self.history.conversation.len());
        self.runner.checkpoint.wait_before(&Access::Delegate).await;
    }
}
