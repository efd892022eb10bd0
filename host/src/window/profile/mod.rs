//! Context profiles: how to read, how much to keep, and what may be spent. The format is lean-ctx's.

mod files;

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use context_language::tr;
pub use files::{Folders, check_name};
use serde::{Deserialize, Serialize};

use crate::config::variable;
use crate::conversation::lock;
use crate::conversation::{Attachment, AttachmentKind};

pub const VARIABLES: [&str; 2] = ["CONTEXT_CTX_PROFILE", "LEAN_CTX_PROFILE"];

/// Sections and keys that we lack are ignored, as lean-ctx has added many.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ContextProfile {
    pub profile: About,
    pub read: Reading,
    pub compression: Compression,
    pub budget: Budget,
    pub pipeline: Pipeline,
    pub autonomy: Autonomy,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    /// Empty if no profile is chosen.
    pub name: String,
    pub description: String,
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReadMode {
    #[default]
    #[serde(alias = "lines")]
    Full,
    Map,
    Signatures,
    Diff,
    Auto,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub default_mode: ReadMode,
    pub max_tokens_per_file: Option<NonZeroU32>,
    pub prefer_cache: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    #[default]
    Off,
    Compact,
    Tdd,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Density {
    #[default]
    Normal,
    Terse,
    Ultra,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Compression {
    pub crp_mode: Style,
    pub output_density: Density,
    #[serde(deserialize_with = "not_negative")]
    pub entropy_threshold: f64,
}

/// A misspelt limit must not pass for no limit.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub max_context_tokens: Option<NonZeroU32>,
    pub max_shell_invocations: Option<u32>,
    #[serde(deserialize_with = "not_negative")]
    pub max_cost_usd: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Pipeline {
    pub intent: bool,
    pub relevance: bool,
    pub compression: bool,
    pub translation: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Autonomy {
    pub auto_dedup: bool,
    /// In tool calls. 0 is never.
    pub checkpoint_interval: u32,
}

impl Default for Compression {
    fn default() -> Self {
        Compression { crp_mode: Style::Off, output_density: Density::Normal, entropy_threshold: 0.3 }
    }
}

impl Default for Pipeline {
    fn default() -> Self {
        Pipeline { intent: true, relevance: true, compression: true, translation: true }
    }
}

impl Default for Autonomy {
    fn default() -> Self {
        Autonomy { auto_dedup: false, checkpoint_interval: 15 }
    }
}

fn not_negative<'de, D: serde::Deserializer<'de>, T: From<f64>>(deserializer: D) -> Result<T, D::Error> {
    let number = f64::deserialize(deserializer)?;
    if number >= 0.0 {
        Ok(number.into())
    } else {
        Err(serde::de::Error::custom(tr!("expected a number that is not negative")))
    }
}

impl ContextProfile {
    /// What the model is told of it.
    pub fn announcement(&self) -> Attachment {
        let kind = AttachmentKind::ContextProfile { name: self.profile.name.clone() };
        let mut lines = Vec::new();
        match self.compression.crp_mode {
            Style::Off => {}
            Style::Compact => {
                lines.push(
                    "Write compactly: short sentences, only the changed lines of code, about 200 tokens an answer."
                        .into(),
                );
            }
            Style::Tdd => {
                lines.push("Write as tersely as you can: no narration, only results and path:line, about 150 tokens an answer.".into());
            }
        }
        if self.profile.read_only {
            lines.push("You can only read.".into());
        }
        if let Some(most) = self.budget.max_shell_invocations {
            lines.push(format!("You may run {most} commands in this conversation."));
        }
        if lines.is_empty() || self.profile.name.is_empty() {
            Attachment::bare(kind)
        } else {
            Attachment::new(kind, lines.join("\n"))
        }
    }

    /// Each key, as `section.key`, with its value.
    pub fn entries(&self) -> Vec<(String, String)> {
        let sections = serde_json::json!(self);
        let sections = sections.as_object().into_iter().flatten();
        let keys = sections.flat_map(|(section, keys)| {
            keys.as_object().into_iter().flatten().map(move |(key, value)| (format!("{section}.{key}"), value))
        });
        keys.map(|(key, value)| {
            (key, if value.is_null() { "none".into() } else { value.as_str().map_or(value.to_string(), Into::into) })
        })
        .collect()
    }

    /// With no limit looser than `other`'s.
    pub fn within(mut self, other: &ContextProfile) -> Self {
        fn least<T: PartialOrd>(own: Option<T>, other: Option<T>) -> Option<T> {
            own.into_iter().chain(other).reduce(|own, other| if other < own { other } else { own })
        }
        let own = self.budget;
        let limits = other.budget;
        self.budget = Budget {
            max_context_tokens: least(own.max_context_tokens, limits.max_context_tokens),
            max_shell_invocations: least(own.max_shell_invocations, limits.max_shell_invocations),
            max_cost_usd: least(own.max_cost_usd, limits.max_cost_usd),
        };
        self.profile.read_only |= other.profile.read_only;
        self
    }
}

/// The profile of this process, which its agents share.
pub struct ActiveProfile {
    pub folders: Folders,
    /// The one in the user's settings.
    saved: Option<String>,
    loaded: Mutex<Option<Arc<ContextProfile>>>,
}

impl ActiveProfile {
    pub fn new(folders: Folders, saved: Option<String>) -> Self {
        ActiveProfile { folders, saved, loaded: Mutex::default() }
    }

    /// Reads it, the first time. A mistake in it must stop a conversation, but not the command that mends it.
    pub fn load(&self) -> Result<Arc<ContextProfile>> {
        let mut loaded = lock(&self.loaded);
        if loaded.is_none() {
            let name = VARIABLES.into_iter().find_map(variable).or(self.saved.clone());
            *loaded = Some(Arc::new(name.map(|name| self.folders.load(&name)).transpose()?.unwrap_or_default()));
        }
        Ok(loaded.clone().unwrap_or_default())
    }

    /// For those who work in a conversation, which has loaded it.
    pub fn get(&self) -> Arc<ContextProfile> {
        lock(&self.loaded).clone().unwrap_or_default()
    }

    pub fn set(&self, profile: ContextProfile) {
        *lock(&self.loaded) = Some(Arc::new(profile));
    }
}
