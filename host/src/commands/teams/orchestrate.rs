//! `/orchestrate`.

use anyhow::Result;
use clap::Args;

use super::{Context, View, run_views};
use crate::agent::Work;
use crate::commands::{Form, PermissionFlags};
use crate::store::runs::{Run, TaskState};
use crate::teams::{self, Aim, control, selection};

#[derive(Args)]
pub struct Orchestrate {
    #[arg(value_name = "TEAM")]
    team: String,
    /// What the team should do
    #[arg(required = true)]
    goal: Vec<String>,
    /// Run the plan without asking
    #[arg(long)]
    yes: bool,
    /// How to choose agents, and whether to fall back
    #[arg(long, value_name = "POLICY", default_value = selection::MANUAL)]
    policy: String,
    #[command(flatten)]
    pub permissions: PermissionFlags,
}

pub(super) fn start(context: &Context, run: Run, aim: Aim) -> Result<View> {
    teams::delegation(context.engine, run, aim).map(|delegation| View::Work(Work::Delegation(delegation)))
}

impl Orchestrate {
    pub fn run(self, context: &Context) -> Result<View> {
        let run = control::create(context.engine, &self.team, &self.goal.join(" "), &self.policy)?;
        let planning = teams::plan_alone(context.engine.clone(), run.clone());
        Ok(View::wait(format!("Planning run {}", run.short_id()), planning, move |context, planned| {
            let run = planned.and_then(|()| context.engine.host.store.find_run(&run.id))?;
            let tasks = context.engine.host.store.ledger(&run.id, |ledger| ledger.tasks())?;
            let plan = run_views::plan(context, &run, &tasks)?;
            let id = run.short_id().to_owned();
            Ok(plan.and(match (tasks.iter().any(|task| task.state == TaskState::Ready), self.yes, context.can_ask) {
                (false, ..) => View::text(format!(
                    "Nothing is ready, so the run stays planned. Mend the warnings, and then /run resume {id}."
                )),
                (true, true, _) => start(context, run, Aim::Finish)?,
                (true, false, false) => {
                    View::text(format!("The run is planned. /run resume {id} starts it; --yes would have."))
                }
                (true, false, true) => View::text(format!("To run it later: /run resume {id}")).and(View::dialog(
                    Form::Proceed {
                        keys: "Enter runs it now, without the blocked tasks · Esc leaves it planned".into(),
                    },
                    |context, _| start(context, run, Aim::Finish),
                )),
            }))
        }))
    }
}

/// A line's words. The goal is prose, so it is one word, as it was typed; flags may come before it or end the line.
pub fn words(line: &str) -> Vec<String> {
    let mut flags = Vec::new();
    let mut rest = line.trim();
    let mut team = None;
    while let Some((start, flag)) = ["--yes", "--help"]
        .into_iter()
        .find_map(|flag| Some((rest.strip_suffix(flag)?.strip_suffix(' ')?, flag)))
        .or_else(|| {
            rest.rfind(" --policy ")
                .filter(|&at| rest[at..].split_whitespace().count() == 2)
                .map(|at| rest.split_at(at))
        })
    {
        flags.extend(flag.split_whitespace());
        rest = start.trim_end();
    }
    let mut leading = Vec::new();
    while !rest.is_empty() {
        let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        match (leading.last(), team) {
            (None | Some(&"--policy"), _) => leading.push(word),
            _ if word.starts_with("--") => leading.push(word),
            (_, None) => team = Some(word),
            (_, Some(_)) => break,
        }
        rest = after.trim_start();
    }
    leading
        .into_iter()
        .chain(flags)
        .chain(["--"])
        .chain(team)
        .chain((!rest.is_empty()).then_some(rest))
        .map(Into::into)
        .collect()
}
