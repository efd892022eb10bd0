//! What hooks say, by their exit status and their JSON.

use crate::tools::Leave;
use anyhow::Result;
use serde_json::Value;

use super::process::Ending;
use crate::config::Hook;
use crate::conversation::text::shorten;

const BLOCKING_STATUS: i32 = 2;
/// As in Claude Code.
const MOST_CHARACTERS: usize = 10_000;

/// The sum of one event's hooks.
#[derive(Default)]
pub struct Heard {
    pub block: Option<String>,
    pub leave: Option<Leave>,
    /// Replaces a call's arguments.
    pub input: Option<Value>,
    /// For the model, each with an opening line.
    pub context: Vec<String>,
    /// Ends the turn.
    pub(super) halt: Option<String>,
    /// For the user.
    pub(super) notices: Vec<String>,
}

impl Heard {
    /// A hook that fails or runs out of time blocks nothing, but the user is told.
    pub(super) fn add(&mut self, event: &str, hook: &Hook, ending: Result<Ending>) {
        let name = format!("The {event} hook `{}`", shorten(hook.command.as_deref().unwrap_or_default(), 60));
        let stdout = match ending {
            Ok(Ending { status: 0, stdout, .. }) => stdout,
            Ok(Ending { status: BLOCKING_STATUS, stderr, .. }) if event != "SessionStart" => {
                return self.add_block(Some(&stderr));
            }
            Ok(Ending { status, stderr, .. }) => {
                return self.notices.push(format!("{name} failed with status {status}: {}", shorten(&stderr, 300)));
            }
            Err(error) => return self.notices.push(format!("{name} failed: {error:#}")),
        };
        let Some(output) = serde_json::from_str::<Value>(&stdout).ok().filter(Value::is_object) else {
            return self.add_context(
                event,
                Some(&stdout).filter(|_| matches!(event, "UserPromptSubmit" | "SessionStart")).map(String::as_str),
            );
        };
        let specific = &output["hookSpecificOutput"];
        match specific["permissionDecision"].as_str().or(output["decision"].as_str()) {
            Some("deny" | "block") => {
                self.add_block(specific["permissionDecisionReason"].as_str().or(output["reason"].as_str()))
            }
            Some("allow" | "approve") => self.leave = self.leave.max(Some(Leave::Allow)),
            Some("ask") => self.leave = Some(Leave::Ask),
            _ => {}
        }
        self.input = specific.get("updatedInput").filter(|input| input.is_object()).cloned().or(self.input.take());
        self.add_context(event, specific["additionalContext"].as_str());
        self.notices.extend(output["systemMessage"].as_str().map(|message| shorten(message, MOST_CHARACTERS).into()));
        if output["continue"] == false {
            self.halt = Some(output["stopReason"].as_str().unwrap_or("it gave no reason").into());
        }
    }

    fn add_block(&mut self, reason: Option<&str>) {
        let reason =
            shorten(reason.filter(|reason| !reason.is_empty()).unwrap_or("it gave no reason"), MOST_CHARACTERS);
        self.block = Some(self.block.take().map_or(reason.to_string(), |earlier| format!("{earlier}\n{reason}")));
    }

    fn add_context(&mut self, event: &str, text: Option<&str>) {
        self.context.extend(
            text.filter(|text| !text.is_empty())
                .map(|text| format!("[From a {event} hook]\n{}", shorten(text, MOST_CHARACTERS))),
        );
    }
}
