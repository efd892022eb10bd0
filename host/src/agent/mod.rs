//! The loop: input in, events out. An agent is made of parts that each own their state, and a session drives it.

mod announcements;
mod calls;
mod checkpoint;
mod compaction;
mod delegation;
mod diagnosis;
mod engine;
mod handoff;
mod history;
mod hooks;
mod host;
mod model_client;
mod prompt;
mod repeats;
mod result_tool;
pub mod review;
mod rewound_files;
mod spending_cap;
mod start;
mod structured_output;
mod subagent;
mod tool_runner;
mod toolbox;
mod turn;
mod worker;

use std::sync::Arc;

use announcements::Announcer;
pub use delegation::{Background, Delegation, DelegationResult};
pub use diagnosis::Diagnosis;
pub use engine::{Engine, Options};
use history::History;
pub use hooks::notify_hooks;
pub use host::Host;
pub use model_client::CurrentModel;
use model_client::ModelClient;
pub use result_tool::ResultTool;
pub use spending_cap::{OverBudget, SpendingCap};
pub use start::Start;
pub use structured_output::StructuredOutput;
use tool_runner::ToolRunner;
pub use toolbox::Toolbox;
pub use turn::{Control, CutOff, End, Outcome, Steering, Work};
pub use worker::{Membership, StartWorker, Worker, WorkerParts, WorkerSpec};

use crate::providers::Model;
use crate::store::Conversation;
use crate::tools::Workspace;

/// One conversation with one model.
pub struct Agent {
    pub engine: Engine,
    pub workspace: Arc<Workspace>,
    history: History,
    client: ModelClient,
    runner: ToolRunner,
    announcer: Announcer,
    /// A turn may make this many requests.
    max_steps: Option<u32>,
    /// The model that a command has chosen for this turn, while one has.
    lent_model: Option<Arc<Model>>,
}

impl Agent {
    pub fn conversation(&self) -> &Conversation {
        &self.history.conversation
    }

    pub fn model(&self) -> &CurrentModel {
        &self.client.model
    }

    /// Runs the hooks for the end of a session.
    pub async fn end(&mut self, reason: &str) {
        self.runner.hooks.at_end(reason, &self.history.conversation).await;
    }

    /// Waits for what must be finished before the program exits.
    pub async fn settle(&mut self) {
        self.runner.checkpoint.settle().await;
        self.client.model.get().account.settle().await;
    }
}
