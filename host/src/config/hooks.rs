//! The `hooks` of a settings file, in Claude Code's format.

use std::collections::HashMap;

use serde::Deserialize;

pub const HOOK_EVENTS: [&str; 12] = [
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Notification",
    "PreCompact",
    "Stop",
    "SubagentStart",
    "SubagentStop",
];

/// By event.
pub type HookSettings = HashMap<String, Vec<HookGroup>>;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct HookGroup {
    pub matcher: String,
    pub hooks: Vec<Hook>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Hook {
    /// Hooks of other types have none.
    pub command: Option<String>,
    /// With these, the command is a program that is started without a shell.
    pub args: Option<Vec<String>>,
    /// If this is `block`, a hook that fails blocks what it guards.
    #[serde(rename = "onFailure")]
    pub on_failure: Option<String>,
    /// In seconds.
    pub timeout: Option<f64>,
    /// A permission rule that the call must match.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    #[serde(rename = "async")]
    pub is_async: bool,
}

impl Hook {
    /// Its command, and each of its arguments.
    pub fn command_line(&self) -> Vec<String> {
        self.command.iter().chain(self.args.iter().flatten()).cloned().collect()
    }
}
