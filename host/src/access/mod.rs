//! What holds here and now: the rules and the mode, the files that they and the secrets restrict, and the values to
//! mask. This part gathers facts from the disk. The decisions are made in `context_permissions`.

mod confinement;
mod facts;
mod inventory;
mod known_secrets;
mod request;
mod settings;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use anyhow::Result;
use context_language::ensure;
use context_permissions::{Effect, PermissionMode, Policy, Rule, RuleList};
use context_secrets::Masker;
pub use facts::ShellState;
pub use inventory::{Inventory, was_written_since};
use inventory::{Occasion, Surveyor};
pub use known_secrets::KnownSecrets;
pub use request::{Access, ShellCommand};
use settings::Sources;
pub use settings::{Flags, Loaded};

use crate::config::ConfigDir;
use crate::conversation::lock;
use crate::project::Project;
use crate::project::checkpoints::Gaps;
use crate::project::trust::ProjectTrust;
use crate::store::{EVERY_PROJECT, Store};

pub struct Permissions {
    pub project: Project,
    config: ConfigDir,
    store: Store,
    shared: Arc<Shared>,
    only_reads: bool,
    loaded: Mutex<Arc<Loaded>>,
    surveyor: Mutex<Surveyor>,
    /// A team member in a worktree can read some of the user's own folders, and the lead knows what is in those.
    lead: Option<Arc<Permissions>>,
}

/// What all the agents of one process have in common.
struct Shared {
    flags: Flags,
    modes: Mutex<Modes>,
    /// The allow rules that the user's answers have added until the program ends.
    granted: Mutex<Vec<Rule>>,
    /// What the commands and skills in use allow or deny until the turn ends.
    for_turn: Mutex<Vec<(Effect, Rule)>>,
    /// The restrictions of settings files that a command may have changed since.
    kept: Mutex<Vec<RuleList>>,
    secrets: Arc<KnownSecrets>,
    /// The warnings that the user has had, and the changes that they were asked to trust.
    told: Mutex<HashSet<String>>,
    /// What the latest checkpoint could not save.
    gaps: Mutex<Arc<Gaps>>,
}

struct Modes {
    present: PermissionMode,
    before_planning: PermissionMode,
}

impl Permissions {
    pub fn new(project: Project, config: ConfigDir, store: Store, flags: Flags) -> Result<Self> {
        let sources = Sources {
            project: &project,
            config: &config,
            store: &store,
            flags: &flags,
            granted: &[],
            for_turn: &[],
            kept: &[],
        };
        let loaded = sources.load(None)?;
        let mode = flags.mode.unwrap_or(loaded.default_mode);
        if let Some(file) = &loaded.bypass_disabled_by {
            ensure!(mode != PermissionMode::Bypass, "{file} disables the bypass mode. Choose another mode");
        }
        let shared = Shared {
            flags,
            modes: Mutex::new(Modes { present: mode, before_planning: PermissionMode::Default }),
            granted: Mutex::default(),
            for_turn: Mutex::default(),
            kept: Mutex::default(),
            secrets: Arc::new(KnownSecrets::new(store.clone(), project.root().into())),
            told: Mutex::default(),
            gaps: Mutex::default(),
        };
        shared.secrets.learn_variables(&loaded.variables);
        Ok(Permissions {
            surveyor: Mutex::new(Surveyor::new(project.clone(), store.clone(), shared.secrets.clone())),
            project,
            config,
            store,
            shared: Arc::new(shared),
            only_reads: false,
            loaded: Mutex::new(Arc::new(loaded)),
            lead: None,
        })
    }

    /// For a team's agent: the user's mode and rules as they change, in its own folder.
    pub fn for_member(self: &Arc<Self>, project: Project, only_reads: bool) -> Result<Self> {
        let member = Permissions {
            surveyor: Mutex::new(Surveyor::new(project.clone(), self.store.clone(), self.shared.secrets.clone())),
            project,
            config: self.config.clone(),
            store: self.store.clone(),
            shared: self.shared.clone(),
            only_reads,
            loaded: Mutex::new(self.loaded()),
            lead: Some(self.clone()),
        };
        member.reload()?;
        Ok(member)
    }

    fn with_sources<T>(&self, work: impl FnOnce(Sources) -> T) -> T {
        let granted = lock(&self.shared.granted).clone();
        let for_turn = lock(&self.shared.for_turn).clone();
        let kept = lock(&self.shared.kept).clone();
        let Permissions { project, config, store, shared, .. } = self;
        work(Sources {
            project,
            config,
            store,
            flags: &shared.flags,
            granted: &granted,
            for_turn: &for_turn,
            kept: &kept,
        })
    }

    /// Reads the settings, the trust and the saved rules again.
    pub fn reload(&self) -> Result<()> {
        let loaded = self.with_sources(|sources| sources.load(Some(&self.loaded())))?;
        self.shared.secrets.learn_variables(&loaded.variables);
        *lock(&self.loaded) = Arc::new(loaded);
        Ok(())
    }

    /// The same if any of them has changed, which is quick to find out.
    pub fn reload_if_changed(&self) -> Result<()> {
        let is_current = self.with_sources(|sources| sources.are_as_in(&self.loaded()))?;
        if is_current { Ok(()) } else { self.reload() }
    }

    pub fn loaded(&self) -> Arc<Loaded> {
        lock(&self.loaded).clone()
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.loaded().policy.clone()
    }

    /// Reads the project's trusted files as they are now.
    pub fn trust(&self) -> Result<ProjectTrust> {
        ProjectTrust::read(self.project.original(), &self.store)
    }

    pub fn mode(&self) -> PermissionMode {
        if self.only_reads { PermissionMode::Plan } else { lock(&self.shared.modes).present }
    }

    pub fn set_mode(&self, mode: PermissionMode) {
        let mut modes = lock(&self.shared.modes);
        if modes.present != PermissionMode::Plan {
            modes.before_planning = modes.present;
        }
        modes.present = mode;
    }

    pub fn leave_plan_mode(&self) {
        let mut modes = lock(&self.shared.modes);
        modes.present = modes.before_planning;
    }

    /// Keeps a rule for this project, outside the repository.
    pub fn save(&self, effect: Effect, rule: &Rule) -> Result<()> {
        self.store.save_rule(self.project.original().root(), effect.name(), &rule.to_string(), rule.is_literal)?;
        self.reload()
    }

    pub fn allow_everywhere(&self, rule: &Rule) -> Result<()> {
        self.store.save_rule(EVERY_PROJECT.as_ref(), Effect::Allow.name(), &rule.to_string(), rule.is_literal)?;
        self.reload()
    }

    /// Keeps the project's present restrictions until the program ends, so that no command can shed them.
    pub fn keep_project_restrictions(&self) {
        let loaded = self.loaded();
        let mut kept = lock(&self.shared.kept);
        for list in &loaded.project_restrictions {
            if !kept.iter().any(|other| other.effect == list.effect && other.rules == list.rules) {
                kept.push(list.clone());
            }
        }
    }

    pub fn config(&self) -> &ConfigDir {
        &self.config
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Allows something until the program ends.
    pub fn grant(&self, rules: &[Rule]) -> Result<()> {
        let mut granted = lock(&self.shared.granted);
        for rule in rules {
            if !granted.contains(rule) {
                granted.push(rule.clone());
            }
        }
        drop(granted);
        self.reload_if_changed()
    }

    pub fn add_for_turn(&self, rules: Vec<(Effect, Rule)>) -> Result<()> {
        lock(&self.shared.for_turn).extend(rules);
        self.reload_if_changed()
    }

    pub fn end_turn(&self) -> Result<()> {
        let rules = std::mem::take(&mut *lock(&self.shared.for_turn));
        if rules.is_empty() { Ok(()) } else { self.reload() }
    }

    /// The settings' variables. A sandbox gets a credential or a proxy from there no sooner than from the environment.
    pub fn variables(&self, is_confined: bool) -> Vec<(String, String)> {
        let loaded = self.loaded();
        let is_withheld = |name: &str, value: &str| {
            let is_ours = name.to_ascii_lowercase().ends_with("_proxy") || name == "TMPDIR";
            is_ours
                || !loaded.policy.passes_variable(name).unwrap_or_else(|| !context_secrets::is_credential(name, value))
        };
        loaded.variables.iter().filter(|(name, value)| !(is_confined && is_withheld(name, value))).cloned().collect()
    }

    /// Whether every call to a tool would be refused, so that the model need not hear of it.
    pub fn forbids(&self, tool: &str) -> bool {
        self.policy().forbids(tool)
    }

    /// Whether the user has yet to hear of something. From here on, they count as told.
    pub fn is_news(&self, subject: &str) -> bool {
        lock(&self.shared.told).insert(subject.into())
    }

    pub fn set_gaps(&self, gaps: Arc<Gaps>) {
        *lock(&self.shared.gaps) = gaps;
    }

    /// A worktree holds nothing of the user's, so it needs no checkpoint.
    pub fn gaps(&self) -> Arc<Gaps> {
        if self.project.is_worktree() { Arc::default() } else { lock(&self.shared.gaps).clone() }
    }

    pub fn secrets(&self) -> &Arc<KnownSecrets> {
        &self.shared.secrets
    }

    pub fn masker(&self) -> Arc<Masker> {
        self.shared.secrets.masker()
    }

    /// The restricted and the secret files as they are now. The first call walks the project, so it may take a while.
    pub fn survey(&self) -> Arc<Inventory> {
        self.survey_on(Occasion::Step)
    }

    /// The same, after a change that the agent began at `start`. A secret file that it has made holds nothing that it
    /// does not know.
    pub fn survey_after_change(&self, start: SystemTime) -> Arc<Inventory> {
        self.survey_on(Occasion::ChangeSince(start))
    }

    /// Makes the next survey look even where changes are not reported.
    pub fn expect_outside_changes(&self) {
        self.surveyor().be_thorough_once();
    }

    fn survey_on(&self, occasion: Occasion) -> Arc<Inventory> {
        let loaded = self.loaded();
        self.surveyor().update(&loaded, &self.config, occasion)
    }

    /// A team member that works in the user's own folder shares the lead's survey of it.
    fn surveyor(&self) -> MutexGuard<'_, Surveyor> {
        lock(&self.lead.as_deref().filter(|_| !self.project.is_worktree()).unwrap_or(self).surveyor)
    }
}
