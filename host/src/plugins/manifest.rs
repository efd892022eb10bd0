//! `plugin.toml`: all that the host knows of a service. A key that nothing enforces is an error.

use std::collections::BTreeMap;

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
    /// Other names that people and programs use for it.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// The levels of reasoning effort that some of its models take.
    #[serde(default)]
    pub efforts: Vec<String>,
    /// Whether to look for it at its address when nothing is set up.
    #[serde(default)]
    pub discover: bool,
    /// Set if only the listing knows a model's limits: how long one stays good.
    pub listing_hours: Option<u32>,
    /// What to tell a user who sets an address that holds this text.
    #[serde(default)]
    pub url_warnings: BTreeMap<String, String>,
    pub key: Option<KeyRule>,
    pub sign_in: Option<SignIn>,
}

/// Where an account's key comes from, and where the gate puts it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyRule {
    pub variable: Option<String>,
    pub header: String,
    #[serde(default)]
    pub prefix: String,
    #[serde(default)]
    pub optional: bool,
    /// Where to get one.
    #[serde(default)]
    pub help: String,
    /// How its keys start, by which they are recognised in a legacy file.
    #[serde(default)]
    pub starts: Vec<String>,
    /// How tokens start that must never be stored or sent. `help` says why.
    #[serde(default)]
    pub refused: Vec<String>,
}

/// OpenID Connect with PKCE, which the host runs. The access token goes where a key would.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SignIn {
    pub label: String,
    pub issuer: String,
    /// An environment variable that replaces `issuer`.
    pub issuer_variable: Option<String>,
    /// If the callback brings another, the profile uses that from then on.
    pub client_id: String,
    pub scope: String,
    pub required_scope: Option<String>,
    pub resource: Option<String>,
    /// Of the callback on 127.0.0.1. If the port is taken, any other is used.
    pub port: u16,
    pub path: String,
    /// Further parameters, for as long as no client id has been issued.
    #[serde(default)]
    pub registration: BTreeMap<String, String>,
    /// The parameter that carries this installation's id.
    pub host_id_parameter: Option<String>,
}

impl KeyRule {
    pub fn refuses(&self, secret: &str) -> bool {
        self.refused.iter().any(|start| secret.starts_with(start))
    }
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
        let provider = &self.provider;
        let key_variable = provider.key.as_ref().and_then(|key| key.variable.as_ref());
        let issuer_variable = provider.sign_in.as_ref().and_then(|sign_in| sign_in.issuer_variable.as_ref());
        let names = [&self.name].into_iter().chain(&provider.aliases);
        names.chain(&provider.base_url_variable).chain(key_variable).chain(issuer_variable)
    }
}
