//! Writes a run's changes to the user's files, wholly or not at all.

use std::collections::BTreeSet;

use anyhow::Result;
use context_language::{Context, message};
use context_permissions::FileUse;
use tokio_util::sync::CancellationToken;

use super::team_run::{Interrupted, TeamRun};
use crate::access::Access;
use crate::log::OrLog;
use crate::project::files;
use crate::project::worktrees::WorktreeChange;
use crate::project::worktrees::guardian::{ChangeList, Guardian};
use crate::sandbox::steers_programs;
use crate::tools::ConsentRequest;

impl TeamRun {
    /// Each write was judged in its worktree. Rules that name the user's own paths, and settings that run code, are judged here too.
    pub(super) async fn permit(&self, changes: &ChangeList, cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.parent_workspace;
        let project = &self.engine.project;
        workspace.survey().await?;
        let hides = workspace.permissions.hider();
        let policy = workspace.permissions.policy();
        let files = changes.files.iter().map(|change| {
            let is_guarded = change.path.strip_prefix(project.top()).map_or(true, steers_programs);
            (change.path.clone(), is_guarded)
        });
        let packages = changes.packages.iter().map(|change| (change.path_in(&changes.top), false));
        for (path, is_guarded) in files.chain(packages).collect::<Vec<_>>() {
            if is_guarded || policy.restriction(FileUse::Write, &path).is_some() || hides(&path) {
                let shown = project.display(&path);
                let access = Access::Write(path.into());
                let mut request = ConsentRequest::for_file("Write", &shown, &access);
                let permitted = cancel.run_until_cancelled(request.permit(workspace)).await.ok_or(Interrupted)?;
                permitted
                    .with_context(|| message!("the team's change to {shown} was refused, so nothing was applied"))?;
            }
        }
        Ok(())
    }

    pub(super) fn apply(&self, changes: &ChangeList) -> Result<()> {
        let workspace = &self.parent_workspace;
        for folder in changes.files.iter().filter_map(|change| change.path.parent()).collect::<BTreeSet<_>>() {
            files::remove_drafts(folder);
        }
        let _guardian = Guardian::start(changes, self.repository()?.folder())?;
        // These come first, as the old code can do with a further package, and the new code not without it.
        for change in &changes.packages {
            workspace.change(&change.path_in(&changes.top), || Ok(change.put_in(&changes.top)?))?;
        }
        let write = |change: &WorktreeChange| workspace.change(&change.path, || Ok(change.apply()?));
        for (index, change) in changes.files.iter().enumerate() {
            if let Err(error) = write(change) {
                for written in changes.files[..index].iter().rev() {
                    write(&written.reversed()).or_log("taking back a part of a run");
                }
                return Err(
                    error.context(message!("nothing was applied. Mend that, and /run resume {}", self.short_id()))
                );
            }
        }
        Ok(())
    }
}
