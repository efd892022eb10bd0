//! The tools and resources of MCP servers.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Action, Builtin, Tool, ToolOutput, Workspace};
use crate::access::Access;
use crate::conversation::Failure;
use crate::conversation::ToolDefinition;
use crate::mcp::{Mcp, RemoteTool, Server, ServerContent};
use crate::window::OutputOrigin;

/// Up to this much of names and schemas is listed in every request. More is found through the gateway.
const FEW_BYTES: usize = 4000;

/// It can be called before its server has said what it is.
struct Remote {
    name: String,
    server: Arc<Server>,
}

pub fn named(name: &str, mcp: &Mcp) -> Option<Arc<dyn Tool>> {
    Some(Arc::new(Remote { name: name.into(), server: mcp.owner_of(name)? }))
}

pub fn known(mcp: &Mcp) -> Vec<ToolDefinition> {
    mcp.servers()
        .iter()
        .filter_map(|server| server.catalogue())
        .flat_map(|known| known.tools.clone())
        .map(|tool| tool.definition)
        .collect()
}

/// All of them, if every server's are known and they are few.
pub fn few(mcp: &Mcp) -> Option<Vec<ToolDefinition>> {
    let catalogues = mcp.servers().iter().map(|server| server.catalogue()).collect::<Option<Vec<_>>>()?;
    let size =
        |RemoteTool { definition: tool, .. }: &RemoteTool| tool.name.len() + tool.description.len() + tool.schema.len();
    (catalogues.iter().flat_map(|known| &known.tools).map(size).sum::<usize>() <= FEW_BYTES).then(|| known(mcp))
}

async fn admitted(
    ServerContent { text, images, is_error }: ServerContent,
    label: String,
    workspace: &Workspace,
) -> Result<ToolOutput> {
    let text =
        workspace.reducer.reduce_output(text, OutputOrigin { tool: "MCP", label, ..OutputOrigin::default() }).await?;
    Ok(ToolOutput { images, failure: is_error.then_some(Failure::Error), ..ToolOutput::plain(text) })
}

impl Remote {
    fn described(&self) -> Option<RemoteTool> {
        self.server.catalogue()?.tools.iter().find(|tool| tool.definition.name == self.name).cloned()
    }
}

impl Tool for Remote {
    fn name(&self) -> &str {
        &self.name
    }

    fn definition(&self) -> ToolDefinition {
        let unknown = || ToolDefinition {
            name: self.name.clone(),
            description: String::new(),
            schema: r#"{"type":"object"}"#.into(),
        };
        self.described().map_or_else(unknown, |tool| tool.definition)
    }

    fn prepare(&self, arguments: &str, workspace: Arc<Workspace>) -> Result<Action> {
        let name = self.name.clone();
        let server = self.server.clone();
        let values = serde_json::from_str(arguments)?;
        let access = Access::Remote { only_reads: self.described().is_some_and(|tool| tool.only_reads) };
        Ok(Action::new(arguments.into(), access, async move |cancel| {
            admitted(server.call(&name, values, &workspace.events, &cancel).await?, name, &workspace).await
        }))
    }
}

#[derive(Deserialize)]
pub struct Resource {
    server: String,
    #[serde(default)]
    uri: String,
}

pub const LIST_RESOURCES: Builtin<Resource> = Builtin {
    name: "ListMcpResources",
    description: "List the resources of an MCP server.",
    schema: r#"{"type":"object","properties":{"server":{"type":"string"}},"required":["server"]}"#,
    unlisted: "{}",
    prepare: |Resource { server: name, .. }, workspace| {
        let server = workspace.services.mcp.named(&name)?;
        Ok(Action::new(name.clone(), Access::Internal, async move |cancel| {
            let text =
                cancel.run_until_cancelled(server.resources()).await.context("The call was interrupted.")??.join("\n");
            admitted(ServerContent { text, ..ServerContent::default() }, name, &workspace).await
        }))
    },
};

pub const READ_RESOURCE: Builtin<Resource> = Builtin {
    name: "ReadMcpResource",
    description: "Read a resource of an MCP server.",
    schema: r#"{"type":"object","properties":{"server":{"type":"string"},"uri":{"type":"string"}},"required":["server","uri"]}"#,
    unlisted: "{}",
    prepare: |Resource { server, uri }, workspace| {
        let label = format!("{server}:{uri}");
        let server = workspace.services.mcp.named(&server)?;
        Ok(Action::new(label.clone(), Access::Remote { only_reads: true }, async move |cancel| {
            let content =
                cancel.run_until_cancelled(server.read(&uri)).await.context("The call was interrupted.")??;
            admitted(content, label, &workspace).await
        }))
    },
};
