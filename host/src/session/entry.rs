//! Something that the user has sent: a prompt, a `/command` or a `!command`.

use serde::{Deserialize, Serialize};

use crate::agent::Engine;
use crate::bridges::PhoneOrigin;
use crate::commands::Slash;
use crate::conversation::{Attachment, Input, Upload, mentions};
use crate::knowledge::Library;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// As it stood in the draft, with large pastes as labels.
    pub typed: String,
    pub text: String,
    /// The paths of the files that were pasted or linked into it.
    #[serde(default)]
    pub files: Vec<String>,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    #[serde(default)]
    pub uploads: Vec<Upload>,
    pub phone: Option<PhoneOrigin>,
}

pub(super) enum Meaning<'a> {
    Prompt(Input),
    Slash(&'a str),
    Shell(&'a str),
}

impl From<String> for Entry {
    fn from(text: String) -> Self {
        Entry {
            typed: text.clone(),
            text,
            files: Vec::new(),
            attachments: Vec::new(),
            uploads: Vec::new(),
            phone: None,
        }
    }
}

impl Entry {
    /// Whether it may hold a key, typed where none was asked for.
    pub fn may_hold_secret(&self, engine: &Engine) -> bool {
        self.holds_key(engine)
            || matches!(self.meaning(&engine.library()), Meaning::Slash(line) if Slash::may_hold_secret(line))
    }

    pub(super) fn holds_key(&self, engine: &Engine) -> bool {
        super::pasted_key::masked(&self.text, engine).is_some()
    }

    /// Goes by what was typed, so that a large paste can neither run a command nor attach a file.
    pub(super) fn meaning(&self, library: &Library) -> Meaning<'_> {
        let first = self.typed.split_whitespace().next().unwrap_or_default();
        // "/usr/bin/env is missing" and "// a comment" are prompts.
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
        match self.typed.chars().next() {
            Some('/') if self.phone.is_some() => Meaning::Slash(&self.text),
            // A phone's prompt attaches none of the user's files, as that would bypass the rules.
            _ if self.phone.is_some() => {
                Meaning::Prompt(Input { uploads: self.uploads.clone(), ..self.text.clone().into() })
            }
            _ if matches!(self.typed.trim(), "exit" | "quit") => Meaning::Slash("/exit"),
            _ if matches!(self.typed.trim(), "?" | "!") => Meaning::Slash("/help"),
            Some('/')
                if is_name(&first[1..])
                    && !first[1..].starts_with(crate::mcp::PREFIX)
                    && (Slash::is_reserved(&first[1..]) || library.expand(first).is_none()) =>
            {
                Meaning::Slash(&self.text)
            }
            Some('!') if !first.starts_with("![") => Meaning::Shell(self.text[1..].trim()),
            _ => Meaning::Prompt(Input {
                text: self.text.trim_end().into(),
                mentions: [mentions(&self.typed), self.files.clone()].concat(),
                attachments: self.attachments.clone(),
                uploads: self.uploads.clone(),
                ..Input::default()
            }),
        }
    }
}
