//! `/agent`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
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

fn described(context: &Context, agent: &TeamAgent) -> Result<Value> {
    let profile = roster::profile_of(context.engine, agent.profile)?;
    let mut described = json!(agent);
    described["model"] = json!(agent.model.as_ref().or(profile.as_ref().and_then(|profile| profile.model.as_ref())));
    described["profile"] = json!(profile.map(|profile| profile.name));
    described["state"] =
        roster::check(context.engine, agent, None).map_or_else(|fault| format!("{fault:#}"), |_| "ready".into()).into();
    Ok(described)
}

fn show(context: &Context, agent: &TeamAgent, listing: ListingFlags) -> Result<View> {
    let described = described(context, agent)?;
    let fact = |key| (key, described[key].as_str().unwrap_or_default().to_owned());
    let orchestrates = ("orchestrator", agent.can_orchestrate.to_string());
    Ok(if listing.json {
        View::json(&described)
    } else {
        facts([
            fact("name"),
            fact("profile"),
            fact("model"),
            fact("role"),
            ("capabilities", agent.capabilities.join(", ")),
            orchestrates,
            fact("state"),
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
    let row = |agent: &Value| {
        ["name", "profile", "model", "role", "state"].map(|key| agent[key].as_str().unwrap_or_default().into()).into()
    };
    Ok(listed(
        &agents,
        listing,
        &["Agent", "Profile", "Model", "Role", "State"],
        row,
        "No agents yet. /team-auto makes some, and so does /agent create.",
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
                Ok(View::text(format!("Removed {name}.")))
            }
        }
    }
}
