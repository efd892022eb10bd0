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

    pub fn last_lines(&self, count: usize) -> String {
        let mut end: Vec<u8> = self.head.iter().chain(&self.tail).rev().take(2000).copied().collect();
        end.reverse();
        let text = as_displayed(&end);
        text.lines().skip(text.lines().count().saturating_sub(count)).collect::<Vec<_>>().join("\n")
    }

    pub fn into_text(mut self) -> String {
        let tail = self.tail.make_contiguous();
        if self.total == (self.head.len() + tail.len()) as u64 {
            return as_displayed(&[&self.head[..], tail].concat());
        }
        let head_end = self.head.len() - 1 - distance_to_cut(self.head.iter().rev());
        let tail_start = distance_to_cut(tail.iter());
        let tail_start = tail_start + usize::from(tail[tail_start] == b'\n');
        let (head, tail) = (&self.head[..head_end], &tail[tail_start..]);
        let omitted = self.total - (head.len() + tail.len()) as u64;
        let gap = format!(
            "[{omitted} of {} bytes omitted. To see them, send the output to a file and search it]",
            self.total
        );
        format!("{}\n{gap}\n{}", as_displayed(head), as_displayed(tail))
    }
}

/// How far off the nearest line end is, or else the nearest start of a character.
fn distance_to_cut<'a>(bytes: impl Iterator<Item = &'a u8> + Clone) -> usize {
    let line_end = bytes.clone().take(500).position(|&byte| byte == b'\n');
    line_end.or_else(|| bytes.take(4).position(|byte| !(0x80..0xC0).contains(byte))).unwrap_or(0)
}

/// Output without colour codes. Lines are decoded one by one, as they may come from files in
/// different encodings.
fn as_displayed(bytes: &[u8]) -> String {
    let lines = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|&byte| byte == b'\n').map(|line| {
        let text = TextFile::decode(line).text;
        let mut states: Vec<&str> = text.rsplit('\r').filter(|state| !state.is_empty()).collect();
        // Of a progress line, whose words stay while its figures change, only the last state is kept.
        states.dedup_by_key(|state| state.matches(char::is_alphabetic).collect::<String>());
        let text = states.into_iter().rev().collect::<Vec<_>>().join("\n");
        if text.contains('\x1b') { anstream::adapter::strip_str(&text).to_string() } else { text.replace('\0', "␀") }
    });
    lines.collect::<Vec<_>>().join("\n")
}
