//! When a prompt's checkpoint is taken: beside the first request, and always before the first change.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::conversation::Event;
use crate::project::checkpoints::Survey;
use crate::sandbox::{Access, Landmarks};
use crate::tools::Workspace;

/// The request has the processor to itself for this long. No model answers sooner.
const HEAD_START: Duration = Duration::from_millis(200);

/// A checkpoint that is under way.
pub struct Pending {
    position: usize,
    hurry: CancellationToken,
    /// Closes once the sandbox knows where the secrets are.
    surveyed: Option<oneshot::Receiver<()>>,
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
        let (workspace, hurry, (told, surveyed)) =
            (self.workspace.clone(), CancellationToken::new(), oneshot::channel());
        let (hurried, closing) = (hurry.clone(), self.closing.take());
        let saved = tokio::spawn(async move {
            hurried.run_until_cancelled(tokio::time::sleep(HEAD_START)).await;
            futures_util::future::OptionFuture::from(closing).await;
            let take = move || {
                let survey = workspace.checkpoints.survey();
                workspace.shell.set_landmarks(landmarks(&workspace, &survey));
                drop::<oneshot::Sender<()>>(told);
                workspace.checkpoints.take(survey)
            };
            spawn_blocking(take).await?
        });
        self.pending = Some(Pending { position: self.conversation.len(), hurry, surveyed: Some(surveyed), saved });
    }

    /// Waits for as much of the checkpoint as a call needs.
    pub(super) async fn await_checkpoint(&mut self, access: &Access) {
        let (
            Some(pending),
            Access::Write(_)
            | Access::Run { .. }
            | Access::Delegate
            | Access::Plugin { writes: true }
            | Access::Remote { only_reads: false },
        ) = (&mut self.pending, access)
        else {
            return;
        };
        pending.hurry.cancel();
        futures_util::future::OptionFuture::from(pending.surveyed.as_mut()).await;
        pending.surveyed = None;
        if !access.may_change() {
            return;
        }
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

pub(super) fn landmarks(workspace: &Workspace, survey: &Survey) -> Landmarks {
    // The rest of the repository is readable too, so its secrets count.
    let top = workspace
        .project
        .own_repository()
        .map(|repository| repository.top)
        .filter(|top| top != workspace.project.root());
    let rest = top.map(|top| workspace.checkpoints.survey_of(&[top]));
    let (hides, mut landmarks) = (workspace.permissions.hider(), Landmarks::default());
    for path in survey.paths().chain(rest.iter().flat_map(Survey::paths)) {
        let bytes = path.as_os_str().as_encoded_bytes();
        if hides(path) {
            landmarks.secrets.push(path.into());
        } else if bytes.ends_with(b"/HEAD")
            && path.iter().any(|part| part == ".git")
            && !path.iter().any(|part| part == "logs" || part == "refs")
        {
            landmarks.git_folders.extend(path.parent().map(Into::into));
        }
    }
    landmarks
}
