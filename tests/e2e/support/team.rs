//! Scripted teams.

use serde_json::{Value, json};

use super::*;

/// A model that orchestrates by this plan, finds no fault in a review, and leaves everything else to `work`.
pub fn planner(wire: Wire, plan: Value, mut work: impl FnMut(&Request) -> Step + Send + 'static) -> Service {
    Service::deciding(wire, move |request| match () {
        () if request.offers("SubmitPlan") && !request.mentions("Delegate its task") => submit("SubmitPlan", &plan),
        () if request.offers("SubmitReview") => submit("SubmitReview", &json!({ "findings": [] })),
        () => work(request),
    })
}

pub fn submit(tool: &str, result: &Value) -> Step {
    reply([call(tool, result.clone())])
}

pub fn finish(status: &str, summary: &str) -> Step {
    submit("FinishTask", &json!({ "status": status, "summary": summary }))
}

/// A plan in which each of these domains has a task, after the domains that it names. Its check always passes.
pub fn plan(domains: &[(&str, &[&str])]) -> Value {
    checked_plan("true", domains)
}

pub fn checked_plan(check: &str, domains: &[(&str, &[&str])]) -> Value {
    let task = |(domain, after): &(&str, &[&str])| json!({ "domain": domain, "brief": format!("Build the {domain}."), "depends_on": after });
    json!({ "contracts": "POST /login", "check": check, "tasks": domains.iter().map(task).collect::<Value>() })
}

impl Request {
    pub fn offers(&self, tool: &str) -> bool {
        self.body["tools"].to_string().contains(&format!("\"{tool}\""))
    }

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
        let is_own = |result: &&ToolResult| !result.text.contains("interrupted") && result.text != "Recorded.";
        let next = calls.into_iter().nth(self.results().iter().filter(is_own).count());
        next.map_or_else(|| finish("done", &format!("Built the {}.", self.domain())), |call| reply([call]))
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

    /// Commits the files, and makes the team `t`, whose agents all use this service.
    pub fn with_team(&self, service: &Service, domains: &[&str]) -> &Self {
        let seats: Vec<_> = domains.iter().map(|domain| format!("claude/main:{domain}")).collect();
        self.committed()
            .log_in("claude/main", service, KEY)
            .cli(&format!("workspace setup t {}", seats.join(" ")))
            .succeeded();
        self
    }

    /// The REPL, on the profiles that have been logged in to.
    pub fn own_repl(&self, columns: u16) -> Terminal {
        let repl = Terminal::start(&self.bare(&[]), columns, 50);
        repl.wait_for("% ");
        repl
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
