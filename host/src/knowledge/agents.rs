//! Subagent files: a prompt, the tools and the model for one kind of task.

use std::collections::HashSet;

use context_language::message;
use context_permissions::ToolFilter;

use super::document::Document;
use super::{Found, Library, Place};
use crate::config::expand_home;
use crate::conversation::text::shorten;

/// The most of the system prompt that they may take, however many there are.
const CATALOGUE_BYTES: usize = 4000;

/// Nothing in it grants a right, so a project's needs no trust. The default is a subagent with no file.
#[derive(Clone, Default)]
pub struct AgentRole {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub tools: ToolFilter,
    pub model: Option<String>,
    /// The skills that it starts with.
    pub skills: Vec<String>,
    pub max_steps: Option<u32>,
    pub only_reads: bool,
    /// Those of its file's frontmatter.
    pub keys: Vec<String>,
}

impl AgentRole {
    /// The kinds that models know from Claude Code, and ask for unprompted.
    pub fn built_in(name: &str) -> Option<AgentRole> {
        let only_reads = match name.to_lowercase().as_str() {
            "general-purpose" => false,
            "explore" | "plan" => true,
            _ => return None,
        };
        Some(AgentRole { name: name.into(), only_reads, ..AgentRole::default() })
    }

    /// `None` for a file with no name, such as a README.
    fn read(text: &str, prefix: &str) -> Option<AgentRole> {
        let document = Document::parse(text);
        let allowed = document.items("tools");
        Some(AgentRole {
            name: format!("{prefix}{}", shorten(&document.text("name")?, 64)),
            description: document.description(),
            prompt: document.body.into(),
            tools: ToolFilter::new(&allowed, &document.items("disallowedTools")),
            model: document.word("model"),
            skills: document.items("skills"),
            max_steps: document.word("maxTurns").and_then(|steps| steps.parse().ok()).filter(|&steps| steps > 0),
            only_reads: document.word("permissionMode").is_some_and(|mode| mode == "plan"),
            keys: document.keys(),
        })
    }
}

impl Library {
    /// The nearest of a project's comes before one of the same name further up, and before the user's.
    pub fn agent_roles(&self) -> Found<AgentRole> {
        let own = [self.config.path().join("agents"), expand_home("~/.claude/agents")];
        let mut found = Found::default();
        let mut names = HashSet::new();
        for Place { folder, owner, prefix } in self.places(&[".context/agents", ".claude/agents"], own, "agents") {
            let documents = self.documents_in(&folder, owner);
            found.faults.extend(documents.faults);
            for (path, text) in documents.items {
                match AgentRole::read(&self.with_project_folder(&text), &prefix) {
                    Some(role) => found.items.extend(names.insert(role.name.to_lowercase()).then_some(role)),
                    None if Document::parse(&text).keys().is_empty() => {}
                    None => found.faults.push(message!("{}: it has no name", self.skipped(&path))),
                }
            }
        }
        found
    }
}

impl Found<AgentRole> {
    /// Descriptions shrink until all fit, and past that only names are given.
    pub fn catalogue(&self) -> String {
        for characters in [1024, 250, 100] {
            let lines =
                self.items.iter().map(|role| format!("- {}: {}\n", role.name, shorten(&role.description, characters)));
            let text: String = lines.collect();
            if text.len() <= CATALOGUE_BYTES {
                return text.trim_end().into();
            }
        }
        shorten(&self.names(), CATALOGUE_BYTES).into()
    }

    pub fn names(&self) -> String {
        self.items.iter().map(|role| role.name.as_str()).collect::<Vec<_>>().join(", ")
    }
}
