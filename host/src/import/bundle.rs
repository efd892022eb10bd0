//! A Claude Code plugin: a folder of skills, commands, subagents, hooks and servers. We keep a copy, so that what runs
//! stays what the user approved.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::{Message, counted, message};
use serde_json::Value;

use super::claude::SOURCE;
use super::{Finder, Item};
use crate::knowledge::skill_import::copy_folder;
use crate::mcp::config::{Definition, Transport};
use crate::project::trust::files_under;
use crate::sys::{self, RealPath};

const ROOT: &str = "CLAUDE_PLUGIN_ROOT";
const DATA: &str = "CLAUDE_PLUGIN_DATA";
/// The folders that are read in the copy, and what each holds.
const FOLDERS: [(&str, Count); 3] = [
    ("skills", |number| counted(number, "skill")),
    ("commands", |number| counted(number, "command")),
    ("agents", |number| counted(number, "subagent")),
];

type Count = fn(usize) -> Message;

pub struct Bundle {
    original: PathBuf,
    copy: PathBuf,
}

impl Bundle {
    pub fn describe(&self) -> Message {
        let entries = |folder: &str| self.original.join(folder).read_dir().map_or(0, Iterator::count);
        let parts =
            FOLDERS.iter().filter(|(folder, _)| entries(folder) > 0).map(|(folder, count)| count(entries(folder)));
        match parts.reduce(|all, next| message!("{all}, {next}")) {
            Some(parts) => message!("has {parts}"),
            None => message!("is copied"),
        }
    }

    fn variables(&self) -> [(&'static str, String); 2] {
        [(ROOT, self.copy.display().to_string()), (DATA, self.copy.join(".data").display().to_string())]
    }

    fn filled(&self, text: &str) -> String {
        self.variables()
            .iter()
            .fold(text.into(), |text: String, (name, value)| text.replace(&format!("${{{name}}}"), value))
    }

    /// The copy appears whole or not at all.
    pub fn copy(&self) -> Result<()> {
        let place = self.copy.parent().unwrap_or(&self.copy);
        sys::create_private_dir(place)?;
        let draft = tempfile::Builder::new().prefix(".import-").tempdir_in(place)?;
        let folder = draft.path().real_path()?.join("bundle");
        copy_folder(&self.original, &folder)?;
        fs::create_dir_all(folder.join(".data"))?;
        // Through a link, the write would change a file that is not ours.
        let is_own_text = |path: &PathBuf| {
            path.extension().is_some_and(|ending| ending == "md") && path.real_path().is_ok_and(|real| real == *path)
        };
        for path in FOLDERS.iter().flat_map(|(name, _)| files_under(&folder.join(name))).filter(is_own_text) {
            if let Ok(text) = fs::read_to_string(&path)
                && self.filled(&text) != text
            {
                fs::write(&path, self.filled(&text))?;
            }
        }
        Ok(fs::rename(folder, &self.copy)?)
    }

    /// A hook gets the folders as variables, because its scripts may read those too.
    fn adapt_hook(&self, hook: &mut Value) {
        let Some(command) = hook["command"].as_str().map(str::to_owned) else { return };
        let assignments = self.variables().map(|(name, value)| format!("{name}={value}"));
        match hook["args"].as_array().cloned() {
            Some(arguments) => {
                let words = [command.as_str()].into_iter().chain(arguments.iter().filter_map(Value::as_str));
                hook["args"] = assignments.into_iter().chain(words.map(|word| self.filled(word))).collect();
                hook["command"] = "env".into();
            }
            None => {
                let quoted = shlex::try_join(assignments.iter().map(String::as_str)).unwrap_or_default();
                hook["command"] = format!("export {quoted}; {command}").into();
            }
        }
    }

    fn adapt_server(&self, mut definition: Definition) -> Definition {
        for text in definition.texts() {
            *text = self.filled(text);
        }
        if definition.transport() == Transport::Stdio {
            // As a default, the folder is not taken for a secret.
            definition.env.extend(self.variables().map(|(name, value)| (name.into(), format!("${{{name}:-{value}}}"))));
        }
        definition
    }
}

impl Finder<'_> {
    pub(super) fn add_bundle(&mut self, name: &str, original: PathBuf) {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let bundle = Bundle { copy: self.dependencies.config.bundles().join(&name), original };
        let title = message!("Plugin {name}");
        if bundle.copy.exists() || self.findings.items.iter().any(|item| item.title == title) {
            return;
        }
        if !bundle.original.is_dir() {
            return self.skip(title, message!("its folder is gone"));
        }
        let manifest: Value = self.read_json(&bundle.original.join(".claude-plugin/plugin.json"));
        for key in ["skills", "commands", "agents", "lspServers", "outputStyles"]
            .iter()
            .filter(|key| !manifest[**key].is_null())
        {
            self.skip(
                message!("The `{key}` in the manifest of the plugin {name}"),
                message!("only the usual folders are read"),
            );
        }
        let mut changes = Vec::new();
        for mut events in self.sections(&bundle.original, &manifest, "hooks", "hooks/hooks.json") {
            let groups = events
                .as_object_mut()
                .into_iter()
                .flat_map(|events| events.values_mut())
                .filter_map(Value::as_array_mut)
                .flatten();
            for hook in groups.filter_map(|group| group.get_mut("hooks")?.as_array_mut()).flatten() {
                bundle.adapt_hook(hook);
            }
            changes.extend(self.hooks(&message!("the plugin {name}"), &events));
        }
        for servers in self.sections(&bundle.original, &manifest, "mcpServers", ".mcp.json") {
            for (name, definition) in servers.as_object().into_iter().flatten() {
                let definition =
                    serde_json::from_value(definition.clone()).map(|definition| bundle.adapt_server(definition));
                changes.extend(self.server(name, definition.map_err(Into::into)));
            }
        }
        self.findings.items.push(Item { source: SOURCE, title, changes, bundle: Some(bundle) });
    }

    /// Hooks and servers can be in their usual file, in the manifest, or in files that the manifest names.
    fn sections(&mut self, folder: &Path, manifest: &Value, key: &str, usual_file: &str) -> Vec<Value> {
        let entries = manifest[key].as_array().cloned().unwrap_or_else(|| vec![manifest[key].clone()]);
        let mut sections = Vec::new();
        for entry in entries.into_iter().chain([usual_file.into()]) {
            let mut section = entry.as_str().map(|file| self.read_json(&folder.join(file))).unwrap_or(entry);
            section = section.get(key).cloned().unwrap_or(section);
            if section.is_object() && !sections.contains(&section) {
                sections.push(section);
            }
        }
        sections
    }
}
