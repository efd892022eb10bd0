//! The rules in force, gathered from flags, settings and the user's saved answers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::rule::{Files, Rule};
use crate::config::{HookSettings, PermissionMode, PermissionSettings, Settings};
use crate::project::Project;
use crate::project::trust::ProjectSettings;
use crate::store::Store;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Effect {
    /// Run without a question
    Allow,
    /// Always ask
    Ask,
    /// Always refuse
    Deny,
}

/// What the command line says.
#[derive(Clone, Default)]
pub struct Flags {
    pub mode: Option<PermissionMode>,
    pub allowed: Vec<Rule>,
    pub denied: Vec<Rule>,
    pub directories: Vec<String>,
}

pub struct Entry {
    pub effect: Effect,
    pub rule: Rule,
    pub source: String,
    files: Vec<Files>,
}

#[derive(Default)]
pub struct Policy {
    pub entries: Vec<Entry>,
    /// Folders that count as part of the project, and where each was named.
    pub directories: Vec<(PathBuf, String)>,
    pub default_mode: PermissionMode,
    /// The user's, and a trusted project's.
    pub hooks: Vec<HookSettings>,
    /// The project's settings files, if they await the user's trust.
    pub untrusted: Vec<&'static str>,
}

impl Effect {
    pub fn name(self) -> &'static str {
        match self {
            Effect::Allow => "allow",
            Effect::Ask => "ask",
            Effect::Deny => "deny",
        }
    }
}

impl Policy {
    pub fn load(project: &Project, store: &Store, settings: &Settings, flags: &Flags) -> Result<Policy> {
        let mut policy = Policy { hooks: vec![settings.hooks.clone()], ..Policy::default() };
        policy.add_settings(&settings.permissions, "your settings", project)?;
        let own = ProjectSettings::read(project.original());
        if own.is_trusted(store, project.original())? {
            for (name, settings) in own.parsed()? {
                let users_mode = policy.default_mode;
                policy.add_settings(&settings.permissions, name, project)?;
                policy.hooks.push(settings.hooks);
                // Only the user can switch the sandbox off.
                if policy.default_mode == PermissionMode::Bypass {
                    policy.default_mode = users_mode;
                }
            }
        } else {
            policy.untrusted = own.names().collect();
        }
        for (effect, text, literal) in store.saved_rules(project.original().root())? {
            let effect = clap::ValueEnum::from_str(&effect, false).map_err(anyhow::Error::msg)?;
            policy.add(effect, Rule::parse(&text, literal)?, "saved for this project", project);
        }
        for (effect, rules) in [(Effect::Allow, &flags.allowed), (Effect::Deny, &flags.denied)] {
            rules.iter().for_each(|rule| policy.add(effect, rule.clone(), "the command line", project));
        }
        for directory in &flags.directories {
            let path = project.original().resolve(directory);
            ensure!(path.is_dir(), "--add-dir: {} is not a folder", path.display());
            policy.directories.push((path, "the command line".into()));
        }
        Ok(policy)
    }

    fn add_settings(&mut self, settings: &PermissionSettings, source: &str, project: &Project) -> Result<()> {
        for (effect, rules) in
            [(Effect::Allow, &settings.allow), (Effect::Ask, &settings.ask), (Effect::Deny, &settings.deny)]
        {
            for text in rules {
                self.add(
                    effect,
                    Rule::parse(text, false).with_context(|| format!("there is a mistake in {source}"))?,
                    source,
                    project,
                );
            }
        }
        self.directories.extend(
            settings.additional_directories.iter().map(|path| (project.original().resolve(path), source.into())),
        );
        let mode = settings.default_mode.as_deref().and_then(|mode| clap::ValueEnum::from_str(mode, true).ok());
        self.default_mode = mode.unwrap_or(self.default_mode);
        Ok(())
    }

    fn add(&mut self, effect: Effect, rule: Rule, source: &str, project: &Project) {
        let scope = rule
            .scope
            .as_deref()
            .filter(|_| ["Read", "Edit", "Write", "Grep", "Glob"].iter().any(|tool| rule.is(tool)));
        // To Claude Code, one leading slash means the project's root. A restriction holds under both readings.
        let rooted =
            scope.filter(|scope| effect != Effect::Allow && scope.starts_with('/')).map(|scope| format!(".{scope}"));
        let files =
            scope.into_iter().chain(rooted.as_deref()).map(|scope| Files::of(scope, rule.literal, project)).collect();
        self.entries.push(Entry { effect, rule, source: source.into(), files });
    }

    /// Words for the user, if the project has settings that are being ignored.
    pub fn distrust(&self) -> Option<String> {
        let files = self.untrusted.join(", ");
        (!files.is_empty()).then(|| {
            format!("Ignoring {files}, which you have not approved as it stands. `context trust` shows it and asks")
        })
    }

    pub fn rules(&self, effect: Effect, tool: &str) -> impl Iterator<Item = &Rule> + Clone {
        self.entries.iter().filter(move |entry| entry.effect == effect && entry.rule.is(tool)).map(|entry| &entry.rule)
    }

    /// Whether a rule names this file. One about reading holds for every tool that reads, and so for writing.
    pub fn names(&self, effect: Effect, writes: bool, path: &Path) -> bool {
        self.file_entries(effect, writes).flat_map(|entry| &entry.files).any(|files| files.cover(path))
    }

    /// The files and folders that rules name without a glob.
    pub fn bases(&self, effect: Effect, writes: bool) -> impl Iterator<Item = PathBuf> {
        self.file_entries(effect, writes).flat_map(|entry| &entry.files).filter_map(|files| files.base.clone())
    }

    fn file_entries(&self, effect: Effect, writes: bool) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| {
            let is_about_writing = entry.rule.is("Edit") || entry.rule.is("Write");
            // What may be written may be read, and what may not be read may not be written.
            entry.effect == effect && (is_about_writing == writes || is_about_writing == (effect == Effect::Allow))
        })
    }
}
