//! One live conversation. Front ends send it operations and all read the same events. It owns the agent, the queue, the
//! open questions and the effects of commands, so a front end holds no policy.

mod audience;
mod client;
mod command;
mod entry;
mod pasted_key;
mod protocol;
mod queue;
mod relay;
mod status;
mod turn;
mod worker;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use audience::Audience;
use client::ClientRequest;
pub use client::{Client, Dialogs, Doorway, Receipt, State};
use command::OpenCommands;
use context_language::{Context, ensure};
use context_permissions::PermissionMode;
pub use entry::Entry;
use futures_util::future::{BoxFuture, Fuse, FutureExt, OptionFuture};
pub use protocol::{
    Activity, Author, ClientId, Deferral, DialogId, Event, FailureCause, Opening, Operation, QuestionId, Queue,
    TurnEnding, TurnId, TurnResult,
};
use queue::Submission;
pub use status::{BridgeStatus, Phase, Status};
use tokio::sync::mpsc::{Receiver, UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use turn::Turn;

use crate::agent::{Agent, Host, Outcome, Steering, Work};
// These are what it takes to start a session and to speak its protocol from outside this crate.
pub use crate::agent::{Engine, Options, Start};
use crate::bridges::{BridgeEvent, Bridges};
pub use crate::commands::{Output, Response};
pub use crate::config::ConfigDir;
use crate::conversation::{self, Events, Message};
pub use crate::conversation::{Answer, Question};
use crate::project::Project;
use crate::project::repository::Repository;
use crate::providers::{Model, ModelSelector};

pub struct Session {
    state: watch::Sender<State>,
    audience: Audience,
    requests: UnboundedReceiver<ClientRequest>,
    /// Each client gets a copy.
    request_sender: UnboundedSender<ClientRequest>,
    /// The turn has it while one runs.
    agent: Option<Agent>,
    /// The model that the command line chose.
    selector: ModelSelector,
    inbox: UnboundedReceiver<conversation::AgentEvent>,
    turn: Option<Turn>,
    /// A worker's turns are steered through this, by the agent that it works for.
    steering: Option<Steering>,
    last_outcome: Option<Outcome>,
    commands: OpenCommands,
    follow_ups: VecDeque<Submission>,
    /// The queue as the front ends last heard of it.
    published_queue: Queue,
    /// It loads the provider and learns the model's window while the user types.
    warming: Fuse<BoxFuture<'static, ()>>,
    /// It calls the `Notification` hooks once the user has been waited for a while.
    reminder: Option<AbortOnDropHandle<()>>,
    /// Whether a person is at a prompt, who gains from that.
    is_kept_warm: bool,
    /// Whether `/exit` ends it.
    can_exit: bool,
    /// Once this is set, nothing new is started.
    is_ending: bool,
    /// Whether its work is given with `begin`, and not by a person who could carry on after a handoff.
    has_one_turn: bool,
    last_id: u64,
}

/// Opens the store and the project that `options` name, for the sessions and commands that follow.
pub fn open_engine(options: Options) -> Result<Engine> {
    let config = options.config.clone().map_or_else(ConfigDir::locate, Ok)?;
    let project = Project::at(options.folder.as_deref().unwrap_or(Path::new(".")))?;
    // The system prompt says whether the tree is dirty, which can be found out while the store is opened.
    if options.starts_conversation
        && let Some(repository) = project.own_repository().filter(Repository::is_small)
    {
        project.tree_check.start(repository);
    }
    Engine::new(Host::new(config, worker::start)?, project, options)
}

/// Opens what the engines of one process can share.
pub fn open_host() -> Result<Arc<Host>> {
    Host::new(ConfigDir::locate()?, worker::start)
}

impl Session {
    pub async fn new(engine: Engine, start: &Start) -> Result<Session> {
        let (events, inbox) = Events::channel();
        let agent = engine.agent(start, &engine.options.selector, None, events).await?;
        Ok(Session::with_agent(agent, inbox))
    }

    /// `inbox` is where the agent's events arrive.
    fn with_agent(agent: Agent, inbox: UnboundedReceiver<conversation::AgentEvent>) -> Session {
        let (request_sender, requests) = unbounded_channel();
        Session {
            state: watch::Sender::new(state_of(&agent, Bridges::without_listener(&agent.engine))),
            audience: Audience::default(),
            requests,
            request_sender,
            selector: agent.engine.options.selector.clone(),
            agent: Some(agent),
            inbox,
            turn: None,
            steering: None,
            last_outcome: None,
            commands: OpenCommands::default(),
            follow_ups: VecDeque::new(),
            published_queue: Queue::default(),
            warming: Fuse::terminated(),
            reminder: None,
            is_kept_warm: false,
            can_exit: true,
            is_ending: false,
            has_one_turn: false,
            last_id: 0,
        }
    }

    /// The new front end's first events tell it of the conversation so far, and of whatever is under way.
    pub fn attach(&mut self, dialogs: Dialogs) -> Client {
        let mut catch_up = vec![self.opened(Opening::Attached)];
        catch_up.extend(self.turn.iter().flat_map(Turn::catch_up));
        catch_up.extend(self.commands.catch_up());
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

    /// Begins work that was given on the command line or by another agent, and that leads to no other.
    pub fn begin(&mut self, work: Work, client: &Client) {
        self.has_one_turn = true;
        self.begin_turn(work, Author { client: client.id, phone: None });
        self.publish();
    }

    /// Serves until `front_ends` is done. Then it interrupts any turn, and waits until all that it did is stored.
    pub async fn run_until<T>(mut self, front_ends: impl Future<Output = Result<T>>) -> Result<T> {
        let result = self.serve_until(front_ends).await;
        self.close().await?;
        result
    }

    /// Serves until `front_end` has seen the running turn end, and gives the outcome with any error as it was raised.
    async fn serve_turn(&mut self, front_end: impl Future<Output = Result<()>>) -> Result<Outcome> {
        ensure!(self.turn.is_some(), "an earlier turn crashed");
        self.serve_until(front_end).await?;
        if let Some(agent) = &mut self.agent {
            agent.settle().await;
        }
        self.last_outcome.take().context("the turn has not ended")
    }

    async fn serve_until<T>(&mut self, front_ends: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            Err(crash) = self.serve() => Err(crash),
            result = front_ends => result,
        }
    }

    async fn serve(&mut self) -> Result<()> {
        loop {
            let mut done = None;
            tokio::select! {
                biased;
                Some(request) = self.requests.recv() => match request {
                    ClientRequest::Perform { client, operation, done: sender } => {
                        self.perform(client, operation).await;
                        done = Some(sender);
                    }
                    ClientRequest::Attach { dialogs, attached } => {
                        if dialogs == Dialogs::Shown {
                            self.keep_warm();
                        }
                        attached.send(self.attach(dialogs)).ok();
                    }
                    ClientRequest::Leave(client) => self.abandon_command_of(client),
                },
                (next_step, author) = self.commands.finished_work() => self.go_on(next_step, author).await,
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
        if !matches!(operation, Operation::Announce { .. }) {
            self.reminder = None;
        }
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
            Operation::MoveToBackground => self.state.borrow().workspace.jobs.request_move(),
            Operation::CancelWait => self.cancel_wait(),
            Operation::Answer { question, answer, phone } => self.answer(question, answer, Author { client, phone }),
            Operation::Respond { dialog, response } => self.respond(dialog, response).await,
            Operation::CycleMode => self.cycle_mode(),
            Operation::SetMode(mode) => self.state.borrow().engine.permissions.set_mode(mode),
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
        let is_busy = self.turn.is_some() || self.commands.is_any_under_way() || !self.follow_ups.is_empty();
        self.state.send_if_modified(|state| {
            state.is_asking = self.turn.as_ref().is_some_and(|turn| turn.question.is_some());
            std::mem::replace(&mut state.is_busy, is_busy) != is_busy
        });
    }

    async fn close(&mut self) -> Result<()> {
        self.is_ending = true;
        self.interrupt();
        while let Some(turn) = &mut self.turn {
            let news = turn.news().await;
            self.take_news(news).await?;
        }
        if let Some(agent) = &mut self.agent {
            agent.end(if self.has_one_turn { "other" } else { "prompt_input_exit" }).await;
            agent.settle().await;
        }
        let bridges = self.state.borrow().bridges.clone();
        bridges.close().await;
        Ok(())
    }

    /// Leaves the present conversation only once the other one is open.
    async fn open(&mut self, start: &Start) -> Result<()> {
        let State { engine, bridges, conversation, model, workspace, errors, .. } = self.state.borrow().clone();
        if engine.find(start)?.is_none_or(|summary| summary.id != conversation) {
            let agent = engine.agent(start, &self.selector, Some(model), workspace.events.clone()).await?;
            self.state.send_replace(State { errors, is_busy: true, ..state_of(&agent, bridges) });
            if let Some(mut earlier) = self.agent.replace(agent) {
                earlier.end(if matches!(start, Start::New) { "clear" } else { "resume" }).await;
            }
        }
        self.audience.send(self.opened(if matches!(start, Start::New) { Opening::New } else { Opening::Resumed }));
        self.warm_up();
        Ok(())
    }

    fn opened(&self, how: Opening) -> Event {
        let State { engine, conversation, length, .. } = &*self.state.borrow();
        let messages = match &self.agent {
            Some(agent) => agent.conversation().messages().to_vec(),
            // The turn has the agent. The store may be ahead of the events that have been sent.
            None => {
                let stored = engine
                    .host
                    .store
                    .find_conversation(conversation)
                    .and_then(|found| engine.host.store.messages_of(&found));
                stored.unwrap_or_default().into_iter().take(*length).collect()
            }
        };
        Event::Opened { conversation: conversation.clone(), how, length: *length, messages }
    }

    /// Takes up changed settings, and keeps the model.
    async fn reconfigure(&mut self) -> Result<()> {
        let State { engine, bridges, model, .. } = self.state.borrow().clone();
        bridges.drop_outdated();
        engine.host.reload_settings()?;
        let model = engine.host.providers().choose(&ModelSelector::default(), Some(&model.route())).await?;
        self.use_model(Arc::new(model));
        Ok(())
    }

    fn use_model(&mut self, model: Arc<Model>) {
        if let Some(agent) = &self.agent {
            agent.model().set(model.clone());
        }
        // The flags have had their say, so a conversation that is resumed later keeps its own model.
        self.selector = ModelSelector::default();
        self.state.send_modify(|state| state.model = model);
        self.warm_up();
    }

    /// For a front end that has its own way to close a conversation.
    pub fn refuse_exit(&mut self) {
        self.can_exit = false;
    }

    /// Says that a person is at a prompt, so that the provider is loaded early and the cost is kept up to date.
    pub fn keep_warm(&mut self) {
        self.is_kept_warm = true;
        self.warm_up();
    }

    fn warm_up(&mut self) {
        if !self.is_kept_warm {
            return;
        }
        if self.state.borrow().length > 0 {
            self.update_cost();
        }
        let model = self.state.borrow().model.clone();
        let warming = async move {
            // Whatever fails here fails again, visibly, with the first request.
            drop(model.info(&Events::unheard()).await);
        };
        self.warming = warming.boxed().fuse();
    }

    fn record_error(&self, error: &str) {
        self.state.send_modify(|state| state.errors.push(error.into()));
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

fn state_of(agent: &Agent, bridges: Bridges) -> State {
    let conversation = agent.conversation();
    State {
        engine: agent.engine.clone(),
        bridges,
        conversation: conversation.id.clone(),
        length: conversation.len(),
        model: agent.model().get(),
        workspace: agent.workspace.clone(),
        usage: conversation.usage,
        cost: conversation.usage.cost,
        window_used: conversation.messages().iter().fold(0, |used, message| window_used(used, message)),
        errors: Vec::new(),
        has_plan: false,
        is_busy: false,
        is_asking: false,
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
