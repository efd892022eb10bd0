//! What the user types.

mod buffer;
mod draft;
mod file_index;
mod history;
mod keyboard;
mod menu;
mod pictures;
mod vi;

pub use buffer::{Buffer, Vertical};
pub use draft::Draft;
pub use file_index::fuzzy;
pub use history::PromptHistory;
pub use keyboard::{KeyPress, Keyboard, Stroke};
pub use menu::Menu;

/// This is the longest that one key's effect is waited for, before the next key is read.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_millis(500);
