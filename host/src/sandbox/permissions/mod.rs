//! Decides whether a call runs, needs the user's consent, or is refused.

mod commands;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::policy::{Effect, Flags, Policy};
use super::rule::Files;
use super::script::Script;
use super::{Rule, Shell, Tier, guards, layout};
use crate::config::{ConfigDir, PermissionMode, Settings};
use crate::conversation::lock;
use crate::project::{Project, holds_secrets};
use crate::store::Store;

const FORBIDDEN: &str = "The user's rules forbid this call. Do not look for another way to do it.";
const PLANNING: &str = "This is plan mode: only read, and propose what you would do.";

/// What a call would do. Paths are resolved.
#[derive(Clone, PartialEq)]
pub enum Access {
    /// Touches only the conversation's own state.
    Internal,
    /// Writes to what later conversations are told.
    Remember,
    /// Starts a subagent, whose own calls are judged in turn.
    Delegate,
    /// Deletes stored output.
    Purge,
    /// Runs a tool plugin, whose uses of files are judged in turn.
    Plugin {
        writes: bool,
    },
    /// Calls an MCP server, which nothing confines. It may claim that the tool only reads.
    Remote {
        only_reads: bool,
    },
    /// A host, with its port unless that is the usual one.
    Fetch(String),
    Read(PathBuf),
    Write(PathBuf),
    Run {
        command: String,
        outside: bool,
    },
}

impl Access {
    pub fn may_change(&self) -> bool {
        match self {
            Access::Write(_)
            | Access::Delegate
            | Access::Plugin { writes: true }
            | Access::Remote { only_reads: false } => true,
            Access::Run { command, .. } => !Script::parse(command).only_reads(),
            _ => false,
        }
    }
}

pub enum Verdict {
    Allow,
    /// `rule` is the one that would allow the call.
    Ask {
        reason: &'static str,
        rule: Rule,
    },
    Deny(&'static str),
}

pub struct Permissions {
    pub(super) project: Project,
    pub(super) config: ConfigDir,
    store: Store,
    flags: Flags,
    /// The mode, and the one to return to from planning.
    mode: Arc<Mutex<(PermissionMode, PermissionMode)>>,
    only_reads: bool,
    /// With the count of changes that it has taken up.
    policy: Mutex<(Arc<Policy>, u32)>,
    /// Of the rules, by any agent of this process.
    changes: Arc<AtomicU32>,
    visited_sites: Arc<Mutex<HashSet<String>>>,
}

impl Permissions {
    pub fn new(project: Project, config: ConfigDir, store: Store, settings: &Settings, flags: Flags) -> Result<Self> {
        let policy = Policy::load(&project, &store, settings, &flags)?;
        let mode = Arc::new(Mutex::new((flags.mode.unwrap_or(policy.default_mode), PermissionMode::Default)));
        let (policy, (changes, visited_sites)) = (Mutex::new((Arc::new(policy), 0)), Default::default());
        Ok(Permissions { project, config, store, flags, mode, only_reads: false, policy, changes, visited_sites })
    }

    /// For a team's agent: the user's mode and rules as they change, in its own folder.
    pub fn for_member(&self, project: Project, only_reads: bool) -> Result<Self> {
        let own = Permissions::new(
            project,
            self.config.clone(),
            self.store.clone(),
            &Settings::load(&self.config)?,
            self.flags.clone(),
        )?;
        lock(&own.policy).1 = self.changes.load(Ordering::Relaxed);
        Ok(Permissions {
            mode: self.mode.clone(),
            only_reads,
            changes: self.changes.clone(),
            visited_sites: self.visited_sites.clone(),
            ..own
        })
    }

    /// Takes up changed settings, trust and saved rules.
    pub fn reload(&self) -> Result<()> {
        *lock(&self.policy) = (self.load()?, self.changes.fetch_add(1, Ordering::Relaxed) + 1);
        Ok(())
    }

    fn load(&self) -> Result<Arc<Policy>> {
        Policy::load(&self.project, &self.store, &Settings::load(&self.config)?, &self.flags).map(Arc::new)
    }

    pub fn policy(&self) -> Arc<Policy> {
        let (mut policy, changes) = (lock(&self.policy), self.changes.load(Ordering::Relaxed));
        if policy.1 != changes {
            *policy = (self.load().unwrap_or(policy.0.clone()), changes);
        }
        policy.0.clone()
    }

    pub fn mode(&self) -> PermissionMode {
        if self.only_reads { PermissionMode::Plan } else { lock(&self.mode).0 }
    }

    pub fn set_mode(&self, mode: PermissionMode) {
        let mut modes = lock(&self.mode);
        *modes = (mode, if modes.0 == PermissionMode::Plan { modes.1 } else { modes.0 });
    }

    pub fn leave_plan_mode(&self) {
        let mut modes = lock(&self.mode);
        modes.0 = modes.1;
    }

    /// Keeps a rule for this project, outside the repository.
    pub fn save(&self, effect: Effect, rule: &Rule) -> Result<()> {
        self.store.save_rule(self.project.original().root(), effect.name(), &rule.to_string(), rule.literal)?;
        self.reload()
    }

    /// Whether every call to a tool would be refused, so that the model need not hear of it.
    pub fn forbids(&self, tool: &str) -> bool {
        self.policy().rules(Effect::Deny, tool).any(|rule| rule.scope.is_none())
    }

    /// Tells which files a search must pass over, and a sandboxed command must not see.
    pub fn hider(&self) -> impl Fn(&Path) -> bool + Send + Sync + use<> {
        let (policy, guards_secrets) = (self.policy(), self.mode() != PermissionMode::Bypass);
        let (credentials, open) = (layout::credentials(&self.config), self.open_folders());
        move |path| {
            let is_secret = || {
                holds_secrets(path)
                    || credentials.iter().any(|hidden| is_under(path, hidden))
                        && !open.iter().any(|folder| is_under(path, folder))
            };
            policy.names(Effect::Deny, false, path) || guards_secrets && is_secret() && !opens(&policy, false, path)
        }
    }

    /// The parts of the config folder that the model may read: the user's skills, and its own worktree.
    fn open_folders(&self) -> Vec<PathBuf> {
        let worktree =
            self.project.is_worktree().then(|| self.project.repository()).flatten().map(|repository| repository.top);
        [self.project.resolve(&self.config.path().join("skills").to_string_lossy())]
            .into_iter()
            .chain(worktree)
            .collect()
    }

    pub fn judge(&self, tool: &str, access: &Access, shell: &Shell) -> Verdict {
        let policy = self.policy();
        match access {
            _ if self.forbids(tool) => Verdict::Deny(FORBIDDEN),
            Access::Fetch(site) => self.judge_site(tool, site, &policy),
            Access::Remember | Access::Purge | Access::Remote { only_reads: false }
                if self.mode() == PermissionMode::Plan =>
            {
                Verdict::Deny(PLANNING)
            }
            Access::Internal | Access::Remember | Access::Delegate | Access::Plugin { .. } | Access::Remote { .. }
                if policy.rules(Effect::Ask, tool).next().is_some() =>
            {
                Verdict::Ask { reason: "is one that your rules ask about", rule: Rule::whole(tool) }
            }
            Access::Internal | Access::Remember | Access::Delegate | Access::Plugin { .. } => Verdict::Allow,
            Access::Purge | Access::Remote { .. }
                if self.mode() == PermissionMode::Bypass || policy.rules(Effect::Allow, tool).next().is_some() =>
            {
                Verdict::Allow
            }
            Access::Remote { .. } => {
                Verdict::Ask { reason: "calls an MCP server, outside the sandbox", rule: Rule::whole(tool) }
            }
            Access::Purge => Verdict::Ask { reason: "deletes stored output", rule: Rule::whole(tool) },
            Access::Read(path) => self.judge_file(tool, false, path, &policy, shell),
            Access::Write(path) => self.judge_file(tool, true, path, &policy, shell),
            Access::Run { command, outside } => self.judge_command(command.trim(), *outside, &policy, shell),
        }
    }

    /// From here on, a site that the user has agreed to once is not new.
    pub fn note_visit(&self, site: &str) {
        lock(&self.visited_sites).insert(site.into());
    }

    fn judge_site(&self, tool: &str, site: &str, policy: &Policy) -> Verdict {
        let covers = |scope: &str| match scope.trim_start_matches("domain:").to_lowercase() {
            name if name.starts_with("*.") => site.ends_with(&name[1..]),
            name => site == name,
        };
        let is_named = |effect| {
            policy
                .rules(effect, "WebFetch")
                .chain(policy.rules(effect, tool))
                .any(|rule| rule.scope.as_deref().is_none_or(covers))
        };
        let is_known = self.mode() == PermissionMode::Bypass
            || !is_named(Effect::Ask) && (is_named(Effect::Allow) || lock(&self.visited_sites).contains(site));
        match (is_named(Effect::Deny), is_known) {
            (true, _) => Verdict::Deny(FORBIDDEN),
            (_, true) => Verdict::Allow,
            _ => Verdict::Ask {
                reason: "fetches from a new site",
                rule: Rule::exact("WebFetch", format!("domain:{site}")),
            },
        }
    }

    /// Whether a file may go to the model unasked, whatever the mode.
    pub fn may_read(&self, path: &Path) -> bool {
        let policy = self.policy();
        !policy.names(Effect::Deny, false, path) && self.sensitivity(path, false, &policy, false).is_none()
    }

    /// Whether a call is one that a restricting rule would catch.
    pub fn catches(&self, rule: &Rule, tool: &str, access: &Access) -> bool {
        match (access, rule.scope.as_deref()) {
            _ if !rule.is(tool) => false,
            (Access::Read(path) | Access::Write(path), Some(scope)) => {
                Files::of(scope, false, &self.project).cover(path)
            }
            (Access::Run { command, .. }, _) => {
                let script = Script::parse(command);
                !script.is_parsed || script.commands.iter().any(|command| rule.catches(command))
            }
            _ => true,
        }
    }

    fn judge_file(&self, tool: &str, writes: bool, path: &Path, policy: &Policy, shell: &Shell) -> Verdict {
        let family = if writes { "Edit" } else { "Read" };
        let has_whole = |effect, tool| policy.rules(effect, tool).any(|rule| rule.scope.is_none());
        let ask = |reason| Verdict::Ask { reason, rule: Rule::exact(family, path.display()) };
        match self.mode() {
            _ if policy.names(Effect::Deny, writes, path) => Verdict::Deny(FORBIDDEN),
            PermissionMode::Bypass => Verdict::Allow,
            PermissionMode::Plan if writes => Verdict::Deny(PLANNING),
            _ if policy.names(Effect::Ask, writes, path) || has_whole(Effect::Ask, tool) => {
                ask("is one that your rules ask about")
            }
            mode => match self.sensitivity(path, writes, policy, shell.is_scratch(path)) {
                Some(reason) => ask(reason),
                None if !writes || policy.names(Effect::Allow, true, path) || has_whole(Effect::Allow, tool) => {
                    Verdict::Allow
                }
                None if mode == PermissionMode::Default && shell.protection().tier != Tier::Off => Verdict::Allow,
                None => Verdict::Ask { reason: "changes a file", rule: Rule::whole(tool) },
            },
        }
    }

    /// Why a path lies beyond the bounds that the sandbox has too. Only a rule that names it opens it.
    fn sensitivity(&self, path: &Path, writes: bool, policy: &Policy, is_scratch: bool) -> Option<&'static str> {
        let root = self.project.root();
        let under = |folder: &PathBuf| path.starts_with(folder);
        let is_inside =
            path.starts_with(root) || policy.directories.iter().any(|(folder, _)| under(folder)) || is_scratch;
        let is_personal =
            || self.project.is_whole_home() && path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let reason = if holds_secrets(path) && !path.is_dir()
            || layout::credentials(&self.config).iter().any(under)
                && !(self.project.is_worktree() && path.starts_with(root))
                && (writes || !self.open_folders().iter().any(under))
            || is_personal()
        {
            "opens a file that may hold secrets"
        } else if writes && guards::steers_programs(path.strip_prefix(root).unwrap_or(path)) {
            "changes settings that can run code"
        } else if is_inside || policy.names(Effect::Allow, writes, path) {
            return None;
        } else if writes {
            "writes outside the project"
        } else {
            return (!layout::readable(&self.project, &self.config).iter().any(under))
                .then_some("reads outside the project");
        };
        (!opens(policy, writes, path)).then_some(reason)
    }
}

/// A rule for a whole folder does not open the secrets and settings in it. One for the file, or a glob, does.
fn opens(policy: &Policy, writes: bool, path: &Path) -> bool {
    policy.names(Effect::Allow, writes, path)
        && !policy.names(Effect::Allow, writes, &path.with_file_name("any-other-file"))
}

/// Quicker than `Path::starts_with`, for paths that are both resolved.
fn is_under(path: &Path, folder: &Path) -> bool {
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(folder.as_os_str().as_encoded_bytes());
    matches!(rest, Some([] | [b'/', ..]))
}
