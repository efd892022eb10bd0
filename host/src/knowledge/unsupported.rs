//! What other agents' files say that has no effect here, for `context doctor`.

use std::collections::BTreeMap;

use super::document::Document;
use super::{Library, TurnSettings};
use crate::config::{codex_home, expand_home};
use crate::conversation::text::shorten;

/// Frontmatter keys as `Document::keys` spells them. Those that take effect, and those that only describe.
const SKILL_KEYS: &str = "name description when-to-use argument-hint disable-model-invocation user-invocable allowed-tools \
                          disallowed-tools model compact-rules metadata license compatibility version author tags";
const AGENT_KEYS: &str = "name description tools disallowedtools model skills maxturns color";

const NO_SUCH_THING: &str = "is not supported";
/// Files in a folder for Claude Code or for Codex, and what there is to say of each.
const CLAUDE_FILES: [&str; 4] = ["output-styles", "workflows", "agent-memory", "keybindings.json"];
const CODEX_FILES: [(&str, &str); 5] = [
    ("config.toml", "is not read here. Add its servers with `context mcp add`"),
    ("hooks.json", "is not read here. Put its hooks in .context/settings.json"),
    ("rules", "is not enforced here. Put its rules in .context/settings.json"),
    ("agents", "is not read here. Write each as Markdown in .context/agents"),
    ("prompts", "is not read here. Move its files to a folder of commands"),
];
/// `context import` deals with the first ones, where they are the user's own.
const IMPORTED_CODEX_FILES: usize = 3;

impl Library {
    /// One sentence for each finding.
    pub fn unsupported(&self) -> Vec<String> {
        let skills = self.skills();
        let prompts = self.prompts();
        let roles = self.agent_roles();
        let mut findings = [self.instructions().faults, skills.faults, prompts.faults, roles.faults].concat();
        let mut owners: BTreeMap<(&str, String), Vec<&str>> = BTreeMap::new();
        let commands =
            prompts.items.iter().filter_map(|prompt| Some(("command", &prompt.name, prompt.command_text()?)));
        for (kind, name, text) in
            skills.items.iter().map(|skill| ("skill", &skill.name, skill.text.as_str())).chain(commands)
        {
            let document = Document::parse(text);
            findings.extend(TurnSettings::read(&document, name).notices);
            for key in document.keys().into_iter().filter(|key| !is_among(key, SKILL_KEYS)) {
                owners.entry((kind, key)).or_default().push(name);
            }
        }
        for role in &roles.items {
            let is_heeded = |key: &str| is_among(key, AGENT_KEYS) || key == "permissionmode" && role.only_reads;
            for key in role.keys.iter().filter(|key| !is_heeded(key)) {
                owners.entry(("subagent", key.clone())).or_default().push(&role.name);
            }
        }
        for ((kind, key), names) in owners {
            findings.push(format!("A {kind}'s `{key}` does nothing here: {}", shorten(&names.join(", "), 200)));
        }
        for (file, keys) in &self.permissions.loaded().unsupported {
            findings.push(format!("In {file}, these do nothing here: {}", keys.join(", ")));
        }
        findings.extend(self.unread_files());
        findings
    }

    fn unread_files(&self) -> Vec<String> {
        let mut files = Vec::new();
        for folder in self.project_folders().iter().filter(|_| !self.project.is_whole_home()) {
            files.extend(CLAUDE_FILES.map(|name| (folder.join(".claude").join(name), NO_SUCH_THING)));
            files.extend(CODEX_FILES.map(|(name, words)| (folder.join(".codex").join(name), words)));
        }
        files.extend(CLAUDE_FILES.map(|name| (expand_home("~/.claude").join(name), NO_SUCH_THING)));
        files.extend(CODEX_FILES[IMPORTED_CODEX_FILES..].iter().map(|(name, words)| (codex_home().join(name), *words)));
        files.retain(|(path, _)| path.exists());
        files.iter().map(|(path, words)| format!("{} {words}", self.project.display(path))).collect()
    }
}

fn is_among(key: &str, keys: &str) -> bool {
    keys.split_whitespace().any(|known| known == key)
}
