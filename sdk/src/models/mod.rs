//! What each family of models needs, whichever service it is reached through.

pub mod claude;
pub mod gemini;
pub mod gpt;
