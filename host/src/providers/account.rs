//! One profile, ready for use: its endpoint and credential behind a gate, and its plugin.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, Message, anyhow, ensure, message};
use tokio::sync::OnceCell;
use url::Url;

use super::address::parse_address;
use super::credential::{Credential, CredentialSource, in_environment};
use super::failure::Failure;
use super::oauth::Tokens;
use super::token_command::TokenCommand;
use super::{Providers, retry};
use crate::config::{digest, variable};
use crate::conversation::{Events, lock};
use crate::plugins::chat::{self, ErrorKind};
use crate::plugins::{Gate, Key, Manifest, Plugin, ProviderComponent};
use crate::store::Profile;

/// Generous, because a service may say nothing while the model writes a long file.
const IDLE_TIMEOUT_SECONDS: u64 = 300;
/// For a request that is not for a reply, and that someone is waiting for.
const QUERY_TIMEOUT: Duration = Duration::from_secs(8);

/// It exists even if it cannot be used yet, as between `/provider` and `/login`.
pub struct Account {
    pub profile: Profile,
    pub source: CredentialSource,
    pub has_own_address: bool,
    /// Tells accounts apart without revealing them.
    pub fingerprint: String,
    pub(super) providers: Arc<Providers>,
    plugin: Arc<Plugin>,
    gate: Arc<Gate>,
    /// Why no request may be made.
    fault: Option<Message>,
    tokens: Mutex<Option<Tokens>>,
    token_command: Option<TokenCommand>,
    component: OnceCell<ProviderComponent>,
}

/// A failure that retrying did not cure.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub kind: ErrorKind,
    /// The service's own words.
    pub reason: Message,
    /// Those, with their source and what to do next.
    message: Message,
}

impl From<anyhow::Error> for ModelError {
    fn from(error: anyhow::Error) -> Self {
        ModelError { kind: ErrorKind::BadRequest, reason: message!("{error:#}"), message: message!("{error:#}") }
    }
}

impl Providers {
    pub fn account(self: &Arc<Self>, profile: Profile) -> Result<Arc<Account>> {
        let stored = self.stored_credential(&profile);
        Account::new(self.clone(), profile, stored).map(Arc::new)
    }

    /// Reads an address that the user wants to save.
    pub fn address(&self, provider: &str, typed: &str) -> Result<String> {
        let usual = Url::parse(&self.manifest(provider)?.spec.base_url)?;
        let url = parse_address(typed, &usual).context("that is not a usable address")?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "an address is stored in the clear, so it must not hold a login. Give a key with /login"
        );
        Ok(url.as_str().trim_end_matches('/').into())
    }
}

impl Account {
    pub(super) fn new(providers: Arc<Providers>, profile: Profile, stored: Result<Option<Credential>>) -> Result<Self> {
        let plugin = providers.named(&profile.provider)?.clone();
        let provider = &plugin.manifest.spec;
        let mut faults = Vec::new();
        let (endpoint, has_own_address) = endpoint(&profile, &plugin.manifest, &mut faults)?;
        let mut command = None;
        let (source, secret, tokens) =
            match (stored.map_err(|error| faults.push(error)), in_environment(&plugin.manifest)) {
                (Err(()), _) => (CredentialSource::Stored, None, None),
                (Ok(Some(Credential::Key(key))), _) => (CredentialSource::Stored, Some(key), None),
                (Ok(Some(Credential::SignIn(tokens))), _) => {
                    (CredentialSource::SignedIn(tokens.email.clone()), Some(tokens.access.clone()), Some(tokens))
                }
                (Ok(Some(Credential::Command(line))), _) => {
                    command = Some(line);
                    (CredentialSource::Command, None, None)
                }
                (Ok(None), Some((name, key))) => (CredentialSource::Variable(name.into()), Some(key), None),
                (Ok(None), None) if provider.key.as_ref().is_some_and(|rule| !rule.optional) => {
                    (CredentialSource::Missing, None, None)
                }
                (Ok(None), None) => (CredentialSource::NotNeeded, None, None),
            };
        // A gateway of the user's own may need no key.
        if source == CredentialSource::Missing && !has_own_address {
            let variable = provider.key.as_ref().and_then(|rule| rule.variable.as_ref());
            faults.push(anyhow!(
                "{profile} has no key. {}",
                match variable {
                    Some(variable) => message!("Set {variable}, or run {}", login_command(&profile)),
                    None => message!("Run {}", login_command(&profile)),
                }
            ));
        }
        let holder = tokens.as_ref().map(|tokens| &tokens.subject).or(secret.as_ref()).or(command.as_ref());
        let fingerprint = digest(format!("{endpoint} {holder:?}").as_bytes())[..12].into();
        let key = provider.key.as_ref().zip(secret).map(|(rule, secret)| {
            if rule.token_variable.clone().is_some_and(|name| source == CredentialSource::Variable(name)) {
                return Key::of_token(rule, secret);
            }
            ensure!(!rule.refuses(&secret), "that is not an API key. {}", Message::looked_up(&rule.help));
            Key::new(rule, secret)
        });
        let key =
            key.and_then(|key| key.map_err(|error| faults.push(error.context(message!("{profile}, {source}")))).ok());
        let idle = providers.settings.idle_timeout_seconds.map(u64::from).or(provider.idle_timeout_seconds);
        let idle = Duration::from_secs(idle.unwrap_or(IDLE_TIMEOUT_SECONDS));
        let gate = Arc::new(Gate::new(providers.http.clone(), endpoint, key, idle).signed_in(tokens.is_some()));
        for header in providers.header_keys(&profile).map_err(|error| faults.push(error)).unwrap_or_default() {
            gate.add_key(header);
        }
        let fault = faults.first().map(|fault| message!("{fault:#}"));
        let tokens = Mutex::new(tokens);
        Ok(Account {
            profile,
            source,
            has_own_address,
            fingerprint,
            providers,
            plugin,
            gate,
            fault,
            tokens,
            token_command: command.map(TokenCommand::new),
            component: OnceCell::new(),
        })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.plugin.manifest
    }

    pub fn for_plugin(&self) -> chat::Account {
        self.gate.account()
    }

    pub fn base_url(&self) -> &str {
        self.gate.base_url()
    }

    /// Fails if no request could be made.
    pub fn check(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), |fault| Err(anyhow!(fault)))
    }

    /// Waits for a refresh that is under way. Its old token is spent, so the new one must reach the store.
    pub async fn settle(&self) {
        drop(self.providers.refreshing.lock().await);
    }

    pub(super) async fn verify(&self) -> Result<(), ModelError> {
        self.query(|component| component.verify()).await
    }

    pub(super) async fn component(&self) -> Result<&ProviderComponent> {
        self.check()?;
        let load = async || self.providers.registry.provider(&self.plugin, self.gate.clone()).await;
        self.component.get_or_try_init(load).await
    }

    /// One try, with a short timeout.
    pub(super) async fn query<'a, T, F>(&'a self, ask: impl Fn(&'a ProviderComponent) -> F) -> Result<T, ModelError>
    where
        F: Future<Output = Result<T, chat::Error>>,
    {
        let component = self.component().await?;
        let silence = message!("{} did not answer within {QUERY_TIMEOUT:?}", self.base_url());
        let answer = tokio::time::timeout(QUERY_TIMEOUT, self.authorised(|| ask(component))).await;
        let timed_out = Err(Failure::new(ErrorKind::Network, silence));
        answer.unwrap_or(timed_out).map_err(|error| self.explain(error))
    }

    /// Retries what a retry can cure.
    pub(super) async fn request<'a, T, F>(
        &'a self,
        events: &Events,
        ask: impl Fn(&'a ProviderComponent) -> F,
    ) -> Result<T, ModelError>
    where
        F: Future<Output = Result<T, chat::Error>>,
    {
        let component = self.component().await?;
        let attempt = || self.authorised(|| ask(component));
        let result = retry::run(self.providers.settings.max_retries, events, attempt).await;
        result.inspect_err(|error| self.note_failure(error)).map_err(|error| self.explain(error))
    }

    /// A rejected credential is never sent again. A token is replaced, once, as it may have expired early.
    async fn authorised<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, chat::Error>>,
    {
        let is_fresh = self.renew(false).await?;
        match attempt().await {
            Err(error) if error.kind == ErrorKind::Auth && !is_fresh && self.renew(true).await? => Ok(attempt().await?),
            settled => Ok(settled?),
        }
    }

    /// Replaces a token that is old or `is_rejected`. Says whether it did.
    async fn renew(&self, is_rejected: bool) -> Result<bool, Failure> {
        let renewed = self.renew_token(is_rejected).await;
        let from_command = renewed.map_err(|error| Failure::new(ErrorKind::BadRequest, message!("{error:#}")))?;
        Ok(from_command || self.refresh_if(|tokens| is_rejected || tokens.is_due()).await?)
    }

    pub(super) async fn renew_token(&self, is_rejected: bool) -> Result<bool> {
        let (Some(command), Some(rule)) = (&self.token_command, &self.manifest().spec.key) else { return Ok(false) };
        let adopt = |token: String| {
            self.providers.store.note_passing_token(&token);
            Key::of_token(rule, token).map(|key| self.gate.add_key(key))
        };
        command.renew(is_rejected, adopt).await
    }

    async fn refresh_if(&self, is_due: impl FnOnce(&Tokens) -> bool) -> Result<bool, Failure> {
        let Some(spent) = lock(&self.tokens).clone().filter(is_due) else { return Ok(false) };
        let tokens = self.providers.refresh(&self.profile, spent).await?;
        let key = self.manifest().spec.key.as_ref().and_then(|rule| Key::new(rule, tokens.access.clone()).ok());
        if let Some(key) = key {
            self.gate.add_key(key);
        }
        *lock(&self.tokens) = Some(tokens);
        Ok(true)
    }

    pub(super) fn explain(&self, error: Failure) -> ModelError {
        let advice = match (error.kind, &self.source) {
            (ErrorKind::Auth, CredentialSource::Variable(name)) => message!("\nCheck the key in {name}."),
            (ErrorKind::Auth, CredentialSource::Command) => {
                message!("\nCheck the account that the token command uses.")
            }
            (ErrorKind::Auth, _) if self.manifest().spec.key.is_some() => {
                message!("\nLog in with {}.", login_command(&self.profile))
            }
            (ErrorKind::QuotaSpent, _) => message!(
                "\nCheck the account's credit, or change to another with /provider. /profile fallback can do that for you."
            ),
            (ErrorKind::RateLimit | ErrorKind::Overloaded | ErrorKind::Network, _) => match error.retry_after_ms {
                Some(delay) => message!("\nThe service asks for a wait of {} s. Try again then.", delay.div_ceil(1000)),
                None => message!("\nTry again in a while."),
            },
            _ => Message::default(),
        };
        // The gate's failures come back from the plugin as plain English.
        let is_plain = error.reason.english() == error.reason.shown();
        let reason = if is_plain { self.gate.recalled(error.reason.english()) } else { error.reason };
        ModelError { kind: error.kind, message: message!("{}: {reason}{advice}", self.profile), reason }
    }
}

/// A profile's address, and whether that is the user's own. What is wrong with it is added to `faults`.
fn endpoint(profile: &Profile, manifest: &Manifest, faults: &mut Vec<anyhow::Error>) -> Result<(Url, bool)> {
    let provider = &manifest.spec;
    let mut usual = Url::parse(&provider.base_url)?;
    let from_variable = || {
        let name = provider.base_url_variable.as_ref()?;
        Some(parse_address(&variable(name)?, &usual).with_context(|| message!("{name} is not a usable address")))
    };
    if let Some(own) = profile.base_url.as_ref().map(|saved| parse_address(saved, &usual)).or_else(from_variable) {
        return Ok((own.map_err(|error| faults.push(error)).unwrap_or(usual), true));
    }
    if let Some(help) = provider.address_help.as_deref().map(Message::looked_up) {
        faults.push(anyhow!(
            "{profile} has no address. {help}, with /provider {} ADDRESS or `login --base-url`",
            profile.provider
        ));
    }
    if let Some(region) = &provider.region
        && let Some(name) = variable(&region.variable)
    {
        if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            usual = Url::parse(&provider.base_url.replace(&region.default, &name))?;
        } else {
            faults.push(anyhow!("{} is not the name of a region", region.variable));
        }
    }
    Ok((usual, false))
}

fn login_command(profile: &Profile) -> Message {
    message!("/login, or `context login --provider {} --profile {}`", profile.provider, profile.name)
}
