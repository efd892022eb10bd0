//! Progress: a spinner for work of unknown length, and a bar for a known share.

use std::time::Duration;

use anstyle::Style;

use crate::terminal::render::Line;
use crate::terminal::render::style::{ACCENT, DIM, PLAIN};

pub const SPINNER_STEP: Duration = Duration::from_millis(100);
const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];

/// The label gives way first when the row is narrow.
pub fn spinner(label: &Line, elapsed: Duration, width: usize) -> Line {
    let frame = SPINNER[(elapsed.as_millis() / SPINNER_STEP.as_millis()) as usize % SPINNER.len()];
    let time = Line::new(DIM, format!(" · {}", duration(elapsed)));
    Line::new(ACCENT, frame).add(PLAIN, " ").join(label.clipped(width.saturating_sub(time.width() + 2))).join(time)
}

pub fn bar(share: f64, cells: usize, style: Style) -> Line {
    let [filled, empty] = crate::conversation::text::bar(share, cells);
    Line::new(style, filled).add(DIM, empty)
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}
