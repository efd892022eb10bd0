//! Work that a layer above does in a conversation's name, such as a team's run. It is one prompt to `/undo`, and the
//! model hears how it went.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;

use super::{Agent, Control, End, Engine, Outcome};
use crate::access::Access;
use crate::conversation::{Attachment, Block, Event, Events, Message, Role, Source, Usage};
use crate::tools::Workspace;

/// How it ended, and its report.
pub type Ending = (End, String);

pub struct Delegation {
    /// It stands in the conversation as the user's words.
    pub title: String,
    #[allow(clippy::type_complexity, reason = "a boxed async closure has no shorter name")]
    pub work: Box<dyn for<'a> FnOnce(&'a mut Agent, &'a Control) -> BoxFuture<'a, Result<Ending>> + Send>,
}

impl Agent {
    pub(super) async fn run_delegation(
        &mut self,
        delegation: Delegation,
        control: &Control,
        outcome: &mut Outcome,
    ) -> Result<End> {
        self.record(Message {
            source: Source::TeamRun,
            ..Message::new(Role::User, vec![Block::text(delegation.title)])
        })?;
        let before = self.total_spending()?;
        let (end, report) =
            (delegation.work)(self, control).await.unwrap_or_else(|error| (End::Failed(error), String::new()));
        let message = if report.is_empty() {
            Message::note([Attachment::notice("That did not finish")])
        } else {
            outcome.answer.clone_from(&report);
            self.events.send(Event::TextDelta(report.clone()));
            Message::new(Role::Assistant, vec![Block::text(report)])
        };
        let usage = Some(self.total_spending()?.since(before));
        self.record(Message { usage, ..message })?;
        Ok(end)
    }

    fn total_spending(&self) -> Result<Usage> {
        let parts = self.engine.store.spending(Some(&self.spender.conversation))?;
        Ok(parts.iter().map(|part| part.usage).sum())
    }

    /// Takes the checkpoint now. What the user changed before this is not the delegated work's to take back.
    pub async fn begin_changes(&mut self) {
        self.checkpoint.start(self.conversation.len());
        self.checkpoint.wait_before(&Access::Delegate).await;
    }
}

impl Engine {
    /// For workers that belong to no conversation.
    pub fn standalone_workspace(&self, id: &str, events: Events) -> Result<Arc<Workspace>> {
        self.context_profile.load().map(|_| Arc::new(self.workspace(id, id, events)))
    }
}
