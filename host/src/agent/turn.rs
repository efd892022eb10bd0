//! One turn: from the user's words, through any number of steps, to the model's answer.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use context_language::{bail, ensure, message, shown};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::compaction::{CompactionStreak, Compactor};
use super::hooks::Blocked;
use super::repeats::Repeats;
use super::result_tool::Delivery;
use super::tool_runner::Caller;
use super::{Agent, Delegation};
use crate::conversation::lock;
use crate::conversation::{AgentEvent, Block, Input, Message, Role, ToolCall, Usage};
use crate::plugins::chat::Stop;
use crate::tools::ToolOutput;
use crate::window;

/// Input that joins a turn at its next step.
pub type Steering = Arc<Mutex<VecDeque<Input>>>;

/// A front end's hold on a running turn.
#[derive(Clone, Default)]
pub struct Control {
    pub cancel: CancellationToken,
    steering: Steering,
}

impl Control {
    pub fn steered_by(steering: Steering) -> Control {
        Control { cancel: CancellationToken::new(), steering }
    }

    /// Input that joins the turn at its next step. What is left when the turn ends was not sent.
    pub fn steering(&self) -> MutexGuard<'_, VecDeque<Input>> {
        lock(&self.steering)
    }

    pub fn next_steer(&self) -> Option<Input> {
        self.steering().pop_front()
    }
}

pub enum Work {
    Prompt(Input),
    /// The user's own command.
    Shell(String),
    /// A command that tests the work. It runs just as if the model had asked for it, but is not stored. Its output is
    /// the answer.
    Check(String),
    /// With the name for its file, if the user gave one.
    Handoff(Option<String>),
    /// With what the summary should attend to.
    Compact(String),
    /// Takes up a turn that was cut short, or gives its answer if it had ended.
    Continue,
    Delegation(Delegation),
}

#[derive(Default)]
pub struct Outcome {
    pub end: End,
    /// The text of the model's last message.
    pub answer: String,
    /// The service's own word for why that message ended.
    pub stop_word: String,
    /// How many replies the model gave.
    pub steps: u32,
    pub usage: Usage,
    /// What the model gave through its result tool, if it has one.
    pub result: Option<Value>,
}

#[derive(Default)]
pub enum End {
    #[default]
    Done,
    Interrupted,
    OutOfSteps,
    /// The work goes on in the conversation with this id.
    HandedOff(String),
    Failed(anyhow::Error),
}

/// It holds the service's own word for why the answer ended.
#[derive(Debug, thiserror::Error)]
#[error("{}", message!("the answer was cut off ({}). Ask the model to continue", .0))]
pub struct CutOff(String);

impl Agent {
    /// However the turn ends, what was done is stored and the history stays valid.
    pub async fn run(&mut self, work: Work, control: &Control) -> Outcome {
        let mut outcome = Outcome::default();
        self.history.spent = Usage::default();
        self.runner.hooks.take_halt();
        outcome.end = self.perform(work, control, &mut outcome).await.unwrap_or_else(End::Failed);
        self.runner.checkpoint.close();
        self.end_turn_settings();
        Outcome { usage: self.history.spent, ..outcome }
    }

    async fn perform(&mut self, work: Work, control: &Control, outcome: &mut Outcome) -> Result<End> {
        let cancel = &control.cancel;
        if !matches!(work, Work::Shell(_) | Work::Check(_) | Work::Delegation(_)) {
            self.client.model.get().check()?;
        }
        if !matches!(work, Work::Check(_)) {
            self.take_up_conversation()?;
        }
        match work {
            Work::Prompt(input) => {
                self.record_input(input, cancel).await?;
                self.take_steps(control, outcome).await
            }
            Work::Continue => match self.history.messages().last() {
                _ if let Some(tool) = &self.runner.result_tool => {
                    match self.delivery() {
                        Delivery::Made(result) => outcome.result = Some(result),
                        Delivery::Missed(reason) => {
                            drop(self.history.record(Message::note([tool.reminder(&reason, 0)?]))?)
                        }
                        Delivery::NotYet => {}
                    }
                    if outcome.result.is_some() { Ok(End::Done) } else { self.take_steps(control, outcome).await }
                }
                Some(last) if last.role == Role::Assistant => {
                    outcome.answer = last.text();
                    Ok(End::Done)
                }
                _ => self.take_steps(control, outcome).await,
            },
            Work::Delegation(delegation) => self.run_delegation(delegation, control, outcome).await,
            Work::Shell(command) => self.run_own_command(&command, cancel).await,
            Work::Check(command) => {
                let call = ToolCall::new("Bash", &serde_json::json!({ "command": command, "timeout": u32::MAX }));
                self.workspace.is_checking.store(true, Ordering::Relaxed);
                let output = self.runner.run(call, Caller::Model, cancel).await.output.unwrap_or_else(ToolOutput::from);
                self.workspace.is_checking.store(false, Ordering::Relaxed);
                outcome.answer = output.text;
                ensure!(output.failure.is_none(), "the check failed");
                Ok(End::Done)
            }
            Work::Compact(focus) => {
                let compacted = cancel.run_until_cancelled(self.compactor(cancel).compact_on_request(&focus)).await;
                Ok(if compacted.transpose()?.is_some() { End::Done } else { End::Interrupted })
            }
            Work::Handoff(name) => self.hand_off(name, cancel).await,
        }
    }

    /// Brings a conversation that an earlier process or turn has left to where the next request can be made.
    fn take_up_conversation(&mut self) -> Result<()> {
        self.history.conversation.read_all()?;
        self.announcer.resume_directory(&self.history.conversation);
        self.answer_abandoned_calls()?;
        self.workspace.budget.count_earlier_commands(self.history.messages());
        window::evict(&mut self.history.conversation);
        Ok(())
    }

    fn compactor<'a>(&'a mut self, cancel: &'a CancellationToken) -> Compactor<'a> {
        let Agent { history, client, runner, announcer, workspace, .. } = self;
        Compactor { history, client, hooks: &mut runner.hooks, announcer, workspace, cancel }
    }

    async fn take_steps(&mut self, control: &Control, outcome: &mut Outcome) -> Result<End> {
        let cancel = &control.cancel;
        let mut objections = 0;
        let mut misses = 0;
        let mut repeats = Repeats::default();
        let mut compactions = CompactionStreak::default();
        loop {
            self.client.check_cost(&self.engine.context_profile.get())?;
            let reply = cancel.run_until_cancelled(self.compactor(cancel).next_reply(&mut compactions)).await;
            let Some(mut reply) = reply.transpose()? else { return self.keep_unfinished_answer(outcome) };
            let stop = reply.stop;
            let refusal = reply.refusal.clone();
            outcome.stop_word.clone_from(&reply.stop_word);
            if stop == Stop::Refused {
                // What came before a refusal must not be sent again, or the next request would be refused too.
                reply.blocks.clear();
            }
            let message = window::message_from(reply, &self.client.model.get().issuer, self.history.messages());
            let message = self.history.record(message)?;
            outcome.steps += 1;
            outcome.answer = message.text();

            let calls: Vec<&ToolCall> = message.calls().collect();
            if stop == Stop::Refused {
                let reason = refusal.as_ref().unwrap_or(&outcome.stop_word);
                bail!("the model declined to go on ({reason}). Reword the request, or choose another model");
            }
            if calls.is_empty() {
                check_answer(stop, outcome)?;
            }
            self.run_calls(&calls, stop == Stop::Cut, &mut repeats, cancel).await?;
            outcome.result = None;
            match (self.delivery(), &self.runner.result_tool) {
                (Delivery::Made(result), _) => outcome.result = Some(result),
                (Delivery::Missed(reason), Some(tool)) if !cancel.is_cancelled() => {
                    misses += 1;
                    self.history.record(Message::note([tool.reminder(&reason, misses)?]))?;
                }
                _ => {}
            }
            let has_finished = outcome.result.is_some() || calls.is_empty() && self.runner.result_tool.is_none();
            if has_finished && control.steering().is_empty() {
                let conversation = &self.history.conversation;
                let objection =
                    self.runner.hooks.objection_to_stopping(&outcome.answer, objections, conversation, cancel).await;
                let Some(objection) = objection else { return Ok(End::Done) };
                self.history.record(Message::note([objection]))?;
                objections += 1;
            }
            if cancel.is_cancelled() {
                return Ok(End::Interrupted);
            }
            if let Some(reason) = self.runner.hooks.take_halt() {
                bail!("a hook ended the turn: {reason}");
            }
            repeats.finish_step()?;
            if self.max_steps.is_some_and(|most| outcome.steps >= most) {
                return Ok(End::OutOfSteps);
            }
            while let Some(input) = control.next_steer() {
                repeats = Repeats::default();
                // A steer that a hook blocks is no reason to end the turn.
                match self.record_input(input, cancel).await {
                    Err(error) if error.is::<Blocked>() && !calls.is_empty() => {
                        self.workspace.events.send(AgentEvent::SteerBlocked(shown(&error)))
                    }
                    recorded => recorded?,
                }
            }
        }
    }

    fn delivery(&self) -> Delivery {
        let Some(tool) = &self.runner.result_tool else { return Delivery::NotYet };
        tool.delivery(self.history.messages(), |call| self.runner.interpret(call).arguments)
    }

    fn keep_unfinished_answer(&mut self, outcome: &mut Outcome) -> Result<End> {
        outcome.answer = self.client.take_unfinished_text();
        // A worker's half answer would pass for a whole one when it is taken up again.
        if !outcome.answer.trim().is_empty() && !self.history.is_of_worker() {
            self.history.record(Message::new(Role::Assistant, vec![Block::text(&outcome.answer)]))?;
        }
        Ok(End::Interrupted)
    }
}

/// Fails if a reply that has no calls is no answer either.
fn check_answer(stop: Stop, outcome: &Outcome) -> Result<()> {
    ensure!(stop != Stop::Cut, CutOff(outcome.stop_word.clone()));
    // After tool results, a model may well have nothing to add.
    let is_empty = outcome.steps == 1 && outcome.answer.trim().is_empty();
    ensure!(!is_empty, "the model's answer was empty. Ask again, or choose another model");
    Ok(())
}
