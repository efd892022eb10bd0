//! `/policy`.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{Context as _, ensure, looked_up, message, tr};
use serde_json::{Value, json};

use super::{Context, ListingFlags, TextTable, View, facts};
use crate::store::Profile;
use crate::store::teams::Weights;
use crate::teams::selection::{self, SelectionPolicy};

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Policies {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List them
    List(ListingFlags),
    /// Show one's mode and weights
    Show {
        #[arg(value_name = "POLICY")]
        name: String,
        #[command(flatten)]
        listing: ListingFlags,
    },
    /// Save one of your own: another with different weights
    Create {
        name: String,
        #[arg(value_name = "POLICY")]
        base: String,
        /// Such as price=5
        #[arg(value_name = "FACTOR=WEIGHT")]
        weights: Vec<String>,
    },
    /// Delete one of your own
    Remove {
        #[arg(value_name = "POLICY")]
        name: String,
    },
}

fn described(policy: &SelectionPolicy) -> Value {
    json!({ "name": policy.name, "mode": policy.mode, "description": policy.description, "weights": policy.weights, "plugin": policy.plugin.manifest.name })
}

fn show(policy: &SelectionPolicy) -> View {
    let weights: Vec<_> = policy.weights.iter().map(|(factor, weight)| format!("{factor}={weight}")).collect();
    let about = policy.plugin.manifest.spec.modes.get(&policy.mode).map_or("", String::as_str);
    let mode = format!("{}: {}", policy.mode, looked_up(about));
    facts([
        (tr!("policy"), policy.name.clone()),
        (tr!("mode"), mode),
        (tr!("weights"), weights.join(" ")),
        (tr!("plugin"), policy.plugin.manifest.name.clone()),
    ])
}

impl Policies {
    pub fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        match self.action.unwrap_or(Action::List(ListingFlags::default())) {
            Action::List(listing) if listing.json => {
                Ok(View::json(Vec::from_iter(selection::all(engine)?.iter().map(described))))
            }
            Action::List(_) => {
                let rows =
                    selection::all(engine)?.into_iter().map(|policy| vec![policy.name, policy.shown_description]);
                Ok(View::table(TextTable { headings: vec![tr!("Policy"), String::new()], rows: rows.collect() }))
            }
            Action::Show { name, listing } => selection::find(engine, &name)
                .map(|policy| if listing.json { View::json(described(&policy)) } else { show(&policy) }),
            Action::Create { name, base, weights } => {
                Profile::check_name(&name)?;
                ensure!(
                    selection::find(engine, &name).is_err(),
                    "the policy {name} exists. Remove it first, or choose another name"
                );
                let base = selection::find(engine, &base)?;
                ensure!(base.name.contains(':'), "start from one of the form MODE:OBJECTIVE");
                let weight = |word: &String| {
                    let pair = word
                        .split_once('=')
                        .and_then(|(factor, weight)| Some((factor.to_owned(), weight.parse().ok()?)));
                    let factors = || base.weights.keys().cloned().collect::<Vec<_>>().join(", ");
                    pair.filter(|(factor, weight)| base.weights.contains_key(factor) && (0.0..=1000.0).contains(weight))
                        .with_context(|| {
                            message!("write '{word}' as FACTOR=WEIGHT, from 0 to 1000. The factors are: {}", factors())
                        })
                };
                engine.host.store.save_policy(
                    &name,
                    &base.name,
                    &weights.iter().map(weight).collect::<Result<Weights>>()?,
                )?;
                Ok(show(&selection::find(engine, &name)?))
            }
            Action::Remove { name } => {
                ensure!(engine.host.store.delete_policy(&name)?, "'{name}' is not a policy of your own");
                Ok(View::text(tr!("Removed {name}.")))
            }
        }
    }
}
