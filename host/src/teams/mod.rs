//! Runs over many agents: planning, the tasks, merging their work, and choosing who does them.

pub mod control;
mod crew;
mod execution;
mod integration;
mod plan;
mod prompts;
pub mod roster;
pub mod selection;
mod task;

pub use execution::{Aim, errand};
pub use plan::plan_alone;
