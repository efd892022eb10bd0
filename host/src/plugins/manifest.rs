//! `plugin.toml`: all that the host knows of a service. A key that nothing enforces is an error.

use anyhow::{Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub name: String,
    pub description: String,
    pub provider: Provider,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Provider {
    /// Its origin is the only one that the plugin may reach.
    pub base_url: String,
    /// An environment variable that replaces `base-url`.
    pub base_url_variable: Option<String>,
    /// Without one, the first model that the service lists is used.
    pub default_model: Option<String>,
    /// Lets `--model` alone choose this provider.
    #[serde(default)]
    pub model_prefixes: Vec<String>,
    pub idle_timeout_seconds: Option<u64>,
    pub key: Option<KeyRule>,
}

/// Where an account's key comes from, and where the gate puts it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyRule {
    pub variable: String,
    pub header: String,
    #[serde(default)]
    pub prefix: String,
}

impl Manifest {
    pub fn parse(text: &str) -> Result<Self> {
        let manifest: Manifest = toml::from_str(text)?;
        let fits = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        let name = &manifest.name;
        ensure!(!name.is_empty() && name.bytes().all(fits), "the name '{name}' may hold only a-z, 0-9 and hyphens");
        Ok(manifest)
    }

    /// The names that no other plugin may use: its own, and those of its variables.
    pub fn claims(&self) -> impl Iterator<Item = &String> {
        let key_variable = self.provider.key.as_ref().map(|key| &key.variable);
        [&self.name].into_iter().chain(&self.provider.base_url_variable).chain(key_variable)
    }
}
