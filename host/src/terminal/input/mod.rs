//! What the user types.

mod buffer;
mod draft;
mod file_index;
mod history;
mod keyboard;
mod menu;

pub use buffer::Buffer;
pub use draft::Draft;
pub use file_index::fuzzy;
pub use history::History;
pub use keyboard::{Key, Keyboard, Stroke};
pub use menu::Menu;
