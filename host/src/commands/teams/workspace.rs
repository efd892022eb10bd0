//! `/workspace`: which providers may work in teams, and the quick way to a team.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{Context as _, Phrase, bail, ensure, looked_up, message, phrase, tr};
use serde_json::{Value, json};

use super::team::{self, Orchestrator};
use super::{COMMON_DOMAINS, Choice, Context, ListingFlags, View, agent, listed};
use crate::commands::Dialog;
use crate::commands::accounts::provider::guide;
use crate::store::Profile;
use crate::teams::roster::{self, USUAL_DOMAINS};

const HELP: Phrase = phrase!(
    "A workspace is a provider that may work in teams. A team has domains, each led by an agent, and an agent uses a profile.\n\
     For example: /workspace setup core-dev orchestrator=backend claude/main:frontend openai/work:backend"
);

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Workspaces {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Args)]
struct Named {
    #[arg(value_name = "PROVIDER")]
    provider: String,
}

#[derive(Subcommand)]
enum Action {
    /// List the providers, and whether each may work in teams
    List(ListingFlags),
    /// Show one, with its agents
    Show(Named),
    /// Let a provider's agents work
    Enable(Named),
    /// Keep a provider's agents from being given work
    Disable(Named),
    /// Create or update a team, guided or in one line
    Setup {
        /// [default: be guided]
        #[arg(value_name = "TEAM")]
        team: Option<String>,
        /// PROVIDER/PROFILE:DOMAIN, or orchestrator=DOMAIN or orchestrator=PROVIDER/AGENT
        #[arg(value_name = "ASSIGNMENT")]
        assignments: Vec<String>,
    },
    /// Choose who coordinates a team
    Orchestrator(Orchestrator),
}

impl Workspaces {
    pub fn run(self, context: &Context) -> Result<View> {
        let switch = |Named { provider }, enabled| {
            let providers = context.engine.host.providers();
            let name = &providers.manifest(&provider)?.name;
            context.engine.host.store.set_workspace(name, enabled).map(|()| {
                View::text(if enabled {
                    tr!("{name} is enabled for teams.")
                } else {
                    tr!("{name} is disabled for teams.")
                })
            })
        };
        match self.action.unwrap_or(Action::List(ListingFlags::default())) {
            Action::List(listing) => list(context, None, listing),
            Action::Show(Named { provider }) => {
                let providers = context.engine.host.providers();
                let name = &providers.manifest(&provider)?.name;
                Ok(list(context, Some(name), ListingFlags::default())?.and(agent::list(
                    context,
                    Some(name),
                    ListingFlags::default(),
                )?))
            }
            Action::Enable(named) => switch(named, true),
            Action::Disable(named) => switch(named, false),
            Action::Setup { team: Some(team), assignments } if !assignments.is_empty() => {
                set_up(context, &team, &assignments)
            }
            Action::Setup { .. } if !context.can_ask => bail!("give the team and its domains.\n{HELP}"),
            Action::Setup { team: Some(team), .. } => choose_orchestrator(team),
            Action::Setup { team: None, .. } => Ok(wizard()),
            Action::Orchestrator(command) => command.run(context),
        }
    }
}

fn list(context: &Context, only: Option<&String>, listing: ListingFlags) -> Result<View> {
    let store = &context.engine.host.store;
    let providers = context.engine.host.providers();
    let enabled = store.workspaces()?;
    let profiles = providers.profiles()?;
    let agents = store.agents()?;
    let describe = |name: &String| {
        let own: Vec<_> =
            profiles.iter().filter(|profile| profile.provider == *name).map(|profile| profile.name.as_str()).collect();
        let state = enabled
            .get(name)
            .map_or(phrase!("not in use"), |&enabled| if enabled { phrase!("enabled") } else { phrase!("disabled") });
        json!({ "provider": name, "state": state.english(), "profiles": own.join(", "), "agents": agents.iter().filter(|agent| agent.provider() == name).count() })
    };
    let all: Vec<_> = providers
        .manifests()
        .map(|manifest| &manifest.name)
        .filter(|name| only.is_none_or(|only| only == *name))
        .map(describe)
        .collect();
    let row = |each: &Value| {
        let text = |key: &str| each[key].as_str().unwrap_or_default();
        vec![
            text("provider").into(),
            looked_up(text("state")).into(),
            text("profiles").into(),
            each["agents"].to_string(),
        ]
    };
    Ok(listed(&all, listing, vec![tr!("Workspace"), tr!("State"), tr!("Profiles"), tr!("Agents")], row, String::new()))
}

/// Nothing is saved unless all of it can be.
fn set_up(context: &Context, name: &str, assignments: &[String]) -> Result<View> {
    let engine = context.engine;
    let mut team = roster::team_or_new(engine, name, &USUAL_DOMAINS)?;
    let mut seats = Vec::new();
    let mut wanted = None;
    for word in assignments {
        match (word.strip_prefix("orchestrator="), word.rsplit_once(':')) {
            (Some(who), _) => wanted = Some(who),
            (None, Some((profile, domain))) => {
                Profile::check_name(domain).with_context(|| message!("'{word}' needs a domain after its colon"))?;
                ensure!(
                    seats.iter().all(|(_, taken)| *taken != domain),
                    "{domain} is given twice. /team add-member adds a second agent"
                );
                let by_provider = engine
                    .host
                    .providers()
                    .manifest(profile)
                    .and_then(|_| engine.host.providers().profile(profile, None));
                seats.push((by_provider.or_else(|_| engine.host.providers().find_profile(profile))?, domain));
            }
            (None, None) => bail!("write '{word}' as PROVIDER/PROFILE:DOMAIN, as in claude/main:frontend"),
        }
    }
    let lead = |(profile, domain): &(Profile, &str)| format!("{}/{domain}-lead", profile.provider);
    let mut own_profile = None;
    let orchestrator = match wanted {
        None => team.orchestrator.clone().or(seats.first().map(lead)),
        Some(who) => {
            let seated =
                seats.iter().find(|seat| seat.1 == who || lead(seat) == who || seat.0.to_string() == who).map(lead);
            let known = seated
                .or_else(|| team.domains.get(who)?.lead.clone())
                .or_else(|| Some(roster::agent(engine, who).ok()?.name));
            own_profile = known
                .is_none()
                .then(|| {
                    engine
                        .host
                        .providers()
                        .find_profile(who)
                        .ok()
                        .with_context(|| message!("'{who}' is no domain with a lead, no agent and no profile"))
                })
                .transpose()?;
            known
        }
    };
    for (profile, domain) in &seats {
        engine.host.store.set_workspace(&profile.provider, true)?;
        team.domains.entry(domain.to_string()).or_default().lead = Some(roster::promote(
            engine,
            roster::save_agent(engine, profile, &format!("{domain}-lead"), Some(domain))?,
        )?);
    }
    let orchestrator = own_profile
        .map(|profile| roster::save_agent(engine, &profile, &format!("{}-orchestrator", profile.name), None))
        .or(orchestrator.map(|name| roster::agent(engine, &name)));
    team.orchestrator = orchestrator.map(|agent| roster::promote(engine, agent?)).transpose()?;
    engine.host.store.save_team(&team)?;
    Ok(team::show(&team).and(View::text(tr!("Give it work with /orchestrate {name} GOAL."))))
}

fn choices<const N: usize>(entries: [(String, String); N]) -> Vec<Choice> {
    entries.map(|(label, note)| Choice { label, note }).into()
}

fn wizard() -> View {
    let steps = [
        (tr!("Prepare a provider and profile"), tr!("Log in and choose a model")),
        (tr!("Create a team and choose its orchestrator"), String::new()),
        (tr!("Show the workspaces"), String::new()),
        (tr!("Show help and an example"), String::new()),
    ];
    View::pick(tr!("Set up a team"), choices(steps), |context, step| match step {
        0 => Ok(new_profile(context, guide)),
        1 => Ok(View::Dialog(Dialog::text(tr!("The team's name"), "core-dev", false, |_, name| {
            Profile::check_name(&name).and_then(|()| choose_orchestrator(name))
        }))),
        2 => Ok(list(context, None, ListingFlags::default())?.and(wizard())),
        _ => Ok(View::text(HELP.shown()).and(wizard())),
    })
}

fn new_profile(context: &Context, then: impl FnOnce(&Context, Profile) -> Result<View> + Send + 'static) -> View {
    let providers: Vec<_> = context
        .engine
        .host
        .providers()
        .manifests()
        .map(|manifest| Choice { label: manifest.name.clone(), note: looked_up(&manifest.description).into() })
        .collect();
    View::pick(tr!("Which provider?"), providers.clone(), move |_, index| {
        Ok(View::Dialog(Dialog::text(tr!("The profile's name"), "main", false, move |context, name| {
            let profile = context.engine.host.providers().profile_or_new(&providers[index].label, Some(&name))?;
            let profile = context.engine.host.store.save_profile(&profile)?;
            Ok(View::Saved(tr!("the profile {profile}")).and(then(context, profile)?))
        })))
    })
}

fn choose_orchestrator(team: String) -> Result<View> {
    let sources = [
        (tr!("A domain's lead"), String::new()),
        (tr!("An existing profile"), String::new()),
        (tr!("A new profile"), String::new()),
        (tr!("An existing agent"), String::new()),
        (tr!("Type it"), tr!("A domain, or PROVIDER/AGENT")),
    ];
    Ok(View::pick(tr!("Who orchestrates it?"), choices(sources), move |context, source| {
        let finish = move |context: &Context, who: String| {
            let line = format!("/workspace setup {team} orchestrator={who} ");
            let words = if context.current.is_some() {
                tr!("Add PROVIDER/PROFILE:DOMAIN for each domain. Tab completes them.")
            } else {
                tr!("Now run: context {}PROVIDER/PROFILE:DOMAIN ...", &line[1..])
            };
            View::text(words).and(View::Draft(line))
        };
        let names: Vec<String> = match source {
            0 => COMMON_DOMAINS.map(Into::into).into(),
            1 => context.engine.host.providers().profiles()?.iter().map(ToString::to_string).collect(),
            2 => {
                return Ok(new_profile(context, move |context, profile| {
                    Ok(finish(context, profile.to_string()).and(guide(context, profile)?))
                }));
            }
            3 => context.engine.host.store.agents()?.into_iter().map(|agent| agent.name).collect(),
            _ => {
                return Ok(View::Dialog(Dialog::text(tr!("The orchestrator"), "", false, move |context, who| {
                    Ok(finish(context, who))
                })));
            }
        };
        ensure!(!names.is_empty(), "there are none yet");
        let listed = names.iter().map(|name| Choice { label: name.clone(), note: String::new() }).collect();
        Ok(View::pick(tr!("Which?"), listed, move |context, index| Ok(finish(context, names[index].clone()))))
    }))
}
