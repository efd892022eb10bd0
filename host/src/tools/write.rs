use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;

use super::known_files::Knowledge;
use super::{Action, Builtin, ToolOutput, Workspace};
use crate::access::Access;
use crate::config::text_file::{TextFile, line_ending, with_line_ending};
use crate::conversation::Detail;
use crate::conversation::text::{count, shorten};
use crate::project::syntax::{self, SyntaxError};
use crate::project::{Target, diff, files};

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "Write",
    description: "Create a file and its folders, or replace one that you have read. Prefer Edit for changes.",
    schema: r#"{"type":"object","properties":{
        "file_path":{"type":"string"},
        "content":{"type":"string"}
    },"required":["file_path","content"]}"#,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    file_path: String,
    content: String,
}

/// A file's new content, not yet written.
pub struct PlannedWrite {
    pub bytes: Vec<u8>,
    pub report: String,
    pub diff: String,
    /// Whether the model will have missed nothing in the new content.
    pub is_known: bool,
}

/// Plans a change for the question and again for the writing, as the file may be saved in between.
pub fn changing(
    target: Target,
    workspace: Arc<Workspace>,
    plan: impl Fn(&Path, &Workspace) -> Result<PlannedWrite> + Send + Sync + 'static,
) -> Action {
    let path = target.path.clone();
    let subject = workspace.folder().display(&path);
    let access = Access::Write(target);
    let planned_path = path.clone();
    let planning = workspace.clone();
    let plan = Arc::new(move || plan(&planned_path, &planning));
    let preview = plan.clone();
    let action = Action::blocking(subject, access, move |_| {
        let change = plan()?;
        ensure!(
            !adds_our_marker(&change.diff),
            "That text has a marker for lines that were left out, so nothing was written. Read them first."
        );
        let syntax_note = note_on_syntax(&path, &change.bytes, &workspace);
        workspace.write(&path, &change.bytes)?;
        if change.is_known {
            workspace.known_files.note_seen(&path, &change.bytes);
        }
        Ok(ToolOutput::new(change.report + &syntax_note.unwrap_or_default(), Detail::Diff(change.diff)))
    });
    Action { preview: Some(Box::new(move || Ok(preview()?.diff))), ..action }
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let target = workspace.locate_new(&arguments.file_path)?;
    Ok(changing(target, workspace, move |path, workspace| plan(path, &arguments.content, workspace)))
}

/// What the model wrote for a file whose text is now `original`, with the real values in place of their masks.
pub fn unmasked<'a>(written: &'a str, original: &str, workspace: &Workspace) -> Result<Cow<'a, str>> {
    workspace.permissions.masker().restore(written, original).map_err(|error| {
        anyhow!("{error}, so it cannot be written there. Have the code read the value from where it is, or ask the user to copy it")
    })
}

fn plan(path: &Path, content: &str, workspace: &Workspace) -> Result<PlannedWrite> {
    let shown = workspace.folder().display(path);
    let lines = count(content.lines().count(), "line");
    let Some(before) = workspace.read_if_present(path)? else {
        unmasked(content, "", workspace)?;
        let report = format!("Created {shown} ({lines}).");
        return Ok(PlannedWrite { bytes: content.into(), report, diff: diff("", content), is_known: true });
    };
    let file = TextFile::decode(&before);
    ensure!(!file.is_binary(), "{shown} is binary, and was not changed. To replace it, remove it first.");
    match workspace.known_files.knowledge_of(path, &before) {
        Knowledge::Unread if !file.text.is_empty() => bail!("{shown} exists and you have not read it. Read it first."),
        Knowledge::Stale => bail!("{shown} has changed since you read it, so nothing was written. Read it again."),
        _ => {}
    }
    let content = unmasked(content, &file.text, workspace)?;
    let bytes = in_form_of(&file, &content).with_context(|| format!("{shown} was not changed"))?;
    let diff = diff(&file.text, &TextFile::decode(&bytes).text);
    Ok(PlannedWrite { bytes, report: format!("Replaced {shown} ({lines})."), diff, is_known: true })
}

/// New content in a file's encoding. The model is never shown line endings, so LF from it is no wish to change them.
pub fn in_form_of(file: &TextFile, content: &str) -> Result<Vec<u8>> {
    match line_ending(&file.text) {
        Some("\r\n") => file.encode(&with_line_ending(content, "\r\n")),
        _ => file.encode(content),
    }
}

/// Says where new content would break the file's syntax. It is written all the same, as a further edit may complete it.
pub fn note_on_syntax(path: &Path, bytes: &[u8], workspace: &Workspace) -> Option<String> {
    let after = TextFile::decode(bytes).text;
    let before = || files::read(path).ok().map(|bytes| TextFile::decode(&bytes).text.into_owned());
    let SyntaxError { line, detail } = syntax::new_error(path, &after, before)?;
    let detail = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
    let masked = workspace.permissions.masker().mask(&after).into_owned();
    let quoted = masked.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
    Some(format!(
        "\n[The file now seems to have a syntax error, at or near line {line}{detail}: {}]",
        shorten(quoted, 120)
    ))
}

/// Written back, one of these would stand in a file for the lines that it hid.
pub fn adds_our_marker(diff: &str) -> bool {
    let is_range = |rest: &str| {
        rest.strip_suffix(']').is_some_and(|range| range.split('-').all(|number| number.parse::<u32>().is_ok()))
    };
    diff.lines().any(|line| line.strip_prefix("+[lines ").is_some_and(is_range))
}
