//! Stores what the user brings into a conversation: a prompt with all that it mentions, or a command of their own.

use std::sync::Arc;

use anyhow::{Context, Result};
use context_language::message;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::tool_runner::Caller;
use super::{Agent, End, ResultTool, rewound_files};
use crate::conversation::text;
use crate::conversation::{Attachment, AttachmentKind, Block, Image, Input, Message, Role, Source, ToolCall, Upload};
use crate::knowledge::{Expansion, TurnSettings};
use crate::log::OrLog;
use crate::mcp;
use crate::project::Target;
use crate::tools::ToolOutput;

/// Punctuation that may follow a mention in a sentence.
const TRAILING: [char; 9] = ['.', ',', ';', ':', '?', '!', ')', '\'', '"'];

impl Agent {
    /// Runs the user's command, and stores it with its output for the model's next turn.
    pub(super) async fn run_own_command(&mut self, command: &str, cancel: &CancellationToken) -> Result<End> {
        let arguments = json!({ "command": command, "timeout": u32::MAX, "outside_sandbox": true, "verbatim": true });
        let output = self.use_tool("Bash", arguments, cancel).await?;
        let output = Attachment::new(AttachmentKind::OwnCommandOutput, output.text);
        let blocks = vec![Block::text(format!("!{command}")), Block::Attachment(output)];
        self.history.record(Message { source: Source::OwnCommand, ..Message::new(Role::User, blocks) })?;
        Ok(if cancel.is_cancelled() { End::Interrupted } else { End::Done })
    }

    pub(super) async fn record_input(&mut self, input: Input, cancel: &CancellationToken) -> Result<()> {
        self.workspace.permissions.reload_if_changed()?;
        self.workspace.permissions.expect_outside_changes();
        self.workspace.events.notify_all(self.engine.new_warnings());
        let opening = self.runner.hooks.at_opening(&self.history.conversation, cancel).await;
        if !opening.is_empty() {
            self.history.record(Message::note(opening))?;
        }
        let from_hooks = self.runner.hooks.before_prompt(&input.text, &self.history.conversation, cancel).await?;
        self.runner.checkpoint.start(self.history.conversation.len());
        let expansion = if self.history.is_of_worker() { None } else { self.workspace.library.expand(&input.text) };
        let Expansion { prompt, mut mentions, commands, settings } = expansion.unwrap_or_default();
        self.take_up_turn_settings(settings).await?;
        let mut blocks = vec![Block::text(&input.text)];
        blocks.extend(prompt.into_iter().chain(input.attachments).map(Block::Attachment));
        blocks.extend(input.images.into_iter().map(Block::Image));
        blocks.extend(self.remote_prompt(&input.text, cancel).await?);
        for command in commands {
            // The user did not type it, so it runs just as if the model had asked for it.
            let call = ToolCall::new("Bash", &json!({ "command": command }));
            let output = ToolOutput::for_model(self.runner.run(call, Caller::Model, cancel).await.output).text;
            blocks.push(Block::Attachment(Attachment::new(AttachmentKind::CommandOutput { command }, output)));
        }
        blocks.extend(self.mentioned_resources(&input.mentions, cancel).await);
        // It was not the user who named these.
        mentions.retain(|mention| self.workspace.permissions.may_read(&self.workspace.project.resolve(mention)));
        blocks.extend(self.mentioned_files(&[input.mentions, mentions].concat(), cancel).await);
        blocks.extend(self.received_files(input.uploads, cancel).await);
        // The list of tools is frozen, so a conversation that began without this one is told of it here.
        let listed = &self.history.conversation.heading.tools;
        let unlisted = self.runner.result_tool.as_ref().filter(|tool| !listed.contains(&tool.definition));
        let announcements = [
            unlisted.map(ResultTool::introduction),
            rewound_files::take_announcement(&self.workspace)?,
            rewound_files::take_word_on_jobs(&self.workspace)?,
            self.announcer.change_of_profile(&self.history.conversation),
            self.announcer.change_of_plan_mode(&self.history.conversation),
        ];
        blocks.extend(from_hooks.into_iter().chain(announcements.into_iter().flatten()).map(Block::Attachment));
        blocks.extend(
            self.announcer.instructions_of_servers(&self.history.conversation).into_iter().map(Block::Attachment),
        );
        blocks.extend(self.workspace.jobs.take_news(&self.workspace).into_iter().map(Block::Attachment));
        self.history.record(Message { source: input.source, ..Message::new(Role::User, blocks) })?;
        Ok(())
    }

    async fn take_up_turn_settings(&mut self, settings: TurnSettings) -> Result<()> {
        if let Some(name) = &settings.model {
            let present = self.client.model.get();
            let chosen = self.engine.model_asked_for(name, &present, &self.workspace.events).await?;
            self.history.usual_model.get_or_insert(present);
            self.client.model.set(self.lent_model.insert(chosen).clone());
        }
        self.workspace.take_up_rules(settings)
    }

    pub(super) fn end_turn_settings(&mut self) {
        // After a failover, the conversation stays where it is.
        if let Some((usual, lent)) = self.history.usual_model.take().zip(self.lent_model.take())
            && Arc::ptr_eq(&lent, &self.client.model.get())
        {
            self.client.model.set(usual);
        }
        if !self.history.is_of_worker() {
            self.workspace.permissions.end_turn().or_log("reading the rules again");
        }
    }

    /// Reads each mention of the form `SERVER:URI`.
    async fn mentioned_resources(&mut self, mentions: &[String], cancel: &CancellationToken) -> Vec<Block> {
        let mut blocks = Vec::new();
        for (server, uri) in mentions.iter().filter_map(|mention| mention.trim_end_matches(TRAILING).split_once(':')) {
            if self.workspace.services.mcp.named(server).is_ok() {
                let output = self.use_tool("ReadMcpResource", json!({ "server": server, "uri": uri }), cancel).await;
                blocks.extend(mention_blocks(format!("{server}:{uri}"), output));
            }
        }
        blocks
    }

    /// Reads each mentioned file, and lists each mentioned folder, once.
    pub(super) async fn mentioned_files(&mut self, mentions: &[String], cancel: &CancellationToken) -> Vec<Block> {
        let mut blocks = Vec::new();
        let mut attached = Vec::new();
        let folder = self.workspace.project.start_folder();
        for mention in mentions {
            let readings = [mention, mention.trim_end_matches(TRAILING)].into_iter().filter(|name| !name.is_empty());
            let found = readings.flat_map(|name| folder.locate_checked(name)).find(|target| target.path.exists());
            let Some(Target { path, spelled }) = found.filter(|target| !attached.contains(&target.path)) else {
                continue;
            };
            let output = if path.is_dir() {
                self.use_tool("Glob", json!({ "pattern": "*", "path": path.to_string_lossy() }), cancel).await
            } else {
                self.use_tool("Read", json!({ "file_path": spelled.to_string_lossy(), "mode": "full" }), cancel).await
            };
            blocks.extend(mention_blocks(self.workspace.folder().display(&path), output));
            let instructions = self.announcer.instructions_toward(&path, &self.history.conversation);
            blocks.extend(instructions.into_iter().map(Block::Attachment));
            attached.push(path);
        }
        blocks
    }

    /// Saves each file where the model's tools can reach it, and attaches as much of it as `Read` gives.
    pub(super) async fn received_files(&mut self, uploads: Vec<Upload>, cancel: &CancellationToken) -> Vec<Block> {
        let mut blocks = Vec::new();
        for upload in uploads {
            match self.workspace.shell.keep_file(&upload.name, &upload.bytes) {
                Ok(path) => {
                    let path = path.to_string_lossy();
                    let output = self.use_tool("Read", json!({ "file_path": path, "mode": "full" }), cancel).await;
                    let output = output.with_context(|| format!("the user sent {path}, which Read cannot show"));
                    blocks.extend(mention_blocks(path.into(), output));
                }
                Err(error) => blocks.extend(mention_blocks(upload.name, Err(error))),
            }
        }
        blocks
    }

    /// What a command such as `/mcp__db__report` stands for.
    async fn remote_prompt(&mut self, line: &str, cancel: &CancellationToken) -> Result<Vec<Block>> {
        let Some(line) =
            line.strip_prefix('/').filter(|line| line.starts_with(mcp::PREFIX) && !self.history.is_of_worker())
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
            .with_context(|| message!("no MCP server in use has the prompt /{name}"))?;
        let content = cancel.run_until_cancelled(server.prompt(name, words)).await.transpose()?.unwrap_or_default();
        Ok(with_images(Attachment::new(AttachmentKind::Command { name: name.clone() }, content.text), content.images))
    }

    async fn use_tool(&mut self, name: &str, arguments: Value, cancel: &CancellationToken) -> Result<ToolOutput> {
        self.runner.run(ToolCall::new(name, &arguments), Caller::User, cancel).await.output
    }
}

fn mention_blocks(name: String, output: Result<ToolOutput>) -> Vec<Block> {
    match output {
        Ok(ToolOutput { text, images, .. }) => {
            with_images(Attachment::new(AttachmentKind::Mention { name }, text), images)
        }
        Err(error) => {
            vec![Block::Attachment(Attachment::bare(AttachmentKind::FailedMention { error: format!("{error:#}") }))]
        }
    }
}

fn with_images(attachment: Attachment, images: Vec<Image>) -> Vec<Block> {
    [Block::Attachment(attachment)].into_iter().chain(images.into_iter().map(Block::Image)).collect()
}
