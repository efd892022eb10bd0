//! `/team`.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{Context as _, Phrase, ensure, message, phrase, tr};

use super::{Choice, Context, ListingFlags, TextTable, View, facts, listed};
use crate::store::Profile;
use crate::store::teams::{Domain, Team};
use crate::teams::roster;

const NO_TEAMS: Phrase =
    phrase!("No teams yet. /team-auto makes one from your profiles, and /workspace setup guides you.");

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Teams {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Args)]
pub(super) struct Orchestrator {
    /// [default: choose from a list]
    #[arg(value_name = "TEAM")]
    team: Option<String>,
    /// [default: choose from a list]
    #[arg(value_name = "PROVIDER/AGENT")]
    agent: Option<String>,
}

#[derive(Args)]
struct Place {
    #[arg(value_name = "TEAM")]
    team: String,
    #[arg(value_name = "DOMAIN")]
    domain: String,
}

#[derive(Args)]
struct Seat {
    #[command(flatten)]
    place: Place,
    #[arg(value_name = "PROVIDER/AGENT")]
    agent: String,
}

#[derive(Subcommand)]
enum Action {
    /// List them
    List(ListingFlags),
    /// Create an empty one
    Create { name: String },
    /// Show one's orchestrator, domains and members
    Show {
        #[arg(value_name = "TEAM")]
        team: String,
        #[command(flatten)]
        listing: ListingFlags,
    },
    /// Choose who coordinates the whole team
    Orchestrator(Orchestrator),
    /// Put an agent in charge of a domain
    Domain(Seat),
    /// Add an agent that a domain's lead can delegate to
    AddMember {
        #[command(flatten)]
        seat: Seat,
        #[arg(default_value = "member")]
        role: String,
    },
    /// Take a member out of a domain
    RemoveMember(Seat),
    /// Take a domain out of a team
    RemoveDomain(Place),
    /// Set the command that must pass before a run's work is applied
    Test {
        #[arg(value_name = "TEAM")]
        team: String,
        /// Leave it out for none
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Choose whether a run is reviewed before it is applied
    Review {
        #[arg(value_name = "TEAM")]
        team: String,
        #[arg(value_parser = ["on", "off"])]
        state: String,
    },
    /// Delete a team. Its agents and runs stay
    Remove {
        #[arg(value_name = "TEAM")]
        team: String,
    },
}

pub(super) fn show(team: &Team) -> View {
    let row = |(name, domain): (&String, &Domain)| {
        let members: Vec<_> = domain.members.iter().map(|(agent, role)| format!("{agent} ({role})")).collect();
        let members = if members.is_empty() && domain.lead.is_some() { tr!("autonomous") } else { members.join(", ") };
        vec![name.clone(), domain.lead.clone().unwrap_or(tr!("unassigned")), members]
    };
    let heading = facts([
        (tr!("team"), team.name.clone()),
        (tr!("orchestrator"), team.orchestrator.clone().unwrap_or(tr!("none"))),
        (tr!("test command"), team.test_command.clone().unwrap_or_default()),
        (tr!("review"), if team.reviews { String::new() } else { "off".into() }),
    ]);
    if team.domains.is_empty() {
        heading
    } else {
        heading.and(View::table(TextTable {
            headings: vec![tr!("Domain"), tr!("Lead"), tr!("Members")],
            rows: team.domains.iter().map(row).collect(),
        }))
    }
}

fn change(context: &Context, name: &str, change: impl FnOnce(&mut Team) -> Result<()>) -> Result<View> {
    let mut team = roster::team(context.engine, name)?;
    change(&mut team)?;
    context.engine.host.store.save_team(&team)?;
    Ok(show(&team))
}

impl Teams {
    pub fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        let missing = |domain: &str| message!("it has no domain '{domain}'. /team domain adds one");
        match self.action.unwrap_or(Action::List(ListingFlags::default())) {
            Action::List(listing) => {
                let row = |team: &Team| {
                    vec![
                        team.name.clone(),
                        team.orchestrator.clone().unwrap_or_default(),
                        team.domains.keys().cloned().collect::<Vec<_>>().join(", "),
                    ]
                };
                Ok(listed(
                    &engine.host.store.teams()?,
                    listing,
                    vec![tr!("Team"), tr!("Orchestrator"), tr!("Domains")],
                    row,
                    NO_TEAMS.shown(),
                ))
            }
            Action::Create { name } => {
                ensure!(roster::team(engine, &name).is_err(), "the team {name} exists. /team show {name} shows it");
                engine.host.store.save_team(&roster::team_or_new(engine, &name, &[])?)?;
                Ok(View::text(tr!(
                    "Created {name}. Next: /team orchestrator {name} PROVIDER/AGENT, and /team domain {name} DOMAIN PROVIDER/AGENT."
                )))
            }
            Action::Review { team, state } => change(context, &team, |team| {
                team.reviews = state == "on";
                Ok(())
            }),
            Action::Show { team, listing } => {
                roster::team(engine, &team).map(|team| if listing.json { View::json(team) } else { show(&team) })
            }
            Action::Orchestrator(command) => command.run(context),
            Action::Domain(Seat { place: Place { team, domain }, agent }) => change(context, &team, |team| {
                Profile::check_name(&domain)?;
                team.domains.entry(domain).or_default().lead =
                    Some(roster::promote(engine, roster::agent(engine, &agent)?)?);
                Ok(())
            }),
            Action::AddMember { seat: Seat { place: Place { team, domain }, agent }, role } => {
                change(context, &team, |team| {
                    team.domains
                        .get_mut(&domain)
                        .with_context(|| missing(&domain))?
                        .members
                        .insert(roster::agent(engine, &agent)?.name, role);
                    Ok(())
                })
            }
            Action::RemoveMember(Seat { place: Place { team, domain }, agent }) => change(context, &team, |team| {
                let members = &mut team.domains.get_mut(&domain).with_context(|| missing(&domain))?.members;
                members
                    .remove(&roster::agent(engine, &agent)?.name)
                    .map(drop)
                    .with_context(|| message!("{agent} is not a member of {domain}"))
            }),
            Action::RemoveDomain(Place { team, domain }) => {
                change(context, &team, |team| team.domains.remove(&domain).map(drop).with_context(|| missing(&domain)))
            }
            Action::Test { team, command } => change(context, &team, |team| {
                team.test_command = Some(command.join(" ")).filter(|command| !command.is_empty());
                Ok(())
            }),
            Action::Remove { team } => engine
                .host
                .store
                .delete_team(&roster::team(engine, &team)?.name)
                .map(|()| View::text(tr!("Removed {team}."))),
        }
    }
}

impl Orchestrator {
    pub(super) fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        ensure!(
            context.can_ask || self.agent.is_some(),
            "name the team and the agent, as in `team orchestrator core-dev claude/lead`"
        );
        let choice = |label: String, note: Option<String>| Choice { label, note: note.unwrap_or_default() };
        let choices: Vec<_> = match (&self.team, &self.agent) {
            (Some(team), Some(agent)) => {
                return change(context, team, |team| {
                    roster::promote(engine, roster::agent(engine, agent)?).map(|name| team.orchestrator = Some(name))
                });
            }
            (Some(_), None) => engine
                .host
                .store
                .agents()?
                .into_iter()
                .filter(|agent| agent.enabled)
                .map(|agent| choice(agent.name, agent.role))
                .collect(),
            (None, _) => {
                engine.host.store.teams()?.into_iter().map(|team| choice(team.name, team.orchestrator)).collect()
            }
        };
        ensure!(!choices.is_empty(), "there is nothing to choose from. /team-auto makes a team and its agents");
        Ok(View::pick(
            if self.team.is_some() { tr!("Who coordinates it?") } else { tr!("Which team?") },
            choices.clone(),
            move |context, index| {
                let chosen = Some(choices[index].label.clone());
                if self.team.is_some() {
                    Orchestrator { agent: chosen, ..self }
                } else {
                    Orchestrator { team: chosen, ..self }
                }
                .run(context)
            },
        ))
    }
}
