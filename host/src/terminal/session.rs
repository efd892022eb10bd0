//! What both forms of the REPL drive: one conversation at a time, and its running turn.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context as _, Result};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinHandle;

use crate::agent::{Agent, Control, End, Engine, Outcome, Start, Work};
use crate::bridges::Bridges;
use crate::commands::Context;
use crate::conversation::{Event, Events, Message, Usage, lock};
use crate::providers::{Model, Wish};
use crate::tools::Workspace;

pub struct Session {
    pub engine: Engine,
    pub bridges: Bridges,
    pub id: String,
    pub model: Arc<Model>,
    pub workspace: Arc<Workspace>,
    /// The whole conversation's.
    pub usage: Usage,
    /// The size of the conversation, as of the latest reply.
    pub window_used: u64,
    /// Every error that the user has been shown.
    pub errors: Vec<String>,
    pub turn: Option<Turn>,
    /// The turn has it while one runs.
    agent: Option<Agent>,
    events: Events,
    inbox: UnboundedReceiver<Event>,
}

pub struct Turn {
    pub control: Control,
    pub started: Instant,
    /// Only a turn of the model's can be steered.
    pub is_prompt: bool,
    task: JoinHandle<(Agent, Outcome)>,
    outcome: Option<Outcome>,
}

pub enum Happening {
    Event(Event),
    Ended(End, Turn),
}

impl Session {
    pub async fn new(engine: Engine, start: &Start) -> Result<Self> {
        let (events, inbox) = Events::channel();
        let agent = engine.agent(start, None, events.clone()).await?;
        let (id, model, usage) = (String::new(), agent.model.clone(), Usage::default());
        let mut session = Session {
            bridges: Bridges::without_listener(&engine),
            engine,
            id,
            model,
            workspace: agent.workspace.clone(),
            usage,
            window_used: 0,
            errors: Vec::new(),
            turn: None,
            agent: None,
            events,
            inbox,
        };
        session.adopt(agent);
        Ok(session)
    }

    pub fn context(&self, can_ask: bool) -> Context<'_> {
        Context {
            engine: &self.engine,
            bridges: self.bridges.clone(),
            current: Some(&self.id),
            model: Some(&self.model),
            workspace: Some(&self.workspace),
            errors: &self.errors,
            can_ask,
        }
    }

    /// How many messages the conversation has, or 0 while a turn runs.
    pub fn length(&self) -> usize {
        self.agent.as_ref().map_or(0, |agent| agent.conversation.len())
    }

    /// At least the latest ones. Empty while a turn runs.
    pub fn messages(&self) -> &[Arc<Message>] {
        self.agent.as_ref().map_or(&[], |agent| agent.conversation.messages())
    }

    /// Leaves the present conversation only once the other one is open.
    pub async fn open(&mut self, start: &Start) -> Result<()> {
        if self.engine.find(start)?.is_none_or(|summary| summary.id != self.id) {
            let agent = self.engine.agent(start, Some(self.model.clone()), self.events.clone()).await?;
            self.adopt(agent);
        }
        Ok(())
    }

    /// Takes up changed settings, and keeps the model.
    pub async fn reconfigure(&mut self) -> Result<()> {
        self.bridges.drop_outdated();
        self.engine.reload_settings()?;
        let model = self.engine.providers.choose(&Wish::default(), Some(&self.model.route())).await?;
        self.agent.iter_mut().for_each(|agent| agent.engine = self.engine.clone());
        self.use_model(Arc::new(model));
        Ok(())
    }

    /// The flags have had their say, so a conversation that is resumed later keeps its own model.
    pub fn use_model(&mut self, model: Arc<Model>) {
        self.engine.options.wish = Wish::default();
        self.agent.iter_mut().for_each(|agent| agent.model = model.clone());
        self.model = model;
    }

    fn adopt(&mut self, agent: Agent) {
        (self.id, self.model) = (agent.conversation.id.clone(), agent.model.clone());
        self.workspace = agent.workspace.clone();
        (self.usage, self.window_used) = (Usage::default(), 0);
        agent.conversation.messages().iter().for_each(|message| self.count(message));
        self.usage = agent.conversation.usage;
        self.agent = Some(agent);
    }

    fn count(&mut self, message: &Message) {
        self.usage += message.usage.unwrap_or_default();
        if message.cut.is_some() {
            self.window_used = 0;
        }
        if let Some(usage) = message.own_usage() {
            self.window_used = usage.total();
        }
    }

    /// Does nothing if a turn is running.
    pub fn begin(&mut self, work: Work) {
        let Some(mut agent) = self.agent.take() else { return };
        let (control, is_prompt) = (Control::default(), matches!(work, Work::Prompt(_)));
        let held = control.clone();
        let task = tokio::spawn(async move {
            let outcome = agent.run(work, &held).await;
            (agent, outcome)
        });
        self.turn = Some(Turn { control, started: Instant::now(), is_prompt, task, outcome: None });
    }

    pub fn interrupt(&self) {
        self.turn.iter().for_each(|turn| turn.control.cancel.cancel());
    }

    /// Waits for the running turn's next event, or for its end after the last one. Safe to cancel.
    pub async fn next(&mut self) -> Result<Happening> {
        loop {
            let Some(turn) = &mut self.turn else { return std::future::pending().await };
            let event = match turn.outcome {
                Some(_) => self.inbox.try_recv().ok(),
                None => tokio::select! {
                    biased;
                    event = self.inbox.recv() => event,
                    ended = &mut turn.task => {
                        let (agent, outcome) = ended.context("the turn crashed. --continue takes the conversation up again")?;
                        (self.agent, turn.outcome) = (Some(agent), Some(outcome));
                        continue;
                    }
                },
            };
            if let Some(model) = lock(&turn.control.switched_to).take() {
                self.model = model;
            }
            if let Some(Event::Stored(message)) = &event {
                self.count(message);
            }
            if let Some(event) = event {
                return Ok(Happening::Event(event));
            }
            if let Some(mut turn) = self.turn.take() {
                return Ok(Happening::Ended(turn.outcome.take().unwrap_or_default().end, turn));
            }
        }
    }

    /// Interrupts any turn and waits until all that it did is stored.
    pub async fn close(&mut self) -> Result<()> {
        self.interrupt();
        while self.turn.is_some() {
            self.next().await?;
        }
        if let Some(agent) = &mut self.agent {
            agent.settle().await;
        }
        Ok(())
    }
}
