//! `settings.json`. Unknown keys are ignored, as the file may be shared with another program.

use std::io::ErrorKind;
use std::num::{NonZeroU32, NonZeroU64};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::ConfigDir;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub context_window: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub idle_timeout_seconds: Option<NonZeroU64>,
    pub max_retries: Option<u32>,
    /// Certificates to trust on top of the system's, in PEM.
    pub ca_file: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum PermissionMode {
    /// Read in the project; ask before edits and commands
    #[default]
    Default,
    /// Always ask before edits and commands
    Ask,
    /// Read only; refuse edits and commands
    Plan,
    /// Run everything without asking
    Bypass,
}

impl Settings {
    pub fn load(dir: &ConfigDir) -> Result<Self> {
        let file = dir.settings_file();
        let bytes = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", file.display()))?,
        };
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        if text.trim().is_empty() {
            return Ok(Settings::default());
        }
        let mut settings: Settings = serde_json::from_str(&text).with_context(|| format!("mend {}", file.display()))?;
        // Claude Code's `model` holds aliases that no service knows.
        settings.model.take_if(|_| dir.borrowed && settings.provider.is_none());
        Ok(settings)
    }
}
