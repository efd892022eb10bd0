//! A run's changes as diffs, before they are applied.

use std::sync::Arc;

use anyhow::Result;
use context_language::{anyhow, counted, tr};

use super::{control, wording};
use crate::agent::Engine;
use crate::conversation::Output;
use crate::project::worktrees::WorktreeChange;
use crate::project::{count_changes, split_hunks};
use crate::store::runs::{Run, Task, TaskState};
use crate::tools::Workspace;

const PREVIEW_LINES: usize = 200;

fn diff_of(change: &WorktreeChange, engine: &Engine) -> (String, String) {
    (engine.project.display(&change.path), engine.permissions.masker().mask(&change.hunks()).into())
}

fn summary(changes: &[WorktreeChange], diffs: &[(String, String)]) -> Output {
    let row = |(change, (file, hunks)): (&WorktreeChange, &(String, String))| {
        let kind = match (&change.before, &change.after) {
            (None, _) => tr!("added"),
            (_, None) => tr!("deleted"),
            _ => tr!("changed"),
        };
        let (added, removed) = count_changes(hunks);
        vec![kind, file.clone(), if hunks.is_empty() { String::new() } else { format!("+{added} -{removed}") }]
    };
    Output::table(Vec::new(), changes.iter().zip(diffs).map(row).collect())
}

/// A table of the files, and then up to this many lines of their diffs.
fn outputs(changes: &[WorktreeChange], engine: &Engine, mut room: usize) -> Vec<Output> {
    let diffs: Vec<_> = changes.iter().map(|change| diff_of(change, engine)).collect();
    let mut outputs = vec![summary(changes, &diffs)];
    for (file, hunks) in diffs.into_iter().filter(|(_, hunks)| !hunks.is_empty()) {
        let (shown, rest) = split_hunks(&hunks, room.max(1));
        room = room.saturating_sub(shown.lines().count());
        outputs.push(Output::Diff { file, hunks: shown.into() });
        if rest.is_some() || room == 0 {
            outputs.push(Output::Text(tr!("/run diff shows all of it.")));
            break;
        }
    }
    outputs
}

pub fn preview(changes: &[WorktreeChange], engine: &Engine) -> Vec<Output> {
    outputs(changes, engine, PREVIEW_LINES)
}

/// The merged work if there is that, and otherwise each task's own, also while its agent is at work.
pub async fn show(engine: Engine, workspace: Arc<Workspace>, run: Run, only: Option<Task>) -> Result<Vec<Output>> {
    let Some(base) = &run.base else {
        return Ok(vec![Output::Text(tr!(
            "Run {} has no work that waits to be applied. /diff shows your files' changes.",
            run.short_id()
        ))]);
    };
    let worktrees = control::open_worktrees(&engine, &workspace, &run).await?.map_err(|reason| anyhow!(reason))?;
    let store = &engine.host.store;
    let tasks = store.ledger(&run.id, |ledger| ledger.tasks())?;
    let is_at_work = tasks.iter().any(|task| matches!(task.state, TaskState::InProgress | TaskState::Ready));
    let mut sections = Vec::new();
    if let Some(merged) = run.merged.as_ref().filter(|_| only.is_none() && !is_at_work) {
        sections.push((tr!("The merged work"), worktrees.changes(base, merged).await?));
    } else {
        for task in only.map_or(tasks, |task| vec![task]) {
            let Some(job) = store.ledger(&run.id, |ledger| ledger.job(&task.id))? else { continue };
            let Some((name, start)) = job.worktree.zip(job.start) else { continue };
            let title =
                tr!("{} · {} · {}", task.domain, task.agent.unwrap_or_default(), wording::task_state(task.state));
            sections.push((title, worktrees.changes(&start, &worktrees.collect(&name, &start).await?).await?));
        }
    }
    let mut shown = Vec::new();
    for (title, changes) in sections.into_iter().filter(|(_, changes)| !changes.is_empty()) {
        shown.push(Output::Text(tr!("{title}: {}", counted(changes.len(), "file"))));
        shown.extend(outputs(&changes, &engine, usize::MAX));
    }
    if shown.is_empty() {
        shown.push(Output::Text(tr!("No files have been changed yet.")));
    }
    Ok(shown)
}
