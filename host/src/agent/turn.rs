//! One turn: from the user's words, through any number of steps, to the model's answer.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::hooks::Blocked;
use super::repeats::Repeats;
use super::{Agent, Delegation};
use crate::conversation::lock;
use crate::conversation::{Block, Event, Input, Message, Role, ToolCall, Usage};
use crate::plugins::chat::Stop;
use crate::providers::Model;
use crate::window;

/// A front end's hold on a running turn.
#[derive(Clone, Default)]
pub struct Control {
    pub cancel: CancellationToken,
    steering: Arc<Mutex<VecDeque<Input>>>,
    /// The model that the turn has fallen back to.
    pub switched_to: Arc<Mutex<Option<Arc<Model>>>>,
}

impl Control {
    pub(super) fn ending_with(cancel: CancellationToken) -> Self {
        Control { cancel, ..Control::default() }
    }

    /// Input that joins the turn at its next step. What is left when the turn ends was not sent.
    pub fn steering(&self) -> MutexGuard<'_, VecDeque<Input>> {
        lock(&self.steering)
    }

    fn next_steer(&self) -> Option<Input> {
        self.steering().pop_front()
    }
}

pub enum Work {
    Prompt(Input),
    /// The user's own command.
    Shell(String),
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

impl Agent {
    /// However the turn ends, what was done is stored and the history stays valid.
    pub async fn run(&mut self, work: Work, control: &Control) -> Outcome {
        let mut outcome = Outcome::default();
        self.spent = Usage::default();
        self.hooks.take_halt();
        self.compactions_in_a_row = 0;
        outcome.end = self.perform(work, control, &mut outcome).await.unwrap_or_else(End::Failed);
        self.checkpoint.close();
        Outcome { usage: self.spent, ..outcome }
    }

    async fn perform(&mut self, work: Work, control: &Control, outcome: &mut Outcome) -> Result<End> {
        if !matches!(work, Work::Shell(_) | Work::Delegation(_)) {
            self.model.check()?;
        }
        self.conversation.read_all()?;
        self.resume_directory();
        self.answer_abandoned_calls()?;
        self.count_earlier_commands();
        window::evict(&mut self.conversation);
        match work {
            Work::Prompt(input) => {
                self.record_input(input, &control.cancel).await?;
                self.take_steps(control, outcome).await
            }
            Work::Continue => match self.conversation.messages().last().filter(|last| last.role == Role::Assistant) {
                Some(last) => {
                    outcome.answer = last.text();
                    Ok(End::Done)
                }
                None => self.take_steps(control, outcome).await,
            },
            Work::Delegation(delegation) => self.run_delegation(delegation, control, outcome).await,
            Work::Shell(command) => self.run_command(&command, control).await,
            Work::Compact(focus) => self.compact_on_request(&focus, control).await,
            Work::Handoff(name) => self.hand_off(name, control).await,
        }
    }

    async fn take_steps(&mut self, control: &Control, outcome: &mut Outcome) -> Result<End> {
        let mut objections = 0;
        let mut repeats = Repeats::default();
        loop {
            let Some(reply) = control.cancel.run_until_cancelled(self.next_reply(control)).await.transpose()? else {
                outcome.answer = std::mem::take(&mut lock(&self.unfinished));
                // A worker's half answer would pass for a whole one when it is taken up again.
                if !outcome.answer.trim().is_empty() && !self.is_subagent() {
                    self.record(Message::new(Role::Assistant, vec![Block::text(&outcome.answer)]))?;
                }
                return Ok(End::Interrupted);
            };
            let stop = reply.stop;
            let refusal = reply.refusal.clone();
            outcome.stop_word.clone_from(&reply.stop_word);
            let message = self.record(window::message_from(reply, &self.model.issuer, self.conversation.messages()))?;
            outcome.steps += 1;
            outcome.answer = message.text();

            let calls: Vec<&ToolCall> = message.calls().collect();
            match stop {
                Stop::Refused => {
                    self.answer_abandoned_calls()?;
                    bail!(
                        "the model declined to go on ({}). Reword the request, or choose another model",
                        refusal.as_ref().unwrap_or(&outcome.stop_word)
                    );
                }
                Stop::Cut if calls.is_empty() => {
                    bail!("the answer was cut off ({}). Ask the model to continue", outcome.stop_word)
                }
                // After tool results, a model may well have nothing to add.
                _ if calls.is_empty() && outcome.steps == 1 && outcome.answer.trim().is_empty() => {
                    bail!("the model's answer was empty. Ask again, or choose another model")
                }
                _ if calls.is_empty() && control.steering().is_empty() => {
                    match self
                        .hooks
                        .objection_to_stopping(&outcome.answer, objections, &self.conversation, &control.cancel)
                        .await
                    {
                        Some(reason) => self.record(Message::note([reason]))?,
                        None => return Ok(End::Done),
                    };
                    objections += 1;
                }
                _ => self.run_calls(&calls, stop == Stop::Cut, &mut repeats, &control.cancel).await?,
            }
            if control.cancel.is_cancelled() {
                return Ok(End::Interrupted);
            }
            if let Some(reason) = self.hooks.take_halt() {
                bail!("a hook ended the turn: {reason}");
            }
            repeats.finish_step()?;
            if self.engine.options.max_steps.is_some_and(|most| outcome.steps >= most) {
                return Ok(End::OutOfSteps);
            }
            while let Some(input) = control.next_steer() {
                // A steer that a hook blocks is no reason to end the turn.
                match self.record_input(input, &control.cancel).await {
                    Err(error) if error.is::<Blocked>() && !calls.is_empty() => {
                        self.events.send(Event::SteerBlocked(error.to_string()))
                    }
                    recorded => recorded?,
                }
            }
        }
    }
}
