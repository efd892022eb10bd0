//! Text that goes to the model beside the user's words or a tool's result, and that neither of those wrote.

use serde::{Deserialize, Serialize};

/// The model's text is stored as it was sent, so that a change of wording leaves earlier requests as they were. Code
/// looks only at the kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub kind: AttachmentKind,
    /// The first line, which tells the model what follows.
    pub heading: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttachmentKind {
    /// The project's instructions, from this file.
    Instructions {
        file: String,
    },
    Skill {
        name: String,
        folder: String,
    },
    /// What a slash command stands for.
    Command {
        name: String,
    },
    /// The output of a command that a slash command's prompt runs.
    CommandOutput {
        command: String,
    },
    /// The output of a command that the user ran themselves.
    OwnCommandOutput,
    /// A file, a folder or a server's resource that the user mentioned.
    Mention {
        name: String,
    },
    FailedMention {
        error: String,
    },
    /// What an earlier conversation left in the file of this name, for the work on a topic.
    Handoff {
        file: String,
        topic: String,
    },
    PlanMode {
        is_on: bool,
    },
    /// The context profile of this name is now in force. An empty name stands for none.
    ContextProfile {
        name: String,
    },
    HookContext {
        event: String,
    },
    HookObjection {
        event: String,
    },
    /// It explains the masks that stand for secrets.
    Masks,
    /// No code needs to tell it from others, and people are shown its title.
    Other {
        title: String,
    },
}

const MASKS: &str = "A mask such as [secret:…] hides a value from you. The real value is still in its place, and Edit and \
                     Write keep it there if you leave the mask as it is";

impl AttachmentKind {
    /// What the model is told that the attachment is.
    fn heading(&self) -> String {
        let words = match self {
            AttachmentKind::Instructions { file } => format!("Instructions from {file}"),
            AttachmentKind::Skill { name, folder } => format!("Skill {name}, in {folder}"),
            AttachmentKind::Command { name } => format!("Command /{name}"),
            AttachmentKind::CommandOutput { command } => format!("Output of {}", command.replace('\n', " ")),
            AttachmentKind::OwnCommandOutput => "I ran this command myself. Its output:".into(),
            AttachmentKind::Mention { name } => format!("Attached {name}"),
            AttachmentKind::FailedMention { error } => format!("Not attached: {error}"),
            AttachmentKind::Handoff { file, .. } => format!("Handoff {file}"),
            AttachmentKind::PlanMode { is_on: true } => "Plan mode".into(),
            AttachmentKind::PlanMode { is_on: false } => "Plan mode is over".into(),
            AttachmentKind::ContextProfile { name } if name.is_empty() => "Context profile: none".into(),
            AttachmentKind::ContextProfile { name } => format!("Context profile: {name}"),
            AttachmentKind::HookContext { event } => format!("From a {event} hook"),
            AttachmentKind::HookObjection { event } => format!("A {event} hook objects"),
            AttachmentKind::Masks => MASKS.into(),
            AttachmentKind::Other { title } => title.clone(),
        };
        format!("[{words}]")
    }
}

impl Attachment {
    pub fn new(kind: AttachmentKind, body: impl Into<String>) -> Attachment {
        Attachment { body: Some(body.into()), ..Attachment::bare(kind) }
    }

    /// An attachment whose heading says it all.
    pub fn bare(kind: AttachmentKind) -> Attachment {
        Attachment { heading: kind.heading(), kind, body: None }
    }

    pub fn titled(title: &str, body: impl Into<String>) -> Attachment {
        Attachment::new(AttachmentKind::Other { title: title.into() }, body)
    }

    pub fn notice(words: impl Into<String>) -> Attachment {
        Attachment::bare(AttachmentKind::Other { title: words.into() })
    }

    /// What the model is sent.
    pub fn text(&self) -> String {
        match &self.body {
            Some(body) => format!("{}\n{body}", self.heading),
            None => self.heading.clone(),
        }
    }

    /// The length of that text.
    pub fn bytes(&self) -> usize {
        self.heading.len() + self.body.as_ref().map_or(0, |body| body.len() + 1)
    }

    /// Each piece of free text in it, for masking.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let described = match &mut self.kind {
            AttachmentKind::CommandOutput { command: text }
            | AttachmentKind::Mention { name: text }
            | AttachmentKind::FailedMention { error: text }
            | AttachmentKind::Other { title: text } => Some(text),
            _ => None,
        };
        [Some(&mut self.heading), self.body.as_mut(), described].into_iter().flatten()
    }
}
