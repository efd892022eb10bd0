//! Adds translated context to errors.

use std::fmt::Display;

use crate::Phrase;

/// The same as `anyhow::Context`, except that a fixed text is translated.
pub trait Context<T, E> {
    fn context(self, text: &'static str) -> anyhow::Result<T>;

    /// `make` should give a `Message` or a `Phrase`.
    fn with_context<C: Display + Send + Sync + 'static>(self, make: impl FnOnce() -> C) -> anyhow::Result<T>;
}

impl<T, E, Outcome: anyhow::Context<T, E>> Context<T, E> for Outcome {
    fn context(self, text: &'static str) -> anyhow::Result<T> {
        anyhow::Context::context(self, Phrase::new(text))
    }

    fn with_context<C: Display + Send + Sync + 'static>(self, make: impl FnOnce() -> C) -> anyhow::Result<T> {
        anyhow::Context::with_context(self, make)
    }
}
