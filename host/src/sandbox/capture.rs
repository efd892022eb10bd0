//! Both ends of a command's output, in bounded memory.

use std::collections::VecDeque;

use crate::project::text_file::TextFile;

const HEAD_BYTES: usize = 10_000;
/// Failures are mostly reported last.
const TAIL_BYTES: usize = 20_000;

#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(TAIL_BYTES)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(TAIL_BYTES));
        self.tail.extend(rest);
    }

    pub fn into_text(mut self) -> String {
        let tail = self.tail.make_contiguous();
        if self.total == (self.head.len() + tail.len()) as u64 {
            return as_displayed(&[&self.head[..], tail].concat());
        }
        // Cutting at ASCII keeps characters whole; a line's end is better, if one is near.
        let head_end =
            cut_distance(self.head.iter().rev()).map_or(self.head.len(), |distance| self.head.len() - distance);
        let tail_start = cut_distance(tail.iter()).map_or(0, |distance| distance + 1);
        let (head, tail) = (&self.head[..head_end], &tail[tail_start..]);
        let omitted = self.total - (head.len() + tail.len()) as u64;
        let gap = format!(
            "[{omitted} of {} bytes omitted. To see them, send the output to a file and search it]",
            self.total
        );
        format!("{}\n{gap}\n{}", as_displayed(head), as_displayed(tail))
    }
}

fn cut_distance<'a>(bytes: impl Iterator<Item = &'a u8> + Clone) -> Option<usize> {
    bytes.clone().take(500).position(|&byte| byte == b'\n').or_else(|| bytes.take(5000).position(u8::is_ascii))
}

/// Output as a terminal would leave it: no colour codes, and only the last state of a progress line.
fn as_displayed(bytes: &[u8]) -> String {
    let text = TextFile::decode(bytes).text;
    let lines = text.lines().map(|line| {
        let last = line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default();
        if last.contains('\x1b') { anstream::adapter::strip_str(last).to_string() } else { last.replace('\0', "␀") }
    });
    lines.collect::<Vec<_>>().join("\n")
}
