//! Passes what the agent does on to the front ends, and their answers back.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context_permissions::PermissionMode;
use tokio_util::task::AbortOnDropHandle;

use super::turn::{Turn, TurnNews};
use super::{Activity, Author, Event, QuestionId, Session, TurnEnding, TurnId, TurnResult};
use crate::agent::{End, Outcome, Start, Work, notify_hooks};
use crate::commands::View;
use crate::conversation::{self, Answer, Approval, Message, Question, Role};
use crate::store::Spending;

/// How long the user is waited for before their `Notification` hooks run. Claude Code waits as long.
const AFTER_QUESTION: Duration = Duration::from_secs(6);
const AFTER_TURN: Duration = Duration::from_secs(60);
const AFTER_HANDOFF: &str = "Carry on from the handoff.";

impl Session {
    /// Does nothing if a turn is running.
    pub(super) fn begin_turn(&mut self, mut work: Work, author: Author) {
        let Some(agent) = self.agent.take() else { return };
        // A mention is read with the user's own rights, and a phone must not get round the rules in that way.
        if let (Work::Delegation(delegation), Some(_)) = (&mut work, &author.phone) {
            delegation.mentions.clear();
        }
        let turn = Turn::start(TurnId(self.next_id()), agent, work, author, self.steering.clone().unwrap_or_default());
        tracing::debug!(turn = ?turn.id, "began a turn");
        self.audience.send(Event::TurnStarted { turn: turn.id, activity: turn.activity.clone() });
        self.turn = Some(turn);
        self.reminder = None;
    }

    pub(super) fn interrupt(&self) {
        if let Some(turn) = &self.turn {
            turn.control.cancel.cancel();
            self.audience.send(Event::Stopping);
        }
    }

    pub(super) fn relay(&mut self, event: conversation::AgentEvent) {
        let event = match event {
            conversation::AgentEvent::Stored(message) => self.count_stored(message),
            conversation::AgentEvent::TextDelta(text) => Event::TextDelta(text),
            conversation::AgentEvent::ThinkingDelta(text) => Event::ThinkingDelta(text),
            conversation::AgentEvent::WritingCall(tool) => Event::WritingCall(tool),
            conversation::AgentEvent::ToolStarted { call_id, tool, subject } => {
                Event::ToolStarted { call_id, tool, subject }
            }
            conversation::AgentEvent::Retrying(retry) => {
                self.record_error(&retry.reason);
                Event::Retrying(retry)
            }
            conversation::AgentEvent::Failover(failover) => Event::Failover(failover),
            conversation::AgentEvent::Approval(approval) => return self.open_question(approval),
            conversation::AgentEvent::Subagent(progress) => {
                self.update_cost();
                Event::Subagent(progress)
            }
            conversation::AgentEvent::Output(output) => Event::Shown(output),
            conversation::AgentEvent::Notice(notice) => Event::Notice(notice),
            conversation::AgentEvent::SteerBlocked(reason) => {
                if let Some(turn) = &mut self.turn {
                    turn.drop_taken_steer();
                }
                Event::Notice(reason)
            }
        };
        if let Some(turn) = &mut self.turn {
            turn.observe(&event);
            if matches!(event, Event::Failover(_)) {
                self.state.send_modify(|state| state.model = turn.model.get());
            }
        }
        self.audience.send(event);
    }

    fn count_stored(&mut self, message: Arc<Message>) -> Event {
        self.state.send_modify(|state| {
            state.length += 1;
            state.usage += message.usage.unwrap_or_default();
            state.window_used = super::window_used(state.window_used, &message);
        });
        if message.usage.is_some() {
            self.update_cost();
        }
        let author = match &mut self.turn {
            Some(turn) if message.role == Role::User => turn.author_of_next_prompt(),
            _ => None,
        };
        Event::Stored { message, author }
    }

    /// The figure is that of `/cost`, so it has what workers are spending too. Only a person at a prompt is shown it.
    pub(super) fn update_cost(&self) {
        if self.is_kept_warm {
            self.state.send_modify(|state| {
                let parts = state.engine.host.store.spending(Some(&state.conversation));
                state.cost = parts.ok().and_then(|parts| Spending::total(&parts).cost);
            });
        }
    }

    fn open_question(&mut self, approval: Approval) {
        // Agents ask one at a time, so an earlier question is no longer waited on.
        self.withdraw_question();
        let id = QuestionId(self.next_id());
        match &*approval.question {
            Question::Consent(question) => {
                self.remind(
                    AFTER_QUESTION,
                    "permission_prompt",
                    format!("Context Code needs your permission to use {}", question.tool),
                );
            }
            Question::Inquiry(_) => {
                self.remind(AFTER_QUESTION, "elicitation_dialog", "Context Code has a question".into())
            }
        }
        if let Some(turn) = &mut self.turn {
            self.audience.send(Event::Asked { id, question: approval.question.clone(), asker: approval.asker.clone() });
            turn.question = Some((id, approval));
        }
    }

    fn remind(&mut self, delay: Duration, kind: &'static str, message: String) {
        let workspace = self.state.borrow().workspace.clone();
        let reminder = async move {
            tokio::time::sleep(delay).await;
            // Once the hooks have begun, an answer must not cut them short.
            tokio::spawn(async move { notify_hooks(workspace, kind, &message).await });
        };
        // A worker's questions reach the user through its parent.
        self.reminder = (!self.has_one_turn).then(|| AbortOnDropHandle::new(tokio::spawn(reminder)));
    }

    pub(super) fn answer(&mut self, id: QuestionId, answer: Answer, author: Author) {
        let open = self.turn.as_mut().and_then(|turn| turn.question.take_if(|(open, _)| *open == id));
        if let Some((_, approval)) = open {
            tracing::debug!(is_refused = matches!(answer, Answer::No(_) | Answer::Unattended), "got an answer");
            approval.answer(answer.clone());
            let event = Event::Answered { id, answer: Some((answer, author)) };
            if let Some(turn) = &mut self.turn {
                turn.observe(&event);
            }
            self.audience.send(event);
        }
    }

    fn withdraw_question(&mut self) {
        if let Some((id, _)) = self.turn.as_mut().and_then(|turn| turn.question.take()) {
            self.reminder = None;
            self.audience.send(Event::Answered { id, answer: None });
        }
    }

    /// It fails only if the turn has crashed, and the agent with it.
    pub(super) async fn take_news(&mut self, news: Result<TurnNews>) -> Result<()> {
        match news {
            Ok(TurnNews::QuestionWithdrawn) => self.withdraw_question(),
            Ok(TurnNews::Finished(finished)) => {
                let (agent, outcome) = *finished;
                self.agent = Some(agent);
                self.end_turn(outcome).await;
            }
            Err(error) => {
                self.turn = None;
                return Err(error);
            }
        }
        Ok(())
    }

    async fn end_turn(&mut self, outcome: Outcome) {
        while let Ok(event) = self.inbox.try_recv() {
            self.relay(event);
        }
        self.withdraw_question();
        let Some(turn) = self.turn.take() else { return };
        for steer in turn.waiting_steers().rev() {
            self.follow_ups.push_front(steer.clone());
        }
        let result = TurnResult::new(&outcome, turn.started.elapsed());
        if let End::Failed(error) = &outcome.end {
            tracing::error!("{error:#}");
        }
        self.last_outcome = Some(outcome);
        self.update_cost();
        tracing::debug!(turn = ?turn.id, result.steps, ?result.duration, is_done = result.ending == TurnEnding::Done, "ended a turn");
        let ending = result.ending.clone();
        if let TurnEnding::Failed(error) = &ending {
            self.record_error(error);
        }
        self.state.send_modify(|state| {
            let is_planning = state.engine.permissions.mode() == PermissionMode::Plan;
            state.has_plan = is_planning && turn.activity == Activity::Prompt && ending == TurnEnding::Done;
        });
        self.audience.send(Event::TurnEnded { turn: turn.id, result });
        self.remind(AFTER_TURN, "idle_prompt", "Context Code is waiting for your input".into());
        match ending {
            TurnEnding::Done => {}
            TurnEnding::HandedOff(_) if self.is_ending || self.has_one_turn => {}
            TurnEnding::HandedOff(id) => {
                let successor = View::Open(Start::Id(id)).and(View::Draft(AFTER_HANDOFF.into()));
                self.give_effect(Ok(successor), turn.author).await;
            }
            TurnEnding::Interrupted | TurnEnding::OutOfSteps | TurnEnding::Failed(_) => self.return_follow_ups(),
        }
    }
}
