//! Scripted teams.

use serde_json::{Value, json};

use super::*;

/// A model that orchestrates by this plan, and leaves everything else to `work`.
pub fn planner(wire: Wire, plan: Value, mut work: impl FnMut(&Request) -> Step + Send + 'static) -> Service {
    Service::deciding(wire, move |request| match () {
        () if request.mentions("Split this goal") => say(&format!("Here is the plan:\n```json\n{plan:#}\n```")),
        () if request.mentions("short final report") => say("The team is done."),
        () => work(request),
    })
}

/// A plan in which each of these domains has a task, after the domains that it names.
pub fn plan(domains: &[(&str, &[&str])]) -> Value {
    let task = |(domain, after): &(&str, &[&str])| json!({ "domain": domain, "brief": format!("Build the {domain}."), "depends_on": after });
    json!({ "contracts": "POST /login", "tasks": domains.iter().map(task).collect::<Value>() })
}

impl Request {
    /// The domain whose task this is.
    pub fn domain(&self) -> String {
        let text = self.body.to_string();
        text.split_once("Your task:\\nBuild the ")
            .and_then(|(_, rest)| rest.split('.').next())
            .unwrap_or_default()
            .into()
    }

    /// The first of these calls that has not been answered, and after the last, a report. One that was interrupted is made again.
    pub fn next_of(&self, calls: impl IntoIterator<Item = Part>) -> Step {
        let done = self.results().iter().filter(|result| !result.text.contains("interrupted")).count();
        calls.into_iter().nth(done).map_or_else(|| say(&format!("Built the {}.", self.domain())), |call| reply([call]))
    }
}

impl World {
    /// Makes the project a repository with one commit.
    pub fn committed(&self) -> &Self {
        self.sh(
            "git init -q; git add -A; git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m first",
        );
        self
    }

    /// The id of the latest run.
    pub fn latest_run(&self) -> String {
        self.cli("run list --json").document()[0]["id"].as_str().unwrap()[..8].into()
    }

    pub fn task_of(&self, domain: &str) -> Value {
        let tasks = self.cli(&format!("run tasks {} --json", self.latest_run())).document();
        tasks.as_array().unwrap().iter().find(|task| task["domain"] == domain).unwrap().clone()
    }

    /// Runs `context run` with the latest run's id after the first word.
    pub fn on_run(&self, words: &str) -> Finished {
        let (action, rest) = words.split_once(' ').unwrap_or((words, ""));
        self.cli(format!("run {action} {} {rest}", self.latest_run()).trim_end())
    }
}
