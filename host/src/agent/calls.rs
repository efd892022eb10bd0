//! Runs a reply's tool calls, so that each ends with exactly one stored result.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use context_permissions::Verdict;
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::budget::charge_call;
use super::hooks::HookOutput;
use super::repeats::Repeats;
use super::{Agent, subagent};
use crate::access::Access;
use crate::conversation::{Attachment, Block, Event, Message, Role, ToolCall, ToolResult, Usage};
use crate::project::files;
use crate::tools::{self, Action, Consent, HookDecision, Output, Workspace, gateway, permit, skill};
use crate::window;

const MAX_SIDE_BY_SIDE: usize = 8;
/// Saying that one of these is a repeat would save nothing.
const SHORT_RESULT_BYTES: usize = 200;
const NOT_STARTED: &str = "The turn was interrupted, so this call did not run.";
const ABANDONED: &str = "This call was interrupted. It may have run in part, so check before you repeat it.";
const CUT: &str = "Your reply was cut off inside this call's arguments, so it did not run. Write less at a time: \
                   create a short file first, then add to it with several Edit calls.";

/// A call that its hooks have seen.
struct Ready {
    call: ToolCall,
    action: Result<Action>,
    decision: Option<HookDecision>,
    notes: Vec<Attachment>,
}

struct Done {
    call: ToolCall,
    access: Access,
    result: ToolResult,
    usage: Option<Usage>,
}

impl Agent {
    /// Neighbouring reads and subagents run side by side. Any other call runs alone, and is not even checked until
    /// those before it are done, as they may change what its paths mean.
    pub(super) async fn run_calls(
        &mut self,
        calls: &[&ToolCall],
        was_cut: bool,
        repeats: &mut Repeats,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let workspace = self.workspace.clone();
        let mut calls = calls.iter().map(|call| gateway::unwrapped(call)).collect::<Vec<_>>().into_iter().peekable();
        while let Some(first) = calls.next() {
            let first = self.make_ready(first, was_cut && calls.peek().is_none(), cancel).await;
            let is_shared = self.can_share(&first.call, &first.action);
            let mut batch = vec![first];
            while let Some(next) = calls.next_if(|call| is_shared && self.can_share(call, &self.prepare(call, false))) {
                batch.push(self.make_ready(next, false, cancel).await);
            }
            let running: Vec<_> = batch.into_iter().map(|ready| ready.carry_out(&workspace, cancel)).collect();
            let mut results = futures_util::stream::iter(running).buffered(MAX_SIDE_BY_SIDE);
            while let Some(Done { call, access, mut result, usage }) = results.next().await {
                repeats.observe(&call, &mut result);
                self.annotate(&call, &access, &mut result, cancel).await;
                self.record(Message { usage, ..Message::new(Role::Tool, vec![Block::ToolResult(result)]) })?;
                self.save_snapshot_if_due()?;
            }
        }
        Ok(())
    }

    /// Runs a command for a slash command's prompt, just as if the model had asked for it.
    pub(super) async fn run_for_prompt(&mut self, call: ToolCall, cancel: &CancellationToken) -> ToolResult {
        self.make_ready(call, false, cancel).await.carry_out(&self.workspace, cancel).await.result
    }

    /// Takes in what has changed on the disk since the last call, and tells the user of any new mistake in the rules.
    pub(super) async fn catch_up(&self, cancel: &CancellationToken) -> Result<()> {
        let before = self.workspace.permissions.loaded();
        cancel.run_until_cancelled(self.workspace.survey()).await.context(NOT_STARTED)??;
        if !Arc::ptr_eq(&before, &self.workspace.permissions.loaded()) {
            self.notify(self.engine.new_warnings());
        }
        Ok(())
    }

    fn can_share(&self, call: &ToolCall, action: &Result<Action>) -> bool {
        let access = action
            .as_ref()
            .ok()
            .map(|action| &action.access)
            .filter(|access| matches!(access, Access::Read(_) | Access::Delegate));
        access.is_some_and(|access| self.workspace.judge(&call.name, &call.arguments, access) == Verdict::Allow)
    }

    async fn make_ready(&mut self, mut call: ToolCall, may_be_cut: bool, cancel: &CancellationToken) -> Ready {
        let mut action = self.catch_up(cancel).await.and_then(|()| self.prepare(&call, may_be_cut));
        let mut hook_output = HookOutput::default();
        if let Some(access) = action.as_ref().ok().map(|action| action.access.clone()) {
            // A hook may change files too.
            cancel.run_until_cancelled(self.checkpoint.wait_before(&access)).await;
            hook_output = self.hooks.before_call(&call, &access, cancel).await;
        }
        if let Some(refusal) = hook_output.block {
            action = Err(anyhow!("A hook refused this call: {refusal}"));
        } else if let Some(arguments) = hook_output.input {
            call.arguments = arguments.to_string();
            action = self.prepare(&call, false);
            if let Some(access) = action.as_ref().ok().map(|action| action.access.clone()) {
                cancel.run_until_cancelled(self.checkpoint.wait_before(&access)).await;
            }
        }
        let action = action.and_then(|action| charge_call(&call, &action.access, &self.workspace).map(|()| action));
        Ready { call, action, decision: hook_output.decision, notes: hook_output.context }
    }

    /// Adds what the model should learn along with a result.
    async fn annotate(
        &mut self,
        call: &ToolCall,
        access: &Access,
        result: &mut ToolResult,
        cancel: &CancellationToken,
    ) {
        result.notes.extend(
            self.workspace
                .tree_check
                .poll()
                .map(|is_dirty| Attachment::notice(format!("git: {}", window::describe_tree(is_dirty)))),
        );
        if result.is_error() {
            return;
        }
        result.notes.extend(self.hooks.after_call(call, access, &result.text, cancel).await);
        result.notes.extend(match access {
            Access::Read(target) | Access::Write(target) => self.new_instructions(&target.path),
            Access::Run(_) => self.new_instructions(&self.workspace.shell.directory()),
            _ => Vec::new(),
        });
        let profile = self.engine.context_profile.get();
        let drops_repeats = match result.tool.as_str() {
            skill::NAME => true,
            "Read" => profile.read.prefer_cache,
            _ => profile.autonomy.auto_dedup,
        };
        let mut earlier = self.conversation.messages().iter().flat_map(|message| message.results());
        let is_worth_it =
            result.images.is_empty() && (result.text.len() > SHORT_RESULT_BYTES || result.is_instruction());
        result.is_repeat = drops_repeats && is_worth_it && earlier.any(|other| other.text == result.text);
    }

    /// Answers the calls that an earlier process left open when it was killed, and clears up after its writes.
    pub(super) fn answer_abandoned_calls(&mut self) -> Result<()> {
        let messages = self.conversation.messages();
        let answered = messages.iter().rev().take_while(|message| message.role == Role::Tool).count();
        let Some(reply) = messages.iter().nth_back(answered).cloned() else { return Ok(()) };
        for call in reply.calls().skip(answered) {
            if let Ok(Action { access: Access::Write(target), .. }) = self.prepare(&gateway::unwrapped(call), false) {
                target.path.parent().into_iter().for_each(files::remove_drafts);
            }
        }
        let abandoned = |call| Message::new(Role::Tool, vec![Block::ToolResult(ToolResult::error(call, ABANDONED))]);
        reply.calls().skip(answered).try_for_each(|call| self.record(abandoned(call)).map(drop))
    }

    pub(super) fn prepare(&self, call: &ToolCall, may_be_cut: bool) -> Result<Action> {
        let Some(arguments) = call.valid_arguments() else {
            match serde_json::from_str::<serde_json::Value>(&call.arguments) {
                Err(error) if may_be_cut || error.is_eof() => bail!(CUT),
                Err(error) => bail!("The arguments are not valid JSON ({error}). Send the call again."),
                Ok(_) => bail!("The arguments must be a JSON object. Send the call again."),
            }
        };
        if subagent::NAMES.contains(&call.name.as_str()) && !self.is_subagent() {
            return self.delegate(arguments);
        }
        let tool = tools::find(&call.name, &self.workspace.services).with_context(|| {
            let names: Vec<_> = self.conversation.heading.tools.iter().map(|tool| tool.name.as_str()).collect();
            format!("There is no tool '{}'. The tools are: {}.", call.name, names.join(", "))
        })?;
        tool.prepare(arguments, self.workspace.clone())
    }
}

impl Ready {
    async fn carry_out(self, workspace: &Workspace, cancel: &CancellationToken) -> Done {
        let Ready { call, action, decision, notes } = self;
        let (subject, access) = action
            .as_ref()
            .map_or((String::new(), Access::Internal), |action| (action.subject.clone(), action.access.clone()));
        let run = async {
            let mut action = action?;
            let permitting = async {
                workspace.refresh_for(&access).await;
                // Files may have changed while a question was open.
                while permit(&call.name, &call.arguments, &mut action, decision, workspace).await? == Consent::Asked
                    && workspace.refresh_for(&access).await
                {}
                anyhow::Ok(())
            };
            let permitted = cancel.run_until_cancelled(permitting).await;
            permitted.filter(|_| !cancel.is_cancelled()).unwrap_or(Err(anyhow!(NOT_STARTED)))?;
            workspace.events.send(Event::ToolStarted {
                call_id: call.id.clone(),
                tool: call.name.clone(),
                subject: subject.clone(),
            });
            workspace.record(&call.name, &access, async { (action.run)(cancel.clone()).await }).await
        };
        let Output { text, images, failure, detail, usage } = run.await.unwrap_or_else(Output::from);
        tracing::debug!(
            tool = call.name,
            call = call.id,
            bytes = text.len(),
            failed = failure.is_some(),
            "finished a call"
        );
        let text = if text.trim().is_empty() { "[no output]".into() } else { text };
        let result = ToolResult {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            subject,
            text,
            images,
            failure,
            is_repeat: false,
            is_evicted: false,
            notes,
            detail,
        };
        Done { call, access, result, usage }
    }
}
