//! Has the orchestrator write a plan, shows it, and has it revised until the user agrees. A lead then plans for its members.

use anyhow::Result;
use context_language::{Context, ensure, message, tr};
use tokio_util::sync::CancellationToken;

use super::plan::{Part, Plan, PlanKind};
use super::team_run::{Assignment, TeamRun};
use super::{control, prompts, report, roster, selection, wording};
use crate::conversation::{Answer, Image, Input, Inquiry};
use crate::plugins::selection::Occasion;
use crate::store::runs::{Task, TaskState};

const JOB: &str = "plan";

impl TeamRun {
    /// `images` are those of the conversation.
    pub(super) async fn plan(&self, images: Vec<Image>, cancel: &CancellationToken) -> Result<()> {
        let run = self.run()?;
        let policy = selection::find(&self.engine, &run.policy)?;
        if policy.name != selection::MANUAL && !run.details.is_contest {
            let candidates = selection::candidates(&self.engine, &run).await?;
            for task in self.tasks()?.iter().filter(|task| task.agent.is_some()) {
                selection::apply(&self.engine, &policy, Occasion::Assignment, task, &candidates).await?;
            }
        }
        let text = prompts::global_plan(&run, &self.staffed_domains()?, self.team()?.test_command.as_deref());
        self.write_plan(Input { text, images, ..Input::default() }, false, cancel).await
    }

    /// Gives whether the run may start.
    pub(super) async fn agree_on_plan(&self, cancel: &CancellationToken) -> Result<bool> {
        loop {
            let text = tr!("Run this plan? Or write what to change in it.");
            let inquiry = Inquiry::with_options(text, [tr!("Run it"), tr!("Leave it planned")]);
            let Answer::Reply(words) = self.ask(inquiry.clone(), cancel).await? else { return Ok(false) };
            match (inquiry.choice(&words), Answer::from_words(&words)) {
                (Some(choice), _) => return Ok(choice == 0),
                (None, Answer::Once) => return Ok(true),
                (None, Answer::No(None)) => return Ok(false),
                _ => {}
            }
            self.note("user.message", None, &words)?;
            self.write_plan(prompts::revise_plan(&words).into(), true, cancel).await?;
            self.show_plan()?;
        }
    }

    pub(super) fn show_plan(&self) -> Result<()> {
        let run = self.run()?;
        for output in report::plan(&self.engine, &run, &self.team()?, &self.tasks()?, self.check_command()?.as_deref())
        {
            self.show(output);
        }
        Ok(())
    }

    fn staffed_domains(&self) -> Result<Vec<String>> {
        let staffed: Vec<_> =
            self.tasks()?.into_iter().filter(|task| task.agent.is_some()).map(|task| task.domain).collect();
        ensure!(
            !staffed.is_empty(),
            "no domain of {0} has an agent. Assign one with /team domain {0} DOMAIN PROVIDER/AGENT",
            self.run()?.team
        );
        Ok(staffed)
    }

    async fn write_plan(&self, input: Input, is_revision: bool, cancel: &CancellationToken) -> Result<()> {
        let orchestrator = self.orchestrator()?;
        let staffed = self.staffed_domains()?;
        let is_contest = self.run()?.details.is_contest;
        let tool = Plan::tool(if is_contest { PlanKind::Contest } else { PlanKind::Domains }, staffed.clone());
        let job = self.job_in_place(JOB)?;
        let label = tr!("planning");
        let assignment = Assignment::reading(&orchestrator, &label, tool);
        let mut member = self.start_member(assignment, &job, cancel).await?;
        let written =
            if is_revision { member.follow_up(input, cancel).await } else { member.work(input, cancel).await };
        let plan: Plan = written
            .with_context(|| message!("{orchestrator} wrote no plan. /run resume {} tries again", self.short_id()))?;
        self.ledger(|ledger| {
            let tasks = ledger.tasks()?;
            let id_of = |name: &String| tasks.iter().find(|task| task.domain == *name).map(|task| task.id.clone());
            for mut task in tasks.iter().filter(|task| !is_contest && staffed.contains(&task.domain)).cloned() {
                let part = plan.task_for(&task.domain);
                task.reopen();
                task.brief = part.map(|part| part.brief.clone()).unwrap_or_default();
                task.depends_on = part.into_iter().flat_map(Part::needs).filter_map(id_of).collect();
                if part.is_none() {
                    task.state = TaskState::Completed;
                    task.note = wording::NOTHING_TO_DO.english().into();
                }
                ledger.save(&task)?;
            }
            ledger.change_run(|run| {
                run.contracts = Some(plan.contracts.clone());
                run.details.planned_check = plan.check.clone().filter(|check| !check.trim().is_empty());
            })?;
            ledger.note("global-plan", None, Some(&orchestrator), &plan.describe())
        })?;
        control::refresh_tasks(&self.engine, &self.run()?)
    }

    /// Has a domain's lead decide who does what. Says whether there are now members to wait for.
    pub(super) async fn split(
        &self,
        task: &Task,
        lead: &str,
        reports: &str,
        cancel: &CancellationToken,
    ) -> Result<bool> {
        let domain = self.team().ok().and_then(|mut team| team.domains.remove(&task.domain)).unwrap_or_default();
        let may_delegate = !domain.members.is_empty() && roster::agent(&self.engine, lead)?.can_orchestrate;
        let is_available = |name: &str| may_delegate && name != lead && roster::can_work(&self.engine, name);
        let members: Vec<_> = domain.members.iter().filter(|(name, _)| is_available(name)).collect();
        let mut plan = Plan::default();
        if !members.is_empty() {
            let tool = Plan::tool(PlanKind::Members, members.iter().map(|(name, _)| name.to_string()).collect());
            let job = self.job(&format!("squad {}", task.id), &task.domain, self.starting_point(task, cancel)).await?;
            let label = tr!("{} plan", task.domain);
            let assignment = Assignment { profile: task.profile, ..Assignment::reading(lead, &label, tool) };
            let mut member = self.start_member(assignment, &job, cancel).await?;
            plan = member.work(prompts::squad_plan(&self.run()?, task, &members, reports).into(), cancel).await?;
        }
        let part = |part: &Part| Task {
            parent: Some(task.id.clone()),
            brief: part.brief.clone(),
            is_split: true,
            ..Task::new(&task.run, &task.domain, Some(part.name.clone()))
        };
        let parts: Vec<_> = plan.tasks.iter().map(part).collect();
        self.ledger(|ledger| {
            let mut task = ledger.task(&task.id)?;
            for (part, planned) in parts.iter().zip(&plan.tasks) {
                let is_needed =
                    |other: &&Task| other.agent.as_ref().is_some_and(|agent| planned.needs().contains(agent));
                let siblings = parts.iter().filter(is_needed).map(|other| &other.id);
                ledger.save(&Task {
                    depends_on: task.depends_on.iter().chain(siblings).cloned().collect(),
                    ..part.clone()
                })?;
            }
            task.is_split = true;
            task.depends_on.extend(parts.iter().map(|part| part.id.clone()));
            if !parts.is_empty() && task.state == TaskState::InProgress {
                task.state = TaskState::Pending;
            }
            let words = if parts.is_empty() { tr!("Autonomous: the lead works alone.") } else { plan.describe() };
            ledger.record(&task, "squad-plan", &words)
        })?;
        Ok(!parts.is_empty())
    }
}
