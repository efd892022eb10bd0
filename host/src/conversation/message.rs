//! What a conversation is made of. The store keeps these as JSON, so their serialised form is a
//! stored format: change it only with a migration.

use serde::{Deserialize, Serialize};

use super::{Attachment, ToolResult};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub blocks: Vec<Block>,
    /// Who wrote an assistant's message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<Issuer>,
    /// Of the request that it answers. With a subagent's result or a team's report, of all that work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
    #[serde(default, skip_serializing_if = "Source::is_prompt")]
    pub source: Source,
}

/// How a message in the user's role came about. Messages of other roles have the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The user wrote it, or the agent who gave the task.
    #[default]
    Prompt,
    /// It is a command that the user ran themselves, with its output.
    OwnCommand,
    /// It is the title of a team's run that the user started.
    TeamRun,
    /// It says what the user had reviewed.
    Review,
    /// The user wrote it to a team that was at work.
    ToTeam,
    /// It asks the model to give its last answer again, in a usable form.
    Correction,
}

impl Source {
    pub fn is_prompt(&self) -> bool {
        *self == Source::Prompt
    }
}

/// How a message changes what is sent of those before it. They stay in the store, so a rewind undoes it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    /// Long tool results before this position are left out.
    ResultsBefore(usize),
    /// It stands for all of them.
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    /// One tool result. Each is its own message, so that it is stored as soon as it exists.
    Tool,
    /// It holds only attachments, such as a hook's words. The model gets them as the user's.
    Note,
}

/// `replay` is opaque data that goes back only to the message's issuer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Text { text: String, replay: Option<String> },
    Thinking { text: String, replay: Option<String> },
    Attachment(Attachment),
    Image(Image),
    ToolCall(ToolCall),
    ToolResult(ToolResult),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Issuer {
    pub provider: String,
    /// A digest of the endpoint and key.
    pub account: String,
    pub model: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique within the conversation.
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be valid JSON.
    pub arguments: String,
    pub replay: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    /// JSON Schema, as text so that its bytes never change.
    pub schema: String,
}

/// A request offers this tool in place of `Edit` and `Write` to the models that were trained on it.
impl ToolDefinition {
    pub const PATCH: &str = "apply_patch";
    pub const PATCH_DESCRIPTION: &str =
        "Add, change, move or delete files with a patch. It applies wholly or not at all.";
    pub const PATCH_SCHEMA: &str = r#"{"type":"object","properties":{"input":{"type":"string","description":"from *** Begin Patch to *** End Patch"}},"required":["input"]}"#;

    pub fn patch() -> ToolDefinition {
        ToolDefinition {
            name: Self::PATCH.into(),
            description: Self::PATCH_DESCRIPTION.into(),
            schema: Self::PATCH_SCHEMA.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The whole prompt, its cached parts included.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// In US dollars. A sum is unknown if any of its parts is.
    pub cost: Option<f64>,
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// How much of the input was read from the cache, as a percentage in words.
    pub fn cached_share(&self) -> String {
        format!("{:.0}%", self.cache_read as f64 * 100.0 / self.input.max(1) as f64)
    }

    pub fn since(self, earlier: Usage) -> Usage {
        Usage {
            input: self.input.saturating_sub(earlier.input),
            output: self.output.saturating_sub(earlier.output),
            cache_read: self.cache_read.saturating_sub(earlier.cache_read),
            cache_write: self.cache_write.saturating_sub(earlier.cache_write),
            cost: self.cost.zip(earlier.cost).map(|(own, earlier)| own - earlier),
        }
    }
}

impl Default for Usage {
    fn default() -> Self {
        Usage { input: 0, output: 0, cache_read: 0, cache_write: 0, cost: Some(0.0) }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.cost = self.cost.zip(other.cost).map(|(own, other)| own + other);
    }
}

impl std::iter::Sum for Usage {
    fn sum<Parts: Iterator<Item = Usage>>(parts: Parts) -> Usage {
        let mut sum = Usage::default();
        for part in parts {
            sum += part;
        }
        sum
    }
}

/// Something that the user says. In the stored message, these words are the first block.
#[derive(Clone, Debug, Default)]
pub struct Input {
    pub text: String,
    /// Paths to attach, where they exist.
    pub mentions: Vec<String>,
    pub attachments: Vec<Attachment>,
    pub images: Vec<Image>,
    pub uploads: Vec<Upload>,
    pub source: Source,
}

/// A file that comes with the user's words from somewhere other than this machine's disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upload {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Input { text, ..Input::default() }
    }
}

impl Block {
    pub fn text(text: impl Into<String>) -> Self {
        Block::Text { text: text.into(), replay: None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Block::Text { text, .. } = self { Some(text) } else { None }
    }
}

impl Message {
    pub fn new(role: Role, blocks: Vec<Block>) -> Self {
        Message { role, blocks, issuer: None, usage: None, cut: None, source: Source::Prompt }
    }

    pub fn note(attachments: impl IntoIterator<Item = Attachment>) -> Self {
        Message::new(Role::Note, attachments.into_iter().map(Block::Attachment).collect())
    }

    /// The user's own words, if it is their message.
    pub fn typed_words(&self) -> Option<&str> {
        if self.role == Role::User { self.blocks.first()?.as_text() } else { None }
    }

    /// Its own attachments, and those of its results.
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.blocks.iter().flat_map(|block| match block {
            Block::Attachment(attachment) => std::slice::from_ref(attachment),
            Block::ToolResult(result) => &result.notes,
            _ => &[],
        })
    }

    /// Its own images, and those of its results.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.blocks.iter().flat_map(|block| match block {
            Block::Image(image) => std::slice::from_ref(image),
            Block::ToolResult(result) => &result.images,
            _ => &[],
        })
    }

    /// The usage of a request of this conversation's own, which shows how full its window is.
    pub fn own_usage(&self) -> Option<Usage> {
        self.usage.filter(|_| self.role == Role::Assistant && self.issuer.is_some())
    }

    /// Its words and its attachments, as the model has them.
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Attachment(attachment) => Some(attachment.text()),
            _ => block.as_text().map(Into::into),
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| if let Block::ToolCall(call) = block { Some(call) } else { None })
    }

    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.blocks.iter().filter_map(|block| if let Block::ToolResult(result) = block { Some(result) } else { None })
    }
}

impl ToolCall {
    /// A call that no model made, and so has no id.
    pub fn new(name: &str, arguments: &serde_json::Value) -> ToolCall {
        ToolCall { id: String::new(), name: name.into(), arguments: arguments.to_string(), replay: None }
    }

    /// The arguments, if they are a JSON object.
    pub fn valid_arguments(&self) -> Option<&str> {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&self.arguments).is_ok();
        // Half a surrogate pair passes that check, and services reject it.
        let is_text =
            || !self.arguments.contains("\\u") || serde_json::from_str::<serde_json::Value>(&self.arguments).is_ok();
        (is_json && is_text() && self.arguments.trim_start().starts_with('{')).then_some(&self.arguments)
    }
}
