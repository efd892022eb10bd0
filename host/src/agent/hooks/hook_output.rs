//! What hooks say, by their exit status and their JSON.

use anyhow::Result;
use context_language::{Message, Phrase, message, phrase};
use serde_json::Value;

use super::process::Ending;
use crate::config::Hook;
use crate::conversation::text::shorten;
use crate::conversation::{Attachment, AttachmentKind};
use crate::tools::HookDecision;

const BLOCKING_STATUS: i32 = 2;
/// From this status on, it is the shell that speaks: the program could not be started, or a signal ended it.
const FIRST_SHELL_STATUS: i32 = 126;
/// As in Claude Code.
const MOST_CHARACTERS: usize = 10_000;
const NO_REASON: Phrase = phrase!("it gave no reason");

/// The sum of one event's hooks.
#[derive(Default)]
pub struct HookOutput {
    pub block: Option<Message>,
    pub decision: Option<HookDecision>,
    /// Replaces a call's arguments.
    pub input: Option<Value>,
    /// For the model, each with an opening line.
    pub context: Vec<Attachment>,
    /// Ends the turn.
    pub(super) halt: Option<Message>,
    /// For the user.
    pub(super) notices: Vec<String>,
}

impl HookOutput {
    /// After a call nothing can be blocked any more, so an objection is only more for the model to read.
    pub(super) fn for_model(self, event: &str) -> Vec<Attachment> {
        let objection = self
            .block
            .map(|reason| Attachment::new(AttachmentKind::HookObjection { event: event.into() }, reason.english()));
        objection.into_iter().chain(self.context).collect()
    }

    pub(super) fn add(&mut self, event: &str, hook: &Hook, ending: Result<Ending>) {
        let name = message!("The {event} hook `{}`", shorten(&hook.command_line().join(" "), 60));
        let Ending { status, stdout, stderr } = match ending {
            Ok(ending) => ending,
            Err(error) => {
                return self.add_failure(event, hook, message!("{name} failed: {error:#}"), hook.command.is_some());
            }
        };
        if status == BLOCKING_STATUS && event != "SessionStart" {
            return self.add_block(Some(&stderr));
        }
        match serde_json::from_str::<Value>(&stdout).ok().filter(Value::is_object) {
            Some(output) => self.add_json(event, &output, status == 0),
            None if status == 0 && matches!(event, "UserPromptSubmit" | "SessionStart") => {
                self.add_context(event, Some(&stdout))
            }
            None => {}
        }
        if status != 0 && self.block.is_none() {
            // A guard such as `grep -q word && exit 2` ends with status 1 when it has no objection.
            let is_silent = !(1..FIRST_SHELL_STATUS).contains(&status);
            self.add_failure(
                event,
                hook,
                message!("{name} failed with status {status}: {}", shorten(&stderr, 300)),
                is_silent,
            );
        }
    }

    fn add_failure(&mut self, event: &str, hook: &Hook, notice: Message, is_silent: bool) {
        if hook.on_failure.as_deref() == Some("block") && event != "SessionStart" {
            self.block_for(notice.clone());
        } else if is_silent && !hook.is_async {
            self.add_silence(event);
        }
        self.notices.push(notice.shown());
    }

    /// A call whose guard gave no answer becomes a question.
    pub(super) fn add_silence(&mut self, event: &str) {
        if event == "PreToolUse" {
            self.decision = Some(HookDecision::NoAnswer);
        }
    }

    /// A hook that failed can still refuse, but it cannot approve or change anything.
    fn add_json(&mut self, event: &str, output: &Value, has_succeeded: bool) {
        let specific = &output["hookSpecificOutput"];
        let answer = &specific["decision"];
        // We do not run a rewritten call at this point, and its original has not been allowed.
        let behaviour = answer["behavior"].as_str().filter(|&word| word != "allow" || answer["updatedInput"].is_null());
        match specific["permissionDecision"].as_str().or(behaviour).or(output["decision"].as_str()) {
            Some("deny" | "block") => self.add_block(
                specific["permissionDecisionReason"]
                    .as_str()
                    .or(answer["message"].as_str())
                    .or(output["reason"].as_str()),
            ),
            Some("allow" | "approve") if has_succeeded => self.decision = self.decision.max(Some(HookDecision::Allow)),
            Some("ask") => self.decision = self.decision.max(Some(HookDecision::Ask)),
            _ => {}
        }
        if !has_succeeded {
            return;
        }
        self.input = specific.get("updatedInput").filter(|input| input.is_object()).cloned().or(self.input.take());
        self.add_context(event, specific["additionalContext"].as_str());
        self.notices.extend(output["systemMessage"].as_str().map(|message| shorten(message, MOST_CHARACTERS).into()));
        if output["continue"] == false {
            self.halt = Some(output["stopReason"].as_str().map_or(NO_REASON.into(), |reason| reason.to_owned().into()));
        }
    }

    fn add_block(&mut self, reason: Option<&str>) {
        let reason = reason.filter(|reason| !reason.is_empty());
        self.block_for(reason.map_or(NO_REASON.into(), |reason| shorten(reason, MOST_CHARACTERS).into_owned().into()));
    }

    fn block_for(&mut self, reason: Message) {
        self.block = Some(match self.block.take() {
            Some(earlier) => message!("{earlier}\n{reason}"),
            None => reason,
        });
    }

    fn add_context(&mut self, event: &str, text: Option<&str>) {
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            let kind = AttachmentKind::HookContext { event: event.into() };
            self.context.push(Attachment::new(kind, shorten(text, MOST_CHARACTERS)));
        }
    }
}
