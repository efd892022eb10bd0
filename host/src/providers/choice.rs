//! Chooses a profile and a model from flags, the store and what the machine offers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, Message, bail, message};

use super::credential::in_environment;
use super::listing::Listed;
use super::{Account, Model, Providers};
use crate::config::variable;
use crate::plugins::ProviderSpec;
use crate::store::{Profile, Route};

/// How long a server that nobody named gets to show that it is running.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(3);

/// What the user asked for. Anything left out is chosen for them.
#[derive(Clone, Default)]
pub struct ModelSelector {
    pub provider: Option<String>,
    /// `NAME`, or `PROVIDER/NAME`.
    pub profile: Option<String>,
    pub model: Option<String>,
}

/// The error when there is nothing to choose from.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NothingSetUp(Message);

impl Providers {
    /// The saved ones, most recently active first, and then those that only the environment describes.
    pub fn profiles(&self) -> Result<Vec<Profile>> {
        let mut profiles = self.store.profiles()?;
        profiles.retain(|profile| self.named(&profile.provider).is_ok());
        for manifest in self.manifests() {
            let has_address = manifest.spec.base_url_variable.as_deref().and_then(variable).is_some();
            let implied = Profile::unsaved(&manifest.name, Profile::DEFAULT);
            if (has_address || in_environment(manifest).is_some()) && !profiles.iter().any(|saved| saved.is(&implied)) {
                profiles.push(implied);
            }
        }
        Ok(profiles)
    }

    /// A provider's profile of this name, or its most recently active. It may not be saved yet.
    pub fn profile_or_new(&self, provider: &str, name: Option<&str>) -> Result<Profile> {
        let provider = &self.manifest(provider)?.name;
        let fits = |profile: &Profile| profile.provider == *provider && name.is_none_or(|name| profile.name == name);
        let found = self.profiles()?.into_iter().find(fits);
        Ok(found.unwrap_or_else(|| Profile::unsaved(provider, name.unwrap_or(Profile::DEFAULT))))
    }

    /// The same, but a name other than `default` must exist.
    pub fn profile(&self, provider: &str, name: Option<&str>) -> Result<Profile> {
        match self.profile_or_new(provider, name)? {
            profile if profile.id.is_some() || profile.name == Profile::DEFAULT => Ok(profile),
            profile => {
                bail!("there is no profile {profile}. `profile list` shows them, and `login` makes one")
            }
        }
    }

    /// Finds `PROVIDER/NAME`, or a name or agent name that only one profile has.
    pub fn find_profile(&self, reference: &str) -> Result<Profile> {
        if let Some((provider, name)) = reference.split_once('/') {
            return self.profile(provider, Some(name));
        }
        let mut found = self.profiles()?;
        found.retain(|profile| profile.name == reference || profile.agent_name == reference);
        match &found[..] {
            [only] => Ok(only.clone()),
            [] => bail!("there is no profile '{reference}'. `profile list` shows them"),
            [first, second, ..] => bail!("'{reference}' could be {first} or {second}. Name the provider too"),
        }
    }

    /// The one that a new process starts with, short of looking for a local server.
    pub fn active(&self) -> Result<Option<Profile>> {
        let mut profiles = self.profiles()?;
        let has_variable = |profile: &Profile| {
            self.manifest(&profile.provider).is_ok_and(|manifest| in_environment(manifest).is_some())
        };
        let position = (profiles.iter().position(|profile| profile.was_active))
            .or_else(|| profiles.iter().position(has_variable))
            .or_else(|| profiles.iter().position(|profile| profile.has_credential));
        Ok(position.map(|position| profiles.swap_remove(position)))
    }

    /// The profile that the selector names, if it names one. Fails if that does not exist.
    pub fn selected(&self, selector: &ModelSelector) -> Result<Option<Profile>> {
        match (selector.provider.as_deref(), selector.profile.as_deref()) {
            (None, None | Some(Profile::DEFAULT)) => Ok(None),
            (None, Some(reference)) => self.find_profile(reference).map(Some),
            (Some(provider), name) => {
                let own = name
                    .map(|name| name.strip_prefix(provider).and_then(|rest| rest.strip_prefix('/')).unwrap_or(name));
                self.profile(provider, own).map(Some)
            }
        }
    }

    /// `earlier` is what a conversation that is being resumed last used.
    pub async fn choose(self: &Arc<Self>, selector: &ModelSelector, earlier: Option<&Route>) -> Result<Model> {
        let selected = self.selected(selector)?;
        let active = self.active()?;
        let earlier =
            earlier.filter(|earlier| selected.as_ref().is_none_or(|selected| selected.provider == earlier.provider));
        // If its profile is gone, the conversation at least stays with its provider.
        let resumed = earlier.filter(|_| selector.profile.is_none()).map(|Route { provider, profile, .. }| {
            self.profile(provider, Some(profile)).or_else(|_| self.profile(provider, None))
        });
        let is_unnamed = selected.is_none();
        let is_left_to_us = is_unnamed && earlier.is_none() && selector.profile.is_none();
        let mut profile = resumed.transpose()?.or(selected).or(active);
        if let Some(model) = selector.model.as_deref().filter(|_| is_unnamed) {
            profile = self.maker_of(model, profile)?;
        }
        let Some(mut profile) = profile else { return self.discover(selector.model.clone()).await };
        if is_left_to_us
            && self.may_be_unmeant(&profile, selector.model.as_deref())
            && let Some((account, listed)) = self.local_server().await
            && let Some(first) = listed.into_iter().next()
        {
            return Ok(Model::new(account, Ok(selector.model.clone().unwrap_or(first.id))));
        }
        if is_unnamed && selector.profile.is_some() {
            profile = self.profile(&profile.provider, selector.profile.as_deref())?;
        }
        let earlier = earlier.filter(|earlier| earlier.provider == profile.provider && !earlier.model.is_empty());
        self.model(profile, selector.model.clone().or(earlier.map(|earlier| earlier.model.clone()))).await
    }

    /// With no name: the profile's last model, else the provider's default, else the first that it lists.
    pub async fn model(self: &Arc<Self>, profile: Profile, name: Option<String>) -> Result<Model> {
        let account = self.account(profile)?;
        let name = match name.or(account.profile.model.clone()).or(account.manifest().spec.default_model.clone()) {
            Some(name) => Ok(name),
            None => match account.list_models().await.map(|models| models.into_iter().next()) {
                Ok(Some(first)) => Ok(first.id),
                Ok(None) => Err(message!(
                    "{} lists no models. Name one with /model NAME or --model, or add one there",
                    account.profile
                )),
                Err(error) => Err(message!("{error}\nThen choose a model with /model or --model")),
            },
        };
        Ok(Model::new(account, name))
    }

    /// The model that a subagent's or a command's file asks for, on the same account. Such files are often written for
    /// another provider, and then there is none.
    pub async fn model_beside(self: &Arc<Self>, present: &Arc<Model>, name: &str) -> Result<Option<Arc<Model>>> {
        let spec = &present.account.manifest().spec;
        let name = spec.model_aliases.get(&name.to_lowercase()).map_or(name, String::as_str);
        if name == "inherit" || name == present.issuer.model {
            return Ok(Some(present.clone()));
        }
        let makes = |spec: &ProviderSpec| spec.model_prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_anothers = |spec: &ProviderSpec| makes(spec) || spec.model_aliases.contains_key(name);
        let is_own = makes(spec) || spec.model_aliases.values().any(|own| own == name);
        if !is_own && self.manifests().any(|manifest| is_anothers(&manifest.spec)) {
            return Ok(None);
        }
        Ok(Some(Arc::new(self.model(present.account.profile.clone(), Some(name.into())).await?)))
    }

    /// The first model in the user's chain whose profile has not been tried, and can be used.
    pub async fn fallback(self: &Arc<Self>, tried: &[Profile]) -> Result<Option<Model>> {
        for profile in self.fallbacks()?.into_iter().filter(|profile| !tried.iter().any(|other| other.is(profile))) {
            let model = self.model(profile, None).await?;
            if model.check().is_ok() && model.account.spent().is_none() {
                return Ok(Some(model));
            }
        }
        Ok(None)
    }

    pub fn fallbacks(&self) -> Result<Vec<Profile>> {
        let mut chain = self.profiles()?;
        chain.retain(|profile| profile.fallback.is_some());
        chain.sort_by_key(|profile| profile.fallback);
        Ok(chain)
    }

    /// A hosted model's name chooses its maker. A server with no models of its own may serve any name, so it keeps the request.
    fn maker_of(&self, model: &str, usual: Option<Profile>) -> Result<Option<Profile>> {
        let prefixes = |profile: &Profile| {
            self.manifest(&profile.provider).map_or(&[][..], |manifest| &manifest.spec.model_prefixes)
        };
        let makes = |profile: &Profile| prefixes(profile).iter().any(|prefix| model.starts_with(prefix));
        if usual.as_ref().is_some_and(|usual| makes(usual) || prefixes(usual).is_empty()) {
            return Ok(usual);
        }
        Ok(self.profiles()?.into_iter().find(makes).or(usual))
    }

    /// Whether a profile comes only from a key that may be set for another program. Work that has been staying on this
    /// machine must not go to a hosted service because of that.
    fn may_be_unmeant(&self, profile: &Profile, model: Option<&str>) -> bool {
        let Ok(manifest) = self.manifest(&profile.provider) else { return false };
        let names_its_model = |prefix: &String| model.is_some_and(|model| model.starts_with(prefix));
        profile.id.is_none() && manifest.spec.yields && !manifest.spec.model_prefixes.iter().any(names_its_model)
    }

    /// The first server on this machine that answers, and its models.
    async fn local_server(self: &Arc<Self>) -> Option<(Arc<Account>, Vec<Listed>)> {
        for manifest in self.manifests().filter(|manifest| manifest.spec.discover) {
            // Compiling is not the server's delay.
            if let Ok(account) = self.profile(&manifest.name, None).and_then(|profile| self.account(profile))
                && account.component().await.is_ok()
                && let Ok(Ok(listed)) = tokio::time::timeout(DISCOVERY_TIMEOUT, account.list_models()).await
            {
                return Some((account, listed));
            }
        }
        None
    }

    async fn discover(self: &Arc<Self>, name: Option<String>) -> Result<Model> {
        if let Some((account, listed)) = self.local_server().await {
            let name = name.or(listed.into_iter().next().map(|first| first.id));
            let name = name.with_context(|| {
                let provider = &account.profile.provider;
                NothingSetUp(message!("{} has no models. Add one there, or run `context login`", provider))
            })?;
            return Ok(Model::new(account, Ok(name)));
        }
        let local = self.manifests().filter(|manifest| manifest.spec.discover);
        let variables: Vec<_> = self
            .manifests()
            .filter(|manifest| !manifest.spec.yields)
            .filter_map(|manifest| manifest.spec.key.as_ref()?.variable.as_deref())
            .collect();
        let servers = local.map(|manifest| Message::from(manifest.name.clone()));
        let servers = servers.reduce(|first, second| message!("{first} or {second}")).unwrap_or_default();
        bail!(NothingSetUp(message!(
            "no model is set up yet. Run `context` in a terminal to be guided.\nFor a hosted one, run `context login`, or set a key such as {}.\nFor a local one, start {servers} with a model that can call tools.",
            variables.join(", ")
        )))
    }
}
