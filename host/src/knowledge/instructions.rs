//! `AGENTS.md` and `CLAUDE.md`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::document::mentions;
use super::{FileOwner, Found, Library};
use crate::config::expand_home;
use crate::conversation::{Attachment, AttachmentKind};

const NAMES: [&str; 4] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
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

struct Loader<'a> {
    library: &'a Library,
    seen: HashSet<PathBuf>,
    found: Found<Instruction>,
}

impl Loader<'_> {
    fn folder(&mut self, folder: &Path, origin: FileOwner) {
        // Only Claude Code's files have imports.
        for name in &NAMES {
            self.file(&folder.join(name), origin, if name.contains("CLAUDE") { MAX_IMPORT_DEPTH } else { 0 });
        }
    }

    fn file(&mut self, path: &Path, origin: FileOwner, depth_left: usize) {
        let text = match self.library.read(path, origin) {
            Ok(Some(text)) if self.seen.len() < MOST_FILES => text,
            Err(fault) => return self.found.faults.push(format!("{fault:#}")),
            Ok(_) => return,
        };
        let real = self.library.project.resolve(&path.to_string_lossy());
        let folder = path.parent().unwrap_or(path);
        let imports = mentions(&text).filter(|_| depth_left > 0).map(|mention| folder.join(expand_home(mention)));
        let imports: Vec<_> = imports.filter(|import| import.is_file()).collect();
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
    /// The user's, and then the project's from its top down.
    pub fn instructions(&self) -> Found<Instruction> {
        let mut loader = Loader { library: self, seen: HashSet::new(), found: Found::default() };
        loader.folder(self.config.path(), FileOwner::User);
        if loader.found.items.is_empty() {
            loader.file(&expand_home("~/.claude/CLAUDE.md"), FileOwner::User, MAX_IMPORT_DEPTH);
        }
        for folder in &self.project_folders() {
            loader.folder(folder, FileOwner::Project);
        }
        loader.found
    }

    /// Those of the subfolders on the way to `path` that are not yet in `visited`.
    pub fn instructions_toward(&self, path: &Path, visited: &mut HashSet<PathBuf>) -> Found<Instruction> {
        let root = self.project.root();
        let mut loader = Loader { library: self, seen: HashSet::new(), found: Found::default() };
        // A dependency's file is for its own developers.
        let is_own = |folder: &&Path| {
            !folder
                .strip_prefix(root)
                .is_ok_and(|rest| rest.iter().any(|part| part == "node_modules" || part == "site-packages"))
        };
        let folders: Vec<_> =
            path.ancestors().take_while(|folder| folder.starts_with(root) && *folder != root).filter(is_own).collect();
        for folder in folders.into_iter().rev().filter(|folder| folder.is_dir() && visited.insert(folder.into())) {
            loader.folder(folder, FileOwner::Project);
        }
        loader.found
    }
}
