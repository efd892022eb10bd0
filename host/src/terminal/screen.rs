//! Draws inline: finished lines are printed once and left to the terminal's scrollback, and only a
//! small live area under them is redrawn. All movement is relative, so a resize cannot misplace it.

use std::fmt::Write;
use std::io;

use super::render::Line;
use super::tty;

/// The part of the screen that can still change.
#[derive(Clone, Default, PartialEq)]
pub struct Live {
    pub lines: Vec<Line>,
    /// Row and column. With none, the cursor waits unseen at the top of the live area, the one
    /// place whose position survives a resize whether or not the terminal rewraps its lines.
    pub cursor: Option<(usize, usize)>,
}

pub struct Screen {
    pub width: usize,
    pub height: usize,
    colour: bool,
    drawn: Option<Live>,
    /// How far the cursor is below the top of the live area.
    cursor_row: usize,
}

pub fn wants_colour() -> bool {
    crate::config::variable("NO_COLOR").is_none()
}

/// Columns and rows.
pub fn size() -> (usize, usize) {
    match crossterm::terminal::window_size() {
        Ok(size) if size.columns > 0 && size.rows > 0 => (size.columns.into(), size.rows.into()),
        _ => (80, 24),
    }
}

impl Screen {
    pub fn new() -> Self {
        let (width, height) = size();
        Screen { width, height, colour: wants_colour(), drawn: None, cursor_row: 0 }
    }

    /// Makes the next frame a full one, at the terminal's present size.
    pub fn invalidate(&mut self) {
        (self.width, self.height) = size();
        self.drawn = None;
    }

    pub fn draw(&mut self, finished: &[Line], live: Live) -> io::Result<()> {
        if finished.is_empty() && self.drawn.as_ref() == Some(&live) {
            return Ok(());
        }
        let mut frame = String::from("\x1b[?2026h\x1b[?25l");
        move_up(&mut frame, self.cursor_row);
        // Erasing from the very first cell makes tmux copy the screen into its history.
        frame += "\r\x1b[C\x1b[J\r\x1b[K";
        for line in finished {
            line.write_to(&mut frame, self.colour);
            frame += "\r\n";
        }
        // With wrapping off, a row stays one row even if the window has just shrunk.
        frame += "\x1b[?7l";
        let skipped = live.lines.len().saturating_sub(self.height);
        for (row, line) in live.lines[skipped..].iter().enumerate() {
            frame += if row > 0 { "\r\n" } else { "" };
            line.clipped(self.width).write_to(&mut frame, self.colour);
        }
        let (row, column) = live.cursor.unwrap_or_default();
        self.cursor_row = row.saturating_sub(skipped);
        move_up(&mut frame, (live.lines.len() - skipped).saturating_sub(self.cursor_row + 1));
        write!(frame, "\x1b[?7h\x1b[{}G", column + 1).ok();
        frame += if live.cursor.is_some() { "\x1b[?25h\x1b[?2026l" } else { "\x1b[?2026l" };
        self.drawn = Some(live);
        tty::write(&frame)
    }

    /// Pushes what is on the screen up into the scrollback.
    pub fn scroll_away(&mut self) -> io::Result<()> {
        self.draw(&[], Live::default())?;
        self.invalidate();
        tty::write(&format!("{}\x1b[H", "\n".repeat(self.height - 1)))
    }
}

fn move_up(frame: &mut String, rows: usize) {
    if rows > 0 {
        write!(frame, "\x1b[{rows}A").ok();
    }
}

impl Live {
    /// Adds `lower` underneath, and takes its cursor.
    pub fn append(&mut self, lower: Live) {
        self.cursor = lower.cursor.map(|(row, column)| (self.lines.len() + row, column));
        self.lines.extend(lower.lines);
    }
}
