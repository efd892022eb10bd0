//! Prints a command's output as plain lines.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;

use super::render::Line;
use super::render::style::{PLAIN, QR};
use super::render::table::Table;
use super::{screen, tty};
use crate::commands::Output;
use crate::conversation::text::printable;

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub fn print(output: &Output) -> Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let joined = |lines: Vec<Line>| lines.iter().map(Line::text).collect::<Vec<_>>().join("\n");
    let text = match output {
        // JSON is never wrapped.
        Output::Text(text) if is_terminal && !text.contains('\n') && !text.starts_with(['{', '[']) => {
            joined(Line::new(PLAIN, text).wrapped(screen::size().0, &Line::default()))
        }
        Output::Text(text) | Output::Link(text) => printable(text.trim_end()).into_owned(),
        Output::Qr(rows) if is_terminal && screen::wants_colour() => {
            rows.lines().map(|row| format!("{QR}{row}{QR:#}")).collect::<Vec<_>>().join("\n")
        }
        Output::Qr(rows) => rows.clone(),
        Output::Warning(text) => return Ok(writeln!(io::stderr(), "{}", printable(text))?),
        Output::Table { headings, rows } => {
            joined(Table::of_texts(headings, rows).lines(if is_terminal { screen::size().0 } else { usize::MAX }))
        }
        Output::Diff { .. } => printable(&output.plain_text()).into_owned(),
    };
    match tty::write(&(text + "\n")) {
        // A reader that has gone, such as `head`, has had all that it wanted.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
