//! A command's output in bounded memory: all of it, or past a limit both its ends.

use std::borrow::Cow;
use std::collections::VecDeque;

use context_secrets::Masker;

use crate::config::text_file::TextFile;
use crate::sys;

const HEAD_BYTES: usize = 12 << 20;
/// Failures are mostly reported last.
const TAIL_BYTES: usize = 4 << 20;
/// Decoding and masking can make a text longer. Past this, more of its middle is dropped, up to its last part.
const MOST_TEXT_BYTES: usize = HEAD_BYTES + TAIL_BYTES + (1 << 20);
const LAST_PART_BYTES: usize = 512 << 10;
/// A longer output is decoded and masked in pieces, so that it is never in memory twice.
const PIECE_BYTES: usize = 256 << 10;
/// The bytes that have been decoded are given up each time they come to this many.
const RELEASED_BYTES: usize = 1 << 20;
/// A private key that starts this near the end of a piece is left for the next one.
const KEY_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        if self.head.len() <= PIECE_BYTES && self.head.len() + bytes.len() > PIECE_BYTES {
            sys::release_large_blocks_promptly();
        }
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(TAIL_BYTES)..];
        if !rest.is_empty() {
            self.tail.reserve_exact(TAIL_BYTES - self.tail.len());
            self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(TAIL_BYTES));
            self.tail.extend(rest);
        }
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

    /// The output as it would be displayed, with its secrets masked.
    pub fn into_text(self, masker: &Masker) -> String {
        let mut bytes = self.into_bytes();
        let mut text = String::new();
        let mut done = 0;
        while done < bytes.len() {
            let piece = first_piece(&bytes[done..]);
            text += &masker.mask(&displayed(piece));
            done += piece.len();
            if done < bytes.len() && piece.ends_with(b"\n") {
                text.push('\n');
            }
            if done >= RELEASED_BYTES {
                bytes.drain(..std::mem::take(&mut done));
                drop_middle(&mut bytes, MOST_TEXT_BYTES.saturating_sub(text.len()));
                bytes.shrink_to_fit();
            }
        }
        text
    }

    /// Both ends, with a line between them that says how much is missing.
    fn into_bytes(mut self) -> Vec<u8> {
        let tail = self.tail.make_contiguous();
        if self.total == (self.head.len() + tail.len()) as u64 {
            self.head.extend_from_slice(tail);
            return self.head;
        }
        let head_end = self.head.len() - 1 - distance_to_cut(self.head.iter().rev());
        let tail_start = distance_to_cut(tail.iter());
        let tail_start = tail_start + usize::from(tail[tail_start] == b'\n');
        let omitted = self.total - (head_end + tail.len() - tail_start) as u64;
        let gap = format!("\n[{omitted} bytes omitted]\n");
        self.head.truncate(head_end);
        self.head.extend_from_slice(gap.as_bytes());
        self.head.extend_from_slice(&tail[tail_start..]);
        self.head
    }
}

/// Cuts bytes down to about `room`, just before their last part. A later cut takes an earlier one's marker with it.
fn drop_middle(bytes: &mut Vec<u8>, room: usize) {
    const MARKER: &[u8] = b"\n[more of the output is omitted here]\n";
    let Some(end) = bytes.len().checked_sub(LAST_PART_BYTES).filter(|_| bytes.len() > room) else { return };
    let start = room.saturating_sub(LAST_PART_BYTES + RELEASED_BYTES).min(end);
    let start = start.saturating_sub(distance_to_cut(bytes[..start].iter().rev()) + 1);
    let end = end + distance_to_cut(bytes[end..].iter());
    bytes.splice(start..end, MARKER.iter().copied());
}

/// It ends with a line where it can, and never inside a private key, which is recognised only by its first line.
fn first_piece(bytes: &[u8]) -> &[u8] {
    if bytes.len() <= PIECE_BYTES {
        return bytes;
    }
    let near_end = PIECE_BYTES - KEY_BYTES;
    let key = memchr::memmem::rfind(&bytes[near_end..PIECE_BYTES], b"-----BEGIN").map(|start| near_end + start);
    let end = key.unwrap_or(PIECE_BYTES);
    let line_end = memchr::memrchr(b'\n', &bytes[..end]).map(|newline| newline + 1);
    let character_start = || end - bytes[..=end].iter().rev().take(4).position(is_start_of_character).unwrap_or(0);
    &bytes[..line_end.unwrap_or_else(character_start)]
}

fn is_start_of_character(byte: &u8) -> bool {
    !(0x80..0xC0).contains(byte)
}

/// How far off the nearest line end is, or else the nearest start of a character.
fn distance_to_cut<'a>(bytes: impl Iterator<Item = &'a u8> + Clone) -> usize {
    let line_end = bytes.clone().take(500).position(|&byte| byte == b'\n');
    line_end.or_else(|| bytes.take(4).position(is_start_of_character)).unwrap_or(0)
}

/// Most output needs no change, and is not copied.
fn displayed(bytes: &[u8]) -> Cow<'_, str> {
    let is_plain = |text: &&str| memchr::memchr3(b'\r', 0x1b, 0, bytes).is_none() && !text.starts_with('\u{feff}');
    match str::from_utf8(bytes).ok().filter(is_plain) {
        Some(text) => text.strip_suffix('\n').unwrap_or(text).into(),
        None => as_displayed(bytes).into(),
    }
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
