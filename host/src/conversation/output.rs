//! What a command or a team has to show the user. No model sees it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    Text(String),
    /// Something went wrong, but did not stop the command.
    Warning(String),
    /// It is never wrapped, so that it can be clicked and copied.
    Link(String),
    /// A plain list has no headings.
    Table {
        headings: Vec<String>,
        rows: Vec<Vec<String>>,
    },
    /// These are the rows of a QR code, in which the blocks stand for what is light.
    Qr(String),
    /// These are the hunks of one file's unified diff.
    Diff {
        file: String,
        hunks: String,
    },
}

impl Output {
    pub fn table(headings: Vec<String>, rows: Vec<Vec<String>>) -> Output {
        Output::Table { headings, rows }
    }

    /// For a front end that has no screen to fit it to. A table becomes a line for each row.
    pub fn plain_text(&self) -> String {
        match self {
            Output::Text(text) | Output::Warning(text) | Output::Link(text) | Output::Qr(text) => text.clone(),
            Output::Table { headings, rows } => {
                let line = |row: &Vec<String>| {
                    let cells = row.iter().map(String::as_str).filter(|cell| !cell.is_empty());
                    cells.collect::<Vec<_>>().join(" · ")
                };
                let heading = Some(headings).filter(|headings| !headings.is_empty());
                heading.into_iter().chain(rows).map(line).collect::<Vec<_>>().join("\n")
            }
            Output::Diff { file, hunks } => format!("--- a/{file}\n+++ b/{file}\n{}", hunks.trim_end_matches('\n')),
        }
    }
}
