//! The `hooks` of a settings file, in Claude Code's format.

use std::collections::HashMap;

use serde::Deserialize;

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
    /// In seconds.
    pub timeout: Option<f64>,
    /// A permission rule that the call must match.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    #[serde(rename = "async")]
    pub is_async: bool,
}
