//! How a tool call ended. This is a stored format, like the messages that hold it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Attachment, Image, ToolCall};

/// The name of the tool that loads skills.
pub const SKILL_TOOL: &str = "Skill";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub tool: String,
    /// What the call acted on, for people: a path, a pattern or a command.
    pub subject: String,
    /// The model's own words for what a command is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purpose: Option<String>,
    /// What the model is told.
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Whether the same text came before. It is left out of any request that still holds that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repeat: bool,
    /// What came with it for the model, such as a subfolder's instructions or a hook's words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
    /// Whether only the ends of its text are still in memory, because it has left the window.
    #[serde(skip)]
    pub is_evicted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// The result's text says what went wrong.
    Error,
    RefusedByUser,
    /// A command ran and did not succeed. `last_line` is the line of its own output that says most.
    Command {
        ending: CommandEnding,
        last_line: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandEnding {
    ExitCode(i32),
    Signal(i32),
    TimeoutMs(u64),
    Interrupted,
}

/// What a result means to people and to other code, where its text is not enough. The model never sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    /// A few words, such as "120 lines".
    Summary(String),
    /// The hunks of a unified diff.
    Diff(String),
    Todos(Vec<Todo>),
    /// The folder that a command has moved the shell to.
    Directory(String),
    /// The result is the body of this skill.
    Skill {
        name: String,
        lines: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

impl ToolResult {
    pub fn error(call: &ToolCall, text: impl Into<String>) -> Self {
        ToolResult {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            text: text.into(),
            failure: Some(Failure::Error),
            ..ToolResult::default()
        }
    }

    pub fn is_error(&self) -> bool {
        self.failure.is_some()
    }

    /// A skill and its files are instructions, so they are never cleared from the window.
    pub fn is_instruction(&self) -> bool {
        self.tool == SKILL_TOOL
    }

    /// Each piece of free text in it, for masking.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let mut texts = vec![&mut self.text];
        texts.extend(self.notes.iter_mut().flat_map(Attachment::texts_mut));
        if let Some(Detail::Diff(text) | Detail::Summary(text)) = &mut self.detail {
            texts.push(text);
        }
        if let Some(Failure::Command { last_line, .. }) = &mut self.failure {
            texts.push(last_line);
        }
        texts.into_iter()
    }
}

/// These are the words that the model is told.
impl fmt::Display for CommandEnding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            CommandEnding::ExitCode(code) => write!(formatter, "[exit code {code}]"),
            CommandEnding::Signal(signal) => write!(formatter, "[killed by signal {signal}]"),
            CommandEnding::TimeoutMs(limit) => {
                write!(
                    formatter,
                    "[timed out after {limit} ms and was killed. Raise timeout, or use run_in_background]"
                )
            }
            CommandEnding::Interrupted => formatter.write_str("[interrupted by the user]"),
        }
    }
}

impl Todo {
    pub fn is_done(&self) -> bool {
        self.status == TodoStatus::Completed
    }
}
