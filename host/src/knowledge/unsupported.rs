//! What other agents' files say that has no effect here, for `context doctor`.

use std::collections::BTreeMap;

use context_language::{Message, Phrase, message, phrase};

use super::document::Document;
use super::{Library, TurnSettings};
use crate::config::{codex_home, expand_home};
use crate::conversation::text::shorten;

/// Frontmatter keys as `Document::keys` spells them. Those that take effect, and those that only describe.
const SKILL_KEYS: &str = "name description when-to-use argument-hint disable-model-invocation user-invocable allowed-tools \
                          disallowed-tools model compact-rules metadata license compatibility version author tags";
const AGENT_KEYS: &str = "name description tools disallowedtools model skills maxturns color";

const NO_SUCH_THING: Phrase = phrase!("is not supported");
/// Files in a folder for Claude Code or for Codex, and what there is to say of each.
const CLAUDE_FILES: [&str; 4] = ["output-styles", "workflows", "agent-memory", "keybindings.json"];
const CODEX_FILES: [(&str, Phrase); 5] = [
    ("config.toml", phrase!("is not read here. Add its servers with `context mcp add`")),
    ("hooks.json", phrase!("is not read here. Put its hooks in .context/settings.json")),
    ("rules", phrase!("is not enforced here. Put its rules in .context/settings.json")),
    ("agents", phrase!("is not read here. Write each as Markdown in .context/agents")),
    ("prompts", phrase!("is not read here. Move its files to a folder of commands")),
];
/// `context import` deals with the first ones, where they are the user's own.
const IMPORTED_CODEX_FILES: usize = 3;

impl Library {
    /// One sentence for each finding.
    pub fn unsupported(&self) -> Vec<Message> {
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
            findings.push(unheeded_key(kind, &key, &shorten(&names.join(", "), 200)));
        }
        for (file, keys) in &self.permissions.loaded().unsupported {
            let keys = keys.iter().cloned().reduce(|all, next| message!("{all}, {next}")).unwrap_or_default();
            findings.push(message!("In {file}, these do nothing here: {keys}"));
        }
        findings.extend(self.unread_files());
        findings
    }

    fn unread_files(&self) -> Vec<Message> {
        let mut files = Vec::new();
        for folder in self.project_folders().iter().filter(|_| !self.project.is_whole_home()) {
            files.extend(CLAUDE_FILES.map(|name| (folder.join(".claude").join(name), NO_SUCH_THING)));
            files.extend(CODEX_FILES.map(|(name, words)| (folder.join(".codex").join(name), words)));
        }
        files.extend(CLAUDE_FILES.map(|name| (expand_home("~/.claude").join(name), NO_SUCH_THING)));
        files.extend(CODEX_FILES[IMPORTED_CODEX_FILES..].iter().map(|(name, words)| (codex_home().join(name), *words)));
        files.retain(|(path, _)| path.exists());
        files.iter().map(|(path, words)| message!("{} {words}", self.project.display(path))).collect()
    }
}

fn unheeded_key(kind: &str, key: &str, names: &str) -> Message {
    match kind {
        "skill" => message!("A skill's `{key}` does nothing here: {names}"),
        "command" => message!("A command's `{key}` does nothing here: {names}"),
        _ => message!("A subagent's `{key}` does nothing here: {names}"),
    }
}

fn is_among(key: &str, keys: &str) -> bool {
    keys.split_whitespace().any(|known| known == key)
}
