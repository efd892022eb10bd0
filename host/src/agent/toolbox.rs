//! Our tools for another agent's use: the same rules, budgets and sandbox, and no model.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio_util::sync::CancellationToken;

use super::tool_runner::Caller;
use super::{Engine, ToolRunner};
use crate::conversation::{Events, ToolCall, ToolDefinition};
use crate::tools::{self, ToolOutput, Workspace};

pub struct Toolbox(Arc<Workspace>);

impl Toolbox {
    pub fn new(engine: &Engine, events: Events) -> Result<Self> {
        engine.standalone_workspace(&uuid::Uuid::new_v4().to_string(), events).map(Toolbox)
    }

    pub fn definitions(&self) -> Vec<ToolDefinition> {
        tools::served()
            .iter()
            .filter(|tool| !self.0.permissions.forbids(tool.name()))
            .map(|tool| tool.definition())
            .collect()
    }

    /// Only the tools that are served can be called.
    pub async fn call(&self, call: ToolCall, cancel: CancellationToken) -> ToolOutput {
        if !tools::served().iter().any(|tool| tool.name() == call.name) {
            return anyhow!("There is no tool '{}'.", call.name).into();
        }
        self.run(call, cancel).await
    }

    /// The result is masked, as it may go to a model too.
    pub async fn run(&self, call: ToolCall, cancel: CancellationToken) -> ToolOutput {
        let finished = ToolRunner::new(self.0.clone(), true).run(call, Caller::McpClient, &cancel).await;
        let mut output = finished.output.unwrap_or_else(ToolOutput::from);
        self.0.permissions.masker().mask_in_place(&mut output.text);
        output
    }
}
