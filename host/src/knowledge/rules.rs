//! `.claude/rules`: instructions in files of their own, which may hold for some paths only.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::document::Document;
use super::instructions::Instruction;
use super::{FileOwner, Found, Library};

pub struct RuleFile {
    pub instruction: Instruction,
    /// As in a `.gitignore`. With none, it holds everywhere.
    patterns: Vec<String>,
    /// The folder that they are relative to.
    base: PathBuf,
    /// The start does not wait for this.
    compiled: OnceLock<Gitignore>,
}

impl RuleFile {
    pub fn holds_everywhere(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn covers(&self, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(&self.base) else { return false };
        self.compiled.get_or_init(|| self.compile()).matched_path_or_any_parents(relative, false).is_ignore()
    }

    fn compile(&self) -> Gitignore {
        let mut builder = GitignoreBuilder::new("");
        for pattern in &self.patterns {
            // A pattern that is no glob matches nothing.
            builder.add_line(None, pattern.trim_start_matches("./")).ok();
        }
        builder.build().unwrap_or_else(|_| Gitignore::empty())
    }
}

impl Library {
    /// Those under a folder's `.claude`.
    pub(super) fn rules_of(&self, folder: &Path, owner: FileOwner) -> Found<RuleFile> {
        let Found { items, faults } = self.documents_in(&folder.join(".claude/rules"), owner);
        let base = if owner == FileOwner::User { self.project.root() } else { folder };
        let rule = |(path, text): (PathBuf, String)| {
            let document = Document::parse(&text);
            let instruction = Instruction { shown: self.project.display(&path), text: document.body.into() };
            RuleFile { instruction, patterns: document.items("paths"), base: base.into(), compiled: OnceLock::new() }
        };
        Found { items: items.into_iter().map(rule).filter(|rule| !rule.instruction.text.is_empty()).collect(), faults }
    }
}
