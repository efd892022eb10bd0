//! The confined processes that commands run in. It enforces a layout and guards, and knows nothing of rules.

mod comparison;
#[cfg(unix)]
mod environment;
mod guards;
#[cfg(unix)]
mod helper;
pub mod keeper;
mod layout;
mod listeners;
mod mirrors;
mod remedy;
mod runner;
#[cfg(unix)]
mod seatbelt;
#[cfg(unix)]
mod storage;
mod toolchains;
mod wire_paths;

pub use comparison::{Leeway, SavedSettings, SettingsChange, is_committed};
pub use guards::{Guard, Guards, Placeholder, SettingsGuard, set_aside, steers_programs};
pub use layout::{DeniedPaths, Layout, credentials, home};
pub use listeners::listeners;
pub use mirrors::settings_copies;
pub use remedy::how_to_allow_namespaces;
#[cfg(unix)]
use runner::Blocked;
pub use runner::{Abilities, Runner, StartedCommand, StopSignal};
pub use toolchains::{Toolchains, cache_home};

/// Whether this system has a sandbox at all.
pub const EXISTS: bool = cfg!(unix);

/// Whether guards are set once, when the sandbox starts, and not before each command. That is so with Seatbelt.
pub const GUARDS_ARE_FIXED: bool = cfg!(target_os = "macos");

/// Nobody is there to type or to page, so programs that would wait for it are replaced. And git is
/// not to rewrite the user's index when it only reads.
const UNATTENDED: [(&str, &str); 9] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("TERM", "dumb"),
];

/// Runs this binary as one of the processes that look after commands, if its first argument asks for that.
pub fn run_as_helper(argument: &str) -> Option<std::process::ExitCode> {
    match argument {
        #[cfg(unix)]
        helper::protocol::ARGUMENT => Some(helper::main()),
        keeper::ARGUMENT => Some(keeper::main()),
        _ => None,
    }
}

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
    /// The tiers that are worth trying on this system, the best first.
    pub const CANDIDATES: &[Tier] =
        if cfg!(target_os = "linux") { &[Tier::Full, Tier::Landlock] } else { &[Tier::Full] };

    /// Whether commands have a network and a `/tmp` of their own.
    pub fn has_own_network(self) -> bool {
        self == Tier::Full && cfg!(target_os = "linux")
    }
}
