//! One live conversation. Front ends send it operations and all read the same events. It owns the agent, the queue, the
//! open questions and the effects of commands, so a front end holds no policy.

mod audience;
mod client;
mod command;
mod entry;
mod protocol;
mod queue;
mod relay;
mod turn;

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use audience::Audience;
use client::Request;
pub use client::{Client, Dialogs, State};
use command::OpenCommand;
use context_permissions::PermissionMode;
pub use entry::Entry;
use futures_util::future::{Fuse, FutureExt, LocalBoxFuture, OptionFuture};
pub use protocol::{
    Activity, Author, ClientId, Deferral, DialogId, Event, Opening, Operation, QuestionId, Queue, TurnEnding, TurnId,
    TurnResult,
};
use queue::Submission;
use tokio::sync::mpsc::{Receiver, UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use turn::Turn;

use crate::agent::{Agent, Work};
// These are what it takes to start a session and to speak its protocol from outside this crate.
pub use crate::agent::{Engine, Options, Start};
use crate::bridges::{BridgeEvent, Bridges};
pub use crate::commands::{Output, Response};
pub use crate::config::ConfigDir;
pub use crate::conversation::Answer;
use crate::conversation::{self, Events, Message};
use crate::providers::{Model, ModelSelector};

pub struct Session {
    state: watch::Sender<State>,
    audience: Audience,
    requests: UnboundedReceiver<Request>,
    /// Each client gets a copy.
    request_sender: UnboundedSender<Request>,
    /// The turn has it while one runs.
    agent: Option<Agent>,
    agent_events: Events,
    inbox: UnboundedReceiver<conversation::Event>,
    turn: Option<Turn>,
    command: OpenCommand,
    follow_ups: VecDeque<Submission>,
    /// The queue as the front ends last heard of it.
    published_queue: Queue,
    /// It loads the provider and learns the model's window while the user types.
    warming: Fuse<LocalBoxFuture<'static, ()>>,
    /// Whether a person is at a prompt, who gains from that.
    is_kept_warm: bool,
    /// Once this is set, nothing new is started.
    is_ending: bool,
    /// Whether the process ends with the work from its command line.
    has_one_turn: bool,
    last_id: u64,
}

impl Session {
    pub async fn new(engine: Engine, start: &Start) -> Result<Session> {
        let (agent_events, inbox) = Events::channel();
        let agent = engine.agent(start, None, agent_events.clone()).await?;
        let (request_sender, requests) = unbounded_channel();
        Ok(Session {
            state: watch::Sender::new(state_of(&agent, Bridges::without_listener(&engine), engine)),
            audience: Audience::default(),
            requests,
            request_sender,
            agent: Some(agent),
            agent_events,
            inbox,
            turn: None,
            command: OpenCommand::default(),
            follow_ups: VecDeque::new(),
            published_queue: Queue::default(),
            warming: Fuse::terminated(),
            is_kept_warm: false,
            is_ending: false,
            has_one_turn: false,
            last_id: 0,
        })
    }

    /// The new front end's first events tell it of the conversation so far, and of whatever is under way.
    pub fn attach(&mut self, dialogs: Dialogs) -> Client {
        let mut catch_up = vec![self.opened(Opening::Attached)];
        catch_up.extend(self.turn.iter().flat_map(Turn::catch_up));
        catch_up.extend(self.command.catch_up());
        catch_up.push(Event::QueueChanged(self.queue()));
        let (id, events) = self.audience.add(dialogs, catch_up);
        Client { id, requests: self.request_sender.clone(), events, state: self.state.subscribe() }
    }

    /// Lets this session's bridges serve, and gives what phones send through them.
    pub fn listen_to_bridges(&mut self) -> Receiver<BridgeEvent> {
        let mut bridges = self.state.borrow().bridges.clone();
        let receiver = bridges.listen();
        self.state.send_modify(|state| state.bridges = bridges);
        receiver
    }

    /// Begins work that was given on the command line, and that no other will follow.
    pub fn begin(&mut self, work: Work, client: &Client) {
        self.has_one_turn = true;
        self.begin_turn(work, Author { client: client.id, phone: None });
        self.publish();
    }

    /// Serves until `front_ends` is done. Then it interrupts any turn, and waits until all that it did is stored.
    pub async fn run_until<T>(mut self, front_ends: impl Future<Output = Result<T>>) -> Result<T> {
        let result = tokio::select! {
            biased;
            Err(crash) = self.serve() => Err(crash),
            result = front_ends => result,
        };
        self.close().await?;
        result
    }

    async fn serve(&mut self) -> Result<()> {
        loop {
            let mut done = None;
            tokio::select! {
                biased;
                Some(request) = self.requests.recv() => match request {
                    Request::Perform { client, operation, done: sender } => {
                        self.perform(client, operation).await;
                        done = Some(sender);
                    }
                    Request::Attach { dialogs, attached } => drop(attached.send(self.attach(dialogs))),
                },
                (next_step, author) = self.command.finished_work() => self.go_on(next_step, author).await,
                Some(event) = self.inbox.recv() => self.relay(event),
                Some(news) = OptionFuture::from(self.turn.as_mut().map(Turn::news)) => self.take_news(news).await?,
                () = &mut self.warming => self.audience.send(Event::ModelDescribed),
            }
            self.advance().await;
            self.publish();
            if let Some(done) = done {
                // The front end may have stopped waiting.
                done.send(()).ok();
            }
        }
    }

    async fn perform(&mut self, client: ClientId, operation: Operation) {
        match operation {
            Operation::Start { first } => {
                self.follow_ups.extend(first.map(|entry| Submission::new(entry, client)));
                self.greet(Author { client, phone: None }).await;
            }
            Operation::Submit { entry, is_follow_up } => {
                self.submit(Submission::new(entry, client), is_follow_up).await
            }
            Operation::Unqueue => self.unqueue(client),
            Operation::Interrupt => self.interrupt(),
            Operation::CancelWait => self.cancel_wait(),
            Operation::Answer { question, answer, phone } => self.answer(question, answer, Author { client, phone }),
            Operation::Respond { dialog, response } => self.respond(dialog, response).await,
            Operation::CycleMode => self.cycle_mode(),
            Operation::Announce { text, is_warning: true } => self.audience.send(Event::Notice(text)),
            Operation::Announce { text, is_warning: false } => self.audience.send(Event::Remark(text)),
        }
    }

    fn cycle_mode(&self) {
        let permissions = &self.state.borrow().engine.permissions;
        match permissions.mode() {
            PermissionMode::Default => permissions.set_mode(PermissionMode::Ask),
            PermissionMode::Ask => {
                // Passing through `ask` on the way to `plan` is no wish to return to it.
                permissions.set_mode(PermissionMode::Default);
                permissions.set_mode(PermissionMode::Plan);
            }
            PermissionMode::Plan | PermissionMode::Bypass => permissions.set_mode(PermissionMode::Default),
        }
    }

    /// Tells the front ends of any change to the queue, and whether the session is at rest.
    fn publish(&mut self) {
        let queue = self.queue();
        if queue != self.published_queue {
            self.published_queue = queue.clone();
            self.audience.send(Event::QueueChanged(queue));
        }
        let is_busy = self.turn.is_some() || self.command.is_under_way() || !self.follow_ups.is_empty();
        self.state.send_if_modified(|state| std::mem::replace(&mut state.is_busy, is_busy) != is_busy);
    }

    async fn close(&mut self) -> Result<()> {
        self.is_ending = true;
        self.interrupt();
        while let Some(turn) = &mut self.turn {
            let news = turn.news().await;
            self.take_news(news).await?;
        }
        if let Some(agent) = &mut self.agent {
            agent.settle().await;
        }
        Ok(())
    }

    /// Leaves the present conversation only once the other one is open.
    async fn open(&mut self, start: &Start) -> Result<()> {
        let State { engine, bridges, conversation, model, errors, .. } = self.state.borrow().clone();
        if engine.find(start)?.is_none_or(|summary| summary.id != conversation) {
            let agent = engine.agent(start, Some(model), self.agent_events.clone()).await?;
            self.state.send_replace(State { errors, is_busy: true, ..state_of(&agent, bridges, engine) });
            self.agent = Some(agent);
        }
        self.audience.send(self.opened(if matches!(start, Start::New) { Opening::New } else { Opening::Resumed }));
        self.warm_up();
        Ok(())
    }

    fn opened(&self, how: Opening) -> Event {
        let State { engine, conversation, length, .. } = &*self.state.borrow();
        let messages = match &self.agent {
            Some(agent) => agent.conversation.messages().to_vec(),
            // The turn has the agent. The store may be ahead of the events that have been sent.
            None => {
                let stored =
                    engine.store.find_conversation(conversation).and_then(|found| engine.store.messages_of(&found));
                stored.unwrap_or_default().into_iter().take(*length).collect()
            }
        };
        Event::Opened { conversation: conversation.clone(), how, length: *length, messages }
    }

    /// Takes up changed settings, and keeps the model.
    async fn reconfigure(&mut self) -> Result<()> {
        let State { mut engine, bridges, model, .. } = self.state.borrow().clone();
        bridges.drop_outdated();
        engine.reload_settings()?;
        self.state.send_modify(|state| state.engine = engine.clone());
        let model = engine.providers.choose(&ModelSelector::default(), Some(&model.route())).await?;
        if let Some(agent) = &mut self.agent {
            agent.engine = engine;
        }
        self.use_model(Arc::new(model));
        Ok(())
    }

    fn use_model(&mut self, model: Arc<Model>) {
        if let Some(agent) = &mut self.agent {
            agent.model = model.clone();
        }
        self.state.send_modify(|state| {
            // The flags have had their say, so a conversation that is resumed later keeps its own model.
            state.engine.options.selector = ModelSelector::default();
            state.model = model;
        });
        self.warm_up();
    }

    fn warm_up(&mut self) {
        if !self.is_kept_warm {
            return;
        }
        let model = self.state.borrow().model.clone();
        let warming = async move {
            // The front end draws first.
            tokio::task::yield_now().await;
            // Whatever fails here fails again, visibly, with the first request.
            drop(model.info(&Events::channel().0).await);
        };
        self.warming = warming.boxed_local().fuse();
    }

    fn record_error(&self, error: &str) {
        self.state.send_modify(|state| state.errors.push(error.into()));
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

fn state_of(agent: &Agent, bridges: Bridges, engine: Engine) -> State {
    let conversation = &agent.conversation;
    State {
        engine,
        bridges,
        conversation: conversation.id.clone(),
        length: conversation.len(),
        model: agent.model.clone(),
        workspace: agent.workspace.clone(),
        usage: conversation.usage,
        window_used: conversation.messages().iter().fold(0, |used, message| window_used(used, message)),
        errors: Vec::new(),
        has_plan: false,
        is_busy: false,
    }
}

/// How many tokens the window is known to hold after one more message.
fn window_used(before: u64, message: &Message) -> u64 {
    match message.own_usage() {
        Some(usage) => usage.total(),
        None if message.cut.is_some() => 0,
        None => before,
    }
}
