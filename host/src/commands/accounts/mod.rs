//! The commands about providers, profiles, models and what they cost.

pub mod cost;
pub mod limits;
pub mod login;
pub mod model;
pub mod profile;
pub mod provider;
pub mod status;

use std::sync::Arc;

use anyhow::Result;
use context_language::{Context as _, tr};

use super::{Context, View};
use crate::store::Profile;

impl Context<'_> {
    /// This terminal's profile, as it is now stored; else the one that a new process would use.
    pub(super) fn profile_if_any(&self) -> Result<Option<Profile>> {
        let Some(own) = self.model.map(|model| &model.account.profile) else {
            return self.engine.host.providers().active();
        };
        let stored = self.engine.host.providers().profiles()?.into_iter().find(|stored| stored.is(own));
        Ok(Some(stored.unwrap_or_else(|| Profile::unsaved(&own.provider, &own.name))))
    }

    fn profile(&self) -> Result<Profile> {
        self.profile_if_any()?.context("no provider is chosen yet. Start with `context provider` or `context login`")
    }

    fn is_using(&self, profile: &Profile) -> bool {
        self.profile_if_any().is_ok_and(|own| own.is_some_and(|own| own.is(profile)))
    }

    /// Makes a profile the active one, here and for new processes.
    fn switch_to(&self, profile: &Profile) -> Result<View> {
        let profile = self.engine.host.store.activate(profile)?;
        let account = self.engine.host.providers().account(profile.clone())?;
        account.forget_being_spent();
        if self.model.is_none() {
            let fault = account.check().err().map_or(View::nothing(), |fault| View::warning(tr!("{fault:#}.")));
            return Ok(View::text(tr!("Using {profile}.")).and(fault));
        }
        let providers = self.engine.host.providers().clone();
        Ok(View::wait(tr!("Changing"), async move { providers.model(profile, None).await }, |_, model| {
            let model = model?;
            let fault = model.check().err().map_or(View::nothing(), |fault| View::warning(tr!("{fault:#}.")));
            Ok(View::text(tr!("Using {model}.")).and(fault).and(View::Use(Arc::new(model))))
        }))
    }

    /// Has the REPL take up a change to its profile, and keep its model.
    fn reload_profile(&self) -> Result<View> {
        let Some(model) = self.model else { return Ok(View::nothing()) };
        let providers = self.engine.host.providers().clone();
        let profile = self.profile()?;
        let name = Some(model.issuer.model.clone()).filter(|name| !name.is_empty());
        Ok(View::wait(tr!("Changing"), async move { providers.model(profile, name).await }, |_, model| {
            Ok(View::Use(Arc::new(model?)))
        }))
    }
}
