//! When a prompt's checkpoint is taken: beside the first request, and always before the first change.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context_language::{Phrase, phrase};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::access::Access;
use crate::log::OrLog;
use crate::tools::Workspace;

/// The request has the processor to itself for this long. No model answers sooner.
const HEAD_START: Duration = Duration::from_millis(200);
const UNFINISHED_REWIND: Phrase =
    phrase!("An undo was cut short, so your files may be half taken back. /redo reverses it");

/// The checkpoints of one agent's turns. A worker takes none, as its changes are part of its parent's turn.
pub struct TurnCheckpoint {
    workspace: Arc<Workspace>,
    is_worker: bool,
    pending: Option<Pending>,
    /// The snapshot that ends the previous turn.
    closing: Option<JoinHandle<()>>,
}

/// A checkpoint that is under way.
struct Pending {
    position: usize,
    hurry: CancellationToken,
    /// This is `None` once it has been waited for.
    saved: Option<JoinHandle<Result<()>>>,
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(saved) = &self.saved {
            saved.abort();
        }
    }
}

impl TurnCheckpoint {
    pub fn new(workspace: Arc<Workspace>, is_worker: bool) -> Self {
        TurnCheckpoint { workspace, is_worker, pending: None, closing: None }
    }

    /// Ends the previous prompt's share of changes, and prepares for those of the one that is about to be stored
    /// at `position`.
    pub fn start(&mut self, position: usize) {
        self.close();
        if self.is_worker || self.workspace.project.is_whole_home() {
            return;
        }
        let workspace = self.workspace.clone();
        let hurry = CancellationToken::new();
        let hurried = hurry.clone();
        let closing = self.closing.take();
        let saved = tokio::spawn(async move {
            hurried.run_until_cancelled(tokio::time::sleep(HEAD_START)).await;
            // The first call would otherwise wait for this walk.
            let permissions = workspace.permissions.clone();
            spawn_blocking(move || permissions.survey());
            futures_util::future::OptionFuture::from(closing).await;
            let taken = workspace.recorder.take_checkpoint().await;
            if position == 0 {
                workspace.check_large_repository();
            }
            taken
        });
        self.pending = Some(Pending { position, hurry, saved: Some(saved) });
    }

    /// The model has answered, so the checkpoint need no longer leave the processor to the request.
    pub fn hurry(&self) {
        if let Some(pending) = &self.pending {
            pending.hurry.cancel();
        }
    }

    /// Waits for the checkpoint, if a call may change something.
    pub async fn wait_before(&mut self, access: &Access) {
        let Some(pending) = self.pending.as_mut().filter(|_| access.may_change()) else { return };
        pending.hurry.cancel();
        let position = pending.position;
        let mut saved = Ok(());
        if let Some(task) = &mut pending.saved {
            saved = task.await.map_err(Into::into).flatten();
            pending.saved = None;
        }
        // The user may have saved a file while the model was thinking.
        if saved.is_ok() {
            saved = self.workspace.recorder.refresh_checkpoint().await;
        }
        self.pending = None;
        let checkpoints = &self.workspace.recorder.checkpoints;
        if saved.is_ok() && checkpoints.has_unfinished_rewind() {
            self.workspace.events.notify(UNFINISHED_REWIND.shown());
        }
        match saved.and_then(|()| checkpoints.open(&self.workspace.own_conversation, position)) {
            Ok(turn) => drop(self.workspace.recorder.set_turn(Some(turn))),
            Err(error) => {
                checkpoints.note_failure(&self.workspace.own_conversation, position);
                self.workspace.recorder.report_failed_checkpoint(&error);
            }
        }
    }

    /// Works on in the background, so that an interrupt need not wait for a large tree.
    pub fn close(&mut self) {
        self.pending = None;
        if !self.is_worker && self.workspace.recorder.set_turn(None).is_some() {
            let checkpoints = Arc::clone(&self.workspace.recorder.checkpoints);
            // If this fails, the next snapshot makes up for it.
            self.closing = Some(spawn_blocking(move || checkpoints.close(false).or_log("ending a turn's checkpoint")));
        }
    }

    /// Waits for what must be finished before the program exits.
    pub async fn settle(&mut self) {
        futures_util::future::OptionFuture::from(self.closing.take()).await;
        if !self.is_worker {
            // A turn that a job has kept open ends here.
            self.workspace.recorder.checkpoints.close(true).or_log("ending a turn's checkpoint");
        }
    }
}
