use std::fmt::Write;
use std::io::ErrorKind::NotFound;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Action, Builtin, Output, PAGE_BYTES, Workspace};
use crate::conversation::Detail;
use crate::conversation::text::count;
use crate::project::text_file::TextFile;
use crate::project::{files, image};
use crate::sandbox::Access;

const DEFAULT_LINES: usize = 2000;
const MAX_LINE_BYTES: usize = 10_000;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "Read",
    description: "Read a text file, with line numbers, or view an image.",
    schema: r#"{"type":"object","properties":{
        "file_path":{"type":"string","description":"relative to the project root, such as src/app.py"},
        "offset":{"type":"integer","description":"first line, from 1"},
        "limit":{"type":"integer","description":"lines; default 2000"}
    },"required":["file_path"]}"#,
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(alias = "path")]
    file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let path = workspace.project.resolve(&arguments.file_path);
    let path =
        workspace.shell.in_scratch(&path).map_or(path, |real| workspace.project.resolve(&real.to_string_lossy()));
    let (subject, access) = (workspace.project.display(&path), Access::Read(path.clone()));
    // A guessed path outside the project needs correcting, not a question to the user.
    if !path.starts_with(workspace.project.root()) && path.try_exists().is_ok_and(|exists| !exists) {
        return Ok(Action::blocking(
            subject,
            Access::Internal,
            move |_| Err(workspace.explain(&path, NotFound.into())),
        ));
    }
    Ok(Action::blocking(subject, access, move |_| read(&path, &arguments, &workspace)))
}

fn read(path: &Path, arguments: &Arguments, workspace: &Workspace) -> Result<Output> {
    let shown = workspace.project.display(path);
    let bytes = files::read(path).map_err(|error| workspace.explain(path, error))?;
    if let Some(format) = image::format_of(&bytes) {
        let (picture, size) = image::prepare(&bytes, format).with_context(|| format!("Cannot show {shown}"))?;
        return Ok(Output { images: vec![picture], ..Output::new(format!("{shown}: {size}"), Detail::Summary(size)) });
    }
    let file = TextFile::decode(&bytes);
    ensure!(!file.is_binary(), "{shown} is binary ({} bytes). Inspect it with a program, through Bash.", bytes.len());
    let limit = arguments.limit.filter(|&limit| limit > 0).unwrap_or(DEFAULT_LINES);
    page(&file.text, arguments.offset.unwrap_or(1).max(1), limit).inspect(|_| workspace.note_seen(path, &bytes))
}

fn page(text: &str, first: usize, limit: usize) -> Result<Output> {
    if text.is_empty() {
        return Ok(Output::new("[the file is empty]".into(), Detail::Summary("empty".into())));
    }
    let total = memchr::memchr_iter(b'\n', text.as_bytes()).count() + usize::from(!text.ends_with('\n'));
    ensure!(first <= total, "The file has only {}, so offset {first} is past its end.", count(total, "line"));
    let (mut page, mut last) = (String::new(), first);
    let start = first.checked_sub(2).and_then(|earlier| memchr::memchr_iter(b'\n', text.as_bytes()).nth(earlier));
    for (number, line) in (first..).zip(text[start.map_or(0, |end| end + 1)..].lines()).take(limit) {
        let (kept, rest) = line.split_at(line.floor_char_boundary(MAX_LINE_BYTES));
        if page.len() + kept.len() > PAGE_BYTES {
            break;
        }
        write!(page, "{number}\t{kept}")?;
        if !rest.is_empty() {
            write!(page, "[{} more bytes on this line. Grep shows any part of it]", rest.len())?;
        }
        page.push('\n');
        last = number;
    }
    if last < total {
        write!(page, "[lines {first}-{last} of {total}. Continue with offset {}]", last + 1)?;
    }
    let summary =
        if last - first + 1 == total { count(total, "line") } else { format!("lines {first}-{last} of {total}") };
    Ok(Output::new(page, Detail::Summary(summary)))
}
