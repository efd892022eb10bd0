//! The message being written. A large paste shows as a label, and is put back when it is sent.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use context_language::{Context, counted, ensure, message, tr};
use reedline::EditCommand;
use tempfile::TempPath;

use super::{Buffer, pictures};
use crate::config::text_file::TextFile;
use crate::config::variable;
use crate::session::Entry;
use crate::sys;

const MOST_LINES_SHOWN: usize = 12;
const MOST_BYTES_SHOWN: usize = 2000;

pub struct Draft {
    pub buffer: Buffer,
    /// Each label and its text. They outlive the draft that they were in, as undo can bring one back.
    pastes: Vec<(String, String)>,
    /// Each picture's label and path. These outlive their draft too.
    pictures: Vec<(String, String)>,
    /// The files of the pictures that came from the clipboard.
    copied: Vec<TempPath>,
    /// What a command has put here, which the user did not type.
    offered: Option<String>,
}

impl Draft {
    pub fn new() -> Self {
        Draft { buffer: Buffer::new(""), pastes: Vec::new(), pictures: Vec::new(), copied: Vec::new(), offered: None }
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.text().is_empty()
    }

    /// A path after a command or an `@` is meant as a path.
    pub fn paste_from_terminal(&mut self, text: &str) {
        let before = self.buffer.before_cursor();
        let is_prose = !before.starts_with(['/', '!']) && !before.ends_with(['@', '"', '\'', '`', '=', '(']);
        let Some(paths) = is_prose.then(|| pictures::named_in(text)).flatten() else { return self.paste(text) };
        for path in paths {
            self.add_picture(&path, &path.file_name().unwrap_or_default().to_string_lossy());
        }
    }

    pub async fn paste_picture(&mut self) -> Result<()> {
        let bytes = sys::clipboard::picture().await;
        let bytes = bytes
            .with_context(|| message!("No picture could be had from the clipboard. {}", sys::clipboard::ADVICE))?;
        let mut file = tempfile::Builder::new().prefix("pasted-").suffix(".png").tempfile()?;
        file.write_all(&bytes)?;
        self.add_picture(file.path(), "pasted");
        self.copied.push(file.into_temp_path());
        Ok(())
    }

    fn add_picture(&mut self, path: &Path, name: &str) {
        let label = format!("[Image {}: {name}]", self.pictures.len() + 1);
        self.buffer.insert(&label);
        self.pictures.push((label, path.to_string_lossy().into()));
    }

    fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.lines().count();
        if lines <= MOST_LINES_SHOWN && text.len() <= MOST_BYTES_SHOWN {
            return self.buffer.insert(&text);
        }
        let size = if lines > 1 { counted(lines, "line") } else { counted(text.chars().count(), "character") };
        let label = tr!("[Paste {}: {size}]", self.pastes.len() + 1);
        self.buffer.insert(&label);
        self.pastes.push((label, text));
    }

    /// Deletes a label whole, as part of one would be sent as it stands. Says whether there was one.
    pub fn delete_label(&mut self) -> bool {
        let before = self.buffer.before_cursor();
        let label = self.pastes.iter().chain(&self.pictures).find(|(label, _)| before.ends_with(label));
        let range = label.map(|(label, _)| before.len() - label.len()..before.len());
        range.map(|range| self.buffer.replace(range, "")).is_some()
    }

    pub fn set(&mut self, text: &str) {
        self.buffer.edit(EditCommand::Clear);
        self.paste(text);
    }

    /// Suggests the next prompt.
    pub fn offer(&mut self, text: &str) {
        self.set(text);
        self.offered = Some(self.buffer.text().into());
    }

    /// Called for each key. One that starts a command replaces a suggestion, as `/redo` may well follow `/undo`.
    pub fn give_way(&mut self, starts_command: bool) {
        if self.offered.take().is_some_and(|offered| offered == self.buffer.text()) && starts_command {
            self.buffer.edit(EditCommand::Clear);
        }
    }

    /// Puts back what could not be sent, before anything typed since.
    pub fn restore(&mut self, entry: &Entry) {
        let separator = if self.is_empty() { "" } else { "\n" };
        self.buffer.replace(0..0, &format!("{}{separator}", entry.typed));
        self.buffer.edit(EditCommand::MoveToEnd { select: false });
    }

    pub fn full_text(&self) -> String {
        // A paste can quote only earlier labels, and those have been dealt with by its turn.
        self.pastes.iter().fold(self.buffer.text().into(), |text: String, (label, pasted)| text.replace(label, pasted))
    }

    pub fn take(&mut self) -> Entry {
        let typed = self.buffer.text();
        let images =
            self.pictures.iter().filter(|(label, _)| typed.contains(label)).map(|(_, path)| path.clone()).collect();
        let entry = Entry { typed: typed.into(), files: images, ..self.full_text().into() };
        self.buffer.start_over();
        entry
    }

    /// Lets the user change the draft in their editor, which must have the terminal to itself.
    pub async fn edit_externally(&mut self) -> Result<()> {
        let editor = variable("VISUAL").or(variable("EDITOR")).unwrap_or(sys::terminal::USUAL_EDITOR.into());
        let mut file = tempfile::Builder::new().prefix("context-").suffix(".md").tempfile()?;
        file.write_all(self.full_text().as_bytes())?;
        // On Windows, an editor may be unable to save a file that we have open.
        let file = file.into_temp_path();
        // As in git, the variable is a shell command and may have arguments.
        let script = format!("{editor} {}", shlex::try_quote(&sys::path_text(&file))?);
        let status = tokio::process::Command::from(sys::shell::command(&script)?).status().await?;
        ensure!(status.success(), "{editor} failed ({status}), so the draft is unchanged. Check $EDITOR");
        let saved = std::fs::read(&file).context("cannot read the edited draft")?;
        let text = TextFile::decode(&saved).text.replace("\r\n", "\n");
        self.buffer.edit(EditCommand::Clear);
        // The user's own writing stays in view, mentions and all, unless it is huge.
        if text.len() <= 10 * MOST_BYTES_SHOWN {
            self.buffer.insert(text.trim_end())
        } else {
            self.paste(text.trim_end())
        }
        Ok(())
    }
}
