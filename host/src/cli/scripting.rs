//! The flags with which a script shapes a conversation.

use anyhow::Result;
use context_language::{Context, shown};
use serde_json::Value;

use crate::agent::{Options, StructuredOutput};
use crate::commands::dollars;
use crate::config::text_file::read_settings;
use crate::mcp::config::{self, ServerEntry};

#[derive(clap::Args)]
pub struct ScriptFlags {
    /// Use this in place of our own instructions to the model
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system_prompt: Option<String>,

    /// Add this to the end of the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,

    /// Have -p answer with JSON that fits this schema, given as text or as a file
    #[arg(long, value_name = "SCHEMA", requires = "print", conflicts_with = "background", value_parser = schema)]
    json_schema: Option<StructuredOutput>,

    /// Stop -p or --background once it has cost this much
    #[arg(long, value_name = "DOLLARS", requires = "unattended", value_parser = dollars)]
    max_budget_usd: Option<f64>,

    /// Also use these MCP servers, given as JSON or as a file
    #[arg(long, value_name = "SERVERS", value_parser = servers)]
    mcp_config: Vec<Servers>,
}

#[derive(Clone)]
struct Servers(Vec<ServerEntry>);

/// JSON is taken as it is, and anything else names a file.
fn text_of(argument: &str) -> Result<String> {
    if argument.trim_start().starts_with('{') {
        return Ok(argument.into());
    }
    std::fs::metadata(argument).context("it is neither a JSON object nor a file")?;
    read_settings(argument.as_ref())
}

fn schema(argument: &str) -> Result<StructuredOutput, String> {
    let read = || StructuredOutput::new(&serde_json::from_str::<Value>(&text_of(argument)?)?);
    read().map_err(|error| shown(&error))
}

fn servers(argument: &str) -> Result<Servers, String> {
    text_of(argument).and_then(|text| config::given(&text)).map(Servers).map_err(|error| shown(&error))
}

impl From<ScriptFlags> for Options {
    fn from(flags: ScriptFlags) -> Options {
        Options {
            system_prompt: flags.system_prompt,
            appended_prompt: flags.append_system_prompt,
            structured_output: flags.json_schema,
            budget: flags.max_budget_usd,
            mcp_servers: flags.mcp_config.into_iter().flat_map(|servers| servers.0).collect(),
            ..Options::default()
        }
    }
}
