//! A notebook as the model reads it: its cells, with their output as text and their plots as pictures.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use context_language::counted;
use context_secrets::Masker;
use regex::Regex;
use serde_json::Value;

use super::ToolOutput;
use super::read::LineSpan;
use crate::conversation::text::{count, fitting_lines};
use crate::conversation::{Detail, Image};
use crate::project::image;
use crate::project::notebook::{Cell, Notebook, joined};

/// A page ends once it has this many pictures.
const MOST_PICTURES: usize = 8;
/// Of each output, unless its cell is read alone.
const OUTPUT_BYTES: usize = 4000;
/// What stands for data that a text has inline.
pub const DATA_MARKER: &str = "[base64 left out]";

static INLINE_DATA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(";base64,[A-Za-z0-9+/=]{64,}").expect("the pattern is a constant, and tested"));

struct ShownCell<'a> {
    masker: &'a Masker,
    output_bytes: usize,
    lines: Vec<String>,
    pictures: Vec<Image>,
    /// How many pictures the page has before this cell's.
    earlier_pictures: usize,
}

/// Here the span counts cells, and not lines.
pub fn read(notebook: &Notebook, span: LineSpan, masker: &Masker) -> Result<ToolOutput> {
    let total = notebook.len();
    ensure!(span.first <= total.max(1), "The notebook has only {}, and offset counts cells.", count(total, "cell"));
    let mut text = format!("[A notebook of {}. Change it with NotebookEdit, through UseTool]", count(total, "cell"));
    let mut images = Vec::new();
    let output_bytes = if span.lines == 1 { span.bytes / 2 } else { OUTPUT_BYTES };
    let mut next = span.first - 1;
    for index in (span.first - 1..total).take(span.lines) {
        let mut shown =
            ShownCell { masker, output_bytes, lines: Vec::new(), pictures: Vec::new(), earlier_pictures: images.len() };
        shown.add(&notebook.cell(index), index, span.bytes);
        let lines = shown.lines.join("\n");
        let is_full = text.len() + lines.len() > span.bytes || images.len() + shown.pictures.len() > MOST_PICTURES;
        if is_full && index >= span.first {
            break;
        }
        text += &format!("\n\n{}", ends(&lines, span.bytes));
        images.extend(shown.pictures);
        next = index + 1;
    }
    if next < total {
        text += &format!("\n\n[cells {}-{next} of {total}. Continue with offset {}]", span.first, next + 1);
    }
    Ok(ToolOutput { images, ..ToolOutput::new(text, Detail::Summary(counted(next + 1 - span.first, "cell").shown())) })
}

impl ShownCell<'_> {
    fn add(&mut self, cell: &Cell, index: usize, source_bytes: usize) {
        let id = cell.id().map_or(format!("cell-{index}"), Into::into);
        self.lines.push(format!("[cell {}, {}, id {id}]", index + 1, cell.kind().name()));
        self.add_text(&cell.source(), source_bytes);
        for attachment in cell.attachments() {
            self.add_data(attachment);
        }
        for output in cell.outputs() {
            match output["output_type"].as_str() {
                Some("stream") => {
                    self.lines.push(format!("[{}]", output["name"].as_str().unwrap_or("output")));
                    self.add_text(&joined(&output["text"]), self.output_bytes);
                }
                Some("error") => {
                    self.lines.push("[error]".into());
                    let frames = output["traceback"].as_array().into_iter().flatten().filter_map(Value::as_str);
                    let mut frames: Vec<_> = frames.map(str::to_owned).collect();
                    if frames.is_empty() {
                        frames.push(format!("{}: {}", joined(&output["ename"]), joined(&output["evalue"])));
                    }
                    self.add_text(&frames.join("\n"), self.output_bytes);
                }
                _ => self.add_data(&output["data"]),
            }
        }
    }

    /// One output comes in several forms, of which a picture or the plainest text is shown.
    fn add_data(&mut self, forms: &Value) {
        let Some(forms) = forms.as_object() else { return };
        let is_picture = |kind: &&String| kind.starts_with("image/") && !kind.contains("svg");
        if let Some(kind) = forms.keys().find(is_picture) {
            let line = match picture(&joined(&forms[kind])) {
                _ if self.pictures.len() == MOST_PICTURES => "[a further picture, left out]".into(),
                Some((picture, size)) => {
                    self.pictures.push(picture);
                    format!("[picture {}: {size}]", self.earlier_pictures + self.pictures.len())
                }
                None => format!("[a picture that cannot be shown ({kind})]"),
            };
            self.lines.push(line);
            return;
        }
        let shown = ["text/markdown", "text/plain", "text/html"].into_iter().find(|kind| forms.contains_key(*kind));
        let others: Vec<_> = forms.keys().map(String::as_str).filter(|kind| Some(*kind) != shown).collect();
        self.lines.push(if others.is_empty() {
            "[output]".into()
        } else {
            format!("[output; not shown: {}]", others.join(", "))
        });
        if let Some(kind) = shown {
            self.add_text(&joined(&forms[kind]), self.output_bytes);
        }
    }

    fn add_text(&mut self, text: &str, bytes: usize) {
        let plain = anstream::adapter::strip_str(text).to_string();
        let plain = INLINE_DATA.replace_all(&plain, format!(";base64,{DATA_MARKER}"));
        // Half a secret would no longer be recognised, so masking comes before the cut.
        self.lines.push(ends(self.masker.mask(&plain).trim_end(), bytes).into());
    }
}

fn picture(base64: &str) -> Option<(Image, String)> {
    let bytes = BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()).ok()?;
    image::prepare(&bytes, image::format_of(&bytes)?).ok()
}

/// The start and the end of a text that is longer than `bytes`.
fn ends(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let head_bytes: usize = text.lines().take(fitting_lines(text.lines(), bytes / 2)).map(|line| line.len() + 1).sum();
    let head = &text[..text.floor_char_boundary(if head_bytes == 0 { bytes / 2 } else { head_bytes })];
    let tail = &text[text.ceil_char_boundary(text.len() - bytes / 2)..];
    let omitted = text.len() - head.len() - tail.len();
    format!("{head}[{omitted} bytes left out. Limit 1 shows more of a cell, and jq all of it]\n{tail}").into()
}
