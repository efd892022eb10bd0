use std::fmt::Write;
use std::io::ErrorKind::NotFound;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use context_language::{counted, tr};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::stored::Handle;
use super::{Action, Builtin, ToolOutput, Workspace, pdf, read_modes, read_notebook};
use crate::access::Access;
use crate::config::text_file::TextFile;
use crate::conversation::Detail;
use crate::conversation::text::{count, count_lines, size};
use crate::project::notebook::{self, Notebook};
use crate::project::{files, image, repository_map};
use crate::window::profile::ReadMode;
use crate::window::{BYTES_PER_TOKEN, OutputOrigin};

const DEFAULT_LINES: usize = 2000;
/// For the map of a folder, unless `limit` says otherwise.
const MAP_TOKENS: usize = 2000;
/// How many lines stand in for a range that starts past the end.
const LAST_LINES: usize = 10;
const MAX_LINE_BYTES: usize = 10_000;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "Read",
    description: "Read a text file with line numbers, an image, a PDF or a notebook.",
    schema: r#"{"type":"object","properties":{
        "file_path":{"type":"string"},
        "offset":{"type":"integer","description":"first line"},
        "limit":{"type":"integer"},
        "pages":{"type":"string","description":"of a PDF, such as 3-5"},
        "mode":{"enum":["full","map","signatures","diff"],"description":"map outlines a file or folder; diff is since your last read"}
    },"required":["file_path"]}"#,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
    pages: Option<String>,
    mode: Option<String>,
}

/// Which lines to give, and how many bytes of them.
#[derive(Clone, Copy)]
pub struct LineSpan {
    pub first: usize,
    pub lines: usize,
    pub bytes: usize,
}

impl LineSpan {
    /// A model cannot know a file's length before it reads, so a start past the end gets the last few lines.
    pub fn within(self, total: usize) -> LineSpan {
        if self.first <= total {
            return self;
        }
        LineSpan { first: total.saturating_sub(self.lines.min(LAST_LINES)) + 1, ..self }
    }
}

impl Arguments {
    /// A range is always given as it is. lean-ctx writes one as `lines:10-20`.
    fn choice(&self, workspace: &Workspace) -> Result<(ReadMode, LineSpan)> {
        let settings = workspace.reducer.profile.get().read.clone();
        let named = self.mode.as_deref().filter(|mode| !mode.is_empty());
        let range = named
            .and_then(|mode| mode.strip_prefix("lines:"))
            .map(|range| range.split_once('-').unwrap_or((range, range)));
        let range = range.and_then(|(first, last)| first.parse::<usize>().ok().zip(last.parse::<usize>().ok()));
        let (offset, limit) = range.map_or((self.offset, self.limit), |(first, last)| {
            (Some(first), last.saturating_add(1).checked_sub(first))
        });
        let mode = match named.filter(|_| range.is_none()) {
            Some(name) => serde_json::from_value(name.into()).context("Bad mode")?,
            None if offset.or(limit).is_some() => ReadMode::Full,
            None => settings.default_mode,
        };
        let bytes = settings.max_tokens_per_file.map_or(workspace.reducer.page_bytes(), |tokens| {
            workspace.reducer.within_window(tokens.get() as usize * BYTES_PER_TOKEN)
        });
        Ok((
            mode,
            LineSpan {
                first: offset.unwrap_or(1).max(1),
                lines: limit.filter(|&limit| limit > 0).unwrap_or(DEFAULT_LINES),
                bytes,
            },
        ))
    }
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let (mode, span) = arguments.choice(&workspace)?;
    if let Some(handle) = Handle::parse(&arguments.file_path) {
        return Ok(Action::blocking(arguments.file_path, Access::Internal, move |_| handle.read(span, &workspace)));
    }
    let target = workspace.locate(&arguments.file_path)?;
    let path = target.path.clone();
    let subject = workspace.folder().display(&path);
    let access = Access::Read(target);
    // A guessed path outside the project needs correcting, not a question to the user.
    if !path.starts_with(workspace.project.top()) && path.try_exists().is_ok_and(|exists| !exists) {
        return Ok(Action::blocking(
            subject,
            Access::Internal,
            move |_| Err(workspace.explain(&path, NotFound.into())),
        ));
    }
    Ok(Action::blocking(subject, access, move |cancel| {
        if path.is_dir() && matches!(mode, ReadMode::Map | ReadMode::Signatures) {
            let bytes = arguments.limit.unwrap_or(MAP_TOKENS).saturating_mul(BYTES_PER_TOKEN).min(span.bytes);
            return Ok(ToolOutput::plain(repository_map::of(
                &path,
                &workspace.folder(),
                workspace.permissions.hider(),
                bytes,
                cancel,
            )));
        }
        let bytes = files::read(&path).map_err(|error| workspace.explain(&path, error))?;
        if pdf::is_pdf(&bytes, path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("pdf"))) {
            let pages = arguments
                .pages
                .unwrap_or_else(|| format!("{}-{}", span.first, (span.first - 1).saturating_add(span.lines)));
            return read_pdf(&path, bytes, pages, span, &workspace, cancel);
        }
        read(&path, bytes, mode, span, &workspace)
    }))
}

fn read_pdf(
    path: &Path,
    bytes: Vec<u8>,
    pages: String,
    span: LineSpan,
    workspace: &Workspace,
    cancel: &CancellationToken,
) -> Result<ToolOutput> {
    let shown = workspace.folder().display(path);
    let read = async {
        let text = pdf::text(bytes, Some(pages), span.bytes * 9 / 10, workspace).await;
        let text = text.with_context(|| format!("Cannot read {shown}"))?;
        // One page may hold more than a result can.
        let origin =
            OutputOrigin { tool: TOOL.name, label: shown.clone(), is_verbatim: true, ..OutputOrigin::default() };
        workspace.reducer.reduce_output(text, origin).await
    };
    let text = tokio::runtime::Handle::current().block_on(cancel.run_until_cancelled(read));
    let text = text.context("The read was interrupted.")??;
    let summary = Detail::Summary(tr!("{} of text", size(text.len() as u64)));
    Ok(ToolOutput::new(text, summary))
}

fn read(path: &Path, bytes: Vec<u8>, mode: ReadMode, span: LineSpan, workspace: &Workspace) -> Result<ToolOutput> {
    let shown = workspace.folder().display(path);
    if let Some(format) = image::format_of(&bytes) {
        let (picture, size) = image::prepare(&bytes, format).with_context(|| format!("Cannot show {shown}"))?;
        return Ok(ToolOutput {
            images: vec![picture],
            ..ToolOutput::new(format!("{shown}: {size}"), Detail::Summary(size))
        });
    }
    let file = TextFile::decode(&bytes);
    ensure!(!file.is_binary(), "{shown} is binary ({} bytes). Inspect it with a program, through Bash.", bytes.len());
    // A notebook that does not parse, as after a bad merge, has to be mended as text.
    if let Some(Ok(notebook)) = notebook::is_notebook(path).then(|| Notebook::parse(&file.text)) {
        workspace.known_files.note_seen(path, &bytes);
        return read_notebook::read(&notebook, span, &workspace.permissions.masker());
    }
    // A page could start in the middle of a private key, or cut a line in the middle of a token.
    let text = workspace.permissions.masker().mask(&file.text);
    if let Some(output) = read_modes::reduced(path, &bytes, &text, mode, span, workspace) {
        return Ok(output);
    }
    let total = count_lines(&text);
    let output = page(&text, 1, total, span)?;
    workspace.known_files.note_seen(path, &bytes);
    if span.first == 1 && total <= span.lines && output.text.len() > text.len() {
        workspace.known_files.remember_text(path, &text);
    }
    Ok(output)
}

/// `text` starts at line `base` of `total`.
pub fn page(text: &str, base: usize, total: usize, asked: LineSpan) -> Result<ToolOutput> {
    if total == 0 {
        return Ok(ToolOutput::new("[the file is empty]".into(), Detail::Summary(tr!("empty"))));
    }
    let LineSpan { first, lines: limit, bytes } = asked.within(total);
    let mut page = String::new();
    if first != asked.first {
        writeln!(page, "[The file has only {}. This is its end]", count(total, "line"))?;
    }
    let mut last = first;
    let start =
        first.checked_sub(base + 1).and_then(|earlier| memchr::memchr_iter(b'\n', text.as_bytes()).nth(earlier));
    for (number, line) in (first..).zip(text[start.map_or(0, |end| end + 1)..].lines()).take(limit) {
        let (kept, rest) = line.split_at(line.floor_char_boundary(MAX_LINE_BYTES));
        if page.len() + kept.len() > bytes && number > first {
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
        if last - first + 1 == total { counted(total, "line").shown() } else { tr!("lines {first}-{last} of {total}") };
    Ok(ToolOutput::new(page, Detail::Summary(summary)))
}
