//! A command's output in bounded memory: all of it, or past a limit both its ends.

use std::collections::VecDeque;

use crate::config::text_file::TextFile;

const HEAD_BYTES: usize = 12 << 20;
/// Failures are mostly reported last.
const TAIL_BYTES: usize = 4 << 20;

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

    /// Says what is lost, if anything is.
    pub fn loss(&self) -> Option<String> {
        let total = self.total;
        let kept = self.head.len() + self.tail.len();
        (total > kept as u64).then(|| {
            format!(
                "[only the ends of {total} bytes were kept. For the middle, send the output to a file and search it]"
            )
        })
    }

    pub fn into_text(mut self) -> String {
        let tail = self.tail.make_contiguous();
        if self.total == (self.head.len() + tail.len()) as u64 {
            self.head.extend_from_slice(tail);
            return into_displayed(self.head);
        }
        let head_end = self.head.len() - 1 - distance_to_cut(self.head.iter().rev());
        let tail_start = distance_to_cut(tail.iter());
        let tail_start = tail_start + usize::from(tail[tail_start] == b'\n');
        let omitted = self.total - (head_end + tail.len() - tail_start) as u64;
        let gap = format!("\n[{omitted} bytes omitted]\n");
        self.head.truncate(head_end);
        self.head.extend_from_slice(gap.as_bytes());
        self.head.extend_from_slice(&tail[tail_start..]);
        drop(self.tail);
        into_displayed(self.head)
    }
}

/// How far off the nearest line end is, or else the nearest start of a character.
fn distance_to_cut<'a>(bytes: impl Iterator<Item = &'a u8> + Clone) -> usize {
    let line_end = bytes.clone().take(500).position(|&byte| byte == b'\n');
    line_end.or_else(|| bytes.take(4).position(|byte| !(0x80..0xC0).contains(byte))).unwrap_or(0)
}

/// Most output needs no change, and is not copied.
fn into_displayed(bytes: Vec<u8>) -> String {
    if memchr::memchr3(b'\r', 0x1b, 0, &bytes).is_some() || bytes.starts_with("\u{feff}".as_bytes()) {
        return as_displayed(&bytes);
    }
    let mut text = String::from_utf8(bytes).unwrap_or_else(|error| as_displayed(error.as_bytes()) + "\n");
    text.truncate(text.len() - usize::from(text.ends_with('\n')));
    text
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
    let mut text = lines.fold(String::with_capacity(bytes.len()), |text, line| text + &line + "\n");
    text.pop();
    text
}
