//! Turns text, results and tables into styled lines. Nothing here touches the terminal.

pub mod attachment;
mod code;
mod inline;
mod line;
mod markdown;
pub mod style;
pub mod table;
pub mod tool;

pub use line::{Line, width_of};
pub use markdown::Markdown;
