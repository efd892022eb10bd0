//! An agent that works for another, and that the user sees as one line: a subagent, or a member of a team.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use super::{Agent, Control, Engine, Outcome, Work};
use crate::conversation::text::shorten;
use crate::conversation::{Event, Events, Progress, Role, ToolCall, ToolResult};
use crate::knowledge::Library;
use crate::providers::Model;
use crate::tools::Workspace;

/// Nobody steers a worker, so it cannot go on for ever.
const MAX_STEPS: u32 = 200;

pub struct WorkerSpec {
    /// The id of the conversation to take up, or to start.
    pub conversation: Option<String>,
    /// What its conversation is deleted with.
    pub parent: String,
    pub model: Arc<Model>,
    /// Its folder, and its rights there.
    pub library: Library,
    pub label: String,
}

pub struct Worker {
    pub agent: Agent,
    inbox: UnboundedReceiver<Event>,
    progress_line: ProgressLine,
}

/// Its line, which goes when it does.
struct ProgressLine {
    events: Events,
    progress: Progress,
}

impl Engine {
    /// It shares its parent's budget, stored output and front ends.
    pub fn worker(
        &self,
        WorkerSpec { conversation: id, parent, model, library, label }: WorkerSpec,
        parent_workspace: &Workspace,
    ) -> Result<Worker> {
        let mut engine =
            Engine { project: library.project.clone(), permissions: library.permissions.clone(), ..self.clone() };
        engine.options.max_steps = self.options.max_steps.or(Some(MAX_STEPS));
        let (events, inbox) = parent_workspace.events.branch();
        let mut conversation = match &id {
            Some(id) if self.store.has_conversation(id)? => {
                self.store.open_conversation(&self.store.find_conversation(id)?)?
            }
            _ => engine.new_conversation(Some(parent.clone()), &events)?,
        };
        conversation.id = id.unwrap_or(conversation.id);
        conversation.parent = Some(parent);
        let progress = Progress {
            id: conversation.id.clone(),
            task: label.clone(),
            activity: "Starting".into(),
            usage: conversation.usage,
            ..Progress::default()
        };
        let mut agent =
            engine.assemble(conversation, model, parent_workspace.for_subagent(progress.id.clone(), library, events));
        agent.spender.agent = label;
        parent_workspace.events.send(Event::Subagent(progress.clone()));
        Ok(Worker { agent, inbox, progress_line: ProgressLine { events: parent_workspace.events.clone(), progress } })
    }
}

impl Worker {
    pub async fn run(&mut self, work: Work, cancel: CancellationToken) -> Outcome {
        self.progress_line.follow(&mut self.inbox, Box::pin(self.agent.run(work, &Control::ending_with(cancel)))).await
    }

    /// Runs a command just as if its model had asked for it.
    pub async fn run_command(&mut self, command: &str, cancel: &CancellationToken) -> ToolResult {
        let call = ToolCall {
            id: String::new(),
            name: "Bash".into(),
            arguments: json!({ "command": command, "timeout": u32::MAX }).to_string(),
            replay: None,
        };
        self.progress_line.follow(&mut self.inbox, Box::pin(self.agent.run_for_prompt(call, cancel))).await
    }
}

impl ProgressLine {
    async fn follow<T>(
        &mut self,
        inbox: &mut UnboundedReceiver<Event>,
        mut work: impl Future<Output = T> + Unpin,
    ) -> T {
        let result = loop {
            tokio::select! {
                biased;
                Some(event) = inbox.recv() => self.pass_on(event),
                result = &mut work => break result,
            }
        };
        for event in std::iter::from_fn(|| inbox.try_recv().ok()) {
            self.pass_on(event);
        }
        result
    }

    fn pass_on(&mut self, event: Event) {
        let ProgressLine { events, progress } = self;
        match event {
            Event::Approval(_) => {
                events.send(Event::Notice(format!("{} asks:", progress.task)));
                return events.send(event);
            }
            Event::Notice(notice) => return events.send(Event::Notice(format!("{}: {notice}", progress.task))),
            Event::Failover(failover) => return events.send(Event::Notice(format!("{}: {failover}", progress.task))),
            Event::Retrying(_) => progress.activity = "Retrying".into(),
            Event::ToolStarted { tool, subject, .. } => {
                progress.activity = format!("{tool} {}", shorten(&subject, 200))
            }
            Event::Stored(message) => {
                progress.activity = "Working".into();
                progress.steps += u32::from(message.role == Role::Assistant);
                progress.usage += message.usage.unwrap_or_default();
            }
            _ => return,
        }
        events.send(Event::Subagent(progress.clone()));
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.events.send(Event::Subagent(Progress { is_done: true, ..self.progress.clone() }));
    }
}
