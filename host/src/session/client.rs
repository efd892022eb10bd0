//! A front end's connection to a session.

use std::sync::Arc;

use anyhow::Result;
use context_language::{Context as _, Phrase, phrase};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::{oneshot, watch};

use super::{ClientId, Event, Operation};
use crate::agent::Engine;
use crate::bridges::Bridges;
use crate::commands::Context;
use crate::conversation::Usage;
use crate::providers::Model;
use crate::tools::Workspace;

const SESSION_ENDED: Phrase = phrase!("the session has ended");

/// Whether a front end can show a command's dialogs. Without that, a command says which flag would answer them.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialogs {
    Shown,
    NotShown,
}

/// How the session stands. A front end in this process may read it to draw and to complete commands, but it acts only
/// through operations.
#[derive(Clone)]
pub struct State {
    pub engine: Engine,
    pub bridges: Bridges,
    /// The conversation's id.
    pub conversation: String,
    /// How many messages it has.
    pub length: usize,
    pub model: Arc<Model>,
    pub workspace: Arc<Workspace>,
    /// What the whole conversation has used.
    pub usage: Usage,
    /// What it has cost, with its undone prompts and its workers. That is unknown if any model's price is.
    pub cost: Option<f64>,
    /// How many tokens the conversation had at the latest reply.
    pub window_used: u64,
    /// Every error that the user has been shown.
    pub errors: Vec<String>,
    /// Whether the last turn ended with a plan that the user has not answered.
    pub has_plan: bool,
    /// Whether a turn or a command is under way, or an entry is queued.
    pub is_busy: bool,
    /// Whether the turn has a question open.
    pub is_asking: bool,
}

/// It resolves once the session has acted on an operation.
pub type Receipt = oneshot::Receiver<()>;

pub(super) enum ClientRequest {
    Perform { client: ClientId, operation: Operation, done: oneshot::Sender<()> },
    Attach { dialogs: Dialogs, attached: oneshot::Sender<Client> },
    Leave(ClientId),
}

/// A way into a session, for front ends that come later.
pub struct Doorway {
    requests: UnboundedSender<ClientRequest>,
    state: watch::Receiver<State>,
}

impl Doorway {
    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// The new front end's first events tell it how things stand.
    pub async fn attach(&self, dialogs: Dialogs) -> Result<Client> {
        let (attached, client) = oneshot::channel();
        self.requests.send(ClientRequest::Attach { dialogs, attached }).ok().with_context(|| SESSION_ENDED)?;
        client.await.with_context(|| SESSION_ENDED)
    }
}

pub struct Client {
    pub id: ClientId,
    pub(super) requests: UnboundedSender<ClientRequest>,
    pub(super) events: UnboundedReceiver<Event>,
    pub(super) state: watch::Receiver<State>,
}

impl State {
    pub fn context(&self, can_ask: bool) -> Context<'_> {
        Context {
            engine: &self.engine,
            bridges: self.bridges.clone(),
            current: Some(&self.conversation),
            model: Some(&self.model),
            workspace: Some(&self.workspace),
            errors: &self.errors,
            can_ask,
        }
    }
}

impl Client {
    /// Returns once the session has acted on it, so that the events which it caused at once can be read.
    pub async fn send(&self, operation: Operation) -> Result<()> {
        self.post(operation)?.await.with_context(|| SESSION_ENDED)
    }

    /// The same without waiting. Operations are acted on in the order in which they are posted.
    pub fn post(&self, operation: Operation) -> Result<Receipt> {
        let (done, receipt) = oneshot::channel();
        self.requests
            .send(ClientRequest::Perform { client: self.id, operation, done })
            .ok()
            .with_context(|| SESSION_ENDED)?;
        Ok(receipt)
    }

    /// Waits until the session has stored all that it did, and is gone.
    pub async fn ended(&self) {
        self.requests.closed().await;
    }

    pub fn doorway(&self) -> Doorway {
        Doorway { requests: self.requests.clone(), state: self.state.clone() }
    }

    /// Waits for the next event. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Event> {
        self.events.recv().await.with_context(|| SESSION_ENDED)
    }

    /// The next event, if it has come already.
    pub fn try_next(&mut self) -> Option<Event> {
        self.events.try_recv().ok()
    }

    /// The next event, or `None` once all have been read and the session is at rest.
    pub async fn next_while_busy(&mut self) -> Option<Event> {
        tokio::select! {
            biased;
            event = self.events.recv() => return event,
            _ = self.state.wait_for(|state| !state.is_busy) => {}
        }
        self.try_next()
    }

    /// It must be dropped before the next `await`.
    pub fn state(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // The session may have ended first.
        self.requests.send(ClientRequest::Leave(self.id)).ok();
    }
}
