//! The text of a PDF, page by page. A PDF can come from anyone, which is why its parser runs as a plugin.

mod page_text;

use std::fmt::Write;
use std::ops::RangeInclusive;

use context_sdk::tool::{self, Callable};
use hayro_interpret::InterpreterCache;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use serde::Deserialize;

const DEFAULT_BYTES: usize = 16_000;

struct PdfReader;

context_sdk::export_tool!(PdfReader);

#[derive(Deserialize)]
struct Arguments {
    path: String,
    pages: Option<String>,
    most_bytes: Option<usize>,
}

impl Callable for PdfReader {
    type Arguments = Arguments;

    fn call(Arguments { path, pages, most_bytes }: Arguments) -> Result<String, String> {
        let pdf = Pdf::new(tool::read(&path)?).map_err(|error| match error {
            LoadPdfError::Decryption(_) => "It is protected by a password. Ask the user for a copy without one.",
            LoadPdfError::Invalid => "It is damaged, or it is not a PDF.",
        })?;
        let total = pdf.pages().len();
        let wanted = parse_range(pages.as_deref().unwrap_or_default(), total)?;
        let cache = InterpreterCache::new();
        let mut text = String::new();
        for number in wanted.clone() {
            let mut content = page_text::of(&pdf.pages()[number - 1], &cache);
            if content.is_empty() {
                content = "[This page has no text. It may be a scan or a drawing]".into();
            }
            if !text.is_empty() && text.len() + content.len() > most_bytes.unwrap_or(DEFAULT_BYTES) {
                write!(text, "[Continue with pages {number}-{}]", wanted.end()).ok();
                break;
            }
            writeln!(text, "[page {number} of {total}]\n{content}").ok();
        }
        Ok(text)
    }
}

/// A range may be open at its end, or reach past the last page.
fn parse_range(range: &str, total: usize) -> Result<RangeInclusive<usize>, String> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let number = |text: &str, default: usize| match text.trim() {
        "" => Ok(default),
        digits => digits.parse().map_err(|_| "Give pages as one number or one range, such as 3 or 10-20.".to_owned()),
    };
    let pages = number(first, 1)?.max(1)..=number(last, total)?.min(total);
    if pages.is_empty() {
        return Err(format!("There are no such pages. The last is page {total}."));
    }
    Ok(pages)
}
