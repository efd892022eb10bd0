//! Decides whether a call runs, needs the user's consent, or is refused.
//!
//! Nothing here reads a file or starts a process. The caller gathers the facts about a [`Call`], and [`Policy::judge`]
//! gives the [`Verdict`]. Rules have Claude Code's syntax and meaning.

mod call;
mod command_pattern;
mod judge;
mod mode;
mod network;
mod path_pattern;
mod policy;
mod rule;
mod script;
mod tool_filter;
mod tool_names;
mod verdict;
mod wildcard;
mod windows_paths;

pub use call::{Call, CallOperation, CommandFacts, Confinement, FileFacts, FileUse, Place, SandboxFacts};
pub use mode::PermissionMode;
pub use network::Destination;
pub use path_pattern::{Anchors, PathRegex};
pub use policy::{Policy, PolicyEntry, RuleList};
pub use rule::{Effect, Rule, RuleError};
pub use script::{GitWork, Operand, Script};
pub use tool_filter::ToolFilter;
pub use verdict::{Reason, Refusal, Verdict};

#[cfg(test)]
#[path = "../../../tests/e2e/support/mutation.rs"]
mod mutation;
