//! One listed tool that leads to all the rarely used ones, so that the list stays small and frozen.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{Action, Output, Tool, Workspace};
use crate::conversation::text::count;
use crate::conversation::{Detail, ToolCall, ToolDefinition};
use crate::sandbox::Access;

const NAME: &str = "UseTool";
const MOST_DESCRIBED: usize = 8;

pub struct Gateway(pub Vec<Arc<dyn Tool>>);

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

impl Tool for Gateway {
    fn name(&self) -> &str {
        NAME
    }

    fn definition(&self) -> ToolDefinition {
        ToolDefinition {
            name: NAME.into(),
            description: "Call a further tool; without arguments, describe those that match name. mem_save and mem_search: memory across \
                          conversations. ctx_fetch_and_index: web pages. Other ctx_*: scripts, search."
                .into(),
            schema: r#"{"type":"object","properties":{"name":{"type":"string"},"arguments":{"type":"object"}},"required":["name"]}"#.into(),
        }
    }

    fn prepare(&self, arguments: &str, _: Arc<Workspace>) -> Result<Action> {
        let Arguments { name, .. } = serde_json::from_str(arguments)?;
        let (wanted, all): (_, Vec<_>) = (name.to_lowercase(), self.0.iter().map(|tool| tool.definition()).collect());
        let matching = |text: fn(&ToolDefinition) -> &str| -> Vec<_> {
            all.iter()
                .filter(|tool| {
                    wanted.split([' ', ',', '*']).any(|word| word.len() > 1 && text(tool).to_lowercase().contains(word))
                })
                .collect()
        };
        let found = [matching(|tool| &tool.name), matching(|tool| &tool.description)]
            .into_iter()
            .find(|found| !found.is_empty());
        let lines: Vec<_> = match found {
            Some(found) => found
                .iter()
                .take(MOST_DESCRIBED)
                .map(|tool| format!("{}: {} Takes {}", tool.name, tool.description, tool.schema))
                .collect(),
            None => all.iter().map(|tool| format!("{}: {}", tool.name, tool.description)).collect(),
        };
        let output = Output::new(lines.join("\n"), Detail::Summary(count(lines.len(), "tool")));
        Ok(Action::new(name, Access::Internal, async |_| Ok(output)))
    }
}
