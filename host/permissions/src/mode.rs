//! How much runs without a question when no rule applies.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PermissionMode {
    /// Edit in the project and run commands in the sandbox
    #[default]
    Default,
    /// Ask before anything that does more than read
    Ask,
    /// Only read
    Plan,
    /// Run everything that no rule restricts, with no sandbox
    Bypass,
}

impl PermissionMode {
    /// Reads the setting `defaultMode`, which may hold one of Claude Code's names.
    pub fn from_setting(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            // Claude Code's bypass is not taken over, because ours also switches off a sandbox that it does not have.
            "default" | "acceptedits" | "auto" | "bypasspermissions" => Some(PermissionMode::Default),
            "ask" | "manual" | "dontask" => Some(PermissionMode::Ask),
            "plan" => Some(PermissionMode::Plan),
            "bypass" => Some(PermissionMode::Bypass),
            _ => None,
        }
    }

    /// Whether this mode restricts more than the usual one.
    pub fn restricts(self) -> bool {
        matches!(self, PermissionMode::Ask | PermissionMode::Plan)
    }
}

impl fmt::Display for PermissionMode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(clap::ValueEnum::to_possible_value(self).unwrap_or_default().get_name())
    }
}
