use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use context_language::{counted, message, tr};
use context_secrets::Masker;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::TypesBuilder;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{Action, Builtin, ToolOutput, Workspace, stored};
use crate::access::Access;
use crate::config::text_file::TextFile;
use crate::conversation::Detail;
use crate::conversation::lock;
use crate::conversation::text::count;
use crate::project::files;
use crate::project::walk::{self, Pattern};

const PAGE_LINES: usize = 200;
/// Every line before a page is held in memory to find where the page starts.
const MAX_LINES: usize = 20_000;
/// This much of a file shows whether it is binary.
const FIRST_READ_BYTES: u64 = 64 << 10;
/// A larger file is searched as it streams by, and must be in UTF-8 or UTF-16 for other letters than ASCII to match.
const MOST_DECODED_BYTES: u64 = 16 << 20;
const MOST_NAMED_UNREADABLE: usize = 5;
/// How much of a long line is shown on each side of its match.
const MARGIN_BYTES: usize = 200;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "Grep",
    description: "Search files with a ripgrep regex. Skips ignored files.",
    schema: r#"{"type":"object","properties":{
        "pattern":{"type":"string"},
        "path":{"type":"string"},
        "glob":{"type":"string"},
        "-i":{"type":"boolean"},
        "-C":{"type":"integer"},
        "output_mode":{"enum":["content","files_with_matches","count"]}
    },"required":["pattern"]}"#,
    unlisted: r#"{
        "type":{"type":"string"},"-A":{"type":"integer"},"-B":{"type":"integer"},"context":{"type":"integer"},
        "multiline":{"type":"boolean"},"head_limit":{"type":"integer"},"offset":{"type":"integer"}
    }"#,
    prepare,
};

/// Also takes options that models know from elsewhere, without the prompt paying for them.
#[derive(Deserialize)]
pub struct Arguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(rename = "type")]
    file_type: Option<String>,
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    #[serde(rename = "-C", alias = "context")]
    around: Option<usize>,
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    multiline: Option<bool>,
    output_mode: Option<Mode>,
    head_limit: Option<usize>,
    offset: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let place = [&arguments.path, &arguments.glob].into_iter().flatten().map(|place| format!(" in {place}"));
    let subject = arguments.pattern.clone() + &place.collect::<String>();
    if let Some(handle) = arguments.path.as_deref().and_then(stored::Handle::parse) {
        let pattern = format!("{}{}", if arguments.ignore_case == Some(true) { "(?i)" } else { "" }, arguments.pattern);
        let limit = arguments.head_limit;
        return Ok(Action::blocking(subject, Access::Internal, move |_| {
            handle.grep(&pattern, limit.unwrap_or(PAGE_LINES), &workspace)
        }));
    }
    let target = workspace.locate(arguments.path.as_deref().unwrap_or("."))?;
    let root = target.path.clone();
    Ok(Action::blocking(subject, Access::Read(target), move |cancel| search(&root, &arguments, &workspace, cancel)))
}

fn search(root: &Path, arguments: &Arguments, workspace: &Workspace, cancel: &CancellationToken) -> Result<ToolOutput> {
    root.metadata().map_err(|error| workspace.explain(root, error))?;
    let is_pdf = root.is_file() && root.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("pdf"));
    ensure!(!is_pdf, "The text of a PDF cannot be searched here. Use Read, with pages.");
    let (matcher, searcher) = arguments.engine()?;
    let glob = arguments.glob.as_deref().filter(|glob| !glob.is_empty()).map(Pattern::new).transpose()?;
    let types = arguments.file_type.as_ref().map(|name| TypesBuilder::new().add_defaults().select(name).build());
    let types = types.transpose().context("Use glob instead")?;
    let mode = arguments.output_mode.unwrap_or_default();
    let start = arguments.offset.unwrap_or(0);
    let end = start.saturating_add(arguments.head_limit.filter(|&limit| limit > 0).unwrap_or(PAGE_LINES));
    ensure!(start < MAX_LINES, "offset must be under {MAX_LINES}. Narrow the search.");

    let hides = &workspace.permissions.hider();
    let masker = &*workspace.permissions.masker();
    let found = Mutex::new(Found { room: end.min(MAX_LINES) + 1, ..Found::default() });
    let found_so_far = || lock(&found);
    let unlisted = walk::visit(root, cancel, || {
        let mut searcher = searcher.build();
        let matcher = matcher.clone();
        let mut buffer = Vec::new();
        let glob = &glob;
        let types = &types;
        move |entry: ignore::DirEntry| {
            let path = entry.path();
            let is_wanted = entry.file_type().is_some_and(|kind| kind.is_file())
                && !files::is_store(path)
                && glob.as_ref().is_none_or(|glob| glob.matches(path, &[root, workspace.folder().path()]))
                && types.as_ref().is_none_or(|types| types.matched(path, false).is_whitelist());
            if !is_wanted {
                return;
            }
            // A file that the call itself names has already been judged.
            if path != root && hides(path) {
                found_so_far().hidden += 1;
                return;
            }
            // As in ripgrep, a binary file is searched only if it is named.
            searcher.set_binary_detection(if path == root {
                BinaryDetection::convert(0)
            } else {
                BinaryDetection::quit(0)
            });
            let room = &|| if mode == Mode::Content { found_so_far().room_for(path) } else { 0 };
            let mut hits =
                Hits { matcher: &matcher, masker, cancel, room_hint: room, room: None, lines: Vec::new(), matches: 0 };
            if search_file(path, path == root, &mut searcher, &mut buffer, &mut hits).is_err() {
                found_so_far().unreadable.insert(workspace.folder().display(path));
            } else if hits.matches > 0 {
                // One line of a private key shows for what it is only beside the others.
                if hits.lines.iter().any(|line| context_secrets::may_be_part_of_key(line)) {
                    workspace.permissions.secrets().learn_shapes_in(path);
                }
                let shown = workspace.folder().display(path);
                let lines = match mode {
                    Mode::Content => hits.lines.iter().map(|line| format!("{shown}{line}")).collect(),
                    Mode::FilesWithMatches => vec![shown],
                    Mode::Count => vec![format!("{shown}:{}", hits.matches)],
                };
                found_so_far().add(path, lines, hits.matches);
            }
        }
    });
    ensure!(!cancel.is_cancelled(), "The search was interrupted.");
    found_so_far().unreadable.extend(unlisted.iter().map(|folder| workspace.folder().display(folder) + "/"));
    Ok(found_so_far().page(start, workspace.reducer.page_bytes()))
}

/// Searches a file's text as `Read` would show it, whatever its encoding.
fn search_file(
    path: &Path,
    is_named: bool,
    searcher: &mut Searcher,
    buffer: &mut Vec<u8>,
    hits: &mut Hits,
) -> io::Result<()> {
    let mut file = File::open(path)?;
    buffer.clear();
    buffer.reserve(FIRST_READ_BYTES as usize + 1);
    file.by_ref().take(FIRST_READ_BYTES).read_to_end(buffer)?;
    // Only a byte-order mark can make text of bytes that are zero.
    if !is_named && memchr::memchr(0, buffer).is_some() && encoding_rs::Encoding::for_bom(buffer).is_none() {
        return Ok(());
    }
    if buffer.len() as u64 == FIRST_READ_BYTES {
        if file.metadata()?.len() > MOST_DECODED_BYTES {
            return searcher.search_path(hits.matcher, path, hits);
        }
        file.read_to_end(buffer)?;
    }
    searcher.search_slice(hits.matcher, TextFile::decode(buffer).text.as_bytes(), hits)
}

impl Arguments {
    fn engine(&self) -> Result<(RegexMatcher, SearcherBuilder)> {
        let spans_lines = self.multiline == Some(true);
        let mut regex = RegexMatcherBuilder::new();
        regex.case_insensitive(self.ignore_case == Some(true)).multi_line(true).crlf(true);
        regex.dot_matches_new_line(spans_lines).line_terminator((!spans_lines).then_some(b'\n'));
        let matcher = regex.build(&self.pattern).map_err(|error| {
            anyhow::anyhow!(
                "Bad pattern: {error}\nEscape literal ( [ {{ with a backslash. To match \\n, set multiline."
            )
        })?;
        let context = |side: Option<usize>| side.or(self.around).unwrap_or(0).min(PAGE_LINES);
        let mut searcher = SearcherBuilder::new();
        searcher.multi_line(spans_lines);
        searcher.before_context(context(self.before)).after_context(context(self.after));
        Ok((matcher, searcher))
    }
}

/// The first lines in path order, whichever thread finds them first, and totals for the rest.
#[derive(Default)]
struct Found {
    /// One more than the page needs, which shows whether another page follows.
    room: usize,
    first: BTreeMap<OsString, Vec<String>>,
    kept: usize,
    matches: usize,
    files: usize,
    hidden: usize,
    unreadable: BTreeSet<String>,
}

impl Found {
    fn room_for(&self, path: &Path) -> usize {
        let is_beyond =
            self.kept >= self.room && self.first.last_key_value().is_some_and(|(last, _)| last < path.as_os_str());
        if is_beyond { 0 } else { self.room }
    }

    fn add(&mut self, path: &Path, lines: Vec<String>, matches: usize) {
        self.matches += matches;
        self.files += 1;
        self.kept += lines.len();
        self.first.insert(path.into(), lines);
        while let Some(last) = self.first.last_entry().filter(|last| self.kept - last.get().len() >= self.room) {
            self.kept -= last.remove().len();
        }
    }

    fn page(&self, start: usize, bytes: usize) -> ToolOutput {
        let mut text = String::new();
        let mut end = start;
        for line in self.first.values().flatten().take(self.room - 1).skip(start) {
            if text.len() + line.len() > bytes {
                break;
            }
            text.extend([line, "\n"]);
            end += 1;
        }
        let summary = message!("{} in {}", counted(self.matches, "line"), counted(self.files, "file"));
        if self.matches == 0 {
            text += "No matches. Ignored folders and binary files are searched only when path names them.\n";
        } else if end < self.kept {
            text += &format!("[{summary} match. Narrow the search, or continue with offset {end}]\n");
        }
        if !self.unreadable.is_empty() {
            let names: Vec<_> = self.unreadable.iter().take(MOST_NAMED_UNREADABLE).map(String::as_str).collect();
            let others = self.unreadable.len() - names.len();
            let others = if others > 0 { format!(" and {others} more") } else { String::new() };
            text += &format!("[not searched, as they could not be read: {}{others}]\n", names.join(", "));
        }
        if self.hidden > 0 {
            text +=
                &format!("[not searched: {} that may hold secrets or that rules restrict]", count(self.hidden, "file"));
        }
        ToolOutput::new(text, Detail::Summary(if self.matches == 0 { tr!("no matches") } else { summary.shown() }))
    }
}

/// One file's matches.
struct Hits<'a> {
    matcher: &'a RegexMatcher,
    masker: &'a Masker,
    cancel: &'a CancellationToken,
    /// Asked only once a file matches, as it takes a lock.
    room_hint: &'a dyn Fn() -> usize,
    room: Option<usize>,
    lines: Vec<String>,
    matches: usize,
}

impl Hits<'_> {
    fn keep(&mut self, number: u64, separator: char, line: &[u8]) {
        if self.lines.len() >= *self.room.get_or_insert_with(self.room_hint) {
            return;
        }
        // A long line is cut below, and half a secret would no longer be recognised.
        let line = TextFile::decode(line.trim_ascii_end()).text;
        let text = self.masker.mask(&line);
        let is_long = text.len() > 2 * MARGIN_BYTES;
        let hit =
            is_long.then(|| self.matcher.find(text.as_bytes()).ok().flatten()).flatten().map_or(0, |hit| hit.start());
        let start = text.floor_char_boundary(hit.saturating_sub(MARGIN_BYTES));
        let end = text.floor_char_boundary(start + 2 * MARGIN_BYTES);
        let [before, after] = [start > 0, end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
        self.lines.push(format!("{separator}{number}{separator}{before}{}{after}", &text[start..end]));
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, hit: &SinkMatch) -> io::Result<bool> {
        for (number, line) in (hit.line_number().unwrap_or(1)..).zip(hit.lines()) {
            self.matches += 1;
            self.keep(number, ':', line);
        }
        Ok(!self.matches.is_multiple_of(1024) || !self.cancel.is_cancelled())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.keep(line.line_number().unwrap_or(1), '-', line.bytes());
        Ok(true)
    }
}
