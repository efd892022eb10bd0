//! The confined processes that commands run in. It enforces a layout and guards, and knows nothing of rules.

mod comparison;
mod guards;
mod helper;
pub mod keeper;
mod layout;
mod listeners;
mod mirrors;
mod protocol;
mod remedy;
mod runner;
mod seatbelt;
mod storage;
mod toolchains;

pub use comparison::{Leeway, SavedSettings, SettingsChange, is_committed};
pub use guards::{Guard, Guards, Placeholder, SettingsGuard, set_aside, steers_programs};
pub use helper::{WRAPPER, main as helper_main};
pub use layout::{DeniedPaths, Layout, credentials, home};
pub use listeners::listeners;
pub use mirrors::settings_copies;
pub use protocol::{Abilities, Blocked, HELPER_ARGUMENT, HelperRequest};
pub use remedy::how_to_allow_namespaces;
pub use runner::{Runner, StartedCommand};
pub use toolchains::{Toolchains, cache_home};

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
