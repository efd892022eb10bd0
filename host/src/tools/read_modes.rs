//! The ways to read less than a whole file: its outline, or what has changed.

use std::collections::BTreeSet;
use std::path::Path;

use context_language::{counted, tr};

use super::known_files::Knowledge;
use super::read::LineSpan;
use super::{ToolOutput, Workspace};
use crate::conversation::Detail;
use crate::conversation::text::{count, shorten};
use crate::knowledge::with_fences;
use crate::project::{diff, outline};
use crate::window::profile::ReadMode;

/// A file under this is given whole in any profile's mode, as its outline would save little.
const SMALL_BYTES: usize = 1000;
/// `auto` gives a file whole up to the first, and its signatures up to the second.
const AUTO_LINES: (usize, usize) = (300, 1500);

/// `None` where the file is to be given in full.
pub fn reduced(
    path: &Path,
    bytes: &[u8],
    text: &str,
    mode: ReadMode,
    span: LineSpan,
    workspace: &Workspace,
) -> Option<ToolOutput> {
    let earlier =
        matches!(mode, ReadMode::Diff | ReadMode::Auto).then(|| workspace.known_files.remembered_text(path)).flatten();
    let lines: Vec<_> = if mode == ReadMode::Full { return None } else { text.lines().collect() };
    let mode = match (mode, earlier) {
        (_, Some(earlier)) => {
            let changes = Some(diff(&earlier, text))
                .filter(|changes| changes.len() < (text.len() / 2).max(SMALL_BYTES).min(span.bytes))?;
            workspace.known_files.remember_text(path, text);
            workspace.known_files.note_seen(path, bytes);
            let (label, summary) = if changes.is_empty() {
                ("[Unchanged since you last read it]", tr!("unchanged"))
            } else {
                ("[Changes since you last read it]\n", tr!("changes"))
            };
            return Some(ToolOutput::new(format!("{label}{changes}"), Detail::Summary(summary)));
        }
        (ReadMode::Diff, None) => return None,
        // A file that is being worked on is needed as it is.
        (ReadMode::Auto, None)
            if lines.len() <= AUTO_LINES.0 || workspace.known_files.knowledge_of(path, bytes) != Knowledge::Unread =>
        {
            return None;
        }
        (ReadMode::Auto, None) => {
            if lines.len() <= AUTO_LINES.1 {
                ReadMode::Signatures
            } else {
                ReadMode::Map
            }
        }
        (mode, None) => mode,
    };
    let is_default = workspace.reducer.profile.get().read.default_mode == mode;
    let chosen: BTreeSet<usize> = match path.extension().and_then(|ending| ending.to_str()) {
        _ if is_default && text.len() < SMALL_BYTES => return None,
        Some("md" | "markdown") => {
            let is_heading = |line: &str| line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
            let headings = with_fences(text).enumerate().filter(|(_, (line, is_code))| !is_code && is_heading(line));
            headings.map(|(index, _)| index).collect()
        }
        _ => {
            let wanted = |found: &outline::Declaration| {
                if mode == ReadMode::Map { found.depth == 0 } else { !found.name.is_empty() }
            };
            outline::of(path, text, false)?
                .declarations
                .into_iter()
                .filter(wanted)
                .flat_map(|found| found.lines)
                .collect()
        }
    };
    let name = if mode == ReadMode::Map { "map" } else { "signatures" };
    let mut shown = format!(
        "[Only the {name} of {}. For the text, give offset and limit, or mode full]",
        count(lines.len(), "line")
    );
    for (index, line) in chosen.range(span.first - 1..).filter_map(|&index| Some((index, lines.get(index)?))) {
        if shown.len() > span.bytes {
            shown += &format!("\n[Continue with mode {name} and offset {}]", index + 1);
            break;
        }
        shown += &format!("\n{}\t{}", index + 1, shorten(line, 200));
    }
    let total = counted(lines.len(), "line");
    let summary = if mode == ReadMode::Map { tr!("map of {total}") } else { tr!("signatures of {total}") };
    (!chosen.is_empty()).then(|| ToolOutput::new(shown, Detail::Summary(summary)))
}
