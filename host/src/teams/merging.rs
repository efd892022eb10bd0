//! Merges commits of the run's repository, and has conflicts resolved.

use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::{Context, bail, ensure, message, tr};
use tokio_util::sync::CancellationToken;

use super::prompts;
use super::results::{self, TaskResult};
use super::team_run::{Assignment, StartingPoint, TeamRun, halts_run};
use crate::project::files;
use crate::project::worktrees::Merge;
use crate::store::runs::MemberJob;

fn has_markers(file: &Path) -> bool {
    files::read(file).is_ok_and(|bytes| {
        bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> "))
    })
}

impl TeamRun {
    pub(super) fn place_of(&self, job: &MemberJob) -> Result<PathBuf> {
        Ok(self.repository()?.top_of(job.worktree.as_deref().unwrap_or_default()))
    }

    /// A conflict goes to the orchestrator, and then to the user. Both mend it in a worktree that is kept until it is mended.
    pub(super) async fn merge(
        &self,
        ours: &str,
        theirs: &str,
        with_user: bool,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let Merge { commit, conflicts } = self.repository()?.merge(ours, theirs).await?;
        if conflicts.is_empty() {
            return Ok(commit);
        }
        // Two tasks may wait for the same merge.
        let _alone = self.mending.lock().await;
        let start = StartingPoint { commit: commit.clone(), earlier: Vec::new() };
        let job = self.job(&format!("conflict {commit}"), "conflict", async { Ok(Some(start)) }).await?;
        let place = self.place_of(&job)?;
        let names = conflicts.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>().join(", ");
        let unresolved = || conflicts.iter().any(|file| has_markers(&place.join(file)));
        // A file that one side deleted, or a binary one, has no markers. git has kept one side of it, and the other is in the history.
        let unmarked =
            job.failure.is_none() && !unresolved() && !self.engine.host.store.has_conversation(&job.conversation)?;
        let advice = message!(
            "Mend that in {}, and then /run resume {}. Your own files are untouched",
            place.display(),
            self.short_id()
        );
        if unmarked {
            self.ledger(|ledger| {
                ledger.save_job(&MemberJob { failure: Some("left to the user".into()), ..job.clone() })
            })?;
            bail!("there is a conflict in {names}, which one side deleted or which is not text. {advice}");
        }
        if job.failure.is_none() {
            let orchestrator = self.orchestrator()?;
            let label = tr!("conflict");
            let assignment = Assignment::writing(&orchestrator, &label, Some(results::finish_task()));
            let mut member = self.start_member(assignment, &job, cancel).await?;
            let is_new = member.worker.messages().is_empty();
            let prompt = prompts::conflict(&self.run()?, &conflicts, with_user);
            let said = match member.work::<TaskResult>(prompt.into(), cancel).await {
                Err(error) if halts_run(&error) => return Err(error),
                said => said.map_or_else(|error| message!("{error:#}"), |result| result.summary.into()),
            };
            if is_new {
                self.note("merge.conflict", Some(&orchestrator), &tr!("In {names}: {said}"))?;
            }
            member.note_failure(unresolved().then(|| said.english().into()))?;
        }
        ensure!(!unresolved(), "there is a conflict in {names} that the orchestrator did not resolve. {advice}");
        self.collect(&job, None).await?.context("the conflict has no worktree")
    }

    /// In pairs, so that many results take few rounds.
    pub(super) async fn merge_all(
        &self,
        mut commits: Vec<String>,
        cancel: &CancellationToken,
    ) -> Result<Option<String>> {
        while commits.len() > 1 {
            let pair = async |pair: &[String]| match pair {
                [ours, theirs] => self.merge(ours, theirs, false, cancel).await,
                odd => Ok(odd.concat()),
            };
            commits = futures_util::future::join_all(commits.chunks(2).map(pair).collect::<Vec<_>>())
                .await
                .into_iter()
                .collect::<Result<_>>()?;
        }
        Ok(commits.pop())
    }
}
