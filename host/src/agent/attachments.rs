//! What the user brings into a conversation: mentioned files, and the output of their own commands.
//! The tools do the work, but without a question, as the user is the one asking.

use anyhow::{Context, Result, bail};
use context_permissions::Verdict;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Agent, Control, End};
use crate::conversation::text;
use crate::conversation::{Block, Input, Message, Role, ToolCall};
use crate::knowledge::Expansion;
use crate::mcp;
use crate::project::Target;
use crate::tools::Output;

/// Punctuation that may follow a mention in a sentence.
const TRAILING: [char; 9] = ['.', ',', ';', ':', '?', '!', ')', '\'', '"'];

impl Agent {
    /// Runs the user's command, and stores it with its output for the model's next turn.
    pub(super) async fn run_command(&mut self, command: &str, control: &Control) -> Result<End> {
        let arguments = json!({ "command": command, "timeout": u32::MAX, "outside_sandbox": true, "verbatim": true });
        let output = self.use_tool("Bash", arguments, &control.cancel).await?;
        let output = Block::text(format!("[I ran this command myself. Its output:]\n{}", output.text));
        let blocks = vec![Block::text(format!("!{command}")), output];
        self.record(Message { is_own_command: true, ..Message::new(Role::User, blocks) })?;
        Ok(if control.cancel.is_cancelled() { End::Interrupted } else { End::Done })
    }

    pub(super) async fn record_input(&mut self, input: Input, cancel: &CancellationToken) -> Result<()> {
        self.workspace.permissions.reload_if_changed()?;
        self.workspace.permissions.expect_outside_changes();
        self.notify(self.engine.new_warnings());
        let from_hooks = self.before_prompt(&input.text, cancel).await?;
        self.start_checkpoint();
        let expansion =
            Some(&input.text).filter(|_| !self.is_subagent()).and_then(|text| self.workspace.library.expand(text));
        let Expansion { text, mut mentions, commands } = expansion.unwrap_or_default();
        let typed = input.text.clone();
        let texts = [input.text].into_iter().chain(Some(text).filter(|text| !text.is_empty())).chain(input.attachments);
        let (mut blocks, mut attached): (Vec<_>, _) = (texts.map(Block::text).collect(), Vec::new());
        blocks.extend(self.remote_prompt(&typed, cancel).await?);
        for command in commands {
            let output = self.run_for_prompt(call("Bash", json!({ "command": command })), cancel).await.text;
            blocks.push(Block::text(format!("[Output of {}]\n{output}", command.replace('\n', " "))));
        }
        // It was not the user who named these.
        mentions.retain(|mention| self.workspace.permissions.may_read(&self.workspace.project.resolve(mention)));
        for (server, uri) in
            input.mentions.iter().filter_map(|mention| mention.trim_end_matches(TRAILING).split_once(':'))
        {
            if self.workspace.services.mcp.named(server).is_ok() {
                let output = self.use_tool("ReadMcpResource", json!({ "server": server, "uri": uri }), cancel).await;
                blocks.extend(attachment(&format!("{server}:{uri}"), output));
            }
        }
        for mention in input.mentions.iter().chain(&mentions) {
            let readings = [mention, mention.trim_end_matches(TRAILING)].into_iter().filter(|name| !name.is_empty());
            let found = readings.map(|name| self.workspace.project.locate(name)).find(|target| target.path.exists());
            let Some(Target { path, spelled }) = found.filter(|target| !attached.contains(&target.path)) else {
                continue;
            };
            let shown = self.workspace.project.display(&path);
            let output = match path.is_dir() {
                true => self.use_tool("Glob", json!({ "pattern": "*", "path": path.to_string_lossy() }), cancel).await,
                false => {
                    self.use_tool("Read", json!({ "file_path": spelled.to_string_lossy(), "mode": "full" }), cancel)
                        .await
                }
            };
            blocks.extend(attachment(&shown, output));
            blocks.extend(self.new_instructions(&path).into_iter().map(Block::text));
            attached.push(path);
        }
        blocks.extend(from_hooks.into_iter().map(Block::text));
        blocks.extend(self.change_of_profile().map(Block::text));
        blocks.extend(self.change_of_plan_mode().map(Block::text));
        self.record(Message::new(Role::User, blocks)).map(drop)
    }

    /// What a command such as `/mcp__db__report` stands for.
    async fn remote_prompt(&self, line: &str, cancel: &CancellationToken) -> Result<Vec<Block>> {
        let Some(line) = line.strip_prefix('/').filter(|line| line.starts_with(mcp::PREFIX) && !self.is_subagent())
        else {
            return Ok(Vec::new());
        };
        let words = text::words(line);
        let Some((name, words)) = words.split_first() else { return Ok(Vec::new()) };
        let server = self
            .workspace
            .services
            .mcp
            .owner_of(name)
            .with_context(|| format!("no MCP server in use has the prompt /{name}"))?;
        let content = cancel.run_until_cancelled(server.prompt(name, words)).await.transpose()?.unwrap_or_default();
        Ok([Block::text(format!("[Command /{name}]\n{}", content.text))]
            .into_iter()
            .chain(content.images.into_iter().map(Block::Image))
            .collect())
    }

    async fn use_tool(&self, name: &str, arguments: Value, cancel: &CancellationToken) -> Result<Output> {
        self.catch_up(cancel).await?;
        let call = call(name, arguments);
        let action = self.prepare(&call, false)?;
        if name != "Bash" && matches!(self.workspace.judge(name, &call.arguments, &action.access), Verdict::Deny(_)) {
            bail!("your rules deny reading {}", action.subject);
        }
        (action.run)(cancel.clone()).await
    }
}

fn attachment(name: &str, output: Result<Output>) -> Vec<Block> {
    match output {
        Ok(Output { text, images, .. }) => [Block::text(format!("[Attached {name}]\n{text}"))]
            .into_iter()
            .chain(images.into_iter().map(Block::Image))
            .collect(),
        Err(error) => vec![Block::text(format!("[Not attached: {error:#}]"))],
    }
}

fn call(name: &str, arguments: Value) -> ToolCall {
    ToolCall { id: String::new(), name: name.into(), arguments: arguments.to_string(), replay: None }
}
