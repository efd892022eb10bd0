//! Our tools for another agent's use: the same rules, budgets and sandbox, and no model.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::budget::charge_call;
use super::{Engine, find_secrets};
use crate::conversation::{Events, ToolCall, ToolDefinition};
use crate::sandbox::Access;
use crate::tools::{self, Output, Workspace, permit};

pub struct Toolbox(Arc<Workspace>);

impl Toolbox {
    pub fn new(engine: &Engine, events: Events) -> Result<Self> {
        engine.office(&uuid::Uuid::new_v4().to_string(), events).map(Toolbox)
    }

    pub fn definitions(&self) -> Vec<ToolDefinition> {
        tools::served()
            .iter()
            .filter(|tool| !self.0.permissions.forbids(tool.name()))
            .map(|tool| tool.definition())
            .collect()
    }

    pub async fn call(&self, call: ToolCall, cancel: CancellationToken) -> Result<Output> {
        let (workspace, tool) = (self.0.clone(), tools::served().into_iter().find(|tool| tool.name() == call.name));
        let mut action = tool
            .with_context(|| format!("There is no tool '{}'.", call.name))?
            .prepare(&call.arguments, workspace.clone())?;
        charge_call(&call, &action.access, &workspace)?;
        if matches!(action.access, Access::Run { .. }) {
            find_secrets(&workspace).await?;
        }
        permit(&call.name, &mut action, None, &self.0).await?;
        (action.run)(cancel).await
    }
}
