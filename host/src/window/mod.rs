//! What the model sees, and what it costs.

mod history;
mod overflow;
mod prompt;

pub use history::{message_from, request};
pub use overflow::what_fills;
pub use prompt::system_prompt;
