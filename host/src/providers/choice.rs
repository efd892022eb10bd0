//! Chooses a provider and model from flags, settings and what the machine offers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::Model;
use super::account::{Account, key_of};
use crate::config::{ConfigDir, Settings, expand_home, variable};
use crate::net::Http;
use crate::plugins::{self, Limits, Plugin, Runtime};

/// How long a server that nobody named gets to show that it is running.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(3);

/// What the user asked for. Anything left out is chosen for them.
#[derive(Clone, Default)]
pub struct Wish {
    pub provider: Option<String>,
    pub profile: Option<String>,
    pub model: Option<String>,
}

impl Wish {
    /// Fills the gaps from an earlier choice, without mixing one provider's model with another.
    pub fn or(mut self, provider: Option<&str>, model: Option<&str>) -> Self {
        if self.provider.is_none() || provider.is_none() || self.provider.as_deref() == provider {
            self.provider = self.provider.or(provider.map(Into::into));
            self.model = self.model.or(model.map(Into::into));
        }
        self
    }
}

/// The providers that are installed, and what they share.
pub struct Providers {
    plugins: Vec<Arc<Plugin>>,
    settings: Settings,
    config: ConfigDir,
    http: Arc<Http>,
    runtime: OnceLock<Arc<Runtime>>,
}

impl Providers {
    pub fn new(config: &ConfigDir, settings: &Settings) -> Result<Self> {
        let ca_file = variable("CONTEXT_CA_FILE").or(settings.ca_file.clone()).map(|file| expand_home(&file));
        Ok(Providers {
            plugins: plugins::bundled()?.into_iter().map(Arc::new).collect(),
            settings: settings.clone(),
            config: config.clone(),
            http: Arc::new(Http::new(ca_file)),
            runtime: OnceLock::new(),
        })
    }

    /// The name and description of each.
    pub fn listed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.plugins.iter().map(|plugin| (plugin.manifest.name.as_str(), plugin.manifest.description.as_str()))
    }

    /// Fails if the wish names something that does not exist.
    pub fn check(&self, wish: &Wish) -> Result<()> {
        if let Some(profile) = wish.profile.as_deref().filter(|&profile| profile != "default") {
            bail!("there is no profile '{profile}'. The only one is 'default', which the environment describes");
        }
        wish.provider.as_deref().map_or(Ok(()), |name| self.named(name).map(drop))
    }

    /// `earlier` is the provider and model of a conversation being resumed.
    pub async fn choose(&self, mut wish: Wish, earlier: Option<(&str, &str)>) -> Result<Model> {
        wish.provider = wish.provider.or_else(|| self.maker_of(wish.model.as_deref()?));
        if let Some((provider, model)) = earlier {
            wish = wish.or(Some(provider), Some(model));
        }
        let settings = &self.settings;
        let usual = settings.provider.clone().or_else(|| self.maker_of(settings.model.as_deref()?));
        let wish = wish.or(usual.as_deref(), settings.model.as_deref());
        let with_key = || self.plugins.iter().find(|plugin| key_of(&plugin.manifest).is_some());
        if let Some(plugin) = wish.provider.as_deref().map(|name| self.named(name)).transpose()?.or_else(with_key) {
            return self.model_of(plugin, wish.model).await;
        }
        for plugin in self.plugins.iter().filter(|plugin| plugin.manifest.provider.key.is_none()) {
            let model = self.unnamed_model(plugin)?;
            // Compiling is not the server's delay.
            model.component().await?;
            if let Ok(Ok(listed)) = tokio::time::timeout(DISCOVERY_TIMEOUT, model.siblings()).await {
                return first_of(model, wish.model.into_iter().chain(listed));
            }
        }
        Err(self.nothing_set_up())
    }

    /// The provider whose models have names like this one, if it has a key.
    fn maker_of(&self, model: &str) -> Option<String> {
        let mut manifests =
            self.plugins.iter().map(|plugin| &plugin.manifest).filter(|manifest| key_of(manifest).is_some());
        let maker =
            manifests.find(|manifest| manifest.provider.model_prefixes.iter().any(|prefix| model.starts_with(prefix)));
        maker.map(|manifest| manifest.name.clone())
    }

    fn named(&self, name: &str) -> Result<&Arc<Plugin>> {
        let known = || self.listed().map(|(name, _)| name).collect::<Vec<_>>().join(", ");
        let found = self.plugins.iter().find(|plugin| plugin.manifest.name == name);
        found.with_context(|| format!("there is no provider '{name}'. Choose one of: {}", known()))
    }

    async fn model_of(&self, plugin: &Arc<Plugin>, name: Option<String>) -> Result<Model> {
        let model = self.unnamed_model(plugin)?;
        let names = match name.or(plugin.manifest.provider.default_model.clone()) {
            Some(name) => vec![name],
            None => model.siblings().await?,
        };
        first_of(model, names)
    }

    fn unnamed_model(&self, plugin: &Arc<Plugin>) -> Result<Model> {
        let account = Account::from_environment(&plugin.manifest, &self.settings, self.http.clone())?;
        Ok(Model::new(self.runtime()?, plugin.clone(), account, self.settings.clone()))
    }

    fn runtime(&self) -> Result<Arc<Runtime>> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime.clone());
        }
        let runtime = Runtime::new(self.config.compile_cache(), Limits::default())?;
        Ok(self.runtime.get_or_init(|| Arc::new(runtime)).clone())
    }

    /// Compiles each plugin, unless it is in the cache.
    pub fn check_plugins(&self) -> impl Iterator<Item = Result<String>> {
        self.plugins.iter().map(|plugin| {
            let name = &plugin.manifest.name;
            self.runtime()?
                .check(plugin)
                .with_context(|| format!("{name} does not load. Install Context Code again"))?;
            Ok(format!("{name} loads"))
        })
    }

    /// What the environment gives each provider. No request is made.
    pub fn describe_accounts(&self) -> impl Iterator<Item = Result<String>> {
        self.plugins.iter().map(|plugin| {
            let manifest = &plugin.manifest;
            let account = Account::from_environment(manifest, &self.settings, self.http.clone())?;
            let key = manifest.provider.key.as_ref().filter(|_| key_of(manifest).is_some());
            let key = key.map_or("no key".into(), |key| format!("the key in {}", key.variable));
            Ok(format!("{}/default: {} with {key}", manifest.name, account.gate.base_url()))
        })
    }

    fn nothing_set_up(&self) -> anyhow::Error {
        let manifests = || self.plugins.iter().map(|plugin| &plugin.manifest);
        let variables: Vec<_> =
            manifests().filter_map(|manifest| Some(manifest.provider.key.as_ref()?.variable.as_str())).collect();
        let keyless = manifests().filter(|manifest| manifest.provider.key.is_none());
        let servers: Vec<_> =
            keyless.map(|manifest| format!("{} at {}", manifest.name, manifest.provider.base_url)).collect();
        anyhow!(
            "no model is set up yet.\nFor a hosted one, set {}.\nFor a local one, start {} with a model that can call tools.",
            variables.join(" or "),
            servers.join(" or ")
        )
    }
}

fn first_of(mut model: Model, names: impl IntoIterator<Item = String>) -> Result<Model> {
    model.issuer.model = names.into_iter().next().unwrap_or_default();
    ensure!(
        !model.issuer.model.is_empty(),
        "{} has no models. Add one there, or name one with --model",
        model.issuer.provider
    );
    Ok(model)
}
