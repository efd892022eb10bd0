//! The patch format that OpenAI's models are trained on. It has no line numbers: each change is found by its context.

mod apply;

use anyhow::{Result, bail, ensure};
pub use apply::apply;

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";

#[derive(Debug, PartialEq)]
pub enum Operation {
    Add { path: String, content: String },
    Delete { path: String },
    Update { path: String, moved_to: Option<String>, chunks: Vec<Chunk> },
}

#[derive(Debug, Default, PartialEq)]
pub struct Chunk {
    /// Lines that come before it in the file, such as the start of its class and then of its method.
    pub anchors: Vec<String>,
    pub lines: Vec<(LineRole, String)>,
    pub is_at_end: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineRole {
    Context,
    Removed,
    Added,
}

/// What stands around the patch, such as a here-document, is passed over.
pub fn parse(text: &str) -> Result<Vec<Operation>> {
    let lines: Vec<_> = text.lines().collect();
    let Some(begin) = lines.iter().position(|line| line.trim() == BEGIN) else {
        bail!("a patch starts with `{BEGIN}`")
    };
    let Some(end) = lines.iter().rposition(|line| line.trim() == END).filter(|&end| end > begin) else {
        bail!("a patch ends with `{END}`");
    };
    let mut operations = Vec::new();
    for (number, line) in (begin + 2..).zip(&lines[begin + 1..end]) {
        let named = |heading: &str| line.strip_prefix(heading).map(|path| path.trim().to_owned());
        if let Some(path) = named("*** Add File:") {
            operations.push(Operation::Add { path, content: String::new() });
        } else if let Some(path) = named("*** Delete File:") {
            operations.push(Operation::Delete { path });
        } else if let Some(path) = named("*** Update File:") {
            operations.push(Operation::Update { path, moved_to: None, chunks: Vec::new() });
        } else if !add_line(operations.last_mut(), line) {
            bail!(
                "line {number} of the patch does not belong there: {line}\nA changed file's lines start with a space, - or +, and a new file's with +"
            );
        }
    }
    ensure!(!operations.is_empty(), "the patch names no file");
    Ok(operations)
}

/// Says whether the line fits the operation that is being read.
fn add_line(operation: Option<&mut Operation>, line: &str) -> bool {
    match operation {
        Some(Operation::Add { content, .. }) if let Some(added) = line.strip_prefix('+') => {
            content.extend([added, "\n"])
        }
        Some(Operation::Update { moved_to, chunks, .. }) => match line.strip_prefix("*** Move to:") {
            Some(path) if chunks.is_empty() => *moved_to = Some(path.trim().into()),
            _ => return add_to_chunks(chunks, line),
        },
        _ => return line.trim().is_empty(),
    }
    true
}

fn add_to_chunks(chunks: &mut Vec<Chunk>, line: &str) -> bool {
    let anchor = line.strip_prefix("@@");
    // Headers in a row narrow down one place.
    if chunks.last().is_none_or(|last| anchor.is_some() && !last.lines.is_empty()) {
        chunks.push(Chunk::default());
    }
    let Some(chunk) = chunks.last_mut() else { return false };
    if let Some(anchor) = anchor {
        let anchor = anchor.strip_prefix(' ').unwrap_or(anchor);
        chunk.anchors.extend((!anchor.trim().is_empty()).then(|| anchor.into()));
        return true;
    }
    let role = match line.chars().next() {
        _ if line.trim_end() == "*** End of File" => {
            chunk.is_at_end = true;
            return true;
        }
        _ if chunk.is_at_end => return line.is_empty(),
        // Models leave out the space before an empty line.
        None | Some(' ') => LineRole::Context,
        Some('-') => LineRole::Removed,
        Some('+') => LineRole::Added,
        Some(_) => return false,
    };
    chunk.lines.push((role, line.get(1..).unwrap_or_default().into()));
    true
}
