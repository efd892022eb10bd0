//! The one pipeline that every call to a tool goes through. `admit` surveys the project, has the tool check its
//! arguments, waits for the checkpoint, runs the hooks and charges the budget. `execute` gets consent, runs the call
//! and records what it changed.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use context_permissions::{ToolFilter, Verdict};
use tokio_util::sync::CancellationToken;

use super::ResultTool;
use super::checkpoint::TurnCheckpoint;
use super::hooks::{HookOutput, Hooks};
use super::subagent::{self, Subagent};
use crate::access::Access;
use crate::conversation::{AgentEvent, Attachment, ToolCall, ToolDefinition};
use crate::tools::{
    self, Action, ActionPart, Consent, ConsentRequest, HookDecision, ToolOutput, Workspace, gateway, lenient,
};

const NOT_STARTED: &str = "The turn was interrupted, so this call did not run.";
const CUT: &str = "Your reply was cut off inside this call's arguments, so it did not run. Write less at a time: \
                   create a short file first, then add to it with several Edit calls.";

/// Who wants a call to run, which decides the stages that apply to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Model,
    /// The model, in the last call of a reply that was cut off.
    ModelCutOff,
    /// Another agent, through `context mcp serve`. It runs its own hooks.
    McpClient,
    /// The user, who mentions a file or types a command. That needs no consent, and is no part of the agent's work.
    User,
}

pub struct ToolRunner {
    pub hooks: Hooks,
    pub checkpoint: TurnCheckpoint,
    pub filter: ToolFilter,
    pub result_tool: Option<ResultTool>,
    workspace: Arc<Workspace>,
    /// A worker cannot start subagents.
    subagent: Option<Subagent>,
    /// The tools that the model has been told of.
    listed_names: Vec<String>,
}

/// A call that has been through `admit`. If it was refused there, executing it gives the reason.
pub struct AdmittedCall {
    pub call: ToolCall,
    caller: Caller,
    action: Result<Action>,
    hook_decision: Option<HookDecision>,
    hook_notes: Vec<Attachment>,
}

pub struct FinishedCall {
    pub call: ToolCall,
    pub subject: String,
    pub access: Access,
    /// What hooks and instructions take the call for: itself, or its parts.
    pub parts: Vec<(ToolCall, Access)>,
    pub hook_notes: Vec<Attachment>,
    /// Whether it got past its checks, rules and questions.
    pub has_run: bool,
    pub output: Result<ToolOutput>,
}

impl ToolRunner {
    pub fn new(workspace: Arc<Workspace>, is_worker: bool) -> ToolRunner {
        ToolRunner {
            hooks: Hooks::new(workspace.clone(), is_worker),
            checkpoint: TurnCheckpoint::new(workspace.clone(), is_worker),
            filter: ToolFilter::default(),
            result_tool: None,
            workspace,
            subagent: None,
            listed_names: Vec::new(),
        }
    }

    pub fn offering(self, listed: &[ToolDefinition], subagent: Option<Subagent>) -> ToolRunner {
        ToolRunner { listed_names: listed.iter().map(|tool| tool.name.clone()).collect(), subagent, ..self }
    }

    /// Takes one call through the whole pipeline.
    pub async fn run(&mut self, call: ToolCall, caller: Caller, cancel: &CancellationToken) -> FinishedCall {
        self.admit(self.interpret(&call), caller, cancel).await.execute(&self.workspace, cancel).await
    }

    /// The call that was meant: the one behind the gateway, with the tool's own name, and arguments that fit its schema.
    pub fn interpret(&self, call: &ToolCall) -> ToolCall {
        self.mended(gateway::unwrapped(&self.mended(call.clone())))
    }

    fn mended(&self, mut call: ToolCall) -> ToolCall {
        let services = &self.workspace.services;
        let schema_of = |name: &str| match subagent::NAMES.contains(&name) {
            true => serde_json::from_str(&subagent::definition(true).schema).ok(),
            false => tools::find(name, services).map(|tool| tool.full_schema()),
        };
        let mut schema = match self.result_tool_for(&call) {
            Some(tool) => serde_json::from_str(&tool.definition.schema).ok(),
            None => schema_of(&call.name),
        };
        if schema.is_none() {
            let known = tools::definitions(services);
            let names = known.iter().map(|tool| tool.name.as_str()).chain(subagent::NAMES);
            if let Some(name) = lenient::same_name(&call.name, names) {
                schema = schema_of(name);
                call.name = name.into();
            }
        }
        if let Some(arguments) = schema.and_then(|schema| lenient::mended_arguments(&call.arguments, &schema)) {
            call.arguments = arguments;
        }
        call
    }

    /// `call` has been through `interpret`.
    pub async fn admit(&mut self, mut call: ToolCall, caller: Caller, cancel: &CancellationToken) -> AdmittedCall {
        if caller != Caller::User {
            self.checkpoint.hurry();
        }
        let mut action = self.survey(cancel).await.and_then(|()| self.prepare(&call, caller));
        let mut hook_output = HookOutput::default();
        if matches!(caller, Caller::Model | Caller::ModelCutOff)
            && let Some(access) = access_of(&action)
        {
            // A hook may change files too.
            cancel.run_until_cancelled(self.checkpoint.wait_before(&access)).await;
            let parts = action.as_ref().map(|action| parts_of(&call, &action.parts)).unwrap_or_default();
            hook_output = match parts.is_empty() {
                true => self.hooks.before_call(&call, &access, cancel).await,
                false => self.run_hooks_before_parts(parts, cancel).await,
            };
        }
        if let Some(refusal) = hook_output.block {
            action = Err(anyhow!("A hook refused this call: {refusal}"));
        } else if let Some(arguments) = hook_output.input {
            call.arguments = arguments.to_string();
            action = self.prepare(&call, Caller::Model);
            if let Some(access) = access_of(&action) {
                cancel.run_until_cancelled(self.checkpoint.wait_before(&access)).await;
            }
        }
        if caller != Caller::User
            && let Some(access) = access_of(&action)
            && let Err(refusal) = self.workspace.budget.charge(&call, &access)
        {
            action = Err(refusal);
        }
        AdmittedCall { call, caller, action, hook_decision: hook_output.decision, hook_notes: hook_output.context }
    }

    /// Hooks see an action that has parts as those parts, and the strictest of their answers counts.
    async fn run_hooks_before_parts(
        &mut self,
        parts: Vec<(ToolCall, Access)>,
        cancel: &CancellationToken,
    ) -> HookOutput {
        let mut all = HookOutput::default();
        let mut decisions = Vec::new();
        for (part, access) in parts {
            let output = self.hooks.before_call(&part, &access, cancel).await;
            let rewriting = output
                .input
                .map(|_| "it would change a part of the call, which cannot be done. Use Edit".to_owned().into());
            all.block = all.block.or(output.block).or(rewriting);
            all.context.extend(output.context);
            decisions.push(output.decision);
        }
        // A hook that allows one file has not allowed the others.
        let strictest = decisions.iter().copied().max().flatten();
        all.decision = strictest.filter(|decision| *decision != HookDecision::Allow || !decisions.contains(&None));
        all
    }

    /// Finds the tool, and has it check the arguments. Nothing is read or changed.
    pub fn prepare(&self, call: &ToolCall, caller: Caller) -> Result<Action> {
        let Some(arguments) = call.valid_arguments() else {
            match serde_json::from_str::<serde_json::Value>(&call.arguments) {
                Err(error) if caller == Caller::ModelCutOff || error.is_eof() => bail!(CUT),
                Err(error) => bail!("The arguments are not valid JSON ({error}). Send the call again."),
                Ok(_) => bail!("The arguments must be a JSON object. Send the call again."),
            }
        };
        if let Some(tool) = self.result_tool_for(call) {
            return tool.prepare(arguments);
        }
        if let Some(subagent) = &self.subagent
            && subagent::NAMES.contains(&call.name.as_str())
        {
            return subagent.prepare(arguments, self.workspace.clone());
        }
        let tool =
            tools::find(&call.name, &self.workspace.services).with_context(|| self.explain_unknown(&call.name))?;
        let is_offered = call.name == gateway::NAME || self.filter.has(&call.name);
        ensure!(
            is_offered,
            "You do not have {} for this task. Your tools are: {}.",
            call.name,
            self.listed_names.join(", ")
        );
        tool.prepare(arguments, self.workspace.clone())
    }

    fn result_tool_for(&self, call: &ToolCall) -> Option<&ResultTool> {
        self.result_tool.as_ref().filter(|tool| tool.definition.name == call.name)
    }

    fn explain_unknown(&self, name: &str) -> String {
        let mut known = tools::definitions(&self.workspace.services);
        known.extend(self.subagent.as_ref().map(|_| subagent::definition(true)));
        known.retain(|tool| !self.workspace.permissions.forbids(&tool.name));
        let tools = self.listed_names.join(", ");
        match lenient::likely_tool(name, &known) {
            Some(ToolDefinition { name: likely, schema, .. }) => {
                format!("There is no tool '{name}'. Did you mean {likely}? It takes {schema}\nThe tools are: {tools}.")
            }
            None => format!("There is no tool '{name}'. The tools are: {tools}."),
        }
    }

    /// Whether a call that has yet to be admitted may run beside its neighbours.
    pub fn can_run_side_by_side(&self, call: &ToolCall) -> bool {
        is_independent(call, &self.prepare(call, Caller::Model), &self.workspace)
    }

    /// Takes in what has changed on the disk since the last call, and tells the user of any new mistake in the rules.
    async fn survey(&mut self, cancel: &CancellationToken) -> Result<()> {
        let Workspace { permissions, services, events, .. } = &*self.workspace;
        let before = permissions.loaded();
        cancel.run_until_cancelled(self.workspace.survey()).await.context(NOT_STARTED)??;
        if !Arc::ptr_eq(&before, &permissions.loaded()) {
            events.notify_all(tools::new_warnings(permissions, services));
        }
        Ok(())
    }
}

impl AdmittedCall {
    pub fn can_run_side_by_side(&self, workspace: &Workspace) -> bool {
        is_independent(&self.call, &self.action, workspace)
    }

    pub async fn execute(self, workspace: &Workspace, cancel: &CancellationToken) -> FinishedCall {
        let AdmittedCall { call, caller, action, hook_decision, hook_notes } = self;
        let subject = action.as_ref().map(|action| action.subject.clone()).unwrap_or_default();
        let access = access_of(&action).unwrap_or(Access::Internal);
        let mut parts = action.as_ref().map(|action| parts_of(&call, &action.parts)).unwrap_or_default();
        if parts.is_empty() {
            parts.push((call.clone(), access.clone()));
        }
        let mut has_run = false;
        let output = match action {
            Err(refusal) => Err(refusal),
            Ok(action) if caller == Caller::User => run_for_user(&call, action, workspace, cancel).await,
            Ok(action) => run_with_consent(&call, action, hook_decision, workspace, cancel, &mut has_run).await,
        };
        let has_failed = !output.as_ref().is_ok_and(|output| output.failure.is_none());
        tracing::debug!(tool = call.name, call = call.id, failed = has_failed, "finished a call");
        FinishedCall { call, subject, access, parts, hook_notes, has_run, output }
    }
}

fn parts_of(call: &ToolCall, parts: &[ActionPart]) -> Vec<(ToolCall, Access)> {
    parts.iter().map(|part| (ToolCall { id: call.id.clone(), ..part.call.clone() }, part.access.clone())).collect()
}

fn access_of(action: &Result<Action>) -> Option<Access> {
    action.as_ref().ok().map(|action| action.access.clone())
}

/// Reads and subagents that need no question do not depend on the calls around them.
fn is_independent(call: &ToolCall, action: &Result<Action>, workspace: &Workspace) -> bool {
    let Ok(Action { access: access @ (Access::Read(_) | Access::Delegate), .. }) = action else { return false };
    workspace.judge(&call.name, &call.arguments, access) == Verdict::Allow
}

/// The user's own command always runs. But a file that a rule denies stays from the model, whoever mentions it.
async fn run_for_user(
    call: &ToolCall,
    action: Action,
    workspace: &Workspace,
    cancel: &CancellationToken,
) -> Result<ToolOutput> {
    let is_command = matches!(action.access, Access::Run(_));
    if !is_command && matches!(workspace.judge(&call.name, &call.arguments, &action.access), Verdict::Deny(_)) {
        bail!("your rules deny reading {}", action.subject);
    }
    (action.run)(cancel.clone()).await
}

async fn run_with_consent(
    call: &ToolCall,
    action: Action,
    hook_decision: Option<HookDecision>,
    workspace: &Workspace,
    cancel: &CancellationToken,
    has_run: &mut bool,
) -> Result<ToolOutput> {
    let Action { subject, access, preview, mut parts, run } = action;
    let mut request = ConsentRequest {
        tool: &call.name,
        arguments: &call.arguments,
        subject: &subject,
        access: &access,
        preview,
        // With parts, a hook's question is put for each file, where it can show the change.
        hook_decision: hook_decision.filter(|_| parts.is_empty()),
    };
    let get_consent = async {
        workspace.recorder.refresh_for(&access).await;
        // Files may have changed while a question was open, and then the verdict may be another.
        while request.permit(workspace).await? == Consent::Asked && workspace.recorder.refresh_for(&access).await {}
        // Nobody is asked about one file of a patch if another is forbidden.
        for ActionPart { call, access, .. } in &parts {
            if let Verdict::Deny(refusal) = workspace.judge(&call.name, &call.arguments, access) {
                bail!("{refusal}");
            }
        }
        for ActionPart { call, subject, access, preview } in &mut parts {
            let preview = preview.take();
            let mut request = ConsentRequest {
                tool: &call.name,
                arguments: &call.arguments,
                subject,
                access,
                preview,
                hook_decision,
            };
            while request.permit(workspace).await? == Consent::Asked && workspace.recorder.refresh_for(access).await {}
        }
        anyhow::Ok(())
    };
    match cancel.run_until_cancelled(get_consent).await {
        Some(consent) if !cancel.is_cancelled() => consent?,
        _ => bail!(NOT_STARTED),
    }
    *has_run = true;
    workspace.events.send(AgentEvent::ToolStarted { call_id: call.id.clone(), tool: call.name.clone(), subject });
    workspace.recorder.record(&call.name, &access, async { run(cancel.clone()).await }).await
}
