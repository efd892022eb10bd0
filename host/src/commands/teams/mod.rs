//! The commands about teams and their runs.

pub mod agent;
pub mod auto;
pub mod orchestrate;
pub mod policy;
pub mod run;
mod run_views;
mod steering;
pub mod team;
pub mod workspace;

use context_language::tr;

use super::{Choice, Context, ListingFlags, TextTable, View};
use crate::teams::{roster, selection, wording};

const COMMON_DOMAINS: [&str; 8] = ["frontend", "backend", "docs", "planning", "tests", "review", "database", "devops"];

/// JSON if it is asked for; else a table, or `empty` if that has no rows.
fn listed<T: serde::Serialize>(
    items: &[T],
    listing: ListingFlags,
    headings: Vec<String>,
    row: impl Fn(&T) -> Vec<String>,
    empty: String,
) -> View {
    match (listing.json, items.is_empty()) {
        (true, _) => View::json(items),
        (false, true) => View::text(empty),
        (false, false) => View::table(TextTable { headings, rows: items.iter().map(row).collect() }),
    }
}

fn facts<const N: usize>(facts: [(String, String); N]) -> View {
    View::table(TextTable {
        headings: Vec::new(),
        rows: facts.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| vec![name, value]).collect(),
    })
}

/// Completions for the values that these commands take. `word` is what has been typed of one.
pub fn values(kind: &str, given: &[&str], word: &str, context: &Context) -> Option<Vec<Choice>> {
    let (engine, choice) =
        (context.engine, |label: &str, note: &str| Choice { label: label.into(), note: note.into() });
    let agents = || engine.host.store.agents().unwrap_or_default().into_iter();
    let runs = || engine.host.store.runs_in(engine.project.root(), 50).unwrap_or_default();
    let domains = |start: &str| COMMON_DOMAINS.map(|domain| choice(&format!("{start}{domain}"), ""));
    Some(match kind {
        "TEAM" => engine
            .host
            .store
            .teams()
            .ok()?
            .iter()
            .map(|team| choice(&team.name, team.orchestrator.as_deref().unwrap_or_default()))
            .collect(),
        "PROVIDER/AGENT" => {
            agents().map(|agent| choice(&agent.name, agent.role.as_deref().unwrap_or_default())).collect()
        }
        "AGENT" => agents()
            .filter_map(|agent| Some(choice(agent.name.strip_prefix(given.first()?)?.strip_prefix('/')?, "")))
            .collect(),
        "DOMAIN" => {
            let team = given.first().and_then(|first| {
                roster::team(engine, &engine.host.store.find_run(first).map_or(first.to_string(), |run| run.team)).ok()
            });
            let own = team
                .iter()
                .flat_map(|team| team.domains.keys())
                .filter(|name| !COMMON_DOMAINS.contains(&name.as_str()))
                .map(|name| choice(name, ""));
            own.chain(domains("")).collect()
        }
        "RUN" => runs()
            .iter()
            .map(|run| choice(run.short_id(), &tr!("{} · {}", wording::run_state(run.state), run.goal)))
            .collect(),
        "TASK" => {
            let run = given
                .first()
                .and_then(|id| engine.host.store.find_run(id).ok())
                .or_else(|| runs().into_iter().next())?;
            engine
                .host
                .store
                .ledger(&run.id, |ledger| ledger.tasks())
                .ok()?
                .iter()
                .map(|task| choice(task.short_id(), &tr!("{} · {}", task.domain, wording::task_state(task.state))))
                .collect()
        }
        "WHO" => {
            let tasks = engine.host.store.ledger(&runs().into_iter().next()?.id, |ledger| ledger.tasks()).ok()?;
            tasks.iter().filter_map(|task| Some(choice(&task.address(), task.agent.as_ref()?))).collect()
        }
        "POLICY" => {
            selection::all(engine).ok()?.iter().map(|policy| choice(&policy.name, &policy.shown_description)).collect()
        }
        "ASSIGNMENT" => match word.split_inclusive([':', '=']).next().filter(|start| start.ends_with([':', '='])) {
            Some(start) => domains(start)
                .into_iter()
                .chain(
                    agents()
                        .filter(|_| start.ends_with('='))
                        .map(|agent| choice(&format!("{start}{}", agent.name), "")),
                )
                .collect(),
            None => {
                let profiles = engine
                    .host
                    .providers()
                    .profiles()
                    .ok()?
                    .into_iter()
                    .map(|profile| choice(&format!("{profile}:"), &tr!("then a domain")));
                profiles.chain([choice("orchestrator=", &tr!("then a domain or an agent"))]).collect()
            }
        },
        _ => return None,
    })
}
