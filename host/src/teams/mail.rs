//! The user's words during a run. They go through the store, so any terminal can send them and a kill loses none.

use std::collections::BTreeSet;

use anyhow::Result;
use context_language::tr;
use tokio_util::sync::CancellationToken;

use super::results::{self, Instruction, Relay};
use super::team_run::{Assignment, TeamRun, halts_run};
use super::{control, prompts};
use crate::agent::Steering;
use crate::conversation::lock;
use crate::store::runs::{Cause, Mail, Task, TaskState};

/// Where mail goes for a task that is at work.
pub struct Mailbox {
    steering: Steering,
    /// The ids of the mail that has been put there. That is removed from the store when the task ends.
    handed_over: BTreeSet<i64>,
}

impl TeamRun {
    /// Words that start with `@` and a task's name go to its agent, and any others to the orchestrator.
    pub(super) fn post_words(&self, words: &str) -> Result<()> {
        let tasks = self.tasks()?;
        let addressed = words.strip_prefix('@').and_then(|rest| rest.split_once(char::is_whitespace));
        match addressed
            .and_then(|(name, rest)| Some((control::task_named(&tasks, name.trim_end_matches([':', ','])).ok()?, rest)))
        {
            Some((task, rest)) => control::tell(&self.engine, &self.id, Some(task), rest),
            None => control::tell(&self.engine, &self.id, None, words),
        }
    }

    pub(super) fn open_mailbox(&self, task: &Task, steering: Steering) -> Result<()> {
        lock(&self.mailboxes).insert(task.id.clone(), Mailbox { steering, handed_over: BTreeSet::new() });
        self.deliver_mail().map(drop)
    }

    /// Gives the ids of the mail that its agent has heard.
    pub(super) fn close_mailbox(&self, task: &Task) -> Vec<i64> {
        let Some(Mailbox { steering, handed_over }) = lock(&self.mailboxes).remove(&task.id) else { return Vec::new() };
        let heard = handed_over.len().saturating_sub(lock(&steering).len());
        handed_over.into_iter().take(heard).collect()
    }

    /// Hands mail to the agents that are at work, and reopens a task that has ended and has some. Gives the orchestrator's.
    pub(super) fn deliver_mail(&self) -> Result<Vec<Mail>> {
        let mut for_orchestrator = Vec::new();
        for mail in self.ledger(|ledger| ledger.mail())? {
            let Some(id) = &mail.task else {
                for_orchestrator.push(mail);
                continue;
            };
            if let Some(mailbox) = lock(&self.mailboxes).get_mut(id) {
                if mailbox.handed_over.insert(mail.id) {
                    lock(&mailbox.steering).push_back(mail.text.into());
                }
                continue;
            }
            self.ledger(|ledger| {
                let mut task = ledger.task(id)?;
                if can_be_reopened(&task) {
                    task.reopen();
                    ledger.save(&task)?;
                    ledger.change_run(|run| run.details.review = None)?;
                }
                Ok(())
            })?;
        }
        Ok(for_orchestrator)
    }

    /// Whether any words wait that would set an agent to work.
    pub(super) fn has_mail(&self) -> Result<bool> {
        self.ledger(|ledger| {
            let is_live = |mail: &Mail| {
                mail.task.as_ref().is_none_or(|id| ledger.task(id).is_ok_and(|task| can_be_reopened(&task)))
            };
            Ok(ledger.mail()?.iter().any(is_live))
        })
    }

    /// Has the orchestrator answer the user, and pass their words on. In a contest, or if it cannot, every agent gets them.
    pub(super) async fn route(&self, mail: Mail, cancel: &CancellationToken) -> Result<()> {
        let mut tasks = self.tasks()?;
        tasks.retain(|task| task.agent.is_some());
        let relay = match self.run()?.details.is_contest {
            true => None,
            false => match self.ask_orchestrator(&mail, &tasks, cancel).await {
                Err(error) if halts_run(&error) => return Err(error),
                relay => relay.inspect_err(|error| self.tell(tr!("The orchestrator gave no answer: {error:#}"))).ok(),
            },
        };
        let mut told = Vec::new();
        self.ledger(|ledger| {
            for task in &tasks {
                let is_for_it = |instruction: &&Instruction| instruction.to == task.address();
                let instructions: Vec<_> = relay.iter().flat_map(|relay| &relay.messages).filter(is_for_it).collect();
                let has_work = task.state != TaskState::Completed || task.is_split;
                if relay.is_none() && has_work || !instructions.is_empty() {
                    let added: Vec<_> = instructions.iter().map(|instruction| instruction.text.as_str()).collect();
                    ledger.post(Some(task), &prompts::relayed(&mail.text, &added.join("\n")))?;
                    told.push(task.address());
                }
            }
            if let Some(relay) = &relay {
                ledger.note("orchestrator.reply", None, None, &relay.reply)?;
            }
            ledger.remove_mail(mail.id)
        })?;
        let reply = relay.map(|relay| tr!("Orchestrator: {}", relay.reply.trim()));
        let passed = (!told.is_empty()).then(|| tr!("Passed on to {}.", told.join(", ")));
        self.tell(reply.into_iter().chain(passed).collect::<Vec<_>>().join("\n"));
        Ok(())
    }

    async fn ask_orchestrator(&self, mail: &Mail, tasks: &[Task], cancel: &CancellationToken) -> Result<Relay> {
        let orchestrator = self.orchestrator()?;
        let job = self.job_in_place(&format!("mail {}", mail.id))?;
        let tool = results::relay_message(tasks.iter().map(Task::address).collect());
        let label = tr!("your message");
        let mut member = self.start_member(Assignment::reading(&orchestrator, &label, tool), &job, cancel).await?;
        let attempts = self.ledger(|ledger| ledger.attempts())?;
        member.work(prompts::route(&self.run()?, tasks, &attempts, &mail.text).into(), cancel).await
    }
}

/// Words cannot mend a missing key or a spent account, and a task that the user has cancelled stays so.
fn can_be_reopened(task: &Task) -> bool {
    task.state == TaskState::Completed || matches!(task.cause, Some(Cause::Decision | Cause::GaveUp))
}
