//! Only the terminal's own palette is used, and never its yellow, white or black, so that
//! everything is readable on both light and dark backgrounds.

use anstyle::{Ansi256Color, AnsiColor, Color, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
/// A scanner needs true black and white, whatever the theme.
pub const QR: Style =
    Style::new().fg_color(Some(Color::Ansi256(Ansi256Color(231)))).bg_color(Some(Color::Ansi256(Ansi256Color(16))));
pub const NOTICE: Style = AnsiColor::Magenta.on_default();

/// `top` laid over `base`.
pub fn over(base: Style, top: Style) -> Style {
    base.fg_color(top.get_fg_color().or(base.get_fg_color())) | top.get_effects()
}
