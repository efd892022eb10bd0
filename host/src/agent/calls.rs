//! Runs a reply's tool calls, so that each ends with exactly one stored result.

use anyhow::{Context, Result, anyhow, bail};
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::repeats::Repeats;
use crate::conversation::{Answer, Block, Event, Events, Message, Question, Role, ToolCall, ToolResult};
use crate::sandbox::{Access, Effect, Verdict};
use crate::tools::{Action, Output, Workspace};

const MAX_PARALLEL_READS: usize = 8;
const NOT_STARTED: &str = "The turn was interrupted, so this call did not run.";
const ABANDONED: &str = "This call was interrupted. It may have run in part, so check before you repeat it.";
const CUT: &str = "Your reply was cut off inside this call's arguments, so it did not run. Write less at a time: \
                   create a short file first, then add to it with several Edit calls.";

impl Agent {
    /// Neighbouring reads run side by side. Any other call runs alone, and is not even checked until
    /// those before it are done, as they may change what its paths mean.
    pub(super) async fn run_calls(
        &mut self,
        calls: &[&ToolCall],
        was_cut: bool,
        repeats: &mut Repeats,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let (events, workspace) = (self.events.clone(), self.workspace.clone());
        let mut remaining = calls;
        while let [first, rest @ ..] = remaining {
            let is_free_read = |call: &ToolCall, action: &Action| {
                matches!(action.access, Access::Read(_))
                    && matches!(
                        workspace.permissions.judge(&call.name, &action.access, &workspace.shell),
                        Verdict::Allow
                    )
            };
            let action = self.prepare(first, was_cut && rest.is_empty());
            if let Some(access) = action.as_ref().ok().map(|action| action.access.clone()) {
                cancel.run_until_cancelled(self.await_checkpoint(&access)).await;
            }
            let joiners = if action.as_ref().is_ok_and(|action| is_free_read(first, action)) { rest } else { &[] };
            let joiners = joiners.iter().map_while(|&call| {
                self.prepare(call, false)
                    .ok()
                    .filter(|action| is_free_read(call, action))
                    .map(|action| (call, Ok(action)))
            });
            let batch: Vec<_> = [(*first, action)].into_iter().chain(joiners).collect();
            remaining = &remaining[batch.len()..];

            let running = batch.into_iter().map(|(call, action)| carry_out(call, action, &workspace, &events, cancel));
            let mut results = futures_util::stream::iter(running.collect::<Vec<_>>()).buffered(MAX_PARALLEL_READS);
            while let Some((call, mut result)) = results.next().await {
                repeats.observe(call, &mut result);
                self.record_result(result)?;
            }
        }
        Ok(())
    }

    /// Answers the calls that an earlier process left open when it was killed.
    pub(super) fn answer_abandoned_calls(&mut self) -> Result<()> {
        let messages = self.conversation.messages();
        let answered = messages.iter().rev().take_while(|message| message.role == Role::Tool).count();
        let Some(reply) = messages.iter().nth_back(answered).cloned() else { return Ok(()) };
        reply.calls().skip(answered).try_for_each(|call| self.record_result(ToolResult::failure(call, ABANDONED)))
    }

    fn record_result(&mut self, result: ToolResult) -> Result<()> {
        self.record(Message::new(Role::Tool, vec![Block::ToolResult(result)])).map(drop)
    }

    pub(super) fn prepare(&self, call: &ToolCall, may_be_cut: bool) -> Result<Action> {
        let Some(arguments) = call.valid_arguments() else {
            match serde_json::from_str::<serde_json::Value>(&call.arguments) {
                Err(error) if may_be_cut || error.is_eof() => bail!(CUT),
                Err(error) => bail!("The arguments are not valid JSON ({error}). Send the call again."),
                Ok(_) => bail!("The arguments must be a JSON object. Send the call again."),
            }
        };
        let tool = self.tools.iter().find(|tool| tool.name() == call.name).with_context(|| {
            let names: Vec<_> = self.conversation.heading.tools.iter().map(|tool| tool.name.as_str()).collect();
            format!("There is no tool '{}'. The tools are: {}.", call.name, names.join(", "))
        })?;
        tool.prepare(arguments, self.workspace.clone())
    }
}

async fn carry_out<'a>(
    call: &'a ToolCall,
    action: Result<Action>,
    workspace: &Workspace,
    events: &Events,
    cancel: &CancellationToken,
) -> (&'a ToolCall, ToolResult) {
    let subject = action.as_ref().map(|action| action.subject.clone()).unwrap_or_default();
    let run = async {
        let mut action = action?;
        let permitted = cancel.run_until_cancelled(permit(&call.name, &mut action, workspace, events)).await;
        permitted.filter(|_| !cancel.is_cancelled()).unwrap_or(Err(anyhow!(NOT_STARTED)))?;
        events.send(Event::ToolStarted { tool: call.name.clone(), subject: subject.clone() });
        (action.run)(cancel.clone()).await
    };
    let failed = |error| Output { text: format!("{error:#}"), is_error: true, ..Output::default() };
    let Output { text, images, is_error, detail } = run.await.unwrap_or_else(failed);
    let text = if text.trim().is_empty() { "[no output]".into() } else { text };
    (call, ToolResult { call_id: call.id.clone(), tool: call.name.clone(), subject, text, images, is_error, detail })
}

async fn permit(tool: &str, action: &mut Action, workspace: &Workspace, events: &Events) -> Result<()> {
    let Workspace { permissions, shell, .. } = workspace;
    let (reason, rule) = match permissions.judge(tool, &action.access, shell) {
        Verdict::Allow => return Ok(()),
        Verdict::Deny(reason) => bail!(reason),
        Verdict::Ask { reason, rule } => (reason, rule),
    };
    let diff = match (action.preview.take(), &action.access) {
        (Some(preview), Access::Write(path)) => {
            // A change that cannot work needs no question. But its error may quote the file.
            let is_readable = matches!(permissions.judge("Read", &Access::Read(path.clone()), shell), Verdict::Allow);
            match tokio::task::spawn_blocking(preview).await? {
                Err(error) if is_readable => return Err(error),
                diff => diff.ok(),
            }
        }
        _ => None,
    };
    let question =
        Question { tool: tool.into(), subject: action.subject.clone(), reason, diff, rule: rule.to_string() };
    match events.ask(question).await {
        Answer::Once => {}
        Answer::Always => permissions.save(Effect::Allow, &rule)?,
        Answer::No(reason) => bail!(reason),
    }
    Ok(())
}
