//! What the model sees, and what it costs.

mod digest;
mod eviction;
#[cfg(test)]
mod examples;
mod history;
mod incremental;
mod measure;
pub mod profile;
mod prompt;
mod reducer;
mod repair;
mod snapshot;
pub mod summary;

pub use digest::{break_between_records, is_failure, telling_line};
pub use eviction::evict;
pub use history::{message_from, request};
pub use incremental::IncrementalRequests;
pub use measure::{BYTES_PER_TOKEN, Parts, ResultSize, plan_clearing, result_sizes, tokens, visible, what_fills};
pub use prompt::{describe_tree, system_prompt};
pub use reducer::{OutputOrigin, Reducer};
pub use repair::Remedy;
pub use snapshot::snapshot;
