//! A Jupyter notebook in format 4. A change rewrites one cell, and leaves every other byte of the file as it was.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::config::text_file::{line_ending, with_line_ending};

/// Cells have ids from this minor version on, and must not have them before it.
const IDS_SINCE: u32 = 5;

pub struct Notebook<'a> {
    text: &'a str,
    /// The place of the list of cells, with its brackets.
    list: Range<usize>,
    cells: Vec<&'a str>,
    has_ids: bool,
}

/// A cell's JSON.
pub struct Cell(Map<String, Value>);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CellType {
    Code,
    Markdown,
    Raw,
}

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    cells: &'a RawValue,
    #[serde(default)]
    nbformat_minor: u32,
}

pub fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("ipynb"))
}

/// The format stores a text as one string, or as a list of its lines.
pub fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        text => text.as_str().unwrap_or_default().into(),
    }
}

impl<'a> Notebook<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let problem = "it is not a valid notebook of format 4";
        let outline: Outline = serde_json::from_str(text).context(problem)?;
        let cells: Vec<&RawValue> = serde_json::from_str(outline.cells.get()).context(problem)?;
        Ok(Notebook {
            text,
            list: place_of(outline.cells.get(), text),
            cells: cells.into_iter().map(RawValue::get).collect(),
            has_ids: outline.nbformat_minor >= IDS_SINCE,
        })
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn cell(&self, index: usize) -> Cell {
        Cell(serde_json::from_str(self.cells[index]).unwrap_or_default())
    }

    /// A cell is named by its id, or by its position as `cell-0`, `cell-1` and so on.
    pub fn find(&self, name: &str) -> Option<usize> {
        let by_position = || name.strip_prefix("cell-")?.parse().ok().filter(|&index| index < self.len());
        (0..self.len()).find(|&index| self.cell(index).id() == Some(name)).or_else(by_position)
    }

    pub fn new_cell(&self, kind: CellType, source: &str) -> Cell {
        let mut cell = Cell(Map::from_iter([("metadata".into(), json!({}))]));
        if self.has_ids {
            cell.0.insert("id".into(), format!("{:08x}", fastrand::u32(..)).into());
        }
        cell.set(kind, source);
        cell
    }

    /// The notebook's text with a cell in place of the one at `index`.
    pub fn replacing(&self, index: usize, cell: &Cell) -> Result<String> {
        Ok(self.spliced(place_of(self.cells[index], self.text), &self.written(cell)?))
    }

    pub fn inserting(&self, index: usize, cell: &Cell) -> Result<String> {
        let cell = self.written(cell)?;
        let lead = self.lead();
        let after = |end: usize| end..end;
        Ok(match (index.checked_sub(1), self.cells.is_empty()) {
            (Some(previous), _) => {
                self.spliced(after(place_of(self.cells[previous], self.text).end), &format!(",{lead}{cell}"))
            }
            (None, false) => self.spliced(after(self.list.start + 1), &format!("{lead}{cell},")),
            (None, true) => self.spliced(self.list.clone(), &format!("[{cell}]")),
        })
    }

    pub fn deleting(&self, index: usize) -> String {
        let place = |index: usize| place_of(self.cells[index], self.text);
        match index {
            _ if self.len() == 1 => self.spliced(self.list.clone(), "[]"),
            0 => self.spliced(place(0).start..place(1).start, ""),
            _ => self.spliced(place(index - 1).end..place(index).end, ""),
        }
    }

    /// The line end and the indentation that stand before each cell.
    fn lead(&self) -> &'a str {
        let inside = &self.text[self.list.start + 1..self.list.end];
        &inside[..inside.len() - inside.trim_start().len()]
    }

    /// A cell's JSON, laid out like its neighbours'. Cells are two levels deep.
    fn written(&self, cell: &Cell) -> Result<String> {
        // Jupyter writes keys in order, so any other order would show as a change when it next saves.
        let mut fields = cell.0.clone();
        fields.sort_keys();
        let Some((_, margin)) = self.lead().rsplit_once('\n') else { return Ok(serde_json::to_string(&fields)?) };
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(&margin.as_bytes()[..margin.len() / 2]);
        fields.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
        let text = String::from_utf8(bytes)?.replace('\n', &format!("\n{margin}"));
        Ok(with_line_ending(&text, line_ending(self.lead()).unwrap_or("\n")))
    }

    fn spliced(&self, place: Range<usize>, new: &str) -> String {
        [&self.text[..place.start], new, &self.text[place.end..]].concat()
    }
}

fn place_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

impl Cell {
    pub fn id(&self) -> Option<&str> {
        self.0.get("id")?.as_str()
    }

    pub fn kind(&self) -> CellType {
        self.0.get("cell_type").and_then(|kind| CellType::deserialize(kind).ok()).unwrap_or(CellType::Raw)
    }

    pub fn source(&self) -> String {
        self.0.get("source").map(joined).unwrap_or_default()
    }

    pub fn outputs(&self) -> &[Value] {
        self.0.get("outputs").and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// The pictures that were pasted into a Markdown cell, each as its data by media type.
    pub fn attachments(&self) -> impl Iterator<Item = &Value> {
        self.0.get("attachments").and_then(Value::as_object).into_iter().flat_map(Map::values)
    }

    /// Gives it a new source. Its outputs go, as they were those of the old one.
    pub fn set(&mut self, kind: CellType, source: &str) {
        self.0.insert("cell_type".into(), json!(kind));
        self.0.insert("source".into(), source.split_inclusive('\n').collect());
        if kind == CellType::Code {
            self.0.insert("execution_count".into(), Value::Null);
            self.0.insert("outputs".into(), json!([]));
            self.0.remove("attachments");
        } else {
            self.0.remove("execution_count");
            self.0.remove("outputs");
        }
    }
}

impl CellType {
    pub fn name(self) -> &'static str {
        match self {
            CellType::Code => "code",
            CellType::Markdown => "markdown",
            CellType::Raw => "raw",
        }
    }
}
