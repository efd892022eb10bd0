//! Merges the tasks' work, checks it, and brings it into the user's files as one change.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use context_permissions::FileUse;
use tokio_util::sync::CancellationToken;

use super::team_run::{Interrupted, MemberAssignment, TeamRun};
use super::{prompts, roster};
use crate::access::Access;
use crate::agent::Agent;
use crate::conversation::text::{count, shorten};
use crate::project::files;
use crate::project::worktrees::{Merge, WorktreeChange, Worktrees};
use crate::sandbox::steers_programs;
use crate::store::runs::MemberJob;
use crate::tools::ConsentRequest;

/// How often to merge again because the user has saved one of the same files meanwhile.
const MOST_ROUNDS: usize = 3;

fn has_markers(file: &Path) -> bool {
    files::read(file).is_ok_and(|bytes| {
        bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> "))
    })
}

impl TeamRun {
    fn repository(&self) -> Result<&Worktrees> {
        self.worktrees.as_ref().context("this run has no repository")
    }

    fn place_of(&self, job: &MemberJob) -> Result<std::path::PathBuf> {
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
        let job = self.job(&format!("conflict {commit}"), "conflict", async { Ok(Some(commit.clone())) }).await?;
        let place = self.place_of(&job)?;
        let names = conflicts.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>().join(", ");
        let unresolved = || conflicts.iter().any(|file| has_markers(&place.join(file)));
        // A file that one side deleted, or a binary one, has no markers. git has kept one side of it, and the other is in the history.
        let unmarked =
            job.failure.is_none() && !unresolved() && !self.engine.host.store.has_conversation(&job.conversation)?;
        let advice = format!(
            "Mend that in {}, and then /run resume {}. Your own files are untouched",
            place.display(),
            self.run.short_id()
        );
        if unmarked {
            self.ledger(|ledger| {
                ledger.save_job(&MemberJob { failure: Some("left to the user".into()), ..job.clone() })
            })?;
            bail!("there is a conflict in {names}, which one side deleted or which is not text. {advice}");
        }
        if job.failure.is_none() {
            let orchestrator = self.orchestrator()?;
            let mut member = self
                .start_member(
                    MemberAssignment { agent: &orchestrator, profile: None, label: "conflict", only_reads: false },
                    &job,
                    cancel,
                )
                .await?;
            let is_new = member.worker.messages().is_empty();
            let said = match member.work(prompts::conflict(&self.run, &conflicts, with_user), cancel).await {
                Err(error) if error.is::<Interrupted>() => return Err(error),
                said => said.map_or_else(|error| format!("{error:#}"), |outcome| outcome.answer),
            };
            if is_new {
                self.ledger(|ledger| {
                    ledger.note("merge.conflict", None, Some(&orchestrator), &format!("In {names}: {said}"))
                })?;
            }
            member.note_failure(unresolved().then_some(said))?;
        }
        ensure!(!unresolved(), "there is a conflict in {names} that the orchestrator did not resolve. {advice}");
        self.collect(&job).await?.context("the conflict has no worktree")
    }

    /// The commit as it passes the team's test command. The orchestrator gets one try at mending it.
    pub(super) async fn checked(&self, commit: Option<String>, cancel: &CancellationToken) -> Result<Option<String>> {
        let Some(command) = roster::team(&self.engine, &self.run.team)?.test_command else { return Ok(commit) };
        let orchestrator = self.orchestrator()?;
        let key = format!("check {}", commit.as_deref().unwrap_or_default());
        let job = self.job(&key, "check", async { Ok(commit.clone()) }).await?;
        let mut member = self
            .start_member(
                MemberAssignment { agent: &orchestrator, profile: None, label: "check", only_reads: false },
                &job,
                cancel,
            )
            .await?;
        // What the command itself leaves behind is nobody's work.
        let mut mended = self.collect(&job).await?;
        let mut result = member.check(&command, cancel).await;
        if !result.has_passed && job.failure.is_none() && !cancel.is_cancelled() {
            self.tell(format!("`{command}` fails, so the orchestrator is mending it"));
            member.work(prompts::failed_check(&self.run, &command, &result.output), cancel).await?;
            mended = self.collect(&job).await?;
            result = member.check(&command, cancel).await;
        }
        ensure!(!cancel.is_cancelled(), Interrupted);
        self.ledger(|ledger| {
            ledger.note(
                if result.has_passed { "check.passed" } else { "check.failed" },
                None,
                None,
                &format!("{command}\n{}", result.output),
            )
        })?;
        if !result.has_passed {
            member.note_failure(Some("the check still fails".into()))?;
            let id = self.run.short_id();
            let said = shorten(&result.output, 2000);
            let Ok(place) = self.place_of(&job) else {
                bail!("`{command}` fails:\n{said}\nThe work is in your files, and /undo takes it back")
            };
            bail!(
                "`{command}` fails:\n{said}\nYour files are untouched. Mend it in {} and /run resume {id}, or take it as it is with /run apply {id}",
                place.display()
            );
        }
        Ok(mended)
    }

    /// Gives what was done, in words.
    pub(super) async fn integrate(
        &self,
        lead: &mut Agent,
        with_check: bool,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let (run, tasks) = self.ledger(|ledger| Ok((ledger.run()?, ledger.tasks()?)))?;
        let Some((worktrees, mut base)) = self.worktrees.as_ref().zip(run.base) else {
            if with_check {
                self.checked(None, cancel).await?;
            }
            return Ok("The work is in your files. /undo takes it back.".into());
        };
        let results = run.merged.into_iter().chain(tasks.into_iter().filter_map(|task| task.result)).collect();
        let mut merged = self.merge_all(results, cancel).await?.unwrap_or(base.clone());
        for _ in 0..MOST_ROUNDS {
            base = worktrees.present(Some(&base)).await?;
            self.ledger(|ledger| ledger.change_run(|run| run.base = Some(base.clone())))?;
            merged = self.merge(&merged, &base, true, cancel).await?;
            if with_check && !worktrees.changes(&base, &merged).await?.is_empty() {
                merged = self.checked(Some(merged.clone()), cancel).await?.unwrap_or(merged);
            }
            let changes = worktrees.changes(&base, &merged).await?;
            // From here a resume starts with this, and so merges cleanly with however much of it was written.
            self.ledger(|ledger| ledger.change_run(|run| run.merged = Some(merged.clone())))?;
            self.permit(&changes, cancel).await?;
            lead.begin_changes().await;
            if changes.iter().all(WorktreeChange::is_current) {
                for folder in changes.iter().filter_map(|change| change.path.parent()).collect::<BTreeSet<_>>() {
                    files::remove_drafts(folder);
                }
                for change in &changes {
                    self.apply(change)?;
                }
                // The user's files now descend from the team's work, so undoing that is their change, and is respected.
                self.ledger(|ledger| ledger.change_run(|run| run.base = Some(merged.clone())))?;
                let names: Vec<_> = changes.iter().map(|change| self.engine.project.display(&change.path)).collect();
                return Ok(if names.is_empty() {
                    "No files were changed.".into()
                } else {
                    format!(
                        "Changed {}: {}. /undo takes that back.",
                        count(names.len(), "file"),
                        shorten(&names.join(", "), 600)
                    )
                });
            }
        }
        let changes = worktrees.changes(&base, &merged).await?;
        let names: Vec<_> = changes
            .iter()
            .filter(|change| !change.is_current())
            .map(|change| self.engine.project.display(&change.path))
            .collect();
        bail!(
            "the team would overwrite {}, which is ignored by git or keeps changing. Move it aside, and /run resume {}",
            names.join(", "),
            self.run.short_id()
        )
    }

    /// In pairs, so that many results take few rounds.
    async fn merge_all(&self, mut commits: Vec<String>, cancel: &CancellationToken) -> Result<Option<String>> {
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

    /// Each write was judged in its worktree. Rules that name the user's own paths, and settings that run code, are judged here too.
    async fn permit(&self, changes: &[WorktreeChange], cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.parent_workspace;
        let project = &self.engine.project;
        workspace.survey().await?;
        let hides = workspace.permissions.hider();
        for WorktreeChange { path, .. } in changes {
            let shown = project.display(path);
            let access = Access::Write(path.clone().into());
            let is_restricted = workspace.permissions.policy().restriction(FileUse::Write, path).is_some();
            if is_restricted
                || hides(path)
                || !path.starts_with(project.top())
                || steers_programs(path.strip_prefix(project.top()).unwrap_or(path))
            {
                let mut request = ConsentRequest::for_file("Write", &shown, &access);
                let permitted = cancel.run_until_cancelled(request.permit(workspace)).await.ok_or(Interrupted)?;
                permitted
                    .with_context(|| format!("the team's change to {shown} was refused, so nothing was applied"))?;
            }
        }
        Ok(())
    }

    fn apply(&self, change: &WorktreeChange) -> Result<()> {
        self.parent_workspace.change(&change.path, || {
            let folder = change.path.parent().unwrap_or(&change.path);
            ensure!(self.engine.project.resolve(&folder.to_string_lossy()) == folder, "its folder is a link");
            Ok(change.apply()?)
        })
    }
}
