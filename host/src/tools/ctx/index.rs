use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use context_language::{Context, Message, counted, ensure, message};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::access::Access;
use crate::config::text_file::TextFile;
use crate::conversation::text::size;
use crate::knowledge::Library;
use crate::project::{files, walk};
use crate::store::outputs::StoredOutput;
use crate::sys::{self, FileStatus};
use crate::tools::{Action, Builtin, ToolOutput, Workspace};
use crate::window::Reducer;

const MOST_FILES: usize = 2000;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "ctx_index",
    description: "Index a file, a folder or some text for ctx_search, without reading it.",
    schema: r#"{"type":"object","properties":{"path":{"type":"string"},"content":{"type":"string"},"source":{"type":"string","description":"a label for content"}}}"#,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    path: Option<String>,
    content: Option<String>,
    source: Option<String>,
}

fn prepare(Arguments { path, content, source }: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    match (path.filter(|path| !path.is_empty()), content) {
        (Some(path), _) => {
            let target = workspace.locate(&path)?;
            let path = target.path.clone();
            Ok(Action::blocking(workspace.project.display(&path), Access::Read(target), move |cancel| {
                add_path(&path, &workspace.reducer, &workspace.library, cancel)
                    .map(|report| ToolOutput::plain(report.to_string()))
            }))
        }
        (None, Some(content)) => {
            let label = source.unwrap_or_else(|| format!("text {}", &crate::config::digest(content.as_bytes())[..6]));
            Ok(Action::blocking(label.clone(), Access::Internal, move |_| {
                let source = workspace.reducer.index(
                    StoredOutput { kind: StoredOutput::TEXT.into(), label, ..StoredOutput::default() },
                    content,
                )?;
                Ok(ToolOutput::plain(format!("Indexed as {}.", source.handle())))
            }))
        }
        (None, None) => anyhow::bail!("Give path or content."),
    }
}

fn stamp(path: &Path) -> Option<String> {
    let found = sys::metadata(path).ok()?;
    let (seconds, nanoseconds) = found.changed_time();
    Some(format!("{} {seconds}.{nanoseconds}", found.len()))
}

fn add_file(path: &Path, reducer: &Reducer, library: &Library) -> Result<StoredOutput> {
    let label = library.project.display(path);
    let stamp = stamp(path).unwrap_or_default();
    let bytes = files::read(path).with_context(|| message!("cannot read {label}"))?;
    let file = TextFile::decode(&bytes);
    ensure!(!file.is_binary(), "{label} is not text");
    reducer.index(
        StoredOutput { kind: StoredOutput::FILE.into(), label, stamp, ..StoredOutput::default() },
        file.text.into_owned(),
    )
}

/// What is indexed can be searched from any conversation unasked, so secrets never are.
pub fn add_path(root: &Path, reducer: &Reducer, library: &Library, cancel: &CancellationToken) -> Result<Message> {
    let hides = library.permissions.hider();
    ensure!(!hides(root), "a file that may hold secrets, or that a rule restricts, is not indexed");
    if !root.is_dir() {
        return add_file(root, reducer, library)
            .map(|source| message!("Indexed {} as {}.", counted(source.lines as usize, "line"), source.handle()));
    }
    let paths = walk::list(root, cancel, |path| !hides(path) && !path.is_symlink());
    let bytes: u64 = paths.iter().filter_map(|path| path.metadata().ok()).map(|found| found.len()).sum();
    ensure!(
        paths.len() <= MOST_FILES && bytes <= files::MAX_BYTES,
        "it has {} and {}, and the limit is {MOST_FILES} and {}. Name a subfolder",
        counted(paths.len(), "file"),
        size(bytes),
        size(files::MAX_BYTES)
    );
    let added = paths
        .iter()
        .take_while(|_| !cancel.is_cancelled())
        .filter(|path| add_file(path, reducer, library).is_ok())
        .count();
    Ok(message!("Indexed {added} of {}. Only text is indexed.", counted(paths.len(), "file")))
}

/// Indexes changed files again, and drops those that are gone or are now hidden.
pub fn refreshed(sources: Vec<StoredOutput>, reducer: &Reducer, library: &Library) -> Result<Vec<StoredOutput>> {
    let hides = library.permissions.hider();
    let current = |source: StoredOutput| match Some(&source)
        .filter(|source| source.kind == StoredOutput::FILE)
        .map(|file| library.project.resolve(&file.label))
    {
        // A command could have put a link to anywhere in its place.
        Some(path) if hides(&path) || library.project.display(&path) != source.label => None,
        Some(path) if stamp(&path)? != source.stamp => add_file(&path, reducer, library).ok(),
        _ => Some(source),
    };
    Ok(sources.into_iter().filter_map(current).collect())
}
