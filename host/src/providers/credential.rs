//! A profile's key or sign-in: where it comes from, and how it is saved and forgotten.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::oauth::Tokens;
use super::{Account, Providers};
use crate::config::variable;
use crate::plugins::Manifest;
use crate::plugins::chat::ErrorKind;
use crate::store::Profile;

/// Its JSON is what `secure_storage` holds.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    Key(String),
    SignIn(Tokens),
}

/// Where an account's credential comes from.
#[derive(Clone, PartialEq)]
pub enum CredentialSource {
    Stored,
    /// With the user's address, where the service gave it.
    SignedIn(String),
    Variable(String),
    NotNeeded,
    Missing,
}

impl std::fmt::Display for CredentialSource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            CredentialSource::Stored => write!(formatter, "stored key"),
            CredentialSource::SignedIn(user) if user.is_empty() => write!(formatter, "signed in"),
            CredentialSource::SignedIn(user) => write!(formatter, "signed in as {user}"),
            CredentialSource::Variable(name) => write!(formatter, "key in {name}"),
            CredentialSource::NotNeeded => write!(formatter, "no key needed"),
            CredentialSource::Missing => write!(formatter, "no key"),
        }
    }
}

/// The variable that holds this provider's key, and the key, if it is set.
pub fn in_environment(manifest: &Manifest) -> Option<(&str, String)> {
    let name = manifest.spec.key.as_ref()?.variable.as_deref()?;
    Some((name, variable(name)?))
}

impl Providers {
    pub(super) fn stored_credential(&self, profile: &Profile) -> Result<Option<Credential>> {
        let bytes = if profile.has_credential { self.store.secret(&profile.secret_name())? } else { None };
        // The parser's complaint could quote the secret.
        let parse = |bytes: Vec<u8>| {
            serde_json::from_slice(&bytes).or_else(|_| bail!("the credential of {profile} is damaged. Log in again"))
        };
        bytes.map(parse).transpose()
    }

    pub(super) fn save_credential(&self, profile: &Profile, credential: &Credential) -> Result<Profile> {
        let profile = self.store.save_profile(profile)?;
        self.store.set_secret(&profile.secret_name(), &serde_json::to_vec(credential)?)?;
        Ok(Profile { has_credential: true, ..profile })
    }

    /// Checks a key against its service and stores it. Also gives the reason if it could not be checked.
    pub async fn log_in(self: &Arc<Self>, profile: &Profile, typed: &str) -> Result<(Profile, Option<String>)> {
        let manifest = self.manifest(&profile.provider)?;
        let Some(rule) = &manifest.spec.key else { bail!("{} needs no login", manifest.name) };
        let key = rule.read(typed)?;
        let credential = Credential::Key(key.into());
        let account = Account::new(self.clone(), profile.clone(), Ok(Some(credential.clone())))?;
        account.check()?;
        let doubt = match account.verify().await {
            Err(error) if error.kind == ErrorKind::Auth => {
                bail!("{} rejected the key, so it was not saved: {}", manifest.name, error.reason)
            }
            verdict => verdict.err().map(|error| error.reason),
        };
        self.revoke(profile).await;
        Ok((self.save_credential(profile, &credential)?, doubt))
    }

    /// Deletes a profile's credential. Gives the reason if the service could not be told.
    pub async fn log_out(&self, profile: &Profile) -> Result<Option<String>> {
        let failure = self.revoke(profile).await;
        self.store.delete_secret(&profile.secret_name())?;
        Ok(failure)
    }

    async fn revoke(&self, profile: &Profile) -> Option<String> {
        let Ok(Some(Credential::SignIn(tokens))) = self.stored_credential(profile) else { return None };
        tokens.revoke(&self.http).await.err().map(|error| format!("{error:#}"))
    }
}
