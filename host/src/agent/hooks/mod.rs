//! The user's commands that run at fixed points, with Claude Code's input and output.

mod hook_output;
mod process;
mod selection;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use context_language::{Message, message, tr};
use context_permissions::PermissionMode;
use futures_util::future::{FutureExt, join_all};
pub use hook_output::HookOutput;
use selection::Subject;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::access::Access;
use crate::conversation::{Attachment, AttachmentKind, ToolCall};
use crate::store::Conversation;
use crate::tools::{HookDecision, Workspace};

/// A Stop hook that is never satisfied would otherwise spend without end.
const MOST_OBJECTIONS: u32 = 8;
const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
/// The user is waiting to get their shell back.
const TIMEOUT_AT_END: Duration = Duration::from_millis(1500);

/// The error for a prompt that a hook would not let through.
#[derive(Debug, thiserror::Error)]
#[error("{}", message!("a hook blocked this prompt, so it was not sent: {}", .0))]
pub struct Blocked(Message);

/// One agent's hooks.
pub struct Hooks {
    workspace: Arc<Workspace>,
    is_worker: bool,
    /// The name of a subagent's role.
    pub agent_type: String,
    /// Why the conversation has started, until its `SessionStart` hooks have run.
    opening: Option<&'static str>,
    /// The reason that a hook gave for ending the turn.
    halt: Option<Message>,
}

impl Hooks {
    pub fn new(workspace: Arc<Workspace>, is_worker: bool) -> Self {
        Hooks { workspace, is_worker, agent_type: String::new(), opening: None, halt: None }
    }

    /// Lets the `PermissionRequest` hooks answer before the user is asked.
    pub fn answer_questions_of(workspace: &Arc<Workspace>, is_worker: bool) {
        let weak = Arc::downgrade(workspace);
        let answer = move |call: ToolCall, access: Access| {
            let workspace = weak.upgrade();
            let run = async move {
                let input = || about(&call, &access);
                let mut hooks = Hooks::new(workspace?, is_worker);
                let subject = Subject::Call(&call, &access);
                let output =
                    hooks.run_hooks("PermissionRequest", subject, input, None, &CancellationToken::new()).await;
                let refusal = output.block.map(|reason| Err(reason.to_string()));
                refusal.or((output.decision == Some(HookDecision::Allow)).then_some(Ok(())))
            };
            run.boxed()
        };
        workspace.question_hook.get_or_init(|| Box::new(answer));
    }

    /// Has the `SessionStart` or `SubagentStart` hooks run at the next chance.
    pub fn note_opening(&mut self, source: &'static str) {
        self.opening = Some(source);
    }

    /// Why the turn must end, if a hook has said so since the last call of this.
    pub fn take_halt(&mut self) -> Option<Message> {
        self.halt.take()
    }

    /// Gives the context that hooks add to a prompt.
    pub async fn before_prompt(
        &mut self,
        prompt: &str,
        conversation: &Conversation,
        cancel: &CancellationToken,
    ) -> Result<Vec<Attachment>> {
        if self.is_worker {
            return Ok(Vec::new());
        }
        let hook_output = self
            .run_hooks("UserPromptSubmit", Subject::Any, || json!({ "prompt": prompt }), Some(conversation), cancel)
            .await;
        if let Some(reason) = hook_output.block.or(self.halt.take()) {
            bail!(Blocked(reason));
        }
        Ok(hook_output.context)
    }

    /// Gives the context that hooks add when a conversation starts, or starts again.
    pub async fn at_opening(&mut self, conversation: &Conversation, cancel: &CancellationToken) -> Vec<Attachment> {
        let Some(source) = self.opening.take() else { return Vec::new() };
        if self.is_worker {
            let agent_type = self.agent_type.clone();
            return self
                .run_hooks("SubagentStart", Subject::Named(&agent_type), || json!({}), None, cancel)
                .await
                .context;
        }
        self.run_hooks(
            "SessionStart",
            Subject::Named(source),
            || json!({ "source": source }),
            Some(conversation),
            cancel,
        )
        .await
        .context
    }

    pub async fn before_call(&mut self, call: &ToolCall, access: &Access, cancel: &CancellationToken) -> HookOutput {
        let mut output =
            self.run_hooks("PreToolUse", Subject::Call(call, access), || about(call, access), None, cancel).await;
        // Once a hook has ended the turn, the remaining calls of its step do not run.
        output.block = output.block.or(self.halt.clone());
        output
    }

    /// Gives what the model is to be told. The call has happened, so nothing can stop it.
    pub async fn after_call(
        &mut self,
        call: &ToolCall,
        access: &Access,
        output: &str,
        cancel: &CancellationToken,
    ) -> Vec<Attachment> {
        let input = || {
            let mut input = about(call, access);
            input["tool_response"] = json!({ "success": true, "filePath": input["tool_input"]["file_path"], "stdout": output, "stderr": "" });
            input
        };
        self.run_hooks("PostToolUse", Subject::Call(call, access), input, None, cancel).await.for_model("PostToolUse")
    }

    /// The same for a call that ran and failed.
    pub async fn after_failure(
        &mut self,
        call: &ToolCall,
        access: &Access,
        error: &str,
        cancel: &CancellationToken,
    ) -> Vec<Attachment> {
        let input = || {
            let mut input = about(call, access);
            input["error"] = error.into();
            input["is_interrupt"] = false.into();
            input
        };
        let event = "PostToolUseFailure";
        self.run_hooks(event, Subject::Call(call, access), input, None, cancel).await.for_model(event)
    }

    pub async fn at_end(&mut self, reason: &str, conversation: &Conversation) {
        let input = || json!({ "reason": reason });
        self.run_hooks("SessionEnd", Subject::Named(reason), input, Some(conversation), &CancellationToken::new())
            .await;
    }

    /// Why the model must go on, if a hook says so. It has said so `objections` times in this turn.
    pub async fn objection_to_stopping(
        &mut self,
        answer: &str,
        objections: u32,
        conversation: &Conversation,
        cancel: &CancellationToken,
    ) -> Option<Attachment> {
        let event = if self.is_worker { "SubagentStop" } else { "Stop" };
        let input = || json!({ "stop_hook_active": objections > 0, "last_assistant_message": answer });
        let agent_type = self.agent_type.clone();
        let subject = if agent_type.is_empty() { Subject::Any } else { Subject::Named(&agent_type) };
        let reason = self
            .run_hooks(event, subject, input, Some(conversation), cancel)
            .await
            .block
            .filter(|_| self.halt.is_none())?;
        if objections >= MOST_OBJECTIONS {
            self.workspace
                .events
                .notify(tr!("A {event} hook has objected {MOST_OBJECTIONS} times, so the turn ends anyway: {reason}"));
            return None;
        }
        Some(Attachment::new(AttachmentKind::HookObjection { event: event.into() }, reason.english()))
    }

    pub async fn objection_to_compacting(
        &mut self,
        trigger: &str,
        focus: &str,
        conversation: &Conversation,
        cancel: &CancellationToken,
    ) -> Option<Message> {
        self.run_hooks(
            "PreCompact",
            Subject::Named(trigger),
            || json!({ "trigger": trigger, "custom_instructions": focus }),
            Some(conversation),
            cancel,
        )
        .await
        .block
    }

    /// Runs the matching hooks side by side. With none, it costs nothing.
    async fn run_hooks(
        &mut self,
        event: &str,
        subject: Subject<'_>,
        input: impl FnOnce() -> Value,
        conversation: Option<&Conversation>,
        cancel: &CancellationToken,
    ) -> HookOutput {
        let selection::Selected { hooks, has_unapproved } = self.select_hooks(event, subject);
        let mut hook_output = HookOutput::default();
        if has_unapproved {
            hook_output.add_silence(event);
        }
        if hooks.is_empty() {
            return hook_output;
        }
        // Only the hooks that look back get a transcript, as writing one takes time.
        let messages = conversation.map_or(Ok(Vec::new()), Conversation::read_whole);
        let transcript = messages.and_then(|messages| transcript::write(&messages)).ok();
        let mut input = input();
        input["hook_event_name"] = event.into();
        input["session_id"] = self.workspace.conversation.as_str().into();
        input["cwd"] = self.workspace.shell.directory().to_string_lossy().into();
        input["transcript_path"] = transcript.as_ref().map_or("".into(), |file| file.path().to_string_lossy()).into();
        input["permission_mode"] = match self.workspace.permissions.mode() {
            PermissionMode::Plan => "plan",
            PermissionMode::Bypass => "bypassPermissions",
            PermissionMode::Default | PermissionMode::Ask => "default",
        }
        .into();
        if self.is_worker {
            input["agent_id"] = self.workspace.own_conversation.as_str().into();
            input["agent_type"] = self.agent_type.as_str().into();
        }
        let input = input.to_string();
        let root = self.workspace.project.original().root();
        let variables = self.workspace.permissions.variables(false);
        let usual_timeout = if event == "SessionEnd" { TIMEOUT_AT_END } else { USUAL_TIMEOUT };
        let setting = process::Setting { root, variables: &variables, usual_timeout };
        let _recording = self.workspace.recorder.begin_hooks();
        let endings =
            cancel.run_until_cancelled(join_all(hooks.iter().map(|hook| process::run(hook, &input, &setting)))).await;
        for (hook, ending) in hooks.iter().zip(endings.into_iter().flatten()) {
            hook_output.add(event, hook, ending);
        }
        for notice in std::mem::take(&mut hook_output.notices) {
            self.workspace.events.notify(notice);
        }
        self.halt = self.halt.take().or(hook_output.halt.take());
        hook_output
    }
}

/// Runs the `Notification` hooks. `kind` is Claude Code's name for the occasion.
pub async fn notify_hooks(workspace: Arc<Workspace>, kind: &str, message: &str) {
    let input = || json!({ "notification_type": kind, "title": "Context Code", "message": message });
    Hooks::new(workspace, false)
        .run_hooks("Notification", Subject::Named(kind), input, None, &CancellationToken::new())
        .await;
}

/// Hooks expect a file's path to be absolute.
fn about(call: &ToolCall, access: &Access) -> Value {
    let mut arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    if let (Access::Read(target) | Access::Write(target), "Read" | "Edit" | "Write", Some(fields)) =
        (access, call.name.as_str(), arguments.as_object_mut())
    {
        fields.remove("path");
        fields.insert("file_path".into(), target.path.to_string_lossy().into());
    }
    if let (Access::Run(command), Some(fields)) = (access, arguments.as_object_mut()) {
        fields.insert("command".into(), command.script.source.as_str().into());
    }
    json!({ "tool_name": call.name, "tool_input": arguments, "tool_use_id": call.id })
}
