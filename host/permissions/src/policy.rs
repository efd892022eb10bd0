//! The rules in force, ready to be matched.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use context_language::Message;
use ignore::gitignore::Gitignore;

use crate::call::FileUse;
use crate::command_pattern::CommandPattern;
use crate::path_pattern::{self, Anchors, PathPattern, PathRegex, Resolve};
use crate::rule::{Effect, Rule};
use crate::tool_names::{self, BASH, ENV, OUTSIDE, SKILL};
use crate::wildcard;

/// Endings that ordinary files have too, so that a rule for all of them does not single out a secret.
const COMMON_ENDINGS: [&str; 11] = ["json", "yml", "yaml", "toml", "xml", "ini", "txt", "md", "sh", "js", "py"];

/// The rules of one effect from one source, in the order in which they were written.
#[derive(Clone)]
pub struct RuleList {
    pub source: Message,
    pub effect: Effect,
    pub rules: Vec<Rule>,
    pub anchors: Anchors,
}

pub struct PolicyEntry {
    pub effect: Effect,
    pub rule: Rule,
    pub source: Message,
    pub(crate) command: Option<CommandPattern>,
    usage: Option<FileUse>,
    paths: Vec<PathPattern>,
}

#[derive(Default)]
pub struct Policy {
    pub entries: Vec<PolicyEntry>,
    /// Whether reading outside the project is refused rather than asked about.
    pub denies_outside_reads: bool,
    /// Matches each name that a restriction's glob could end in, which spares most paths the full test.
    restricted_names: OnceLock<Gitignore>,
}

impl PolicyEntry {
    pub(crate) fn new(
        effect: Effect,
        rule: Rule,
        source: &Message,
        anchors: &Anchors,
        resolve: Resolve,
    ) -> PolicyEntry {
        let usage = rule.file_usage();
        let mut paths = Vec::new();
        match rule.specifier.as_deref().filter(|_| usage.is_some()) {
            Some(path) if rule.is_literal => paths.push(PathPattern::literal(path, anchors)),
            Some(path) if !path.starts_with('!') => {
                let pattern = PathPattern::new(path.trim(), effect.restricts(), anchors, resolve);
                paths.extend(pattern.behind_links(resolve));
                paths.push(pattern);
            }
            _ => {}
        }
        let command = CommandPattern::new(&rule).filter(|_| rule.is_in_family(BASH) || rule.is(OUTSIDE));
        PolicyEntry { effect, rule, source: source.clone(), command, usage, paths }
    }

    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.paths.iter().any(|pattern| pattern.covers(path))
    }

    /// Whether it is about this use of files. What may be written may be read, and what may not be read may not be
    /// written.
    pub(crate) fn concerns(&self, usage: FileUse) -> bool {
        let wider = if self.effect.restricts() { FileUse::Read } else { FileUse::Write };
        self.usage == Some(usage) || self.usage == Some(wider)
    }

    pub fn restricts_files(&self) -> bool {
        self.effect.restricts() && self.usage.is_some()
    }

    pub fn restricts_reading(&self) -> bool {
        self.effect.restricts() && self.usage == Some(FileUse::Read)
    }

    /// The folders under which only a search can tell which files it names.
    pub fn searched_folders(&self) -> Vec<PathBuf> {
        self.paths.iter().flat_map(PathPattern::searched_folders).collect()
    }
}

impl Policy {
    pub fn new(lists: &[RuleList], resolve: Resolve) -> Policy {
        let mut entries: Vec<PolicyEntry> = Vec::new();
        for list in lists {
            let start = entries.len();
            for rule in &list.rules {
                let entry = PolicyEntry::new(list.effect, rule.clone(), &list.source, &list.anchors, resolve);
                let exception = rule.specifier.as_deref().and_then(|path| path.strip_prefix('!'));
                if let Some(exception) = exception.filter(|_| !rule.is_literal) {
                    let earlier = entries[start..].iter_mut().filter(|earlier| earlier.usage == entry.usage);
                    for pattern in earlier.flat_map(|earlier| &mut earlier.paths) {
                        pattern.except(exception);
                    }
                }
                entries.push(entry);
            }
        }
        Policy { entries, ..Policy::default() }
    }

    pub(crate) fn with_effect(&self, effect: Effect) -> impl Iterator<Item = &PolicyEntry> + Clone {
        self.entries
            .iter()
            .filter(move |entry| entry.effect == effect && (effect.restricts() || !entry.rule.is_too_broad_to_allow()))
    }

    /// The rule that names a whole tool, or its family.
    pub(crate) fn whole_tool_rule(&self, effect: Effect, tool: &str) -> Option<&Rule> {
        let names_it = |rule: &&Rule| {
            rule.specifier.is_none()
                && (tool_names::stands_for(&rule.tool, tool)
                    || tool_names::families_of(tool).any(|family| tool_names::stands_for(&rule.tool, family)))
        };
        self.with_effect(effect).map(|entry| &entry.rule).find(names_it)
    }

    /// Whether every call to a tool would be refused, so that the model need not hear of it.
    pub fn forbids(&self, tool: &str) -> bool {
        self.whole_tool_rule(Effect::Deny, tool).is_some()
    }

    /// Whether a rule keeps this skill from the model.
    pub fn forbids_skill(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.effect == Effect::Deny && names_skill(&entry.rule, name))
    }

    /// The rule of this effect that covers this use of a file.
    pub fn file_rule(&self, effect: Effect, usage: FileUse, path: &Path) -> Option<&Rule> {
        let mut entries = self.with_effect(effect).filter(|entry| entry.concerns(usage));
        entries.find(|entry| entry.covers(path)).map(|entry| &entry.rule)
    }

    /// The strictest effect that a restriction has on this use of a file.
    pub fn restriction(&self, usage: FileUse, path: &Path) -> Option<Effect> {
        [Effect::Deny, Effect::Ask].into_iter().find(|&effect| self.file_rule(effect, usage, path).is_some())
    }

    /// A quick test of one name in a path. If it fails for every name, only the literal paths can be restricted.
    pub fn may_restrict_name(&self, name: &Path) -> bool {
        let names = self.restricted_names.get_or_init(|| {
            let lines: Vec<_> = self.restricting_patterns().filter_map(PathPattern::last_name).collect();
            path_pattern::compile(lines.iter().map(String::as_str), true)
        });
        names.matched(name, false).is_ignore()
    }

    /// The paths that restrictions name without a wildcard.
    pub fn restricted_literals(&self) -> impl Iterator<Item = &PathBuf> {
        self.restricting_patterns().flat_map(|pattern| &pattern.literals)
    }

    pub fn restricts_files(&self) -> bool {
        self.restricting_patterns().next().is_some()
    }

    fn restricting_patterns(&self) -> impl Iterator<Item = &PathPattern> {
        self.entries.iter().filter(|entry| entry.effect.restricts()).flat_map(|entry| &entry.paths)
    }

    /// The paths that allow rules open for this use, without a wildcard.
    pub fn allowed_literals(&self, usage: FileUse) -> impl Iterator<Item = &PathBuf> {
        let entries = self.with_effect(Effect::Allow).filter(move |entry| entry.concerns(usage));
        entries.flat_map(|entry| &entry.paths).flat_map(|pattern| &pattern.literals)
    }

    /// What the deny rules that were written about this use cover.
    pub fn denied_regexes(&self, usage: FileUse) -> Vec<PathRegex> {
        let entries = self.with_effect(Effect::Deny).filter(|entry| entry.usage == Some(usage));
        entries.flat_map(|entry| &entry.paths).flat_map(PathPattern::regexes).collect()
    }

    /// Whether an allow rule singles this file out. A rule for a whole folder does not open the secrets and settings
    /// in it, and neither does one for all files of an ordinary kind.
    pub fn opens(&self, usage: FileUse, path: &Path) -> bool {
        let mut decoy = path.with_file_name("any-other-file");
        if let Some(ending) = path.extension().filter(|ending| COMMON_ENDINGS.iter().any(|common| ending == common)) {
            decoy.set_extension(ending);
        }
        let mut entries = self.with_effect(Effect::Allow).filter(|entry| entry.concerns(usage));
        entries.any(|entry| entry.covers(path) && !entry.covers(&decoy))
    }

    /// The ports of the user's own servers that commands may reach.
    pub fn open_ports(&self) -> Vec<u16> {
        let named_with = |effect| {
            let by_host = self.host_patterns(effect).filter_map(|pattern| pattern.local_port());
            self.with_effect(effect).filter_map(|entry| entry.rule.port()).chain(by_host)
        };
        let restricted: Vec<_> = named_with(Effect::Deny).chain(named_with(Effect::Ask)).collect();
        named_with(Effect::Allow).filter(|port| !restricted.contains(port)).collect()
    }

    /// Whether commands get an environment variable, if a rule says so either way.
    pub fn passes_variable(&self, name: &str) -> Option<bool> {
        let names_it = |entry: &&PolicyEntry| match &entry.rule.specifier {
            _ if !entry.rule.is(ENV) => false,
            // Windows takes a variable's name in any letter case.
            Some(pattern) if cfg!(windows) => wildcard::matches(&pattern.to_uppercase(), &name.to_uppercase()),
            Some(pattern) => wildcard::matches(pattern, name),
            None => false,
        };
        let effects = self.entries.iter().filter(names_it).map(|entry| entry.effect == Effect::Allow);
        effects.reduce(|passes, also_passes| passes && also_passes)
    }
}

/// `Skill(deploy *)` is Claude Code's way to cover a skill with any arguments.
pub(crate) fn names_skill(rule: &Rule, name: &str) -> bool {
    let Some(pattern) = rule.specifier.as_deref().filter(|_| rule.is(SKILL)) else { return false };
    let pattern = pattern.trim_start_matches('/').to_lowercase();
    let name = name.trim_start_matches('/').to_lowercase();
    wildcard::matches_words(&pattern, &name) || wildcard::matches(&pattern, &name)
}
