//! `/orchestrate`.

use anyhow::Result;
use clap::Args;

use super::{Context, View};
use crate::agent::Work;
use crate::commands::PermissionFlags;
use crate::commands::flags::dollars;
use crate::conversation::mentions;
use crate::store::runs::{Run, RunDetails};
use crate::teams::{self, Aim, control, selection};

const SWITCHES: [&str; 3] = ["--yes", "--help", "--compete"];
const FLAGS_WITH_VALUES: [&str; 2] = ["--policy", "--budget"];

#[derive(Args)]
pub struct Orchestrate {
    #[arg(value_name = "TEAM")]
    team: String,
    /// What the team should do
    #[arg(required = true)]
    goal: Vec<String>,
    /// Run the plan without asking, and apply the work even if it has no check
    #[arg(long)]
    yes: bool,
    /// Have each domain's lead do the whole goal, and keep the best
    #[arg(long)]
    compete: bool,
    /// Stop when the run has cost this much
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    budget: Option<f64>,
    /// How to choose agents, and whether to fall back
    #[arg(long, value_name = "POLICY", default_value = selection::MANUAL)]
    policy: String,
    #[command(flatten)]
    pub permissions: PermissionFlags,
}

pub(super) fn start(context: &Context, run: Run, aim: Aim) -> Result<View> {
    let mentions = if aim == Aim::Begin { mentions(&run.goal) } else { Vec::new() };
    Ok(View::Work(Work::Delegation(teams::delegation(context.engine, run, aim, mentions)?)))
}

impl Orchestrate {
    pub fn run(self, context: &Context) -> Result<View> {
        let details = RunDetails {
            is_contest: self.compete,
            is_preapproved: self.yes,
            budget: self.budget,
            ..RunDetails::default()
        };
        let run = control::create(context.engine, &self.team, &self.goal.join(" "), &self.policy, details)?;
        start(context, run, Aim::Begin)
    }
}

/// Splits off a flag that ends a line, with its value.
fn last_flag(line: &str) -> Option<(&str, &str)> {
    let (start, flag) = line.split_at(line.rfind(" --")?);
    match flag.split_whitespace().collect::<Vec<_>>()[..] {
        [name] if SWITCHES.contains(&name) => Some((start, flag)),
        [name, _] if FLAGS_WITH_VALUES.contains(&name) => Some((start, flag)),
        _ => None,
    }
}

/// A line's words. The goal is prose, so it is one word, as it was typed; flags may come before it or end the line.
pub fn words(line: &str) -> Vec<String> {
    let mut flags = Vec::new();
    let mut rest = line.trim();
    let mut team = None;
    while let Some((start, flag)) = last_flag(rest) {
        flags.extend(flag.split_whitespace());
        rest = start.trim_end();
    }
    let mut leading = Vec::new();
    while !rest.is_empty() {
        let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        match (leading.last(), team) {
            (None, _) => leading.push(word),
            (Some(flag), _) if FLAGS_WITH_VALUES.contains(flag) => leading.push(word),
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
