//! The `ctx_` tools, which work on large text without bringing it into the window.

pub mod admin;
pub mod execute;
pub mod fetch;
pub mod figures;
pub mod index;
pub mod insight;
pub mod search;
mod upgrade;
