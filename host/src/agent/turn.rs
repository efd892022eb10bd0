//! One turn: from the user's words, through any number of steps, to the model's answer.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, anyhow, bail};
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::repeats::Repeats;
use crate::conversation::lock;
use crate::conversation::{Block, Input, Message, Role, ToolCall, Usage};
use crate::plugins::chat::{self, ErrorKind, Stop};
use crate::window;

/// A front end's hold on a running turn.
#[derive(Clone, Default)]
pub struct Control {
    pub cancel: CancellationToken,
    steering: Arc<Mutex<VecDeque<Input>>>,
}

impl Control {
    /// Input that joins the turn at its next step. What is left when the turn ends was not sent.
    pub fn steering(&self) -> MutexGuard<'_, VecDeque<Input>> {
        lock(&self.steering)
    }

    fn next_steer(&self) -> Option<Input> {
        self.steering().pop_front()
    }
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
    Failed(anyhow::Error),
}

impl Agent {
    /// However the turn ends, what was done is stored and the history stays valid.
    pub async fn run(&mut self, input: Input, control: &Control) -> Outcome {
        let mut outcome = Outcome::default();
        outcome.end = self.take_steps(input, control, &mut outcome).await.unwrap_or_else(End::Failed);
        self.close_checkpoint();
        outcome
    }

    async fn take_steps(&mut self, input: Input, control: &Control, outcome: &mut Outcome) -> Result<End> {
        self.conversation.read_all()?;
        self.answer_abandoned_calls()?;
        self.record_input(input, &control.cancel).await?;
        let mut repeats = Repeats::default();
        loop {
            let Some(reply) = control.cancel.run_until_cancelled(self.ask()).await.transpose()? else {
                outcome.answer = self.model.take_unfinished();
                if !outcome.answer.trim().is_empty() {
                    self.record(Message::new(Role::Assistant, vec![Block::text(&outcome.answer)]))?;
                }
                return Ok(End::Interrupted);
            };
            let stop = reply.stop;
            outcome.stop_word.clone_from(&reply.stop_word);
            let message = self.record(window::message_from(reply, &self.model.issuer, &self.conversation))?;
            outcome.steps += 1;
            outcome.usage += message.usage.unwrap_or_default();
            outcome.answer = message.text();

            let calls: Vec<&ToolCall> = message.calls().collect();
            match stop {
                Stop::Refused => {
                    self.answer_abandoned_calls()?;
                    bail!(
                        "the model declined to go on ({}). Reword the request, or choose another model",
                        outcome.stop_word
                    );
                }
                Stop::Cut if calls.is_empty() => {
                    bail!("the answer was cut off ({}). Ask the model to continue", outcome.stop_word)
                }
                // After tool results, a model may well have nothing to add.
                _ if calls.is_empty() && outcome.steps == 1 && outcome.answer.trim().is_empty() => {
                    bail!("the model's answer was empty. Ask again, or choose another model")
                }
                _ if calls.is_empty() && control.steering().is_empty() => return Ok(End::Done),
                _ => self.run_calls(&calls, stop == Stop::Cut, &mut repeats, &control.cancel).await?,
            }
            if control.cancel.is_cancelled() {
                return Ok(End::Interrupted);
            }
            repeats.finish_step()?;
            if self.max_steps.is_some_and(|most| outcome.steps >= most) {
                return Ok(End::OutOfSteps);
            }
            while let Some(input) = control.next_steer() {
                self.record_input(input, &control.cancel).await?;
            }
        }
    }

    async fn ask(&mut self) -> Result<chat::Reply> {
        let info = self.model.info(&self.events).await?;
        let mut result =
            self.model.complete(&window::request(&self.conversation, &self.model, info), &self.events).await;
        if result.as_ref().is_err_and(|error| error.kind == ErrorKind::StaleReasoning) {
            self.conversation.abandon_reasoning()?;
            result = self.model.complete(&window::request(&self.conversation, &self.model, info), &self.events).await;
        }
        result.map_err(|error| match error.kind {
            ErrorKind::ContextOverflow => anyhow!("{error}\n{}", window::what_fills(&self.conversation)),
            _ => error.into(),
        })
    }
}
