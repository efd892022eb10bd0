//! `AGENTS.md` and `CLAUDE.md`, and when they and the rule files come into force.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use context_language::message;

use super::document::mentions;
use super::rules::RuleFile;
use super::{FileOwner, Found, Library};
use crate::config::{codex_home, expand_home};
use crate::conversation::{Attachment, AttachmentKind};

const CLAUDE_NAMES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const MAX_IMPORT_DEPTH: usize = 5;
const MOST_FILES: usize = 200;

pub struct Instruction {
    pub shown: String,
    pub text: String,
}

impl Instruction {
    pub fn to_attachment(&self) -> Attachment {
        Attachment::new(AttachmentKind::Instructions { file: self.shown.clone() }, &self.text)
    }
}

/// What has been looked at in a conversation, beyond what it started with.
#[derive(Default)]
pub struct Visited {
    folders: HashSet<PathBuf>,
    /// The rules for paths that have not come up yet. This is `None` until they are first needed.
    waiting_rules: Option<Vec<RuleFile>>,
}

struct Loader<'a> {
    library: &'a Library,
    seen: HashSet<PathBuf>,
    found: Found<Instruction>,
    rules_for_paths: Vec<RuleFile>,
}

impl<'a> Loader<'a> {
    fn new(library: &'a Library) -> Self {
        Loader { library, seen: HashSet::new(), found: Found::default(), rules_for_paths: Vec::new() }
    }

    fn folder(&mut self, folder: &Path, origin: FileOwner) {
        self.agents_file(folder, origin);
        for name in CLAUDE_NAMES {
            self.file(&folder.join(name), origin, MAX_IMPORT_DEPTH);
        }
        self.rules(folder, origin);
    }

    /// Codex's files have no imports.
    fn agents_file(&mut self, folder: &Path, origin: FileOwner) {
        let overriding = folder.join("AGENTS.override.md");
        let is_overridden = overriding.metadata().is_ok_and(|found| found.len() > 0);
        self.file(&if is_overridden { overriding } else { folder.join("AGENTS.md") }, origin, 0);
    }

    fn rules(&mut self, folder: &Path, origin: FileOwner) {
        let rules = self.library.rules_of(folder, origin);
        self.found.faults.extend(rules.faults);
        for rule in rules.items {
            if !rule.holds_everywhere() {
                self.rules_for_paths.push(rule);
            } else if self.found.items.iter().all(|other| other.text != rule.instruction.text) {
                self.found.items.push(rule.instruction);
            }
        }
    }

    /// The user's, and then the project's from its top down.
    fn start(&mut self) {
        self.folder(self.library.config.path(), FileOwner::User);
        if self.found.items.is_empty() {
            self.file(&expand_home("~/.claude/CLAUDE.md"), FileOwner::User, MAX_IMPORT_DEPTH);
            self.agents_file(&codex_home(), FileOwner::User);
        }
        self.rules(&expand_home("~"), FileOwner::User);
        for folder in &self.library.project_folders() {
            self.folder(folder, FileOwner::Project);
        }
    }

    fn file(&mut self, path: &Path, origin: FileOwner, depth_left: usize) {
        let text = match self.library.read(path, origin) {
            Ok(Some(text)) if self.seen.len() < MOST_FILES => text,
            Err(fault) => return self.found.faults.push(message!("{fault:#}")),
            Ok(_) => return,
        };
        let real = self.library.project.resolve(&path.to_string_lossy());
        let folder = path.parent().unwrap_or(path);
        let imports = mentions(&text).filter(|_| depth_left > 0).map(|mention| folder.join(expand_home(mention)));
        let is_safe =
            |import: &Path| self.library.project.start_folder().locate_checked(&import.to_string_lossy()).is_ok();
        let imports: Vec<_> = imports.filter(|import| is_safe(import) && import.is_file()).collect();
        // A file of imports alone says nothing itself, and a copy says nothing new.
        let says_something = text.split_whitespace().count() > imports.len()
            && self.found.items.iter().all(|other| other.text != text.trim());
        let is_new = self.seen.insert(real.clone());
        if is_new && says_something {
            self.found.items.push(Instruction { shown: self.library.project.display(&real), text: text.trim().into() });
        }
        if is_new || depth_left == MAX_IMPORT_DEPTH {
            for import in &imports {
                self.file(import, origin, depth_left - 1);
            }
        }
    }
}

impl Library {
    /// Those that a conversation starts with.
    pub fn instructions(&self) -> Found<Instruction> {
        let mut loader = Loader::new(self);
        loader.start();
        loader.found
    }

    /// Those of the subfolders on the way to `path`, and the rules for that path, that have not come up before.
    pub fn instructions_toward(&self, path: &Path, visited: &mut Visited) -> Found<Instruction> {
        let root = self.project.root();
        let mut loader = Loader::new(self);
        // A dependency's file is for its own developers.
        let is_own = |folder: &&Path| {
            !folder
                .strip_prefix(root)
                .is_ok_and(|rest| rest.iter().any(|part| part == "node_modules" || part == "site-packages"))
        };
        let folders: Vec<_> =
            path.ancestors().take_while(|folder| folder.starts_with(root) && *folder != root).filter(is_own).collect();
        for folder in
            folders.into_iter().rev().filter(|folder| folder.is_dir() && visited.folders.insert(folder.into()))
        {
            loader.folder(folder, FileOwner::Project);
        }
        let waiting = visited.waiting_rules.get_or_insert_with(|| {
            let mut from_start = Loader::new(self);
            from_start.start();
            from_start.rules_for_paths
        });
        waiting.append(&mut loader.rules_for_paths);
        if !path.is_dir() {
            loader.found.items.extend(waiting.extract_if(.., |rule| rule.covers(path)).map(|rule| rule.instruction));
        }
        loader.found
    }
}
