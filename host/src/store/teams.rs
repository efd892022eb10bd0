//! Workspaces, agents, teams and the user's own policies.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexSet;
use rusqlite::params;
use serde::Serialize;

use super::{Store, rows};

#[derive(Clone, Serialize)]
pub struct TeamAgent {
    /// `provider/name`.
    pub name: String,
    /// `None` once its profile has been removed.
    #[serde(skip)]
    pub profile: Option<i64>,
    pub role: Option<String>,
    pub model: Option<String>,
    pub can_orchestrate: bool,
    pub enabled: bool,
    pub capabilities: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Team {
    pub name: String,
    pub orchestrator: Option<String>,
    pub test_command: Option<String>,
    /// Whether a run is reviewed before it is applied.
    pub reviews: bool,
    pub domains: BTreeMap<String, Domain>,
}

#[derive(Clone, Default, Serialize)]
pub struct Domain {
    pub lead: Option<String>,
    /// Each agent, with its role here.
    pub members: BTreeMap<String, String>,
}

pub type Weights = BTreeMap<String, f64>;

impl Team {
    /// Its orchestrator, leads and members, each once.
    pub fn agents(&self) -> IndexSet<&String> {
        let staff = self.domains.values().flat_map(|domain| domain.lead.iter().chain(domain.members.keys()));
        self.orchestrator.iter().chain(staff).collect()
    }
}

/// The provider in an agent's name.
pub fn provider_of(agent: &str) -> &str {
    agent.split('/').next().unwrap_or_default()
}

impl TeamAgent {
    pub fn provider(&self) -> &str {
        provider_of(&self.name)
    }
}

impl Store {
    /// Whether each provider that has ever been named for teams is enabled.
    pub fn workspaces(&self) -> Result<BTreeMap<String, bool>> {
        Ok(self
            .with(|db| rows(db, "SELECT * FROM provider_workspaces", [], |row| row.try_into()))?
            .into_iter()
            .collect())
    }

    pub fn set_workspace(&self, provider: &str, enabled: bool) -> Result<()> {
        self.execute("REPLACE INTO provider_workspaces VALUES (?, ?)", params![provider, enabled]).map(drop)
    }

    pub fn agents(&self) -> Result<Vec<TeamAgent>> {
        let query = "SELECT *, (SELECT group_concat(capability, ' ') FROM provider_agent_capabilities WHERE agent = name) FROM provider_agents ORDER BY name";
        self.with(|db| {
            rows(db, query, [], |row| {
                let (name, profile, role, model, can_orchestrate, enabled, words): (_, _, _, _, _, _, Option<String>) =
                    row.try_into()?;
                let capabilities = words.iter().flat_map(|words| words.split(' ')).map(Into::into).collect();
                Ok(TeamAgent { name, profile, role, model, can_orchestrate, enabled, capabilities })
            })
        })
    }

    pub fn save_agent(&self, agent: &TeamAgent) -> Result<()> {
        let upsert = "INSERT INTO provider_agents VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT DO UPDATE SET (profile, role, model, can_orchestrate, enabled) = (?2, ?3, ?4, ?5, ?6)";
        self.transaction(|db| {
            db.execute(
                upsert,
                params![agent.name, agent.profile, agent.role, agent.model, agent.can_orchestrate, agent.enabled],
            )?;
            db.execute("INSERT OR IGNORE INTO provider_workspaces VALUES (?, 1)", [agent.provider()])?;
            db.execute("DELETE FROM provider_agent_capabilities WHERE agent = ?", [&agent.name])?;
            for capability in &agent.capabilities {
                db.execute(
                    "INSERT OR IGNORE INTO provider_agent_capabilities VALUES (?, ?)",
                    [&agent.name, capability],
                )?;
            }
            Ok(())
        })
    }

    pub fn delete_agent(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM provider_agents WHERE name = ?", [name]).map(drop)
    }

    pub fn teams(&self) -> Result<Vec<Team>> {
        self.with(|db| {
            let mut teams = Vec::new();
            for (name, orchestrator, test_command, reviews) in
                rows::<(String, _, _, _)>(db, "SELECT * FROM teams ORDER BY name", [], |row| row.try_into())?
            {
                let leads =
                    rows(db, "SELECT name, lead FROM team_domains WHERE team = ?", [&name], |row| row.try_into())?;
                let mut domains: BTreeMap<String, Domain> =
                    leads.into_iter().map(|(name, lead)| (name, Domain { lead, ..Domain::default() })).collect();
                for (domain, agent, role) in
                    rows(db, "SELECT domain, agent, role FROM team_domain_members WHERE team = ?", [&name], |row| {
                        row.try_into()
                    })?
                {
                    domains.entry(domain).or_default().members.insert(agent, role);
                }
                teams.push(Team { name, orchestrator, test_command, reviews, domains });
            }
            Ok(teams)
        })
    }

    pub fn save_team(&self, team: &Team) -> Result<()> {
        self.transaction(|db| {
            db.execute("DELETE FROM teams WHERE name = ?", [&team.name])?;
            db.execute(
                "INSERT INTO teams VALUES (?, ?, ?, ?)",
                params![team.name, team.orchestrator, team.test_command, team.reviews],
            )?;
            for (name, domain) in &team.domains {
                db.execute("INSERT INTO team_domains VALUES (?, ?, ?)", params![team.name, name, domain.lead])?;
                for (agent, role) in &domain.members {
                    db.execute("INSERT INTO team_domain_members VALUES (?, ?, ?, ?)", [&team.name, name, agent, role])?;
                }
            }
            Ok(())
        })
    }

    pub fn delete_team(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM teams WHERE name = ?", [name]).map(drop)
    }

    /// Each one's name, base and weights.
    pub fn own_policies(&self) -> Result<Vec<(String, String, Weights)>> {
        let found: Vec<(_, _, String)> =
            self.with(|db| rows(db, "SELECT * FROM selection_policies ORDER BY name", [], |row| row.try_into()))?;
        found.into_iter().map(|(name, base, weights)| Ok((name, base, serde_json::from_str(&weights)?))).collect()
    }

    pub fn save_policy(&self, name: &str, base: &str, weights: &Weights) -> Result<()> {
        self.execute("REPLACE INTO selection_policies VALUES (?, ?, ?)", [name, base, &serde_json::to_string(weights)?])
            .map(drop)
    }

    /// Says whether there was one.
    pub fn delete_policy(&self, name: &str) -> Result<bool> {
        Ok(self.execute("DELETE FROM selection_policies WHERE name = ?", [name])? > 0)
    }
}
