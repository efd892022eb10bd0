//! What a repository's own files grant or run does nothing until the user has approved those very bytes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::tr;
use context_secrets::{FileKind, Masker};
use serde_json::Value;

use super::{Project, diff, files};
use crate::config::text_file::TextFile;
use crate::config::{digest, json};
use crate::conversation::text::words;
use crate::store::{Store, TrustedFile};
use crate::sys::{self, RealPath};

pub const MCP_FILE: &str = ".mcp.json";
pub const SETTINGS_FILES: [&str; 3] =
    [".claude/settings.json", ".claude/settings.local.json", ".context/settings.json"];
const COMMAND_FOLDERS: [&str; 2] = [".context/commands/", ".claude/commands/"];
/// Hooks keep their scripts here, and one script may load another.
const HOOK_FOLDERS: [&str; 2] = [".context/hooks/", ".claude/hooks/"];
const SCRIPT_ENDINGS: [&str; 13] =
    ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "jar"];
const INTERPRETERS: [&str; 12] =
    ["sh", "bash", "zsh", "dash", "source", ".", "python", "python3", "node", "ruby", "perl", "php"];
const MOST_FILES: usize = 1000;
/// A change to a larger file is named, but not shown.
const MAX_KEPT_BYTES: usize = 64 * 1024;

/// The files that trust covers. They are read once, so that what is checked is what is used.
pub struct ProjectTrust {
    project: Project,
    files: Vec<File>,
    approved: BTreeMap<String, TrustedFile>,
}

struct File {
    name: String,
    text: String,
    digest: String,
}

/// The files in a folder of commands or hooks, in order, without the logs and state that scripts leave behind.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).follow_links(true).max_depth(Some(4)).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| {
        !matches!(entry.file_name().to_str(), Some("__pycache__" | "node_modules" | ".git" | ".venv" | ".DS_Store"))
    });
    let is_made = |path: &PathBuf| {
        path.extension().is_some_and(|ending| ["log", "jsonl", "json", "txt"].iter().any(|made| ending == *made))
    };
    walk.build()
        .flatten()
        .take(MOST_FILES)
        .map(|entry| entry.into_path())
        .filter(|path| path.is_file() && !is_made(path))
        .collect()
}

fn is_settings(name: &str) -> bool {
    name == MCP_FILE || SETTINGS_FILES.contains(&name)
}

fn is_in(folders: &[&str], name: &str) -> bool {
    folders.iter().any(|folder| name.starts_with(folder))
}

/// Adds every text under the keys `command` and `args`, at any depth.
fn collect_commands(value: &Value, is_command: bool, found: &mut Vec<String>) {
    match value {
        Value::String(text) if is_command => found.push(text.clone()),
        Value::Array(items) => {
            for item in items {
                collect_commands(item, is_command, found);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields {
                collect_commands(value, key == "command" || key == "args", found);
            }
        }
        _ => {}
    }
}

impl ProjectTrust {
    pub fn read(project: &Project, store: &Store) -> Result<ProjectTrust> {
        let root = project.root();
        let mut trust = ProjectTrust { project: project.clone(), files: Vec::new(), approved: BTreeMap::new() };
        // In the home folder these are the user's own files, and not a project's.
        if project.is_whole_home() {
            return Ok(trust);
        }
        for name in SETTINGS_FILES.into_iter().chain([MCP_FILE]) {
            trust.add(&root.join(name));
        }
        let mut commands = Vec::new();
        for file in &trust.files {
            collect_commands(&json::lenient(&file.text), false, &mut commands);
        }
        for path in COMMAND_FOLDERS.iter().chain(&HOOK_FOLDERS).flat_map(|folder| files_under(&root.join(folder))) {
            // A command's text goes to the model, so a link must not bring in a file from elsewhere.
            let is_secret = |real: &Path| context_secrets::classify(real) == Some(FileKind::Secrets);
            if path.real_path().is_ok_and(|real| real.starts_with(root) && !is_secret(&real)) {
                trust.add(&path);
            }
        }
        if trust.files.is_empty() {
            return Ok(trust);
        }
        trust.approved = store.trusted_files(root)?;
        let was_approved_whole = trust.approved.is_empty() && store.trust_digest(root)? == Some(trust.whole_digest());
        for name in trust.scripts_named_in(&commands) {
            trust.add_script(name);
        }
        if was_approved_whole {
            trust.approve(store, &Masker::default())?;
        }
        Ok(trust)
    }

    /// Covers further files, which grant something only when they are used. Reading them at each start would be slow.
    pub fn with_files(mut self, paths: &[PathBuf], store: &Store) -> Result<ProjectTrust> {
        if self.files.is_empty() {
            self.approved = store.trusted_files(self.project.root())?;
        }
        for path in paths {
            self.add(path);
        }
        Ok(self)
    }

    fn add(&mut self, path: &Path) {
        let name = self.project.display(path);
        let Ok(bytes) = files::read(path) else { return };
        let text = TextFile::decode(&bytes).text.into_owned();
        if !text.trim().is_empty() && !self.files.iter().any(|file| file.name == name) {
            self.files.push(File { name, text, digest: digest(&bytes) });
        }
    }

    /// A script that was emptied or deleted has changed too, as it may have been a guard.
    fn add_script(&mut self, name: String) {
        if !self.files.iter().any(|file| file.name == name) {
            let bytes = files::read(&self.project.root().join(&name)).unwrap_or_default();
            self.files.push(File { name, text: TextFile::decode(&bytes).text.into_owned(), digest: digest(&bytes) });
        }
    }

    /// The digest by which version 7 of the store recorded an approval.
    fn whole_digest(&self) -> String {
        let files: Vec<_> = self.files.iter().map(|file| (&file.name, &file.text)).collect();
        digest(format!("{files:?}").as_bytes())
    }

    /// The project's scripts that some command lines name. A command in the sandbox could change one, and it would
    /// then run with the user's rights.
    fn scripts_named_in(&self, commands: &[String]) -> Vec<String> {
        let mut names = Vec::new();
        for command in commands {
            let variables = [
                "${CLAUDE_PROJECT_DIR}",
                "${CLAUDE_PROJECT_DIR:-.}",
                "$CLAUDE_PROJECT_DIR",
                "$env:CLAUDE_PROJECT_DIR",
                "%CLAUDE_PROJECT_DIR%",
                "${workspaceFolder}",
            ];
            let command = variables.iter().fold(command.clone(), |command, variable| command.replace(variable, "."));
            let pieces = command.split([' ', ';', '&', '|', '(', ')', '"', '\'', '=']).map(String::from);
            let mut follows_interpreter = false;
            for word in words(&command).into_iter().chain(pieces).filter(|word| !word.is_empty()) {
                // It is known by the name that is written, wherever a link may lead from there.
                let path = self.project.start_folder().spell(&word);
                let name = self.project.display(&path);
                let has_script_ending =
                    path.extension().is_some_and(|own| SCRIPT_ENDINGS.iter().any(|ending| own == *ending));
                let is_run = has_script_ending || follows_interpreter;
                // Nothing is approved yet, so a path outside the project is not even looked at.
                let is_in_project = path.starts_with(self.project.root());
                let is_script = is_in_project && path.is_file() && (is_run || sys::can_be_run(&path));
                if !word.starts_with('-') {
                    follows_interpreter = word.rsplit('/').next().is_some_and(|last| INTERPRETERS.contains(&last));
                }
                let is_installed = path.iter().any(|part| context_secrets::is_package_folder(part) || part == ".venv");
                if is_in_project && (is_script && !is_installed || self.was_ever_approved(&name)) {
                    names.push(name);
                }
            }
        }
        names
    }

    fn is_current(&self, file: &File) -> bool {
        self.approved.get(&file.name).is_some_and(|approved| approved.digest == file.digest)
    }

    /// A file's text, if it is approved as it stands.
    pub fn approved_text(&self, name: &str) -> Option<&str> {
        self.files.iter().find(|file| file.name == name && self.is_current(file)).map(|file| file.text.as_str())
    }

    /// Whether this or an earlier form of a file was approved.
    pub fn was_ever_approved(&self, name: &str) -> bool {
        self.approved.contains_key(name)
    }

    /// Whether the scripts that these command lines name are approved as they stand.
    pub fn approves_scripts_in(&self, commands: &[String]) -> bool {
        self.scripts_named_in(commands).iter().all(|name| !self.pending().any(|file| file.name == *name))
    }

    pub fn approves_hook_folders(&self) -> bool {
        !self.pending().any(|file| is_in(&HOOK_FOLDERS, &file.name))
    }

    /// Each approved command's path within its folder, and its text.
    pub fn commands(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().filter(|file| self.is_current(file)).filter_map(|file| {
            Some((COMMAND_FOLDERS.iter().find_map(|folder| file.name.strip_prefix(folder))?, file.text.as_str()))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    fn pending(&self) -> impl Iterator<Item = &File> {
        self.files.iter().filter(|file| !self.is_current(file))
    }

    /// The files that await approval. A folder of commands or hooks stands for all that it holds.
    pub fn pending_names(&self) -> Vec<String> {
        let folder_of =
            |name: &str| COMMAND_FOLDERS.into_iter().chain(HOOK_FOLDERS).find(|folder| name.starts_with(folder));
        let mut names: Vec<String> =
            self.pending().map(|file| folder_of(&file.name).unwrap_or(&file.name).into()).collect();
        names.dedup();
        names
    }

    /// Identifies what awaits approval, so that the user is asked about each change once.
    pub fn pending_digest(&self) -> Option<String> {
        let digests: String = self.pending().map(|file| file.digest.as_str()).collect();
        (!digests.is_empty()).then(|| digest(digests.as_bytes()))
    }

    /// The new settings in full, and the other new files by name.
    pub fn new_files(&self) -> Vec<String> {
        let new = self.pending().filter(|file| !self.was_ever_approved(&file.name));
        let (settings, others): (Vec<_>, Vec<_>) = new.partition(|file| is_settings(&file.name));
        let mut sections: Vec<_> =
            settings.iter().map(|file| format!("{}:\n{}", file.name, file.text.trim_end())).collect();
        if !others.is_empty() {
            let names: Vec<_> = others.iter().map(|file| file.name.as_str()).collect();
            sections.push(tr!("Commands, skills and scripts:\n  {}", names.join("\n  ")));
        }
        sections
    }

    /// Each file that has changed since it was approved, with the hunks of its diff.
    pub fn changes(&self, masker: &Masker) -> Vec<(String, String)> {
        let change = |file: &File| {
            let before = &self.approved.get(&file.name)?.text;
            let is_large = file.text.len() > MAX_KEPT_BYTES;
            let hunks = if is_large { tr!("(too large to show)") } else { diff(before, &masker.mask(&file.text)) };
            Some((file.name.clone(), hunks))
        };
        self.pending().filter_map(change).collect()
    }

    /// Approves every file as it was read.
    pub fn approve(&mut self, store: &Store, masker: &Masker) -> Result<()> {
        self.approve_where(store, masker, |_| true)
    }

    /// Approves the files whose names pass `is_wanted`.
    pub fn approve_where(&mut self, store: &Store, masker: &Masker, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        for file in self.files.iter().filter(|file| is_wanted(&file.name)) {
            let text = if file.text.len() > MAX_KEPT_BYTES { String::new() } else { masker.mask(&file.text).into() };
            self.approved.insert(file.name.clone(), TrustedFile { digest: file.digest.clone(), text });
        }
        store.set_trusted_files(self.project.root(), &self.approved)
    }

    /// Approves `.mcp.json` after the user's own change to it, with the scripts of a server that they added.
    pub fn approve_servers(&mut self, store: &Store, masker: &Masker, added: &[String]) -> Result<()> {
        let scripts = self.scripts_named_in(added);
        self.approve_where(store, masker, |name| name == MCP_FILE || scripts.iter().any(|script| script == name))
    }

    pub fn is_pending(&self, name: &str) -> bool {
        self.pending().any(|file| file.name == name)
    }
}
