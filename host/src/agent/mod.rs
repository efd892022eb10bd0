//! The loop: input in, events out. Every front end drives this one engine.

mod announcements;
mod attachments;
mod budget;
mod calls;
mod checkpoint;
mod compaction;
mod delegation;
mod engine;
mod handoff;
mod hooks;
mod masking;
mod repeats;
mod request;
mod rewound_files;
mod subagent;
mod toolbox;
mod turn;
mod worker;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
pub use delegation::{Delegation, Ending};
pub use engine::{Engine, Options, Start};
pub use toolbox::Toolbox;
pub use turn::{Control, End, Outcome, Work};
pub use worker::{Worker, WorkerSpec};

use crate::conversation::{Event, Events, Message, Usage};
use crate::providers::{Model, Unfinished};
use crate::store::{Conversation, Spender};
use crate::tools::Workspace;

/// One conversation with one model.
pub struct Agent {
    pub conversation: Conversation,
    pub model: Arc<Model>,
    pub workspace: Arc<Workspace>,
    pub engine: Engine,
    events: Events,
    spender: Spender,
    /// Since the present work began.
    spent: Usage,
    unfinished: Unfinished,
    hooks: hooks::Hooks,
    checkpoint: checkpoint::TurnCheckpoint,
    /// Since the snapshot was last saved.
    calls_unsaved: u32,
    /// With no request between them that fitted by itself.
    compactions_in_a_row: u32,
    /// The subfolders whose instructions have been looked for.
    visited: HashSet<PathBuf>,
}

impl Agent {
    /// Waits for what must be finished before the program exits.
    pub async fn settle(&mut self) {
        self.checkpoint.settle().await;
        self.model.account.settle().await;
    }

    fn is_subagent(&self) -> bool {
        self.conversation.parent.is_some()
    }

    /// Stores a message, and only then tells the front ends. All that a model is sent comes through here.
    fn record(&mut self, mut message: Message) -> Result<Arc<Message>> {
        self.mask(&mut message);
        let message = self.conversation.append(message, &self.model.route())?;
        self.spent += message.usage.unwrap_or_default();
        self.events.send(Event::Stored(message.clone()));
        Ok(message)
    }

    fn notify(&self, notices: impl IntoIterator<Item = String>) {
        for notice in notices {
            self.events.send(Event::Notice(notice));
        }
    }
}
