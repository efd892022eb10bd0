//! `apply_patch`: changes to several files, made wholly or not at all.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;

use super::known_files::Knowledge;
use super::write::{adds_our_marker, in_form_of, note_on_syntax, unmasked};
use super::{Action, ActionPart, Builtin, ToolOutput, Workspace};
use crate::access::Access;
use crate::config::text_file::TextFile;
use crate::conversation::{Detail, ToolCall, ToolDefinition};
use crate::log::OrLog;
use crate::project::patch::{self, Chunk, LineRole, Operation};
use crate::project::{Target, diff};

const MOST_FILES: usize = 200;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: ToolDefinition::PATCH,
    description: ToolDefinition::PATCH_DESCRIPTION,
    schema: ToolDefinition::PATCH_SCHEMA,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Arguments {
    Whole {
        #[serde(alias = "patch", alias = "patchText")]
        input: String,
    },
    /// The form of OpenAI's built-in tool.
    OneFile {
        #[serde(rename = "type")]
        kind: FileOperation,
        path: String,
        #[serde(default)]
        diff: String,
    },
}

#[derive(Deserialize)]
pub enum FileOperation {
    #[serde(rename = "create_file")]
    Add,
    #[serde(rename = "update_file")]
    Update,
    #[serde(rename = "delete_file")]
    Delete,
}

/// An operation, with its paths resolved.
struct Step {
    operation: Operation,
    target: Target,
    destination: Option<Target>,
}

/// What the patch does to one path. `None` stands for no file.
struct FileChange {
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    /// The file that it takes the place of, and whose mode it keeps.
    moved_from: Option<PathBuf>,
    /// Whether the model will have missed nothing in the new content.
    is_known: bool,
}

type Plan = IndexMap<PathBuf, FileChange>;

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let text = match arguments {
        Arguments::Whole { input } => input,
        Arguments::OneFile { kind, path, diff } => {
            let verb = match kind {
                FileOperation::Add => "Add",
                FileOperation::Update => "Update",
                FileOperation::Delete => "Delete",
            };
            format!("*** Begin Patch\n*** {verb} File: {path}\n{}\n*** End Patch", diff.trim_end_matches('\n'))
        }
    };
    let operations = patch::parse(&text).context("Nothing was changed")?;
    ensure!(operations.len() <= MOST_FILES, "A patch may name at most {MOST_FILES} files.");
    let steps: Arc<[Step]> =
        operations.into_iter().map(|operation| locate(operation, &workspace)).collect::<Result<_>>()?;
    let mut parts = Vec::new();
    for step in steps.iter() {
        for target in [Some(&step.target), step.destination.as_ref()].into_iter().flatten() {
            parts.push(part(step, target, &steps, &workspace));
        }
    }
    let subject = parts.iter().map(|part| part.subject.as_str()).collect::<Vec<_>>().join(", ");
    let total = parts.len();
    for (number, part) in (1..).zip(&mut parts).filter(|_| total > 1) {
        part.subject += &format!(" · {number} of {total} in one patch");
    }
    let action =
        Action::blocking(subject, Access::InParts, move |_| carry_out(plan(steps.iter(), &workspace)?, &workspace));
    Ok(Action { parts, ..action })
}

fn locate(operation: Operation, workspace: &Workspace) -> Result<Step> {
    let (target, destination) = match &operation {
        Operation::Add { path, .. } => (workspace.locate_new(path)?, None),
        Operation::Delete { path } => (workspace.locate(path)?, None),
        Operation::Update { path, moved_to, .. } => {
            (workspace.locate(path)?, moved_to.as_ref().map(|path| workspace.locate_new(path)).transpose()?)
        }
    };
    Ok(Step { operation, target, destination })
}

/// To rules and hooks, each file's change is the `Edit` or the `Write` that would make it.
fn part(step: &Step, target: &Target, steps: &Arc<[Step]>, workspace: &Arc<Workspace>) -> ActionPart {
    let path = target.path.clone();
    let call = match &step.operation {
        Operation::Add { content, .. } => ToolCall::new("Write", &json!({ "file_path": path, "content": content })),
        Operation::Delete { .. } => ToolCall::new("Write", &json!({ "file_path": path, "content": "" })),
        Operation::Update { chunks, .. } => {
            let [old, new] = [LineRole::Added, LineRole::Removed].map(|absent| side(chunks, absent));
            ToolCall::new("Edit", &json!({ "file_path": path, "old_string": old, "new_string": new }))
        }
    };
    let name_of = |target: &Target| workspace.folder().display(&target.spelled);
    let subject = match (&step.operation, &step.destination) {
        (Operation::Delete { .. }, _) => format!("{} (deleted)", name_of(target)),
        (_, Some(destination)) if destination.path == path => {
            format!("{} (from {})", name_of(target), name_of(&step.target))
        }
        (_, Some(_)) => format!("{} (moved away)", name_of(target)),
        _ => workspace.folder().display(&path),
    };
    let steps = steps.clone();
    let workspace = workspace.clone();
    // Later files of the patch have not been permitted yet, so they are not read. A move's source comes before its end.
    let preview = move || {
        let own = steps
            .iter()
            .filter(|step| step.target.path == path || step.destination.as_ref().is_some_and(|end| end.path == path));
        Ok(plan(own, &workspace)?.get(&path).map(FileChange::diff).unwrap_or_default())
    };
    ActionPart { call, subject, access: Access::Write(target.clone()), preview: Some(Box::new(preview)) }
}

/// The chunks' lines, but for those in one role.
fn side(chunks: &[Chunk], absent: LineRole) -> String {
    let lines = chunks.iter().flat_map(|chunk| &chunk.lines).filter(|(role, _)| *role != absent);
    lines.map(|(_, line)| line.as_str()).collect::<Vec<_>>().join("\n")
}

/// Works out every file's new content, and writes nothing.
fn plan<'a>(steps: impl IntoIterator<Item = &'a Step>, workspace: &Workspace) -> Result<Plan> {
    let mut plan = Plan::new();
    for step in steps {
        let shown = workspace.folder().display(&step.target.spelled);
        add_step(step, &mut plan, workspace).with_context(|| format!("Nothing was changed, because of {shown}"))?;
    }
    Ok(plan)
}

fn add_step(step: &Step, plan: &mut Plan, workspace: &Workspace) -> Result<()> {
    let path = &step.target.path;
    let removes = step.destination.is_some() || matches!(step.operation, Operation::Delete { .. });
    ensure!(!(removes && step.target.spelled.is_symlink()), "it is a link. Move or remove it with Bash");
    let change = change_at(path, plan, workspace)?;
    match &step.operation {
        Operation::Add { content, .. } => {
            let old = change.replaceable_text()?;
            let bytes = change.after.clone().unwrap_or_default();
            change.after = Some(in_form_of(&TextFile::decode(&bytes), &unmasked(content, &old, workspace)?)?);
            change.is_known = true;
        }
        Operation::Delete { .. } => drop(change.after.take().context("it does not exist")?),
        Operation::Update { chunks, .. } => {
            let Some(bytes) = &change.after else {
                return Err(workspace.explain(path, std::io::ErrorKind::NotFound.into()));
            };
            change.after = Some(patched(bytes, chunks, workspace)?);
        }
    }
    if let Some(destination) = step.destination.as_ref().filter(|destination| destination.path != *path) {
        let content = change.after.take();
        let is_known = change.is_known;
        let moved = change_at(&destination.path, plan, workspace)?;
        moved.replaceable_text().context("the file that it would move onto")?;
        *moved = FileChange { before: moved.before.take(), after: content, moved_from: Some(path.clone()), is_known };
    }
    Ok(())
}

fn change_at<'a>(path: &Path, plan: &'a mut Plan, workspace: &Workspace) -> Result<&'a mut FileChange> {
    if !plan.contains_key(path) {
        let before = workspace.read_if_present(path)?;
        let is_known =
            before.as_ref().is_none_or(|bytes| workspace.known_files.knowledge_of(path, bytes) == Knowledge::Current);
        plan.insert(path.into(), FileChange { after: before.clone(), before, moved_from: None, is_known });
    }
    Ok(&mut plan[path])
}

fn patched(bytes: &[u8], chunks: &[Chunk], workspace: &Workspace) -> Result<Vec<u8>> {
    if chunks.is_empty() {
        return Ok(bytes.into());
    }
    let file = TextFile::decode(bytes);
    ensure!(!file.is_binary(), "it is binary");
    file.ensure_lossless()?;
    let restored = |line: &String| unmasked(line, &file.text, workspace).map(String::from);
    let mut real_chunks = Vec::new();
    for Chunk { anchors, lines, is_at_end } in chunks {
        let anchors = anchors.iter().map(restored).collect::<Result<_>>()?;
        let lines = lines.iter().map(|(role, line)| Ok((*role, restored(line)?))).collect::<Result<_>>()?;
        real_chunks.push(Chunk { anchors, lines, is_at_end: *is_at_end });
    }
    file.encode(&patch::apply(&file.text, &real_chunks)?)
}

impl FileChange {
    /// The text that new content would take the place of. The model must know it.
    fn replaceable_text(&self) -> Result<String> {
        match &self.after {
            Some(bytes) if !bytes.is_empty() && !self.is_known => {
                bail!("it exists, and you have not read it as it is now")
            }
            bytes => Ok(TextFile::decode(bytes.as_deref().unwrap_or_default()).text.into()),
        }
    }

    fn diff(&self) -> String {
        let [before, after] =
            [&self.before, &self.after].map(|bytes| TextFile::decode(bytes.as_deref().unwrap_or_default()));
        if before.is_binary() || after.is_binary() { String::new() } else { diff(&before.text, &after.text) }
    }
}

/// Files are written before any is removed, and if one step fails, those before it are taken back.
fn carry_out(mut plan: Plan, workspace: &Workspace) -> Result<ToolOutput> {
    plan.retain(|_, change| change.before != change.after);
    let mut lines = vec!["Success. Updated the following files:".to_owned()];
    let mut diffs = String::new();
    for (path, change) in &plan {
        let letter = match (&change.before, &change.after) {
            (None, _) => 'A',
            (_, None) => 'D',
            _ => 'M',
        };
        let note = change
            .after
            .as_ref()
            .filter(|_| change.moved_from.is_none())
            .and_then(|bytes| note_on_syntax(path, bytes, workspace));
        let shown = workspace.folder().display(path);
        let hunks = change.diff();
        ensure!(
            change.moved_from.is_some() || !adds_our_marker(&hunks),
            "{shown} would get a marker for lines that were left out. Nothing was changed."
        );
        // A hunk's header may end in any words, and with several files those name its file.
        diffs += &if plan.len() > 1 { hunks.replacen(" @@\n", &format!(" @@ {shown}\n"), 1) } else { hunks };
        lines.push(format!("{letter} {shown}{}", note.unwrap_or_default()));
    }
    ensure!(!plan.is_empty(), "The patch changes nothing.");
    plan.sort_by_key(|_, change| change.after.is_none());
    for (done, (path, change)) in plan.iter().enumerate() {
        if let Err(error) = put(path, change.after.as_deref(), change.moved_from.as_deref(), workspace) {
            for (path, change) in plan.iter().take(done).rev() {
                put(path, change.before.as_deref(), None, workspace).or_log("taking back a part of a patch");
            }
            return Err(error.context("The patch was taken back"));
        }
    }
    for (path, change) in plan.iter().filter(|(_, change)| change.is_known) {
        workspace.known_files.note_seen(path, change.after.as_deref().unwrap_or_default());
    }
    Ok(ToolOutput::new(lines.join("\n"), Detail::Diff(diffs)))
}

fn put(path: &Path, content: Option<&[u8]>, mode_of: Option<&Path>, workspace: &Workspace) -> Result<()> {
    let Some(bytes) = content else {
        return workspace.change(path, || {
            workspace.ensure_same_place(path)?;
            Ok(std::fs::remove_file(path)?)
        });
    };
    workspace.write(path, bytes)?;
    if let Some(original) = mode_of.and_then(|source| source.metadata().ok()) {
        workspace.change(path, || Ok(std::fs::set_permissions(path, original.permissions())?))?;
    }
    Ok(())
}
