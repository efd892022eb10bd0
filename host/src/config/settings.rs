//! `settings.json`. Unknown keys are ignored, as the file may be shared with another program. Its rules and hooks
//! are read by `PolicyFile`.

use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroU64};

use anyhow::Result;
use context_language::{Context, ensure, message};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::text_file::read_settings;
use super::{ConfigDir, json};

const DEFAULT_CHECKPOINT_MEGABYTES: u32 = 10_000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub context_window: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub idle_timeout_seconds: Option<NonZeroU64>,
    pub max_retries: Option<u32>,
    /// Certificates to trust on top of the system's, in PEM.
    pub ca_file: Option<String>,
    pub context_profile: Option<String>,
    pub search_profile: Option<String>,
    pub team_limit_per_profile: Option<NonZeroU32>,
    pub language: Option<String>,
    pub editor_mode: Option<EditorMode>,
    pub bell: Option<bool>,
    pub bell_after_seconds: Option<u64>,
    pub checkpoint_budget_megabytes: Option<NonZeroU32>,
    /// By `PROVIDER/MODEL`, or by the model's name alone.
    #[serde(skip_serializing)]
    pub models: HashMap<String, ModelSettings>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModelSettings {
    pub context_window: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub accepts_images: Option<bool>,
    pub prices: Option<Prices>,
}

/// The keys that edit the draft. The names are also Claude Code's.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EditorMode {
    #[serde(alias = "normal")]
    Emacs,
    #[serde(alias = "vim")]
    Vi,
}

/// US dollars per million tokens. Cached tokens cost as much as others unless it says otherwise.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

/// The name of a field of [`Settings`].
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "camelCase")]
pub enum Setting {
    /// The model's window, in tokens
    ContextWindow,
    /// The longest reply to ask for, in tokens
    MaxOutputTokens,
    /// How long a provider may stay silent
    IdleTimeoutSeconds,
    /// How often a failed request is sent again
    MaxRetries,
    /// A PEM file of further certificates to trust
    CaFile,
    /// The profile that searches the web for a provider that cannot
    SearchProfile,
    /// How many of a team's agents may use one profile at once
    TeamLimitPerProfile,
    /// The language of the interface, such as en or es
    Language,
    /// The keys that edit the draft: emacs or vi
    EditorMode,
    /// Whether the bell may ring: true or false
    Bell,
    /// How long a turn runs before its end or its question rings the bell
    BellAfterSeconds,
    /// How much of the disk one project's checkpoints may take
    CheckpointBudgetMegabytes,
}

impl Settings {
    pub fn load(dir: &ConfigDir) -> Result<Self> {
        let file = dir.settings_file();
        json::parse(&read_settings(&file)?).with_context(|| message!("there is a mistake in {}", file.display()))
    }

    /// Puts the interface in the language of the setting, or else of the locale.
    pub fn choose_language(&self) {
        let of_locale = || {
            ["LC_ALL", "LC_MESSAGES", "LANG"]
                .into_iter()
                .find_map(super::variable)
                .or_else(crate::sys::terminal::locale)
        };
        context_language::choose(&self.language.clone().or_else(of_locale).unwrap_or_default());
    }

    pub fn has_key(key: &str) -> bool {
        ["models", "contextProfile"].contains(&key) || <Setting as clap::ValueEnum>::from_str(key, false).is_ok()
    }

    /// In bytes.
    pub fn checkpoint_budget(&self) -> u64 {
        u64::from(self.checkpoint_budget_megabytes.map_or(DEFAULT_CHECKPOINT_MEGABYTES, NonZeroU32::get)) * 1_000_000
    }

    /// What is set for one model, or else for all.
    pub fn for_model(&self, provider: &str, model: &str) -> ModelSettings {
        let own =
            self.models.get(&format!("{provider}/{model}")).or(self.models.get(model)).copied().unwrap_or_default();
        ModelSettings {
            context_window: own.context_window.or(self.context_window),
            max_output_tokens: own.max_output_tokens.or(self.max_output_tokens),
            ..own
        }
    }

    /// The value that typed words stand for, if it fits the key.
    pub fn value_of(key: &str, typed: &str) -> Result<Value> {
        let codes: Vec<_> = context_language::codes().collect();
        ensure!(key != "language" || codes.contains(&typed), "the languages are: {}", codes.join(", "));
        let fits = |value: Value| Settings::deserialize(json!({ key: value })).map(|_| value);
        let value = fits(typed.into()).or_else(|error| fits(serde_json::from_str(typed).map_err(|_| error)?));
        value.with_context(|| message!("{key} cannot be '{typed}'"))
    }
}
