//! A user's file as text, and the way back to the same bytes.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use context_language::{Context, Message, message};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The detector is slow, and this much text from the first doubtful byte settles the question.
const SAMPLE_BYTES: usize = 64 * 1024;

/// Of settings, lists of MCP servers and context profiles.
pub const MAX_SETTINGS_BYTES: usize = 1 << 20;

pub struct TextFile<'a> {
    /// Without any byte-order mark, and with its own line endings.
    pub text: Cow<'a, str>,
    bytes: &'a [u8],
    encoding: &'static Encoding,
    mark_length: usize,
}

impl<'a> TextFile<'a> {
    pub fn decode(bytes: &'a [u8]) -> Self {
        let (encoding, mark_length) = Encoding::for_bom(bytes).unwrap_or_else(|| (detect(bytes), 0));
        TextFile { text: encoding.decode_without_bom_handling(&bytes[mark_length..]).0, bytes, encoding, mark_length }
    }

    pub fn is_binary(&self) -> bool {
        memchr::memchr(0, &self.text.as_bytes()[..self.text.len().min(8192)]).is_some()
    }

    /// Fails if saving the text would alter bytes that did not decode.
    pub fn ensure_lossless(&self) -> Result<()> {
        let same = self.encode(&self.text).is_ok_and(|bytes| bytes == self.bytes);
        ensure!(same, "it has bytes that are not valid {}, which an edit would damage. Use Bash", self.encoding.name());
        Ok(())
    }

    /// New content in this file's encoding, after its mark.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>> {
        let mut bytes = self.bytes[..self.mark_length].to_vec();
        let text = if self.mark_length > 0 { text.trim_start_matches('\u{feff}') } else { text };
        // encoding_rs reads UTF-16 but does not write it.
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else if self.encoding == UTF_8 {
            self.encode_with_stray_bytes(text, &mut bytes);
        } else {
            let (encoded, _, unmappable) = self.encoding.encode(text);
            if unmappable
                && let Some(misfit) = text.chars().find(|c| self.encoding.encode(c.encode_utf8(&mut [0; 4])).2)
            {
                let name = self.encoding.name();
                bail!("it is encoded in {name}, which cannot hold '{misfit}'. Use an escape or another character");
            }
            bytes.extend_from_slice(&encoded);
        }
        Ok(bytes)
    }

    /// A byte that is not UTF-8 is read as the replacement character. Where a text still has that, the byte goes back.
    fn encode_with_stray_bytes(&self, text: &str, bytes: &mut Vec<u8>) {
        const REPLACEMENT: &str = "\u{fffd}";
        let mut strays = Vec::new();
        for chunk in self.bytes[self.mark_length..].utf8_chunks() {
            strays.extend(chunk.valid().matches(REPLACEMENT).map(str::as_bytes));
            strays.extend(Some(chunk.invalid()).filter(|invalid| !invalid.is_empty()));
        }
        let count = text.matches(REPLACEMENT).count();
        // If an edit has removed or added some, those before it are counted from the start, and the others from the end.
        let unchanged = self.text.bytes().zip(text.bytes()).take_while(|(old, new)| old == new).count();
        let leading = text[..text.floor_char_boundary(unchanged)].matches(REPLACEMENT).count();
        for (index, part) in text.split(REPLACEMENT).enumerate() {
            bytes.extend_from_slice(part.as_bytes());
            if index < count {
                let from_end = (index + strays.len()).checked_sub(count).filter(|&original| original >= leading);
                let original = if index < leading { Some(index) } else { from_end };
                bytes.extend_from_slice(original.map_or(REPLACEMENT.as_bytes(), |original| strays[original]));
            }
        }
    }
}

/// Reads a file that a person has written, with `\n` for its line endings.
pub fn read_text(path: &Path, most_bytes: usize) -> io::Result<String> {
    let refuse = |reason: Message| Err(io::Error::other(reason));
    match path.metadata()? {
        found if !found.is_file() => return refuse(message!("it is not a file")),
        found if found.len() > most_bytes as u64 => {
            return refuse(message!("it is over the limit of {} KiB", most_bytes >> 10));
        }
        _ => {}
    }
    let bytes = std::fs::read(path)?;
    match TextFile::decode(&bytes) {
        file if file.is_binary() => refuse(message!("it is not text")),
        TextFile { text, .. } if text.contains('\r') => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        TextFile { text, .. } => Ok(text.into_owned()),
    }
}

/// A missing file is as good as an empty one.
pub fn read_settings(path: &Path) -> Result<String> {
    match read_text(path, MAX_SETTINGS_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => text.with_context(|| message!("cannot read {}", path.display())),
    }
}

fn detect(bytes: &[u8]) -> &'static Encoding {
    let valid = Encoding::utf8_valid_up_to(bytes);
    if valid == bytes.len() {
        return UTF_8;
    }
    let end = bytes.len().min(valid + SAMPLE_BYTES);
    if is_damaged_utf8(&bytes[..end]) {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[valid.saturating_sub(SAMPLE_BYTES)..end], end == bytes.len());
    detector.guess(None, Utf8Detection::Deny)
}

/// The detector rules UTF-8 out at its first flaw. But other encodings hardly ever form its sequences by chance.
fn is_damaged_utf8(bytes: &[u8]) -> bool {
    let mut characters = 0;
    let mut flaws = 0;
    let mut last_flaw: &[u8] = &[];
    for chunk in bytes.utf8_chunks() {
        characters += chunk.valid().bytes().filter(|&byte| byte >= 0xC0).count();
        last_flaw = chunk.invalid();
        flaws += usize::from(!last_flaw.is_empty());
    }
    // A single byte from 0xE0 up is more likely a small letter of windows-1252, such as the last of "café".
    let is_cut = matches!(last_flaw, [0xC2..=0xDF] | [_, _, ..]);
    characters + usize::from(is_cut) >= flaws
}

/// The line ending that most of a text's lines have, if any has one.
pub fn line_ending(text: &str) -> Option<&'static str> {
    let all = text.matches('\n').count();
    let crlf = text.matches("\r\n").count();
    (all > 0).then_some(if crlf * 2 > all { "\r\n" } else { "\n" })
}

pub fn with_line_ending(text: &str, ending: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', ending)
}
