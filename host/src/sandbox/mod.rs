//! The confined processes that commands run in. It enforces a layout and guards, and knows nothing of rules.

mod guards;
mod helper;
pub mod keeper;
mod layout;
mod protocol;
mod runner;
mod seatbelt;

pub use guards::{Guard, Guards, Placeholder, set_aside, steers_programs};
pub use helper::{WRAPPER, main as helper_main};
pub use layout::{DeniedPaths, Layout, credentials, home, readable};
pub use protocol::{HELPER_ARGUMENT, HelperRequest};
pub use runner::{Runner, StartedCommand};

/// Whether guards are set once, when the sandbox starts, and not before each command. That is so with Seatbelt.
pub const GUARDS_ARE_FIXED: bool = cfg!(target_os = "macos");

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
