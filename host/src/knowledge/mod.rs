//! What the agent knows of a project and its user: instructions, skills, commands, subagents, memory and notes.

mod agents;
mod document;
pub mod instructions;
mod memory;
pub mod notes;
mod prompts;
pub mod registry;
mod rights;
mod rules;
pub mod skill_import;
mod skills;
mod unsupported;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use agents::AgentRole;
use anyhow::Result;
use context_language::{Context, Message, ensure, message};
pub use document::with_fences;
pub use memory::MAX_MEMORY_CHARACTERS;
pub use prompts::Expansion;
pub use rights::TurnSettings;
pub use skills::Skill;

use crate::access::Permissions;
use crate::config::ConfigDir;
use crate::config::text_file;
use crate::project::Project;
use crate::project::trust::files_under;
use crate::store::Store;
use crate::sys::RealPath;

/// About 60,000 tokens.
const MAX_DOCUMENT_BYTES: usize = 256 << 10;

/// It holds nothing: each question is answered from the files as they are now.
#[derive(Clone)]
pub struct Library {
    pub project: Project,
    pub config: ConfigDir,
    pub store: Store,
    pub permissions: Arc<Permissions>,
}

/// Who put a file there. A project's may lead only to what the model could read unasked.
#[derive(Clone, Copy, PartialEq)]
pub enum FileOwner {
    Project,
    User,
}

/// A folder of skills, commands or subagents.
struct Place {
    folder: PathBuf,
    owner: FileOwner,
    /// What goes before the names of an imported bundle's, such as `review:`.
    prefix: String,
}

/// What could be read, and a sentence on each file that could not.
pub struct Found<T> {
    pub items: Vec<T>,
    pub faults: Vec<Message>,
}

impl<T> Default for Found<T> {
    fn default() -> Self {
        Found { items: Vec::new(), faults: Vec::new() }
    }
}

impl Library {
    /// A text file with LF endings, or `None` if there is no such file.
    fn read(&self, path: &Path, origin: FileOwner) -> Result<Option<String>> {
        let read = || {
            let real = match path.real_path() {
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) && !path.is_symlink() =>
                {
                    return Ok(None);
                }
                real => real?,
            };
            ensure!(
                origin == FileOwner::User || self.permissions.may_read(&real),
                "it leads outside the project, or to a file that may hold secrets or that a rule restricts"
            );
            read_text(&real).map(Some)
        };
        read().with_context(|| self.skipped(path))
    }

    fn skipped(&self, path: &Path) -> Message {
        message!("Skipped {}", self.project.display(path))
    }

    /// From the top of the repository down to where `context` was started.
    pub fn project_folders(&self) -> Vec<PathBuf> {
        let root = self.project.root();
        let top = self.project.own_repository().map(|repository| repository.top);
        let mut folders: Vec<_> = root
            .ancestors()
            .take_while(|folder| folder.starts_with(top.as_deref().unwrap_or(root)))
            .map(PathBuf::from)
            .collect();
        folders.reverse();
        folders
    }

    /// Where files of one kind can be, the nearest first. `in_project` are relative to each of the project's folders.
    fn places(&self, in_project: &[&str], of_user: impl IntoIterator<Item = PathBuf>, in_bundle: &str) -> Vec<Place> {
        let place = |folder, owner| Place { folder, owner, prefix: String::new() };
        let mut places = Vec::new();
        for folder in self.project_folders().iter().rev().filter(|_| !self.project.is_whole_home()) {
            places.extend(in_project.iter().map(|name| place(folder.join(name), FileOwner::Project)));
        }
        places.extend(of_user.into_iter().map(|folder| place(folder, FileOwner::User)));
        let mut bundles: Vec<_> = self.config.bundles().read_dir().into_iter().flatten().flatten().collect();
        bundles.sort_by_key(std::fs::DirEntry::file_name);
        for bundle in bundles.iter().filter(|bundle| !bundle.file_name().as_encoded_bytes().starts_with(b".")) {
            let prefix = format!("{}:", bundle.file_name().to_string_lossy());
            places.push(Place { folder: bundle.path().join(in_bundle), owner: FileOwner::User, prefix });
        }
        places
    }

    /// The Markdown files in a folder and below it, with their texts.
    fn documents_in(&self, folder: &Path, owner: FileOwner) -> Found<(PathBuf, String)> {
        let mut found = Found::default();
        for path in files_under(folder).into_iter().filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        {
            match self.read(&path, owner) {
                Ok(text) => found.items.extend(text.map(|text| (path, text))),
                Err(fault) => found.faults.push(message!("{fault:#}")),
            }
        }
        found
    }

    /// Fills in the variables that Claude Code's Markdown files may use.
    fn with_project_folder(&self, text: &str) -> String {
        text.replace("${CLAUDE_PROJECT_DIR}", &crate::sys::path_text(self.project.root()))
    }

    /// The same for every worktree and subfolder of a repository.
    pub fn main_checkout(&self) -> PathBuf {
        if self.project.is_worktree() {
            return Library { project: self.project.original().clone(), ..self.clone() }.main_checkout();
        }
        let common =
            self.project.repository().map(|repository| repository.common).filter(|common| common.ends_with(".git"));
        let home = std::env::home_dir().unwrap_or_default();
        let main = common.and_then(|common| common.parent().map(PathBuf::from)).filter(|main| !home.starts_with(main));
        main.unwrap_or_else(|| self.project_folders().swap_remove(0))
    }
}

fn read_text(path: &Path) -> Result<String> {
    Ok(text_file::read_text(path, MAX_DOCUMENT_BYTES)?)
}
