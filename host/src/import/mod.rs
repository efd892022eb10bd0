//! Finds the parts of the user's Claude Code and Codex set-up that are not read in place, because they run programs or
//! grant rights. Only files of settings are opened, and never one that holds those programs' logins.

mod bundle;
mod claude;
mod codex;

use std::path::Path;

use anyhow::Result;
use bundle::Bundle;
use context_language::{Message, ensure, message};
use context_permissions::{Effect, Rule};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::text_file::read_text;
use crate::config::{HOOK_EVENTS, json};
use crate::mcp::config::{self, Definition, ServerEntry};
use crate::mcp::{Dependencies, ServerScope};
use crate::project::files;

/// Claude Code keeps its history of projects in the same file as its servers.
const MAX_FILE_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Findings {
    /// Only what is not in use here yet.
    pub items: Vec<Item>,
    /// One sentence for each thing that cannot be brought in.
    pub skipped: Vec<Message>,
}

/// What the user approves or leaves as one.
pub struct Item {
    /// The agent that it comes from.
    pub source: &'static str,
    pub title: Message,
    changes: Vec<Change>,
    bundle: Option<Bundle>,
}

enum Change {
    Server(Box<ServerEntry>),
    Rule(Effect, String),
    /// An event, and a matcher with its hooks.
    Hooks(String, Value),
}

struct Finder<'a> {
    dependencies: &'a Dependencies,
    /// The user's own settings as they are now.
    settings: Value,
    findings: Findings,
}

pub fn find(dependencies: &Dependencies) -> Findings {
    let settings = json::lenient(&read_text(&dependencies.config.settings_file(), MAX_FILE_BYTES).unwrap_or_default());
    let mut finder = Finder { dependencies, settings, findings: Findings::default() };
    // That folder belongs to Claude Code, so nothing can be written there.
    if !dependencies.config.is_borrowed() {
        finder.claude();
        finder.codex();
    }
    finder.findings
}

fn items_of(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Finder<'_> {
    fn skip(&mut self, what: impl std::fmt::Display, reason: impl std::fmt::Display) {
        self.findings.skipped.push(message!("{what} cannot be imported: {reason:#}"));
    }

    /// A file that is missing or damaged gives the default.
    fn read<T: Default>(&mut self, path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> T {
        if !path.exists() {
            return T::default();
        }
        let parsed = read_text(path, MAX_FILE_BYTES).map_err(Into::into).and_then(|text| parse(&text));
        // A parser's complaint may quote a line that holds a secret.
        let first_line = |error: anyhow::Error| {
            std::fmt::from_fn(move |formatter| {
                formatter.write_str(error.to_string().lines().next().unwrap_or_default())
            })
        };
        parsed.map_err(|error| self.skip(path.display(), first_line(error))).unwrap_or_default()
    }

    fn read_json<T: DeserializeOwned + Default>(&mut self, path: &Path) -> T {
        self.read(path, json::parse)
    }

    fn add(&mut self, source: &'static str, title: Message, changes: Vec<Change>) {
        if !changes.is_empty() {
            self.findings.items.push(Item { source, title, changes, bundle: None });
        }
    }

    /// `None` if a server of that name is in use or has been found already, or if it is not one that we can run.
    fn server(&mut self, name: &str, definition: Result<Definition>) -> Option<Change> {
        let own_name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let mut found = self.findings.items.iter().flat_map(|item| &item.changes);
        if found.any(|change| matches!(change, Change::Server(other) if other.name == own_name))
            || config::has(&own_name, ServerScope::User, self.dependencies)
        {
            return None;
        }
        let definition = definition.and_then(|definition| {
            ensure!(ServerEntry::is_valid_name(&own_name), "its name is too long, or has two underscores in a row");
            Ok(definition)
        });
        let definition = definition.map_err(|error| self.skip(message!("The MCP server {name}"), error)).ok()?;
        if !definition.others.is_empty() {
            let keys: Vec<_> = definition.others.keys().cloned().collect();
            self.skip(
                message!("The {} of the MCP server {name}", keys.join(", ")),
                message!("there is no such setting here"),
            );
        }
        (!definition.disabled)
            .then(|| Change::Server(Box::new(ServerEntry { name: own_name, scope: ServerScope::User, definition })))
    }

    fn add_server(&mut self, source: &'static str, name: &str, definition: Result<Definition>) {
        let change = self.server(name, definition);
        self.add(source, message!("MCP server {name}"), Vec::from_iter(change));
    }

    fn add_rules(&mut self, source: &'static str, effect: Effect, texts: Vec<String>) {
        let mut changes = Vec::new();
        for text in texts {
            let is_known = items_of(&self.settings["permissions"][effect.name()]).contains(&text.as_str().into());
            match Rule::parse(&text, false).and_then(|rule| rule.check(effect)) {
                Ok(()) if is_known => {}
                Ok(()) => changes.push(Change::Rule(effect, text)),
                Err(error) => self.skip(message!("The rule {text}"), error),
            }
        }
        let title = match effect {
            Effect::Allow => message!("Rules that allow"),
            Effect::Ask => message!("Rules that ask"),
            Effect::Deny => message!("Rules that deny"),
        };
        self.add(source, title, changes);
    }

    /// One change for each matcher that is not in use yet. `events` is the `hooks` of a settings file.
    fn hooks(&mut self, owner: &Message, events: &Value) -> Vec<Change> {
        let mut changes = Vec::new();
        for (event, groups) in events.as_object().into_iter().flatten() {
            if !HOOK_EVENTS.contains(&event.as_str()) {
                self.skip(message!("The {event} hooks of {owner}"), message!("there is no such event here"));
                continue;
            }
            for group in items_of(groups).iter().filter(|group| group.is_object()) {
                let mut group = group.clone();
                let (commands, others): (Vec<_>, Vec<_>) =
                    items_of(&group["hooks"]).iter().cloned().partition(|hook| hook["command"].is_string());
                if !others.is_empty() {
                    self.skip(message!("A {event} hook of {owner}"), message!("it is not a command"));
                }
                group["hooks"] = commands.into();
                if !items_of(&group["hooks"]).is_empty() && !items_of(&self.settings["hooks"][event]).contains(&group) {
                    changes.push(Change::Hooks(event.clone(), group));
                }
            }
        }
        changes
    }

    fn add_hooks(&mut self, source: &'static str, events: &Value) {
        for change in self.hooks(&source.to_owned().into(), events) {
            self.add(source, message!("Hook"), vec![change]);
        }
    }
}

impl Change {
    fn describe(&self) -> Message {
        match self {
            Change::Server(entry) => message!("starts {}", entry.target_without_secrets()),
            Change::Rule(_, rule) => rule.clone().into(),
            Change::Hooks(event, group) => {
                let command_line = |hook: &Value| {
                    let words = [&hook["command"]].into_iter().chain(items_of(&hook["args"]));
                    words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
                };
                let commands = items_of(&group["hooks"]).iter().map(command_line).map(Message::from);
                let commands = commands.reduce(|all, next| message!("{all}, and {next}")).unwrap_or_default();
                message!("{event} runs {commands}")
            }
        }
    }
}

impl Item {
    /// All that it would run or allow.
    pub fn details(&self) -> Vec<Message> {
        self.bundle.iter().map(Bundle::describe).chain(self.changes.iter().map(Change::describe)).collect()
    }

    pub fn bring_in(self, dependencies: &Dependencies) -> Result<()> {
        let settings = dependencies.project.resolve(&dependencies.config.settings_file().to_string_lossy());
        if let Some(bundle) = &self.bundle {
            bundle.copy()?;
        }
        let mut servers = Vec::new();
        files::edit_json(&settings, |editor| {
            for change in self.changes {
                match change {
                    Change::Server(entry) => servers.push(*entry),
                    Change::Rule(effect, rule) => editor.push(&["permissions"], effect.name(), &rule)?,
                    Change::Hooks(event, group) => editor.push(&["hooks"], &event, &group)?,
                }
            }
            Ok(())
        })?;
        for entry in servers {
            config::add(entry, dependencies)?;
        }
        Ok(())
    }
}
