//! What a call may do, and the processes that commands run in.

mod capture;
mod permissions;
mod processes;
mod shell;

pub use permissions::{Access, Permissions, Rule, Verdict};
pub use shell::{Job, Shell};
