//! Runs over many agents: planning, the tasks, checking and merging their work, and choosing who does them.

mod applying;
mod check;
pub mod contest;
pub mod control;
mod execution;
mod integration;
mod mail;
mod merging;
mod plan;
mod planning;
mod prompts;
mod report;
mod results;
mod review;
pub mod roster;
mod scheduler;
pub mod selection;
mod task;
mod team_run;
mod weakened_tests;
pub mod wording;
pub mod work_so_far;

pub use execution::{Aim, delegation};
pub use report::{contest_table, cost_of, unstaffed};
