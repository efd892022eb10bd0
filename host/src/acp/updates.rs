//! Tells the editor what happens in one conversation.

use std::collections::HashSet;
use std::sync::Arc;

use agent_client_protocol_schema::v1::{
    self as acp, ContentChunk, SessionId, SessionNotification, SessionUpdate, ToolCallStatus, ToolCallUpdate,
    ToolCallUpdateFields, ToolKind,
};
use indexmap::IndexMap;

use super::peer::Peer;
use super::tool_calls::{self, fenced};
use crate::conversation::{Block, Detail, Message, Output, Progress, Role, Source};
use crate::tools::Workspace;

pub struct Updates {
    pub peer: Arc<Peer>,
    pub session: SessionId,
    /// The tool of each call that has no result yet, by the call's id.
    open_calls: IndexMap<String, String>,
    /// The ids of the workers that are shown as calls.
    workers: HashSet<String>,
    /// Whether the reply that is being written has been sent in pieces.
    has_streamed: bool,
    /// Whether the next words must start a paragraph of their own.
    needs_gap: bool,
}

fn chunk(text: impl Into<String>) -> ContentChunk {
    ContentChunk::new(text.into().into())
}

impl Updates {
    pub fn new(peer: Arc<Peer>, session: SessionId) -> Updates {
        Updates {
            peer,
            session,
            open_calls: IndexMap::new(),
            workers: HashSet::new(),
            has_streamed: false,
            needs_gap: false,
        }
    }

    pub fn send(&self, update: SessionUpdate) {
        self.peer.notify("session/update", SessionNotification::new(self.session.clone(), update));
    }

    pub fn update_call(&self, id: &str, fields: ToolCallUpdateFields) {
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_owned(), fields)));
    }

    pub fn start_prompt(&mut self) {
        self.needs_gap = false;
    }

    pub fn text_delta(&mut self, text: String) {
        let starts_paragraph = !std::mem::replace(&mut self.has_streamed, true) && self.needs_gap;
        self.needs_gap = true;
        self.send(SessionUpdate::AgentMessageChunk(chunk(if starts_paragraph { format!("\n\n{text}") } else { text })));
    }

    pub fn thinking_delta(&self, text: String) {
        self.send(SessionUpdate::AgentThoughtChunk(chunk(text)));
    }

    pub fn paragraph(&mut self, text: &str) {
        let was_streaming = std::mem::take(&mut self.has_streamed);
        self.text_delta(if was_streaming { format!("{text}\n\n") } else { text.into() });
        self.has_streamed = was_streaming;
    }

    pub fn output(&mut self, output: &Output) {
        let text = output.plain_text();
        self.paragraph(&match output {
            Output::Text(_) | Output::Warning(_) | Output::Link(_) if !text.contains('\n') => text,
            Output::Diff { .. } => fenced("diff", &text),
            _ => fenced("", &text),
        });
    }

    /// The first open call of this tool, if there is one.
    pub fn open_call_of(&self, tool: &str) -> Option<String> {
        self.open_calls.iter().find(|(_, own)| *own == tool).map(|(id, _)| id.clone())
    }

    pub fn call_started(&mut self, id: &str, tool: String, subject: &str) {
        if let Some(known) = self.open_calls.get_mut(id) {
            let fields =
                ToolCallUpdateFields::new().title(tool_calls::title(&tool, subject)).kind(tool_calls::kind(&tool));
            *known = tool;
            self.update_call(id, fields.status(ToolCallStatus::InProgress));
        }
    }

    pub fn worker(&mut self, worker: &Progress) {
        let title = if worker.is_done { worker.label() } else { format!("{}: {}", worker.label(), worker.activity) };
        let status = if worker.is_done { ToolCallStatus::Completed } else { ToolCallStatus::InProgress };
        if self.workers.insert(worker.id.clone()) {
            self.send(SessionUpdate::ToolCall(
                acp::ToolCall::new(worker.id.clone(), title).kind(ToolKind::Think).status(status),
            ));
        } else {
            self.update_call(&worker.id, ToolCallUpdateFields::new().title(title).status(status));
        }
    }

    /// A message of the history, which the editor has seen nothing of.
    pub fn replay(&mut self, message: &Message, workspace: &Workspace) {
        if let Some(words) = message.typed_words() {
            self.start_prompt();
            self.send(SessionUpdate::UserMessageChunk(chunk(words)));
        }
        for block in &message.blocks {
            if let Block::Thinking { text, .. } = block
                && !text.is_empty()
            {
                self.thinking_delta(text.clone());
            }
        }
        self.stored(message, workspace);
    }

    pub fn stored(&mut self, message: &Message, workspace: &Workspace) {
        if message.source == Source::OwnCommand {
            for output in message.attachments().filter_map(|attachment| attachment.body.as_deref()) {
                self.paragraph(&fenced("", output));
            }
        }
        if message.role == Role::Assistant && !std::mem::take(&mut self.has_streamed) && !message.text().is_empty() {
            self.paragraph(&message.text());
        }
        for call in message.calls() {
            self.needs_gap = false;
            self.open_calls.insert(call.id.clone(), call.name.clone());
            self.send(SessionUpdate::ToolCall(tool_calls::announced(call, workspace)));
        }
        for result in message.results() {
            if self.open_calls.shift_remove(&result.call_id).is_some() {
                self.update_call(&result.call_id, tool_calls::finished(result, workspace));
            }
            if let Some(Detail::Todos(todos)) = &result.detail {
                self.send(SessionUpdate::Plan(tool_calls::plan(todos)));
            }
        }
    }
}
