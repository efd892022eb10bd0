//! `context mcp serve`: our tools for other agents, over standard input and output.

use std::process::ExitCode;

use anyhow::Result;
use context_language::Context;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::agent::{Engine, Toolbox};
use crate::conversation::{Events, ToolCall, ToolDefinition};
use crate::tools::ToolOutput;

struct Handler(Toolbox);

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value).map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("context-code", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |ToolDefinition { name, description, schema }| json!({ "name": name, "description": description, "inputSchema": serde_json::from_str::<Value>(&schema).ok() });
        Ok(ListToolsResult::with_all_items(typed(self.0.definitions().into_iter().map(tool).collect())?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = ToolCall::new(&request.name, &json!(request.arguments.unwrap_or_default()));
        let ToolOutput { text, images, failure, .. } = self.0.call(call, context.ct).await;
        let images =
            images.iter().map(|image| json!({ "type": "image", "data": image.base64, "mimeType": image.media_type }));
        let content: Value = [json!({ "type": "text", "text": text })].into_iter().chain(images).collect();
        Ok(if failure.is_some() {
            CallToolResult::error(typed(content)?)
        } else {
            CallToolResult::success(typed(content)?)
        }
        .into())
    }
}

pub async fn run(engine: &Engine) -> Result<ExitCode> {
    for warning in engine.new_warnings() {
        crate::headless::warn(&warning);
    }
    let service = Handler(Toolbox::new(engine, Events::unheard())?)
        .serve(rmcp::transport::stdio())
        .await
        .context("this is for an MCP client to start, as a stdio server")?;
    service.waiting().await?;
    Ok(ExitCode::SUCCESS)
}
