//! The loop: input in, events out. Every front end drives this one engine.

mod asking;
mod attachments;
mod calls;
mod checkpoint;
mod engine;
mod repeats;
mod turn;

use std::sync::Arc;

use anyhow::Result;
pub use engine::{Engine, Options, Start};
pub use turn::{Control, End, Outcome};

use crate::conversation::{Event, Events, Message};
use crate::providers::{Model, Unfinished};
use crate::store::{Conversation, Spender};
use crate::tools::{Tool, Workspace};

/// One conversation with one model.
pub struct Agent {
    pub conversation: Conversation,
    pub model: Arc<Model>,
    pub workspace: Arc<Workspace>,
    pub engine: Engine,
    tools: Vec<Arc<dyn Tool>>,
    events: Events,
    spender: Spender,
    unfinished: Unfinished,
    pending: Option<checkpoint::Pending>,
    /// The snapshot that ends the previous turn.
    closing: Option<tokio::task::JoinHandle<()>>,
}

impl Agent {
    /// Stores a message, and only then tells the front ends.
    fn record(&mut self, message: Message) -> Result<Arc<Message>> {
        let message = self.conversation.append(message, &self.model.route())?;
        self.events.send(Event::Stored(message.clone()));
        Ok(message)
    }
}
