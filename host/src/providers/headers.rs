//! A profile's extra headers. They may hold a gateway's key, so they are stored and sent as keys are.

use std::collections::BTreeMap;

use anyhow::Result;
use context_language::{Context, message};

use super::Providers;
use crate::config::variable;
use crate::plugins::Key;
use crate::store::Profile;

impl Providers {
    /// By their names, in lower case.
    pub fn headers(&self, profile: &Profile) -> Result<BTreeMap<String, String>> {
        let stored = if profile.has_headers { self.store.secret(&profile.headers_name())? } else { None };
        let parsed = stored.map(|bytes| serde_json::from_slice(&bytes).ok());
        parsed.unwrap_or(Some(BTreeMap::new())).with_context(|| message!("the headers of {profile} are damaged"))
    }

    /// Without a value, the header is removed.
    pub fn set_header(&self, profile: &Profile, name: &str, value: Option<&str>) -> Result<Profile> {
        let mut headers = self.headers(profile)?;
        let name = name.trim_end_matches(':').to_lowercase();
        match value.map(str::trim) {
            Some(value) => {
                Key::in_extra_header(&name, value)?;
                headers.insert(name, value.into());
            }
            None => drop(headers.remove(&name).with_context(|| message!("{profile} has no header {name}"))?),
        }
        let profile = self.store.save_profile(profile)?;
        if headers.is_empty() {
            self.store.delete_secret(&profile.headers_name())?;
        } else {
            self.store.set_secret(&profile.headers_name(), &serde_json::to_vec(&headers)?)?;
        }
        Ok(Profile { has_headers: !headers.is_empty(), ..profile })
    }

    /// Those that the manifest takes from the environment, and then the profile's own.
    pub(super) fn header_keys(&self, profile: &Profile) -> Result<Vec<Key>> {
        let from_variables = self.manifest(&profile.provider)?.spec.header_variables.iter();
        let from_variables = from_variables.filter_map(|(header, name)| Some((header.clone(), variable(name)?)));
        from_variables.chain(self.headers(profile)?).map(|(name, value)| Key::in_extra_header(&name, &value)).collect()
    }
}
