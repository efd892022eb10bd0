//! What the model can do. One file per tool.

mod apply_patch;
mod ask_user;
mod background;
mod bash;
mod budget;
mod consent;
pub mod ctx;
mod edit;
pub mod gateway;
mod glob;
mod grep;
mod jobs;
mod known_files;
pub mod lenient;
mod mcp;
mod memory;
mod notebook_edit;
mod pdf;
mod plugin;
mod read;
mod read_modes;
mod read_notebook;
mod recording;
mod sandbox_notes;
pub mod skill;
mod stored;
mod todo_write;
mod warnings;
mod web_fetch;
mod web_page;
mod web_search;
mod workspace;
mod write;

use std::sync::Arc;

use anyhow::{Result, anyhow};
pub use bash::directory_notice;
pub use consent::{Consent, ConsentRequest, HookDecision};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
pub use warnings::{new_warnings, rule_warnings};
pub use workspace::{Services, Workspace};

use crate::access::Access;
use crate::conversation::{Detail, Failure, Image, ToolCall, ToolDefinition, Usage};

pub trait Tool: Send + Sync {
    fn name(&self) -> &str;

    fn definition(&self) -> ToolDefinition;

    /// The schema of all that it takes, which may be more than it lists.
    fn full_schema(&self) -> Value {
        serde_json::from_str(&self.definition().schema).unwrap_or_default()
    }

    /// Checks a call's arguments. It must not yet read or change anything.
    fn prepare(&self, arguments: &str, workspace: Arc<Workspace>) -> Result<Action>;
}

/// It works out the diff to show with a question.
pub type Preview = Box<dyn FnOnce() -> Result<String> + Send>;

/// A call that is ready to run once it is permitted.
pub struct Action {
    pub subject: String,
    pub access: Access,
    pub preview: Option<Preview>,
    pub parts: Vec<ActionPart>,
    /// Ends soon after the token is cancelled, but never halfway through a change.
    pub run: Box<dyn FnOnce(CancellationToken) -> BoxFuture<'static, Result<ToolOutput>> + Send>,
}

/// A piece of an action that rules and hooks take for a call of its own. The action runs only if they let all through.
pub struct ActionPart {
    pub call: ToolCall,
    pub subject: String,
    pub access: Access,
    pub preview: Option<Preview>,
}

#[derive(Default)]
pub struct ToolOutput {
    pub text: String,
    pub images: Vec<Image>,
    pub failure: Option<Failure>,
    pub detail: Option<Detail>,
    /// What a subagent spent on it.
    pub usage: Option<Usage>,
}

impl Action {
    pub fn new<F>(subject: String, access: Access, run: impl FnOnce(CancellationToken) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<ToolOutput>> + Send + 'static,
    {
        Action { subject, access, preview: None, parts: Vec::new(), run: Box::new(|cancel| run(cancel).boxed()) }
    }

    /// Adds a line to its result.
    fn noting(self, note: String) -> Self {
        let run = self.run;
        let with_note = move |output: ToolOutput| ToolOutput { text: format!("{}\n{note}", output.text), ..output };
        Action { run: Box::new(|cancel| run(cancel).map(|output| output.map(with_note)).boxed()), ..self }
    }

    /// An action that runs on a thread of its own.
    fn blocking(
        subject: String,
        access: Access,
        run: impl FnOnce(&CancellationToken) -> Result<ToolOutput> + Send + 'static,
    ) -> Self {
        Action::new(subject, access, |cancel| async { tokio::task::spawn_blocking(move || run(&cancel)).await? })
    }
}

impl From<anyhow::Error> for ToolOutput {
    fn from(error: anyhow::Error) -> Self {
        let failure = if error.is::<consent::RefusedByUser>() { Failure::RefusedByUser } else { Failure::Error };
        ToolOutput { failure: Some(failure), ..ToolOutput::plain(format!("{error:#}")) }
    }
}

impl ToolOutput {
    /// What the model is told of a call, however that ended. Services reject an empty result.
    pub fn for_model(ended: Result<ToolOutput>) -> ToolOutput {
        let mut output = ended.unwrap_or_else(ToolOutput::from);
        if output.text.trim().is_empty() {
            output.text = "[no output]".into();
        }
        output
    }

    fn plain(text: String) -> Self {
        ToolOutput { text, ..ToolOutput::default() }
    }

    fn new(text: String, detail: Detail) -> Self {
        ToolOutput { text, detail: Some(detail), ..ToolOutput::default() }
    }
}

/// A tool that is part of the binary.
pub struct Builtin<Arguments> {
    name: &'static str,
    description: &'static str,
    schema: &'static str,
    /// The schemas of further arguments, by name. Models know them from elsewhere, so no request need pay for them.
    unlisted: &'static str,
    prepare: fn(Arguments, Arc<Workspace>) -> Result<Action>,
}

impl<Arguments: DeserializeOwned> Tool for Builtin<Arguments> {
    fn name(&self) -> &str {
        self.name
    }

    fn definition(&self) -> ToolDefinition {
        let schema = self.schema.lines().map(str::trim_start).collect();
        ToolDefinition { name: self.name.into(), description: self.description.into(), schema }
    }

    fn full_schema(&self) -> Value {
        let mut schema: Value = serde_json::from_str(self.schema).unwrap_or_default();
        if let (Some(properties), Ok(Value::Object(unlisted))) =
            (schema["properties"].as_object_mut(), serde_json::from_str(self.unlisted))
        {
            properties.extend(unlisted);
        }
        schema
    }

    fn prepare(&self, arguments: &str, workspace: Arc<Workspace>) -> Result<Action> {
        let refusal =
            |fault: String| anyhow!("Bad arguments: {fault}. {} takes {}", self.name, self.definition().schema);
        let (arguments, unknown) = lenient::parse(arguments).map_err(|error| refusal(error.to_string()))?;
        let action = (self.prepare)(arguments, workspace)?;
        match (unknown.join(", "), &action.access) {
            (names, _) if names.is_empty() => Ok(action),
            // Reading does no harm even if it is not quite what was meant.
            (names, Access::Read(_) | Access::Fetch(_)) => {
                Ok(action.noting(format!("[Ignored, as {} has no such argument: {names}]", self.name)))
            }
            (names, _) => Err(refusal(format!("there is no {names}, so nothing was done"))),
        }
    }
}

/// The tools that every request lists.
fn common() -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(bash::TOOL),
        Arc::new(read::TOOL),
        Arc::new(edit::TOOL),
        Arc::new(write::TOOL),
        Arc::new(grep::TOOL),
        Arc::new(glob::TOOL),
        Arc::new(todo_write::TOOL),
        Arc::new(web_fetch::TOOL),
        Arc::new(ask_user::TOOL),
    ]
}

/// The tools that a new conversation lists.
pub fn listed(services: &Services, has_skills: bool, can_ask: bool) -> Vec<ToolDefinition> {
    let common = common().into_iter().filter(|tool| can_ask || tool.name() != ask_user::TOOL.name);
    let own = common.chain(has_skills.then(skill::tool)).map(|tool| tool.definition());
    own.chain([gateway::definition(services)]).chain(mcp::few(&services.mcp).unwrap_or_default()).collect()
}

/// Every tool but those of MCP servers.
pub fn all(services: &Services) -> Vec<Arc<dyn Tool>> {
    [common(), vec![skill::tool(), Arc::new(gateway::Gateway), Arc::new(apply_patch::TOOL)], behind_gateway(services)]
        .concat()
}

/// Any tool, listed or not.
pub fn find(name: &str, services: &Services) -> Option<Arc<dyn Tool>> {
    all(services).into_iter().find(|tool| tool.name() == name).or_else(|| mcp::named(name, &services.mcp))
}

/// Every tool that is known by now.
pub fn definitions(services: &Services) -> Vec<ToolDefinition> {
    all(services).iter().map(|tool| tool.definition()).chain(mcp::known(&services.mcp)).collect()
}

/// Whether a call does little but let time pass, as a model's does when it waits for something.
pub fn is_wait(tool: &str, access: &Access) -> bool {
    match access {
        Access::Run(command) => command.script.waits(),
        _ => tool == jobs::OUTPUT.name,
    }
}

/// What `context mcp serve` offers.
pub fn served() -> Vec<Arc<dyn Tool>> {
    let own = rare().into_iter().filter(|tool| tool.name().starts_with("ctx_") || tool.name().starts_with("mem_"));
    own.chain([Arc::new(read::TOOL) as _, Arc::new(grep::TOOL) as _]).collect()
}

/// The tools that the model finds on demand, but for those of MCP servers.
fn behind_gateway(services: &Services) -> Vec<Arc<dyn Tool>> {
    let mut tools = rare();
    if !services.mcp.servers().is_empty() {
        tools.push(Arc::new(mcp::LIST_RESOURCES));
        tools.push(Arc::new(mcp::READ_RESOURCE));
    }
    tools.extend(plugin::all(&services.plugins));
    tools
}

fn rare() -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(jobs::OUTPUT),
        Arc::new(jobs::KILL),
        Arc::new(notebook_edit::TOOL),
        Arc::new(web_search::TOOL),
        Arc::new(memory::SAVE),
        Arc::new(memory::SEARCH),
        Arc::new(memory::SUMMARY),
        Arc::new(ctx::execute::SCRIPT),
        Arc::new(ctx::execute::OVER_FILE),
        Arc::new(ctx::execute::BATCH),
        Arc::new(ctx::index::TOOL),
        Arc::new(ctx::search::TOOL),
        Arc::new(ctx::fetch::TOOL),
        Arc::new(ctx::admin::STATS),
        Arc::new(ctx::admin::DOCTOR),
        Arc::new(ctx::admin::PURGE),
        Arc::new(ctx::admin::SESSION),
        Arc::new(ctx::admin::INSIGHT),
        Arc::new(ctx::admin::UPGRADE),
    ]
}
