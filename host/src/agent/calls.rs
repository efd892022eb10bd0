//! Runs a reply's tool calls, so that each ends with exactly one stored result.

use anyhow::Result;
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::repeats::Repeats;
use super::tool_runner::{Caller, FinishedCall};
use crate::access::Access;
use crate::conversation::{Attachment, Block, Failure, Message, Role, ToolCall, ToolResult};
use crate::project::files;
use crate::tools::{self, Action, ToolOutput, skill};
use crate::window;

const MAX_SIDE_BY_SIDE: usize = 8;
/// Saying that one of these is a repeat would save nothing.
const SHORT_RESULT_BYTES: usize = 200;
const AFTER_REFUSAL: &str = "Not run, because the user refused the call before it.";
const ABANDONED: &str = "This call was interrupted. It may have run in part, so check before you repeat it.";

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
        let calls: Vec<_> = calls.iter().map(|call| self.runner.interpret(call)).collect();
        let mut calls = calls.into_iter().peekable();
        while let Some(first) = calls.next() {
            let caller = if was_cut && calls.peek().is_none() { Caller::ModelCutOff } else { Caller::Model };
            let first = self.runner.admit(first, caller, cancel).await;
            let takes_neighbours = first.can_run_side_by_side(&workspace);
            let mut batch = vec![first.execute(&workspace, cancel)];
            while takes_neighbours && let Some(next) = calls.next_if(|call| self.runner.can_run_side_by_side(call)) {
                batch.push(self.runner.admit(next, Caller::Model, cancel).await.execute(&workspace, cancel));
            }
            let mut running = futures_util::stream::iter(batch).buffered(MAX_SIDE_BY_SIDE);
            while let Some(finished) = running.next().await {
                self.record_result(finished, repeats, cancel).await?;
            }
            // The later calls counted on that one, and the user may want something else now.
            let latest = self.history.messages().last().and_then(|message| message.results().next());
            if latest.is_some_and(|result| result.failure == Some(Failure::RefusedByUser)) {
                for call in calls.by_ref() {
                    let subject = self.runner.prepare(&call, Caller::Model).map(|action| action.subject);
                    let result =
                        ToolResult { subject: subject.unwrap_or_default(), ..ToolResult::error(&call, AFTER_REFUSAL) };
                    self.history.record(Message::new(Role::Tool, vec![Block::ToolResult(result)]))?;
                }
            }
        }
        Ok(())
    }

    async fn record_result(
        &mut self,
        finished: FinishedCall,
        repeats: &mut Repeats,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let FinishedCall { call, subject, access, parts, hook_notes, has_run, output } = finished;
        let ToolOutput { text, images, failure, detail, usage } = ToolOutput::for_model(output);
        let mut result = ToolResult {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            subject,
            purpose: if let Access::Run(command) = &access { command.purpose.clone() } else { None },
            text,
            images,
            failure,
            is_repeat: false,
            is_evicted: false,
            notes: hook_notes,
            detail,
        };
        let warning = repeats.observe(&call, &result, tools::is_wait(&call.name, &access));
        result.notes.extend(warning.map(Attachment::notice));
        if let Some(is_dirty) = self.workspace.tree_check.poll() {
            result.notes.push(Attachment::notice(format!("git: {}", window::describe_tree(is_dirty))));
        }
        result.notes.extend(self.workspace.jobs.take_news(&self.workspace));
        if !result.is_error() {
            for (call, access) in &parts {
                result.notes.extend(self.runner.hooks.after_call(call, access, &result.text, cancel).await);
                let mut instructions = self.announcer.instructions_for(access, &self.history.conversation);
                instructions.retain(|instruction| !result.notes.contains(instruction));
                result.notes.extend(instructions);
            }
            result.is_repeat = self.is_droppable_repeat(&result);
        } else if has_run && !cancel.is_cancelled() {
            for (call, access) in &parts {
                result.notes.extend(self.runner.hooks.after_failure(call, access, &result.text, cancel).await);
            }
        }
        self.history.record(Message { usage, ..Message::new(Role::Tool, vec![Block::ToolResult(result)]) })?;
        self.history.count_call()
    }

    /// Whether the model has had this very result before, and the context profile says not to send it twice.
    fn is_droppable_repeat(&self, result: &ToolResult) -> bool {
        let profile = self.engine.context_profile.get();
        let drops_repeats = match result.tool.as_str() {
            skill::NAME => true,
            "Read" => profile.read.prefer_cache,
            _ => profile.autonomy.auto_dedup,
        };
        let is_worth_it =
            result.images.is_empty() && (result.text.len() > SHORT_RESULT_BYTES || result.is_instruction());
        let mut earlier = self.history.messages().iter().flat_map(|message| message.results());
        drops_repeats && is_worth_it && earlier.any(|other| other.text == result.text)
    }

    /// Answers the calls that an earlier process left open when it was killed, and clears up after its writes.
    pub(super) fn answer_abandoned_calls(&mut self) -> Result<()> {
        let messages = self.history.messages();
        let answered = messages.iter().rev().take_while(|message| message.role == Role::Tool).count();
        let Some(reply) = messages.iter().nth_back(answered).cloned() else { return Ok(()) };
        for call in reply.calls().skip(answered) {
            let action = self.runner.prepare(&self.runner.interpret(call), Caller::Model);
            if let Ok(Action { access: Access::Write(target), .. }) = action
                && let Some(folder) = target.path.parent()
            {
                files::remove_drafts(folder);
            }
            let result = ToolResult::error(call, ABANDONED);
            self.history.record(Message::new(Role::Tool, vec![Block::ToolResult(result)]))?;
        }
        Ok(())
    }
}
