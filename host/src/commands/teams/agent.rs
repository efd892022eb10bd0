//! `/agent`.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{ensure, message, tr};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Context, ListingFlags, View, facts, listed};
use crate::store::Profile;
use crate::store::teams::TeamAgent;
use crate::teams::roster;

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Agents {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Args)]
struct Named {
    #[arg(value_name = "PROVIDER")]
    provider: String,
    #[arg(value_name = "AGENT")]
    name: String,
}

#[derive(Subcommand)]
enum Action {
    /// List them, or one provider's
    List {
        #[arg(value_name = "PROVIDER")]
        provider: Option<String>,
        #[command(flatten)]
        listing: ListingFlags,
    },
    /// Create one that uses a profile's key and model
    Create {
        #[command(flatten)]
        agent: Named,
        /// [default: the provider's active one]
        #[arg(value_name = "PROFILE")]
        profile: Option<String>,
    },
    /// Show one
    Show {
        #[command(flatten)]
        agent: Named,
        #[command(flatten)]
        listing: ListingFlags,
    },
    /// Say what it specialises in
    SetRole {
        #[command(flatten)]
        agent: Named,
        #[arg(value_name = "DOMAIN")]
        role: String,
    },
    /// Declare what else it is good at. Policies score these
    SetCapabilities {
        #[command(flatten)]
        agent: Named,
        words: Vec<String>,
    },
    /// Allow or forbid it to coordinate others
    SetOrchestrator {
        #[command(flatten)]
        agent: Named,
        #[arg(action = clap::ArgAction::Set)]
        allowed: bool,
    },
    /// Give it a model of its own, or `clear`
    SetModel {
        #[command(flatten)]
        agent: Named,
        model: String,
    },
    /// Have it use another profile
    SetProfile {
        #[command(flatten)]
        agent: Named,
        #[arg(value_name = "PROFILE")]
        profile: String,
    },
    /// Let it work again
    Enable(Named),
    /// Keep it from being given work
    Disable(Named),
    /// Delete it, and take it out of its teams
    Remove(Named),
}

impl Named {
    fn find(&self, context: &Context) -> Result<TeamAgent> {
        roster::agent(context.engine, &format!("{}/{}", self.provider, self.name))
    }

    fn change(&self, context: &Context, change: impl FnOnce(&mut TeamAgent)) -> Result<View> {
        let mut agent = self.find(context)?;
        change(&mut agent);
        context.engine.host.store.save_agent(&agent).and_then(|()| show(context, &agent, ListingFlags::default()))
    }
}

#[derive(Serialize)]
#[serde(transparent)]
struct Described {
    json: Value,
    #[serde(skip)]
    shown_state: String,
}

impl Described {
    fn text(&self, key: &str) -> String {
        self.json[key].as_str().unwrap_or_default().into()
    }
}

fn described(context: &Context, agent: &TeamAgent) -> Result<Described> {
    let profile = roster::profile_of(context.engine, agent.profile)?;
    let state =
        roster::check(context.engine, agent, None).map_or_else(|fault| message!("{fault:#}"), |_| message!("ready"));
    let mut json = json!(agent);
    json["model"] = json!(agent.model.as_ref().or(profile.as_ref().and_then(|profile| profile.model.as_ref())));
    json["profile"] = json!(profile.map(|profile| profile.name));
    json["state"] = state.english().into();
    Ok(Described { json, shown_state: state.shown() })
}

fn show(context: &Context, agent: &TeamAgent, listing: ListingFlags) -> Result<View> {
    let described = described(context, agent)?;
    Ok(if listing.json {
        View::json(&described)
    } else {
        facts([
            (tr!("name"), described.text("name")),
            (tr!("profile"), described.text("profile")),
            (tr!("model"), described.text("model")),
            (tr!("role"), described.text("role")),
            (tr!("capabilities"), agent.capabilities.join(", ")),
            (tr!("orchestrator"), agent.can_orchestrate.to_string()),
            (tr!("state"), described.shown_state),
        ])
    })
}

pub(super) fn list(context: &Context, provider: Option<&str>, listing: ListingFlags) -> Result<View> {
    let providers = context.engine.host.providers();
    let provider = provider.map(|name| providers.manifest(name)).transpose()?;
    let agents = context
        .engine
        .host
        .store
        .agents()?
        .into_iter()
        .filter(|agent| provider.is_none_or(|manifest| manifest.name == agent.provider()));
    let agents = agents.map(|agent| described(context, &agent)).collect::<Result<Vec<_>>>()?;
    let row = |agent: &Described| {
        let cells = ["name", "profile", "model", "role"].map(|key| agent.text(key));
        cells.into_iter().chain([agent.shown_state.clone()]).collect()
    };
    Ok(listed(
        &agents,
        listing,
        vec![tr!("Agent"), tr!("Profile"), tr!("Model"), tr!("Role"), tr!("State")],
        row,
        tr!("No agents yet. /team-auto makes some, and so does /agent create."),
    ))
}

impl Agents {
    pub fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        match self.action.unwrap_or(Action::List { provider: None, listing: ListingFlags::default() }) {
            Action::List { provider, listing } => list(context, provider.as_deref(), listing),
            Action::Create { agent, profile } => {
                ensure!(
                    agent.find(context).is_err(),
                    "{}/{} exists. /agent set-profile gives it another profile",
                    agent.provider,
                    agent.name
                );
                let created = roster::save_agent(
                    engine,
                    &engine.host.providers().profile(&agent.provider, profile.as_deref())?,
                    &agent.name,
                    None,
                )?;
                show(context, &created, ListingFlags::default())
            }
            Action::Show { agent, listing } => show(context, &agent.find(context)?, listing),
            Action::SetRole { agent, role } => {
                Profile::check_name(&role).and_then(|()| agent.change(context, |agent| agent.role = Some(role)))
            }
            Action::SetCapabilities { agent, words } => {
                let words = words
                    .iter()
                    .flat_map(|word| word.split([',', ' ']))
                    .filter(|word| !word.is_empty())
                    .map(str::to_lowercase);
                agent.change(context, |agent| agent.capabilities = words.collect())
            }
            Action::SetOrchestrator { agent, allowed } => {
                agent.change(context, |agent| agent.can_orchestrate = allowed)
            }
            Action::SetModel { agent, model } => {
                agent.change(context, |agent| agent.model = Some(model).filter(|model| model != "clear"))
            }
            Action::SetProfile { agent, profile } => {
                let id = engine
                    .host
                    .store
                    .save_profile(&engine.host.providers().profile(&agent.provider, Some(&profile))?)?
                    .id;
                agent.change(context, |agent| agent.profile = id)
            }
            Action::Enable(agent) => agent.change(context, |agent| agent.enabled = true),
            Action::Disable(agent) => agent.change(context, |agent| agent.enabled = false),
            Action::Remove(agent) => {
                let name = agent.find(context)?.name;
                engine.host.store.delete_agent(&name)?;
                Ok(View::text(tr!("Removed {name}.")))
            }
        }
    }
}
