//! A review by an agent that has seen nothing of the conversation, and that can change nothing.

use std::sync::Arc;

use anyhow::Result;
use context_language::{ensure, tr};
use context_permissions::ToolFilter;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::{Agent, Delegation, DelegationResult, End, Work, WorkerSpec};
use crate::conversation::{Attachment, AttachmentKind, Input, Source};
use crate::knowledge::AgentRole;
use crate::project::revisions::ChangeSet;
use crate::providers::Model;

const INSTRUCTIONS: &str = "You review a change that someone else wrote. Find what it breaks: wrong results, lost data, \
    security holes, missed cases and broken promises to callers. Read the code around it and its callers, and report only \
    what you have confirmed there. Leave out matters of taste, and faults that were there before. Give a numbered list, \
    the worst first. Start each finding with its place as `path:line` and with high, medium or low, and then say when it \
    goes wrong and how to fix it. If you find nothing, say so, and say what you checked.";

/// Without a model, the conversation's own does it.
pub fn of(changes: ChangeSet, focus: Option<String>, model: Option<Arc<Model>>) -> Delegation {
    Delegation {
        source: Source::Review,
        title: tr!("Review {}.", changes.title),
        mentions: Vec::new(),
        work: Box::new(move |lead, control| run(lead, changes, focus, model, control.cancel.clone()).boxed()),
    }
}

async fn run(
    lead: &mut Agent,
    changes: ChangeSet,
    focus: Option<String>,
    model: Option<Arc<Model>>,
    cancel: CancellationToken,
) -> Result<DelegationResult> {
    let Agent { engine, workspace, client, .. } = lead;
    let model = model.unwrap_or_else(|| client.model.get());
    model.check()?;
    let tools = ToolFilter::new(&[], &["Edit Write NotebookEdit TodoWrite".into()]);
    let spec = WorkerSpec {
        conversation: uuid::Uuid::new_v4().to_string(),
        parent: workspace.conversation.clone(),
        model,
        permissions: Arc::new(engine.permissions.for_member(engine.project.clone(), true)?),
        label: "review".into(),
        role: AgentRole { prompt: INSTRUCTIONS.into(), tools, ..AgentRole::default() },
        membership: None,
    };
    let mut reviewer = engine.worker(spec, workspace)?;
    let ChangeSet { title, from, to } = changes;
    let range = format!("{from} {}", to.as_deref().unwrap_or_default());
    let mut commands =
        vec![format!("git diff --stat=200 {range}"), format!("git diff --no-ext-diff --no-color {range}")];
    commands.extend(to.is_none().then(|| "git ls-files --others --exclude-standard :/".into()));
    let mut attachments = Vec::new();
    // They run in the reviewer's sandbox, so that rules and masks apply to the diff as they do to any file.
    for command in commands {
        let outcome = reviewer.run(Work::Check(command.clone()), cancel.clone()).await;
        if cancel.is_cancelled() {
            return Ok((End::Interrupted, String::new()));
        }
        ensure!(matches!(outcome.end, End::Done), "`{command}` failed: {}", outcome.answer);
        if !outcome.answer.is_empty() {
            attachments.push(Attachment::new(AttachmentKind::CommandOutput { command }, outcome.answer));
        }
    }
    if attachments.is_empty() {
        return Ok((End::Done, tr!("There is nothing to review in {title}.")));
    }
    let mut text = format!("Review {title}. ");
    text += &match to {
        Some(commit) => {
            format!("The files on the disk may be of another version, so read them with `git show {commit}:PATH`.")
        }
        None => "Files that git does not track yet are part of it.".into(),
    };
    text.extend(focus.map(|focus| format!("\nThe user asks you to attend to this: {focus}")));
    let outcome = reviewer.run(Work::Prompt(Input { text, attachments, ..Input::default() }), cancel).await;
    let is_whole = matches!(outcome.end, End::Done);
    Ok((outcome.end, if is_whole { outcome.answer } else { String::new() }))
}
