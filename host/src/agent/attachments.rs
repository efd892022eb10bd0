//! What the user brings into a conversation: mentioned files, and the output of their own commands.
//! The tools do the work, but without a question, as the user is the one asking.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Agent, Control, End, Outcome};
use crate::config::PermissionMode;
use crate::conversation::{Block, Input, Message, Role, ToolCall};
use crate::sandbox::Verdict;
use crate::tools::Output;

/// Punctuation that may follow a mention in a sentence.
const TRAILING: [char; 9] = ['.', ',', ';', ':', '?', '!', ')', '\'', '"'];
const PLAN_ON: &str =
    "[Plan mode]\nNothing can be changed now. Investigate, then end with a short, concrete plan for me to approve.";
const PLAN_OFF: &str = "[Plan mode is over]\nYou can make changes again.";

impl Agent {
    /// Runs the user's command, and stores it with its output for the model's next turn.
    pub async fn run_command(&mut self, command: &str, control: &Control) -> Outcome {
        let output = self
            .use_tool(
                "Bash",
                json!({ "command": command, "timeout": u32::MAX, "outside_sandbox": true }),
                &control.cancel,
            )
            .await;
        let stored = output.and_then(|output| {
            let output = Block::text(format!("[I ran this command myself. Its output:]\n{}", output.text));
            self.conversation.read_all()?;
            self.answer_abandoned_calls()?;
            self.record(Message::new(Role::User, vec![Block::text(format!("!{command}")), output]))
        });
        let end = if control.cancel.is_cancelled() { End::Interrupted } else { End::Done };
        Outcome { end: stored.map_or_else(End::Failed, |_| end), ..Outcome::default() }
    }

    pub(super) async fn record_input(&mut self, input: Input, cancel: &CancellationToken) -> Result<()> {
        let (mut blocks, mut attached) = (vec![Block::text(input.text)], Vec::new());
        for mention in &input.mentions {
            let readings = [mention, mention.trim_end_matches(TRAILING)].into_iter().filter(|name| !name.is_empty());
            let found = readings.map(|name| self.workspace.project.resolve(name)).find(|path| path.exists());
            let Some(path) = found.filter(|path| !attached.contains(path)) else { continue };
            let shown = self.workspace.project.display(&path);
            let output = match path.is_dir() {
                true => self.use_tool("Glob", json!({ "pattern": "*", "path": shown }), cancel).await,
                false => self.use_tool("Read", json!({ "file_path": shown }), cancel).await,
            };
            match output {
                Ok(Output { text, images, .. }) => {
                    blocks.push(Block::text(format!("[Attached {shown}]\n{text}")));
                    blocks.extend(images.into_iter().map(Block::Image));
                }
                Err(error) => blocks.push(Block::text(format!("[Not attached: {error:#}]"))),
            }
            attached.push(path);
        }
        blocks.extend(self.change_of_plan_mode().map(Block::text));
        self.record(Message::new(Role::User, blocks))?;
        self.start_checkpoint();
        Ok(())
    }

    /// The system prompt is frozen, so the model hears of plan mode with the user's next words.
    fn change_of_plan_mode(&self) -> Option<&'static str> {
        let prompts = self.conversation.messages().iter().rev().filter(|message| message.role == Role::User);
        let latest = prompts
            .filter_map(|message| message.blocks.last()?.as_text())
            .find(|text| [PLAN_ON, PLAN_OFF].contains(text));
        let is_on = self.workspace.permissions.mode() == PermissionMode::Plan;
        (is_on != (latest == Some(PLAN_ON))).then_some(if is_on { PLAN_ON } else { PLAN_OFF })
    }

    async fn use_tool(&self, name: &str, arguments: Value, cancel: &CancellationToken) -> Result<Output> {
        let call = ToolCall { id: String::new(), name: name.into(), arguments: arguments.to_string(), replay: None };
        let action = self.prepare(&call, false)?;
        if name != "Bash"
            && matches!(self.workspace.permissions.judge(name, &action.access, &self.workspace.shell), Verdict::Deny(_))
        {
            bail!("your rules deny reading {}", action.subject);
        }
        (action.run)(cancel.clone()).await
    }
}
