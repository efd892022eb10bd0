//! When a prompt's checkpoint is taken: beside the first request, and always before the first change.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::access::Access;
use crate::conversation::Event;

/// The request has the processor to itself for this long. No model answers sooner.
const HEAD_START: Duration = Duration::from_millis(200);

/// A checkpoint that is under way.
pub struct Pending {
    position: usize,
    hurry: CancellationToken,
    saved: JoinHandle<Result<()>>,
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.saved.abort();
    }
}

impl Agent {
    /// Ends the previous prompt's share of changes, and prepares for those of the one that is about to be stored.
    pub(super) fn start_checkpoint(&mut self) {
        self.close_checkpoint();
        if self.is_subagent() || self.workspace.project.is_whole_home() {
            return;
        }
        let (workspace, hurry) = (self.workspace.clone(), CancellationToken::new());
        let (hurried, closing) = (hurry.clone(), self.closing.take());
        let saved = tokio::spawn(async move {
            hurried.run_until_cancelled(tokio::time::sleep(HEAD_START)).await;
            // The first call would otherwise wait for this walk.
            let permissions = workspace.permissions.clone();
            spawn_blocking(move || permissions.survey());
            futures_util::future::OptionFuture::from(closing).await;
            spawn_blocking(move || workspace.checkpoints.take(workspace.checkpoints.survey())).await?
        });
        self.pending = Some(Pending { position: self.conversation.len(), hurry, saved });
    }

    /// Waits for the checkpoint, if a call may change something.
    pub(super) async fn await_checkpoint(&mut self, access: &Access) {
        let Some(pending) = self.pending.as_mut().filter(|_| access.may_change()) else { return };
        pending.hurry.cancel();
        let saved = (&mut pending.saved).await.map_err(Into::into).flatten();
        let opened = saved.and_then(|()| self.workspace.checkpoints.open(&self.conversation.id, pending.position));
        self.pending = None;
        match opened {
            Ok(turn) => drop(self.workspace.set_turn(Some(turn))),
            Err(error) => self.events.send(Event::Notice(format!("{error:#}. /undo cannot take this turn back"))),
        }
    }

    /// Works on in the background, so that an interrupt need not wait for a large tree.
    pub(super) fn close_checkpoint(&mut self) {
        self.pending = None;
        if let Some(turn) = (!self.is_subagent()).then(|| self.workspace.set_turn(None)).flatten() {
            let checkpoints = Arc::clone(&self.workspace.checkpoints);
            // If this fails, the next snapshot makes up for it.
            self.closing = Some(spawn_blocking(move || drop(checkpoints.close(turn))));
        }
    }

    /// Waits for what must be finished before the program exits.
    pub async fn settle(&mut self) {
        futures_util::future::OptionFuture::from(self.closing.take()).await;
        self.model.account.settle().await;
    }
}
