//! `/team-auto`.

use anyhow::Result;
use clap::Args;
use context_language::{ensure, tr};

use super::{Context, TextTable, View, team};
use crate::commands::Form;
use crate::store::Profile;
use crate::teams::roster::{self, USUAL_DOMAINS};

#[derive(Args)]
pub struct Auto {
    #[arg(value_name = "TEAM", default_value = "default-team")]
    team: String,
    /// Do not ask
    #[arg(long)]
    yes: bool,
}

impl Auto {
    pub fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        let disabled = context.engine.host.store.workspaces()?;
        let mut team = roster::team_or_new(engine, &self.team, &[])?;
        let mut ready = engine.host.providers().profiles()?;
        ready.retain(|profile| {
            disabled.get(&profile.provider) != Some(&false)
                && engine.host.providers().account(profile.clone()).is_ok_and(|account| account.check().is_ok())
        });
        ensure!(!ready.is_empty(), "no profile is ready to work. Start with /provider or /login");
        let is_alone = ready.iter().all(|profile| profile.provider == ready[0].provider);
        let mut seats = Vec::new();
        let mut rows = Vec::new();
        let mut leads = Vec::new();
        for domain in USUAL_DOMAINS {
            let prefers = |profile: &&Profile| {
                is_alone
                    || engine
                        .host
                        .providers()
                        .manifest(&profile.provider)
                        .is_ok_and(|manifest| manifest.spec.preferred_domain.as_deref() == Some(domain))
            };
            let (lead, how) =
                match (team.domains.entry(domain.into()).or_default().lead.clone(), ready.iter().find(prefers)) {
                    (Some(kept), _) => (Some(kept), tr!("kept")),
                    (None, None) => (
                        None,
                        tr!("warning: no provider suits it. Later: /team domain {} {domain} PROVIDER/AGENT", team.name),
                    ),
                    (None, Some(profile)) => {
                        let name = format!("{}/{domain}-lead", profile.provider);
                        seats.push((domain, profile.clone()));
                        (
                            Some(name.clone()),
                            if roster::agent(engine, &name).is_ok() { tr!("reused") } else { tr!("new, on {profile}") },
                        )
                    }
                };
            leads.push(lead.clone());
            rows.push(vec![domain.into(), lead.unwrap_or(tr!("unassigned")), how]);
        }
        // Planning's lead, else the backend's, else any.
        team.orchestrator =
            team.orchestrator.or_else(|| [3, 1, 0, 2].into_iter().find_map(|index| leads[index].clone()));
        let heading = tr!("Team {}, orchestrated by {}", team.name, team.orchestrator.clone().unwrap_or(tr!("nobody")));
        let plan = View::text(heading)
            .and(View::table(TextTable { headings: vec![tr!("Domain"), tr!("Lead"), String::new()], rows }));
        let apply =
            move |context: &Context| {
                let engine = context.engine;
                for (domain, profile) in seats {
                    let name = format!("{domain}-lead");
                    let agent = roster::agent(engine, &format!("{}/{name}", profile.provider))
                        .or_else(|_| roster::save_agent(engine, &profile, &name, Some(domain)))?;
                    team.domains.entry(domain.into()).or_default().lead = Some(roster::promote(engine, agent)?);
                }
                engine.host.store.save_team(&team).map(|()| {
                    team::show(&team).and(View::text(tr!("Give it work with /orchestrate {} GOAL.", team.name)))
                })
            };
        Ok(match (self.yes, context.can_ask) {
            (true, _) => apply(context)?,
            (false, true) => plan.and(View::dialog(
                Form::Proceed { keys: tr!("Enter applies this · Esc changes nothing") },
                |context, _| apply(context),
            )),
            (false, false) => plan.and(View::text(tr!("Nothing was changed. Add --yes to apply this."))),
        })
    }
}
