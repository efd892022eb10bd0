//! Policies: what they are told of each agent, and the record of what they decide.

use std::sync::Arc;

use anyhow::Result;
use context_language::{Context, looked_up, message, tr};
use futures_util::future::join_all;

use super::{control, roster};
use crate::agent::Engine;
use crate::plugins::selection::{self, Candidate, Decision, Occasion, Question};
use crate::plugins::{Plugin, PolicySpec};
use crate::store::runs::{Cause, Run, Task, TaskState};
use crate::store::teams::{TeamAgent, Weights};

/// Leaves every task with the agent that it has.
pub const MANUAL: &str = "manual:balanced";
/// How often a task may move to another agent without being asked to.
pub const MOST_FALLBACKS: usize = 2;

#[derive(Clone)]
pub struct SelectionPolicy {
    pub name: String,
    /// In English, for JSON.
    pub description: String,
    pub shown_description: String,
    pub mode: String,
    pub weights: Weights,
    pub plugin: Arc<Plugin<PolicySpec>>,
}

/// Each plugin's modes by its objectives, and then the user's own.
pub fn all(engine: &Engine) -> Result<Vec<SelectionPolicy>> {
    let mut policies = Vec::new();
    for plugin in &engine.host.plugins.usable().policies {
        for (mode, description) in &plugin.manifest.spec.modes {
            let policy = |(objective, weights): (&String, &Weights)| SelectionPolicy {
                name: format!("{mode}:{objective}"),
                description: description.clone(),
                shown_description: looked_up(description).into(),
                mode: mode.clone(),
                weights: weights.clone(),
                plugin: plugin.clone(),
            };
            policies.extend(plugin.manifest.spec.objectives.iter().map(policy));
        }
    }
    for (name, base, weights) in engine.host.store.own_policies()? {
        if let Some(mut policy) = policies.iter().find(|policy| policy.name == base).cloned() {
            policy.weights.extend(weights);
            let about = message!("Your own, from {base}");
            policies.push(SelectionPolicy {
                name,
                description: about.to_string(),
                shown_description: about.shown(),
                ..policy
            });
        }
    }
    Ok(policies)
}

/// A mode alone means its first objective.
pub fn find(engine: &Engine, name: &str) -> Result<SelectionPolicy> {
    let all = all(engine)?;
    let found = all.iter().find(|policy| policy.name == name).or_else(|| all.iter().find(|policy| policy.mode == name));
    found.cloned().with_context(|| message!("there is no policy '{name}'. /policy list shows them"))
}

/// The agents of a run's team that can work, with all that is known of them.
pub async fn candidates(engine: &Engine, run: &Run) -> Result<Vec<Candidate>> {
    let team = roster::team(engine, &run.team)?;
    let mut agents = engine.host.store.agents()?;
    agents.retain(|agent| team.agents().contains(&agent.name));
    let records = &engine.host.store.track_records()?;
    let spending = &engine.host.store.spending(None)?;
    let describe = async |agent: TeamAgent| {
        let model = roster::model(engine, &agent.name, None).await.ok()?;
        let (prices, limits) = tokio::join!(model.prices(), model.account.limits());
        let paid =
            spending.iter().rfind(|part| part.profile.provider == agent.provider() && part.model == model.issuer.model);
        let paid = paid.and_then(|part| Some(part.usage.cost? * 1e6 / part.usage.total().max(1) as f64));
        let now = jiff::Timestamp::now().as_millisecond();
        let used =
            limits.unwrap_or_default().limits.into_iter().filter_map(|limit| {
                Some(if limit.resets_ms.is_some_and(|time| time < now) { 0.0 } else { limit.used? })
            });
        let (_, successes, failures, latency_ms) =
            records.iter().find(|(name, ..)| *name == agent.name).cloned().unwrap_or_default();
        Some(Candidate {
            capabilities: agent.role.iter().chain(&agent.capabilities).map(|word| word.to_lowercase()).collect(),
            agent: agent.name,
            model: model.issuer.model.clone(),
            is_assigned: false,
            price: prices.map(|prices| prices.input * 0.9 + prices.output * 0.1).or(paid),
            latency_ms,
            successes,
            failures,
            quota_left: used.reduce(f64::max).map(|used| 1.0 - used),
        })
    };
    Ok(join_all(agents.into_iter().map(describe)).await.into_iter().flatten().collect())
}

/// Asks a policy about one task, and stores its reasons. It changes nothing.
pub async fn consult(
    engine: &Engine,
    policy: &SelectionPolicy,
    occasion: Occasion,
    task: &Task,
    candidates: &[Candidate],
    kind: &str,
) -> Result<Decision> {
    let mut candidates = candidates.to_vec();
    for candidate in &mut candidates {
        candidate.is_assigned = task.agent.as_ref() == Some(&candidate.agent);
    }
    if occasion != Occasion::Assignment {
        let attempts = engine.host.store.ledger(&task.run, |ledger| ledger.attempts())?;
        let failed: Vec<_> = attempts
            .iter()
            .filter(|attempt| attempt.task == task.id && !attempt.succeeded)
            .map(|attempt| &attempt.agent)
            .collect();
        // An agent on the same account would meet the same limit.
        let account = |name: &str| roster::agent(engine, name).ok().and_then(|agent| agent.profile);
        let spent: Vec<_> = failed
            .iter()
            .map(|name| account(name))
            .filter(|_| !matches!(task.cause, Some(Cause::Other | Cause::GaveUp)))
            .collect();
        candidates.retain(|candidate| {
            !candidate.is_assigned && !failed.contains(&&candidate.agent) && !spent.contains(&account(&candidate.agent))
        });
    }
    let about = selection::Task { domain: task.domain.clone(), brief: task.brief.clone() };
    let question = Question {
        mode: policy.mode.clone(),
        weights: policy.weights.clone().into_iter().collect(),
        occasion,
        task: about,
        candidates,
    };
    let decision = engine.host.plugins.choose(&policy.plugin, &question).await?;
    engine.host.store.ledger(&task.run, |ledger| {
        ledger.note(kind, Some(task), decision.chosen.as_deref(), &explain(policy, task, &decision))
    })?;
    Ok(decision)
}

pub fn verdict(policy: &SelectionPolicy, task: &Task, decision: &Decision) -> String {
    let domain = &task.domain;
    let name = &policy.name;
    let verdict = match &decision.chosen {
        Some(agent) => tr!("{domain}: {name} chooses {agent}"),
        None => tr!("{domain}: {name} leaves it as it is"),
    };
    if decision.scores.is_empty() { tr!("{verdict}, as no other agent of the team can work") } else { verdict }
}

fn explain(policy: &SelectionPolicy, task: &Task, decision: &Decision) -> String {
    let scores =
        decision.scores.iter().map(|score| format!("\n  {:.2} {}: {}", score.value, score.agent, score.reason));
    verdict(policy, task, decision) + &scores.collect::<String>()
}

/// The same, and then does as it says. Gives its decision.
pub async fn apply(
    engine: &Engine,
    policy: &SelectionPolicy,
    occasion: Occasion,
    task: &Task,
    candidates: &[Candidate],
) -> Result<Decision> {
    let decision = consult(engine, policy, occasion, task, candidates, "policy.scores").await?;
    let other = decision.chosen.as_ref().filter(|chosen| task.agent.as_ref() != Some(chosen));
    if let Some(agent) = other {
        let kind = if occasion == Occasion::Assignment { "policy.assign" } else { "policy.fallback" };
        control::reassign(engine, task, agent, kind, Some(&policy.name))?;
    }
    Ok(decision)
}

/// Whether a policy may give it to another agent.
pub fn is_open(task: &Task) -> bool {
    !matches!(task.state, TaskState::Completed | TaskState::InProgress) && task.cause != Some(Cause::Cancelled)
}
