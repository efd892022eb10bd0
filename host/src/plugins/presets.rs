//! A preset is a provider that is only data: another name, address and key for the component of the manifest that has it.

use std::sync::Arc;

use serde::Deserialize;

use super::manifest::{KeyRule, ProviderSpec};
use super::{Manifest, Plugin};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Preset {
    description: String,
    pub base_url: String,
    default_model: Option<String>,
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Without one, a key is as optional as the manifest's own.
    pub key_variable: Option<String>,
    key_help: Option<String>,
}

pub(super) fn of(plugin: &Plugin) -> impl Iterator<Item = Arc<Plugin>> {
    let own = &plugin.manifest.spec;
    own.presets.iter().map(|(name, preset)| {
        let preset = preset.clone();
        let key = own.key.clone().map(|rule| KeyRule {
            optional: rule.optional && preset.key_variable.is_none(),
            help: preset.key_help.unwrap_or(rule.help.clone()),
            variable: preset.key_variable.clone(),
            token_variable: None,
            ..rule
        });
        // A preset with a key of its own is a hosted service, which is neither slow to load nor restarted.
        let is_local = preset.key_variable.is_none();
        let spec = ProviderSpec {
            base_url: preset.base_url,
            default_model: preset.default_model,
            aliases: preset.aliases,
            key,
            yields: true,
            incremental: own.incremental,
            efforts: own.efforts.clone(),
            preferred_domain: own.preferred_domain.clone(),
            idle_timeout_seconds: own.idle_timeout_seconds.filter(|_| is_local),
            listing_hours: own.listing_hours.filter(|_| is_local),
            ..ProviderSpec::default()
        };
        let manifest =
            Manifest { name: name.clone(), description: preset.description, limits: plugin.manifest.limits, spec };
        Arc::new(Plugin { manifest, code: plugin.code.clone() })
    })
}
