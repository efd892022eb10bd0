//! Gathers the facts about a call, and has it judged.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use context_permissions::{
    Anchors, Call, CallOperation, CommandFacts, Confinement, FileFacts, FileUse, PermissionMode, Place, Rule,
    SandboxFacts, Verdict,
};
use context_secrets::FileKind;
use serde_json::Value;

use super::{Access, Permissions};
use crate::project::Target;
use crate::project::checkpoints::Gaps;
use crate::sandbox::{self, steers_programs};
use crate::sys;

/// What a verdict needs to know of the shell that would run a command.
pub trait ShellState {
    /// This starts the sandbox if need be, as only trying shows what a machine allows.
    fn confinement(&self) -> Confinement;

    fn is_scratch(&self, path: &Path) -> bool;
}

impl Permissions {
    /// `arguments` is the call's JSON.
    pub fn judge(&self, tool: &str, arguments: &str, access: &Access, shell: &dyn ShellState) -> Verdict {
        let policy = self.policy();
        let is_restricted = policy.entries.iter().any(|entry| entry.effect.restricts());
        let arguments = if is_restricted { serde_json::from_str(arguments).unwrap_or_default() } else { Value::Null };
        policy.judge(self.mode(), &Call { tool, arguments: &arguments, operation: self.operation(access, shell) })
    }

    /// Whether a hook with this rule as its `if` runs for a call.
    pub fn selects(&self, rule: &Rule, tool: &str, arguments: &str, access: &Access, shell: &dyn ShellState) -> bool {
        let root = self.project.root();
        let anchors =
            Anchors { relative: vec![root.into()], rooted: vec![root.into(), "/".into()], home: sandbox::home() };
        let arguments = serde_json::from_str(arguments).unwrap_or_default();
        let call = Call { tool, arguments: &arguments, operation: self.operation(access, shell) };
        rule.selects(&call, &anchors, &|path| self.project.resolve(&path.to_string_lossy()))
    }

    fn operation<'a>(&self, access: &'a Access, shell: &dyn ShellState) -> CallOperation<'a> {
        let file = |target: &Target| {
            let mut facts = self.file_facts(target, self.is_closed(target), shell.is_scratch(&target.path));
            if let Some(alias) = self.surveyor().latest().restricted_alias(&target.path) {
                facts.spelled = alias;
            }
            facts
        };
        match access {
            Access::Internal | Access::InParts => CallOperation::Internal,
            Access::Remember => CallOperation::Remember,
            Access::Delegate => CallOperation::Delegate,
            Access::Skill(name) => CallOperation::Skill(name),
            Access::Purge => CallOperation::Purge,
            Access::Plugin { .. } => CallOperation::Plugin,
            Access::Remote { only_reads } => CallOperation::Remote { only_reads: *only_reads },
            Access::Fetch(site) => CallOperation::Fetch(site),
            Access::Read(target) => CallOperation::Read(file(target)),
            // Only in this mode does the verdict on a write depend on the sandbox.
            Access::Write(target) if self.mode() == PermissionMode::Default => {
                CallOperation::Write(file(target), shell.confinement())
            }
            Access::Write(target) => CallOperation::Write(file(target), Confinement::None),
            Access::Run(command) => CallOperation::Run(CommandFacts {
                script: &command.script,
                files: command.files.iter().map(|(usage, target)| (*usage, file(target))).collect(),
                needs: &command.needs,
                sandbox: command.is_confined.then(|| self.sandbox_facts(shell.confinement(), command.is_read_only)),
            }),
        }
    }

    fn sandbox_facts(&self, confinement: Confinement, is_read_only: bool) -> SandboxFacts {
        let inventory = self.survey();
        let can_guard = confinement == Confinement::Full && inventory.can_be_guarded();
        let gaps = self.gaps();
        SandboxFacts {
            confinement,
            lacks_checkpoint: *gaps == Gaps::Everything,
            exposed_unsaved: if confinement == Confinement::Full {
                Default::default()
            } else {
                gaps.files().cloned().collect()
            },
            is_read_only,
            exposed_secrets: if can_guard { Vec::new() } else { inventory.closed.iter().cloned().collect() },
            has_exposed_restriction: !can_guard && !inventory.restricted.is_empty(),
        }
    }

    fn file_facts(&self, target: &Target, is_secret: bool, is_scratch: bool) -> FileFacts {
        let path = &target.path;
        let root = self.project.top();
        let loaded = self.loaded();
        let holds_it = |folder: &PathBuf| path.starts_with(folder);
        let added = loaded.directories.iter().map(|(folder, _)| folder).find(|folder| holds_it(folder));
        let home = Some(root).filter(|root| path.starts_with(root)).or(added.map(PathBuf::as_path));
        let place = if is_scratch {
            Place::Scratch
        } else if home.is_some() {
            Place::Project
        } else if loaded.toolchains().all().any(holds_it) {
            Place::Readable
        } else {
            Place::Outside
        };
        let is_personal = self.project.is_whole_home() && path.iter().any(sys::is_personal_name);
        let is_own_skill = loaded.skill_folders.iter().any(|folder| path.starts_with(folder));
        FileFacts {
            path: path.clone(),
            spelled: target.spelled.clone(),
            place,
            is_closed: !is_scratch && (is_secret || is_personal || self.is_credential(path, &loaded)),
            is_unsaved: !is_scratch && self.gaps().include(path),
            is_guarded: is_own_skill
                || !is_scratch && steers_programs(home.and_then(|home| path.strip_prefix(home).ok()).unwrap_or(path)),
        }
    }

    /// Whether a path is among the system's credentials or our own. Of our folder, the model may read the user's skills,
    /// scratch files and its own worktree.
    fn is_credential(&self, path: &Path, loaded: &super::Loaded) -> bool {
        loaded.credentials.iter().any(|hidden| sys::part_below(path, hidden).is_some())
            && !loaded.skill_folders.iter().any(|folder| path.starts_with(folder))
            && !path.starts_with(&loaded.scratch_folders)
            && !loaded.worktree.as_ref().is_some_and(|worktree| path.starts_with(worktree))
    }

    /// Whether a file is closed as a secret. Its values are learnt on the way, wherever it is.
    fn is_closed(&self, target: &Target) -> bool {
        let kind = context_secrets::classify(&target.path).or_else(|| context_secrets::classify(&target.spelled));
        self.surveyor().is_closed(&target.path, kind)
    }

    /// Whether a path is in an added folder or a toolchain, or has been opened by a rule.
    pub fn shows_to_commands(&self, path: &Path) -> bool {
        let loaded = self.loaded();
        let added = loaded.directories.iter().map(|(folder, _)| folder);
        let opened = loaded.policy.allowed_literals(FileUse::Read);
        added.chain(opened).chain(loaded.toolchains().all()).any(|folder| path.starts_with(folder))
    }

    /// Whether a file may go to the model unasked, whatever the mode. It does not wait for a survey.
    pub fn may_read(&self, path: &Path) -> bool {
        let policy = self.policy();
        let target = Target::from(path.to_owned());
        let is_suspect = context_secrets::classify(path).is_some_and(|kind| kind != FileKind::Settings);
        let facts = self.file_facts(&target, is_suspect && self.is_closed(&target), false);
        policy.restriction(FileUse::Read, path).is_none() && policy.bounds_question(FileUse::Read, &facts).is_none()
    }

    /// The same for a file among the user's own skills, which may lie anywhere.
    pub fn may_open_for_user(&self, path: &Path) -> bool {
        self.policy().restriction(FileUse::Read, path).is_none() && !self.is_closed(&path.to_owned().into())
    }

    /// Tells which files a search must pass over.
    pub fn hider(self: &Arc<Self>) -> impl Fn(&Path) -> bool + Send + Sync + use<> {
        let permissions = self.clone();
        let loaded = self.loaded();
        let inventory = self.survey();
        let guards_secrets = self.mode() != PermissionMode::Bypass;
        move |path| {
            // A file that the survey has seen needs no second look, and most names need none at all.
            let is_closed = inventory.closed.contains(path)
                || context_secrets::classify(path).is_some() && permissions.is_closed(&path.to_owned().into())
                || permissions.is_credential(path, &loaded);
            loaded.restriction(FileUse::Read, path).is_some()
                || inventory
                    .restricted_alias(path)
                    .is_some_and(|alias| loaded.restriction(FileUse::Read, &alias).is_some())
                || guards_secrets && is_closed && !loaded.policy.opens(FileUse::Read, path)
        }
    }
}
