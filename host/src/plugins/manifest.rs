//! `plugin.toml`: all that the host knows of a plugin. A key that nothing enforces is an error.

use std::collections::BTreeMap;

use anyhow::Result;
use context_language::{anyhow, bail, ensure, looked_up};
use regex::Regex;
use serde::Deserialize;
use url::Url;

use super::PluginLimits;
use super::presets::Preset;
use crate::conversation::text::line_at;
use crate::project::walk::Pattern;

pub(super) const MAX_BYTES: usize = 64 << 10;
const MAX_KEY_BYTES: usize = 8192;
/// Rules match a tool's name in any case, so these would borrow the rules of ours.
const RESERVED: &str = "agent bash bashoutput edit env glob grep killshell listmcpresources outside port read readmcpresource \
                        skill task todowrite usetool webfetch websearch write notebookedit askuserquestion";

pub struct Manifest<Spec = ProviderSpec> {
    pub name: String,
    pub description: String,
    pub limits: PluginLimits,
    pub spec: Spec,
}

pub enum PluginKind {
    Provider(Box<ProviderSpec>),
    Tool(Box<ToolSpec>),
    Policy(PolicySpec),
    Bridge(Box<BridgeSpec>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    description: String,
    #[serde(default)]
    limits: PluginLimits,
    provider: Option<Box<ProviderSpec>>,
    tool: Option<Box<ToolSpec>>,
    policy: Option<PolicySpec>,
    bridge: Option<Box<BridgeSpec>>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BridgeSpec {
    pub origins: Vec<String>,
    /// The wizard's first step.
    pub intro: String,
    /// Goes to the first origin only.
    pub key: Option<KeyRule>,
    /// Set if it links with a QR code: how to scan one.
    pub links: Option<String>,
    /// Whether senders are phone numbers.
    pub phone_numbers: bool,
    pub approvals: bool,
    /// Whether it can change a message after sending it.
    pub updates: bool,
    pub spacing_ms: u64,
    /// In UTF-16 units.
    pub message_size: usize,
    pub legacy: Option<Legacy>,
}

impl Default for BridgeSpec {
    fn default() -> Self {
        BridgeSpec {
            origins: Default::default(),
            intro: Default::default(),
            key: Default::default(),
            links: Default::default(),
            phone_numbers: Default::default(),
            approvals: Default::default(),
            updates: Default::default(),
            legacy: Default::default(),
            spacing_ms: 500,
            message_size: 2000,
        }
    }
}

/// The names of a bridge's entry in a legacy file, and of that entry's fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Legacy {
    pub entry: String,
    pub key: Option<String>,
    pub allowed: String,
    pub recipient: String,
    pub running: String,
}

/// Each mode with each objective is a policy.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicySpec {
    /// With a description of each.
    pub modes: BTreeMap<String, String>,
    /// With the weights of each.
    pub objectives: BTreeMap<String, BTreeMap<String, f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ToolSpec {
    /// A JSON Schema for an object.
    pub schema: String,
    /// Globs within the project.
    #[serde(default)]
    pub read: Vec<String>,
    #[serde(default)]
    pub write: Vec<String>,
    #[serde(default)]
    pub stored_output: bool,
    #[serde(default)]
    pub origins: Vec<String>,
    /// Environment variables whose values it may see.
    #[serde(default)]
    pub variables: Vec<String>,
    /// Goes to the first origin only.
    pub key: Option<KeyRule>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ProviderSpec {
    /// Its origin is the only one that the plugin may reach.
    pub base_url: String,
    /// An environment variable that replaces `base-url`.
    pub base_url_variable: Option<String>,
    /// Set if each user has an address of their own: what to give.
    pub address_help: Option<String>,
    pub region: Option<Region>,
    /// Headers to send, each with the environment variable that holds its value.
    #[serde(default)]
    pub header_variables: BTreeMap<String, String>,
    /// Short names that agent files use, such as `sonnet`, and the model for each.
    #[serde(default)]
    pub model_aliases: BTreeMap<String, String>,
    /// Whether it exports `web-search`.
    #[serde(default)]
    pub searches: bool,
    /// A model with one of these in its name gets `apply_patch` in place of `Edit` and `Write`.
    #[serde(default)]
    pub patch_models: Vec<String>,
    /// Whether the other providers come first when several keys are in the environment.
    #[serde(default)]
    pub yields: bool,
    /// Further providers that this component serves, by name.
    #[serde(default)]
    pub presets: BTreeMap<String, Preset>,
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
    /// Whether messages that it has settled through the `incremental` interface are left out of later requests.
    #[serde(default)]
    pub incremental: bool,
    /// Set if only the listing knows a model's limits: how long one stays good.
    pub listing_hours: Option<u32>,
    /// What to tell a user who sets an address that holds this text.
    #[serde(default)]
    pub url_warnings: BTreeMap<String, String>,
    /// What `/team-auto` gives it.
    pub preferred_domain: Option<String>,
    pub key: Option<KeyRule>,
    pub sign_in: Option<SignInSpec>,
}

/// The value of `variable` takes the place of `default` in `base-url`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    pub variable: String,
    pub default: String,
}

/// Where an account's key comes from, and where the gate puts it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KeyRule {
    pub variable: Option<String>,
    /// A variable with a bearer token, which serves if there is no key.
    pub token_variable: Option<String>,
    #[serde(default)]
    pub header: String,
    /// Instead of a header: the text in a request's path that the key replaces.
    pub placeholder: Option<String>,
    /// A regular expression that every key matches.
    pub pattern: Option<String>,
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
pub struct SignInSpec {
    pub label: String,
    /// What to add when the service will not issue a token.
    #[serde(default)]
    pub help: String,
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
    /// The key in what was pasted, which may be a whole line of a `.env` file, or of a header.
    pub fn read<'a>(&self, typed: &'a str) -> Result<&'a str> {
        let key = typed.trim().trim_start_matches("export ");
        let key = self.variable.as_ref().and_then(|name| key.strip_prefix(name)?.strip_prefix('=')).unwrap_or(key);
        let key = key.trim_matches(['"', '\'']).trim_start_matches("Bearer ");
        ensure!(!key.is_empty(), "no key was given");
        ensure!(key.len() <= MAX_KEY_BYTES, "that is too long for a key. Copy it again");
        let fits = self.pattern.as_deref().map(Regex::new).transpose()?.is_none_or(|pattern| pattern.is_match(key));
        ensure!(fits, "that is not a key of this service. {}", looked_up(&self.help));
        Ok(key)
    }

    pub fn refuses(&self, secret: &str) -> bool {
        self.refused.iter().any(|start| secret.starts_with(start))
    }
}

impl PluginKind {
    pub fn name(&self) -> &'static str {
        match self {
            PluginKind::Provider(_) => "provider",
            PluginKind::Tool(_) => "tool",
            PluginKind::Policy(_) => "policy",
            PluginKind::Bridge(_) => "bridge",
        }
    }

    pub(super) fn key(&self) -> Option<&KeyRule> {
        match self {
            PluginKind::Provider(provider) => provider.key.as_ref(),
            PluginKind::Tool(tool) => tool.key.as_ref(),
            PluginKind::Bridge(bridge) => bridge.key.as_ref(),
            PluginKind::Policy(_) => None,
        }
    }

    pub(super) fn origins(&self) -> &[String] {
        match self {
            PluginKind::Provider(provider) => std::slice::from_ref(&provider.base_url),
            PluginKind::Tool(tool) => &tool.origins,
            PluginKind::Bridge(bridge) => &bridge.origins,
            PluginKind::Policy(_) => &[],
        }
    }
}

pub fn check_name(name: &str) -> Result<()> {
    let fits = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) && name.len() <= 40;
    ensure!(
        fits && name.starts_with(char::is_alphabetic),
        "the name '{name}' must be up to 40 of a-z, 0-9 and hyphens, and start with a letter"
    );
    ensure!(
        !RESERVED.split_whitespace().any(|reserved| reserved == name),
        "the name '{name}' is one of Context Code's own"
    );
    Ok(())
}

impl Manifest<PluginKind> {
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_BYTES, "plugin.toml is over the limit of {} KiB", MAX_BYTES >> 10);
        let File { name, description, limits, provider, tool, policy, bridge } =
            toml::from_str(text).map_err(|error| {
                anyhow!(
                    "plugin.toml:{}: {}",
                    line_at(text, error.span().map_or(0, |span| span.start)),
                    error.message().trim()
                )
            })?;
        check_name(&name)?;
        let mut kinds = [
            provider.map(PluginKind::Provider),
            tool.map(PluginKind::Tool),
            policy.map(PluginKind::Policy),
            bridge.map(PluginKind::Bridge),
        ]
        .into_iter()
        .flatten();
        match (kinds.next(), kinds.next()) {
            (Some(spec), None) => Ok(Manifest { name, description, limits, spec }),
            _ => bail!("plugin.toml needs exactly one table for its kind, such as [provider] or [tool]"),
        }
    }

    /// The checks that are too slow for each start-up.
    pub fn validate(&self) -> Result<()> {
        self.limits.validate()?;
        ensure!(self.description.len() <= 1000, "the description is over 1,000 bytes");
        for origin in self.spec.origins() {
            let host = Url::parse(origin)
                .ok()
                .filter(|url| ["http", "https"].contains(&url.scheme()) && url.username().is_empty());
            let host = host
                .as_ref()
                .and_then(Url::host_str)
                .map(|host| host.strip_prefix("*.").filter(|rest| rest.contains('.')).unwrap_or(host));
            ensure!(
                host.is_some_and(|host| !host.contains('*')),
                "'{origin}' is not an address such as https://api.example.com"
            );
        }
        if let Some(key) = self.spec.key() {
            let has_place = key
                .placeholder
                .as_ref()
                .map_or(key.header.parse::<http::HeaderName>().is_ok(), |text| !text.is_empty());
            ensure!(has_place, "'{}' is not a header's name", key.header);
            key.pattern.as_deref().map(Regex::new).transpose()?;
            ensure!(
                self.spec.origins().first().is_some_and(|origin| !origin.contains('*')),
                "a key needs an origin to go to"
            );
        }
        if let PluginKind::Provider(provider) = &self.spec {
            for (name, preset) in &provider.presets {
                check_name(name)?;
                Url::parse(&preset.base_url)
                    .map_err(|error| anyhow!("the preset {name} has a bad address: {error}"))?;
            }
        } else {
            ensure!(
                self.spec.key().is_none_or(|key| key.token_variable.is_none()),
                "only a provider has a token-variable"
            );
        }
        if let PluginKind::Bridge(bridge) = &self.spec {
            ensure!(!bridge.origins.is_empty(), "a bridge needs an origin");
            let are_sane = bridge.message_size >= 200 && bridge.spacing_ms <= 60_000;
            ensure!(are_sane, "message-size must be at least 200, and spacing-ms at most 60000");
        }
        if let PluginKind::Tool(tool) = &self.spec {
            let schema: serde_json::Value =
                serde_json::from_str(&tool.schema).map_err(|error| anyhow!("the schema is not JSON: {error}"))?;
            ensure!(schema["type"] == "object", "the schema must have \"type\": \"object\"");
            for glob in tool.read.iter().chain(&tool.write) {
                Pattern::new(glob)?;
            }
        }
        Ok(())
    }

    /// The names that no other plugin may use: its own, and those of the variables that hold its key or steer it.
    pub(super) fn claims(&self) -> Vec<&String> {
        let mut names = vec![&self.name];
        match &self.spec {
            PluginKind::Provider(provider) => names.extend(provider.claims()),
            PluginKind::Policy(policy) => names.extend(policy.modes.keys()),
            other => names.extend(other.key().and_then(|key| key.variable.as_ref())),
        }
        names
    }
}

impl ProviderSpec {
    /// Its aliases and its variables, and those of its presets.
    pub fn claims(&self) -> impl Iterator<Item = &String> {
        let key_variable = self.key.as_ref().and_then(|key| key.variable.as_ref());
        let issuer_variable = self.sign_in.as_ref().and_then(|sign_in| sign_in.issuer_variable.as_ref());
        let token_variable = self.key.as_ref().and_then(|key| key.token_variable.as_ref());
        let presets = self
            .presets
            .iter()
            .flat_map(|(name, preset)| [name].into_iter().chain(&preset.aliases).chain(&preset.key_variable));
        let variables =
            key_variable.into_iter().chain(token_variable).chain(issuer_variable).chain(self.header_variables.values());
        self.aliases.iter().chain(&self.base_url_variable).chain(variables).chain(presets)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_manifest_is_refused_or_has_a_safe_name() {
        let samples = [
            include_str!("../../../plugins/providers/openai/plugin.toml"),
            include_str!("../../../plugins/bridges/telegram/plugin.toml"),
            include_str!("../../../plugins/tools/jq/plugin.toml"),
        ];
        crate::mutation::check_spoiled(&samples, 1500, |text| {
            let Ok(manifest) = Manifest::parse(&text) else { return };
            if manifest.validate().is_err() {
                return;
            }
            assert!(!manifest.capabilities().is_empty() && !manifest.name.contains(['/', '.', '*']));
        });
    }
}
