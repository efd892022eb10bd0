//! Work that a layer above does in a conversation's name, such as a team's run. It is one prompt to `/undo`, and the
//! model hears how it went.

use anyhow::Result;
use futures_util::future::BoxFuture;

use super::{Agent, Control, End, Outcome};
use crate::access::Access;
use crate::conversation::{AgentEvent, Attachment, Block, Message, Role, Source};

/// How it ended, and its report.
pub type DelegationResult = (End, String);

pub struct Delegation {
    /// A team's run, or a review.
    pub source: Source,
    /// It stands in the conversation as the user's words.
    pub title: String,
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
        self.history.record(Message {
            source: delegation.source,
            ..Message::new(Role::User, vec![Block::text(delegation.title)])
        })?;
        let before = self.client.total_spending()?;
        let (end, report) =
            (delegation.work)(self, control).await.unwrap_or_else(|error| (End::Failed(error), String::new()));
        let message = if report.is_empty() {
            Message::note([Attachment::notice("That did not finish")])
        } else {
            outcome.answer.clone_from(&report);
            self.workspace.events.send(AgentEvent::TextDelta(report.clone()));
            Message::new(Role::Assistant, vec![Block::text(report)])
        };
        let usage = Some(self.client.total_spending()?.since(before));
        self.history.record(Message { usage, ..message })?;
        Ok(end)
    }

    /// Takes the checkpoint now. What the user changed before this is not the delegated work's to take back.
    pub async fn begin_changes(&mut self) {
        self.runner.checkpoint.start(self.history.conversation.len());
        self.runner.checkpoint.wait_before(&Access::Delegate).await;
    }
}
