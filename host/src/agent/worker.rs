//! An agent that works for another: a subagent, or a member of a team. It runs in a session of its own. That layer
//! lies above this one, so it hands down a function that starts one.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use context_language::tr;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use super::{Agent, Engine, Outcome, ResultTool, SpendingCap, Steering, Work};
use crate::access::Permissions;
use crate::conversation::{AgentEvent, Events, Message, Progress, Usage};
use crate::knowledge::AgentRole;
use crate::providers::Model;
use crate::store::{Spender, short_id};
use crate::tools::{Workspace, gateway};

pub type StartWorker = fn(WorkerParts) -> Box<dyn Worker>;

#[async_trait]
pub trait Worker: Send {
    async fn run(&mut self, work: Work, cancel: CancellationToken) -> Outcome;

    /// The latest messages of its conversation, or all of them once it has run.
    fn messages(&self) -> &[Arc<Message>];

    /// What its whole conversation has used.
    fn usage(&self) -> Usage;

    /// Its line on the board.
    fn progress(&self) -> Progress;

    /// What is put here joins its turn at the next step.
    fn steering(&self) -> Steering;
}

pub struct WorkerSpec {
    /// The id of the conversation to take up, or to start.
    pub conversation: String,
    /// Its conversation is deleted with the one that has this id.
    pub parent: String,
    pub model: Arc<Model>,
    /// They say where it works, and what it may do there.
    pub permissions: Arc<Permissions>,
    pub label: String,
    pub role: AgentRole,
    pub membership: Option<Membership>,
}

/// What a worker has as the member of a team's run.
pub struct Membership {
    pub run: String,
    pub agent: String,
    /// The run's, in US dollars.
    pub budget: Option<f64>,
    pub result_tool: Option<ResultTool>,
}

/// What a worker's session is made from.
pub struct WorkerParts {
    pub agent: Agent,
    /// The agent's events arrive here.
    pub inbox: UnboundedReceiver<AgentEvent>,
    /// Its progress and its questions go here.
    pub parent: Events,
    /// Its line on the board, as it starts.
    pub progress: Progress,
}

impl Engine {
    /// It shares its parent's budget, stored output and front ends.
    pub fn worker(&self, spec: WorkerSpec, parent_workspace: &Workspace) -> Result<Box<dyn Worker>> {
        let WorkerSpec { conversation: id, parent, model, permissions, label, role, membership } = spec;
        let result_tool = membership.as_ref().and_then(|membership| membership.result_tool.clone());
        let engine = Engine { project: permissions.project.clone(), permissions, ..self.clone() };
        let store = &self.host.store;
        let (events, inbox) = Events::channel();
        let mut conversation = if store.has_conversation(&id)? {
            store.open_conversation(&store.find_conversation(&id)?)?
        } else {
            let mut conversation = engine.new_conversation(Some(parent.clone()), &events)?;
            let heading = &mut conversation.heading;
            heading.tools.retain(|tool| tool.name == gateway::NAME || role.tools.has(&tool.name));
            heading.tools.extend(result_tool.iter().map(|tool| tool.definition.clone()));
            if !role.prompt.is_empty() {
                heading.system_prompt +=
                    &format!("\n\n[Your role]\n{}", engine.permissions.masker().mask(&role.prompt));
            }
            conversation
        };
        conversation.id.clone_from(&id);
        conversation.parent = Some(parent);
        let progress = Progress {
            id: id.clone(),
            task: label,
            agent: membership.as_ref().map(|membership| membership.agent.clone()),
            activity: tr!("Starting"),
            usage: conversation.usage,
            ..Progress::default()
        };
        let workspace = parent_workspace.for_worker(id, engine.library(), events);
        let run = membership.as_ref().map(|membership| membership.run.clone());
        let prefix = run.as_ref().map(|run| format!("run {}, ", short_id(run))).unwrap_or_default();
        let spender = Spender { conversation: workspace.conversation.clone(), agent: prefix + &progress.label(), run };
        let is_new = conversation.len() == 0;
        let mut agent = engine.assemble(conversation, model, workspace, spender, &role);
        agent.runner.result_tool = result_tool;
        if let Some(Membership { run, budget: Some(dollars), .. }) = membership {
            agent.client.caps.push(SpendingCap::Run { id: run, dollars });
        }
        if is_new {
            agent.runner.hooks.note_opening("startup");
        }
        Ok((self.host.start_worker)(WorkerParts { agent, inbox, parent: parent_workspace.events.clone(), progress }))
    }
}
