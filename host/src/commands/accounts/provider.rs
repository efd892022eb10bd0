//! `/provider`, and the guided way from a provider to a working model.

use anyhow::Result;
use clap::Args;
use context_language::{bail, looked_up, shown, tr};

use super::{login, model, profile};
use crate::commands::{Choice, Context, Dialog, ListingFlags, View};
use crate::plugins::chat::ErrorKind;
use crate::providers::CredentialSource;
use crate::store::{Field, Profile};

#[derive(Args)]
pub struct ProviderArgs {
    /// The provider, or `list` [default: choose from a list]
    #[arg(value_name = "PROVIDER")]
    name: Option<String>,
    /// `profile NAME` to use or create a profile, a base URL to save in it, or `clear` for the usual URL
    #[arg(value_name = "CHANGE")]
    changes: Vec<String>,
    /// Create the profile even if its name looks like a slip for another's
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    listing: ListingFlags,
}

impl ProviderArgs {
    /// Whether it says more than which provider and profile to use.
    pub fn may_set_address(&self) -> bool {
        !(self.changes.is_empty() || self.changes.len() == 2 && self.changes[0] == "profile")
    }

    pub fn run(self, context: &Context) -> Result<View> {
        let name = match self.name.as_deref() {
            None if context.can_ask && !self.listing.json => return picker(context),
            None | Some("list") => return profile::list(context, true, self.listing),
            Some(name) => name,
        };
        let words: Vec<&str> = self.changes.iter().map(String::as_str).collect();
        let (chosen, address) = match words[..] {
            ["profile"] => bail!("name the profile: /provider {name} profile NAME"),
            ["profile", chosen, ref rest @ ..] if rest.len() < 2 => (Some(chosen), rest.first().copied()),
            [] => (None, None),
            [word] if word == "clear" || word == "localhost" || word.contains([':', '.']) => (None, Some(word)),
            _ => bail!("after the provider, give `profile NAME`, a URL, or `clear`"),
        };
        let profile = context.engine.host.providers().profile_or_new(name, chosen)?;
        let others = context.engine.host.providers().profiles()?;
        let is_new = !others.iter().any(|other| other.is(&profile));
        let meant = others
            .iter()
            .find(|other| is_new && other.provider == profile.provider && is_slip(&profile.name, &other.name));
        let question =
            meant.map(|meant| tr!("There is no profile {profile}, but there is {meant}. Create it all the same?"));
        let address = address.map(str::to_owned);
        context.confirm(self.yes || question.is_none(), question.unwrap_or_default(), move |context| {
            let Some(address) = address else { return context.switch_to(&profile) };
            let (profile, report) =
                set_address(context, &profile, Some(address.as_str()).filter(|&word| word != "clear"))?;
            Ok(report.and(context.switch_to(&profile)?))
        })
    }
}

/// Names in a series, such as `work-1` and `work-2`, differ on purpose.
fn is_slip(typed: &str, existing: &str) -> bool {
    let stem = |name: &str| {
        name.rsplit_once(['-', '_'])
            .filter(|(_, mark)| mark.len() == 1)
            .map_or(name, |(stem, _)| stem)
            .replace(char::is_numeric, "")
    };
    existing.len() >= 4
        && stem(typed) != stem(existing)
        && strsim::damerau_levenshtein(&typed.to_lowercase(), &existing.to_lowercase()) <= 1
}

/// Whether its provider has no usual address, and it has none of its own.
pub(super) fn lacks_address(context: &Context, profile: &Profile) -> Result<bool> {
    let account = context.engine.host.providers().account(profile.clone())?;
    Ok(account.manifest().spec.address_help.is_some() && !account.has_own_address)
}

fn set_address(context: &Context, profile: &Profile, typed: Option<&str>) -> Result<(Profile, View)> {
    let providers = context.engine.host.providers();
    let store = &context.engine.host.store;
    let address = typed.map(|typed| providers.address(&profile.provider, typed)).transpose()?;
    let saved = store.set_in_profile(profile, Field::BaseUrl, address.as_deref())?;
    let account = providers.account(saved.clone())?;
    let report = View::text(tr!("{saved} is at {}.", account.base_url()))
        .and(View::Saved(tr!("the address of {saved}")))
        .and(address_warnings(context, profile, &saved)?);
    Ok((saved, report))
}

/// What the provider has to say about an address that has just changed.
pub(super) fn address_warnings(context: &Context, before: &Profile, after: &Profile) -> Result<View> {
    let account = context.engine.host.providers().account(after.clone())?;
    let warnings = account.manifest().spec.url_warnings.iter();
    let warnings = warnings.filter(|(part, _)| after.base_url != before.base_url && account.base_url().contains(*part));
    Ok(View::Several(warnings.map(|(_, warning)| View::warning(looked_up(warning))).collect()))
}

/// Each profile, and each provider that has none yet.
pub fn picker(context: &Context) -> Result<View> {
    let mut profiles = profile::with_other_providers(context)?;
    let mut choices = Vec::new();
    for profile in &profiles {
        let account = context.engine.host.providers().account(profile.clone())?;
        choices.push(match profile.id.is_some() || matches!(account.source, CredentialSource::Variable(_)) {
            true => Choice { label: profile.to_string(), note: shown(&account.source) },
            false => {
                Choice { label: profile.provider.clone(), note: looked_up(&account.manifest().description).into() }
            }
        });
    }
    Ok(View::pick(tr!("Choose a provider"), choices, move |context, index| {
        let profile = profiles.swap_remove(index);
        // A provider that takes any server has no usual address to speak of.
        let providers = context.engine.host.providers();
        let key = &providers.manifest(&profile.provider)?.spec.key;
        if profile.id.is_none() && key.as_ref().is_some_and(|key| key.optional) {
            ask_address(context, profile)
        } else {
            guide(context, profile)
        }
    }))
}

pub(super) fn ask_address(context: &Context, profile: Profile) -> Result<View> {
    let account = context.engine.host.providers().account(profile.clone())?;
    let help = account.manifest().spec.address_help.as_deref();
    let question = help.map_or_else(|| tr!("The server's address"), |help| looked_up(help).into());
    let initial = if lacks_address(context, &profile)? { "" } else { account.base_url() };
    Ok(View::Dialog(Dialog::text(question, initial, false, move |context, typed| {
        match set_address(context, &profile, Some(&typed)) {
            Ok((profile, report)) => Ok(report.and(guide(context, profile)?)),
            Err(error) => Ok(View::warning(shown(error)).and(ask_address(context, profile)?)),
        }
    })))
}

/// Asks for whatever the profile still lacks, and then switches to it.
pub fn guide(context: &Context, profile: Profile) -> Result<View> {
    let account = context.engine.host.providers().account(profile.clone())?;
    if lacks_address(context, &profile)? {
        return ask_address(context, profile);
    }
    // There an address of one's own is the rule, and no sign of a gateway that needs no key.
    let is_per_user = account.manifest().spec.address_help.is_some();
    if account.source == CredentialSource::Missing && (account.check().is_err() || is_per_user) {
        return login::ask(context, profile, guide);
    }
    if profile.model.is_some() {
        return context.switch_to(&profile);
    }
    let has_key = account.manifest().spec.key.is_some();
    let has_default = account.manifest().spec.default_model.is_some();
    Ok(View::wait(tr!("Asking for the models"), async move { account.list_models().await }, move |context, listed| {
        let (reason, kind) = match listed {
            Ok(models) if !models.is_empty() => return model::picker(context, profile, models, false),
            Ok(_) if is_per_user => return Ok(model::ask_name(profile)),
            Ok(_) => (tr!("{profile} has no models yet. Add one there, and press Enter"), ErrorKind::BadRequest),
            Err(error) => (error.reason.shown(), error.kind),
        };
        Ok(View::warning(reason).and(match kind {
            ErrorKind::Auth if has_key => login::ask(context, profile, guide)?,
            _ if has_default => context.switch_to(&profile)?,
            _ => ask_address(context, profile)?,
        }))
    }))
}
