//! Our tools for another agent's use: the same rules, budgets and sandbox, and no model.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::Engine;
use super::budget::charge_call;
use crate::conversation::{Events, ToolCall, ToolDefinition};
use crate::tools::{self, Output, Workspace, permit};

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

    /// The result is masked, as it goes to a model too.
    pub async fn call(&self, call: ToolCall, cancel: CancellationToken) -> Output {
        let mut output = self.run(call, cancel).await.unwrap_or_else(Output::from);
        self.0.permissions.masker().mask_in_place(&mut output.text);
        output
    }

    async fn run(&self, call: ToolCall, cancel: CancellationToken) -> Result<Output> {
        let workspace = &self.0;
        let tool = tools::served().into_iter().find(|tool| tool.name() == call.name);
        let tool = tool.with_context(|| format!("There is no tool '{}'.", call.name))?;
        workspace.survey().await?;
        let mut action = tool.prepare(&call.arguments, workspace.clone())?;
        charge_call(&call, &action.access, workspace)?;
        permit(&call.name, &call.arguments, &mut action, None, workspace).await?;
        (action.run)(cancel).await
    }
}
