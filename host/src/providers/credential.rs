//! A profile's key or sign-in: where it comes from, and how it is saved and forgotten.

use std::sync::Arc;

use anyhow::Result;
use context_language::{Message, bail, message};
use serde::{Deserialize, Serialize};

use super::oauth::Tokens;
use super::{Account, Providers};
use crate::config::variable;
use crate::plugins::Manifest;
use crate::plugins::chat::ErrorKind;
use crate::store::{Field, Profile};

/// Its JSON is what `secure_storage` holds.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    Key(String),
    SignIn(Tokens),
    /// It prints a token.
    Command(String),
}

/// Where an account's credential comes from.
#[derive(Clone, PartialEq)]
pub enum CredentialSource {
    Stored,
    /// With the user's address, where the service gave it.
    SignedIn(String),
    Variable(String),
    Command,
    NotNeeded,
    Missing,
}

impl std::fmt::Display for CredentialSource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let words = match self {
            CredentialSource::Stored => message!("stored key"),
            CredentialSource::SignedIn(user) if user.is_empty() => message!("signed in"),
            CredentialSource::SignedIn(user) => message!("signed in as {user}"),
            CredentialSource::Variable(name) => message!("key in {name}"),
            CredentialSource::Command => message!("token from a command"),
            CredentialSource::NotNeeded => message!("no key needed"),
            CredentialSource::Missing => message!("no key"),
        };
        write!(formatter, "{words}")
    }
}

/// The variable that holds this provider's key or token, and its value, if it is set.
pub fn in_environment(manifest: &Manifest) -> Option<(&str, String)> {
    let rule = manifest.spec.key.as_ref()?;
    [&rule.variable, &rule.token_variable].into_iter().flatten().find_map(|name| Some((name.as_str(), variable(name)?)))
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

    /// A new address is saved only now, so that a login that fails does not send the old key there.
    pub(super) fn save_credential(&self, profile: &Profile, credential: &Credential) -> Result<Profile> {
        let profile = self.store.set_in_profile(profile, Field::BaseUrl, profile.base_url.as_deref())?;
        self.store.set_secret(&profile.secret_name(), &serde_json::to_vec(credential)?)?;
        Ok(Profile { has_credential: true, ..profile })
    }

    /// Checks a key against its service and stores it. Also gives the reason if it could not be checked.
    pub async fn log_in(self: &Arc<Self>, profile: &Profile, typed: &str) -> Result<(Profile, Option<Message>)> {
        let manifest = self.manifest(&profile.provider)?;
        let Some(rule) = &manifest.spec.key else { bail!("{} needs no login", manifest.name) };
        self.check_and_save(profile, Credential::Key(rule.read(typed)?.into())).await
    }

    /// The same for a command that prints a token.
    pub async fn log_in_by_command(
        self: &Arc<Self>,
        profile: &Profile,
        command: &str,
    ) -> Result<(Profile, Option<Message>)> {
        self.check_and_save(profile, Credential::Command(command.into())).await
    }

    async fn check_and_save(
        self: &Arc<Self>,
        profile: &Profile,
        credential: Credential,
    ) -> Result<(Profile, Option<Message>)> {
        let account = Account::new(self.clone(), profile.clone(), Ok(Some(credential.clone())))?;
        account.check()?;
        // The check below gives up sooner than such a command may take.
        account.renew_token(false).await?;
        let doubt = match account.verify().await {
            Err(error) if error.kind == ErrorKind::Auth => {
                bail!("{} rejected the key, so it was not saved: {}", profile.provider, error.reason)
            }
            verdict => verdict.err().map(|error| error.reason),
        };
        self.revoke(profile).await;
        Ok((self.save_credential(profile, &credential)?, doubt))
    }

    /// Deletes a profile's credential. Gives the reason if the service could not be told.
    pub async fn log_out(&self, profile: &Profile) -> Result<Option<Message>> {
        let failure = self.revoke(profile).await;
        self.store.delete_secret(&profile.secret_name())?;
        // The id that a sign-in was issued is bound to that user, and the next may be another.
        if profile.client_id.is_some() {
            self.store.set_in_profile(profile, Field::ClientId, None)?;
        }
        Ok(failure)
    }

    async fn revoke(&self, profile: &Profile) -> Option<Message> {
        let Ok(Some(Credential::SignIn(tokens))) = self.stored_credential(profile) else { return None };
        tokens.revoke(&self.http).await.err().map(|error| message!("{error:#}"))
    }
}
