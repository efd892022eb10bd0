//! The turn that is running: its task, the entries that steer it, and its open question.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::Result;
use context_language::Context;
use indexmap::IndexMap;
use tokio_util::task::AbortOnDropHandle;

use super::queue::Submission;
use super::{Activity, Author, ClientId, Event, QuestionId, TurnId};
use crate::agent::{Agent, Control, CurrentModel, Outcome, Steering, Work};
use crate::conversation::{Approval, Input, Output, Progress};

pub struct Turn {
    pub id: TurnId,
    pub activity: Activity,
    pub author: Author,
    pub control: Control,
    pub model: CurrentModel,
    pub started: Instant,
    pub question: Option<(QuestionId, Approval)>,
    task: AbortOnDropHandle<(Agent, Outcome)>,
    /// The author of the turn's own prompt, until that is stored.
    first_author: Option<Author>,
    /// The steers that have not been stored. The agent may have taken the first of them already.
    steers: VecDeque<Submission>,
    /// What has been streamed of the reply that is being written, for a front end that attaches late.
    streamed: String,
    subagents: IndexMap<String, Progress>,
    /// What was shown since the last answer. An open question may be about it, as about a plan or a diff.
    shown: Vec<Output>,
}

/// What a turn is waited on for.
pub enum TurnNews {
    Finished(Box<(Agent, Outcome)>),
    /// The call that asked the open question no longer waits for an answer.
    QuestionWithdrawn,
}

impl Turn {
    pub fn start(id: TurnId, mut agent: Agent, work: Work, author: Author, steering: Steering) -> Turn {
        let activity = Activity::of(&work);
        let control = Control::steered_by(steering);
        let model = agent.model().clone();
        let shared = control.clone();
        let task = tokio::spawn(async move {
            let outcome = agent.run(work, &shared).await;
            (agent, outcome)
        });
        Turn {
            id,
            activity,
            first_author: Some(author.clone()),
            author,
            control,
            model,
            started: Instant::now(),
            question: None,
            task: AbortOnDropHandle::new(task),
            steers: VecDeque::new(),
            streamed: String::new(),
            subagents: IndexMap::new(),
            shown: Vec::new(),
        }
    }

    /// It is safe to cancel. After it has given anything but a withdrawn question, the turn must be dropped.
    pub async fn news(&mut self) -> Result<TurnNews> {
        let withdrawal = async {
            match &self.question {
                Some((_, approval)) => approval.withdrawn().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = withdrawal => Ok(TurnNews::QuestionWithdrawn),
            ended = &mut self.task => {
                let finished = ended.context("the turn crashed. --continue takes the conversation up again")?;
                Ok(TurnNews::Finished(Box::new(finished)))
            }
        }
    }

    pub fn steer(&mut self, input: Input, submission: Submission) {
        self.control.steering().push_back(input);
        self.steers.push_back(submission);
    }

    /// The steers that the agent has not taken.
    pub fn waiting_steers(&self) -> impl DoubleEndedIterator<Item = &Submission> + ExactSizeIterator {
        let taken = self.steers.len().saturating_sub(self.control.steering().len());
        self.steers.range(taken..)
    }

    pub fn take_back_steer(&mut self, client: ClientId) -> Option<Submission> {
        let position = self.waiting_steers().rposition(|steer| steer.author.client == client)?;
        let mut waiting = self.control.steering();
        let taken = self.steers.len() - waiting.len();
        waiting.remove(position);
        self.steers.remove(taken + position)
    }

    /// Prompts are stored in the order in which they were given.
    pub fn author_of_next_prompt(&mut self) -> Option<Author> {
        self.first_author.take().or_else(|| self.steers.pop_front().map(|steer| steer.author))
    }

    /// Forgets the steer that the agent has taken, as it will not be stored.
    pub fn drop_taken_steer(&mut self) {
        self.steers.pop_front();
    }

    /// Keeps what `catch_up` needs.
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::TextDelta(text) => self.streamed += text,
            Event::Shown(output) => self.shown.push(output.clone()),
            Event::Answered { .. } => self.shown.clear(),
            Event::Stored { .. } | Event::Retrying(_) | Event::Failover(_) => self.streamed.clear(),
            Event::Subagent(progress) if progress.is_done => drop(self.subagents.shift_remove(&progress.id)),
            Event::Subagent(progress) => drop(self.subagents.insert(progress.id.clone(), progress.clone())),
            _ => {}
        }
    }

    /// The events that tell a new front end how this turn stands.
    pub fn catch_up(&self) -> Vec<Event> {
        let mut events = vec![Event::TurnStarted { turn: self.id, activity: self.activity.clone() }];
        events.extend(self.shown.iter().cloned().map(Event::Shown));
        if !self.streamed.is_empty() {
            events.push(Event::TextDelta(self.streamed.clone()));
        }
        events.extend(self.subagents.values().cloned().map(Event::Subagent));
        if let Some((id, approval)) = &self.question {
            events.push(Event::Asked { id: *id, question: approval.question.clone(), asker: approval.asker.clone() });
        }
        if self.control.cancel.is_cancelled() {
            events.push(Event::Stopping);
        }
        events
    }
}
