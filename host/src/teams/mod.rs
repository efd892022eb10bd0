//! Runs over many agents: planning, the tasks, merging their work, and choosing who does them.

pub mod control;
mod execution;
mod integration;
mod plan;
mod prompts;
pub mod roster;
pub mod selection;
mod task;
mod team_run;

pub use execution::{Aim, delegation};
pub use plan::plan_alone;
