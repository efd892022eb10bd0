//! Agents and teams as the user names them, and whether an agent can work.

use std::sync::Arc;

use anyhow::Result;
use context_language::{Context, ensure, message};

use crate::agent::Engine;
use crate::providers::Model;
use crate::store::Profile;
use crate::store::teams::{Domain, Team, TeamAgent};

pub const USUAL_DOMAINS: [&str; 4] = ["frontend", "backend", "docs", "planning"];

/// `provider/name`, with any alias of the provider.
pub fn agent(engine: &Engine, reference: &str) -> Result<TeamAgent> {
    let (provider, name) =
        reference.split_once('/').with_context(|| message!("write the agent '{reference}' as PROVIDER/NAME"))?;
    let full =
        format!("{}/{name}", engine.host.providers().manifest(provider).map_or(provider, |manifest| &manifest.name));
    engine
        .host
        .store
        .agents()?
        .into_iter()
        .find(|agent| agent.name == full)
        .with_context(|| message!("there is no agent {full}. /agent list shows them, and /agent create makes one"))
}

pub fn team(engine: &Engine, name: &str) -> Result<Team> {
    engine
        .host
        .store
        .teams()?
        .into_iter()
        .find(|team| team.name == name)
        .with_context(|| message!("there is no team '{name}'. /team list shows them, and /team-auto makes one"))
}

/// Not yet saved, if it is new.
pub fn team_or_new(engine: &Engine, name: &str, domains: &[&str]) -> Result<Team> {
    Profile::check_name(name)?;
    let domains = domains.iter().map(|&name| (name.into(), Domain::default())).collect();
    Ok(team(engine, name).unwrap_or(Team {
        name: name.into(),
        orchestrator: None,
        test_command: None,
        reviews: true,
        domains,
    }))
}

/// Creates an agent, or points one at this profile.
pub fn save_agent(engine: &Engine, profile: &Profile, name: &str, role: Option<&str>) -> Result<TeamAgent> {
    Profile::check_name(name)?;
    let name = format!("{}/{name}", profile.provider);
    let profile = engine.host.store.save_profile(profile)?.id;
    let new = TeamAgent {
        name: name.clone(),
        profile,
        role: role.map(Into::into),
        model: None,
        can_orchestrate: false,
        enabled: true,
        capabilities: Vec::new(),
    };
    let agent = TeamAgent { profile, ..agent(engine, &name).unwrap_or(new) };
    engine.host.store.save_agent(&agent)?;
    Ok(agent)
}

/// Gives its name. Whoever is put in charge may orchestrate.
pub fn promote(engine: &Engine, agent: TeamAgent) -> Result<String> {
    engine.host.store.save_agent(&TeamAgent { can_orchestrate: true, ..agent.clone() })?;
    Ok(agent.name)
}

pub fn profile_of(engine: &Engine, id: Option<i64>) -> Result<Option<Profile>> {
    Ok(engine.host.store.profiles()?.into_iter().find(|profile| profile.id == id))
}

/// Its profile, if it may work and has its key. This asks no service. `instead` replaces its own profile.
pub fn check(engine: &Engine, agent: &TeamAgent, instead: Option<i64>) -> Result<Profile> {
    let name = &agent.name;
    let provider = agent.provider();
    ensure!(agent.enabled, "{name} is disabled. /agent enable {} switches it on", name.replace('/', " "));
    ensure!(
        engine.host.store.workspaces()?.get(provider) != Some(&false),
        "the workspace {provider} is disabled. /workspace enable {provider} switches it on"
    );
    let profile = profile_of(engine, instead)?.or(profile_of(engine, agent.profile)?);
    let profile = profile.with_context(|| {
        message!(
            "{name} has lost its profile. Give it another with /agent set-profile {} PROFILE",
            name.replace('/', " ")
        )
    })?;
    engine.host.providers().account(profile.clone())?.check()?;
    Ok(profile)
}

pub fn can_work(engine: &Engine, name: &str) -> bool {
    agent(engine, name).and_then(|agent| check(engine, &agent, None)).is_ok()
}

pub async fn model(engine: &Engine, reference: &str, instead: Option<i64>) -> Result<Arc<Model>> {
    let agent = agent(engine, reference)?;
    let model = engine.host.providers().model(check(engine, &agent, instead)?, agent.model).await?;
    model.check()?;
    Ok(Arc::new(model))
}

pub fn orchestrator(engine: &Engine, team: &Team) -> Result<String> {
    let name = team.orchestrator.as_ref().with_context(|| {
        message!("{0} has no orchestrator. Choose one with /team orchestrator {0} PROVIDER/AGENT", team.name)
    })?;
    let agent = agent(engine, name)?;
    ensure!(
        agent.can_orchestrate,
        "{name} may not orchestrate. Allow it with /agent set-orchestrator {} true",
        name.replace('/', " ")
    );
    check(engine, &agent, None).with_context(|| message!("the orchestrator {name} cannot work")).map(|_| agent.name)
}
