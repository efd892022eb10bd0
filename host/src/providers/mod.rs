//! Accounts and models: which to use, and how to ask them.

mod account;
mod choice;
mod model;
mod retry;

pub use choice::{Providers, Wish};
pub use model::Model;
