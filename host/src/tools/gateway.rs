//! One listed tool that leads to all the rarely used ones, so that the list stays small and frozen.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context_language::counted;
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::{Action, Services, Tool, ToolOutput, Workspace, mcp};
use crate::access::Access;
use crate::conversation::text::shorten;
use crate::conversation::{Detail, ToolCall, ToolDefinition};
use crate::mcp::Status;
use crate::window::OutputOrigin;

pub const NAME: &str = "UseTool";
const MOST_DESCRIBED: usize = 8;
/// For the names of plugins, and again for those of servers.
pub const NAMES_CHARACTERS: usize = 600;
/// For a server that has never told us its tools.
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Gateway;

#[derive(Deserialize)]
struct Arguments {
    #[serde(default, alias = "query", alias = "tool")]
    name: String,
    #[serde(alias = "input", alias = "args")]
    arguments: Option<Value>,
}

/// The call that a call to the gateway stands for. Rules, hooks and people see only that one.
pub fn unwrapped(call: &ToolCall) -> ToolCall {
    match Some(call).filter(|call| call.name == NAME).and_then(|call| serde_json::from_str(&call.arguments).ok()) {
        Some(Arguments { name, arguments: Some(arguments) }) => {
            // Some models write an object as a string.
            let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
            ToolCall { name, arguments, ..call.clone() }
        }
        _ => call.clone(),
    }
}

pub fn definition(services: &Services) -> ToolDefinition {
    let plugins = services.plugins.usable();
    let plugin_names: Vec<_> = plugins.tools.iter().map(|plugin| plugin.manifest.name.clone()).collect();
    let mut server_names = Vec::new();
    // A few tools are listed directly.
    if mcp::few(&services.mcp).is_none() {
        server_names.extend(services.mcp.servers().iter().map(|server| server.prefix() + "*"));
    }
    let mut definition = Gateway.definition();
    for (label, names) in [("Plugins", plugin_names), ("MCP servers", server_names)] {
        if !names.is_empty() {
            definition.description += &format!(" {label}: {}.", shorten(&names.join(", "), NAMES_CHARACTERS));
        }
    }
    definition
}

impl Tool for Gateway {
    fn name(&self) -> &str {
        NAME
    }

    fn definition(&self) -> ToolDefinition {
        ToolDefinition {
            name: NAME.into(),
            description: "Call a tool that is not listed. Without arguments, get the schemas of those that match name. \
                          There are WebSearch {query}, ctx_* for stored output, and for memories mem_save {title, content} and mem_search {query}."
                .into(),
            schema: r#"{"type":"object","properties":{"name":{"type":"string"},"arguments":{"type":"object"}},"required":["name"]}"#.into(),
        }
    }

    fn prepare(&self, arguments: &str, workspace: Arc<Workspace>) -> Result<Action> {
        let Arguments { name, .. } = serde_json::from_str(arguments)?;
        Ok(Action::new(name.clone(), Access::Internal, async move |cancel| {
            let servers = workspace.services.mcp.servers();
            let unknown = servers
                .iter()
                .filter(|server| server.catalogue().is_none() && matches!(server.status(), Status::Connecting));
            cancel
                .run_until_cancelled(tokio::time::timeout(PATIENCE, join_all(unknown.map(|server| server.ready()))))
                .await;
            let own = super::behind_gateway(&workspace.services).into_iter().map(|tool| tool.definition());
            let mut all: Vec<_> = own.chain(mcp::known(&workspace.services.mcp)).collect();
            all.retain(|tool| !workspace.permissions.forbids(&tool.name));
            let mut lines = describe(&name.to_lowercase(), &all);
            let summary = Detail::Summary(counted(lines.len(), "tool").shown());
            lines.extend(servers.iter().filter_map(|server| {
                if let Status::Failed(reason, _) = server.status() { Some(reason.to_string()) } else { None }
            }));
            let origin = OutputOrigin { tool: NAME, label: name, is_verbatim: true, ..OutputOrigin::default() };
            Ok(ToolOutput::new(workspace.reducer.reduce_output(lines.join("\n"), origin).await?, summary))
        }))
    }
}

/// The best matches in full, and the others by name. A word counts most in a name.
fn describe(wanted: &str, all: &[ToolDefinition]) -> Vec<String> {
    let words: Vec<_> = wanted.split([' ', ',', '*']).filter(|word| word.len() > 1).collect();
    let score = |tool: &ToolDefinition| {
        let name = tool.name.to_lowercase();
        let description = tool.description.to_lowercase();
        let count = |has: &dyn Fn(&str) -> bool| words.iter().filter(|word| has(word)).count();
        (count(&|word| name == word), count(&|word| name.contains(word)), count(&|word| description.contains(word)))
    };
    let mut found: Vec<_> = all.iter().map(|tool| (score(tool), tool)).collect();
    found.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    let best = found.first().map_or((0, 0, 0), |(score, _)| *score);
    found.retain(|(score, _)| match best {
        (1.., ..) => score.0 > 0,
        (_, 1.., _) => score.1 > 0,
        _ => score.2 >= best.2.min(1),
    });
    let line = |(index, (_, tool)): (usize, &(_, &ToolDefinition))| match index < MOST_DESCRIBED && best != (0, 0, 0) {
        true => format!("{}: {} Takes {}", tool.name, tool.description, tool.schema),
        false => format!("{}: {}", tool.name, shorten(tool.description.lines().next().unwrap_or_default(), 100)),
    };
    found.iter().enumerate().map(line).collect()
}
