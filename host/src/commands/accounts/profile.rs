//! `/profile`.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{bail, counted, ensure, tr};
use serde_json::{Value, json};

use super::{login, status};
use crate::commands::{Context, ListingFlags, TextTable, View};
use crate::providers::{Account, CredentialSource};
use crate::store::{Field, Profile};

#[derive(Args)]
#[command(disable_help_subcommand = true, args_conflicts_with_subcommands = true)]
pub struct Profiles {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    listing: ListingFlags,
}

#[derive(Subcommand)]
enum Action {
    /// List the profiles
    List(ListingFlags),
    /// Show the active one
    Current(ListingFlags),
    /// Change to a profile, and its last model
    Use {
        /// Or PROVIDER/PROFILE
        #[arg(value_name = "PROVIDER")]
        provider: String,
        #[arg(value_name = "PROFILE")]
        name: Option<String>,
    },
    /// Rename a profile. It keeps its credential and its agent name
    Rename {
        #[command(flatten)]
        which: Which,
        #[arg(value_name = "NEW")]
        new: String,
    },
    /// Set a profile's model, or `clear` it
    Model {
        #[command(flatten)]
        which: Which,
        #[arg(value_name = "MODEL")]
        model: String,
    },
    /// Set the name that selects a profile for a subagent
    Agent {
        #[command(flatten)]
        which: Which,
        #[arg(value_name = "NAME")]
        agent: String,
    },
    /// List a profile's extra headers, or set or remove one
    Header {
        #[command(flatten)]
        which: Which,
        #[arg(value_name = "HEADER")]
        header: Option<String>,
        /// Left out, it is asked for. In a shell, - reads it from standard input
        #[arg(value_name = "VALUE")]
        value: Option<String>,
        /// Remove it
        #[arg(long, requires = "header", conflicts_with = "value")]
        remove: bool,
    },
    /// Delete a profile and its credential, or `all` of them
    Remove {
        #[arg(value_name = "PROVIDER")]
        provider: String,
        #[arg(value_name = "PROFILE")]
        name: Option<String>,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
    /// Set the profiles to go on with when one is out of quota, or `clear` them
    Fallback {
        /// In the order in which to try them [default: show them]
        #[arg(value_name = "PROVIDER/PROFILE")]
        chain: Vec<String>,
    },
    /// Import the API keys of a legacy .credentials.json
    Migrate,
}

#[derive(Args)]
struct Which {
    #[arg(value_name = "PROVIDER")]
    provider: String,
    #[arg(value_name = "PROFILE")]
    name: String,
}

impl Profiles {
    pub fn migrates(&self) -> bool {
        matches!(self.action, Some(Action::Migrate))
    }

    pub fn run(self, context: &Context) -> Result<View> {
        let providers = context.engine.host.providers();
        let store = &context.engine.host.store;
        let find = |which: Which| providers.profile(&which.provider, Some(&which.name));
        let named = |provider: String, name: Option<String>| match name {
            Some(name) => find(Which { provider, name }),
            None => providers.find_profile(&provider),
        };
        match self.action.unwrap_or(Action::List(self.listing)) {
            Action::List(listing) => list(context, false, listing),
            Action::Current(listing) => status::show(context, listing),
            Action::Use { provider, name: None } if providers.manifest(&provider).is_ok() => {
                context.switch_to(&providers.profile(&provider, None)?)
            }
            Action::Use { provider, name } => context.switch_to(&named(provider, name)?),
            Action::Rename { which, new } => {
                let profile = find(which)?;
                let is_used = context.is_using(&profile);
                let renamed = store.rename_profile(&profile, &new)?;
                let then = match is_used && profile.id.is_none() {
                    true => context.switch_to(&renamed)?,
                    false => context.reload_profile()?,
                };
                if context.engine.host.settings().search_profile == Some(profile.to_string()) {
                    crate::commands::config::save(context, "searchProfile", Some(&renamed.to_string()))?;
                    return Ok(View::text(tr!("{profile} is now {renamed}, also for searches."))
                        .and(View::Reconfigure)
                        .and(then));
                }
                Ok(View::text(tr!("{profile} is now {renamed}.")).and(then))
            }
            Action::Model { which, model } => {
                let model = Some(model.as_str()).filter(|&model| model != "clear");
                let profile = super::model::save(context, &find(which)?, model, None)?;
                let note =
                    model.map_or(tr!("{profile} has no saved model."), |model| tr!("{profile} has the model {model}."));
                Ok(View::text(note).and(if context.model.is_some() && context.is_using(&profile) {
                    context.switch_to(&profile)?
                } else {
                    View::nothing()
                }))
            }
            Action::Header { which, header, value, remove } => {
                change_header(context, find(which)?, header, value, remove)
            }
            Action::Agent { which, agent } => {
                let profile = store.set_in_profile(&find(which)?, Field::AgentName, Some(&agent))?;
                Ok(View::text(tr!("{profile} has the agent name {agent}.")))
            }
            Action::Remove { provider, name: None, yes } if provider == "all" => {
                remove(context, store.profiles()?, yes)
            }
            Action::Remove { provider, name, yes } => {
                let profile = named(provider, name)?;
                ensure!(profile.id.is_some(), "{profile} is not saved, so there is nothing to remove");
                remove(context, vec![profile], yes)
            }
            Action::Fallback { chain } => fallback(context, &chain),
            Action::Migrate => providers.migrate().map(View::text),
        }
    }
}

/// Removing one profile by name is deliberate enough. Only `all` asks.
fn remove(context: &Context, profiles: Vec<Profile>, yes: bool) -> Result<View> {
    let names = profiles.iter().map(Profile::to_string).collect::<Vec<_>>().join(", ");
    let question = tr!("Remove {} and their credentials ({names})?", counted(profiles.len(), "profile"));
    context.confirm(yes || profiles.len() < 2, question, move |context| {
        Ok(login::log_out(context, profiles, move |context, profiles| {
            for profile in &profiles {
                context.engine.host.store.remove_profile(profile)?;
            }
            Ok(View::text(if names.is_empty() { tr!("There are no saved profiles.") } else { tr!("Removed {names}.") }))
        }))
    })
}

fn fallback(context: &Context, words: &[String]) -> Result<View> {
    let providers = context.engine.host.providers();
    let mut warnings = Vec::new();
    let words: Vec<_> = words.iter().flat_map(|word| word.split(',')).filter(|word| !word.is_empty()).collect();
    match words[..] {
        [] => {}
        ["clear" | "none"] => context.engine.host.store.set_fallbacks(&[])?,
        _ if words.contains(&"clear") => bail!("`clear` stands alone"),
        _ => context
            .engine
            .host
            .store
            .set_fallbacks(&words.iter().map(|word| providers.find_profile(word)).collect::<Result<Vec<_>>>()?)?,
    }
    let chain = providers.fallbacks()?;
    for profile in &chain {
        warnings.extend(
            providers
                .account(profile.clone())?
                .check()
                .err()
                .map(|fault| View::warning(tr!("{fault:#}. Until then it is skipped."))),
        );
    }
    let note = match chain.iter().map(Profile::to_string).collect::<Vec<_>>().join(&tr!(", then ")) {
        chain if chain.is_empty() => tr!("No fallback is set. Set one with /profile fallback PROVIDER/PROFILE."),
        chain => {
            tr!("When a profile is out of quota or stays rate-limited, its conversation goes on with {chain}.")
        }
    };
    Ok(View::text(note).and(View::Several(warnings)))
}

/// The profiles by provider, with a blank one for each provider that has none.
pub(super) fn with_other_providers(context: &Context) -> Result<Vec<Profile>> {
    let mut profiles = context.engine.host.providers().profiles()?;
    let providers = context.engine.host.providers();
    let others =
        providers.manifests().filter(|manifest| profiles.iter().all(|profile| profile.provider != manifest.name));
    let others: Vec<_> = others.map(|manifest| Profile::unsaved(&manifest.name, Profile::DEFAULT)).collect();
    profiles.extend(others);
    Ok(profiles)
}

pub(super) fn as_json(account: &Account, is_active: bool) -> Value {
    let profile = &account.profile;
    json!({
        "provider": profile.provider,
        "profile": profile.name,
        "active": is_active,
        "saved": profile.id.is_some(),
        "connected": is_connected(account),
        "credential": account.source.to_string(),
        "base_url": account.base_url(),
        "model": profile.model,
        "effort": profile.effort,
        "agent_name": profile.agent_name,
        "fallback": profile.fallback,
    })
}

/// Whether it is set up. The service is not asked.
fn is_connected(account: &Account) -> bool {
    account.check().is_ok()
        && (account.source != CredentialSource::NotNeeded || account.profile.id.is_some() || account.has_own_address)
}

pub(super) fn list(context: &Context, every_provider: bool, listing: ListingFlags) -> Result<View> {
    let providers = context.engine.host.providers();
    let mut profiles = if every_provider { with_other_providers(context)? } else { providers.profiles()? };
    profiles.sort_by_key(|profile| (profile.provider.clone(), profile.name.clone()));
    let active = context.profile_if_any()?;
    let is_active = |account: &Account| active.as_ref().is_some_and(|active| active.is(&account.profile));
    let accounts: Vec<_> = profiles.into_iter().map(|profile| providers.account(profile)).collect::<Result<_>>()?;
    if listing.json {
        return Ok(View::json(accounts.iter().map(|account| as_json(account, is_active(account))).collect::<Value>()));
    }
    if accounts.is_empty() {
        return Ok(View::text(tr!("There are no profiles yet. /login or /provider makes one.")));
    }
    let row = |account: &std::sync::Arc<Account>| {
        let profile = &account.profile;
        let is_known = profile.id.is_some() || is_connected(account) || is_active(account);
        let name = if is_known { profile.to_string() } else { profile.provider.clone() };
        let state = match (is_connected(account), &account.source) {
            (true, CredentialSource::Missing) => tr!("own address, no key"),
            (true, source) => tr!("connected: {source}"),
            (false, CredentialSource::Missing | CredentialSource::NotNeeded) => tr!("disconnected"),
            (false, _) => tr!("unusable: see /doctor"),
        };
        let last = if every_provider { account.base_url().into() } else { profile.agent_name.clone() };
        vec![
            format!("{} {name}", if is_active(account) { '●' } else { '○' }),
            state,
            profile
                .model
                .as_ref()
                .or(account.manifest().spec.default_model.as_ref().filter(|_| is_known))
                .cloned()
                .unwrap_or_default(),
            last,
        ]
    };
    let headings = vec![
        tr!("Profile"),
        tr!("State"),
        tr!("Model"),
        if every_provider { tr!("Address") } else { tr!("Agent name") },
    ];
    Ok(View::table(TextTable { headings, rows: accounts.iter().map(row).collect() }))
}

/// Values are never shown, as they may be keys.
fn change_header(
    context: &Context,
    mut profile: Profile,
    name: Option<String>,
    value: Option<String>,
    removes: bool,
) -> Result<View> {
    let providers = context.engine.host.providers();
    if let Some(name) = name {
        if value.is_none() && !removes && context.can_ask {
            let question = tr!("The value of {name}");
            let then = move |context: &Context, typed| change_header(context, profile, Some(name), Some(typed), false);
            return Ok(View::Dialog(crate::commands::Dialog::text(question, "", true, then)));
        }
        ensure!(value.is_some() || removes, "give the header's value, or --remove");
        let value = if value.as_deref() == Some("-") { Some(context.key_from_stdin()?) } else { value };
        profile = providers.set_header(&profile, &name, value.as_deref())?;
    }
    let names: Vec<_> = providers.headers(&profile)?.into_keys().collect();
    let note = match names.is_empty() {
        true => tr!("{profile} sends no extra headers."),
        false => tr!("{profile} sends {}.", names.join(", ")),
    };
    Ok(View::text(note).and(context.reload_profile()?))
}
