//! What a call may do, and the processes that commands run in.

mod capture;
mod permissions;
mod processes;
mod shell;

pub use permissions::{Access, Permissions, Rule, Verdict};
pub use shell::{Job, Shell};

/// Judges an environment variable by its name.
pub fn looks_like_credential(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH", "COOKIE"].iter().any(|word| name.contains(word))
}
