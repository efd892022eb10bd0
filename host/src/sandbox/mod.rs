//! What a call may do, and the confined processes that commands run in.

mod capture;
mod credentials;
mod guards;
mod helper;
mod job;
pub mod keeper;
mod layout;
mod permissions;
mod policy;
mod ports;
mod protocol;
mod rule;
mod runner;
mod script;
mod seatbelt;
mod shell;

pub use credentials::{carries_credential, credentials_in_url, looks_like_credential};
pub use guards::{Landmarks, steers_programs};
pub use helper::main as helper_main;
pub use job::Job;
pub use permissions::{Access, Permissions, Verdict};
pub use policy::{Effect, Flags, Policy};
pub use protocol::HELPER_ARGUMENT;
pub use rule::Rule;
pub use shell::{Protection, Shell};

/// How much of the sandbox a machine allows.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Tier {
    /// Namespaces, Landlock and seccomp on Linux; Seatbelt on macOS.
    Full,
    /// Landlock and seccomp alone, which cannot guard a path inside a writable folder.
    Landlock,
    Off,
}

impl Tier {
    /// Whether commands have a network and a `/tmp` of their own.
    pub fn has_own_network(self) -> bool {
        self == Tier::Full && cfg!(target_os = "linux")
    }
}
