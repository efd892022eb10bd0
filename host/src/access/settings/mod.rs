//! Gathers the rules, hooks and folders in force from every source. What restricts counts from any settings file that
//! we can see. What allows counts only from the user, and from a project's files as the user approved them.

mod files;
mod warnings;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use context_language::{Message, ensure, message};
use context_permissions::{Anchors, Effect, FileUse, PermissionMode, Policy, Rule, RuleList};
use files::{Owner, Readings, SettingsFile};

use crate::config::{ConfigDir, HookSettings, PolicyFile};
use crate::project::Project;
use crate::project::trust::ProjectTrust;
use crate::sandbox::{self, Toolchains};
use crate::store::{EVERY_PROJECT, Store};

/// What the command line says.
#[derive(Clone, Default)]
pub struct Flags {
    pub mode: Option<PermissionMode>,
    pub allowed: Vec<Rule>,
    pub denied: Vec<Rule>,
    pub directories: Vec<String>,
}

pub struct HookSource {
    pub hooks: HookSettings,
    /// The project's file that they are from, which must still be approved when one is to run. This is `None` for the
    /// user's own.
    pub project_file: Option<String>,
    /// Whether that file was approved when they were read from it.
    pub was_approved: bool,
}

/// All that the sources said when they were read.
pub struct Loaded {
    pub policy: Arc<Policy>,
    /// The folders that count as part of the project, and where each was named.
    pub directories: Vec<(PathBuf, Message)>,
    pub default_mode: PermissionMode,
    pub bypass_disabled_by: Option<Message>,
    pub hooks: Vec<HookSource>,
    /// The servers of `.mcp.json` that must not start.
    pub disabled_servers: Vec<String>,
    /// For commands, hooks and MCP servers. A later one replaces an earlier one of its name.
    pub variables: Vec<(String, String)>,
    /// Each file that has keys or hooks which do nothing here, with those.
    pub unsupported: Vec<(Message, Vec<Message>)>,
    /// The project's files that await the user's trust.
    pub untrusted: Vec<String>,
    /// What could not be understood, each with its source.
    mistakes: Vec<Message>,
    pub(super) credentials: Vec<PathBuf>,
    /// The user's skills, which the model and commands may read.
    pub(super) skill_folders: Vec<PathBuf>,
    pub(super) scratch_folders: PathBuf,
    /// The top of a team member's worktree, which lies in our own folder.
    pub(super) worktree: Option<PathBuf>,
    project: Project,
    toolchains: OnceLock<Toolchains>,
    /// The restrictions from files that lie in the project.
    pub(super) project_restrictions: Vec<RuleList>,
    /// The last good reading of each file. It stays in force while that file is half saved or in a merge.
    parsed: HashMap<PathBuf, PolicyFile>,
    readings: Readings,
    decisions: Decisions,
}

/// What the user has decided outside any file.
#[derive(PartialEq)]
struct Decisions {
    saved: Vec<(String, String, bool)>,
    saved_everywhere: Vec<(String, String, bool)>,
    trust_digest: Option<String>,
    granted: Vec<Rule>,
    for_turn: Vec<(Effect, Rule)>,
    kept_lists: usize,
}

pub struct Sources<'a> {
    pub project: &'a Project,
    pub config: &'a ConfigDir,
    pub store: &'a Store,
    pub flags: &'a Flags,
    pub granted: &'a [Rule],
    pub for_turn: &'a [(Effect, Rule)],
    /// Restrictions that hold although their file may no longer have them.
    pub kept: &'a [RuleList],
}

/// A load that is under way.
struct Loader<'a> {
    sources: &'a Sources<'a>,
    trust: ProjectTrust,
    previous: Option<&'a Loaded>,
    loaded: Loaded,
    /// Each list, with its anchors before the added folders are known.
    lists: Vec<RuleList>,
    denies_outside_reads: bool,
    disables_hooks: bool,
}

impl Sources<'_> {
    fn decisions(&self) -> Result<Decisions> {
        let root = self.project.original().root();
        let saved = self.store.saved_rules(root)?;
        let trust_digest = self.store.trust_digest(root)?;
        let saved_everywhere = self.store.saved_rules(EVERY_PROJECT.as_ref())?;
        Ok(Decisions {
            saved,
            saved_everywhere,
            trust_digest,
            granted: self.granted.into(),
            for_turn: self.for_turn.into(),
            kept_lists: self.kept.len(),
        })
    }

    pub fn are_as_in(&self, loaded: &Loaded) -> Result<bool> {
        Ok(loaded.readings.are_current() && self.decisions()? == loaded.decisions)
    }

    pub fn load(&self, previous: Option<&Loaded>) -> Result<Loaded> {
        let project = self.project;
        let trust = ProjectTrust::read(project.original(), self.store)?;
        let loaded = Loaded {
            policy: Arc::default(),
            directories: Vec::new(),
            default_mode: PermissionMode::Default,
            bypass_disabled_by: None,
            hooks: Vec::new(),
            disabled_servers: Vec::new(),
            untrusted: trust.pending_names(),
            mistakes: Vec::new(),
            credentials: sandbox::credentials(self.config),
            variables: Vec::new(),
            unsupported: Vec::new(),
            skill_folders: self.skill_folders(),
            scratch_folders: project.resolve(&self.config.scratch_folders().to_string_lossy()),
            worktree: project.repository().filter(|_| project.is_worktree()).map(|repository| repository.top),
            project: project.clone(),
            toolchains: OnceLock::new(),
            project_restrictions: Vec::new(),
            parsed: HashMap::new(),
            readings: Readings::default(),
            decisions: self.decisions()?,
        };
        let mut loader = Loader {
            sources: self,
            trust,
            previous,
            loaded,
            lists: Vec::new(),
            denies_outside_reads: false,
            disables_hooks: false,
        };
        for file in files::around(project, self.config, &mut loader.loaded.readings) {
            loader.add_file(&file);
        }
        loader.add_decisions()?;
        for (folder, _) in loader.loaded.directories.clone() {
            for file in files::in_folder(&folder, project, Owner::Other) {
                loader.add_file(&file);
            }
        }
        Ok(loader.finish())
    }

    /// Our own are always among them, as the user may make those at any time.
    fn skill_folders(&self) -> Vec<PathBuf> {
        let [own, others @ ..] = self.config.skill_folders();
        let others = others.into_iter().chain([self.config.bundles()]).filter(|folder| folder.is_dir());
        [own].into_iter().chain(others).map(|folder| self.project.resolve(&folder.to_string_lossy())).collect()
    }

    /// The anchors of rules that are written for this project. Our own rules may spell an absolute path with one slash.
    fn own_anchors(&self) -> Anchors {
        let mut relative = vec![self.project.root().to_owned()];
        if self.project.is_worktree() {
            relative.push(self.project.original().root().into());
        }
        let rooted = relative.iter().cloned().chain(["/".into()]).collect();
        Anchors { relative, rooted, home: sandbox::home() }
    }
}

impl Loader<'_> {
    fn add_file(&mut self, file: &SettingsFile) {
        let Some(text) = self.loaded.readings.read_once(&file.path) else { return };
        let settings = match text.clone().map_err(Message::from).and_then(|text| PolicyFile::parse(&text)) {
            Ok(settings) => settings,
            Err(reason) => {
                let earlier = self.previous.and_then(|previous| previous.parsed.get(&file.path));
                self.loaded.mistakes.push(match earlier {
                    Some(_) => message!("{} cannot be read, so its earlier restrictions stay: {reason}", file.label()),
                    None => message!("{} cannot be read, so none of its rules apply: {reason}", file.label()),
                });
                let Some(earlier) = earlier else { return };
                PolicyFile { mistakes: Vec::new(), ..earlier.clone() }
            }
        };
        let may_allow = match file.owner {
            Owner::User => true,
            // The bytes that were read here must be the approved ones.
            Owner::Project => text.is_ok_and(|text| {
                self.trust.approved_text(&file.name).is_some_and(|own| own.replace("\r\n", "\n") == text)
            }),
            Owner::Other => false,
        };
        self.add_restrictions(file, &settings);
        self.add_mode(file, settings.default_mode.as_deref(), may_allow);
        if may_allow {
            self.add_rules(file, Effect::Allow, &settings.allow);
            let folders =
                settings.additional_directories.iter().map(|path| self.sources.project.original().resolve(path));
            self.loaded.directories.extend(folders.map(|folder| (folder, file.label())));
        }
        // The user's and the administrator's own files for Claude Code belong to no project.
        if may_allow || file.is_claudes && file.project_folders.is_empty() {
            self.add_rules(file, Effect::Allow, &settings.allowed_hosts);
            self.loaded.variables.extend(settings.variables.iter().cloned());
        }
        self.disables_hooks |= may_allow && settings.disables_hooks;
        if !settings.unsupported.is_empty() {
            self.loaded.unsupported.push((file.label(), settings.unsupported.clone()));
        }
        if file.owner == Owner::User || file.owner == Owner::Project && self.trust.was_ever_approved(&file.name) {
            let project_file = (file.owner == Owner::Project).then(|| file.name.clone());
            self.loaded.hooks.push(HookSource { hooks: settings.hooks.clone(), project_file, was_approved: may_allow });
        }
        self.loaded.parsed.insert(file.path.clone(), settings);
    }

    fn add_restrictions(&mut self, file: &SettingsFile, settings: &PolicyFile) {
        self.loaded.mistakes.extend(settings.mistakes.iter().map(|mistake| message!("In {}, {mistake}", file.label())));
        self.add_rules(file, Effect::Ask, &settings.ask);
        self.add_rules(file, Effect::Deny, &settings.deny);
        self.loaded.disabled_servers.extend(settings.disabled_servers.iter().cloned());
        self.denies_outside_reads |= settings.blocks_outside_reads;
        if settings.disables_bypass {
            self.loaded.bypass_disabled_by = Some(file.label());
        }
    }

    /// Files come from the widest to the nearest, and a later one may choose anew. One that may not allow can only
    /// tighten the mode, and only the user can switch the sandbox off.
    fn add_mode(&mut self, file: &SettingsFile, name: Option<&str>, may_allow: bool) {
        let Some(name) = name else { return };
        let Some(mode) = PermissionMode::from_setting(name) else {
            let mistake =
                message!("In {}, the defaultMode '{name}' is none of default, ask, plan and bypass", file.label());
            return self.loaded.mistakes.push(mistake);
        };
        let tightens = mode.restricts() && self.loaded.default_mode != PermissionMode::Plan;
        if tightens || may_allow && (mode != PermissionMode::Bypass || file.owner == Owner::User) {
            self.loaded.default_mode = mode;
        }
    }

    fn add_rules(&mut self, file: &SettingsFile, effect: Effect, texts: &[String]) {
        let mut rules = Vec::new();
        for text in texts {
            match Rule::parse_one_or_more(text) {
                Ok(found) => rules.extend(found),
                Err(error) => self.loaded.mistakes.push(message!(
                    "In {}, a rule under {} is skipped: {error}",
                    file.label(),
                    effect.name()
                )),
            }
        }
        let mut anchors = self.sources.own_anchors();
        if effect.restricts() {
            anchors.relative.extend(file.project_folders.iter().cloned());
            anchors.rooted.extend(file.project_folders.iter().cloned().chain(file.path.parent().map(Into::into)));
        } else if file.is_claudes {
            // To Claude Code, `/lib/**` is a folder of the project, and never the system's.
            anchors.rooted.retain(|folder| folder != Path::new("/"));
        }
        let has_restrictions = effect.restricts() && !rules.is_empty();
        self.add_list(file.label(), effect, rules, anchors);
        if has_restrictions && !file.project_folders.is_empty() {
            self.loaded.project_restrictions.extend(self.lists.last().cloned());
        }
    }

    fn add_list(&mut self, source: Message, effect: Effect, rules: Vec<Rule>, anchors: Anchors) {
        if !rules.is_empty() {
            self.lists.push(RuleList { source, effect, rules, anchors });
        }
    }

    fn add_saved(&mut self, source: Message, rows: Vec<(String, String, bool)>) {
        let mut saved = Vec::new();
        for (effect, text, is_literal) in rows {
            match (Effect::from_name(&effect), Rule::parse(&text, is_literal)) {
                (Some(effect), Ok(rule)) => saved.push((effect, rule)),
                _ => self
                    .loaded
                    .mistakes
                    .push(message!("The saved rule '{effect} {text}' is skipped. Remove it with /permissions")),
            }
        }
        // Saved rules have no order, so each exception counts as the last.
        saved.sort_by_key(|(_, rule)| rule.specifier.as_ref().is_some_and(|path| path.starts_with('!')));
        for effect in Effect::ALL {
            let rules = saved.iter().filter(|(own, _)| *own == effect).map(|(_, rule)| rule.clone()).collect();
            self.add_list(source.clone(), effect, rules, self.sources.own_anchors());
        }
    }

    fn add_decisions(&mut self) -> Result<()> {
        let Sources { flags, project, granted, kept, .. } = self.sources;
        let anchors = self.sources.own_anchors();
        for list in *kept {
            let is_still_there =
                |rule: &&Rule| self.lists.iter().any(|other| other.effect == list.effect && other.rules.contains(rule));
            let rules = list.rules.iter().filter(|rule| !is_still_there(rule)).cloned().collect();
            let source = message!("{} as it was, until you exit", list.source);
            self.add_list(source, list.effect, rules, list.anchors.clone());
        }
        self.add_saved(message!("saved for every project"), self.loaded.decisions.saved_everywhere.clone());
        self.add_saved(message!("saved for this project"), self.loaded.decisions.saved.clone());
        for (effect, rules) in [(Effect::Allow, &flags.allowed), (Effect::Deny, &flags.denied)] {
            self.add_list(message!("the command line"), effect, rules.clone(), anchors.clone());
        }
        self.add_list(message!("your answer, until you exit"), Effect::Allow, granted.to_vec(), anchors.clone());
        for effect in [Effect::Allow, Effect::Deny] {
            let rules = self.sources.for_turn.iter().filter(|(own, _)| *own == effect).map(|(_, rule)| rule.clone());
            // These files are in Claude Code's format, where one slash never means the system's top.
            let anchors = Anchors { rooted: anchors.relative.clone(), ..anchors.clone() };
            self.add_list(message!("a command or a skill, for this turn"), effect, rules.collect(), anchors);
        }
        for directory in &flags.directories {
            let path = project.original().resolve(directory);
            ensure!(path.is_dir() || self.previous.is_some(), "--add-dir: {} is not a folder", path.display());
            self.loaded.directories.push((path, message!("the command line")));
        }
        Ok(())
    }

    fn finish(mut self) -> Loaded {
        let project = self.sources.project;
        let tops = [project, project.original()]
            .into_iter()
            .filter_map(Project::own_repository)
            .map(|repository| repository.top);
        let whole_project: Vec<_> =
            tops.chain(self.loaded.directories.iter().map(|(folder, _)| folder.clone())).collect();
        // A restriction holds in all of the project, whichever part it was written for.
        for list in self.lists.iter_mut().filter(|list| list.effect.restricts()) {
            list.anchors.relative.extend(whole_project.iter().cloned());
            for folders in [&mut list.anchors.relative, &mut list.anchors.rooted] {
                folders.sort();
                folders.dedup();
            }
        }
        let mut policy = Policy::new(&self.lists, &|path| project.resolve(&path.to_string_lossy()));
        policy.denies_outside_reads = self.denies_outside_reads;
        if self.disables_hooks {
            self.loaded.hooks.clear();
        }
        Loaded { policy: Arc::new(policy), ..self.loaded }
    }
}

impl Loaded {
    /// What can be read besides the project.
    pub(super) fn toolchains(&self) -> &Toolchains {
        self.toolchains.get_or_init(|| Toolchains::find(&self.project, &self.skill_folders))
    }

    /// As [`Policy::restriction`], but quick enough to ask of every file in a search.
    pub fn restriction(&self, usage: FileUse, path: &Path) -> Option<Effect> {
        let policy = &self.policy;
        let is_suspect = policy.restricts_files()
            && (path.iter().any(|name| policy.may_restrict_name(name.as_ref()))
                || policy
                    .restricted_literals()
                    .any(|literal| crate::sys::path_bytes(path).starts_with(&crate::sys::path_bytes(literal))));
        if is_suspect { policy.restriction(usage, path) } else { None }
    }
}
