//! `/model`.

use anyhow::Result;
use clap::Args;
use context_language::{ensure, tr};

use crate::commands::{Choice, Context, Dialog, ListingFlags, TextTable, View};
use crate::conversation::text::tokens;
use crate::providers::Listed;
use crate::store::{Field, Profile};

/// Stands for no effort at all, which leaves it to the model.
const USUAL: &str = "default";

#[derive(Args)]
pub struct Choose {
    /// The model, or `list` [default: choose from the service's list]
    #[arg(value_name = "MODEL")]
    name: Option<String>,
    /// How hard it should think, such as low or high, or `default`
    #[arg(long, value_name = "EFFORT")]
    effort: Option<String>,
    #[command(flatten)]
    listing: ListingFlags,
}

impl Choose {
    pub fn run(self, context: &Context) -> Result<View> {
        let account = context.engine.host.providers().account(context.profile()?)?;
        let profile = account.profile.clone();
        let name = self.name.as_deref().filter(|&name| name != "list");
        if name.is_some() || self.effort.is_some() {
            let is_new = name.is_some();
            let name = name.map(Into::into).or(present(context, &profile));
            let asks = context.can_ask;
            let known = async move {
                let kept = account.known_models();
                if kept.is_empty() && is_new && asks { account.list_models().await.unwrap_or_default() } else { kept }
            };
            return Ok(View::wait(tr!("Asking for the models"), known, move |context, known| {
                let doubt = name
                    .as_ref()
                    .filter(|name| is_new && !known.is_empty() && known.iter().all(|model| model.id != **name));
                let doubt = doubt.map(|name| tr!("{profile} does not list {name}. /model shows those that it does."));
                Ok(View::warnings(doubt.into_iter().collect()).and(adopt(
                    context,
                    &profile,
                    name.as_deref(),
                    self.effort.as_deref(),
                )?))
            }));
        }
        let picks = context.can_ask && self.name.is_none() && !self.listing.json;
        Ok(View::wait(
            tr!("Asking for the models"),
            async move { account.list_models().await },
            move |context, models| {
                let models = models?;
                ensure!(self.listing.json || !models.is_empty(), "{profile} lists no models. Name one: /model NAME");
                match (picks, self.listing.json) {
                    (true, _) => picker(context, profile, models, true),
                    (_, true) => Ok(View::json(models)),
                    _ => {
                        let rows = models.iter().map(|model| vec![model.id.clone(), facts(model)]).collect();
                        Ok(View::table(TextTable { headings: Vec::new(), rows }))
                    }
                }
            },
        ))
    }
}

/// The model that this terminal has with the profile, or would have.
fn present(context: &Context, profile: &Profile) -> Option<String> {
    let used = context.model.filter(|model| model.account.profile.is(profile)).map(|model| model.issuer.model.clone());
    let usual = || context.engine.host.providers().manifest(&profile.provider).ok()?.spec.default_model.clone();
    used.filter(|name| !name.is_empty()).or(profile.model.clone()).or_else(usual)
}

fn facts(model: &Listed) -> String {
    let window = model.context_window.map(|window| tokens(window.into()));
    let prices = model.prices.map(|prices| tr!("${:.2} in, ${:.2} out", prices.input, prices.output));
    window.into_iter().chain(prices).collect::<Vec<_>>().join(" · ")
}

pub(super) fn picker(context: &Context, profile: Profile, mut models: Vec<Listed>, asks_effort: bool) -> Result<View> {
    let present = present(context, &profile);
    models.sort_by_key(|model| Some(&model.id) != present.as_ref());
    let choices = models.iter().map(|model| Choice { label: model.id.clone(), note: facts(model) }).collect();
    Ok(View::pick(tr!("Choose a model for {profile}"), choices, move |context, index| {
        let name = models.swap_remove(index).id;
        let mut efforts = context.engine.host.providers().manifest(&profile.provider)?.spec.efforts.clone();
        if efforts.is_empty() || !asks_effort {
            return adopt(context, &profile, Some(&name), None);
        }
        efforts.insert(0, USUAL.into());
        let note = |effort: &str| {
            if effort == USUAL { tr!("the model's own; not every model takes the others") } else { String::new() }
        };
        let choices = efforts.iter().map(|effort| Choice { label: effort.clone(), note: note(effort) }).collect();
        Ok(View::pick(tr!("Reasoning effort"), choices, move |context, index| {
            adopt(context, &profile, Some(&name), Some(&efforts[index]))
        }))
    }))
}

/// For a service that cannot list what the user has deployed.
pub(super) fn ask_name(profile: Profile) -> View {
    View::Dialog(Dialog::text(tr!("The name of your model or deployment"), "", false, move |context, name| {
        adopt(context, &profile, Some(name.trim()), None)
    }))
}

fn adopt(context: &Context, profile: &Profile, name: Option<&str>, effort: Option<&str>) -> Result<View> {
    let profile = save(context, profile, name, effort)?;
    let switched = context.switch_to(&profile)?;
    let effort = profile.effort.map(|effort| tr!(", with {effort} effort")).unwrap_or_default();
    let note = name.filter(|_| context.model.is_none()).map(|name| View::text(tr!("Its model is {name}{effort}.")));
    Ok(switched.and(note.unwrap_or(View::nothing())))
}

/// An effort goes with its model, so a new model starts without one.
pub(super) fn save(context: &Context, profile: &Profile, name: Option<&str>, effort: Option<&str>) -> Result<Profile> {
    let store = &context.engine.host.store;
    let providers = context.engine.host.providers();
    let efforts = &providers.manifest(&profile.provider)?.spec.efforts;
    let kept = profile.effort.as_deref().filter(|_| profile.model.as_deref() == name);
    let effort = effort.or(kept).map(str::to_lowercase).filter(|effort| effort != USUAL);
    let known = [USUAL].into_iter().chain(efforts.iter().map(String::as_str)).collect::<Vec<_>>().join(", ");
    ensure!(effort.iter().all(|effort| efforts.contains(effort)), "the efforts of {} are: {known}", profile.provider);
    ensure!(name.is_none_or(|name| !name.trim().is_empty()), "the model's name is empty");
    store.set_in_profile(&store.set_in_profile(profile, Field::Model, name)?, Field::Effort, effort.as_deref())
}
