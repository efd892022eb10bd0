//! `/login` and `/logout`.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use context_language::{Message, bail, ensure, looked_up, message, shown, tr};

use super::provider::{address_warnings, ask_address, lacks_address};
use crate::commands::{Choice, Context, Dialog, Form, Response, View, browser};
use crate::providers::CredentialSource;
use crate::providers::oauth::Flow;
use crate::store::Profile;

/// What follows a login.
type Next = fn(&Context, Profile) -> Result<View>;

#[derive(Args)]
struct Whose {
    /// The provider [default: the active one]
    #[arg(long, value_name = "PROVIDER")]
    provider: Option<String>,
    /// The same, without the flag
    #[arg(value_name = "PROVIDER", conflicts_with = "provider", hide = true)]
    bare_provider: Option<String>,
    /// The profile [default: the provider's active one]
    #[arg(short, long, value_name = "PROFILE")]
    profile: Option<String>,
}

#[derive(Args)]
pub struct Login {
    #[command(flatten)]
    whose: Whose,
    /// Read the key from standard input
    #[arg(long, conflicts_with = "browser")]
    key_stdin: bool,
    /// Sign in through a browser, where the provider offers that
    #[arg(long)]
    browser: bool,
    /// Get a short-lived token from this command whenever one is needed
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["browser", "key_stdin"])]
    token_command: Option<String>,
    /// Use this address, and save it if the login succeeds
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
}

#[derive(Args)]
pub struct Logout {
    #[command(flatten)]
    whose: Whose,
    /// Of every profile
    #[arg(long, conflicts_with_all = ["provider", "profile", "bare_provider"])]
    all: bool,
}

impl Whose {
    /// `None` if no provider is named or active.
    fn find(&self, context: &Context) -> Result<Option<Profile>> {
        let providers = context.engine.host.providers();
        match (self.provider.as_ref().or(self.bare_provider.as_ref()), self.profile.as_deref()) {
            (Some(provider), name) => providers.profile_or_new(provider, name).map(Some),
            (None, None) => context.profile_if_any(),
            (None, Some(name)) => match name.split_once('/') {
                Some((provider, name)) => providers.profile_or_new(provider, Some(name)).map(Some),
                None => context
                    .profile_if_any()?
                    .map(|active| providers.profile_or_new(&active.provider, Some(name)))
                    .transpose(),
            },
        }
    }
}

impl Login {
    pub fn run(self, context: &Context) -> Result<View> {
        let Some(profile) = self.whose.find(context)? else {
            ensure!(
                context.can_ask && !self.key_stdin,
                "name the provider, as in `context login --provider claude --key-stdin`"
            );
            let providers = context.engine.host.providers();
            let keyed = providers.manifests().filter(|manifest| manifest.spec.key.is_some());
            let choices: Vec<_> = keyed
                .map(|manifest| Choice { label: manifest.name.clone(), note: looked_up(&manifest.description).into() })
                .collect();
            return Ok(View::pick(tr!("Log in to"), choices.clone(), move |context, index| {
                Login { whose: Whose { provider: Some(choices[index].label.clone()), ..self.whose }, ..self }
                    .run(context)
            }));
        };
        ensure!(
            context.engine.host.providers().manifest(&profile.provider)?.spec.key.is_some(),
            "{} needs no login. For another provider, use /login --provider NAME",
            profile.provider
        );
        Profile::check_name(&profile.name)?;
        let stored = profile;
        let mut profile = stored.clone();
        if let Some(typed) = &self.base_url {
            profile.base_url = Some(context.engine.host.providers().address(&profile.provider, typed)?);
        }
        let report = address_warnings(context, &stored, &profile)?;
        let next: Next = |context, profile| context.switch_to(&profile);
        if let Some(command) = self.token_command {
            return Ok(report.and(save_command(context, profile, command)));
        }
        if context.can_ask && !self.key_stdin && lacks_address(context, &profile)? {
            return ask_address(context, profile);
        }
        Ok(report.and(match (self.key_stdin, self.browser) {
            (true, _) => save_key(context, profile, context.key_from_stdin()?, false, next),
            (_, true) => sign_in(context, profile, next),
            _ => ask(context, profile, next)?,
        }))
    }
}

pub(super) fn ask(context: &Context, profile: Profile, next: Next) -> Result<View> {
    let providers = context.engine.host.providers();
    let provider = &providers.manifest(&profile.provider)?.spec;
    let help = provider.key.as_ref().map(|key| looked_up(&key.help).into_owned()).unwrap_or_default();
    if !context.can_ask {
        let browser = if provider.sign_in.is_some() { message!(", or add --browser") } else { Message::default() };
        bail!(
            "a key cannot be asked for here. Pipe it to `context login --provider {} --profile {} --key-stdin`{browser}. {help}",
            profile.provider,
            profile.name
        );
    }
    let Some(offered) = &provider.sign_in else { return Ok(View::text(help).and(ask_key(profile, next))) };
    let options = vec![('s', looked_up(&offered.label).into()), ('k', tr!("Use an API key"))];
    Ok(View::dialog(Form::Options { question: tr!("Log in to {profile}"), options }, move |context, response| {
        Ok(if response == Response::Key('s') {
            sign_in(context, profile, next)
        } else {
            View::text(help).and(ask_key(profile, next))
        })
    }))
}

fn ask_key(profile: Profile, next: Next) -> View {
    View::Dialog(Dialog::text(tr!("API key for {profile}"), "", true, move |context, key| {
        Ok(save_key(context, profile, key, true, next))
    }))
}

fn save_key(context: &Context, profile: Profile, key: String, asks_again: bool, next: Next) -> View {
    let providers = context.engine.host.providers().clone();
    let wanted = profile.clone();
    View::wait(tr!("Checking the key"), async move { providers.log_in(&wanted, &key).await }, move |context, result| {
        match result {
            Ok((profile, doubt)) => {
                let doubt =
                    doubt.map_or(View::nothing(), |reason| View::warning(tr!("It could not be checked: {reason}")));
                Ok(View::text(tr!("Saved the key of {profile}."))
                    .and(View::Saved(tr!("the key of {profile}")))
                    .and(doubt)
                    .and(next(context, profile)?))
            }
            Err(error) if asks_again => Ok(View::warning(shown(error)).and(ask_key(profile, next))),
            Err(error) => Err(error),
        }
    })
}

fn save_command(context: &Context, profile: Profile, command: String) -> View {
    let providers = context.engine.host.providers();
    let work = async move { providers.log_in_by_command(&profile, &command).await };
    View::wait(tr!("Running the command"), work, |context, result| {
        let (profile, doubt) = result?;
        let doubt =
            doubt.map_or(View::nothing(), |reason| View::warning(tr!("Its token could not be checked: {reason}")));
        Ok(View::text(tr!("Saved the token command of {profile}.")).and(doubt).and(context.switch_to(&profile)?))
    })
}

fn sign_in(context: &Context, profile: Profile, next: Next) -> View {
    View::wait(
        tr!("Starting the sign-in"),
        context.engine.host.providers().clone().start_sign_in(profile),
        move |_, started| {
            let (flow, listener) = started?;
            let url = flow.url.clone();
            let flow = Arc::new(flow);
            Ok(browser::await_return(&url, listener, move |address| finish(flow.clone(), address, next)))
        },
    )
}

fn finish(flow: Arc<Flow>, address: String, next: Next) -> View {
    View::wait(tr!("Signing in"), async move { flow.finish(&address).await }, move |context, profile| {
        let account = context.engine.host.providers().account(profile?)?;
        let profile = account.profile.clone();
        let signed_in =
            View::text(tr!("{profile} is {}.", account.source)).and(View::Saved(tr!("the sign-in of {profile}")));
        // A plan's models have windows of their own, which only its listing knows.
        let listing =
            View::wait(tr!("Asking for the models"), async move { account.list_models().await }, move |context, _| {
                next(context, profile)
            });
        Ok(signed_in.and(listing))
    })
}

impl Logout {
    pub fn run(self, context: &Context) -> Result<View> {
        let mut profiles =
            if self.all { context.engine.host.store.profiles()? } else { Vec::from_iter(self.whose.find(context)?) };
        if let ([only], false) = (&profiles[..], self.all) {
            match context.engine.host.providers().account(only.clone())?.source.clone() {
                _ if only.has_credential => {}
                CredentialSource::Variable(name) => {
                    bail!("{only} has no stored credential. Its key is in {name}, which only you can unset")
                }
                _ => bail!("{only} has no stored credential"),
            }
        }
        profiles.retain(|profile| profile.has_credential);
        if self.all {
            context.engine.host.store.delete_unreadable_secrets()?;
        }
        Ok(log_out(context, profiles, |context, profiles| {
            let mut lines = Vec::from_iter(profiles.is_empty().then(|| tr!("No credentials are stored.")));
            for profile in profiles {
                let account = context.engine.host.providers().account(Profile { has_credential: false, ..profile })?;
                let rest = if let CredentialSource::Variable(name) = &account.source {
                    tr!(" It now uses the key in {name}.")
                } else {
                    String::new()
                };
                let headers = if account.profile.has_headers {
                    tr!(" It keeps its extra headers, which /profile header removes.")
                } else {
                    String::new()
                };
                lines.push(tr!("Logged out of {}.{rest}{headers}", account.profile));
            }
            Ok(View::text(lines.join("\n")))
        }))
    }
}

/// Revokes and deletes the profiles' credentials, and has the REPL let go of them.
pub(super) fn log_out(
    context: &Context,
    profiles: Vec<Profile>,
    then: impl FnOnce(&Context, Vec<Profile>) -> Result<View> + Send + 'static,
) -> View {
    let providers = context.engine.host.providers().clone();
    let leaving = profiles.clone();
    let work = async move {
        futures_util::future::try_join_all(leaving.iter().map(|profile| providers.log_out(profile))).await
    };
    View::wait(tr!("Logging out"), work, move |context, failures| {
        let warning =
            |reason| View::warning(tr!("The service was not told, so end the sign-in in its settings too: {reason}"));
        let warnings = failures?.into_iter().flatten().map(warning).collect();
        Ok(then(context, profiles)?.and(View::Several(warnings)).and(context.reload_profile()?))
    })
}
